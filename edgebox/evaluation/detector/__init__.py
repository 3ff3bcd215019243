"""Running a detector over images: preprocessing, heads, NMS, class mapping, shards and resuming."""

from edgebox.datasets import only_images
from edgebox.evaluation.detector.classes import listed_classes
from edgebox.evaluation.detector.detections import Detections
from edgebox.evaluation.detector.detector import STAGES, Detector, ImageResult
from edgebox.evaluation.detector.job import Job, evaluate
from edgebox.evaluation.detector.pipeline import detect_files, model_threads
from edgebox.evaluation.detector.run import Evaluation, Origin, Run, score_run
from edgebox.evaluation.detector.settings import Overrides, Settings
from edgebox.evaluation.detector.shards import Shard, merge_shards, write_shard

__all__ = [
    "STAGES",
    "Detections",
    "Detector",
    "Evaluation",
    "ImageResult",
    "Job",
    "Origin",
    "Overrides",
    "Run",
    "Settings",
    "Shard",
    "detect_files",
    "evaluate",
    "listed_classes",
    "merge_shards",
    "model_threads",
    "only_images",
    "score_run",
    "write_shard",
]
