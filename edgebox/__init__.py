"""Run, verify and time detection graphs, and score detectors, with no training framework."""

import importlib
import os
from typing import TYPE_CHECKING

from edgebox.errors import EdgeboxError

# ONNX Runtime reads this once, as it loads; switching telemetry off later misses the first event.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"

# Each name loads on first use, so that a command pays only for what it needs.
_HOMES = {
    "Evaluator": "evaluation",
    "Session": "runtime",
    "YoloLoss": "ops",
    "YoloMasks": "ops",
    "ciou": "ops",
    "diou": "ops",
    "giou": "ops",
    "iou": "ops",
    "score": "evaluation",
    "yolo_loss": "ops",
    "yolo_masks": "ops",
}

__all__ = [
    "EdgeboxError",
    "Evaluator",
    "Session",
    "YoloLoss",
    "YoloMasks",
    "ciou",
    "diou",
    "giou",
    "iou",
    "score",
    "yolo_loss",
    "yolo_masks",
]

if TYPE_CHECKING:
    from edgebox.evaluation import Evaluator, score
    from edgebox.ops import YoloLoss, YoloMasks, ciou, diou, giou, iou, yolo_loss, yolo_masks
    from edgebox.runtime import Session
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'edgebox' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"edgebox.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
