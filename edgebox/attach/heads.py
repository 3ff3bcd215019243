"""A small graph that takes the boxes out of a detector's raw output, for a graph that wants boxes.

Every family's box is (four raw values + offset) × scale, with at most one function applied to the
two sizes. `edgebox eval` filters by score before it decodes; a joined model has to decode every row.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.parser
from numpy.typing import ArrayLike, NDArray

from edgebox.attach.check import trial_feeds
from edgebox.attach.part import Part, listed
from edgebox.errors import EdgeboxError
from edgebox.evaluation.detector import metadata
from edgebox.evaluation.detector.heads import Head, Sample, fit_head
from edgebox.evaluation.detector.heads.detr import Detr
from edgebox.evaluation.detector.heads.yolo import Yolov1, Yolov8, Yolox, cell_grid, pyramid
from edgebox.verify.reference import Tensors

HEADS = ("yolox", "yolov5", "yolov8", "yolov1", "detr")

_GRAPH = """
<ir_version: 7, opset_import: ["": 11]>
head (float[N, {raw}] raw) => (float[N, {count}, 4] boxes) {{
    flat = Flatten (raw)
    raw_centre = Gather <axis = 1> (flat, centre_index)
    raw_size = Gather <axis = 1> (flat, size_index)
    shifted = Add (raw_centre, offset)
    centre = Mul (shifted, centre_scale)
    unit_size = {sizes}
    size = Mul (unit_size, size_scale)
    reach = Mul (size, half)
    low = Sub (centre, reach)
    high = Add (centre, reach)
    boxes = Concat <axis = 2> ({parts})
}}"""
_PARTS = {"cxcywh": "centre, size", "xyxy": "low, high", "xywh": "low, size"}


class _Layout(NamedTuple):
    output: str
    positions: NDArray[Any]  # [boxes, 4]: where each box's values lie in one image's flattened output.
    sizes: str = "Identity (raw_size)"
    offset: ArrayLike = 0
    centre_scale: ArrayLike = 1
    size_scale: ArrayLike = 1


def _positions(array: NDArray[Any]) -> NDArray[np.int32]:
    return np.arange(array.size, dtype=np.int32).reshape(array.shape)


def _grid_layout(head: Yolov1, sample: Sample) -> _Layout:
    name, grid = sample.first(4)
    rows, columns, depth = grid.shape
    per_cell = (depth - (head.class_count or 0)) // 5
    cells = np.repeat(cell_grid((rows, columns), (1,))[:, :2], per_cell, axis=0)
    index, extent = _positions(grid)[..., -4 * per_cell :].reshape(-1, 4), sample.size[::-1]
    return _Layout(
        name, index, "Clip (raw_size, zero, one)", cells, np.divide(extent, (columns, rows)), extent
    )


def _layout(head: Head, sample: Sample) -> _Layout:
    if isinstance(head, Yolov1):
        return _grid_layout(head, sample)
    if isinstance(head, Detr):
        index, extent = _positions(sample.outputs[head.boxes_output][0]), sample.size[::-1]
        return _Layout(head.boxes_output, index, centre_scale=extent, size_scale=extent)
    name, table = sample.first(3)
    index = (_positions(table).T if isinstance(head, Yolov8) else _positions(table))[:, :4]
    if isinstance(head, Yolox):
        cells = cell_grid(sample.size, pyramid(len(table), sample.size))
        return _Layout(name, index, "Exp (raw_size)", cells[:, :2], cells[:, 2:], cells[:, 2:])
    return _Layout(name, index)


def _fit(model: Part, name: str, given: Tensors) -> tuple[Head, Sample]:
    if name not in HEADS:
        raise EdgeboxError(f"--head is {name!r}; attach takes {', '.join(HEADS)}")
    if model.image_size is None:
        raise EdgeboxError(
            f"--head needs a fixed image size, and {model.name} takes {listed(model.inputs)}; give --size"
        )
    outputs = model.session().run(trial_feeds(model, 1, given, np.random.default_rng(0)))
    sample = Sample(
        outputs={output: array[:1] if array.ndim else array for output, array in outputs.items()},
        size=model.image_size,
        boxes_per_cell=metadata.boxes_per_cell(model.metadata),
        likely_classes=len(metadata.class_names(model.metadata) or ()) or None,
    )
    return fit_head(name, sample), sample


def decoder(model: Part, name: str, box_format: str, given: Tensors) -> tuple[str, Part]:
    """The model's output that holds the boxes, and a graph from it to `boxes` in the input's pixels."""
    head, sample = _fit(model, name, given)
    layout = _layout(head, sample)
    raw = ", ".join(map(str, sample.outputs[layout.output].shape[1:]))
    text = _GRAPH.format(raw=raw, count=len(layout.positions), sizes=layout.sizes, parts=_PARTS[box_format])
    proto = onnx.parser.parse_model(text)
    floats = {"offset": layout.offset, "centre_scale": layout.centre_scale, "size_scale": layout.size_scale}
    arrays = {
        key: np.asarray(value, np.float32)
        for key, value in {**floats, "zero": 0, "half": 0.5, "one": 1}.items()
    }
    arrays |= {"centre_index": layout.positions[:, :2], "size_index": layout.positions[:, 2:]}
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(arrays[key], key) for key in arrays if key in text
    )
    return layout.output, Part(f"the {name} head", proto)
