"""`edgebox merge`."""

from pathlib import Path
from typing import Annotated

import typer

from edgebox.cli import detector_options, options

Shards = Annotated[
    list[Path],
    typer.Argument(metavar="SHARD...", help="Every file that `edgebox eval --shard` saved for one run."),
]


def command(
    shards: Shards, save_detections: detector_options.SaveDetections = None, json: options.Json = False
) -> None:
    """Join the shards of an evaluation into the score of one run."""
    from edgebox.datasets import write_results
    from edgebox.evaluation.detector import merge_shards, score_run
    from edgebox.report.evaluation import evaluation_json, print_evaluation
    from edgebox.report.terminal import print_json

    detector_options.refuse_overwriting([save_detections], [*shards])
    evaluation = score_run(merge_shards(shards))
    if save_detections:
        write_results(save_detections, evaluation.detections)
    if json:
        print_json({"passed": True, **evaluation_json(evaluation)})
    else:
        print_evaluation(evaluation)
