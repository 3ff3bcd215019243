"""The files that make up a model, and a fingerprint of them."""

import hashlib
from pathlib import Path

from edgebox.errors import EdgeboxError

_BLOCK = 1 << 20


def model_files(model: str | Path) -> list[Path]:
    """The model's own file, then those that it keeps weights in."""
    content = Path(model).read_bytes()
    if (
        b"\x08location" not in content
    ):  # The key as protobuf writes it; this spares most callers loading onnx.
        return [Path(model)]
    from edgebox.runtime import graph

    entries = (
        entry for tensor in graph.constants(graph.read(content).graph) for entry in tensor.external_data
    )
    weights = sorted({Path(model).parent / entry.value for entry in entries if entry.key == "location"})
    for path in weights:
        if not path.is_file():
            raise EdgeboxError(f"{model} keeps weights in {path}, which is not a file")
    return [Path(model), *weights]


def model_digest(source: str | Path | bytes) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    digest = hashlib.sha256()
    for path in model_files(source):
        with path.open("rb") as file:
            while block := file.read(_BLOCK):
                digest.update(block)
    return digest.hexdigest()
