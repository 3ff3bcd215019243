"""Finding the TensorFlow op at which a converted model first goes wrong."""

from typing import Any

import numpy as np
import onnx_ir as ir
import tensorflow as tf

from edgebox.errors import EdgeboxError
from edgebox.runtime import Session
from edgebox.verify import Tolerance, difference
from edgebox_tf.convert.signature import Feeds
from edgebox_tf.convert.trace import as_written
from edgebox_tf.convert.translate import Frozen, translate_tensors


def first_divergence(frozen: Frozen, feeds: Feeds, opset: int, tolerance: Tolerance) -> str:
    """A line naming the first inner tensor that differs, found by converting with each as an output."""
    graph = frozen.function.graph
    tensors = [t for op in graph.get_operations() if op.inputs for t in op.outputs if _comparable(t)]
    outputs = {f"tensor {number}": tensor for number, tensor in enumerate(tensors)}
    with as_written():
        expected = frozen.function.prune(frozen.function.inputs, tensors)(*map(tf.constant, feeds.values()))
    try:
        model = ir.to_proto(translate_tensors(frozen, outputs, opset)).SerializeToString()
        actual = Session(model, spinning=False).run(feeds)
    except EdgeboxError:
        return "The inner tensors could not be compared."
    for (name, tensor), value in zip(outputs.items(), expected, strict=True):
        if mismatch := difference(np.asarray(value), actual[name], tolerance).mismatch:
            return f"The first tensor that diverges comes from {frozen.describe(tensor.op.name)}: {mismatch}"
    return "Each op agrees when its result is kept, so the runtime's fusing of several is at fault."


def _comparable(tensor: Any) -> bool:
    dtype = tensor.dtype
    return bool(tensor.consumers()) and (dtype.is_floating or dtype.is_integer or dtype.is_bool)
