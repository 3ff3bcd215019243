"""Inputs to check a model on: several sizes per axis, each filled with values that trip converters."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgebox_tf.convert.signature import Feeds, Input, axes, axis_sizes

_MAX_ELEMENTS = 1 << 21  # Sizes past the two smallest are left out above this.

Fill = Callable[[np.random.Generator, tuple[int, ...]], NDArray[Any]]

# Each kind of value, for floats and for integers. Several hold only 0 and 1, which suit any index.
_KINDS: dict[str, tuple[Fill, Fill]] = {
    "fractions": (lambda r, s: r.uniform(0.01, 0.99, s), lambda r, s: r.integers(0, 2, s)),
    "signed": (lambda r, s: r.uniform(-4, 4, s), lambda r, s: r.integers(0, 3, s)),
    "ascending": (lambda r, s: _ascending(r.uniform(0, 4, s)), lambda r, s: _ascending(r.integers(1, 8, s))),
    "negatives": (lambda r, s: r.uniform(-4, 0, s), lambda r, s: r.choice([-7, -3, -2, -1, 2, 5], s)),
    "ties": (lambda r, s: r.integers(-3, 4, s) / 2, lambda r, s: r.integers(0, 2, s)),
    "padded": (lambda r, s: r.integers(0, 2, s), lambda r, s: r.integers(-1, 2, s)),
    "zeros": (lambda r, s: np.zeros(s), lambda r, s: np.zeros(s)),
    "ones": (lambda r, s: np.ones(s), lambda r, s: np.ones(s)),
    "large": (lambda r, s: r.integers(20, 101, s) * r.choice([-1, 1], s), lambda r, s: r.integers(0, 2, s)),
}
_ORDINARY = [kind for kind in _KINDS if kind != "large"]


def _ascending(values: NDArray[Any]) -> NDArray[Any]:
    """Sorted along the last axis, so that four numbers are the corners of a box."""
    return np.sort(values) if values.ndim else values


def filled(inputs: list[Input], sizes: Mapping[str, int], kind: str = "fractions") -> Feeds:
    random = np.random.default_rng([*kind.encode(), *sizes.values()])
    floats, integers = _KINDS[kind]
    feeds = {}
    for one in inputs:
        values = np.asarray((floats if "float" in one.dtype else integers)(random, one.shape(sizes)))
        if one.dtype == "uint8":
            values = np.abs(values)
        feeds[one.name] = np.asarray(values > 0 if one.dtype == "bool" else values, one.dtype)
    return feeds


def resized(inputs: list[Input], feeds: Feeds, sizes: Mapping[str, int]) -> Feeds | None:
    """`feeds` cut or repeated to `sizes`, which keeps the meaning of its values. None if it is empty."""
    if any(axis_sizes(inputs, feeds)[axis] == 0 for axis in sizes):
        return None
    result = dict(feeds)
    for one in inputs:
        for position, dim in enumerate(one.dims):
            if isinstance(dim, str) and dim in sizes:
                result[one.name] = result[one.name].take(np.arange(sizes[dim]), position, mode="wrap")
    return result


def probes(inputs: list[Input], samples: Mapping[str, Feeds]) -> Iterator[tuple[str, Feeds]]:
    """Generated inputs by name, smallest first. The samples come back at other sizes."""
    for sizes in _sizes(inputs):
        for kind in _ORDINARY:
            yield kind + _label(sizes), filled(inputs, sizes, kind)
        for name, sample in samples.items():
            if sizes and (feeds := resized(inputs, sample, sizes)) is not None:
                yield f"{name} at{_label(sizes)}", feeds


def large_probes(inputs: list[Input]) -> Iterator[tuple[str, Feeds]]:
    """Logits that saturate a sigmoid and overflow a careless exponential."""
    for sizes in _sizes(inputs):
        yield "large" + _label(sizes), filled(inputs, sizes, "large")


def _label(sizes: Mapping[str, int]) -> str:
    return "".join(f" {axis}={size}" for axis, size in sizes.items())


def empty_probes(inputs: list[Input]) -> Iterator[tuple[str, Feeds]]:
    """For each dynamic axis, inputs in which it alone has size 0."""
    for axis in axes(inputs):
        yield axis, filled(inputs, dict.fromkeys(axes(inputs), 2) | {axis: 0})


def _sizes(inputs: list[Input]) -> Iterator[dict[str, int]]:
    """1, which broadcasts; equal sizes; unequal ones; and multiples of 32, which strided networks need."""
    names = axes(inputs)
    rounds = (
        itertools.repeat(1),
        itertools.count(2),
        itertools.repeat(5),
        itertools.cycle((11, 7, 3, 6)),
        itertools.chain([32], itertools.cycle((64, 32))) if len(names) < 3 else iter([2, *[32, 64] * 8]),
    )
    for number, sequence in enumerate(rounds if names else rounds[:1]):
        sizes = dict(zip(names, sequence, strict=False))
        if number < 2 or sum(math.prod(one.shape(sizes)) for one in inputs) <= _MAX_ELEMENTS:
            yield sizes
