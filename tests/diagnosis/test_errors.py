"""The breakdown of lost AP and the confusion matrix."""

import json

import numpy as np
import pytest

from edgebox import datasets
from edgebox.evaluation import Matches, Protocol
from edgebox.evaluation.diagnosis import diagnose

CAT, DOG, FAR = "0 0 100 100", "200 0 300 100", "500 500 600 600"


def diagnosed(folder, truth, detections, protocol="voc"):
    for side, rows in (("truth", truth), ("found", detections)):
        (folder / side).mkdir()
        (folder / side / "a.txt").write_text("\n".join(rows))
    matches = Matches(*datasets.load(folder / "truth", folder / "found"), Protocol.of(protocol))
    return diagnose(matches, matches.score(), errors=True)


@pytest.mark.parametrize(
    ("kind", "detections", "lost"),
    [
        ("class", [f"dog 0.9 {CAT}", f"dog 0.8 {DOG}"], 0.75),
        ("localisation", ["cat 0.9 0 0 30 100", f"dog 0.8 {DOG}"], 0.5),
        ("both", ["dog 0.9 0 0 30 100", f"cat 0.9 {CAT}", f"dog 0.8 {DOG}"], 0.25),
        ("background", [f"dog 0.9 {FAR}", f"cat 0.9 {CAT}", f"dog 0.8 {DOG}"], 0.25),
        ("miss", [f"dog 0.8 {DOG}"], 0.5),
    ],
)
def test_a_lone_error_costs_all_that_is_lost(tmp_path, kind, detections, lost):
    breakdown = diagnosed(tmp_path, [f"cat {CAT}", f"dog {DOG}"], detections).breakdown
    assert breakdown.ap == pytest.approx(1 - lost)
    found = {loss.kind: (loss.count, loss.ap_lost) for loss in breakdown.losses if loss.count or loss.ap_lost}
    assert found == {kind: (1, pytest.approx(lost))}


def test_a_duplicate_costs_only_where_it_outranks_a_hit(tmp_path):
    detections = [f"cat 0.9 {CAT}", f"cat 0.8 {CAT}", f"cat 0.7 {DOG}", f"cat 0.1 {DOG}"]
    losses = diagnosed(tmp_path, [f"cat {CAT}", f"cat {DOG}"], detections).breakdown.losses
    assert [(loss.kind, loss.count, loss.ap_lost) for loss in losses if loss.count] == [
        ("duplicate", 2, pytest.approx(1 / 6))
    ]


def test_difficult_objects_are_neither_missed_nor_confused(tmp_path):
    diagnosis = diagnosed(
        tmp_path, [f"cat {CAT}", f"cat {DOG} difficult"], [f"cat 0.9 {CAT}", f"cat 1 {DOG}"]
    )
    assert not any(loss.count for loss in diagnosis.breakdown.losses)
    assert diagnosis.confusion.matrix().tolist() == [[1, 0], [0, 0]]


def test_no_detections_is_all_misses(tmp_path):
    diagnosis = diagnosed(tmp_path, [f"cat {CAT}"], [], "coco")
    assert [(loss.kind, loss.ap_lost) for loss in diagnosis.breakdown.losses if loss.count] == [("miss", 1)]
    assert diagnosis.confusion.matrix().tolist() == [[0, 1], [0, 0]]


def test_no_truth_is_nothing_to_break_down(tmp_path):
    diagnosis = diagnosed(tmp_path, [], [])
    assert (diagnosis.breakdown, diagnosis.confusion, diagnosis.causes) == (None, None, ())


def test_the_confusion_matrix(tmp_path):
    truth = [f"cat {CAT}", f"dog {DOG}", "dog 0 200 100 300"]
    detections = [f"dog 0.9 {CAT}", f"cat 0.8 {FAR}", f"dog 0.7 {DOG}", f"cat 0.1 {FAR}"]
    confusion = diagnosed(tmp_path, truth, detections).confusion
    assert (confusion.names, confusion.threshold) == (("cat", "dog", "(background)"), 0.7)
    assert confusion.matrix().tolist() == [[0, 1, 0], [0, 1, 1], [1, 0, 0]]


@pytest.mark.parametrize("protocol", ["coco", "voc", "voc07"])
def test_real_errors_add_up(data, protocol):
    sides = datasets.load(
        data / "photos-coco-val50/truth.json", data / "model-yolox-nano/detections-val50.json"
    )
    matches = Matches(*sides, Protocol.of(protocol))
    score, outcomes = matches.score(), matches.outcomes()
    diagnosis = diagnose(matches, score, errors=True)
    assert diagnosis.breakdown.ap == pytest.approx(score.metrics.get("AP50", score.headline), abs=1e-12)
    assert sum(loss.count for loss in diagnosis.breakdown.losses[:-1]) == outcomes.false.sum()
    assert all(0 <= loss.ap_lost <= 1 - diagnosis.breakdown.ap for loss in diagnosis.breakdown.losses)
    matrix, confident = diagnosis.confusion.matrix(), sides[1].scores >= diagnosis.confusion.threshold
    assert matrix[:-1].sum() == outcomes.counted.sum()
    assert matrix[:, :-1].sum() == ((outcomes.hit | outcomes.false) & confident).sum()
    assert np.trace(matrix) == (outcomes.hit & confident).sum()


def test_voc_2012_agrees_with_the_tide_toolbox(data):
    """The figures of tidecv 1.0.1, which prints four digits."""
    folder = data / "voc-2012-100"
    matches = Matches(*datasets.load(folder / "truth-voc", folder / "detections"), Protocol.of("coco"))
    losses = diagnose(matches, matches.score(), errors=True).breakdown.losses
    assert [loss.count for loss in losses] == [3, 33, 22, 2, 166, 35]
    assert [round(loss.ap_lost, 4) for loss in losses[1:]] == [0.0614, 0.0462, 0, 0.1091, 0.0758]


def test_the_command_prints_class_names_as_text(cli, tmp_path):
    name = "[red]<script>\x1b[2J"
    diagnosed(tmp_path, [f"{name} {CAT}"], [f"{name} 0.9 {CAT}"])
    command = ("score", "--truth", tmp_path / "truth", "--detections", tmp_path / "found", "--diagnose")
    printed = cli(*command).stdout
    assert "\x1b" not in printed
    assert "[red]<script>" in printed.partition("Confusion")[2]
    assert json.loads(cli(*command, "--json").stdout)["diagnosis"]["confusion"]["cells"] == [[0, 0, 1]]
