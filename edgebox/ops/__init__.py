"""The overlap, mask and loss functions. Each only checks its input and runs a shipped model."""

from edgebox.ops.loss import yolo_loss
from edgebox.ops.masks import yolo_masks
from edgebox.ops.overlap import ciou, diou, giou, iou
from edgebox.ops.results import YoloLoss, YoloMasks

__all__ = ["YoloLoss", "YoloMasks", "ciou", "diou", "giou", "iou", "yolo_loss", "yolo_masks"]
