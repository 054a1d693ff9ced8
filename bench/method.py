"""The rules that every workload follows."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from harness import Cluster, Connection, HarnessError, Settings

DATABASE = "bench"
SERVER_SETTINGS: Settings = {
    "shared_buffers": "2GB",
    "maintenance_work_mem": "1GB",
    "max_wal_size": "8GB",
    # Keeps WAL segments for reuse, so that the side that writes more WAL does not also pay for
    # creating them.
    "min_wal_size": "8GB",
    "jit": False,
    "max_parallel_workers_per_gather": 0,
    "max_parallel_maintenance_workers": 0,
    # Tables are vacuumed, and checkpoints made, at fixed points instead of in someone's turn.
    "autovacuum": False,
    "checkpoint_timeout": "1d",
    "log_checkpoints": False,
}
# A join is then a nested loop in which every outer row searches the index.
NESTED_LOOPS_ONLY = ("hashjoin", "mergejoin", "bitmapscan", "memoize", "material")

Rows = list[tuple[Any, ...]]
Sample = TypeVar("Sample")
Side = TypeVar("Side")
Measure = TypeVar("Measure")


@dataclass(frozen=True)
class Options:
    """What the command line chose. None leaves a choice to the workload."""

    everything: bool
    variants: list[str]
    measures: list[str]
    method: str
    rows: int | None
    dimensions: int
    seed: int
    rounds: int | None
    # Those of -c, for a workload that starts servers of its own.
    settings: Settings = field(default_factory=dict)

    def chosen(self, measures: Mapping[str, Measure]) -> dict[str, Measure]:
        return {name: measures[name] for name in measures if name in (self.measures or measures)}


def connect(
    cluster: Cluster, *, always_flush: bool = False, only_loops: bool = False
) -> Connection:
    options = session_options(always_flush=always_flush, only_loops=only_loops)
    return cluster.connect(DATABASE, options=options)


def session_options(*, always_flush: bool, only_loops: bool = False) -> str:
    """Settings go in the startup packet, so that a connection's first query really is its first."""
    settings = [f"enable_{name}=off" for name in NESTED_LOOPS_ONLY if only_loops]
    settings += ["pmaccel.always_flush=on"] if always_flush else []
    return " ".join(f"-c {setting}" for setting in settings)


def take_turns(turns: Mapping[Side, Callable[[], Sample]], rounds: int) -> dict[Side, list[Sample]]:
    """Give each side one turn a round, so that a slow spell of the machine hits all alike."""
    samples: dict[Side, list[Sample]] = {side: [] for side in turns}
    for _ in range(rounds):
        for side, turn in turns.items():
            samples[side].append(turn())
    return samples


def timed(work: Callable[[], Sample]) -> tuple[float, Sample]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def timed_query(connection: Connection, query: str) -> tuple[float, Rows]:
    return timed(lambda: connection.execute(query).fetchall())


class Agreement:
    """Requires every answer to be the same as the first, which should be the peer's."""

    def __init__(self) -> None:
        self._first: list[object] = []

    def check(self, answer: object, who: str) -> None:
        self._first = self._first or [answer]
        require_equal(answer, self._first[0], who)

    def time(self, connection: Connection, query: str, who: str) -> float:
        seconds, answer = timed_query(connection, query)
        self.check(answer, who)
        return seconds


def require_equal(answer: object, expected: object, what: str) -> None:
    if answer != expected:
        raise HarnessError(f"{what} gave {answer}, but the right answer is {expected}")
