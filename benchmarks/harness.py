"""Timing contenders side by side: checked equal first, then interleaved."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

EDGEBOX = "edgebox"
_BURST_S = 0.03  # Long enough for a contender's caches and threads to be as warm as in a user's loop.
_SETTLE_S = 0.01
_SLOW_S = 5.0  # A call this long is timed once, while it is checked.


@dataclass(frozen=True, kw_only=True)
class Row:
    """One job at one size. `contenders` holds EDGEBOX and every peer; each call returns its result.

    Contenders named "peer/way" are ways to call one peer, and only the fastest of them counts.
    """

    job: str
    size: str
    contenders: Mapping[str, Callable[[], Any]]
    check: Callable[[Any, Any], None]  # Raises unless a peer's result, then edgebox's, agree.
    # Label -> the peers whose fastest sets the bar, and the ratio to reach.
    targets: Mapping[str, tuple[tuple[str, ...], float]] = field(default_factory=dict)
    limit_s: float | None = None  # For a job with a time to meet and no peer.
    rounds: int = 9


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _settle() -> None:
    """Wait, for up to a second, until the previous contender's threads have stopped spinning."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(_SETTLE_S)
        if time.process_time() - used < _SETTLE_S / 10:
            return


def _burst(call: Callable[[], Any]) -> float:
    _settle()
    samples: list[float] = []
    while sum(samples) < _BURST_S:
        samples.append(_timed(call)[0])
    return statistics.median(samples)


def measure(row: Row) -> dict[str, float]:
    """Each contender's median seconds per call."""
    first, ours = _timed(row.contenders[EDGEBOX])
    samples: dict[str, list[float]] = {}
    for name, call in row.contenders.items():
        seconds, result = (first, ours) if name == EDGEBOX else _timed(call)
        row.check(result, ours)
        samples[name] = [seconds] if seconds > _SLOW_S else []
    quick = [name for name, taken in samples.items() if not taken]
    for _ in range(row.rounds):
        for name in quick:
            samples[name].append(_burst(row.contenders[name]))
    return {name: statistics.median(taken) for name, taken in samples.items()}
