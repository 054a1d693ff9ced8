"""Workload G: GROUP BY under pmaccel.cbt = auto, beside the best stock plan."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench.group_plans import (
    NODE,
    OURS,
    STOCK,
    STOCK_PLANS,
    analyzed_grouping,
    open_session,
    require_in_plan,
)
from bench.groups import data, duck
from bench.groups.data import Table
from bench.method import Options, require_equal, take_turns, timed, timed_query
from bench.report import Report
from harness import Cluster, Connection
from harness.plans import plan_text

__all__ = ["MEASURES", "run"]

WORK_MEMS = ("4MB", "64MB")
AMPLE_WORK_MEM = "2GB"
ROUNDS = 3
SMALL_ROWS = 1000
# A turn at a small table is one query, and there are this many for each round asked.
SMALL_TURNS = 500
NEW_CONNECTION_TURNS = 50
BLOCK_SIZE = 8192


@dataclass(frozen=True)
class Bench:
    cluster: Cluster
    report: Report
    loader: Connection
    rows: int
    seed: int
    rounds: int

    def uniform(self, values: int | None = None) -> Table:
        return data.uniform(self.loader, self.rows, self.seed, values)

    def heading(self, name: str, table: Table, peer: str = "stock") -> None:
        self.report.heading(f"{name}: {table.description}", peer, "auto")

    def race(self, table: Table, settings: Mapping[str, str], expected_in_plan: str = "") -> None:
        """Times our plan and each stock one, and reports ours beside the best."""
        with contextlib.ExitStack() as stack:
            sessions = {
                side: stack.enter_context(open_session(self.cluster, settings, plan))
                for side, plan in {**STOCK_PLANS, "ours": OURS}.items()
            }
            require_in_plan(sessions["ours"], table.query, expected_in_plan)
            ours = "CBT" if NODE in plan_text(sessions["ours"], table.query) else "stock"
            for session in sessions.values():
                session.execute(f"SELECT count(*) FROM {table.name}")
            turns = {side: partial(timed_query, s, table.query) for side, s in sessions.items()}
            samples = take_turns(turns, self.rounds)
        for side, results in samples.items():
            for _, answer in results:
                require_equal(answer, samples["hash"][0][1], side)
        times = {side: [seconds for seconds, _ in results] for side, results in samples.items()}
        best = min(STOCK_PLANS, key=lambda side: median(times[side]))
        [(groups, *_)] = samples["ours"][0][1]
        name = f"{groups:,} groups, {settings['work_mem']}: {best}, {ours}"
        self.report.times(name, times[best], times["ours"])

    def race_at_each_work_mem(self, name: str, table: Table, expected_in_plan: str = "") -> None:
        self.heading(name, table)
        for work_mem in WORK_MEMS:
            self.race(table, {"work_mem": work_mem}, expected_in_plan)


def small(bench: Bench) -> None:
    table = data.uniform(bench.loader, SMALL_ROWS, bench.seed)
    bench.heading("Small", table)
    with open_session(bench.cluster, STOCK) as stock, open_session(bench.cluster, OURS) as ours:
        sessions = {"stock": stock, "ours": ours}
        turns = {side: partial(timed_query, s, table.query) for side, s in sessions.items()}
        warm = take_turns(turns, SMALL_TURNS * bench.rounds)
    require_equal(warm["ours"][0][1], warm["stock"][0][1], "ours")
    stock_time, our_time = (median(seconds for seconds, _ in warm[side]) for side in sessions)
    bench.report.times("planned and run", [stock_time], [our_time])

    def first_query(settings: Mapping[str, str]) -> float:
        with open_session(bench.cluster, settings) as session:
            return timed_query(session, table.query)[0]

    first = take_turns(
        {"stock": partial(first_query, STOCK), "ours": partial(first_query, OURS)},
        NEW_CONNECTION_TURNS * bench.rounds,
    )
    bench.report.times("first of a connection", [median(first["stock"])], [median(first["ours"])])


def resources(bench: Bench) -> None:
    table = bench.uniform()
    bench.heading("G1", table, "hash")
    for work_mem in (AMPLE_WORK_MEM, WORK_MEMS[0]):
        nodes = []
        for plan, node in ((STOCK_PLANS["hash"], "HashAggregate"), (OURS, NODE)):
            with open_session(bench.cluster, plan, {"work_mem": work_mem}) as session:
                require_in_plan(session, table.query, node)
                nodes.append(analyzed_grouping(session, table.query))
        for name, key, unit in (
            ("peak memory", "Peak Memory Usage", 1024),
            ("temporary file", "Disk Usage", 1024),
            ("temporary bytes written", "Temp Written Blocks", BLOCK_SIZE),
        ):
            if nodes[0][key] > 0 or nodes[1][key] > 0:
                sizes = ([node[key] * unit] for node in nodes)
                bench.report.sizes(f"{name}, {work_mem}", *sizes)


def parallel(bench: Bench) -> None:
    table = bench.uniform()
    bench.heading("G1 with a leader and one worker", table)
    # Without these costs each side's planner takes a parallel plan, whether or not it pays.
    settings = {"max_parallel_workers_per_gather": "1", "parallel_tuple_cost": "0"}
    bench.race(table, {**settings, "work_mem": WORK_MEMS[-1]}, f"(?s)Gather.*{NODE}")


def tenfold(bench: Bench) -> None:
    table = data.uniform(bench.loader, bench.rows * 10, bench.seed)
    bench.heading("G1 at ten times the size", table)
    bench.race(table, {"work_mem": WORK_MEMS[-1]}, NODE)


def beside_duckdb(bench: Bench) -> None:
    for name, table in (("G1", bench.uniform()), ("G2", data.trigrams(bench.loader))):
        bench.heading(name, table, "DuckDB")
        peer = duck.prepare(bench.loader, table)
        with open_session(bench.cluster, OURS, {"work_mem": WORK_MEMS[-1]}) as session:
            require_in_plan(session, table.query, NODE)
            turns = {
                "peer": partial(timed, peer),
                "ours": partial(timed_query, session, table.query),
            }
            samples = take_turns(turns, bench.rounds)
        answers = [samples[side][0][1][0][: table.comparable_columns] for side in turns]
        require_equal(answers[1], answers[0], "ours")
        bench.report.times("one thread", *([t for t, _ in samples[side]] for side in turns))


MEASURES: dict[str, Callable[[Bench], None]] = {
    "g1": lambda b: b.race_at_each_work_mem("G1", b.uniform(), NODE),
    "g2": lambda b: b.race_at_each_work_mem("G2", data.trigrams(b.loader), NODE),
    "g3": lambda b: b.race_at_each_work_mem("G3", b.uniform(data.FEW_GROUPS)),
    "small": small,
    "resources": resources,
    "zipf": lambda b: b.race_at_each_work_mem("Zipf", data.zipf(b.loader, b.rows, b.seed)),
    "parallel": parallel,
    "duckdb": beside_duckdb,
    "tenfold": tenfold,
}
ONLY_WITH_ALL = ("tenfold",)


def run(cluster: Cluster, report: Report, options: Options) -> None:
    usual = [name for name in MEASURES if options.everything or name not in ONLY_WITH_ALL]
    with open_session(cluster) as loader:
        rows, rounds = options.rows or data.DEFAULT_ROWS, options.rounds or ROUNDS
        bench = Bench(cluster, report, loader, rows, options.seed, rounds)
        for name in [name for name in MEASURES if name in (options.measures or usual)]:
            with report.attempt(name):
                MEASURES[name](bench)
