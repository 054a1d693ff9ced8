"""Workload K: an ordered index on one column of keys, beside btree."""

from collections.abc import Callable

from bench.keys import opening, pgbench, reads, writes
from bench.keys.data import DEFAULT_ROWS, VARIANTS, Keys
from bench.method import Options
from bench.report import Report
from harness import Cluster

__all__ = ["MEASURES", "VARIANTS", "run"]

# In an order that seldom has to restore a table between one and the next.
MEASURES: dict[str, Callable[[Keys, Report, int | None], None]] = {
    "build": writes.build,
    "join": reads.join,
    "index-only": reads.index_only,
    "range": reads.ranges,
    "first-query": reads.first_query,
    "pgbench-lookup": pgbench.lookup,
    "insert": writes.insert,
    "pgbench-insert": pgbench.insert,
    "open": opening.opening,
    "scaling": writes.scaling,
}
MAIN_VARIANT = "random"
EVERY_VARIANT_MEASURES = ("build", "join", "insert")
# These count rows by keys.
UNIQUE_KEY_MEASURES = ("range", "pgbench-lookup")


def _chosen(variant: str, options: Options) -> list[str]:
    if options.measures:
        unfit = () if VARIANTS[variant].is_unique else UNIQUE_KEY_MEASURES
        return [name for name in MEASURES if name in options.measures and name not in unfit]
    if variant != MAIN_VARIANT:
        return list(EVERY_VARIANT_MEASURES)
    return [name for name in MEASURES if options.everything or name != "scaling"]


def run(cluster: Cluster, report: Report, options: Options) -> None:
    rows = options.rows or DEFAULT_ROWS
    for variant in options.variants or (VARIANTS if options.everything else [MAIN_VARIANT]):
        keys = Keys(cluster, VARIANTS[variant], options.method, rows, options.seed)
        report.heading(f"K: {rows:,} rows, {keys.variant.description}", "btree", options.method)
        for name in _chosen(variant, options):
            with report.attempt(name):
                MEASURES[name](keys, report, options.rounds)
        keys.drop()
