"""A measured row, and how it stands against its targets."""

from collections.abc import Mapping

import msgspec

from benchmarks.harness import EDGEBOX, Row


class Standing(msgspec.Struct):
    peers: str
    ratio: float  # The fastest of those peers' time over edgebox's.
    target: float

    @property
    def met(self) -> bool:
        return self.ratio >= self.target


class Result(msgspec.Struct):
    job: str
    size: str
    seconds: dict[str, float]
    standings: list[Standing]


def judge(row: Row, measured: Mapping[str, float]) -> Result:
    seconds: dict[str, float] = {}
    for name, taken in measured.items():
        peer = name.partition("/")[0]
        seconds[peer] = min(taken, seconds.get(peer, taken))
    standings = []
    for peers, target in row.targets.values():
        fastest = min((peer for peer in peers if peer in seconds), key=seconds.__getitem__)
        standings.append(Standing(fastest, seconds[fastest] / seconds[EDGEBOX], target))
    if row.limit_s:
        standings.append(Standing(f"the {row.limit_s:g} s limit", row.limit_s / seconds[EDGEBOX], 1))
    return Result(row.job, row.size, seconds, standings)
