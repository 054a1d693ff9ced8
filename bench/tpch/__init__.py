"""TPC-H: the same answers under pmaccel.cbt = force, no slower query under auto, and b3tree."""

from collections.abc import Callable, Mapping
from functools import partial
from statistics import median

from bench.group_plans import NODE, OURS, STOCK, open_session, require_in_plan
from bench.method import Agreement, Options, Rows, require_equal, take_turns, timed_query
from bench.report import Report
from bench.tpch import data, foreign_keys
from harness import Cluster, Connection
from harness.plans import plan_text

__all__ = ["MEASURES", "run"]

ANSWERS_SCALE = 0.1
SPEED_SCALE = 1
# Of lineitem, the largest table.
ROWS_PER_SCALE = 6_000_000
WORK_MEMS = ("4MB", "64MB")
# Where grouping is a small part of a query, the sides are close.
ROUNDS = 7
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


def _scale(usual: float, options: Options) -> float:
    return max(round(options.rows / ROWS_PER_SCALE, 2), 0.01) if options.rows else usual


def answers(cluster: Cluster, report: Report, options: Options) -> None:
    scale = _scale(ANSWERS_SCALE, options)
    tables = _tables(cluster, scale)
    with (
        open_session(cluster, tables, STOCK) as stock,
        open_session(cluster, tables, {"pmaccel.cbt": "force"}) as forced,
    ):
        compare_answers(stock, forced)
    report.fact(f"Under force, at scale {scale}", "all queries give the stock answers")


def _race(query: str, sessions: Mapping[str, Connection], rounds: int) -> dict[str, list[float]]:
    agreement = Agreement()

    def turn(side: str) -> float:
        seconds, rows = timed_query(sessions[side], query)
        agreement.check(_in_any_order(rows), side)
        return seconds

    return take_turns({side: partial(turn, side) for side in sessions}, rounds)


def _time_queries(
    report: Report, work_mem: str, sessions: Mapping[str, Connection], rounds: int
) -> None:
    """Where both sides have the same plan, only planning can differ."""
    same_plan = []
    planning = dict.fromkeys(sessions, 0.0)
    for number, query in data.queries().items():
        if len({plan_text(session, query) for session in sessions.values()}) == 1:
            same_plan.append(str(number))
            explain = f"EXPLAIN (COSTS OFF) {query}"
            for side, samples in _race(explain, sessions, PLANNING_TURNS).items():
                planning[side] += median(samples)
        else:
            stock, ours = _race(query, sessions, rounds).items()
            plan = "CBT" if NODE in plan_text(sessions["auto"], query) else "a stock plan"
            report.times(f"query {number}, {work_mem}", stock, (plan, ours[1]))
    if same_plan:
        stock, ours = ((side, [seconds]) for side, seconds in planning.items())
        report.times(f"planning the other {len(same_plan)}, {work_mem}", stock, ours)
        report.fact(f"Queries that keep the stock plan at {work_mem}", ", ".join(same_plan))


def speed(cluster: Cluster, report: Report, options: Options) -> None:
    scale = _scale(SPEED_SCALE, options)
    tables = _tables(cluster, scale)
    report.heading(f"TPC-H at scale {scale}")
    for work_mem in WORK_MEMS:
        with (
            open_session(cluster, tables, STOCK, {"work_mem": work_mem}) as stock,
            open_session(cluster, tables, OURS, {"work_mem": work_mem}) as ours,
        ):
            sessions = {"stock": stock, "auto": ours}
            _time_queries(report, work_mem, sessions, options.rounds or ROUNDS)


def keys(cluster: Cluster, report: Report, options: Options) -> None:
    scale = _scale(SPEED_SCALE, options)
    tables = _tables(cluster, scale)
    report.heading(f"TPC-H at scale {scale}, with its foreign keys indexed")
    with open_session(cluster, tables, STOCK) as session:
        foreign_keys.compare(session, report, options.rounds, _in_any_order)


MEASURES: dict[str, Callable[[Cluster, Report, Options], None]] = {
    "tpch-answers": answers,
    "tpch-speed": speed,
    # It adds indexes, so it comes last.
    "tpch-keys": keys,
}


def run(cluster: Cluster, report: Report, options: Options) -> None:
    for name, measure in options.chosen(MEASURES).items():
        with report.attempt(name):
            measure(cluster, report, options)
