"""Long work on a pool gets done, whatever cancels the statements that need it."""

import psycopg
import pytest
from pool_files import pool_path, sstree_sizes
from servers import (
    CLOSE_GATE,
    GATE_FUNCTION,
    NO_WORKERS,
    OPEN_GATE,
    await_waiter,
    crash,
    create_gated,
    in_background,
    rebuild_reasons,
    start_again,
    start_server,
)
from subjects import SUBJECTS, create_tables, expect_opened_by, scalar

from harness import wait_until
from harness.plans import require_index

# The launcher takes the only slot.
NO_SPARE_WORKER = NO_WORKERS | {"max_worker_processes": 1}
UNIQUE = [subject for subject in SUBJECTS if subject.unique]
INSERT_BUDGET = 256 << 10


def lose_pool(db, table):
    pool_path(db, table).unlink()


def kind_of(db, pid):
    return scalar(db, "SELECT backend_type FROM pg_stat_activity WHERE pid = %s", [pid])


@pytest.mark.parametrize("need", ["rebuild", "recovery"])
def test_a_writer_that_times_out_leaves_the_work_to_a_worker(make_cluster, need):
    cluster, db = start_server(make_cluster, {"max_prepared_transactions": 1})
    tables = [create_gated(db, f"gated_{number}") for number in range(3)]
    paths = [pool_path(db, table) for table in tables]

    # A prepared transaction keeps the gate closed from the moment that the server starts again.
    db.execute("BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'gate'")
    cluster.kill_postmaster()
    if need == "rebuild":
        for path in paths:
            path.unlink()
    db = start_again(cluster)

    writer = cluster.connect(options="-c statement_timeout=100")
    for table in tables:
        for _ in range(3):
            with pytest.raises(psycopg.errors.QueryCanceled):
                table.insert(writer, 2001, 2001)
    at_gate = """SELECT array_agg(backend_type) FROM pg_stat_activity
        WHERE wait_event = 'advisory'"""
    wait_until(lambda: scalar(db, at_gate) == ["pmaccel worker"] * len(tables), "a worker for each")
    db.execute("COMMIT PREPARED 'gate'")
    expect_opened_by(db, tables, need)
    assert len(rebuild_reasons(cluster)) == (len(tables) if need == "rebuild" else 0)


@pytest.mark.parametrize("settings", [NO_WORKERS, NO_SPARE_WORKER], ids=["none", "none spare"])
def test_without_workers_a_cancel_undoes_only_one_attempt(make_cluster, settings):
    cluster, db = start_server(make_cluster, settings)
    writer = cluster.connect()
    for table in (create_gated(db, "first"), create_gated(db, "second")):
        lose_pool(db, table)
        db.execute(CLOSE_GATE)
        first = in_background(table.insert, writer, 2001, 2001)
        db.execute("SELECT pg_cancel_backend(%s)", [await_waiter(db, "advisory")])
        assert isinstance(first.exception(), psycopg.errors.QueryCanceled)

        second = in_background(table.insert, writer, 2001, 2001)
        db.execute("SELECT pg_cancel_backend(%s)", [await_waiter(db, "advisory")])
        db.execute(OPEN_GATE)
        assert isinstance(second.exception(), psycopg.errors.QueryCanceled)
        assert table.status(db, "state") == "ready"
        table.insert(writer, 2001, 2001)
        table.verify(db)


def test_without_workers_a_transaction_timeout_undoes_only_one_attempt(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    if cluster.installation.major < 17:
        pytest.skip("transaction_timeout needs PostgreSQL 17")
    table = create_gated(db)
    lose_pool(db, table)
    db.execute(CLOSE_GATE)
    hasty = "-c transaction_timeout=1s"
    with pytest.raises(psycopg.errors.TransactionTimeout):
        table.insert(cluster.connect(options=hasty), 2001, 2001)

    second = in_background(table.insert, cluster.connect(options=hasty), 2001, 2001)
    await_waiter(db, "advisory")
    db.execute(f"SELECT pg_sleep(1); {OPEN_GATE}")
    second.exception()
    assert table.status(db, "state") == "ready"


def test_a_command_that_a_worker_gave_way_to_can_still_be_cancelled(make_cluster):
    cluster, db = start_server(make_cluster)
    table = create_gated(db, rows=9000)
    lose_pool(db, table)
    db.execute(CLOSE_GATE)
    assert table.status(db, "state") == "needs rebuild"
    await_waiter(db, "advisory")
    writer = cluster.connect()
    command = in_background(table.run, writer, "BEGIN; LOCK {table}")
    await_waiter(db, "relation")
    db.execute(f"SELECT pg_sleep(0.02); {OPEN_GATE}")
    command.result()
    assert "putting off work" in cluster.log()

    db.execute(CLOSE_GATE)
    writer.execute("SET statement_timeout = 100")
    with pytest.raises(psycopg.errors.QueryCanceled):
        table.insert(writer, 9001, 9001)


def test_a_writer_whose_locks_keep_the_worker_out_does_the_work(make_cluster):
    cluster, db = start_server(make_cluster)
    for table in create_tables(db, UNIQUE):
        path = pool_path(db, table)
        with cluster.connect() as writer, writer.transaction():
            table.run(writer, "LOCK {table}")
            path.unlink()
            table.insert(writer, 2001, 2001)
        expect_opened_by(db, [table], "rebuild")


def test_a_writer_waits_for_no_other_index(make_cluster):
    cluster, db = start_server(make_cluster)
    slow = create_gated(db)
    [quick] = create_tables(db, UNIQUE[:1], prefix="quick")
    db.execute(CLOSE_GATE)
    lose_pool(db, slow)
    assert slow.status(db, "state") == "needs rebuild"
    assert kind_of(db, await_waiter(db, "advisory")) == "pmaccel worker"
    lose_pool(db, quick)
    quick.insert(cluster.connect(), 2001, 2001)
    expect_opened_by(db, [quick], "rebuild")


def test_commands_cannot_starve_a_worker(make_cluster):
    cluster, db = start_server(make_cluster)
    table = create_gated(db, rows=9000)
    lose_pool(db, table)
    for attempt in range(1, 5):
        db.execute(CLOSE_GATE)
        assert table.status(db, "state") == "needs rebuild"
        await_waiter(db, "advisory")
        command = in_background(table.run, cluster.connect(), "BEGIN; LOCK {table}; COMMIT")
        await_waiter(db, "relation")
        db.execute(f"SELECT pg_sleep(0.02); {OPEN_GATE}")
        command.result()
        assert cluster.log().count("putting off work") == min(attempt, 3)
    assert table.status(db, "state") == "ready"


def test_a_worker_that_a_writer_started_makes_way_for_drop_database(make_cluster):
    cluster, admin = start_server(make_cluster)
    cluster.create_database("doomed")
    with cluster.connect("doomed") as db, cluster.connect("doomed") as writer:
        db.execute(GATE_FUNCTION)
        table = create_gated(db, rows=10)
        db.execute("""CREATE OR REPLACE FUNCTION gate(n bigint) RETURNS boolean IMMUTABLE
            LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1000); RETURN true; END'""")
        lose_pool(db, table)
        insert = in_background(table.insert, writer, 11, 11)
        sleeper = "SELECT min(backend_type) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        assert wait_until(lambda: scalar(admin, sleeper), "the rebuild") == "pmaccel worker"
        writer.cancel()
        assert isinstance(insert.exception(), psycopg.errors.QueryCanceled)
    admin.execute("DROP DATABASE doomed")


# Merges

VECTORS = """CREATE {kind} TABLE t (v real[]) WITH (autovacuum_enabled = off);
    CREATE INDEX t_v ON t USING sstree (v)"""
VECTOR = "(SELECT array_agg(sin(n * i)::real) FROM generate_series(1, 256) i)"
NEAREST = "SELECT v <-> array_fill(0.5::real, '{256}') FROM t ORDER BY 1 LIMIT 20"
ROWS = 3000


def insert_singly(db):
    """One statement for each row, in one round trip."""
    db.execute(f"""DO $$BEGIN FOR n IN 1..{ROWS} LOOP
        INSERT INTO t VALUES ({VECTOR}); END LOOP; END$$""")


def assert_merged_and_right(db):
    sizes = sstree_sizes(db, "t_v")
    assert max(sizes) > sum(sizes) / 2 > INSERT_BUDGET * 4
    db.execute("SET enable_indexscan = off")
    expected = db.execute(NEAREST).fetchall()
    db.execute("RESET enable_indexscan; SET enable_seqscan = off")
    require_index(db, NEAREST, "t_v")
    assert db.execute(NEAREST).fetchall() == expected
    db.execute("SELECT pmaccel_check('t_v')")


@pytest.mark.parametrize("kind", ["", "TEMP"], ids=["permanent", "temporary"])
def test_an_insert_merges_little_and_vacuum_does_the_rest(make_cluster, kind):
    _, db = start_server(make_cluster, NO_WORKERS)
    db.execute(VECTORS.format(kind=kind))
    insert_singly(db)
    assert max(sstree_sizes(db, "t_v")) <= INSERT_BUDGET
    db.execute("VACUUM t")
    assert_merged_and_right(db)


@pytest.mark.parametrize("between", ["nothing", "shutdown", "crash"])
def test_a_worker_makes_the_merges_that_inserts_left(make_cluster, between):
    cluster, db = start_server(make_cluster, {"pmaccel.clean_after": 1})
    db.execute(VECTORS.format(kind=""))
    with db.transaction():
        db.execute("LOCK t")
        insert_singly(db)
        assert max(sstree_sizes(db, "t_v")) <= INSERT_BUDGET
    if between != "nothing":
        db = start_again(cluster) if between == "shutdown" else crash(cluster)
    wait_until(lambda: max(sstree_sizes(db, "t_v")) > ROWS * 1024 / 2, "the merges")
    assert_merged_and_right(db)


def test_a_load_that_no_worker_can_see_merges_its_own_rows(db):
    with db.transaction():
        db.execute(VECTORS.format(kind=""))
        db.execute(f"INSERT INTO t SELECT {VECTOR} FROM generate_series(1, {ROWS}) n")
        assert max(sstree_sizes(db, "t_v")) > INSERT_BUDGET * 4
