"""Finding the object that a target on the command line means."""

import functools
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

from edgebox.errors import EdgeboxError, did_you_mean
from edgebox.user_code import defined_in, run_file
from edgebox_tf.convert.source import explain


def load(target: str, shipped: Collection[str]) -> tuple[str, Any]:
    """The name for the model, and what to export: an object of a Python file, or a saved model's path."""
    file, _, name = target.rpartition(":")
    if file.lower().endswith(".py") and name:
        return name, defined_in(_run_once(Path(file).resolve()), name)
    path = Path(target.removesuffix(":"))
    if path.suffix.lower() == ".py":
        raise EdgeboxError(f"say what to export from {path}, as in {path}:my_loss")
    if path.exists():
        return path.resolve().name if path.is_dir() else path.stem, path
    raise EdgeboxError(
        f"{target} is not a shipped graph, FILE.py:FUNC or a saved model{did_you_mean(target, shipped)}"
    )


@functools.cache
def _run_once(file: Path) -> ModuleType:
    return run_file(file, explain)
