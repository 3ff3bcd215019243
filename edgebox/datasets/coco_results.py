"""COCO results files: a list of detections, often millions long."""

from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np

from edgebox.datasets.boxes import Side, check_boxes, other_formats, to_stored
from edgebox.datasets.coco import Id, check_scores, id_text
from edgebox.datasets.dataset import Dataset, is_integer
from edgebox.datasets.json_file import JsonFile
from edgebox.datasets.rows import tabulate
from edgebox.errors import EdgeboxError
from edgebox.files import StrPath, atomic_write

_WRITE_ROWS = 10_000


class _Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: float


def read_results(file: JsonFile, side: Side) -> Dataset:
    records = file.decode(list[_Result])
    image_ids, images = tabulate([id_text(r.image_id) for r in records])
    class_ids, classes = tabulate([id_text(r.category_id) for r in records])
    boxes = np.array([r.bbox for r in records], np.float64).reshape(-1, 4)
    scores = np.array([r.score for r in records], np.float64)
    box_format, where = side.box_format or "xywh", partial(file.where, None)
    check_boxes(boxes, box_format, where, other_formats(side, box_format))
    stored_format, boxes = to_stored(boxes, box_format)
    return Dataset(
        source=str(file.path),
        format="coco",
        image_ids=image_ids,
        class_ids=class_ids,
        box_format=stored_format,
        written_as=box_format,
        boxes=boxes,
        images=images,
        classes=classes,
        scores=check_scores(scores, where),
    )


def write_results(path: StrPath, detections: Dataset) -> None:
    """Save detections as a COCO results list, one a line, with every digit kept."""
    if detections.scores is None:
        raise EdgeboxError(f"{detections.source} has no scores, so it cannot be saved as COCO results")
    image_ids, class_ids = _json_ids(detections.image_ids), _json_ids(detections.class_ids)
    columns = (detections.images, detections.classes, detections.xywh(), detections.scores)
    with atomic_write(path) as file:
        file.write(b"[")
        for start in range(0, len(detections.scores), _WRITE_ROWS):
            rows = zip(*(column[start : start + _WRITE_ROWS].tolist() for column in columns), strict=True)
            records = [
                _Result(image_ids[image], class_ids[kind], box, score) for image, kind, box, score in rows
            ]
            file.write((b",\n" if start else b"") + b",\n".join(map(msgspec.json.encode, records)))
        file.write(b"]\n")


def _json_ids(ids: Sequence[str]) -> list[Id]:
    """Numbers where that keeps the text, as pycocotools expects."""
    return [int(id_) if is_integer(id_) and str(int(id_)) == id_ else id_ for id_ in ids]
