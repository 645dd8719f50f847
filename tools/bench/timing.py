"""Timing that a busy machine disturbs little, and the results that suites report."""

import statistics
import time
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

OURS = "fuze-edge"
LIMIT = "limit"
Work = Callable[[], object]

# Long enough that refilling the caches after another contender does not count, and short enough
# that most bursts are not interrupted.
_BURST_SECONDS = 0.002
_LEAST_ROUNDS = 5


@dataclass(frozen=True)
class Setup:
    seconds: float
    policies: list[Path]
    scratch: Path


@dataclass(frozen=True)
class Result:
    work: str
    case: str
    ours: float
    peers: dict[str, float]
    targets: dict[str, float] = field(default_factory=dict)
    """The least ratio wanted against each peer named."""
    unit: str = "us"
    note: str = ""
    limit: float | None = None
    """The least that the work could cost here; the note says what sets it."""
    ceiling: float | None = None
    """The most that it may cost."""

    def ratio(self, peer: str) -> float:
        return self.peers[peer] / self.ours

    @property
    def misses(self) -> list[str]:
        missed = [f"{x}x {peer}" for peer, x in self.targets.items() if self.ratio(peer) < x]
        if self.ceiling and self.ours >= self.ceiling:
            missed.append(f"under {self.ceiling:g} {self.unit}")
        return missed


def race(contenders: Mapping[str, Work], seconds: float) -> dict[str, float]:
    """Median microseconds of this thread's CPU time a call. Contenders take turns."""
    timers = {name: timeit.Timer(work, timer=time.thread_time) for name, work in contenders.items()}
    calls = {
        name: max(round(_BURST_SECONDS / max(min(timer.repeat(3, 1)), 1e-7)), 1)
        for name, timer in timers.items()
    }
    times: dict[str, list[float]] = {name: [] for name in timers}
    end, rounds = time.monotonic() + seconds, 0
    while rounds < _LEAST_ROUNDS or time.monotonic() < end:
        rounds += 1
        for name, timer in timers.items():
            timer.timeit(1)
            times[name].append(timer.timeit(calls[name]) / calls[name])
    return {name: 1e6 * statistics.median(bursts) for name, bursts in times.items()}


def compare(
    work: str,
    case: str,
    contenders: Mapping[str, Work],
    seconds: float,
    targets: Mapping[str, float] | None = None,
    note: str = "",
    rows: int = 1,
) -> Result:
    """Races OURS against the other contenders, and any LIMIT. Each call does `rows` of the work."""
    times = {name: cost / rows for name, cost in race(contenders, seconds).items()}
    ours, limit = times.pop(OURS), times.pop(LIMIT, None)
    return Result(work, case, ours, times, dict(targets or {}), note=note, limit=limit)
