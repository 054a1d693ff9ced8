"""The measures of workload G that are more than a race at each work_mem."""

from collections.abc import Callable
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
from bench.groups.workload import WORK_MEMS, Workload
from bench.method import Agreement, Rows, take_turns, timed

AMPLE_WORK_MEM = "2GB"
SMALL_ROWS = 1000
# A small table's query is so short that a round's sample is the median of this many turns.
SMALL_TURNS = 500
NEW_CONNECTION_TURNS = 50
BLOCK_SIZE = 8192


def small(workload: Workload) -> None:
    table = data.uniform(workload.loader, SMALL_ROWS, workload.seed)
    workload.heading("Small", table)
    agreement = Agreement()
    plans = {"stock": STOCK, "auto": OURS}

    def race(work: str, turn: Callable[[str], float], count: int) -> None:
        turns = {side: partial(turn, side) for side in plans}
        rounds = [take_turns(turns, count) for _ in range(workload.rounds)]
        stock, ours = ((side, [median(times[side]) for times in rounds]) for side in plans)
        workload.report.times(work, stock, ours)

    def in_new_connection(side: str) -> float:
        with open_session(workload.cluster, plans[side]) as session:
            return agreement.time(session, table.query, side)

    # One backend serves both sides, since where it runs would weigh more than the difference.
    def in_one_connection(side: str) -> float:
        for setting, value in plans[side].items():
            shared.execute(f"SET {setting} = {value}")
        return agreement.time(shared, table.query, side)

    name = f"{SMALL_ROWS:,} rows"
    with open_session(workload.cluster) as shared:
        race(name, in_one_connection, SMALL_TURNS)
    race(f"new connection: {name}", in_new_connection, NEW_CONNECTION_TURNS)


def resources(workload: Workload) -> None:
    table = workload.uniform()
    workload.heading("G1", table)
    for work_mem in (AMPLE_WORK_MEM, WORK_MEMS[0]):
        nodes = []
        for plan, node in ((STOCK_PLANS["hash"], "HashAggregate"), (OURS, NODE)):
            with open_session(workload.cluster, plan, {"work_mem": work_mem}) as session:
                require_in_plan(session, table.query, node)
                nodes.append(analyzed_grouping(session, table.query))
        for name, key, unit in (
            ("peak memory", "Peak Memory Usage", 1024),
            ("temporary files", "Disk Usage", 1024),
            ("temporary bytes written", "Temp Written Blocks", BLOCK_SIZE),
        ):
            peer, ours = (node[key] * unit for node in nodes)
            if peer or ours:
                workload.report.sizes(f"G1, {work_mem}: {name}", ("hash", [peer]), ("CBT", [ours]))


def parallel(workload: Workload) -> None:
    table = workload.uniform()
    workload.heading("G1 with a leader and one worker", table)
    # Without these costs each side's planner takes a parallel plan, whether or not it pays.
    settings = {
        "max_parallel_workers_per_gather": "1",
        "parallel_tuple_cost": "0",
        "work_mem": WORK_MEMS[-1],
    }
    # The planner may group below the Gather or above it.
    workload.race("G1 in parallel", table, settings, f"(?s)(?=.*Gather).*{NODE}")


def tenfold(workload: Workload) -> None:
    table = data.uniform(workload.loader, workload.rows * 10, workload.seed)
    workload.heading("G1 at ten times the size", table)
    workload.race("G1 tenfold", table, {"work_mem": WORK_MEMS[-1]}, NODE)


def _race_duckdb(workload: Workload, name: str, table: data.Table) -> None:
    agreement = Agreement()

    def turn(side: str, query: Callable[[], Rows]) -> float:
        seconds, [digest] = timed(query)
        agreement.check(digest[: table.comparable_columns], side)
        return seconds

    workload.heading(name, table)
    with open_session(workload.cluster, OURS, {"work_mem": WORK_MEMS[-1]}) as session:
        require_in_plan(session, table.query, NODE)
        database = duck.copy_of(workload.loader, table.name)
        queries = {
            "DuckDB": lambda: database.execute(table.peer_query).fetchall(),
            "CBT": lambda: session.execute(table.query).fetchall(),
        }
        turns = {side: partial(turn, side, query) for side, query in queries.items()}
        peer, ours = take_turns(turns, workload.rounds).items()
    workload.report.times(f"{name}, {WORK_MEMS[-1]}", peer, ours)


def beside_duckdb(workload: Workload) -> None:
    _race_duckdb(workload, "G1", workload.uniform())
    _race_duckdb(workload, "G2", workload.trigrams())
