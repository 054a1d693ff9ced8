"""Kinds of statement for which btree has special provisions, each measured by itself."""

import contextlib
import random
import re
from functools import partial

from bench.application.data import OTHER_STATUSES, QUEUED_JOBS, USUAL_STATUS, moment_sql
from bench.application.servers import Contest, Side
from bench.method import DATABASE, Agreement, take_turns, timed, timed_query
from bench.report import Report
from harness import HarnessError

ROUNDS = 7
# A turn repeats its query until the slower side needs about this long.
TURN_SECONDS = 0.1
MOST_REPEATS = 5000
# PL/pgSQL plans a statement anew for its first five executions.
WARMING_REPEATS = 6
PAGE_ROWS = 20
SKIP_RANGE_ROWS = 100
LIST_LENGTH = 200
LIST_COLUMN_VALUES = 1000
QUEUE_ROUNDS = 5
QUEUE_JOBS = 20_000
SERIALIZABLE_CLIENTS = 8
SERIALIZABLE_TRANSACTIONS = 8000


def _measure_query(contest: Contest, report: Report, name: str, query: str) -> None:
    """The query gives one number. It may use "n", which is another order's id each time."""
    function = f"""
        CREATE FUNCTION pg_temp.repeat(times int) RETURNS numeric LANGUAGE plpgsql AS $$
        DECLARE n bigint; answer numeric; total numeric := 0;
        BEGIN
            FOR i IN 1 .. times LOOP
                n := 1 + {contest.data.draw_sql(7, contest.rows)};
                {query} INTO answer;
                total := total + coalesce(answer, 0);
            END LOOP;
            RETURN total;
        END $$"""
    with contextlib.ExitStack() as stack:
        connections = {side: stack.enter_context(side.connect()) for side in contest.sides}
        slowest = 0.0
        for connection in connections.values():
            connection.execute(function)
            seconds, _ = timed_query(connection, f"SELECT pg_temp.repeat({WARMING_REPEATS})")
            slowest = max(slowest, seconds / WARMING_REPEATS)
        repeats = max(1, min(int(TURN_SECONDS / slowest), MOST_REPEATS))
        agreement = Agreement()

        def turn(side: Side) -> float:
            call = f"SELECT pg_temp.repeat({repeats})"
            return agreement.time(connections[side], call, side.method) / repeats

        turns = {side: partial(turn, side) for side in contest.sides}
        report.times(name, *contest.series(take_turns(turns, contest.rounds or ROUNDS)))


def paging(contest: Contest, report: Report) -> None:
    contest.need_tables()
    query = (
        "SELECT sum(page.total) FROM (SELECT o.total FROM orders o WHERE tenant = 1"
        f" AND (created_at, id) < ({moment_sql('n')}, n)"
        f" ORDER BY created_at DESC, id DESC LIMIT {PAGE_ROWS}) page"
    )
    _measure_query(contest, report, "a page by row comparison", query)


def skip(contest: Contest, report: Report) -> None:
    contest.need_tables()
    first, last = moment_sql("n"), moment_sql(f"n + {SKIP_RANGE_ROWS - 1}")
    query = f"SELECT sum(o.total) FROM orders o WHERE created_at BETWEEN {first} AND {last}"
    _measure_query(contest, report, "a range on the second column", query)


def count(contest: Contest, report: Report) -> None:
    contest.need_tables()
    for name, status in (("a rare", OTHER_STATUSES[0]), ("the usual", USUAL_STATUS)):
        query = f"SELECT count(*) FROM orders WHERE status = '{status}'"
        _measure_query(contest, report, f"count {name} status", query)


def lists(contest: Contest, report: Report) -> None:
    data, draws = contest.data, random.Random(contest.data.seed)
    columns = ", ".join(data.draw_sql(10 + column, LIST_COLUMN_VALUES) for column in range(3))
    contest.prepare(
        lambda side: [
            "CREATE TABLE triples (a int, b int, c int, v int)",
            f"INSERT INTO triples SELECT {columns}, i FROM generate_series(1, {contest.rows}) i",
            "VACUUM (FREEZE, ANALYZE) triples",
            f"CREATE INDEX ON triples USING {side.method} (a, b, c)",
        ]
    )
    conditions = (
        f"{column} = ANY (ARRAY{draws.sample(range(LIST_COLUMN_VALUES), LIST_LENGTH)})"
        for column in "abc"
    )
    query = f"SELECT sum(v) FROM triples WHERE {' AND '.join(conditions)}"
    _measure_query(contest, report, "lists on three columns", query)
    contest.prepare(lambda _: ["DROP TABLE triples"])


def queue(contest: Contest, report: Report) -> None:
    """The commits do not wait for the disk, which would hide all else."""
    contest.need_tables(will_change=True)
    rounds = contest.rounds or QUEUE_ROUNDS
    jobs = max(1, contest.scaled(QUEUE_JOBS) // rounds)
    loop = f"""
        DO $$ DECLARE newest bigint := (SELECT max(id) FROM jobs);
        BEGIN
            FOR n IN newest + 1 .. newest + {jobs} LOOP
                INSERT INTO jobs VALUES (n, n, 'queued', {moment_sql("n")});
                COMMIT;
                UPDATE jobs SET state = 'done' WHERE id = (SELECT id FROM jobs
                    WHERE state = 'queued' ORDER BY run_at LIMIT 1 FOR UPDATE SKIP LOCKED);
                COMMIT;
            END LOOP;
        END $$"""
    with contextlib.ExitStack() as stack:
        connections = {side: stack.enter_context(side.connect()) for side in contest.sides}
        for connection in connections.values():
            connection.execute("SET synchronous_commit = off")

        def turn(side: Side) -> float:
            return timed(lambda: connections[side].execute(loop))[0] / jobs

        samples = take_turns({side: partial(turn, side) for side in contest.sides}, rounds)
    contest.require_same_answer(
        f"SELECT id FROM jobs WHERE state = 'queued' ORDER BY run_at LIMIT {2 * QUEUED_JOBS}"
    )
    report.times("queue a job and take one", *contest.series(samples))


def _abort_rate(contest: Contest, side: Side) -> float:
    each = max(1, contest.scaled(SERIALIZABLE_TRANSACTIONS) // SERIALIZABLE_CLIENTS)
    output = side.cluster.run(
        "pgbench",
        *("--no-vacuum", "--protocol=prepared", "--file=-", f"--random-seed={contest.data.seed}"),
        *(f"--client={SERIALIZABLE_CLIENTS}", f"--transactions={each}"),
        input=f"\\set k random(0, {10**12})\nBEGIN ISOLATION LEVEL SERIALIZABLE;\n"
        "SELECT count(*) FROM claims WHERE k = :k;\nINSERT INTO claims VALUES (:k);\nCOMMIT;\n",
        env=side.cluster.environment(DATABASE),
    ).stdout
    failed = re.search(r"^number of failed transactions: (\d+)", output, re.MULTILINE)
    if failed is None:
        raise HarnessError(f"pgbench gave no count of failures:\n{output}")
    return int(failed[1]) / (each * SERIALIZABLE_CLIENTS)


def serializable(contest: Contest, report: Report) -> None:
    contest.prepare(
        lambda side: [
            f"CREATE TABLE claims AS SELECT {contest.data.draw_sql(8, 10**12)} AS k"
            f" FROM generate_series(1, {contest.rows}) i",
            "VACUUM (FREEZE, ANALYZE) claims",
            f"CREATE INDEX ON claims USING {side.method} (k)",
        ]
    )
    rates = (f"{side.method} {_abort_rate(contest, side):.2%}" for side in contest.sides)
    report.fact("SERIALIZABLE transactions that abort", ", ".join(rates))
    contest.prepare(lambda _: ["DROP TABLE claims"])
