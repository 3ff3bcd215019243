"""Finding the object that a target on the command line means."""

import difflib
import functools
import importlib.util
import sys
from collections.abc import Collection
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from edgebox.errors import EdgeboxError
from edgebox_tf.convert.source import explain


def load(target: str, shipped: Collection[str]) -> tuple[str, Any]:
    """The name for the model, and what to export: an object of a Python file, or a saved model's path."""
    file, _, name = target.rpartition(":")
    if file.lower().endswith(".py") and name:
        return name, _attribute(Path(file), name)
    path = Path(target.removesuffix(":"))
    if path.suffix.lower() == ".py":
        raise EdgeboxError(f"say what to export from {path}, as in {path}:my_loss")
    if path.exists():
        return path.resolve().name if path.is_dir() else path.stem, path
    raise EdgeboxError(
        f"{target} is not a shipped graph, FILE.py:FUNC or a saved model{_hint(target, shipped)}"
    )


def _attribute(file: Path, name: str) -> Any:
    if not file.is_file():
        raise EdgeboxError(f"{file} does not exist, or is not a file")
    found: Any = _run(file.resolve())
    for part in name.split("."):
        if not hasattr(found, part):
            raise EdgeboxError(f"{file} defines no {name}{_hint(part, dir(found))}")
        found = getattr(found, part)
    return found


def _hint(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word, known, n=3)
    return f"; did you mean {' or '.join(close)}?" if close else ""


@functools.cache
def _run(file: Path) -> ModuleType:
    """Run `file` once, as a module that can import its neighbours."""
    # A file named like a loaded module, such as keras.py or types.py, must not displace it.
    name = f"_{file.stem}_to_export" if file.stem in sys.modules else file.stem
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path[:0] = [str(file.parent), str(Path.cwd())]
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise EdgeboxError(f"running {file.name} raised {explain(error)}") from error
    return module
