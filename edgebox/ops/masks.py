"""The YOLO masks: check the boxes, then run the shipped model, tile by tile when they are many."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgebox.ops import on_device, tiles
from edgebox.ops.arguments import GridSize, ImageSize, check_grid, check_image_size
from edgebox.ops.arrays import as_boxes, check_size, float32, new_result
from edgebox.ops.results import YoloMasks
from edgebox.ops.sessions import remembered, session_for
from edgebox.runtime import Session

_TILE = 98_304  # Cells of one mask.


@remembered
def _prepare(image_size: ImageSize, grid: GridSize, provider: str) -> tuple[Session, dict[str, NDArray[Any]]]:
    rows, columns = check_grid(grid)
    settings = {
        "image_size": np.array(check_image_size(image_size), np.float32),
        "grid": np.zeros((rows, columns), np.float32),
    }
    return session_for("yolo_masks", provider, rows=rows, columns=columns), settings


def yolo_masks(boxes: Any, *, image_size: ImageSize, grid: GridSize, provider: str = "cpu") -> YoloMasks:
    """The cells that each box covers, and the cell that holds its centre.

    Args:
        boxes: `[..., 4]`, cxcywh in pixels.
        image_size: Pixels: one number, or (height, width).
        grid: Cells: one number, or (rows, columns).
        provider: Where to run. GPU tensors come back as GPU tensors.

    Returns:
        `.objects` and `.response`, float32 `[..., rows, columns]`.
    """
    session, settings = _prepare(image_size, grid, provider)
    if on_device.any_on_device(boxes):
        return YoloMasks(*on_device.run_by_row(session, {"boxes": boxes}, settings))
    boxes = as_boxes("boxes", boxes)
    flat, cells = boxes.reshape(-1, 4), settings["grid"]
    shape = (*boxes.shape[:-1], *cells.shape)
    if len(flat) * cells.size <= _TILE or session.provider != "cpu":
        objects, response = session.run_unchecked({"boxes": float32(flat), **settings})
    else:
        check_size("each mask", shape)
        objects, response = new_result((len(flat), *cells.shape)), new_result((len(flat), *cells.shape))

        def fill(rows: slice) -> None:
            feeds = {"boxes": float32(flat[rows]), **settings}
            session.run_into(feeds, {"objects": objects[rows], "response": response[rows]})

        tiles.for_each_tile(fill, tiles.split(len(flat), _TILE // cells.size))
    return YoloMasks(objects.reshape(shape), response.reshape(shape))
