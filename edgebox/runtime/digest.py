"""A fingerprint of a model, weights included."""

import hashlib
from pathlib import Path

from edgebox.errors import EdgeboxError

_BLOCK = 1 << 20


def _weight_files(content: bytes) -> list[str]:
    if b"\x08location" not in content:  # The key as protobuf writes it; spares most callers loading onnx.
        return []
    from edgebox.runtime import graph

    entries = (
        entry for tensor in graph.constants(graph.read(content).graph) for entry in tensor.external_data
    )
    return sorted({entry.value for entry in entries if entry.key == "location"})


def model_digest(source: str | Path | bytes) -> str:
    """The SHA-256 of a model's bytes, followed by those of the files that hold its weights."""
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    content = Path(source).read_bytes()
    digest = hashlib.sha256(content)
    for name in _weight_files(content):
        path = Path(source).parent / name
        if not path.is_file():
            raise EdgeboxError(f"{source} keeps weights in {path}, which is not a file")
        with path.open("rb") as file:
            while block := file.read(_BLOCK):
                digest.update(block)
    return digest.hexdigest()
