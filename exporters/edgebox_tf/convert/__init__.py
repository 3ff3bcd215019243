"""Exporting a TensorFlow function to an ONNX model that is proved equal to it."""

from edgebox_tf.convert.exporter import Exported, export, export_entry
from edgebox_tf.convert.portability import Concern

__all__ = ["Concern", "Exported", "export", "export_entry"]
