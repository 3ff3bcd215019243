"""One of the models being joined, and the tensors that it takes and gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from edgebox.errors import EdgeboxError

Dim = int | str | None  # A size, the name of a dynamic axis, or nothing known.


@dataclass(frozen=True)
class Port:
    """An input or output. `dims` is None when the file does not even give the rank."""

    name: str
    dtype: np.dtype[Any]
    dims: tuple[Dim, ...] | None

    def __str__(self) -> str:
        if self.dims is None:
            return f"{self.name} {self.dtype} of any shape"
        return f"{self.name} {self.dtype}[{', '.join('?' if d is None else str(d) for d in self.dims)}]"


def _dim(dim: onnx.TensorShapeProto.Dimension) -> Dim:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    return dim.dim_param or None


def port(value: onnx.ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        raise EdgeboxError(f"{value.name} is not a tensor; only models with tensor inputs and outputs attach")
    dims = tuple(map(_dim, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Port(value.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), dims)


@dataclass(frozen=True)
class Part:
    name: str
    proto: onnx.ModelProto
    path: Path

    @property
    def inputs(self) -> dict[str, Port]:
        """The inputs that a caller has to feed."""
        defaults = {tensor.name for tensor in self.proto.graph.initializer}
        return {value.name: port(value) for value in self.proto.graph.input if value.name not in defaults}

    @property
    def outputs(self) -> dict[str, Port]:
        return {value.name: port(value) for value in self.proto.graph.output}

    @property
    def metadata(self) -> dict[str, str]:
        return {entry.key: entry.value for entry in self.proto.metadata_props}


def load(path: Path) -> Part:
    try:
        proto = onnx.load(path, format="protobuf")
    except (DecodeError, OSError, ValueError, onnx.checker.ValidationError) as error:
        raise EdgeboxError(f"cannot read {path} as an ONNX model: {error}") from error
    if not proto.graph.output:
        raise EdgeboxError(f"cannot read {path} as an ONNX model: it has no outputs")
    return Part(path.stem, proto, path)
