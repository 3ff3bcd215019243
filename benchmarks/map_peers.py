"""Other tools' COCO mAP, each by its fastest route. Every function returns the twelve figures."""

import contextlib
import gc
import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import faster_coco_eval
import hotcoco
import numpy as np
import pycocotools.coco
import pycocotools.cocoeval
import torch
import ultrafast_pycocotools
from numpy.typing import NDArray
from torchmetrics.detection import MeanAveragePrecision

from benchmarks.map_data import Columns

Figures = NDArray[np.floating[Any]]
FAST = ("hotcoco", "ultrafast-pycocotools")
_APIS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "hotcoco": (hotcoco.COCO, hotcoco.COCOeval),
    "ultrafast-pycocotools": (
        partial(ultrafast_pycocotools.COCO, verbose=False),
        ultrafast_pycocotools.COCOeval,
    ),
    "faster-coco-eval": (faster_coco_eval.COCO, faster_coco_eval.COCOeval_faster),
    "pycocotools": (pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval),
}
ALL = tuple(_APIS)
_TORCHMETRICS_KEYS = (
    *("map", "map_50", "map_75", "map_small", "map_medium", "map_large"),
    *("mar_1", "mar_10", "mar_100", "mar_small", "mar_medium", "mar_large"),
)


def _evaluate(peer: str, truth: Any, detections: str | NDArray[np.float64]) -> Figures:
    run = _APIS[peer][1](truth, truth.loadRes(detections), "bbox")
    run.evaluate()
    run.accumulate()
    run.summarize()
    return np.array(run.stats[:12])


def from_files(peer: str, truth: Path, detections: Path) -> Figures:
    with contextlib.redirect_stdout(io.StringIO()):
        return _evaluate(peer, _APIS[peer][0](str(truth)), str(detections))


def _annotations(truth: Columns) -> list[dict[str, Any]]:
    names = ("image_id", "category_id", "bbox", "area", "iscrowd")
    gc.disable()  # With PyTorch loaded, collections would take longer than the scoring.
    try:
        rows = enumerate(zip(*(truth[name].tolist() for name in names), strict=True), 1)
        return [
            {"id": n, "image_id": image, "category_id": class_id, "bbox": box, "area": area, "iscrowd": crowd}
            for n, (image, class_id, box, area, crowd) in rows
        ]
    finally:
        gc.enable()


def _truth(peer: str, tables: dict[str, Any], truth: Columns) -> Any:
    if peer == "hotcoco":
        columns = truth["image_id"], truth["category_id"], truth["bbox"]
        return hotcoco.COCO.from_arrays(
            tables["images"], tables["categories"], *columns, area=truth["area"], iscrowd=truth["iscrowd"]
        )
    # The others take detections as an array, but truth only as one dictionary for each box.
    content = tables | {"annotations": _annotations(truth)}
    if peer != "pycocotools":
        return _APIS[peer][0](content)
    loaded = pycocotools.coco.COCO()
    loaded.dataset = content
    loaded.createIndex()
    return loaded


def from_columns(peer: str, tables: dict[str, Any], truth: Columns, detections: Columns) -> Figures:
    rows = np.column_stack([detections[name] for name in ("image_id", "bbox", "score", "category_id")])
    with contextlib.redirect_stdout(io.StringIO()):
        return _evaluate(peer, _truth(peer, tables, truth), rows)


def from_images(peer: str, tables: dict[str, Any], *sides: Sequence[Columns]) -> Figures:
    """Joining the images' arrays first is at least as fast as hotcoco's own `StreamingEval`."""
    truth, detections = (
        {name: np.concatenate([image[name] for image in side]) for name in side[0]} for side in sides
    )
    return from_columns(peer, tables, truth, detections)


def torchmetrics(truth: Sequence[Columns], detections: Sequence[Columns]) -> Figures:
    keys = {"bbox": "boxes", "category_id": "labels", "score": "scores", "area": "area", "iscrowd": "iscrowd"}

    def tensors(side: Sequence[Columns]) -> list[dict[str, Any]]:
        return [
            {keys[name]: torch.from_numpy(image[name]) for name in keys if name in image} for image in side
        ]

    metric = MeanAveragePrecision(
        box_format="xywh",
        backend="faster_coco_eval",
        # Its own thresholds are rounded to float32, which moves AP in the fourth decimal.
        iou_thresholds=np.linspace(0.5, 0.95, 10).tolist(),
        rec_thresholds=np.linspace(0, 1, 101).tolist(),
    )
    metric.update(tensors(detections), tensors(truth))
    result = metric.compute()
    return np.array([result[key].item() for key in _TORCHMETRICS_KEYS], np.float32)
