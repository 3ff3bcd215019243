"""Which of the truth's classes each of a model's class numbers means."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgebox.datasets import Dataset, id_order, match_names
from edgebox.datasets.dataset import is_integer
from edgebox.datasets.names import numbering_hint
from edgebox.datasets.sources import some
from edgebox.errors import EdgeboxError

_ADVICE = "name the model's classes with --classes FILE, one a line from class 0"
_UNCOUNTED = 4096  # Nameless labels show only the classes that occur, so a model may know more.


class ClassTable(msgspec.Struct, frozen=True):
    """The model's classes in order, spelt so that `datasets.align` pairs them with the truth's."""

    rule: str  # "by name", "in id order" or "by number".
    ids: tuple[str, ...]
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.names is not None and len(self.names) != len(self.ids):
            raise ValueError("the model's class ids and names differ in length")

    def check(self, classes: NDArray[np.int32]) -> None:
        if classes.max(initial=-1) >= len(self.ids):
            known = "names cover" if self.names else "truth has"
            raise EdgeboxError(
                f"the model reports class {classes.max()}, but the {known} {len(self.ids)} classes,"
                f" counted from 0{numbering_hint(classes.max(), len(self.ids))}: {_ADVICE}"
            )


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _by_number(count: int | None, truth: Dataset) -> ClassTable:
    highest = max(map(int, truth.class_ids), default=0)
    if count is not None and highest >= count:
        raise EdgeboxError(
            f"{truth.source} uses class {highest}, but the model's classes are 0 to {count - 1}"
        )
    return ClassTable("by number", _numbers(count or max(highest + 1, _UNCOUNTED)))


def listed_classes(truth: Dataset) -> int | None:
    """How many classes the truth lists. None for label files, which show only those that occur."""
    listed = truth.format == "coco" or (truth.format == "yolo" and truth.class_names is not None)
    return len(truth.class_ids) if listed else None


def map_classes(count: int | None, names: tuple[str, ...] | None, truth: Dataset) -> ClassTable:
    """`count` is None for a model whose outputs do not show how many classes it has."""
    if truth.class_names is None and truth.format != "coco" and all(map(is_integer, truth.class_ids)):
        return _by_number(count, truth)
    order = np.array(id_order(truth.class_ids), np.intp)
    counts_agree = count in (None, len(order))
    if names:
        matched = match_names(names, truth)
        known = matched >= 0
        # Where the shared names are in the same order, the others are spellings: motorbike, motorcycle.
        if known.any() and not (counts_agree and np.array_equal(matched[known], order[known])):
            return ClassTable("by name", _numbers(len(names)), names)
        if not counts_agree:
            raise EdgeboxError(
                f"the model and the truth share no class: the model has {some(names)},"
                f" and {truth.source} has {some(truth.class_names or truth.class_ids)}"
            )
    if not counts_agree:
        hint = numbering_hint((count or 0) - 1, len(order))
        raise EdgeboxError(
            f"the model has {count} classes and {truth.source} has {len(order)}{hint}: {_ADVICE}"
        )
    return ClassTable("in id order", tuple(truth.class_ids[index] for index in order))
