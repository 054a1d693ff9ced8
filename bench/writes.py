"""Rounds of builds and inserts, in which each timed build serves the work that follows it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Generic, Protocol, TypeVar

from bench.cost import Cost
from bench.method import Options
from bench.report import NO_PEER, Report, Series
from bench.results import SideCosts

ROUNDS = 3
SIDE_COSTS = {
    "index size": "index_bytes",
    "log size": "log_bytes",
    "WAL": "wal_bytes",
    "written to disk": "disk_bytes",
    "peak private memory": "memory_bytes",
}


class Named(Protocol):
    @property
    def name(self) -> str: ...


Side = TypeVar("Side", bound=Named)


@dataclass(frozen=True)
class Lineup(Generic[Side]):
    peers: Sequence[Side]
    # Each of our sides, and its twin with always_flush.
    ours: Mapping[Side, Side]
    # Goes before the name of each result.
    label: str = ""

    @property
    def sides(self) -> list[Side]:
        return [*self.peers, *self.ours, *self.ours.values()]


def measure_writes(
    report: Report,
    options: Options,
    lineup: Lineup[Side],
    writes: Mapping[str, Callable[[Side], Cost]],
    queries: Callable[[], None],
) -> None:
    """In a round all sides build, and then all insert. The queries follow the first builds."""
    steps = list(writes) * (options.rounds or ROUNDS)
    costs: dict[str, dict[Side, list[Cost]]] = {work: defaultdict(list) for work in writes}

    def play(work: str) -> None:
        for side in lineup.sides:
            costs[work][side].append(writes[work](side))

    can_go_on = "build" not in writes
    if not can_go_on:
        with report.attempt(f"{lineup.label}build"):
            play(steps.pop(0))
            can_go_on = True
    queries()
    if can_go_on:
        with report.attempt(lineup.label + " and ".join(writes)):
            for work in steps:
                play(work)
            for work in writes:
                _report(report, lineup, work, costs[work])


def _report(
    report: Report, lineup: Lineup[Side], work: str, costs: Mapping[Side, list[Cost]]
) -> None:
    def series(side: Side, field: str) -> Series:
        values = (getattr(cost, field) for cost in costs[side])
        return side.name, [value for value in values if value is not None]

    name, size_name = lineup.label + work, f"{lineup.label}size"
    for ours, twin in lineup.ours.items():
        for times in [series(peer, "seconds") for peer in lineup.peers] or [NO_PEER]:
            report.times(name, times, series(ours, "seconds"), series(twin, "seconds")[1])
        for peer in lineup.peers if work == "build" else ():
            report.sizes(size_name, series(peer, "index_bytes"), series(ours, "index_bytes"))
    for side in (*lineup.peers, *lineup.ours):
        samples = {label: series(side, field)[1] for label, field in SIDE_COSTS.items()}
        medians = {label: median(values) for label, values in samples.items() if values}
        report.costs(SideCosts(name, side.name, medians))
