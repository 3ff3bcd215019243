"""The steps of attaching: wire, join, check, write."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from edgebox import shipped
from edgebox.attach import constants, wiring
from edgebox.attach.check import check
from edgebox.attach.join import join
from edgebox.attach.part import Part, Port, load
from edgebox.errors import EdgeboxError
from edgebox.files import StrPath, write_bytes
from edgebox.verify.reference import Tensors


@dataclass(frozen=True, kw_only=True)
class Attachment:
    """A joined model that was checked and written."""

    path: Path
    opset: int
    inputs: list[Port]
    outputs: list[Port]
    connections: list[tuple[str, str]]  # The model's output, the graph's input.
    constants: Tensors
    renamed: list[tuple[str, str]]  # The graph's inputs and outputs whose names were taken: old, new.
    cases: int
    max_abs_error: float


def _describe(proto: onnx.ModelProto, model: Part, graph: Part) -> None:
    """The joined model keeps the detector's metadata, and runs only where the graph is meant to."""
    metadata = model.metadata
    metadata["edgebox.attached"] = ",".join(filter(None, [metadata.get("edgebox.attached"), graph.name]))
    limits = [
        part.metadata["edgebox.providers"] for part in (model, graph) if "edgebox.providers" in part.metadata
    ]
    if limits:
        metadata["edgebox.providers"] = min(limits, key=lambda names: names.count(","))
    onnx.helper.set_model_props(proto, metadata)


def attach(
    model: StrPath,
    graph: StrPath,
    out: StrPath,
    *,
    connect: Iterable[tuple[str, str]] = (),
    values: Mapping[str, Any] | None = None,
    sample: Tensors | None = None,
) -> Attachment:
    """Write `out`: `model`, with its outputs feeding `graph`, a shipped model's name or a file.

    Args:
        connect: (output of `model`, input of `graph`) pairs, where names and shapes leave a choice.
        values: Inputs of `graph` to fix in the file.
        sample: Inputs of the joined model to check it on, in place of generated ones.

    Raises:
        CheckFailed: The joined model did not match the two run apart. Nothing was written.
    """
    first, second = load(shipped.locate(model)), load(shipped.locate(graph))
    if any(Path(out).exists() and part.path.samefile(out) for part in (first, second)):
        raise EdgeboxError(f"{out} is one of the models to join; write to another file")
    wires = wiring.plan(first, second, connect, values or {})
    fixed = constants.resolve(first, second, values or {}, wires)
    joined = join(first, second, wires, fixed)
    _describe(joined.proto, first, second)
    whole = Part(Path(out).stem, joined.proto, Path(out))
    for name in sample or {}:
        if name not in whole.inputs:
            raise EdgeboxError(
                f"the sample holds {name!r}, but the joined model takes {wiring.listed(whole.inputs)}"
            )
    checked = check(first, second, wires, fixed, joined, sample or {})
    write_bytes(out, joined.proto.SerializeToString())
    return Attachment(
        path=Path(out),
        opset=next((entry.version for entry in joined.proto.opset_import if not entry.domain), 0),
        inputs=list(whole.inputs.values()),
        outputs=list(whole.outputs.values()),
        connections=[(wire.source.name, wire.target.name) for wire in wires],
        constants=fixed,
        renamed=[(old, new) for old, new in [*joined.inputs.items(), *joined.outputs.items()] if old != new],
        cases=checked.cases,
        max_abs_error=checked.max_abs_error,
    )
