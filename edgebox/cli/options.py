"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from edgebox.errors import EdgeboxError


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each dataclass among a command's parameters as that class's fields."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(parameter.annotation).parameters
        for name, parameter in parameters.items()
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation)
    }

    @functools.wraps(command)
    def regroup(**flags: Any) -> None:
        for name, fields in groups.items():
            flags[name] = parameters[name].annotation(**{field: flags.pop(field) for field in fields})
        command(**flags)

    flat = [flag for name, own in parameters.items() for flag in groups.get(name, {name: own}).values()]
    regroup.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    regroup.__annotations__ = {flag.name: flag.annotation for flag in flat}
    return regroup


def _check_page(path: Path | None) -> Path | None:
    """Refuse before the long work. The extension also keeps a page from replacing a model or labels."""
    if path and (path.suffix.lower() not in (".html", ".htm") or path.is_dir()):
        raise EdgeboxError(f"--report is {path}; expected the name of a file that ends in .html")
    return path


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Report = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.html", callback=_check_page, help="Also write the result as one self-contained page."
    ),
]
Providers = Annotated[
    list[str] | None,
    typer.Option(
        "--provider",
        metavar="NAME",
        help="cpu (the default), cuda, tensorrt, or any installed provider's name. May repeat.",
    ),
]
Models = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME|FILE.onnx]...", help="Shipped models or files; every shipped model by default."
    ),
]
