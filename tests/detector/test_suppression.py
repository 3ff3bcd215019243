import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask

from edgebox.evaluation.detector import Detections
from edgebox.evaluation.detector.suppression import select


def greedy(found, iou):
    xywh = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
    overlaps = mask.iou(xywh, xywh, [0] * len(xywh))
    kept = []
    for row in sorted(range(len(xywh)), key=lambda row: -found.scores[row]):
        if all(found.classes[row] != found.classes[other] or overlaps[row, other] <= iou for other in kept):
            kept.append(row)
    return kept


@given(
    st.integers(0, 10**6),
    st.integers(0, 300),
    st.sampled_from([0.1, 0.45, 0.7, 1]),
    st.sampled_from([1, 5, 100]),
)
def test_equals_plain_greedy_nms_with_ties_and_boxes_outside_the_image(seed, count, iou, limit):
    generator = np.random.default_rng(seed)
    corners = generator.uniform(-60, 10, (count, 2))
    boxes = np.hstack([corners, corners + generator.uniform(20, 60, (count, 2))])
    found = Detections(
        boxes, generator.integers(1, 20, count) / 20, generator.integers(3, size=count, dtype=np.int32)
    )
    expected = found.take(np.array(greedy(found, iou)[:limit], int))
    for actual, wanted in zip(select(found, iou=iou, limit=limit), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("wild", [1e30, -1e30])
def test_one_wild_box_does_not_disturb_the_others(wild):
    boxes = np.array([[0, 0, 10, 10], [0, 0, 10, 10.5], [20, 0, 30, 10], sorted([0, 0, wild, wild])], float)
    found = Detections(boxes, np.array([0.9, 0.8, 0.7, 0.6]), np.array([7, 7, 7, 0], np.int32))
    assert select(found, iou=0.5, limit=9).scores.tolist() == [0.9, 0.7, 0.6]
