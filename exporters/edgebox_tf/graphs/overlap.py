"""IoU, GIoU, DIoU and CIoU, and their losses. docs/maths.md has the formulas and the papers."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from edgebox.errors import EdgeboxError
from edgebox.ops.variants import BOX_FORMATS, BoxFormat, Measure, check_choice
from edgebox_tf.graphs.boxes import Span, as_boxes, non_negative, planes, spans

# Added to every denominator so that 0/0 is 0. Rounding absorbs it whole in anything above 1e-30.
_TINY = float(np.finfo(np.float32).tiny)
_LOG_FLOOR = 1e-7

_Formula = Callable[[Span, Span], tf.Tensor]


def _share(part: tf.Tensor, whole: tf.Tensor) -> tf.Tensor:
    """part / whole, of one shape. `whole` includes _TINY; where that is all of it, there is no gradient."""

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def divide(part: tf.Tensor, whole: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        share = part / whole

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            slope = tf.math.divide_no_nan(upstream, whole - _TINY)
            return slope, -slope * share

        return share, gradient

    return divide(part, whole)


def _iou_and_union(x: Span, y: Span) -> tuple[tf.Tensor, tf.Tensor]:
    intersection = non_negative(x.overlap) * non_negative(y.overlap)
    union = (x.size_a * y.size_a + _TINY) + x.size_b * y.size_b - intersection
    return _share(intersection, union), union


def _iou(x: Span, y: Span) -> tf.Tensor:
    return _iou_and_union(x, y)[0]


def _giou(x: Span, y: Span) -> tf.Tensor:
    iou, union = _iou_and_union(x, y)
    enclosing = x.enclosing * y.enclosing + _TINY
    return iou - _share(non_negative(enclosing - union), enclosing)


def _distance_penalty(x: Span, y: Span) -> tf.Tensor:
    diagonal = tf.square(x.enclosing) + tf.square(y.enclosing) + _TINY
    return _share(tf.square(x.offset) + tf.square(y.offset), diagonal)


def _diou(x: Span, y: Span) -> tf.Tensor:
    return _iou(x, y) - _distance_penalty(x, y)


def _angle(opposite: tf.Tensor, adjacent: tf.Tensor) -> tf.Tensor:
    """atan2 of two lengths, as a share of a right angle, less a half. Two zeros give the angle 0."""
    adjacent += _TINY
    # The clip changes nothing; it tells export that the arctangent may become arithmetic.
    tangent = tf.clip_by_value(_share(opposite - adjacent, opposite + adjacent), -1.0, 1.0)
    return tf.atan(tangent) * (2 / math.pi)


def _turn_of_pairs(x: Span, y: Span) -> tf.Tensor:
    """The angle between the diagonals, as a share of a right angle: one arctangent for each pair."""
    cross = x.size_a * y.size_b - x.size_b * y.size_a
    dot = x.size_a * x.size_b + y.size_a * y.size_b
    return _angle(tf.abs(cross), dot) + 0.5


def _turn_of_boxes(x: Span, y: Span) -> tf.Tensor:
    """The same with either sign, from one arctangent for each box: a matrix needs N + M, not N × M."""
    turn = _angle(x.size_b, y.size_b) - _angle(x.size_a, y.size_a)
    # A point has no diagonal.
    return turn * tf.sign(x.size_a + y.size_a) * tf.sign(x.size_b + y.size_b)


def _ciou(x: Span, y: Span, turn: _Formula = _turn_of_pairs) -> tf.Tensor:
    iou, v = _iou(x, y), tf.square(turn(x, y))
    alpha = tf.stop_gradient(v / (1.0 - iou + v + _TINY))
    return iou - _distance_penalty(x, y) - alpha * v


FORMULAS: Mapping[Measure, _Formula] = {
    "iou": _iou,
    "giou": _giou,
    "diou": _diou,
    "ciou": _ciou,
}
_MATRIX_FORMULAS: Mapping[Measure, _Formula] = {**FORMULAS, "ciou": partial(_ciou, turn=_turn_of_boxes)}


def overlap(measure: Measure, a: Any, b: Any, *, box_format: BoxFormat, pairwise: bool = False) -> tf.Tensor:
    """One of the four measures.

    Args:
        a: Boxes `[..., 4]` of any numeric type; `[..., N, 4]` when pairwise.
        b: Boxes that broadcast with `a`; `[..., M, 4]` when pairwise.

    Returns:
        float32 `[...]`, or `[..., N, M]` when pairwise.
    """
    check_choice("box_format", box_format, BOX_FORMATS)
    rank = 2 if pairwise else 1
    a, b = as_boxes("a", a, min_rank=rank), as_boxes("b", b, min_rank=rank)
    try:
        tf.broadcast_static_shape(a.shape[:-rank], b.shape[:-rank])
    except ValueError:
        raise EdgeboxError(f"a has shape {a.shape} and b {b.shape}; expected shapes that broadcast") from None
    if not pairwise:
        return FORMULAS[measure](*spans(planes(a), planes(b), box_format))
    down = [tf.expand_dims(plane, -1) for plane in planes(a)]  # [..., N, 1]
    across = [tf.expand_dims(plane, -2) for plane in planes(b)]  # [..., 1, M]
    return _MATRIX_FORMULAS[measure](*spans(down, across, box_format))


def iou(a: Any, b: Any, *, box_format: BoxFormat, pairwise: bool = False) -> tf.Tensor:
    """Intersection over union, 0..1: `[..., 4]` -> `[...]`, or `[..., N, M]` when pairwise."""
    return overlap("iou", a, b, box_format=box_format, pairwise=pairwise)


def giou(a: Any, b: Any, *, box_format: BoxFormat, pairwise: bool = False) -> tf.Tensor:
    """IoU less the empty share of the enclosing box, -1..1. Shapes as in `iou`."""
    return overlap("giou", a, b, box_format=box_format, pairwise=pairwise)


def diou(a: Any, b: Any, *, box_format: BoxFormat, pairwise: bool = False) -> tf.Tensor:
    """IoU less (centre distance / enclosing diagonal)², -1..1. Shapes as in `iou`."""
    return overlap("diou", a, b, box_format=box_format, pairwise=pairwise)


def ciou(a: Any, b: Any, *, box_format: BoxFormat, pairwise: bool = False) -> tf.Tensor:
    """DIoU less αv for unlike aspect ratios, -1.5..1; α carries no gradient. Shapes as in `iou`."""
    return overlap("ciou", a, b, box_format=box_format, pairwise=pairwise)


def iou_loss(
    a: Any, b: Any, *, box_format: BoxFormat, pairwise: bool = False, log: bool = False
) -> tf.Tensor:
    """1 - IoU, or -ln max(IoU, 1e-7) with `log`; unreduced."""
    value = iou(a, b, box_format=box_format, pairwise=pairwise)
    return -tf.math.log(tf.maximum(value, _LOG_FLOOR)) if log else 1.0 - value


def giou_loss(a: Any, b: Any, *, box_format: BoxFormat, pairwise: bool = False) -> tf.Tensor:
    """1 - GIoU, unreduced."""
    return 1.0 - giou(a, b, box_format=box_format, pairwise=pairwise)


def diou_loss(a: Any, b: Any, *, box_format: BoxFormat, pairwise: bool = False) -> tf.Tensor:
    """1 - DIoU, unreduced."""
    return 1.0 - diou(a, b, box_format=box_format, pairwise=pairwise)


def ciou_loss(a: Any, b: Any, *, box_format: BoxFormat, pairwise: bool = False) -> tf.Tensor:
    """1 - CIoU, unreduced."""
    return 1.0 - ciou(a, b, box_format=box_format, pairwise=pairwise)
