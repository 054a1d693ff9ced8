"""Workload K: an index on one column of keys, beside btree or hash."""

from collections.abc import Callable, Mapping
from functools import partial

from bench.keys import joins, opening, pgbench, reads, writes
from bench.keys.data import DEFAULT_ROWS, VARIANTS, Keys
from bench.keys.sides import Side, usual_peer
from bench.method import Options
from bench.report import Report
from bench.standby import Setup, measure_standby
from bench.writes import Lineup, measure_writes
from harness import Cluster

__all__ = ["MEASURES", "VARIANTS", "run"]

Measures = Mapping[str, Callable[[Keys, Report, int | None], None]]

WRITES = {"build": writes.build, "insert": writes.insert}
QUERIES: Measures = {
    "join": reads.join,
    "index-only": reads.index_only,
    "free-join": joins.free_join,
    "join-sweep": joins.sweep,
    "range": reads.ranges,
    "first-query": reads.first_query,
    "pgbench-lookup": pgbench.lookup,
}


def _standby(keys: Keys, report: Report, rounds: int | None) -> None:
    """The other tables go first, since each round copies the whole server."""
    keys.drop()
    for match in keys.matches("standby"):
        setup = Setup(
            rows=f"TABLE {keys.original_table()}",
            more_rows=f"TABLE {keys.more_table()}",
            column="k",
            methods={side.name: side.method for side in (match.peer, match.ours)},
            search_name="join",
            search=f"SELECT sum(v) FROM {keys.probe_table()} JOIN {{table}} USING (k)",
            searches=keys.probes,
        )
        measure_standby(keys.cluster, report, setup, rounds)


# These leave the tables changed or gone, so they come last.
OTHERS: Measures = {
    "parallel-build": writes.parallel_build,
    "pgbench-insert": pgbench.insert,
    "open": opening.opening,
    "pgbench-six": pgbench.six_indexes,
    "standby": _standby,
    "scaling": writes.scaling,
}
MEASURES = [*WRITES, *QUERIES, *OTHERS]
ON_REQUEST = ("free-join", "join-sweep", "parallel-build", "pgbench-six", "standby", "scaling")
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
    return [name for name in MEASURES if options.everything or name not in ON_REQUEST]


def _methods(variant: str, options: Options) -> list[str]:
    is_integer = VARIANTS[variant].column_type == "bigint"
    named = dict.fromkeys(options.method.split(","))
    return [method for method in named if is_integer or method not in INTEGER_METHODS]


def _lineup(methods: list[str]) -> Lineup[Side]:
    peers = dict.fromkeys(Side("peer", usual_peer(method)) for method in methods)
    ours = (Side("ours", method) for method in methods)
    return Lineup(list(peers), {side: side.flushing for side in ours})


def _measure(keys: Keys, report: Report, options: Options, chosen: list[str]) -> None:
    def run_each(measures: Measures) -> None:
        for name, measure in measures.items():
            if name in chosen and keys.matches(name):
                with report.attempt(name):
                    measure(keys, report, options.rounds)

    lineup = _lineup(keys.methods)
    turns = {name: partial(write, keys) for name, write in WRITES.items() if name in chosen}
    # Loading first also leaves WAL segments for the first turns to reuse.
    for side in lineup.sides if turns else ():
        keys.load(side)
    measure_writes(report, options, lineup, turns, partial(run_each, QUERIES))
    run_each(OTHERS)


def run(cluster: Cluster, report: Report, options: Options) -> None:
    rows = options.rows or DEFAULT_ROWS
    for variant in options.variants or (VARIANTS if options.everything else [MAIN_VARIANT]):
        keys = Keys(cluster, VARIANTS[variant], _methods(variant, options), rows, options.seed)
        report.heading(f"K: {rows:,} rows, {keys.variant.description}")
        if not keys.methods:
            report.fact(options.method, "does not take such keys")
            continue
        _measure(keys, report, options, _chosen(variant, options))
        keys.drop()
