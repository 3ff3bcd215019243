"""What `edgebox export` prints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from edgebox.report.terminal import print_table

if TYPE_CHECKING:
    from edgebox_tf.convert import Exported


def print_exports(exports: Sequence["Exported"]) -> None:
    rows = ([str(e.path), str(e.nodes), str(e.cases), f"{e.max_abs_error:.1e}"] for e in exports)
    print_table(["written", "nodes", "cases equal to TensorFlow", "max error"], rows)
