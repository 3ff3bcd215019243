"""The YOLO object and response masks.

Boxes lie along the last axis while the masks are built: ONNX Runtime broadcasts quickly over one
long last axis and slowly over many short ones.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from edgebox.ops.arguments import GridSize, ImageSize, check_grid, check_image_size
from edgebox.ops.results import YoloMasks
from edgebox_tf.graphs.boxes import as_boxes, non_negative, row_planes


class Ruler(NamedTuple):
    """One side of the image, `extent` pixels long and cut into `cells`.

    Positions are multiplied by the number of cells before anything is divided. A cell's size may
    not be representable, and dividing by it would move an edge that lies exactly on a border.
    """

    indices: tf.Tensor  # [cells, 1]: 0, 1, ...
    cells: tf.Tensor
    extent: tf.Tensor

    def cell_of(self, centre: tf.Tensor) -> tf.Tensor:
        """The index of the cell that holds each centre, clipped to the grid."""
        return tf.minimum(non_negative(tf.floor(centre * self.cells / self.extent)), self.cells - 1.0)

    def holding(self, centre: tf.Tensor) -> tf.Tensor:
        """[..., 1, M] -> [..., cells, M]: 1 in the cell that holds each centre."""
        return tf.cast(tf.equal(self.indices, self.cell_of(centre)), tf.float32)

    def covered(self, centre: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        """[..., 1, M] -> [..., cells, M]: 1 in each cell that ends after the box starts and starts before it ends."""
        half = non_negative(size) * 0.5
        ends_after = (self.indices + 1.0) * self.extent > (centre - half) * self.cells
        starts_before = self.indices * self.extent < (centre + half) * self.cells
        return tf.cast(ends_after & starts_before, tf.float32)


def count_up(length: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """float32 `[length, 1]` holding 0, 1, ..., and `length` as a float32 scalar.

    The scalar is taken from the data because a cast of a shape costs a host copy on CUDA.
    """
    indices = tf.cast(tf.range(length), tf.float32)[:, tf.newaxis]
    return indices, tf.reduce_max(indices) + 1.0


def rulers(image_size: tf.Tensor, grid_shape: tf.Tensor) -> tuple[Ruler, Ruler]:
    """Along x, then y, from float32 (height, width) and integer (rows, columns)."""
    height, width = tf.split(image_size, 2)
    return Ruler(*count_up(grid_shape[1]), width), Ruler(*count_up(grid_shape[0]), height)


def cross(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """[..., rows, M] and [..., columns, M] -> [..., rows, columns, M]."""
    return tf.expand_dims(rows, -2) * tf.expand_dims(columns, -3)


def grid_masks(boxes: tf.Tensor, image_size: tf.Tensor, grid_shape: tf.Tensor) -> YoloMasks:
    """`yolo_masks` for float32 boxes `[N, 4]`, with the sizes as tensors."""
    across, down = rulers(image_size, grid_shape)
    x, y, width, height = row_planes(boxes)
    # Comparisons turn NaN into an ordinary 0; this is NaN for such a box and 0 for any other.
    fault = (x + y + width + height) * 0.0
    objects = cross(down.covered(y, height) + fault, across.covered(x, width))
    response = cross(down.holding(y) + fault, across.holding(x))
    return YoloMasks(tf.transpose(objects, [2, 0, 1]), tf.transpose(response, [2, 0, 1]))


def yolo_masks(boxes: Any, *, image_size: ImageSize, grid: GridSize) -> YoloMasks:
    """The cells that each box covers, and the cell that holds its centre.

    Args:
        boxes: `[..., 4]`, cxcywh in pixels.
        image_size: Pixels: one number, or (height, width).
        grid: Cells: one number, or (rows, columns).

    Returns:
        Two float32 masks `[..., rows, columns]`.
    """
    boxes = as_boxes("boxes", boxes)
    grid_shape = tf.constant(check_grid(grid))
    masks = grid_masks(tf.reshape(boxes, [-1, 4]), tf.constant(check_image_size(image_size)), grid_shape)
    shape = tf.concat([tf.shape(boxes)[:-1], grid_shape], 0)
    return YoloMasks(*(tf.reshape(mask, shape) for mask in masks))
