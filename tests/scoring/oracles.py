"""Seeded scenes in COCO's layout, and independent scorers for them."""

import contextlib
import copy
import io
import json

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import edgebox

COCO_KEYS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]


def scene(seed, *, images=12, classes=3, truths=8, detections=25, spread=60):
    """Truth and results with tied scores and overlaps, crowds, empty images, and areas on the limits.

    Coordinates have two decimals, and many detections are an exact share of a truth's width, such as
    0.55, so that the last bit of the IoU decides whether they match.
    """
    rng = np.random.default_rng(seed)
    image_ids = rng.permutation(10 * images)[:images].tolist()
    annotations, results = [], []

    def fresh():
        sizes = rng.choice([0, 8, 20, 30, 32, 34, 40, 90, 96, 100], 2) if rng.random() < 0.3 else None
        side = rng.choice([20, 32, 96])
        sizes = side + rng.integers(-4, 5, 2) * 0.8 if sizes is None else sizes
        return np.round([*rng.integers(0, spread * 100, 2) / 100, *sizes], 2)

    def near(box):
        x, y, w, h = box
        kind = rng.integers(4)
        if kind == 0:
            return box
        if kind == 1:
            return np.round([x, y, w * rng.integers(2, 20) / 20, h], 2)
        return np.round(np.maximum(box + rng.normal(0, 0.1, 4) * [w, h, w, h], [-9, -9, 0, 0]), 2)

    for image_id in image_ids:
        own = []
        for _ in range(rng.integers(truths + 1) * (rng.random() > 0.15)):
            if own and rng.random() < 0.4:
                box, class_id = own[rng.integers(len(own))]
                own.append((near(box), class_id))
            else:
                own.append((fresh(), int(rng.integers(classes)) * 3 + 1))
        for box, class_id in own:
            area = box[2] * box[3] * rng.choice([1, 1, 0.7])
            annotations.append(
                {"image_id": image_id, "category_id": class_id, "bbox": box.tolist(), "area": float(area)}
                | {"iscrowd": int(rng.random() < 0.12), "difficult": int(rng.random() < 0.12)}
            )
        for _ in range(rng.integers(detections + 1) * (rng.random() > 0.15)):
            box, class_id = fresh(), int(rng.integers(classes)) * 3 + 1
            if own and rng.random() < 0.8:
                box, class_id = own[rng.integers(len(own))]
                box = near(box)
            score = round(rng.random(), int(rng.choice([1, 1, 16])))
            results.append(
                {"image_id": image_id, "category_id": class_id, "bbox": box.tolist(), "score": score}
            )
    truth = {
        "info": {},
        "images": [{"id": image_id} for image_id in image_ids],
        "categories": [{"id": k * 3 + 1, "name": f"class {k}"} for k in range(classes)],
        "annotations": [
            annotations[row] | {"id": n + 1} for n, row in enumerate(rng.permutation(len(annotations)))
        ],
    }
    return truth, [results[row] for row in rng.permutation(len(results))]


def write(folder, truth, results):
    paths = folder / "truth.json", folder / "results.json"
    for path, content in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(content))
    return paths


def per_image(truth, results):
    """The arguments of `Evaluator.add` for each image, with xywh boxes."""
    for image in truth["images"]:
        labels = [row for row in truth["annotations"] if row["image_id"] == image["id"]]
        found = [row for row in results if row["image_id"] == image["id"]]
        yield {
            "image_id": image["id"],
            "boxes": [row["bbox"] for row in found],
            "scores": [row["score"] for row in found],
            "classes": [row["category_id"] for row in found],
            "truth_boxes": [row["bbox"] for row in labels],
            "truth_classes": [row["category_id"] for row in labels],
            "truth_crowd": [row["iscrowd"] for row in labels],
            "truth_area": [row["area"] for row in labels],
            "truth_difficult": [row["difficult"] for row in labels],
        }


def evaluator(truth, results, protocol="coco", *, images=None, **options):
    names = {row["id"]: row["name"] for row in truth["categories"]}
    filled = edgebox.Evaluator(protocol, box_format="xywh", class_names=names, **options)
    for image in per_image(truth, results) if images is None else images:
        filled.add(**image)
    return filled


def pycocotools(truth, results, *, iou=None, cap=100):
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO()
        labels.dataset = copy.deepcopy(truth)
        labels.createIndex()
        run = COCOeval(labels, labels.loadRes(copy.deepcopy(results)), "bbox")
        run.params.maxDets = [limit for limit in (1, 10) if limit < cap] + [cap]
        if iou is not None:
            run.params.iouThrs = np.array([iou])
        run.evaluate()
        run.accumulate()
    return run


def mean(values):
    return values[values > -1].mean() if (values > -1).any() else None


def coco_metrics(run):
    """The summary from pycocotools' tables. Its own `summarize` is wrong for a cap other than 100."""
    precision, recall, thresholds = run.eval["precision"][..., -1], run.eval["recall"], run.params.iouThrs
    return {
        "AP": mean(precision[..., 0]),
        "AP50": mean(precision[thresholds == 0.5][..., 0]),
        "AP75": mean(precision[thresholds == 0.75][..., 0]),
        **{f"AP{size}": mean(precision[..., a]) for a, size in enumerate("sml", 1)},
        **{f"AR{cap}": mean(recall[..., 0, m]) for m, cap in enumerate(run.params.maxDets)},
        **{f"AR{size}": mean(recall[..., a, -1]) for a, size in enumerate("sml", 1)},
    }


def _voc_overlap(a, b):
    (ax, ay, ar, ab), (bx, by, br, bb) = ((x, y, x + w, y + h) for x, y, w, h in (a, b))
    shared = max(min(ar, br) - max(ax, bx) + 1, 0) * max(min(ab, bb) - max(ay, by) + 1, 0)
    return shared / ((ar - ax + 1) * (ab - ay + 1) + (br - bx + 1) * (bb - by + 1) - shared)


def voc_ap(truth, results, class_id, *, iou, eleven):
    """One class's AP by the devkit's rules, one detection at a time."""
    labels = [row for row in truth["annotations"] if row["category_id"] == class_id]
    wanted = [row["id"] for row in labels if not (row["difficult"] or row["iscrowd"])]
    if not wanted:
        return None
    taken, false, points = set(), 0, []
    for found in sorted(results, key=lambda row: (-row["score"], row["image_id"])):
        if found["category_id"] != class_id:
            continue
        own = [row for row in labels if row["image_id"] == found["image_id"]]
        best = max(own, key=lambda row: _voc_overlap(found["bbox"], row["bbox"]), default=None)
        if best is None or _voc_overlap(found["bbox"], best["bbox"]) < iou or best["id"] in taken:
            false += 1
        elif best["id"] in wanted:
            taken.add(best["id"])
            points.append((len(taken) / len(wanted), len(taken) / (len(taken) + false)))
    levels = [k * 0.1 for k in range(11)] if eleven else [(k + 1) / len(wanted) for k in range(len(wanted))]
    return np.mean([max((p for r, p in points if r >= level), default=0) for level in levels])
