"""Public datasets against the figures that their own evaluators gave."""

import json
from dataclasses import replace

import numpy as np
import pytest

import edgebox
from edgebox import datasets
from edgebox.evaluation import Matches, Protocol


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def close(value):
    return pytest.approx(value, abs=1e-9)


def assert_coco(score, figures):
    def known(value):
        return None if value == -1 else value

    assert score.metrics == close({key: known(value) for key, value in figures["stats"].items()})
    classes = {entry.name: entry for entry in score.classes}
    for name, row in figures.get("per_class", {}).items():
        assert (classes[name].ap, classes[name].ap50) == close((known(row["AP"]), known(row["AP50"])))


@pytest.mark.parametrize(
    ("name", "truth", "detections"),
    [
        ("coco-val2014-fakebbox100", "truth.json", "detections.json"),
        ("coco-hotcoco-edge", "truth.json", "detections.json"),
        ("voc-2012-100", "truth-coco.json", "detections-coco.json"),
        ("voc-2012-100", "truth-coco.json", "detections"),
        ("voc-2012-100", "truth-voc", "detections"),
        ("model-yolox-nano", "../photos-coco-val50/truth.json", "detections-val50.json"),
    ],
)
def test_coco_sets(data, name, truth, detections):
    assert_coco(edgebox.score(data / name / truth, data / name / detections), expected(data / name))


def test_ids_that_start_at_zero(data):
    folder = data / "coco-hotcoco-edge"
    score = edgebox.score(folder / "id0-truth.json", folder / "id0-detections.json")
    assert_coco(score, expected(folder)["id0"])


def test_truth_against_itself(data):
    truth = datasets.read_truth(data / "photos-coco-val50" / "truth.json")
    found = truth.select(~truth.crowd)
    assert edgebox.score(truth, replace(found, scores=np.ones(len(found.boxes)))).metrics["AP"] == close(1)


@pytest.mark.parametrize("iou", ["0.1", "0.3", "0.5", "0.75"])
def test_the_seven_image_example(data, iou):
    folder = data / "voc-padilla-7"
    figures = expected(folder)["voc"][iou]
    sides = datasets.load(
        folder / "truth", folder / "detections", truth_box_format="xywh", detections_box_format="xywh"
    )
    for protocol, key in (("voc", "every_point"), ("voc07", "eleven_point")):
        assert edgebox.score(*sides, protocol, iou=float(iou)).metrics == close({"mAP": figures[key]})
    outcomes = Matches(*sides, Protocol.of("voc", float(iou))).outcomes()
    assert (outcomes.hit.sum(), outcomes.false.sum()) == (
        figures["true_positives"],
        figures["false_positives"],
    )


@pytest.mark.parametrize(("protocol", "key"), [("voc", "every_point"), ("voc07", "eleven_point")])
@pytest.mark.parametrize(
    ("truth", "rule"), [("truth-voc", "voc_difficult_ignored"), ("truth-coco.json", "voc_difficult_counted")]
)
def test_voc_2012(data, truth, rule, protocol, key):
    folder = data / "voc-2012-100"
    figures = expected(folder)[rule][key]
    score = edgebox.score(folder / truth, folder / "detections", protocol)
    assert score.metrics == close({"mAP": figures["mAP"]})
    assert {entry.name: entry.ap for entry in score.classes} == close(figures["per_class"])


def test_voc_2012_from_yolo_labels(data, tmp_path):
    import cv2

    folder = data / "voc-2012-100"
    for image in json.loads((folder / "truth-coco.json").read_text())["images"]:
        cv2.imwrite(str(tmp_path / image["file_name"]), np.zeros((image["height"], image["width"]), np.uint8))
    score = edgebox.score(
        folder / "truth-yolo", folder / "detections", images=tmp_path, classes=folder / "truth-yolo.names"
    )
    assert_coco(score, expected(folder)["coco_from_yolo_truth"])
