"""YOLOX evaluated the usual way, with OpenCV, ONNX Runtime and pycocotools: the peer of `edgebox eval`.

Usage: eval_script.py MODEL TRUTH IMAGES [--bare]. With --bare it only decodes images and runs the model.
"""

import json
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

SIZE = 416
GRID = np.array(
    [(x, y, s) for s in (8, 16, 32) for y in range(SIZE // s) for x in range(SIZE // s)], np.float32
)


def preprocess(image: Any) -> tuple[Any, float]:
    ratio = min(SIZE / image.shape[0], SIZE / image.shape[1])
    height, width = int(image.shape[0] * ratio), int(image.shape[1] * ratio)
    canvas = np.full((SIZE, SIZE, 3), 114, np.uint8)
    canvas[:height, :width] = cv2.resize(image, (width, height))
    return np.ascontiguousarray(canvas.transpose(2, 0, 1), np.float32)[None], ratio


def postprocess(output: Any, ratio: float) -> list[tuple[list[float], float, int]]:
    rows = output[:, 4] > 0.01
    output, grid = output[rows], GRID[rows]
    scores, classes = output[:, 4] * output[:, 5:].max(axis=1), output[:, 5:].argmax(axis=1)
    sizes = np.exp(output[:, 2:4]) * grid[:, 2:]
    boxes = (np.hstack([(output[:, :2] + grid[:, :2]) * grid[:, 2:] - sizes / 2, sizes]) / ratio).tolist()
    kept = cv2.dnn.NMSBoxesBatched(boxes, scores.tolist(), classes.tolist(), 0.01, 0.65)
    return [(boxes[row], float(scores[row]), int(classes[row])) for row in kept[:100]]


def evaluate(session: Any, truth_file: str, folder: Path) -> float:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth = COCO(truth_file)
    categories, results = sorted(truth.getCatIds()), []
    for image in truth.imgs.values():
        batch, ratio = preprocess(cv2.imread(str(folder / image["file_name"])))
        for box, score, kind in postprocess(session.run(None, {"images": batch})[0][0], ratio):
            results.append(
                {"image_id": image["id"], "category_id": categories[kind], "bbox": box, "score": score}
            )
    scorer = COCOeval(truth, truth.loadRes(results), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return float(scorer.stats[0])


def decode_and_infer(session: Any, folder: Path) -> None:
    batch = None
    for path in sorted(folder.iterdir()):
        image = cv2.imread(str(path))
        batch = preprocess(image)[0] if batch is None else batch
        session.run(None, {"images": batch})


if __name__ == "__main__":
    model, truth_file, images, *bare = sys.argv[1:]
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    if bare:
        decode_and_infer(session, Path(images))
    else:
        print(json.dumps(evaluate(session, truth_file, Path(images))))
