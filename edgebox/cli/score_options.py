"""Flags of every command that computes mAP."""

from typing import Annotated

import typer

ProtocolName = Annotated[
    str,
    typer.Option(
        "--protocol",
        metavar="coco|voc|voc07",
        help="COCO's twelve figures, or Pascal VOC's every-point (voc) or 11-point (voc07) mAP.",
    ),
]
Iou = Annotated[
    float | None,
    typer.Option(
        "--iou", metavar="T", help="The one IoU that a match needs. Default: 0.50:0.95 for COCO, 0.5 for VOC."
    ),
]
MaxDetections = Annotated[
    int | None,
    typer.Option(
        "--max-detections",
        metavar="N",
        help="Score the best N detections of each class in each image. Default: 100 for COCO, all for VOC.",
    ),
]
