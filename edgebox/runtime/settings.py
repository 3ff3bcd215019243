"""What can be chosen when a session is built."""

from collections.abc import Mapping
from typing import TypedDict

Range = tuple[int, int, int]  # The least, the usual and the greatest size of an axis.


class SessionSettings(TypedDict, total=False):
    """`Session`'s keyword arguments, for code that hands them on."""

    threads: int | None
    shapes: Mapping[str, int] | None
    provider_options: Mapping[str, object] | None
    allow_fallback: bool
    fp16: bool
    tf32: bool
    ranges: Mapping[str, Range] | None
    cuda_graph: bool
    spinning: bool
