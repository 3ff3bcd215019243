"""Detectors side by side: accuracy with its uncertainty, parity by detection, and the layers that differ."""

from edgebox.evaluation.comparison.bootstrap import Change
from edgebox.evaluation.comparison.comparison import compare
from edgebox.evaluation.comparison.contenders import Contender, Model, Variants, line_up, parse_variants
from edgebox.evaluation.comparison.parity import FATES, ImageParity, Parity
from edgebox.evaluation.comparison.result import Comparison, Entry

__all__ = [
    "FATES",
    "Change",
    "Comparison",
    "Contender",
    "Entry",
    "ImageParity",
    "Model",
    "Parity",
    "Variants",
    "compare",
    "line_up",
    "parse_variants",
]
