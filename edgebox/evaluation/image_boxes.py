"""Checking the arrays that a caller gives for one image.

This runs once an image, where each NumPy call costs as much as the arithmetic, so it makes few.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgebox.errors import EdgeboxError

# boxes · matrix gives widths and heights, and NaN if any coordinate is not finite.
_SIZES = np.array([[0, 0], [0, 0], [1, 0], [0, 1]], np.float64)
_TO_SIZES = {"xywh": _SIZES, "cxcywh": _SIZES, "xyxy": _SIZES - np.roll(_SIZES, 2, axis=0)}
_REAL, _FLAGS = np.dtype(np.float64), np.dtype(bool)


class ImageBoxes(NamedTuple):
    """Copies of `Evaluator.add`'s arguments."""

    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    classes: NDArray[Any]  # int64 or text.
    truth_boxes: NDArray[np.float64]
    truth_classes: NDArray[Any]
    truth_crowd: NDArray[np.bool_] | None
    truth_area: NDArray[np.float64] | None
    truth_difficult: NDArray[np.bool_] | None


def id_text(name: str, value: Any) -> str:
    """Ids match by their text."""
    try:
        return str(value if isinstance(value, str) else operator.index(value))
    except TypeError:
        raise EdgeboxError(f"{name} is {value!r}; expected an integer or a string") from None


def _array(name: str, value: ArrayLike, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    try:
        return np.asarray(value) if dtype is None else np.asarray(value).astype(dtype)
    except (TypeError, ValueError, RuntimeError) as error:
        raise EdgeboxError(f"{name} cannot be read as an array: {error}") from None


def _column(name: str, value: ArrayLike, count: int, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    array = _array(name, value, dtype)
    if array.shape != (count,):
        raise EdgeboxError(f"{name} has shape {array.shape}; expected ({count},), one for each box")
    return array


def boxes(name: str, value: ArrayLike, box_format: str) -> NDArray[np.float64]:
    array = _array(name, value, _REAL)
    if array.shape[1:] != (4,):
        if array.shape == (0,):
            return array.reshape(0, 4)
        raise EdgeboxError(f"{name} has shape {array.shape}; expected (N, 4)")
    sizes = array.dot(_TO_SIZES[box_format])
    if len(sizes) and not sizes.item(worst := sizes.argmin()) >= 0:  # argmin finds a NaN first.
        raise EdgeboxError(
            f"{name}[{worst // 2}] is {array[worst // 2].tolist()}; expected finite numbers, and no "
            f"negative width or height in the box format {box_format}"
        )
    return array


def numbers(name: str, value: ArrayLike, count: int) -> NDArray[np.float64]:
    array = _column(name, value, count, _REAL)
    if not math.isfinite(array.dot(array)):
        worst = int(np.abs(array).argmax())
        raise EdgeboxError(f"{name}[{worst}] is {array[worst]}; expected a finite number")
    return array


def flags(name: str, value: ArrayLike, count: int) -> NDArray[np.bool_]:
    array = _column(name, value, count)
    if count and array.dtype.kind not in "biuf":
        raise EdgeboxError(f"{name} holds {array.tolist()[0]!r}; expected true or false, or 0 or 1")
    return array.astype(_FLAGS)


def classes(name: str, value: ArrayLike, count: int) -> NDArray[Any]:
    array = _column(name, value, count)
    kind = array.dtype.kind
    if kind in "iu":
        return array.astype(np.int64)
    if kind == "f":  # As detectors give them, in one tensor with the boxes.
        whole = (array == np.floor(array)) & (np.abs(array) < np.float64(2**53))
        if whole.all():
            return array.astype(np.int64)
        row = int(whole.argmin())
        raise EdgeboxError(f"{name}[{row}] is {array[row]}; expected an integer or a string")
    return np.array([id_text(f"{name}[{row}]", id_) for row, id_ in enumerate(array.tolist())], str)
