"""Workload A's load, and the sizes of its indexes."""

from collections.abc import Sequence
from functools import partial

from bench.application.data import INDEXES, OTHER_STATUSES, TABLES, USUAL_STATUS
from bench.application.servers import Contest, Side
from bench.method import timed
from bench.report import Report
from bench.results import SideCosts

LOAD_PARTS = 5
TURNOVER_STEPS = 10
SUMMARY = "SELECT tenant, count(*), sum(id) FROM orders WHERE tenant > 100 GROUP BY 1 ORDER BY 1"


def _report_sizes(contest: Contest, report: Report, name: str, indexes: Sequence[str]) -> None:
    sizes = {side: side.sizes(indexes) for side in contest.sides}
    report.sizes(f"{name}: pools", *contest.series({s: sizes[s][:1] for s in sizes}))
    report.sizes(f"{name}: pools and logs", *contest.series({s: [sum(sizes[s])] for s in sizes}))


def _report_each_index(contest: Contest, report: Report, name: str) -> None:
    peer, ours = contest.sides
    for index in INDEXES:
        pool, log = ours.sizes([index])
        sizes = {peer.method: peer.sizes([index])[0], "pool": pool, "log": log}
        report.costs(SideCosts(name, index, {**sizes}))


def fresh_sizes(contest: Contest, report: Report) -> None:
    contest.need_tables()
    _report_sizes(contest, report, "fresh", list(INDEXES))
    _report_each_index(contest, report, "fresh")


def load(contest: Contest, report: Report) -> None:
    """The sides take turns at parts of the rows, and each side's times are added up."""
    contest.need_tables(will_change=True)
    peer, _ = contest.sides
    part_rows = contest.rows // LOAD_PARTS
    paths = [peer.cluster.directory / f"orders-{part}.txt" for part in range(LOAD_PARTS)]
    for part, path in enumerate(paths):
        first = contest.rows + part * part_rows + 1
        peer.execute(f"COPY ({contest.data.orders(first, first + part_rows - 1)}) TO '{path}'")
    peer.write_everything_out()
    seconds = dict.fromkeys(contest.sides, 0.0)
    wal_before = {side: side.wal_position() for side in contest.sides}
    with peer.connect() as theirs, contest.sides[1].connect() as ours:
        for path in paths:
            for side, connection in zip(contest.sides, (theirs, ours), strict=True):
                seconds[side] += timed(partial(connection.execute, f"COPY orders FROM '{path}'"))[0]
            path.unlink()
    wal = {side: [side.wal_position() - wal_before[side]] for side in contest.sides}
    contest.require_same_answer(SUMMARY)
    contest.sides[1].check_indexes()
    report.times("load", *contest.series({side: [seconds[side]] for side in seconds}))
    report.sizes("load: WAL", *contest.series(wal))


def turnover(contest: Contest, report: Report) -> None:
    """Step by step, the oldest rows are deleted and vacuumed, and as many new ones come."""
    contest.need_tables(will_change=True)
    data, step_rows = contest.data, contest.rows // TURNOVER_STEPS
    vacuum = f"VACUUM (INDEX_CLEANUP ON) {', '.join(TABLES)}"
    statements = []
    for gone in range(step_rows, contest.rows + 1, step_rows):
        first, last = contest.rows + gone - step_rows + 1, contest.rows + gone
        statements += [
            f"DELETE FROM orders WHERE id <= {gone}",
            f"DELETE FROM events WHERE id <= {gone}",
            "DELETE FROM jobs WHERE state = 'queued'",
            vacuum,
            f"INSERT INTO orders {data.orders(first, last)}",
            f"INSERT INTO events {data.events(first, last)}",
            f"INSERT INTO jobs SELECT * FROM ({data.jobs(last)}) j (id, o, state)"
            " WHERE state = 'queued'",
        ]
    contest.prepare(lambda _: [*statements, vacuum])
    contest.require_same_answer(SUMMARY)
    contest.sides[1].check_indexes()
    _report_sizes(contest, report, "after a turnover", list(INDEXES))
    _report_each_index(contest, report, "after a turnover")


def repeated_keys(contest: Contest, report: Report) -> None:
    data, statuses = contest.data, [USUAL_STATUS, *OTHER_STATUSES]
    columns = {"status": "a status of five values", "email": "emails that repeat five times"}

    def statements(side: Side) -> list[str]:
        return [
            f"CREATE TABLE repeats AS SELECT {data.email_sql(f'i % {data.customers}')} AS email,"
            f" (ARRAY{statuses})[1 + {data.draw_sql(3, len(statuses))}] AS status"
            f" FROM generate_series(1, {contest.rows}) i",
            *(f"CREATE INDEX repeats_{c} ON repeats USING {side.method} ({c})" for c in columns),
        ]

    contest.prepare(statements)
    for column, name in columns.items():
        _report_sizes(contest, report, name, [f"repeats_{column}"])
    contest.prepare(lambda _: ["DROP TABLE repeats"])
