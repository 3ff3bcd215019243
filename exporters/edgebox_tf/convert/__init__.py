"""Exporting a TensorFlow function to an ONNX model that is proved equal to it."""

from edgebox_tf.convert.exporter import Exported, export, export_entry

__all__ = ["Exported", "export", "export_entry"]
