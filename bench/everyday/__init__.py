"""Workload D: everyday GROUP BY queries at the server's defaults, with pmaccel.cbt off and auto."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from bench.everyday import data
from bench.group_plans import NODE, OURS, STOCK, open_session
from bench.groups import duck
from bench.method import Agreement, Options, require_equal, take_turns, timed
from bench.report import Report
from harness import Cluster, Connection
from harness.plans import plan_text

__all__ = ["MEASURES", "run"]

ROUNDS = 5
PLAN_ROUNDS = 3
# The benchmark's server has these otherwise.
DEFAULTS = {"jit": "on", "max_parallel_workers_per_gather": "2", "timezone": "UTC"}
OTHER_PLANS = (
    {"pmaccel.cbt": "force", "max_parallel_workers_per_gather": "0"},
    {"pmaccel.cbt": "force", "parallel_tuple_cost": "0.001"},
)
# The time zone is UTC, so DuckDB can do without one, which would slow it down.
DUCKDB_TYPES = {"at": "TIMESTAMP", "amount": "DECIMAL(10, 2)"}
# The fields of /proc/PID/stat for a process's own CPU time, and for that of its ended children.
OWN_TICKS = slice(11, 13)
CHILDREN_TICKS = slice(13, 15)


@dataclass(frozen=True)
class Turn:
    elapsed: float
    cpu: float


def _stat(pid: int) -> list[str]:
    """The fields after the command's name, which may hold spaces."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _cpu_seconds(session: Connection) -> float:
    """Of the backend, and of all parallel workers that have ended. They are the postmaster's."""
    backend = _stat(session.info.backend_pid)
    ticks = [*backend[OWN_TICKS], *_stat(int(backend[1]))[CHILDREN_TICKS]]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def _turn(session: Connection, sql: str, agreement: Agreement, side: str) -> Turn:
    """The answer arrives whole, but turning it into Python's values is not timed."""
    before = _cpu_seconds(session)
    elapsed, cursor = timed(lambda: session.execute(sql, prepare=False))
    agreement.check(sorted(map(repr, cursor.fetchall())), side)
    return Turn(elapsed, max(_cpu_seconds(session) - before, 1 / os.sysconf("SC_CLK_TCK")))


@contextmanager
def _sessions(cluster: Cluster, options: Options) -> Iterator[Mapping[str, Connection]]:
    with (
        open_session(cluster, DEFAULTS, STOCK) as stock,
        open_session(cluster, DEFAULTS, OURS) as ours,
    ):
        data.load(stock, options.rows or data.DEFAULT_ROWS, options.seed)
        stock.execute(f"SELECT count(*) FROM {data.TABLE}")
        yield {"stock": stock, "auto": ours}


def _our_plan(session: Connection, query: data.Query) -> str:
    return "CBT" if NODE in plan_text(session, query.sql) else "a stock plan"


def _report_mean(report: Report, work: str, races: Sequence[Mapping[str, list[float]]]) -> None:
    """Each round's sample is the geometric mean of that round's times."""
    stock, ours = (
        (side, [geometric_mean(times) for times in zip(*(r[side] for r in races), strict=True)])
        for side in races[0]
    )
    report.times(work, stock, ours)


def beside_stock(cluster: Cluster, report: Report, options: Options) -> None:
    report.heading("D: everyday queries at default settings")
    elapsed, cpu = [], []
    with _sessions(cluster, options) as sessions:
        for query in data.QUERIES:
            agreement = Agreement()
            turns = {s: partial(_turn, sessions[s], query.sql, agreement, s) for s in sessions}
            race = take_turns(turns, options.rounds or ROUNDS)
            elapsed.append({side: [turn.elapsed for turn in race[side]] for side in race})
            cpu.append({side: [turn.cpu for turn in race[side]] for side in race})
            stock, (_, ours) = elapsed[-1].items()
            report.times(query.name, stock, (_our_plan(sessions["auto"], query), ours))
    _report_mean(report, "geometric mean", elapsed)
    _report_mean(report, "CPU time, geometric mean", cpu)


def _race_others(
    ours: Connection, peer: duck.Database, query: data.Query, rounds: int
) -> dict[str, list[float]]:
    """Each side makes its whole answer, and nobody turns that into Python's values."""
    into_table = f"CREATE OR REPLACE TEMP TABLE answer AS {query.sql}"
    works: dict[str, Callable[[], object]] = {
        "DuckDB": lambda: peer.execute(into_table),
        "bare scan": lambda: ours.execute(query.bare_scan),
        "ours": lambda: ours.execute(query.sql),
    }
    times = take_turns({side: partial(timed, work) for side, work in works.items()}, rounds)

    # The two systems print averages and times differently, so the rows are only counted.
    groups = peer.execute("SELECT count(*) FROM answer").fetchall()
    require_equal([(ours.execute(query.sql).rowcount,)], groups, query.name)
    return {side: [seconds for seconds, _ in times[side]] for side in times}


def beside_others(cluster: Cluster, report: Report, options: Options) -> None:
    report.heading("D in one process, beside DuckDB on one thread and the bare scan")
    with _sessions(cluster, options) as sessions:
        ours = sessions["auto"]
        ours.execute("SET max_parallel_workers_per_gather = 0")
        peer = duck.copy_of(ours, data.TABLE, DUCKDB_TYPES)
        for query in data.QUERIES:
            times = _race_others(ours, peer, query, options.rounds or ROUNDS)
            our_times = (_our_plan(ours, query), times.pop("ours"))
            for other in times.items():
                report.times(f"{query.name}, one process", other, our_times)


def _shape_of(plan: str) -> str:
    return f"{'CBT' if NODE in plan else 'stock'}{' in parallel' * ('Gather' in plan)}"


def beside_other_plans(cluster: Cluster, report: Report, options: Options) -> None:
    """Checks the costs: the plan that the planner picks, beside the fastest that it passes over."""
    report.heading("D's table: the chosen plan, beside the fastest other")
    with _sessions(cluster, options) as chosen, ExitStack() as stack:
        sessions = [
            chosen["auto"],
            chosen["stock"],
            *(stack.enter_context(open_session(cluster, DEFAULTS, s)) for s in OTHER_PLANS),
        ]
        for name, grouping in data.SHAPES.items():
            sql = f"SELECT count(g) FROM ({grouping} OFFSET 0) AS g"
            shapes: dict[str, Connection] = {}
            for session in sessions:
                shapes.setdefault(_shape_of(plan_text(session, sql)), session)
            agreement = Agreement()
            turns = {s: partial(agreement.time, session, sql, s) for s, session in shapes.items()}
            ours, *others = take_turns(turns, options.rounds or PLAN_ROUNDS).items()
            report.times(name, min(others, key=lambda other: median(other[1])), ours)


MEASURES: dict[str, Callable[[Cluster, Report, Options], None]] = {
    "everyday": beside_stock,
    "everyday-peers": beside_others,
    "everyday-plans": beside_other_plans,
}


def run(cluster: Cluster, report: Report, options: Options) -> None:
    for name, measure in options.chosen(MEASURES).items():
        with report.attempt(name):
            measure(cluster, report, options)
