"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write the result as one self-contained page.")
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
