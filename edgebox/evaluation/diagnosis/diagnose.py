"""Deciding which tests a score calls for. Nothing here changes the score."""

from dataclasses import replace
from typing import TYPE_CHECKING

from edgebox.evaluation.diagnosis import box_slips, class_slips
from edgebox.evaluation.diagnosis.breakdown import break_down
from edgebox.evaluation.diagnosis.confusion import confuse
from edgebox.evaluation.diagnosis.file_causes import file_causes
from edgebox.evaluation.diagnosis.results import Diagnosis
from edgebox.evaluation.matches import Matches
from edgebox.evaluation.result import Score

if TYPE_CHECKING:
    from edgebox.evaluation.detector import Detector, Evaluation
    from edgebox.evaluation.detector.pipeline import Progress

_LOW = 0.3  # AP50. Every slip in boxes or classes leaves less, and few detectors that people ship do.
_HEALTHY = 0.75  # Below this, settings that depart from the head's family are worth a test.
_INPUT_KINDS = ("input-scale", "channels")


def _below(score: Score, level: float) -> bool:
    figure = score.metrics.get("AP50")
    figure = score.headline if figure is None else figure
    return figure is not None and figure < level


def _has_strays(matches: Matches) -> bool:
    """Whether detections were dropped for their class, as wrongly numbered ones often are."""
    original = matches.detections.original
    return original is not None and len(original.boxes) > len(matches.detections.boxes)


def _with_errors(diagnosis: Diagnosis, matches: Matches) -> Diagnosis:
    outcomes = matches.outcomes()
    if not outcomes.counted.any():
        return diagnosis
    return replace(diagnosis, breakdown=break_down(matches, outcomes), confusion=confuse(matches, outcomes))


def diagnose(matches: Matches, score: Score, *, full: bool = False, errors: bool = False) -> Diagnosis:
    """Look for the cause of a low `score`, which is `matches.score()`. A healthy one costs nothing.

    `errors` adds the breakdown and the confusion matrix. `full` does too, and tests every cause at any score.
    """
    diagnosis, boxes = Diagnosis(), full or _below(score, _LOW)
    if boxes or (_has_strays(matches) and _below(score, _HEALTHY)):
        causes = file_causes(matches.truth, matches.detections, boxes=boxes)
        diagnosis = Diagnosis(tested=box_slips.KINDS * boxes + class_slips.KINDS, causes=tuple(causes))
    return _with_errors(diagnosis, matches) if full or errors else diagnosis


def diagnose_run(
    evaluation: "Evaluation",
    detector: "Detector",
    *,
    full: bool = False,
    errors: bool = False,
    progress: "Progress | None" = None,
) -> Diagnosis:
    """`diagnose` for the detector that gave `evaluation`, which may be run again on a few of the images."""
    from edgebox.evaluation.diagnosis.model_causes import departures, model_causes

    tested: tuple[str, ...] = ()
    kinds: tuple[str, ...]
    causes = []
    if full or _below(evaluation.score, _LOW):
        tested, causes = class_slips.KINDS, file_causes(evaluation.truth, evaluation.detections, boxes=False)
        # With the wrong classes no other correction could show its worth.
        kinds = () if causes else (*box_slips.KINDS, *_INPUT_KINDS)
    else:
        kinds = tuple(departures(detector)) if _below(evaluation.score, _HEALTHY) else ()
    if kinds:
        causes = model_causes(evaluation, detector, kinds, progress)
    diagnosis = Diagnosis(tested=tested + kinds, causes=tuple(causes))
    return _with_errors(diagnosis, evaluation.matches) if full or errors else diagnosis
