"""The flag of the commands that diagnose a score."""

from typing import Annotated

import typer

Diagnose = Annotated[
    bool | None,
    typer.Option(
        "--diagnose/--no-diagnose",
        help="Break down the lost AP, show the confusion matrix and test every usual cause of a low AP. "
        "Default: test the causes only when AP is low.",
        show_default=False,
    ),
]
