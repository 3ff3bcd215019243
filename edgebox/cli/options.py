"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from edgebox.errors import EdgeboxError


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
