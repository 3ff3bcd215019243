"""Finding the few pairs of boxes that the matching graph needs to see.

A detection that reaches IoU t with a truth has at least the share t of each side inside it. For t of
0.5 or more its centre therefore lies in the truth, and below that not far outside. The same holds for
the overlap with a crowd. Pairs that fail this test cannot match; the graph decides on the rest.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from edgebox.evaluation import sorting
from edgebox.evaluation.sorting import Ints

Extent = tuple[NDArray[np.float64], NDArray[np.float64]]  # The centres and lengths along one axis.
_PAIRS_AT_ONCE = 1 << 18
_SLACK = 1e-9  # Relative; far more than the rounding in an IoU.


def _reach(truth: Extent, found: Extent, iou: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Between where a matching detection's centre must lie."""
    centre, length = truth
    half = length / 2
    if iou < 0.5:
        half += (0.5 - iou) * np.minimum(length / iou, found[1].max(initial=0))
    half += _SLACK * (np.abs(centre) + half)
    return centre - half, centre + half


def find(
    truth_groups: Ints,
    truths: tuple[Extent, Extent],
    groups: Ints,
    detections: tuple[Extent, Extent],
    iou: float,
) -> Iterator[tuple[Ints, Ints]]:
    """Yield truth rows, rising, and the detection rows of the same group that may reach `iou` with them."""
    count = int(max(truth_groups.max(initial=0), groups.max(initial=0))) + 1
    spare = min(31, sorting.KEY_BITS - sorting.bits(len(groups)) - sorting.bits(count))

    def key(group: Ints, x: NDArray[np.float64]) -> Ints:
        """Never falls as x rises, at any scale of coordinates."""
        leading = np.maximum(x.astype(np.float32).view(np.int32), 0) >> (31 - spare)
        keys: Ints = np.left_shift(group, spare, dtype=np.int64) | leading
        return keys

    keys, order = sorting.sort(key(groups, detections[0][0]))
    left, right = _reach(truths[0], detections[0], iou)
    starts = np.searchsorted(keys, key(truth_groups, left))
    ends = np.maximum(np.searchsorted(keys, key(truth_groups, right), "right"), starts)
    top, bottom = _reach(truths[1], detections[1], iou)
    heights, sizes = detections[1][0][order], ends - starts
    for batch in sorting.batches(sizes, _PAIRS_AT_ONCE):
        rows = sorting.expand(starts[batch], ends[batch])
        owners = np.repeat(np.arange(batch.start, batch.stop), sizes[batch])
        y = heights[rows]
        inside = np.flatnonzero((y >= top[owners]) & (y <= bottom[owners]))
        yield owners[inside], order[rows[inside]]
