"""Workload S: fbrtree on a column of points, beside GiST and SP-GiST."""

from collections.abc import Callable

from bench.method import Options
from bench.places import reads, writes
from bench.places.data import DEFAULT_ROWS, Places
from bench.report import Report
from harness import Cluster

# In an order that seldom has to restore a table between one and the next.
MEASURES: dict[str, Callable[[Places, Report, int | None], None]] = {
    "build": writes.build,
    "box": reads.box,
    "index-only": reads.index_only,
    "nearest": reads.nearest,
    "first-query": reads.first_query,
    "grown": reads.grown,
    "insert": writes.insert,
    "writers": writes.writers,
}


def run(cluster: Cluster, report: Report, options: Options) -> None:
    places = Places(cluster, options.rows or DEFAULT_ROWS, options.seed)
    report.heading(f"S: {places.rows:,} points near GeoNames' places", "the peer", "fbrtree")
    for name, measure in MEASURES.items():
        if not options.measures or name in options.measures:
            with report.attempt(name):
                measure(places, report, options.rounds)
    places.drop()
