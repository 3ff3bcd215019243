"""The formulas as people usually write them in TensorFlow. They share no code with edgebox."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

_EPSILON = 1e-9


def _corners(boxes: tf.Tensor, box_format: str) -> tuple[tf.Tensor, tf.Tensor]:
    first, second = boxes[..., :2], boxes[..., 2:]
    if box_format == "cxcywh":
        return first - second / 2, first + second / 2
    return first, first + second if box_format == "xywh" else second


def overlap(measure: str, a: tf.Tensor, b: tf.Tensor, box_format: str, pairwise: bool = False) -> tf.Tensor:
    """With x and y side by side on the last axis: the form in most detection code."""
    if pairwise:
        a, b = a[:, tf.newaxis], b[tf.newaxis]
    (low_a, high_a), (low_b, high_b) = _corners(a, box_format), _corners(b, box_format)
    sides = (
        high_a - low_a,
        high_b - low_b,
        tf.maximum(tf.minimum(high_a, high_b) - tf.maximum(low_a, low_b), 0.0),
        tf.maximum(high_a, high_b) - tf.minimum(low_a, low_b),
        (low_a + high_a - low_b - high_b) / 2,
    )
    return _measure(measure, *((side[..., 0], side[..., 1]) for side in sides))


def overlap_by_column(measure: str, a: tf.Tensor, b: tf.Tensor, pairwise: bool = False) -> tf.Tensor:
    """From xyxy, one coordinate at a time: the form that TensorFlow and XLA run fastest."""
    if pairwise:
        a, b = a[:, tf.newaxis], b[tf.newaxis]
    a, b = tf.unstack(a, 4, axis=-1), tf.unstack(b, 4, axis=-1)
    axes = [
        (
            high_a - low_a,
            high_b - low_b,
            tf.maximum(tf.minimum(high_a, high_b) - tf.maximum(low_a, low_b), 0.0),
            tf.maximum(high_a, high_b) - tf.minimum(low_a, low_b),
            (low_a + high_a - low_b - high_b) / 2,
        )
        for low_a, high_a, low_b, high_b in ((*a[::2], *b[::2]), (*a[1::2], *b[1::2]))
    ]
    return _measure(measure, *zip(*axes, strict=True))


def _measure(measure: str, *sides: tuple[tf.Tensor, ...]) -> tf.Tensor:
    a, b, shared, enclosing, offset = sides
    intersection = shared[0] * shared[1]
    union = a[0] * a[1] + b[0] * b[1] - intersection
    iou = intersection / (union + _EPSILON)
    if measure == "iou":
        return iou
    if measure == "giou":
        area = enclosing[0] * enclosing[1]
        return iou - (area - union) / (area + _EPSILON)
    diagonal = tf.square(enclosing[0]) + tf.square(enclosing[1])
    diou = iou - (tf.square(offset[0]) + tf.square(offset[1])) / (diagonal + _EPSILON)
    if measure == "diou":
        return diou
    v = 4 / math.pi**2 * tf.square(tf.atan(b[0] / (b[1] + _EPSILON)) - tf.atan(a[0] / (a[1] + _EPSILON)))
    return diou - v * v / (1 - iou + v + _EPSILON)


def masks(boxes: tf.Tensor, size: int, grid: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Objects and response, `[..., grid, grid]`, by comparing with the cell indices."""
    cell, index = size / grid, tf.range(grid, dtype=tf.float32)
    low, high = (edge[..., tf.newaxis] / cell for edge in _corners(boxes, "cxcywh"))
    covered = (index >= tf.floor(low)) & (index < tf.math.ceil(high))
    centre = tf.equal(index, tf.clip_by_value(tf.floor(boxes[..., :2, tf.newaxis] / cell), 0, grid - 1))
    objects, response = (
        sides[..., 1, :, tf.newaxis] * sides[..., 0, tf.newaxis, :]
        for sides in (tf.cast(covered, tf.float32), tf.cast(centre, tf.float32))
    )
    return objects, response


def _padded_masks(box: tf.Tensor, size: int, grid: int) -> tuple[tf.Tensor, tf.Tensor]:
    def block(low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
        low, high = (tf.cast(tf.clip_by_value(edge[::-1], 0, grid), tf.int32) for edge in (low, high))
        return tf.ensure_shape(tf.pad(tf.ones(high - low), tf.stack([low, grid - high], 1)), [grid, grid])

    low, high = _corners(box * grid / size, "cxcywh")
    centre = tf.minimum(tf.floor(box[:2] * grid / size), grid - 1)
    return block(tf.floor(low), tf.math.ceil(high)), block(centre, centre + 1)


def masks_by_loop(boxes: tf.Tensor, size: int, grid: int) -> Any:
    """One box at a time, padding a block of ones."""
    return tf.map_fn(lambda box: _padded_masks(box, size, grid), boxes, fn_output_signature=(tf.float32,) * 2)


def _object_terms(
    cells: tf.Tensor, labels: tf.Tensor, corner: tf.Tensor, size: int, grid: int, box_loss: str
) -> Any:
    """For each label's cell `[..., C + 10]`: both predictors' IoU, and their box and confidence errors."""
    predicted = tf.stack([cells[..., -8:-4], cells[..., -4:]], -2)
    truth = labels[..., tf.newaxis, :4]
    centre = (predicted[..., :2] + corner[..., tf.newaxis, :]) * (size / grid)
    boxes = tf.concat([centre, predicted[..., 2:] * size], -1)
    iou = overlap("iou", boxes, truth, "cxcywh")
    if box_loss == "sse":
        roots = tf.sqrt(tf.clip_by_value(predicted[..., 2:], 0, 1)) - tf.sqrt(truth[..., 2:] / size)
        error = tf.reduce_sum(tf.square((centre - truth[..., :2]) * (grid / size)) + tf.square(roots), -1)
    else:
        error = 1 - overlap(box_loss, boxes, truth, "cxcywh")
    return iou, 5 * error + tf.square(cells[..., -10:-8] - iou)


def loss(
    predictions: tf.Tensor,
    labels: tf.Tensor,
    counts: tf.Tensor,
    size: int,
    convention: str = "standard",
    class_mask: str = "object",
    box_loss: str = "sse",
) -> tf.Tensor:
    """The total for two predictors a cell, vectorised, with the class term as matrix products."""
    images, grid, _, channels = predictions.shape
    real = tf.sequence_mask(counts, labels.shape[1], tf.float32)[..., tf.newaxis]
    objects, response = (
        tf.reshape(mask, [images, -1, grid**2]) * real for mask in masks(labels[..., :4], size, grid)
    )
    by_cell = tf.reshape(predictions, [images, -1, channels])
    corner = tf.clip_by_value(tf.floor(labels[..., :2] * (grid / size)), 0, grid - 1)
    cells = tf.gather(by_cell, tf.cast(corner[..., 1] * grid + corner[..., 0], tf.int32), batch_dims=1)
    iou, errors = _object_terms(cells, labels, corner, size, grid, box_loss)
    if convention == "standard":
        responsible = tf.one_hot(tf.argmax(iou, -1), 2) * real
        background = tf.maximum(1 - tf.matmul(response, responsible, transpose_a=True), 0)
    else:
        responsible = tf.cast(iou >= tf.reduce_max(iou, -1, keepdims=True), tf.float32) * real
        background = tf.reduce_sum(real, 1, keepdims=True) - tf.matmul(
            response, responsible, transpose_a=True
        )
    mask, scores = objects if class_mask == "object" else response, by_cell[..., :-10]
    wanted = tf.matmul(mask, tf.one_hot(tf.cast(labels[..., 4], tf.int32), channels - 10), transpose_a=True)
    classes = tf.reduce_sum(mask, 1)[..., tf.newaxis] * tf.square(scores) - 2 * wanted * scores + wanted
    noobject = 0.5 * tf.reduce_sum(background * tf.square(by_cell[..., -10:-8]))
    total = (tf.reduce_sum(responsible * errors) + noobject + tf.reduce_sum(classes)) / images
    return total if convention == "standard" else total / 2


def loss_by_loop(predictions: tf.Tensor, labels: tf.Tensor, counts: tf.Tensor, size: int) -> tf.Tensor:
    """The standard total, one object at a time; tf.function makes each loop a tf.while_loop."""
    images, grid, _, channels = predictions.shape
    total = 0.0
    for image in tf.range(images):
        cells, background = predictions[image], tf.ones([grid, grid, 2])
        for row in tf.range(tf.cast(counts[image], tf.int32)):
            label = labels[image, row]
            objects, response = _padded_masks(label[:4], size, grid)
            corner = tf.minimum(tf.floor(label[:2] * (grid / size)), grid - 1)
            cell = tf.gather_nd(cells, tf.cast(corner[::-1], tf.int32))
            iou, errors = _object_terms(cell, label, corner, size, grid, "sse")
            responsible = tf.one_hot(tf.argmax(iou), 2)
            background *= 1 - response[..., tf.newaxis] * responsible
            wrong = tf.square(cells[..., :-10] - tf.one_hot(tf.cast(label[4], tf.int32), channels - 10))
            total += tf.reduce_sum(responsible * errors) + tf.reduce_sum(objects[..., tf.newaxis] * wrong)
        total += 0.5 * tf.reduce_sum(background * tf.square(cells[..., -10:-8]))
    return total / images


def compiled(function: Callable[..., Any], specs: Any, *, xla: bool) -> Callable[..., Any]:
    """NumPy in and out at TensorFlow's best: a concrete function, and results read without a copy."""
    concrete = tf.function(lambda *arrays: function(*arrays), jit_compile=xla).get_concrete_function(*specs)

    def view(tensor: tf.Tensor) -> Any:
        return np.asarray(memoryview(tensor))

    def call(*arrays: Any) -> Any:
        result = concrete(*arrays)
        return tuple(map(view, result)) if isinstance(result, tuple) else view(result)

    return call


def specs_of(*arrays: Any) -> list[tf.TensorSpec]:
    return [tf.TensorSpec(array.shape, array.dtype) for array in arrays]
