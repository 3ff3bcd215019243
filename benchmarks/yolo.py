"""The YOLO loss and masks through the public functions."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import edgebox
import edgebox_tf
from benchmarks import inputs, textbook
from benchmarks.harness import EDGEBOX, Row
from benchmarks.inputs import IMAGE_SIZE

SIZES = tuple(itertools.product((1, 64), (8, 100), (7, 19)))  # Images, objects in each, grid.


def _row(
    job: str, size: tuple[int, int, int], arrays: tuple[Any, ...], forms: dict[str, Callable[..., Any]]
) -> Row:
    """XLA gets both the textbook form and edgebox's own graph, and the faster one counts."""
    images, objects, grid = size
    calls = {
        name: form
        if name == EDGEBOX
        else textbook.compiled(form, textbook.specs_of(*arrays), xla=name != "loop")
        for name, form in forms.items()
    }
    return Row(
        job=job,
        size=f"batch {images}, {objects} objects, {grid}×{grid}",
        contenders={name: partial(call, *arrays) for name, call in calls.items()},
        check=inputs.agree,
        targets={"XLA": (("XLA",), 2 if images == 1 else 1), "loop": (("loop",), 50)},
        rounds=5,
    )


def loss_row(images: int, objects: int, grid: int) -> Row:
    def total(loss: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *batch: loss(*batch, image_size=IMAGE_SIZE, boxes_per_cell=2).total

    forms: dict[str, Callable[..., Any]] = {
        EDGEBOX: total(edgebox.yolo_loss),
        "XLA/textbook": partial(textbook.loss, size=IMAGE_SIZE),
        "XLA/edgebox_tf": total(edgebox_tf.yolo_loss),
        "loop": partial(textbook.loss_by_loop, size=IMAGE_SIZE),
    }
    return _row("loss", (images, objects, grid), inputs.batch(images, objects, grid), forms)


def masks_row(images: int, objects: int, grid: int) -> Row:
    boxes = inputs.batch(images, objects, grid)[1][..., :4].reshape(-1, 4).copy()
    forms: dict[str, Callable[..., Any]] = {
        EDGEBOX: partial(edgebox.yolo_masks, image_size=IMAGE_SIZE, grid=grid),
        "XLA/textbook": partial(textbook.masks, size=IMAGE_SIZE, grid=grid),
        "XLA/edgebox_tf": partial(edgebox_tf.yolo_masks, image_size=IMAGE_SIZE, grid=grid),
        "loop": partial(textbook.masks_by_loop, size=IMAGE_SIZE, grid=grid),
    }
    return _row("masks", (images, objects, grid), (boxes,), forms)


def rows(quick: bool) -> Iterator[Row]:
    for row in (loss_row, masks_row):
        yield from itertools.starmap(row, SIZES[::4] if quick else SIZES)
