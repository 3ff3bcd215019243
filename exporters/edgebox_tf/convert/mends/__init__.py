"""Translations of the TensorFlow ops that tf2onnx gets wrong or lacks, registered as they are imported."""

from edgebox_tf.convert.mends import arithmetic, selection  # noqa: F401
from edgebox_tf.convert.mends.op import HANDLERS
from edgebox_tf.convert.mends.shapes import flatten_whole_reductions, split_shape_n, state_depthwise_channels

__all__ = ["HANDLERS", "REWRITERS", "split_shape_n"]

REWRITERS = [arithmetic.read_sign_bits, flatten_whole_reductions, state_depthwise_channels]
