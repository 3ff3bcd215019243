"""The clock: warm-up until stable, then rounds in which the contenders take turns."""

import gc
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Call = Callable[[], object]

ROUNDS, _FEWEST_ROUNDS = 60, 20  # Models too slow to fit them all get fewer.
_WINDOW_S, _WINDOW_RUNS = 0.01, 3
_STEADY_WINDOWS, _STEADY_SPREAD = 3, 1.05
_WARMUP_LIMIT_S, _WARMUP_LEAST_WINDOWS = 1.0, 5
_IDLE_POLL_S, _IDLE_POLLS = 0.004, 50
_TURN_S = 0.025  # Changing contenders can take this long, so shorter turns would be mostly waiting.
_REWARM_S = 0.002
_COLD_RUN_S = 0.05  # A run shorter than this would show the cold caches that another contender leaves.


class WarmUp(NamedTuple):
    runs: int
    stable: bool
    seconds_per_run: float


@contextmanager
def _no_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _burst(call: Call, seconds: float, least: int = 1) -> list[float]:
    """The seconds that each call took, calling for about `seconds`."""
    clock = time.perf_counter
    times: list[float] = []
    with _no_collection():
        end = clock()
        deadline = end + seconds
        while end < deadline or len(times) < least:
            start = clock()
            call()
            end = clock()
            times.append(end - start)
    return times


def wait_until_idle() -> None:
    """Wait for this process's threads to stop spinning, as an idle session's do for a while."""
    for _ in range(_IDLE_POLLS):
        before = time.process_time()
        time.sleep(_IDLE_POLL_S)
        if time.process_time() - before < _IDLE_POLL_S / 10:
            return


def warm_up(call: Call) -> WarmUp:
    """Call until the medians of three windows in a row agree within 5%, or time runs out."""
    medians: list[float] = []
    runs, deadline = 0, time.perf_counter() + _WARMUP_LIMIT_S
    while True:
        times = _burst(call, _WINDOW_S, _WINDOW_RUNS)
        runs += len(times)
        medians.append(statistics.median(times))
        recent = medians[-_STEADY_WINDOWS:]
        stable = len(recent) == _STEADY_WINDOWS and max(recent) <= min(recent) * _STEADY_SPREAD
        if stable or (time.perf_counter() > deadline and len(medians) >= _WARMUP_LEAST_WINDOWS):
            return WarmUp(runs, stable, medians[-1])


def interleave(
    calls: Sequence[Call], warmed: Sequence[WarmUp], seconds: float
) -> list[list[NDArray[np.float64]]]:
    """For each call, its run times in microseconds in each round. Each is timed for about `seconds`."""
    rounds: list[list[NDArray[np.float64]]] = [[] for _ in calls]
    shortest_round = max([_TURN_S if len(calls) != 1 else 0, *(warm.seconds_per_run for warm in warmed)])
    count = min(max(int(seconds / shortest_round), _FEWEST_ROUNDS), ROUNDS)
    for _ in range(count):
        for call, warm, taken in zip(calls, warmed, rounds, strict=True):
            if len(calls) > 1:
                wait_until_idle()
                if warm.seconds_per_run < _COLD_RUN_S:
                    _burst(call, _REWARM_S)
            taken.append(np.array(_burst(call, seconds / count)) * 1e6)
    return rounds
