"""Choosing an image's detections from a head's candidates."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgebox.evaluation.detector.detections import Detections

_FAR = 1e9  # One wild box must not stretch the class offsets until they swallow the others' digits.


def _survivors(ranked: Detections, iou: float) -> NDArray[np.intp]:
    corners = ranked.boxes.clip(-_FAR, _FAR)
    # OpenCV keeps classes apart by moving each one along, which is sound only from the origin up.
    boxes = np.hstack([corners[:, :2] - corners.min(), corners[:, 2:] - corners[:, :2]])
    ranks = np.arange(len(boxes), 0, -1, dtype=np.float32)
    kept = cv2.dnn.NMSBoxesBatched(boxes.tolist(), ranks.tolist(), ranked.classes.tolist(), 0.0, iou)
    return np.asarray(kept, np.intp)


def select(candidates: Detections, *, iou: float, limit: int) -> Detections:
    """The `limit` best boxes that greedy NMS leaves in each class, best first. An `iou` of 1 is no NMS."""
    order = np.argsort(-candidates.scores, kind="stable")
    if iou >= 1 or len(order) < 2:
        return candidates.take(order[:limit])
    # OpenCV's NMS is quadratic and cannot stop early. A box's fate depends only on better boxes,
    # so the best few decide the result whenever enough of them survive.
    count = 4 * limit
    while True:
        kept = _survivors(candidates.take(order[:count]), iou)
        if len(kept) >= limit or count >= len(order):
            return candidates.take(order[kept[:limit]])
        count *= 2
