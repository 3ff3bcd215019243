"""Atan has no CUDA kernel, so it costs two host copies. On -1..1 it can be arithmetic instead.

Only an Atan fed by a Clip to that range is lowered. The replacement is x · (a + Σ b / (x² + c)), a
minimax fit whose relative error is under 1e-6 in float32; on the CPU it is about as fast as Atan.
"""

import numpy as np
import onnx_ir as ir

from edgebox_tf.passes.rewrite import Builder, constant, for_each, made_by, operands

_LIMIT = 0.24091231684749742
_FRACTIONS = ((2.0358819171457303, 4.381622251050796), (0.38149962114779556, 1.2956518612396166))


@for_each("Atan")
def lower_atan(node: ir.Node, build: Builder) -> ir.Value | None:
    (x,) = operands(node)
    if x.dtype != ir.DataType.FLOAT or not _within_one(x):
        return None
    square = build("Mul", x, x)
    near, far = (build("Div", np.float32(b), build("Add", square, np.float32(c))) for b, c in _FRACTIONS)
    return build("Mul", x, build("Add", build("Add", near, far), np.float32(_LIMIT)))


def _within_one(x: ir.Value) -> bool:
    clip = made_by(x, "Clip")
    bounds = [] if clip is None else [constant(bound) for bound in operands(clip)[1:]]
    return len(bounds) == 2 and all(bound is not None and abs(bound) <= 1 for bound in bounds)
