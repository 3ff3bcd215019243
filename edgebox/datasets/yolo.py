"""YOLO labels: rows of `class cx cy w h [score]`, or polygons, as fractions of the image."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgebox.datasets.boxes import Side
from edgebox.datasets.columns import Layout
from edgebox.datasets.dataset import Dataset
from edgebox.datasets.lines import malformed
from edgebox.datasets.rows import Rows, each_row
from edgebox.datasets.sources import place
from edgebox.errors import EdgeboxError, EdgeboxWarning

# Unclipped boxes reach past the image, but pixels and percentages reach much further.
LARGEST_FRACTION = 4.0
_TRUTH_ROW = "`class cx cy w h`, or a class and a polygon's x y pairs"
_DETECTION_ROW = "`class cx cy w h score` (Ultralytics writes the score with save_conf)"


def read_yolo(source: Path, files: Sequence[Path], side: Side) -> Dataset:
    """The labels, still in fractions: see `to_pixels`."""
    box_format = side.box_format or "cxcywh"
    rows = Rows(files, side)
    scored_truth: list[str] = []
    for index, line, fields in each_row(files, Layout(side, box_format, score_last=True)):
        if len(fields) == 6 and not side.scored:
            scored_truth.append(place(files[index], line))
            fields.pop()
        try:
            rows.add(index, line, class_id(fields[0]), _numbers(fields[1:], side.scored, box_format))
        except ValueError:
            raise malformed(
                files[index], line, fields, _DETECTION_ROW if side.scored else _TRUTH_ROW
            ) from None
    # Detections may serve as truth, but a sixth field on only some rows is a slip.
    if 0 < len(scored_truth) < len(rows.labels):
        raise EdgeboxError(f"{scored_truth[0]}: expected {_TRUTH_ROW}, got 6 fields")
    _refuse_pixels(rows)
    dataset = rows.dataset(source, "yolo", box_format)
    return dataset if side.scored else _drop_repeats(dataset, rows)


def class_id(field: str) -> str:
    """The class that `3` or `3.0` means. Raises ValueError for anything else."""
    number = float(field)
    if not (number.is_integer() and 0 <= number < 2**31):
        raise ValueError(field)
    return str(int(number))


def _numbers(fields: list[str], scored: bool, box_format: str) -> list[float]:
    numbers = list(map(float, fields))
    count = len(numbers) - scored
    if count == 4:
        return numbers
    if count < 6 or count % 2 or not np.isfinite(numbers).all():
        raise ValueError(count)
    xs, ys = numbers[0:count:2], numbers[1:count:2]
    left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
    start = [(left + right) / 2, (top + bottom) / 2] if box_format == "cxcywh" else [left, top]
    end = [right, bottom] if box_format == "xyxy" else [right - left, bottom - top]
    return start + end + numbers[count:]


def _refuse_pixels(rows: Rows) -> None:
    boxes = rows.numbers[:, :4]
    # A detector's box may be anywhere near the image and of any size, but a labelled one starts inside it.
    largest = [LARGEST_FRACTION, LARGEST_FRACTION, 100, 100] if rows.side.scored else [1.01, 1.01, 1.5, 1.5]
    outside = (np.abs(boxes) > largest).any(axis=1)
    if outside.any():
        row = int(outside.argmax())
        raise EdgeboxError(
            f"{rows.where(row)}: YOLO coordinates are normalised to 0..1, but this box is "
            f"[{', '.join(f'{value:g}' for value in boxes[row])}]; "
            f"for pixels, pass --{rows.side.name}-format text"
        )


def _drop_repeats(truth: Dataset, rows: Rows) -> Dataset:
    """Training drops a repeated row too; kept, it would be an object that no detector can find."""
    table = np.column_stack([truth.images, truth.classes, truth.boxes])
    kept = np.zeros(len(table), np.bool_)
    kept[np.unique(table, axis=0, return_index=True)[1]] = True
    repeats = np.flatnonzero(~kept)
    if not len(repeats):
        return truth
    places = "; ".join(rows.where(row) for row in repeats[:3].tolist())
    more = f" and {len(repeats) - 3:,} more" if len(repeats) > 3 else ""
    warnings.warn(f"{places}{more}: a repeated row counts as one object", EdgeboxWarning, stacklevel=2)
    return truth.select(kept)


def to_pixels(labels: Dataset, sizes: NDArray[np.int64]) -> Dataset:
    """Scale fractions by each image's (height, width)."""
    pixels = labels.boxes * sizes[:, [1, 0, 1, 0]][labels.images]
    # Scaling leaves 32 as 31.999999999999996, which would move a box across a size or IoU threshold.
    return replace(labels, image_sizes=sizes, boxes=pixels.round(9))
