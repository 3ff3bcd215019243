"""The inputs that a model is timed on: given, resized from its reference, or generated."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgebox import shipped
from edgebox.errors import EdgeboxError, EdgeboxWarning
from edgebox.runtime import TensorInfo, graph, signature
from edgebox.verify import read_reference, reference_path

Arrays = Mapping[str, NDArray[Any]]
Shape = tuple[int, ...]
# An axis name -> its sizes as 1-tuples, or an input's name -> its whole shapes.
Sweep = Mapping[str, Sequence[Shape]]

MAX_INPUT_BYTES = 4 << 30


@dataclass(frozen=True)
class Workload:
    """One model at one shape. Its arrays are made only when it is about to be timed."""

    model: str
    inputs: Sequence[TensorInfo]
    shapes: Mapping[str, Shape]
    template: Arrays | None  # Valid inputs to build on.

    @property
    def axes(self) -> dict[str, int]:
        return signature.axis_sizes(self.inputs, self.shapes)

    @property
    def label(self) -> str:
        """`N=8400 M=100`, or the inputs' whole shapes when the axes' names would not tell them."""
        if self.axes and not any(None in tensor.dims for tensor in self.inputs):
            return " ".join(f"{axis}={size}" for axis, size in self.axes.items())
        return " ".join(f"{name}={'x'.join(map(str, shape))}" for name, shape in self.shapes.items() if shape)

    def feeds(self) -> dict[str, NDArray[Any]]:
        if self.template is None:
            random = np.random.default_rng(0)
            return {
                tensor.name: _generated(tensor, self.shapes[tensor.name], random) for tensor in self.inputs
            }
        return {name: _resized(self.template[name], shape) for name, shape in self.shapes.items()}


def _generated(tensor: TensorInfo, shape: Shape, random: np.random.Generator) -> NDArray[Any]:
    if tensor.dtype.kind == "f":
        return np.asarray(random.random(shape, np.float32), tensor.dtype)
    if tensor.dtype == np.uint8:
        return np.asarray(random.integers(0, 256, shape, np.uint8))
    if tensor.dtype == object:
        raise EdgeboxError(f"input {tensor.name} is not numeric, so it cannot be generated: give --inputs")
    return np.ones(shape, tensor.dtype)  # Valid as a size, a count or a mask, and nearly always as an index.


def _resized(array: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """`array` cut or repeated along each axis, so that its values keep their meaning."""
    if array.size == 0:
        return np.zeros(shape, array.dtype)
    for axis, size in enumerate(shape):
        if size != array.shape[axis]:
            array = array.take(np.arange(size) % array.shape[axis], axis=axis)
    return np.asarray(array, order="C")


def _reference_inputs(model: str) -> Arrays | None:
    path = reference_path(shipped.locate(model))
    if not path.exists():
        return None
    cases = read_reference(path).cases
    case = cases.get("ordinary") or next(iter(cases.values()), None)
    return case.inputs if case else None


def _shapes(
    inputs: Sequence[TensorInfo], template: Arrays | None, chosen: Mapping[str, Shape]
) -> dict[str, Shape]:
    whole = {tensor.name: chosen[tensor.name] for tensor in inputs if tensor.name in chosen}
    sizes = signature.axis_sizes([tensor for tensor in inputs if tensor.name in whole], whole)
    for axis in (chosen.keys() - whole.keys()) & set(signature.axis_names(inputs)):
        if chosen[axis] != (sizes.setdefault(axis, chosen[axis][0]),):
            raise EdgeboxError(f"--shape must give axis {axis} one size, which fits the other shapes given")
    shapes = {}
    for tensor in inputs:
        dims = tensor.fixed(sizes).dims
        usual = template[tensor.name].shape if template else tensor.shape({})
        fitted = tuple(
            size if isinstance(size, int) else other for size, other in zip(dims, usual, strict=False)
        )
        shapes[tensor.name] = whole.get(tensor.name, fitted or usual)
    return shapes


def _check_size(workload: Workload) -> None:
    size = sum(math.prod(workload.shapes[tensor.name]) * tensor.dtype.itemsize for tensor in workload.inputs)
    if size > MAX_INPUT_BYTES:
        raise EdgeboxError(f"the inputs of {workload.model} at {workload.label} pass the limit of 4 GiB")


def _warn_of_guesses(model: str, inputs: Sequence[TensorInfo], sweep: Sweep) -> None:
    """A batch of 1 is the usual thing to time. An image 1 pixel wide is not."""
    given = set(sweep) | set(signature.axis_names(tensor for tensor in inputs if tensor.name in sweep))
    for tensor in inputs:
        open_axes = [axis for axis in tensor.dims[1:] if not isinstance(axis, int) and axis not in given]
        if open_axes and tensor.name not in sweep:
            example = f"{open_axes[0]}=SIZE" if open_axes[0] else f"{tensor.name}=AxBx..."
            message = f"{model}: input {tensor} is timed with open axes at 1; try --shape {example}"
            warnings.warn(message, EdgeboxWarning, stacklevel=2)


def _workloads(
    model: str, inputs: Sequence[TensorInfo], sweep: Sweep, given: Arrays | None
) -> list[Workload]:
    template = _reference_inputs(model) if given is None else given
    if template is None:
        _warn_of_guesses(model, inputs, sweep)
    else:
        try:
            signature.check_names(inputs, template)
            signature.check_values(inputs, template)
        except EdgeboxError as error:
            source = "its reference" if given is None else "--inputs"
            raise EdgeboxError(f"{model} does not fit {source}: {error}") from error
    points = (dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values()))
    found = [Workload(model, inputs, _shapes(inputs, template, point), template) for point in points]
    for workload in found:
        _check_size(workload)
    return list({workload.label: workload for workload in found}.values())


def plan_workloads(models: Sequence[str], sweep: Sweep, given: Arrays | None) -> list[Workload]:
    """Every model at every combination of the swept sizes that it has an axis or an input for."""
    signatures = {model: graph.inputs(graph.read(str(shipped.locate(model))).graph) for model in models}
    tensors = [tensor for inputs in signatures.values() for tensor in inputs]
    known = dict.fromkeys([*signature.axis_names(tensors), *(tensor.name for tensor in tensors)])
    if unknown := [name for name in sweep if name not in known]:
        raise EdgeboxError(f"--shape {unknown[0]}: no such axis or input; there are {', '.join(known)}")
    return [
        workload
        for model, inputs in signatures.items()
        for workload in _workloads(model, inputs, sweep, given)
    ]
