"""Writing the translation of one TensorFlow op, and handing it to tf2onnx."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto
from tf2onnx.utils import make_name


class Op:
    """One TensorFlow op being translated. `op("Mul", x, 0.5)` adds a node; numbers take the op's type."""

    def __init__(self, graph: Any, node: Any) -> None:
        self.graph, self.node = graph, node
        self.type: int = graph.get_dtype(node.output[0])
        self.dtype = self.dtype_of(node.output[0])

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        return str(
            self.graph.make_node(op_type, names, attr=attributes, name=make_name(self.node.name)).output[0]
        )

    def constant(self, value: Any) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, self.dtype)
        return str(self.graph.make_const(make_name("constant"), array).output[0])

    def dtype_of(self, tensor: str) -> np.dtype[Any]:
        return onnx.helper.tensor_dtype_to_np_dtype(self.graph.get_dtype(tensor))

    def rank(self, tensor: str) -> int:
        shape = self.graph.get_shape(tensor)
        if shape is None:
            raise ValueError("the rank of an input is unknown; state it with tf.ensure_shape")
        return len(shape)

    def value(self, tensor: str) -> NDArray[Any] | None:
        """The tensor's value, if it is a constant."""
        source = self.graph.get_node_by_output(tensor)
        return np.asarray(source.get_tensor_value(as_list=False)) if source.is_const() else None

    def adding_scatter(self, data: str, indices: str, updates: str) -> str:
        if self.graph.opset < 16:
            raise ValueError("adding up repeated indices needs opset 16 or later")
        return self("ScatterND", data, self.int64(indices), updates, reduction="add")

    def where(self, condition: str, chosen: Any, otherwise: Any) -> str:
        return self("Where", condition, chosen, otherwise)

    def int64(self, tensor: str) -> str:
        return self("Cast", tensor, to=TensorProto.INT64)


Handler = Callable[[Any, Any, str, list[Any]], None]
Mend = Callable[..., "str | tuple[str, ...]"]

HANDLERS: dict[str, tuple[Handler, list[Any]]] = {}  # In the form that tf2onnx takes.


def mends(*op_types: str) -> Callable[[Mend], Mend]:
    """Register a function from an `Op` and its input tensors to its output tensors."""

    def register(mend: Mend) -> Mend:
        def handle(graph: Any, node: Any, *_: Any) -> None:
            made = mend(Op(graph, node), *node.input)
            outputs = [(name, graph.get_shape(name), graph.get_dtype(name)) for name in node.output]
            graph.remove_node(node.name)
            for result, (name, shape, dtype) in zip(
                [made] if isinstance(made, str) else made, outputs, strict=True
            ):
                graph.make_node("Identity", [result], outputs=[name], shapes=[shape], dtypes=[dtype])

        HANDLERS.update(dict.fromkeys(op_types, (handle, [])))
        return mend

    return register
