"""Builds with parallel workers. Each test holds however many start, and whatever rows they get."""

import psycopg
import pytest
from pool_files import pool_path
from servers import (
    CLOSE_GATE,
    GATE,
    GATE_FUNCTION,
    OPEN_GATE,
    await_waiter,
    crash,
    in_background,
    start_server,
)
from subjects import METHODS, SUBJECTS, Table, expect_opened_by, scalar

from harness.plans import require_index

# Enough for fbrtree and sstree to hand parts of their trees to workers.
ROWS = 24000
BY_NAME = {subject.name: subject for subject in SUBJECTS}


def allow_workers(db, table, workers=2):
    db.execute(f"ALTER TABLE {table} SET (parallel_workers = {workers})")
    db.execute(f"SET max_parallel_maintenance_workers = {workers}")


def build(db, statement):
    """Returns how many workers the build asked for."""
    notices = []

    def note(notice):
        notices.append(notice.message_primary)

    db.add_notice_handler(note)
    db.execute("SET client_min_messages = debug1")
    try:
        db.execute(statement)
    finally:
        db.remove_notice_handler(note)
        db.execute("RESET client_min_messages")
    return sum(int(text.split()[3]) for text in notices if text.startswith("pmaccel asked for"))


def make_table(db, subject, rows=ROWS, workers=2, **options):
    table = Table(subject, f"t_{subject.name}", **options).create(db, rows, indexed=False)
    allow_workers(db, table.name, workers)
    return table


def expect_whole(db, table):
    table.verify(db)
    counted = scalar(db, f"SELECT reltuples FROM pg_class WHERE relname = '{table.index}'")
    assert counted == scalar(db, f"SELECT count(*) FROM {table.name}")


@pytest.mark.parametrize("subject", SUBJECTS, ids=lambda subject: subject.name)
def test_a_parallel_build_fills_the_pool_and_the_log(db, subject):
    table = make_table(db, subject)
    db.execute(f"SET parallel_leader_participation = {subject in METHODS}")
    assert build(db, table.sql("{create_index}")) == 2
    expect_whole(db, table)
    pool_path(db, table).unlink()
    table.ensure_ready(db)
    expect_opened_by(db, [table], "rebuild")


@pytest.mark.parametrize("subject", METHODS, ids=lambda subject: subject.method)
def test_a_concurrent_build_beside_a_writer(db, connect, subject):
    db.execute(f"{GATE_FUNCTION}; {CLOSE_GATE}")
    table = make_table(db, subject, predicate=GATE)
    builder = connect()
    builder.execute("SET max_parallel_maintenance_workers = 2")
    building = in_background(build, builder, table.sql("{concurrently}"))
    await_waiter(db, "advisory")
    table.churn(db)
    db.execute(OPEN_GATE)
    assert building.result() == 2
    table.verify(db)


@pytest.mark.parametrize("subject", METHODS, ids=lambda subject: subject.method)
def test_a_build_within_little_memory(db, subject):
    table = make_table(db, subject, 3 * ROWS, workers=3)
    db.execute("SET maintenance_work_mem = '2MB'; SET parallel_leader_participation = off")
    assert build(db, table.sql("{create_index}")) == 3
    db.execute("RESET maintenance_work_mem")
    expect_whole(db, table)


def test_a_build_for_which_no_worker_starts(db):
    db.execute("SET max_parallel_workers = 0; SET parallel_leader_participation = off")
    for subject in METHODS:
        table = make_table(db, subject, 2000)
        assert build(db, table.sql("{create_index}")) == 2
        expect_whole(db, table)


def test_builds_that_get_no_workers(db):
    db.execute("""CREATE FUNCTION unsafe(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN k; END';
        CREATE FUNCTION unsafe_order(a int, b int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN btint4cmp(a, b); EXCEPTION WHEN division_by_zero THEN RETURN 0; END';
        CREATE OPERATOR CLASS unsafe_ops FOR TYPE int USING b3tree
        AS OPERATOR 3 =, FUNCTION 1 unsafe_order(int, int);
        CREATE TABLE t AS SELECT generate_series(1, 100) k; CREATE TEMP TABLE own AS TABLE t""")
    assert build(db, "CREATE INDEX ON t USING b3tree (k)") == 0
    for table in ("t", "own"):
        allow_workers(db, table)
    assert build(db, "CREATE INDEX ON own USING b3tree (k)") == 0
    assert build(db, "CREATE INDEX ON t USING b3tree (unsafe(k))") == 0
    assert build(db, "CREATE INDEX ON t USING b3tree (k unsafe_ops)") == 0
    assert build(db, "REINDEX TABLE t") == 2
    assert build(db, "TRUNCATE t") == 0


@pytest.mark.parametrize(
    ("dimensions", "rank"), [(6, 6), (200, 4), (300, 4)], ids=["plain", "projected", "in place"]
)
def test_branches_of_every_form_of_sstree(db, dimensions, rank):
    """One row in eight is a copy of one of 30 vectors."""
    db.execute(f"""CREATE TABLE t AS SELECT n, ARRAY(
            SELECT (sin(seed * (1 + d % {rank})) * (1 + d / {rank}))::real
            FROM generate_series(1, {dimensions}) d) AS e
        FROM generate_series(1, 9600) n,
            LATERAL (SELECT CASE WHEN n % 8 = 0 THEN n % 240 ELSE n END) s (seed)""")
    allow_workers(db, "t")
    assert build(db, "CREATE INDEX t_e ON t USING sstree (e)") == 2
    db.execute("SELECT pmaccel_check('t_e')")
    for row in (8, 9):
        target = scalar(db, f"SELECT e::text FROM t WHERE n = {row}")
        query = f"SELECT e <-> '{target}' FROM t ORDER BY 1 LIMIT 60"
        db.execute("SET enable_indexscan = off; RESET enable_seqscan")
        expected = db.execute(query).fetchall()
        db.execute("RESET enable_indexscan; SET enable_seqscan = off")
        require_index(db, query, "t_e")
        assert db.execute(query).fetchall() == expected


def test_the_builders_own_changes_and_broken_chains(db):
    table = make_table(db, BY_NAME["bigint"], 2000)
    db.execute("SET parallel_leader_participation = off")
    with db.transaction():
        table.churn(db)
        assert build(db, table.sql("{create_index}")) == 2
        assert scalar(
            db,
            "SELECT bool_and(indcheckxmin) FROM pg_index WHERE indexrelid = %s::regclass",
            [table.index],
        )
    table.run(db, "SELECT pmaccel_check('{index}')")


@pytest.mark.parametrize(
    ("definition", "error"),
    [
        ("UNIQUE INDEX ON t USING b3tree (least(k, 19999))", psycopg.errors.UniqueViolation),
        ("UNIQUE INDEX ON t USING cceh (least(k, 19999))", psycopg.errors.UniqueViolation),
        ("INDEX ON t USING b3tree ((1 / (k - 15000)))", psycopg.errors.DivisionByZero),
        ("INDEX ON t USING fbrtree (point(1 / (k - 15000), k))", psycopg.errors.DivisionByZero),
    ],
)
def test_an_error_in_any_process_ends_the_build(db, definition, error):
    db.execute("CREATE TABLE t AS SELECT generate_series(1, 20000) k")
    allow_workers(db, "t")
    db.execute("SET parallel_leader_participation = off")
    with pytest.raises(error):
        db.execute(f"CREATE {definition}")
    assert build(db, "CREATE INDEX t_k ON t USING b3tree (k)") == 2
    db.execute("SELECT pmaccel_check('t_k')")


def test_a_build_whose_process_is_cancelled_or_ended(db, connect):
    """The process at the gate is a worker if one has started, and else the leader."""
    db.execute(f"{GATE_FUNCTION}; {CLOSE_GATE}")
    table = make_table(db, BY_NAME["text"], 2000, predicate=GATE)
    for signal, error in [("cancel", "QueryCanceled"), ("terminate", "AdminShutdown")]:
        builder = connect()
        builder.execute("SET parallel_leader_participation = off")
        building = in_background(table.run, builder, "{create_index}")
        db.execute(f"SELECT pg_{signal}_backend({await_waiter(db, 'advisory')})")
        assert type(building.exception()).__name__ == error
    db.execute(OPEN_GATE)
    table.run(db, "{create_index}")
    table.verify(db)


def test_a_workers_log_survives_a_crash_without_wal(make_cluster):
    settings = {"wal_level": "minimal", "max_wal_senders": 0, "wal_skip_threshold": 0}
    cluster, db = start_server(make_cluster, settings)
    table = make_table(db, BY_NAME["uuid"])
    assert build(db, table.sql("{create_index}")) == 2
    db = crash(cluster)
    pool_path(db, table).unlink(missing_ok=True)
    table.ensure_ready(db)
    table.verify(db)
