"""`edgebox export`: the only command that needs TensorFlow."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")] = None,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the models and references go.")],
) -> None:
    """Export TensorFlow graphs to ONNX, each checked against TensorFlow before it is written."""
    from edgebox.report.export import print_exports
    from edgebox_tf.catalog import entries
    from edgebox_tf.convert import export_entry

    catalog = entries()
    print_exports([export_entry(catalog[name], out) for name in names or catalog])
