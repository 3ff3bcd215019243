"""Small ONNX models, written in ONNX's text form."""

import onnx
import onnx.parser


def write(path, text, *, opset=17, ir_version=8, domains="", metadata=None):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}{domains}]>'
    model = onnx.parser.parse_model(f"{header}\n{text}")
    for number, node in enumerate(model.graph.node):
        node.name = f"node{number}"  # The same in every model, so that they clash.
    onnx.helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def grid_detector(path, *, channels=13, batch="batch", metadata=None):
    """A 64×48 image -> a 4×3 grid of `channels` values in 0..1, as the YOLO loss takes."""
    weights = ", ".join(str((index % 7 - 3) / 2) for index in range(3 * channels))
    text = f"""
        detector (float[{batch}, 3, 64, 48] images) => (float[{batch}, 4, 3, {channels}] grid)
        <float[3, {channels}] weights = {{{weights}}}> {{
            cells = AveragePool <kernel_shape = [16, 16], strides = [16, 16]> (images)
            last = Transpose <perm = [0, 2, 3, 1]> (cells)
            logits = MatMul (last, weights)
            grid = Sigmoid (logits)
        }}"""
    return write(path, text, opset=11, ir_version=6, metadata=metadata)
