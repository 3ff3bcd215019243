"""Ranking some classes' detections, and running the matching graph on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgebox.datasets.dataset import Dataset
from edgebox.errors import EdgeboxError
from edgebox.evaluation import candidates, sorting
from edgebox.evaluation.protocols import Protocol
from edgebox.evaluation.sorting import Ints
from edgebox.runtime import Session

MAX_PAIRS = 2_000_000  # Of boxes that lie on each other, in one image and class.
_PAIRS_PER_RUN = 1 << 16


@dataclass(frozen=True)
class Side:
    """Rows of a dataset, sorted by group: class (counted from the first at hand), then image."""

    dataset: Dataset
    rows: Ints
    groups: Ints


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """Neighbouring classes' detections by class and falling score, with what each one matched."""

    # One entry for each detection within the cap.
    rows: Ints  # In the dataset.
    scores: NDArray[np.float64]
    in_range: NDArray[np.bool_]  # [ranges, detections]
    class_starts: Ints  # [classes + 1]

    truth_rows: Ints
    truth_classes: Ints
    truth_counted: NDArray[np.bool_]  # [ranges, truths]

    # One entry for each pair that could match, by rising detection.
    detection: Ints
    truth: Ints
    place: Ints  # The detection's, among those of its image and class; 0 is the best.
    matched: NDArray[np.bool_]  # [ranges, thresholds, pairs]
    counted: NDArray[np.bool_]  # [ranges, pairs]


def rank(truth: Side, detections: Side, classes: int, protocol: Protocol) -> Ranking:
    images = max(len(truth.dataset.image_ids), 1)
    assert detections.dataset.scores is not None
    scores = detections.dataset.scores[detections.rows]
    order = sorting.by_confidence(detections.groups // images, scores)
    places = _places(detections.groups[order])
    if protocol.max_detections and places.max(initial=0) >= protocol.max_detections:
        kept = places < protocol.max_detections
        order, places = order[kept], places[kept]
    detections = Side(detections.dataset, detections.rows[order], detections.groups[order])

    boxes, truth_boxes = _Boxes(detections, protocol), _Boxes(truth, protocol)
    areas = truth_boxes.areas() if truth.dataset.areas is None else truth.dataset.areas[truth.rows]
    in_range, exempt = protocol.in_range(areas), _exempt(truth, protocol)
    feeds: dict[str, NDArray[Any]] = {"detections": boxes.array, "thresholds": protocol.thresholds}
    truth_feeds: dict[str, NDArray[Any]] = {"truths": truth_boxes.array}
    if protocol.name == "coco":
        model = "match_coco"
        truth_feeds |= {"truth_crowd": exempt, "truth_in_range": np.ascontiguousarray(in_range.T)}
    else:
        model = "match_voc"
        truth_feeds |= {"truth_difficult": exempt}
    nearby = candidates.find(
        truth.groups, truth_boxes.extents(), detections.groups, boxes.extents(), protocol.thresholds[0]
    )
    runs = [_session(model).run(feeds | truth_feeds | {"pairs": pairs}) for pairs in _runs(nearby, truth)]
    pairs = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    detection, by_detection = sorting.sort(pairs["detection"])
    return Ranking(
        rows=detections.rows,
        scores=scores[order],
        in_range=protocol.in_range(boxes.areas()),
        class_starts=np.searchsorted(detections.groups, np.arange(classes + 1) * images),
        truth_rows=truth.rows,
        truth_classes=truth.groups // images,
        truth_counted=in_range & ~exempt,
        detection=detection,
        truth=pairs["truth"][by_detection],
        place=places[detection],
        matched=np.ascontiguousarray(np.moveaxis(pairs["matched"].take(by_detection, axis=0), 0, -1)),
        counted=np.ascontiguousarray(pairs["counted"].take(by_detection, axis=0).T),
    )


@cache
def _session(model: str) -> Session:
    return Session(model, threads=1)


def _places(groups: Ints) -> Ints:
    """How many earlier rows share each row's group."""
    keys, order = sorting.sort(groups)
    starts = sorting.run_starts(keys)
    places = np.empty_like(order)
    places[order] = np.arange(len(keys)) - np.repeat(starts[:-1], np.diff(starts))
    return places


def _exempt(truth: Side, protocol: Protocol) -> NDArray[np.bool_]:
    """The truth that a detector may find or miss. VOC has no crowds, so there they count as difficult."""
    exempt = np.zeros(len(truth.rows), bool)
    for flags in (truth.dataset.crowd, None if protocol.name == "coco" else truth.dataset.difficult):
        if flags is not None:
            exempt |= flags[truth.rows]
    return exempt


class _Boxes:
    """A side's boxes in the format of the protocol's graph."""

    def __init__(self, side: Side, protocol: Protocol) -> None:
        corners = protocol.name != "coco"
        self.array = side.dataset.boxes.take(side.rows, axis=0)
        x, y, width, height = self.array.T
        if (side.dataset.box_format == "xyxy") != corners:
            convert = np.add if corners else np.subtract
            convert(width, x, out=width)
            convert(height, y, out=height)
        self._axes = ((x, width - x + 1), (y, height - y + 1)) if corners else ((x, width), (y, height))

    def areas(self) -> NDArray[np.float64]:
        areas: NDArray[np.float64] = self._axes[0][1] * self._axes[1][1]
        return areas

    def extents(self) -> tuple[candidates.Extent, candidates.Extent]:
        (x, width), (y, height) = self._axes
        return (x + width / 2, width), (y + height / 2, height)


def _runs(nearby: Iterator[tuple[Ints, Ints]], truth: Side) -> Iterator[NDArray[np.int32]]:
    """The pairs as the graph takes them, in at least one run. Runs are short, but never split a group."""
    waiting = np.zeros((2, 0), np.int32)
    for truths, detections in nearby:
        keys = np.sort((truths << 32) | detections)
        waiting = np.hstack([waiting, np.array([keys >> 32, keys & 0xFFFFFFFF], np.int32)])
        starts = sorting.run_starts(truth.groups[waiting[0]])
        sizes = np.diff(starts)
        if sizes.max(initial=0) > MAX_PAIRS:
            raise _piled(truth.dataset, truth.rows[waiting[0, starts[sizes.argmax()]]])
        # The last group may go on in the next batch.
        *ready, waiting = np.split(
            waiting, [starts[run.start] for run in sorting.batches(sizes, _PAIRS_PER_RUN)[1:]], axis=1
        )
        yield from map(np.ascontiguousarray, ready)
    yield np.ascontiguousarray(waiting)


def _piled(truth: Dataset, row: int) -> EdgeboxError:
    name = (truth.class_names or truth.class_ids)[truth.classes[row]]
    return EdgeboxError(
        f"image {truth.image_ids[truth.images[row]]}, class {name}: more than {MAX_PAIRS:,} pairs of a "
        "detection and a truth lie on each other, which is past the limit; "
        "apply NMS, or set a lower cap on detections"
    )
