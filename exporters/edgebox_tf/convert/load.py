"""Finding the object that FILE.py:NAME means."""

import difflib
import functools
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from edgebox.errors import EdgeboxError
from edgebox_tf.convert.source import explain


def load(file: Path, name: str) -> Any:
    """Run `file` as a module, able to import its neighbours, and return its attribute `name`."""
    found: Any = _run(file)
    for part in name.split("."):
        if not hasattr(found, part):
            close = difflib.get_close_matches(part, dir(found), n=3)
            hint = f"; did you mean {' or '.join(close)}?" if close else ""
            raise EdgeboxError(f"{file} defines no {name}{hint}")
        found = getattr(found, part)
    return found


@functools.cache
def _run(file: Path) -> ModuleType:
    # A file named like a loaded module, such as metrics.py or types.py, must not displace it.
    name = f"_{file.stem}_to_export" if file.stem in sys.modules else file.stem
    spec = importlib.util.spec_from_file_location(name, file.resolve())
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path[:0] = [str(file.resolve().parent), str(Path.cwd())]
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise EdgeboxError(f"running {file} raised {explain(error)}") from error
    return module
