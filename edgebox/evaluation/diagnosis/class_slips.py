"""Other ways to read the detections' class numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgebox.datasets import Dataset, id_order
from edgebox.datasets.alignment import match_classes
from edgebox.datasets.dataset import is_integer
from edgebox.evaluation.diagnosis.slips import Slip, Trial

KINDS = ("class-offset", "class-80-91")
# COCO numbers its categories up to 90, and labels 80 of them.
_COCO_IDS = [k for k in range(1, 91) if k not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_NAME_THEM = "pass --classes FILE with the detector's class names, one a line from its class 0"

Numbers = Sequence[int | None]  # One for each class of the detections.


def relabelled(truth: Dataset, detections: Dataset, class_map: NDArray[np.integer]) -> Dataset:
    """The detections with the truth's class table, less those that `class_map` sends to -1."""
    classes = class_map.astype(np.int32)[detections.classes]
    shared = replace(detections, class_ids=truth.class_ids, class_names=truth.class_names, classes=classes)
    return shared.select(classes >= 0)


def _offset(step: int) -> Slip:
    return Slip(
        "class-offset",
        f"the detections' class ids are off by one: one too {'low' if step > 0 else 'high'}",
        f"{'add 1 to' if step > 0 else 'subtract 1 from'} each, or {_NAME_THEM}",
    )


def _places(truth: Dataset, numbers: Numbers, current: Numbers) -> Iterator[tuple[Slip, Numbers]]:
    """Each slip, with the place in the truth's id order that every class then takes."""
    ids = [truth.class_ids[index] for index in id_order(truth.class_ids)]
    place_of = {int(id_): place for place, id_ in enumerate(ids) if is_integer(id_)}
    coco_id, coco_index = dict(enumerate(_COCO_IDS)), {id_: k for k, id_ in enumerate(_COCO_IDS)}

    def moved(values: Numbers, step: int) -> Numbers:
        return [None if value is None else value + step for value in values]

    def through(table: dict[int, int], values: Numbers) -> Numbers:
        return [None if value is None else table.get(value) for value in values]

    for step in (1, -1):
        yield _offset(step), through(place_of, moved(numbers, step))
        yield _offset(step), moved(current, step)
    for first in (0, 1):
        if len(ids) <= 91 and max(place_of, default=0) > 80:
            finding = f"the detections number COCO's 80 classes from {first}, but the truth uses its 91 ids"
            slip = Slip("class-80-91", finding, f"map them to the ids, or {_NAME_THEM}")
            yield slip, through(place_of, through(coco_id, moved(numbers, -first)))
        finding = f"the detections count the classes from {first}, but the truth has ids of its own"
        yield Slip("class-offset", finding, _NAME_THEM), moved(numbers, -first)
        if len(ids) == 80:
            finding = "the detections use COCO's 91 ids, but the truth numbers its 80 classes with no gaps"
            slip = Slip("class-80-91", finding, f"map them to 0..79, or {_NAME_THEM}")
            yield slip, through(coco_index, moved(numbers, first))


def relabellings(truth: Dataset, detections: Dataset) -> Iterator[Trial[Dataset]]:
    """`detections` still have their own class table. No two trials label them alike."""
    order = np.array([*id_order(truth.class_ids), -1])
    place = np.argsort(order[:-1])
    matched = match_classes(truth, detections)
    current: Numbers = [int(place[index]) if index >= 0 else None for index in matched]
    # Classes that have only names came from a number too, by way of a list that may be the wrong one.
    ids = [
        own if is_integer(own) or index < 0 else truth.class_ids[index]
        for own, index in zip(detections.class_ids, matched, strict=True)
    ]
    numbers = [int(id_) if is_integer(id_) else at for id_, at in zip(ids, current, strict=True)]
    if all(at in (None, number) for at, number in zip(current, numbers, strict=True)):
        current = numbers  # The numbers are places already, so one past the end can be moved back.
    seen = {tuple(matched.tolist())}
    for slip, places in _places(truth, numbers, current):
        class_map = order[[at if at is not None and 0 <= at < len(place) else -1 for at in places]]
        if tuple(class_map.tolist()) not in seen:
            seen.add(tuple(class_map.tolist()))
            yield Trial((slip,), relabelled(truth, detections, class_map))
