"""edgebox's detection maths on TensorFlow tensors, and checked export to ONNX."""

from edgebox_tf.convert import export
from edgebox_tf.graphs.masks import yolo_masks
from edgebox_tf.graphs.overlap import ciou, ciou_loss, diou, diou_loss, giou, giou_loss, iou, iou_loss
from edgebox_tf.graphs.yolo_loss import yolo_loss

__all__ = [
    "ciou",
    "ciou_loss",
    "diou",
    "diou_loss",
    "export",
    "giou",
    "giou_loss",
    "iou",
    "iou_loss",
    "yolo_loss",
    "yolo_masks",
]
