"""The YOLO families, whose outputs hold a row for every cell or anchor."""

import functools
import math

import numpy as np

from edgebox.errors import EdgeboxError
from edgebox.evaluation.detector.heads.finished import is_detection_table
from edgebox.evaluation.detector.heads.head import (
    Array,
    Candidates,
    Head,
    Misfit,
    Outputs,
    Sample,
    above,
    candidates,
)
from edgebox.evaluation.detector.settings import Settings, Size

_PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_ANCHORS = 3  # Per cell, in the families that have anchors.


def pyramid(rows: float, size: Size) -> tuple[int, ...]:
    """The pyramid that has this many cells over an input of this size; empty when none has."""
    for strides in _PYRAMIDS:
        if rows == sum(math.ceil(size[0] / stride) * math.ceil(size[1] / stride) for stride in strides):
            return strides
    return ()


def _counts_anchors(length: int, size: Size) -> bool:
    return bool(pyramid(length, size) or pyramid(length / _ANCHORS, size))


@functools.lru_cache(maxsize=64)
def cell_grid(size: Size, strides: tuple[int, ...]) -> Array:
    """[cells, 3]: column, row and stride, each grid row by row."""
    grids = []
    for stride in strides:
        rows, columns = np.indices((math.ceil(size[0] / stride), math.ceil(size[1] / stride)))
        grids.append(np.stack([columns, rows, np.full_like(rows, stride)], axis=-1).reshape(-1, 3))
    return np.vstack(grids).astype(np.float32)


def _holds_offsets(table: Array, size: Size) -> bool:
    """Whether a table has a row per cell, with centres near 0 rather than spread over the input."""
    return bool(pyramid(len(table), size)) and not (table[:, :2].mean() > min(size) / 4)


def _mask_values(sample: Sample) -> int:
    """How many values follow the classes in a segmentation model: one for each mask prototype."""
    names = sample.names(4)
    return int(sample.outputs[names[0]].shape[1]) if len(names) == 1 else 0


class Yolox(Head):
    reads = "[1, cells, 5 + classes] with offsets and log sizes in strides"
    defaults = Settings(resize="corner", channels="bgr", scale=1.0, confidence=0.01, clip=False)

    def __init__(self, sample: Sample) -> None:
        self._name, table = sample.first(3)
        if table.shape[1] < 6 or not _holds_offsets(table, sample.size):
            raise Misfit
        self._strides = pyramid(len(table), sample.size)
        self.class_count = table.shape[1] - 5

    def decode(self, outputs: Outputs, size: Size, settings: Settings) -> Candidates:
        table = outputs[self._name][0]
        # A score is at most its objectness, which rules out nearly every row before any arithmetic.
        rows = np.flatnonzero(above(table[:, 4], settings))
        table, cells = table[rows], cell_grid(size, self._strides)[rows]
        centred = np.hstack([table[:, :2] + cells[:, :2], np.exp(table[:, 2:4])]) * cells[:, 2:]
        return candidates(centred, table[:, 4:5] * table[:, 5:], settings)


class Yolov5(Head):
    reads = "[1, anchors, 5 + classes] with boxes in pixels"
    defaults = Settings(multi_label=True, nms_iou=0.6)

    def __init__(self, sample: Sample) -> None:
        self._name, table = sample.first(3)
        rows, columns = table.shape
        other_layout = _counts_anchors(columns, sample.size) or is_detection_table(table)
        self._end = columns - _mask_values(sample)
        if self._end < 6 or (other_layout and not _counts_anchors(rows, sample.size)):
            raise Misfit
        if _holds_offsets(table, sample.size):
            raise Misfit
        self.class_count = self._end - 5

    def decode(self, outputs: Outputs, size: Size, settings: Settings) -> Candidates:
        table = outputs[self._name][0]
        table = table[np.flatnonzero(above(table[:, 4], settings)), : self._end]
        return candidates(table[:, :4], table[:, 4:5] * table[:, 5:], settings)


class Yolov8(Head):
    reads = "[1, 4 + classes, anchors] with boxes in pixels"
    defaults = Settings(multi_label=True, nms_iou=0.7)

    def __init__(self, sample: Sample) -> None:
        self._name, table = sample.first(3)
        rows, columns = table.shape
        other_layout = _counts_anchors(rows, sample.size) or is_detection_table(table)
        self._end = rows - _mask_values(sample)
        if self._end < 5 or (other_layout and not _counts_anchors(columns, sample.size)):
            raise Misfit
        self.class_count = self._end - 4

    def decode(self, outputs: Outputs, size: Size, settings: Settings) -> Candidates:
        table = outputs[self._name][0, : self._end]
        table = table[:, np.flatnonzero(above(table[4:].max(axis=0), settings))].T
        return candidates(table[:, :4], table[:, 4:], settings)


class Yolov1(Head):
    reads = "[1, S, S, classes + 5B], as edgebox.yolo_loss does"
    defaults = Settings(size=(448, 448), resize="stretch", confidence=0.01, nms_iou=0.5)

    def __init__(self, sample: Sample) -> None:
        self._name, grid = sample.first(4)
        depth = grid.shape[2]
        if depth < 6 or len(sample.names(3) + sample.names(4)) > 1:
            raise Misfit
        spare = depth - (sample.likely_classes or depth)
        if sample.boxes_per_cell is None and (spare <= 0 or spare % 5):
            raise EdgeboxError(
                f"cannot tell how the {depth} values per cell divide into classes + 5B: give --boxes-per-cell"
            )
        self._boxes = sample.boxes_per_cell or spare // 5
        if 5 * self._boxes >= depth:
            raise EdgeboxError(f"{self._boxes} boxes per cell leave no class among a cell's {depth} values")
        self.class_count = depth - 5 * self._boxes

    def decode(self, outputs: Outputs, size: Size, settings: Settings) -> Candidates:
        grid = outputs[self._name][0]
        rows, columns, depth = grid.shape
        cells = grid.reshape(-1, depth)
        classes, confidences, boxes = np.split(cells, [depth - 5 * self._boxes, depth - 4 * self._boxes], 1)
        boxes = boxes.reshape(-1, self._boxes, 4)
        centres = (boxes[..., :2] + cell_grid((rows, columns), (1,))[:, None, :2]) / (columns, rows)
        centred = np.concatenate([centres, boxes[..., 2:].clip(0, 1)], axis=-1) * (size[::-1] * 2)
        # The outputs are linear, and two negatives must not make a score.
        scores = confidences.clip(0, 1)[:, :, None] * classes.clip(0, 1)[:, None, :]
        return candidates(centred.reshape(-1, 4), scores.reshape(-1, classes.shape[1]), settings)
