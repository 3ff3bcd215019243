"""The composite YOLO loss, with no loop over objects. docs/maths.md defines each term.

Per-object tensors are `[N, 1, M]` and per-predictor ones `[N, B, M]`, for N images, M label rows and
B predictors a cell. Each object gathers its own cell; only the class term works on the whole grid.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from edgebox.ops.arguments import (
    ImageSize,
    check_image_size,
    check_loss_shapes,
    check_prediction_cells,
    check_weights,
)
from edgebox.ops.results import YoloLoss
from edgebox.ops.variants import BoxLoss, ClassMask, Convention, check_loss_options
from edgebox_tf.graphs.boxes import as_float32, non_negative, spans
from edgebox_tf.graphs.masks import Ruler, count_up, cross, rulers
from edgebox_tf.graphs.overlap import FORMULAS


class _Objects(NamedTuple):
    """The labels, `[N, 1, M]` each, with the padding set to 0."""

    real: tf.Tensor  # 1 for a label, 0 for padding.
    x: tf.Tensor
    y: tf.Tensor
    width: tf.Tensor
    height: tf.Tensor
    category: tf.Tensor


class _Predictors(NamedTuple):
    """What each object's cell predicts, `[N, B, M]` each."""

    confidence: tf.Tensor
    x: tf.Tensor
    y: tf.Tensor
    width: tf.Tensor
    height: tf.Tensor


def _shape(tensor: tf.Tensor) -> tf.Tensor:
    return tf.shape(tensor, out_type=tf.int64)


def _read_objects(labels: tf.Tensor, counts: tf.Tensor) -> _Objects:
    real = tf.range(_shape(labels)[1]) < tf.reshape(counts, [-1, 1, 1])
    # Selected, not multiplied: padding may hold NaN.
    columns = tf.where(real, tf.transpose(labels, [0, 2, 1]), 0.0)
    return _Objects(tf.cast(real, tf.float32), *tf.split(columns, 5, axis=1))


def _gather_predictors(cells: tf.Tensor, cell: tf.Tensor, boxes_per_cell: tf.Tensor) -> _Predictors:
    """Pick `cell` `[N, 1, M]` out of the confidences and boxes `[all cells, 5B]`."""
    picked = tf.transpose(tf.gather(cells, tf.squeeze(cell, 1)), [0, 2, 1])
    boxes = picked[:, boxes_per_cell:]
    return _Predictors(picked[:, :boxes_per_cell], *(boxes[:, start::4] for start in range(4)))


def _root(fraction: tf.Tensor) -> tf.Tensor:
    """√fraction, with gradient 0 at 0, where a plain square root's is infinite."""

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def root(fraction: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        value = tf.sqrt(fraction)
        return value, lambda upstream: tf.math.divide_no_nan(upstream, 2.0 * value)

    return root(fraction)


class _Side(NamedTuple):
    """An object and its cell's predictors along one axis, in pixels from the start of that cell."""

    cell_size: tf.Tensor
    extent: tf.Tensor
    centre: tf.Tensor
    size: tf.Tensor
    predicted_centre: tf.Tensor  # A fraction of the cell.
    predicted_size: tf.Tensor  # A fraction of the image.

    def squared_error(self) -> tf.Tensor:
        centre = self.predicted_centre - self.centre / self.cell_size
        size = _root(tf.clip_by_value(self.predicted_size, 0.0, 1.0)) - _root(
            non_negative(self.size) / self.extent
        )
        return tf.square(centre) + tf.square(size)


def _side(
    ruler: Ruler, cell: tf.Tensor, truth: tuple[tf.Tensor, tf.Tensor], predicted: tuple[tf.Tensor, tf.Tensor]
) -> _Side:
    cell_size = ruler.extent / ruler.cells
    return _Side(cell_size, ruler.extent, truth[0] - cell * cell_size, truth[1], *predicted)


def _box_measures(x: _Side, y: _Side, box_loss: BoxLoss) -> tuple[tf.Tensor, tf.Tensor]:
    """Each predictor's IoU with its object, and its unweighted box loss."""
    predicted = (
        x.predicted_centre * x.cell_size,
        y.predicted_centre * y.cell_size,
        x.predicted_size * x.extent,
        y.predicted_size * y.extent,
    )
    geometry = spans(predicted, (x.centre, y.centre, x.size, y.size), "cxcywh")
    error = (
        x.squared_error() + y.squared_error() if box_loss == "sse" else 1.0 - FORMULAS[box_loss](*geometry)
    )
    return FORMULAS["iou"](*geometry), error


def _class_error(scores: tf.Tensor, mask: tf.Tensor, one_hot: tf.Tensor) -> tf.Tensor:
    """Σ (score - one-hot)² over each object's cells, from `[N, cells, C]`, `[N, cells, M]`, `[N, C, M]`.

    Counting the objects that want each score at 1 and at 0 avoids a tensor of cells × M × C. The
    products hold only zeros and ones, so they stay exact where a GPU rounds their inputs.
    """
    want_one = tf.matmul(mask, one_hot, transpose_b=True)
    want_zero = tf.matmul(mask, 1.0 - one_hot, transpose_b=True)
    return tf.reduce_sum(want_zero * tf.square(scores) + want_one * tf.square(scores - 1.0))


def _unclaimed_energy(confidences: tf.Tensor, claimed: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """Σ confidence² over the predictors whose flat index is not claimed by a real object."""
    # Padding rows claim a spare entry at the front.
    spared = tf.concat([[0.0], tf.reshape(confidences, [-1])], 0)
    entries = tf.reshape((claimed + 1) * tf.cast(real, tf.int64), [-1, 1])
    unclaimed = tf.tensor_scatter_nd_update(spared, entries, tf.reshape(real, [-1]) * 0.0)
    return tf.reduce_sum(tf.square(unclaimed))


def _fault(objects: _Objects, one_hot: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """NaN if a class is not one of the C, or a count is negative or above M; otherwise 1."""
    recognised = tf.reduce_sum(one_hot * objects.real, [1, 2])
    wrong = tf.reduce_sum(tf.abs(recognised - tf.cast(counts, tf.float32)))
    return tf.where(tf.equal(wrong, 0.0), 1.0, float("nan"))


def loss_terms(
    predictions: tf.Tensor,
    labels: tf.Tensor,
    counts: tf.Tensor,
    image_size: tf.Tensor,
    boxes_per_cell: tf.Tensor,
    weights: tf.Tensor,
    *,
    convention: Convention,
    class_mask: ClassMask,
    box_loss: BoxLoss,
) -> YoloLoss:
    """`yolo_loss` with every number a tensor: (height, width), an int64 B, (coord, noobject) weights."""
    # ONNX Runtime folds a shape away only if all of it is fixed, so read these without the batch axis.
    cell_shape = _shape(tf.reduce_sum(predictions[:1], 0))
    rows, columns, channels = cell_shape[0], cell_shape[1], cell_shape[2]
    cell_count, class_count = rows * columns, channels - 5 * boxes_per_cell
    images = tf.range(_shape(predictions)[0])
    across, down = rulers(image_size, cell_shape)
    objects = _read_objects(labels, counts)

    by_cell = tf.reshape(predictions, [-1, cell_count, channels])
    scores = by_cell[:, :, :class_count]
    cells = tf.reshape(by_cell[:, :, class_count:], [-1, 5 * boxes_per_cell])
    confidences = cells[:, :boxes_per_cell]

    row, column = down.cell_of(objects.y), across.cell_of(objects.x)
    # A NaN centre casts to a negative index; its terms are NaN whichever cell it reads.
    cell = tf.maximum(tf.cast(row * across.cells + column, tf.int64), 0)
    cell += tf.reshape(images * cell_count, [-1, 1, 1])
    predictors = _gather_predictors(cells, cell, boxes_per_cell)
    iou, box_error = _box_measures(
        _side(across, column, (objects.x, objects.width), (predictors.x, predictors.width)),
        _side(down, row, (objects.y, objects.height), (predictors.y, predictors.height)),
        box_loss,
    )

    if convention == "standard":
        iou = tf.stop_gradient(iou)
        best = tf.argmax(iou, 1)[:, tf.newaxis]
        responsible = (
            tf.cast(tf.equal(tf.range(boxes_per_cell)[:, tf.newaxis], best), tf.float32) * objects.real
        )
        background = _unclaimed_energy(confidences, cell * boxes_per_cell + best, objects.real)
    else:
        responsible = tf.cast(tf.equal(iou, tf.reduce_max(iou, 1, keepdims=True)), tf.float32) * objects.real
        energy = tf.reduce_sum(tf.reshape(tf.square(confidences), [-1, cell_count * boxes_per_cell]), 1)
        own = tf.reduce_sum(responsible * tf.square(predictors.confidence))
        background = tf.reduce_sum(energy * tf.cast(counts, tf.float32)) - own

    if class_mask == "object":
        in_rows, in_columns = (
            down.covered(objects.y, objects.height),
            across.covered(objects.x, objects.width),
        )
    else:
        in_rows, in_columns = down.holding(objects.y), across.holding(objects.x)
    mask = cross(in_rows * objects.real, in_columns)
    mask = tf.reshape(mask, [_shape(labels)[0], cell_count, _shape(labels)[1]])
    one_hot = tf.cast(tf.equal(count_up(class_count)[0], objects.category), tf.float32)

    image_count = tf.maximum(tf.reduce_sum(tf.cast(images >= 0, tf.float32)), 1.0)
    scale = _fault(objects, one_hot, counts) / image_count * (1.0 if convention == "standard" else 0.5)
    coord_weight, noobject_weight = tf.unstack(weights * scale, 2)
    coord = tf.reduce_sum(responsible * box_error) * coord_weight
    confidence = tf.reduce_sum(responsible * tf.square(predictors.confidence - iou)) * scale
    noobject = background * noobject_weight
    classes = _class_error(scores, mask, one_hot) * scale
    return YoloLoss(coord, confidence, noobject, classes, coord + confidence + noobject + classes)


def yolo_loss(
    predictions: Any,
    labels: Any,
    counts: Any,
    *,
    image_size: ImageSize,
    boxes_per_cell: int,
    convention: Convention = "standard",
    class_mask: ClassMask = "object",
    box_loss: BoxLoss = "sse",
    coord_weight: float = 5.0,
    noobject_weight: float = 0.5,
) -> YoloLoss:
    """The YOLO loss on tensors. The arguments are those of `edgebox.yolo_loss`.

    A class out of range, or a count that is negative or above M, makes every term NaN.
    """
    check_loss_options(convention, class_mask, box_loss)
    predictions, labels, counts = as_float32(predictions), as_float32(labels), tf.cast(counts, tf.int64)
    shapes = [
        [None] * rank if tensor.shape.rank is None else tensor.shape.as_list()
        for tensor, rank in ((predictions, 4), (labels, 3), (counts, 1))
    ]
    check_loss_shapes(*shapes)
    check_prediction_cells(shapes[0][1:], boxes_per_cell)
    return loss_terms(
        predictions,
        labels,
        counts,
        tf.constant(check_image_size(image_size)),
        tf.constant(boxes_per_cell, tf.int64),
        tf.constant(check_weights(coord_weight, noobject_weight)),
        convention=convention,
        class_mask=class_mask,
        box_loss=box_loss,
    )
