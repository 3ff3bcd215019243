"""Scoring detections: COCO and Pascal VOC mAP, from files, datasets or arrays."""

from edgebox.evaluation.evaluator import Evaluator
from edgebox.evaluation.matches import Matches, Outcomes
from edgebox.evaluation.protocols import Protocol
from edgebox.evaluation.result import CURVE_RECALLS, ClassScore, Score
from edgebox.evaluation.scoring import score

__all__ = ["CURVE_RECALLS", "ClassScore", "Evaluator", "Matches", "Outcomes", "Protocol", "Score", "score"]
