"""From rankings to the figures that a protocol reports."""

import math
from typing import NamedTuple

import numpy as np

from edgebox.datasets.dataset import Dataset
from edgebox.evaluation import curves
from edgebox.evaluation.curves import Floats
from edgebox.evaluation.protocols import Protocol
from edgebox.evaluation.ranking import Ranking
from edgebox.evaluation.result import CURVE_RECALLS, ClassScore, Score
from edgebox.evaluation.sorting import Ints


class Figures(NamedTuple):
    """Classes are the last axis. A class with nothing to find has NaN."""

    truths: Ints  # [classes]
    ap: Floats  # [ranges, thresholds, classes]
    recall: Floats  # [caps, ranges, thresholds, classes]
    best_f1: Floats  # [4, classes]
    curve: Floats  # [recall levels, classes]


def _caps(protocol: Protocol) -> list[int]:
    most = protocol.max_detections or 1
    return [cap for cap in (1, 10) if cap < most] + [most]


def figures(ranking: Ranking, protocol: Protocol) -> Figures:
    every = curves.Curves(ranking, len(protocol.areas))
    return Figures(
        truths=every.positives[0],
        ap=every.average_precision(protocol.recall_levels),
        recall=np.stack([every.recall(cap) for cap in _caps(protocol)]),
        best_f1=curves.best_f1(ranking, every.positives[0]),
        curve=every.sampled(CURVE_RECALLS).T,
    )


def mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None


def _coco_metrics(table: Figures, protocol: Protocol) -> dict[str, float | None]:
    sizes = list(enumerate(protocol.areas))[1:]
    return {
        "AP": mean(table.ap[0]),
        "AP50": mean(table.ap[0, protocol.thresholds == 0.5]),
        "AP75": mean(table.ap[0, protocol.thresholds == 0.75]),
        **{f"AP{size}": mean(table.ap[index]) for index, size in sizes},
        **{f"AR{cap}": mean(table.recall[index, 0]) for index, cap in enumerate(_caps(protocol))},
        **{f"AR{size}": mean(table.recall[-1, index]) for index, size in sizes},
    }


def _classes(table: Figures, truth: Dataset, detections: Dataset, protocol: Protocol) -> list[ClassScore]:
    count = len(truth.class_ids)
    ap50 = table.ap[0, 0] if protocol.thresholds[0] == 0.5 else np.full(count, np.nan)
    keys = ("ap", "ap50", "precision", "recall", "f1", "threshold")
    values = np.vstack([table.ap[0].mean(axis=0), ap50, table.best_f1]).T.tolist()
    found, names = np.bincount(detections.classes, minlength=count), truth.class_names or truth.class_ids
    return [
        ClassScore(
            id=truth.class_ids[k],
            name=names[k],
            truths=int(table.truths[k]),
            detections=int(found[k]),
            curve=table.curve[:, k] if table.truths[k] else None,
            **{key: None if math.isnan(value) else value for key, value in zip(keys, values[k], strict=True)},
        )
        for k in range(count)
    ]


def summarise(parts: list[Figures], truth: Dataset, detections: Dataset, protocol: Protocol) -> Score:
    table = Figures._make(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))
    return Score(
        protocol=protocol,
        metrics=_coco_metrics(table, protocol) if protocol.name == "coco" else {"mAP": mean(table.ap)},
        classes=tuple(_classes(table, truth, detections, protocol)),
        images=len(truth.image_ids),
        truths=len(truth.boxes),
        detections=len(detections.boxes),
        truth_format=truth.format,
        detections_format=detections.format,
        truth_box_format=truth.written_as or truth.box_format,
        detections_box_format=detections.written_as or detections.box_format,
    )
