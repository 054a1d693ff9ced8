"""TPC-H: the same answers under pmaccel.cbt = force, and no slower query under auto."""

from collections.abc import Callable, Mapping
from functools import partial
from statistics import median

from bench.group_plans import NODE, OURS, STOCK, open_session, require_in_plan
from bench.method import Options, Rows, require_equal, take_turns, timed_query
from bench.report import Report
from bench.tpch import data
from harness import Cluster, Connection
from harness.plans import plan_text

__all__ = ["MEASURES", "run"]

ANSWERS_SCALE = 0.1
SPEED_SCALE = 1
WORK_MEMS = ("4MB", "64MB")
ROUNDS = 3
PLANNING_TURNS = 30


def _tables(cluster: Cluster, scale: float) -> Mapping[str, str]:
    """Loads a scale into a schema of its own, and returns the setting that chooses it."""
    schema = f"tpch_{scale}".replace(".", "_")
    with open_session(cluster, {"search_path": schema}) as session:
        if session.execute("SELECT to_regclass('lineitem')").fetchall() == [(None,)]:
            session.execute(f"CREATE SCHEMA {schema}")
            data.load(session, scale)
    return {"search_path": schema}


def _in_any_order(rows: Rows) -> list[str]:
    """Some of the queries leave the order of ties open."""
    return sorted(map(repr, rows))


def compare_answers(stock: Connection, forced: Connection) -> None:
    for number, query in data.queries().items():
        if "GROUP BY" in query:
            require_in_plan(forced, query, NODE)
        ours, expected = (_in_any_order(s.execute(query).fetchall()) for s in (forced, stock))
        require_equal(ours, expected, f"query {number}")


def answers(cluster: Cluster, report: Report, rounds: int) -> None:
    tables = _tables(cluster, ANSWERS_SCALE)
    with (
        open_session(cluster, tables, STOCK) as stock,
        open_session(cluster, tables, {"pmaccel.cbt": "force"}) as forced,
    ):
        compare_answers(stock, forced)
    print(f"\nTPC-H at scale {ANSWERS_SCALE}: all queries give the stock answers under force")


def _race(report: Report, name: str, query: str, sessions: list[Connection], rounds: int) -> None:
    def turns(statement: str, count: int) -> list[list[tuple[float, Rows]]]:
        sides = {str(i): partial(timed_query, s, statement) for i, s in enumerate(sessions)}
        return list(take_turns(sides, count).values())

    # Where the plans are the same, only planning can differ.
    if len({plan_text(session, query) for session in sessions}) == 1:
        samples = turns(f"EXPLAIN {query}", PLANNING_TURNS * rounds)
        times = ([median(seconds for seconds, _ in side)] for side in samples)
        report.times(f"{name}, the same plan: planning", *times)
        return
    stock, ours = turns(query, rounds)
    require_equal(_in_any_order(ours[0][1]), _in_any_order(stock[0][1]), name)
    report.times(name, [seconds for seconds, _ in stock], [seconds for seconds, _ in ours])


def speed(cluster: Cluster, report: Report, rounds: int) -> None:
    tables = _tables(cluster, SPEED_SCALE)
    for work_mem in WORK_MEMS:
        report.heading(f"TPC-H at scale {SPEED_SCALE}, work_mem {work_mem}", "stock", "auto")
        with (
            open_session(cluster, tables, STOCK, {"work_mem": work_mem}) as stock,
            open_session(cluster, tables, OURS, {"work_mem": work_mem}) as ours,
        ):
            for number, query in data.queries().items():
                _race(report, f"query {number}", query, [stock, ours], rounds)


MEASURES: dict[str, Callable[[Cluster, Report, int], None]] = {
    "tpch-answers": answers,
    "tpch-speed": speed,
}


def run(cluster: Cluster, report: Report, options: Options) -> None:
    for name in [name for name in MEASURES if name in (options.measures or MEASURES)]:
        with report.attempt(name):
            MEASURES[name](cluster, report, options.rounds or ROUNDS)
