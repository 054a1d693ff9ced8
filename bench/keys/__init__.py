"""Workload K: an index on one column of keys, beside btree or hash."""

from collections.abc import Callable

from bench.keys import opening, pgbench, reads, writes
from bench.keys.data import DEFAULT_ROWS, VARIANTS, Keys
from bench.keys.sides import usual_peer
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
INTEGER_METHODS = ("buckethash",)


def _chosen(variant: str, options: Options) -> list[str]:
    if options.measures:
        unfit = () if VARIANTS[variant].is_unique else UNIQUE_KEY_MEASURES
        return [name for name in MEASURES if name in options.measures and name not in unfit]
    if variant != MAIN_VARIANT:
        return list(EVERY_VARIANT_MEASURES)
    return [name for name in MEASURES if options.everything or name != "scaling"]


def _methods(variant: str, options: Options) -> list[str]:
    is_integer = VARIANTS[variant].column_type == "bigint"
    named = dict.fromkeys(options.method.split(","))
    return [method for method in named if is_integer or method not in INTEGER_METHODS]


def run(cluster: Cluster, report: Report, options: Options) -> None:
    rows = options.rows or DEFAULT_ROWS
    for variant in options.variants or (VARIANTS if options.everything else [MAIN_VARIANT]):
        methods = _methods(variant, options)
        keys = Keys(cluster, VARIANTS[variant], methods, rows, options.seed)
        title = f"K: {rows:,} rows, {keys.variant.description}"
        if not methods:
            print(f"\n{title}: {options.method} does not take such keys")
            continue
        columns = (usual_peer(methods[0]), methods[0]) if len(methods) == 1 else ("peer", "ours")
        report.heading(title, *columns)
        for name in _chosen(variant, options):
            if not keys.matches(name):
                continue
            with report.attempt(name):
                MEASURES[name](keys, report, options.rounds)
        keys.drop()
