"""The matching graphs in TensorFlow, on their recorded cases, against loops over one pair at a time."""

import numpy as np
import pytest
from pycocotools import mask

tf = pytest.importorskip("tensorflow")

from edgebox_tf.catalog import matching  # noqa: E402

COCO, VOC = matching.entries()


def graph_matches(entry, feeds):
    result = {
        name: value.numpy()
        for name, value in entry.function(**{k: tf.constant(v) for k, v in feeds.items()}).items()
    }
    return {
        (
            a,
            t,
            result["detection"][row],
            result["truth"][row],
            result["overlap"][row],
            result["counted"][row, a],
        )
        for row, a, t in np.argwhere(result["matched"])
    }


def options(feeds):
    truths, detections = feeds["pairs"]
    return [(d, truths[detections == d]) for d in np.unique(detections)]


@pytest.mark.parametrize("case", COCO.cases())
def test_coco(case):
    feeds, expected = COCO.cases()[case], set()
    crowd = feeds["truth_crowd"]
    counted = feeds["truth_in_range"] & ~crowd[:, None]
    iou = mask.iou(feeds["detections"], feeds["truths"], crowd.astype(np.uint8))
    for a, t in np.ndindex(feeds["truth_taken"].shape[1:]):
        taken = feeds["truth_taken"][:, a, t].copy()
        for d, truths in options(feeds):
            free = [g for g in truths if iou[d, g] >= feeds["thresholds"][t] and (crowd[g] or not taken[g])]
            if free:
                *_, g = max((counted[g, a], iou[d, g], g) for g in free)
                taken[g] = True
                expected.add((a, t, d, g, iou[d, g], counted[g, a]))
    assert graph_matches(COCO, feeds) == expected
    assert bool(expected) == (case not in ("apart", "empty"))


@pytest.mark.parametrize("case", VOC.cases())
def test_voc(case):
    feeds, expected = VOC.cases()[case], set()
    difficult = feeds["truth_difficult"]
    for t, threshold in enumerate(feeds["thresholds"]):
        taken = feeds["truth_taken"][:, 0, t].copy()
        for d, truths in options(feeds):
            box, others = feeds["detections"][d], feeds["truths"][truths]
            sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]) + 1
            shared = sides.clip(0).prod(axis=1)
            iou = shared / (
                (box[2:] - box[:2] + 1).prod() + (others[:, 2:] - others[:, :2] + 1).prod(axis=1) - shared
            )
            g = truths[iou.argmax()]
            if iou.max() >= threshold and (difficult[g] or not taken[g]):
                taken[g] = True
                expected.add((0, t, d, g, iou.max(), not difficult[g]))
    assert graph_matches(VOC, feeds) == expected
    assert bool(expected) == (case not in ("apart", "empty"))
