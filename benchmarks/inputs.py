"""Seeded inputs for the overlap, mask and loss rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

IMAGE_SIZE = 448
CLASSES = 20


def boxes(count: int, seed: int, box_format: str = "xyxy") -> NDArray[np.float32]:
    start, size = np.hsplit(
        np.random.default_rng(seed).uniform([0, 0, 8, 8], [288, 288, 160, 160], (count, 4)), 2
    )
    halves = {"xyxy": (start, start + size), "xywh": (start, size), "cxcywh": (start + size / 2, size)}
    return np.hstack(halves[box_format]).astype(np.float32)


def batch(images: int, objects: int, grid: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Predictions, labels and counts. Every label row is real, so no padding can be skipped."""
    random = np.random.default_rng(0)
    # Whole pixels and a quarter: no edge is so near a cell border that the peers' rounding decides it.
    labels = np.floor(boxes(images * objects, 1, "cxcywh")) + np.array([0.25, 0.25, 0, 0])
    labels = np.c_[labels, random.integers(0, CLASSES, len(labels))].astype(np.float32)
    predictions = random.random((images, grid, grid, CLASSES + 10), np.float32)
    return predictions, labels.reshape(images, objects, 5), np.full(images, objects)


def agree(theirs: Any, ours: Any) -> None:
    np.testing.assert_allclose(theirs, ours, rtol=1e-4, atol=1e-4)
