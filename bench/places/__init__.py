"""Workload S: fbrtree on a column of points, beside GiST and SP-GiST."""

from collections.abc import Callable, Mapping
from functools import partial

from bench.method import Agreement, Options
from bench.places import data, reads, writes
from bench.places.data import DEFAULT_ROWS, FLUSHING, OURS, PEERS, SLICES, Places
from bench.report import Report
from bench.standby import Setup, measure_standby
from bench.writes import Lineup, measure_writes
from harness import Cluster

Measures = Mapping[str, Callable[[Places, Report, int | None], None]]

WRITES = {"build": writes.build, "insert": writes.insert}
QUERIES: Measures = {
    "box": reads.box,
    "index-only": reads.index_only,
    "nearest": reads.nearest,
    "first-query": reads.first_query,
    "grown": reads.grown,
}


def _standby(places: Places, report: Report, rounds: int | None) -> None:
    places.without_index(OURS)
    setup = Setup(
        rows=f"TABLE {OURS.table}",
        more_rows=" UNION ALL ".join(f"TABLE more_{number}" for number in range(SLICES)),
        column="p",
        methods={side.name: side.method for side in (*PEERS, OURS)},
        search_name=reads.BOX.name,
        search=reads.BOX.text,
        searches=data.QUERIES,
    )
    measure_standby(places.cluster, report, setup, rounds)


OTHERS: Measures = {
    "parallel-build": writes.parallel_build,
    "writers": writes.writers,
    "standby": _standby,
}
MEASURES = [*WRITES, *QUERIES, *OTHERS]


def run(cluster: Cluster, report: Report, options: Options) -> None:
    places = Places(cluster, options.rows or DEFAULT_ROWS, options.seed)

    def run_each(measures: Measures) -> None:
        for name, measure in options.chosen(measures).items():
            with report.attempt(name):
                measure(places, report, options.rounds)

    report.heading(f"S: {places.rows:,} points near GeoNames' places")
    turns = {
        name: partial(write, places, Agreement()) for name, write in options.chosen(WRITES).items()
    }
    lineup = Lineup(PEERS, {OURS: FLUSHING})
    measure_writes(report, options, lineup, turns, partial(run_each, QUERIES))
    run_each(OTHERS)
    places.drop()
