"""Why a score is what it is: the kinds of error behind it, and the slips that make one implausibly low."""

from edgebox.evaluation.diagnosis.diagnose import diagnose, diagnose_run
from edgebox.evaluation.diagnosis.results import Breakdown, Cause, Confusion, Diagnosis, Loss

__all__ = ["Breakdown", "Cause", "Confusion", "Diagnosis", "Loss", "diagnose", "diagnose_run"]
