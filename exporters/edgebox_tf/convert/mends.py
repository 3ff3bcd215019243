"""Translations of the TensorFlow ops that tf2onnx gets wrong or lacks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto
from tf2onnx.utils import make_name


class Op:
    """One TensorFlow op being translated. `op("Mul", x, 0.5)` adds a node; numbers take the op's type."""

    def __init__(self, graph: Any, node: Any) -> None:
        self.graph, self.node = graph, node
        self.type: int = graph.get_dtype(node.output[0])
        self.dtype = onnx.helper.tensor_dtype_to_np_dtype(self.type)

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        return str(self.graph.make_node(op_type, names, attr=attributes).output[0])

    def _constant(self, value: Any) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, self.dtype)
        return str(self.graph.make_const(make_name("constant"), array).output[0])

    def rank(self, tensor: str) -> int:
        shape = self.graph.get_shape(tensor)
        if shape is None:
            raise ValueError("the rank of an input is unknown; state it with tf.ensure_shape")
        return len(shape)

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


def _axes(*axes: int) -> Any:
    return np.array(axes, np.int64)


@mends("SelectV2")
def select(op: Op, condition: str, x: str, y: str) -> str:
    """tf2onnx multiplies and adds, so NaN and infinity leak from the branch not taken."""
    if op.type == TensorProto.BOOL:  # No provider has a Where for booleans.
        return op("Or", op("And", condition, x), op("And", op("Not", condition), y))
    if op.type in (TensorProto.INT8, TensorProto.INT16):
        wide = (op("Cast", each, to=TensorProto.INT32) for each in (x, y))
        return op("Cast", op.where(condition, *wide), to=op.type)
    return op.where(condition, x, y)


@mends("Select")
def select_rows(op: Op, condition: str, x: str, y: str) -> Any:
    """The older form, in which a vector condition chooses whole rows."""
    if op.rank(condition) == 1 and op.rank(x) > 1:
        condition = op("Unsqueeze", condition, _axes(*range(1, op.rank(x))))
    return select(op, condition, x, y)


@mends("L2Loss")
def l2_loss(op: Op, x: str) -> str:
    return op("Mul", op("ReduceSum", op("Mul", x, x), keepdims=0), 0.5)


@mends("OneHot")
def one_hot(op: Op, indices: str, depth: str, on: str, off: str) -> Any:
    """ONNX wraps a negative index, which turns padding into the last class."""
    rank = op.rank(indices)
    axis = op.node.get_attr_value("axis", -1) % (rank + 1)
    classes = op("Range", np.array(0, np.int64), op.int64(depth), np.array(1, np.int64))
    if axis < rank:
        classes = op("Unsqueeze", classes, _axes(*range(1, rank - axis + 1)))
    return select(op, op("Equal", op("Unsqueeze", op.int64(indices), _axes(axis)), classes), on, off)


@mends("FloorMod")
def floor_mod(op: Op, x: str, y: str) -> str:
    """The remainder takes the divisor's sign."""
    if op.dtype.kind != "f":
        return op("Mod", x, y)
    rest = op("Mod", x, y, fmod=1)
    return op.where(op("Less", op("Mul", op("Sign", rest), y), 0), op("Add", rest, y), rest)


@mends("FloorDiv")
def floor_div(op: Op, x: str, y: str) -> str:
    """ONNX's integer Div rounds towards zero."""
    if op.dtype.kind == "f":
        return op("Floor", op("Div", x, y))
    return op("Div", op("Sub", x, op("Mod", x, y)), y)


@mends("ScatterNd")
def scatter_nd(op: Op, indices: str, updates: str, shape: str) -> str:
    """Updates to a repeated index add up; tf2onnx keeps the last."""
    if op.graph.opset < 16:
        raise ValueError("adding up repeated indices needs opset 16 or later")
    zeros = op("Expand", 0, op.int64(shape))
    return op("ScatterND", zeros, op.int64(indices), updates, reduction="add")


@mends("Atan2")
def atan2(op: Op, y: str, x: str) -> str:
    """Right on the axes, at signed zeros and at infinities too."""

    def negative(value: str) -> str:  # 1 / -0 is -inf, and 1 / -inf is -0.
        return op("Less", op("Add", value, op("Div", 1, value)), 0)

    rise, run = op("Abs", y), op("Abs", x)
    # 0 / 0 stands for 0, and inf / inf for 1.
    slope = op.where(op("Equal", rise, run), op("Sign", rise), op("Div", rise, run))
    angle = op("Atan", slope)
    angle = op.where(negative(x), op("Sub", math.pi, angle), angle)
    return op("Mul", angle, op.where(negative(y), -1, 1))


@mends("Log1p")
def log1p(op: Op, x: str) -> str:
    """log(u) * x / (u - 1) with u = 1 + x cancels the rounding of u."""
    u = op("Add", x, 1)
    kept = op("Sub", u, 1)
    correction = op.where(op("Equal", kept, x), 1, op("Div", x, kept))
    return op.where(op("Equal", u, 1), x, op("Mul", op("Log", u), correction))


@mends("Expm1")
def expm1(op: Op, x: str) -> str:
    """Near 0, exp(x) - 1 is all rounding; tanh(x / 2) * (exp(x) + 1) is not."""
    return op("Mul", op("Tanh", op("Mul", x, 0.5)), op("Add", op("Exp", x), 1))


@mends("Reshape")
def reshape(op: Op, x: str, shape: str) -> str:
    """To ONNX a size of 0 means "as before" unless told otherwise, which breaks empty inputs."""
    source = op.node.inputs[1]
    if op.graph.opset < 14 or (source.is_const() and 0 not in source.get_tensor_value(as_list=False)):
        return op("Reshape", x, op.int64(shape))
    return op("Reshape", x, op.int64(shape), allowzero=1)


@mends("TopKV2")
def top_k(op: Op, x: str, k: str) -> tuple[str, str]:
    """tf2onnx sorts every type as float32, which makes ties of close doubles and of large integers."""
    wide = op.type in (TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)
    keys = x if wide else op("Cast", x, to=TensorProto.FLOAT)
    count = op("Unsqueeze", op.int64(k), _axes(0))
    values, indices = op.graph.make_node("TopK", [keys, count], output_count=2).output
    return op("Cast", values, to=op.type), op("Cast", indices, to=op.graph.get_dtype(op.node.output[1]))
