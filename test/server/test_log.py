"""What the log holds: after aborts, VACUUM and compaction, and when it is damaged itself."""

import contextlib
from pathlib import Path

import psycopg
import pytest
from pool_files import log_path, overwrite, pool_path
from seeds import seeded_random
from servers import (
    CLOSE_GATE,
    GATE_FUNCTION,
    GATED_ROW,
    NO_WORKERS,
    OPEN_GATE,
    await_waiter,
    crash,
    create_gated,
    in_background,
    start_again,
    start_server,
)
from subjects import METHODS, SUBJECTS, create_tables, expect_opened_by, scalar
from traffic import Traffic, create_busy_tables, read, vacuum, write

from harness import wait_until

BLOCK = 8192


def verify_from_log(db, tables):
    for table in tables:
        pool_path(db, table).unlink()
        table.ensure_ready(db)
    expect_opened_by(db, tables, "rebuild")


def test_a_rebuild_reads_no_table(db):
    db.execute("""CREATE FUNCTION wanted(n bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
        AS $$BEGIN ASSERT NOT EXISTS (SELECT FROM public.ban); RETURN true; END$$;
        CREATE TABLE ban ()""")
    tables = create_tables(db, predicate="wanted(n)")
    db.execute("INSERT INTO ban DEFAULT VALUES")
    for table in tables:
        pool_path(db, table).unlink()
        table.ensure_ready(db)
    db.execute("TRUNCATE ban")
    expect_opened_by(db, tables, "rebuild")


def test_writers_need_no_pool(make_cluster):
    """The database has one worker, which waits at the gate."""
    cluster, db = start_server(make_cluster)
    gated = create_gated(db)
    tables = create_tables(db, [subject for subject in SUBJECTS if not subject.unique])
    db.execute(CLOSE_GATE)
    pool_path(db, gated).unlink()
    assert gated.status(db, "state") == "needs rebuild"
    await_waiter(db, "advisory")
    for table in tables:
        pool_path(db, table).unlink()
        writer = cluster.connect()
        table.churn(writer)
        vacuum(writer, None, table)
        table.churn(writer)
        assert table.status(db, "state") == "needs rebuild"
        assert table.log_status(db, "lag_entries") > 1000
    db.execute(OPEN_GATE)
    expect_opened_by(db, tables, "rebuild")
    assert {table.log_status(db, "lag_entries") for table in tables} == {0}


def test_a_vector_of_another_length_is_refused_without_a_pool(db, connect):
    [table] = create_tables(db, [subject for subject in METHODS if subject.method == "sstree"])
    pool_path(db, table).unlink()
    with pytest.raises(psycopg.errors.DataException, match="does not fit"):
        table.run(connect(), "INSERT INTO {table} VALUES (0, '{{1,2}}')")


def test_pools_that_are_lost_under_traffic(make_cluster, soak):
    cluster, db = start_server(make_cluster)
    tables = create_busy_tables(db)
    chance = seeded_random()
    with Traffic(cluster.connect, chance, tables, [write, write, write, vacuum]):
        for _ in range(2000 if soak else 30):
            table = chance.choice(tables)
            pool_path(db, table).unlink()
            table.ensure_ready(db)
            read(db, chance, table)
    for table in tables:
        table.verify(db)


def test_a_running_statements_entries_reach_a_new_pool(db, connect):
    """They are still in its batch, and a second writer must not take their keys for free."""
    db.execute(GATE_FUNCTION)
    for table in create_tables(db, [subject for subject in SUBJECTS if subject.unique], rows=100):
        db.execute(CLOSE_GATE)
        rows = table.rows(GATED_ROW - 20, GATED_ROW, "gate(n)::int")
        first = in_background(table.run, connect(), f"INSERT INTO {{table}} {rows}")
        await_waiter(db, "advisory")
        pool_path(db, table).unlink()
        second = in_background(table.insert, connect(), GATED_ROW - 1, GATED_ROW - 1)
        await_waiter(db, "transactionid")
        db.execute(OPEN_GATE)
        first.result()
        assert isinstance(second.exception(), psycopg.errors.UniqueViolation)
        table.verify(db)


def test_aborts_of_every_kind(make_cluster):
    cluster, db = start_server(make_cluster, {"max_prepared_transactions": 1})
    tables = create_tables(db)
    for table in tables:
        failing = f"INSERT INTO {table.name} {table.rows(2001, 2900, '1 / (2900 - n)')}"
        with pytest.raises(psycopg.errors.DivisionByZero):
            db.execute(failing)
        vacuum(db, None, table)
        db.execute(f"""DO $$BEGIN {table.insertion(3001, 3010)};
            BEGIN {failing}; EXCEPTION WHEN division_by_zero THEN END;
            {table.insertion(3011, 3020)}; END$$""")
        for first, end in ((4001, "COMMIT"), (5001, "ROLLBACK")):
            db.execute(f"BEGIN; {table.insertion(first, first + 20)}; PREPARE TRANSACTION 'p'")
            db.execute(f"{end} PREPARED 'p'")
        vacuum(db, None, table)
        table.churn(db)
        table.verify(db)
    verify_from_log(crash(cluster), tables)


def test_a_row_that_dies_while_its_statement_runs(db, connect):
    """A speculative insertion is undone, and VACUUM frees its TID before the statement ends."""
    db.execute(f"""{GATE_FUNCTION};
        CREATE FUNCTION second_gate(n bigint) RETURNS bigint VOLATILE LANGUAGE plpgsql AS
            'BEGIN IF n = 701 THEN PERFORM pg_advisory_xact_lock_shared(2); END IF; RETURN n; END';
        CREATE TABLE t (n bigint, k bigint) WITH (autovacuum_enabled = off);
        CREATE INDEX t_index ON t USING b3tree (k) WHERE gate(k); CREATE UNIQUE INDEX ON t (n)""")
    db.execute(f"{CLOSE_GATE}, pg_advisory_lock(2)")
    upsert = """INSERT INTO t SELECT second_gate(n), n FROM generate_series(690, 701) n
        ON CONFLICT DO NOTHING"""
    statement = in_background(connect().execute, upsert)
    await_waiter(db, "advisory")
    db.execute(f"INSERT INTO t VALUES ({GATED_ROW}, -1); {OPEN_GATE}")
    waits = "SELECT count(*) FROM pg_locks WHERE objid = 2 AND NOT granted"
    wait_until(lambda: scalar(db, waits), "the statement to reach its last row")
    db.execute("VACUUM (INDEX_CLEANUP on) t")
    assert scalar(db, "INSERT INTO t VALUES (0, 0) RETURNING ctid") == "(0,11)"
    db.execute("SELECT pg_advisory_unlock(2)")
    statement.result()
    db.execute("SELECT pmaccel_check('t_index')")


def test_one_statement_on_more_indexes_than_there_are_batches(db):
    db.execute(
        "CREATE TABLE t (k int) PARTITION BY HASH (k); CREATE INDEX t_k ON t USING b3tree (k)"
    )
    for part in range(80):
        db.execute(
            f"CREATE TABLE t{part} PARTITION OF t FOR VALUES WITH (MODULUS 80, REMAINDER {part})"
        )
    db.execute("INSERT INTO t SELECT generate_series(1, 20000); SELECT pmaccel_check('t_k')")


@pytest.mark.parametrize("command", ["ALTER INDEX t_k SET TABLESPACE far", "REINDEX INDEX t_k"])
def test_a_command_that_follows_a_copy_in_one_string(make_cluster, command):
    _, db = start_server(make_cluster, {"allow_in_place_tablespaces": True})
    db.execute("CREATE TABLESPACE far LOCATION ''")
    db.execute("CREATE TABLE t (k int); CREATE INDEX t_k ON t USING b3tree (k)")
    db.execute(f"DO $$BEGIN EXECUTE $s$COPY t FROM PROGRAM 'seq 50'; {command}$s$; END$$")
    db.execute("SELECT pmaccel_check('t_k')")


def test_a_key_that_cannot_be_compared_is_refused_without_a_pool(make_cluster):
    cluster, db = start_server(make_cluster)
    gated = create_gated(db)
    db.execute("""CREATE TYPE pair AS (n int, j json); CREATE TABLE t (k pair);
        CREATE INDEX t_k ON t USING b3tree (k record_ops)""")
    db.execute(CLOSE_GATE)
    pool_path(db, gated).unlink()
    assert gated.status(db, "state") == "needs rebuild"
    await_waiter(db, "advisory")
    Path(scalar(db, "SELECT pool_path FROM pmaccel_index_status('t_k')")).unlink()
    with pytest.raises(psycopg.errors.UndefinedFunction, match="comparison function"):
        cluster.connect().execute("INSERT INTO t VALUES ((1, '1')), ((1, '2'))")
    db.execute(f"{OPEN_GATE}; SELECT pmaccel_check('t_k')")


def test_the_longest_entries(db):
    db.execute("""CREATE TABLE t (v real[]); CREATE INDEX t_v ON t USING sstree (v);
        INSERT INTO t SELECT ARRAY(SELECT sin(n * i) FROM generate_series(1, 8192) i)
        FROM generate_series(1, 30) n""")
    db.execute("SELECT pmaccel_check('t_v'); REINDEX INDEX t_v; SELECT pmaccel_check('t_v')")


def test_a_short_key_is_logged_by_how_it_differs_from_the_one_before(db):
    """Keys of all lengths to beyond SHORT_BODY follow each other, in the base and in the tail."""
    rows = """INSERT INTO t SELECT repeat('/', n * 37 % 170) || n % 500, n / 100, n
        FROM generate_series(1, 10000) n"""
    db.execute(f"""CREATE TABLE t (word text, a bigint, b bigint); {rows};
        CREATE INDEX words ON t USING b3tree (word);
        CREATE INDEX pairs ON t USING b3tree (a, b); {rows}""")
    db.execute("SELECT pmaccel_check('words'), pmaccel_check('pairs')")
    # The body of a pair has 24 bytes.
    assert scalar(db, "SELECT pg_relation_size('pairs')") < 20_000 * 16


def test_the_log_stays_near_the_size_of_its_live_entries(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    for table in create_tables(db, METHODS, rows=10_000):
        fresh = table.log_status(db, "log_bytes")
        for _ in range(12):
            db.execute(
                table.rekeying("n % 4 = (SELECT min(n) FROM " + table.name + ") % 4", 10_000)
            )
            vacuum(db, None, table)
            assert table.log_status(db, "log_bytes") < 2.5 * fresh
        assert scalar(db, "SELECT pg_relation_size(%s)", [table.index]) < 4.5 * fresh
        verify_from_log(db, [table])
    assert not cluster.faults()


def test_a_base_is_sorted_again_if_the_order_of_its_keys_has_changed(make_cluster):
    """As by a new version of a collation. The keys' bytes are the same."""
    _, db = start_server(make_cluster)
    table = create_gated(db)
    db.execute("""CREATE OR REPLACE FUNCTION gated_order(a bigint, b bigint) RETURNS int IMMUTABLE
        LANGUAGE plpgsql AS 'BEGIN RETURN btint8cmp(b, a); END'""")
    with pytest.raises(psycopg.errors.IndexCorrupted):
        table.run(db, "SELECT pmaccel_check('{index}')")
    table.run(db, "SELECT pmaccel_check('{index}')")


@pytest.mark.parametrize("damage", ["zeroed", "swapped", "cut short", "metapage"])
def test_a_damaged_log_asks_for_reindex(make_cluster, damage):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    tables = create_tables(db, METHODS, rows=8000)
    paths = [(log_path(cluster, db, table.index), pool_path(db, table)) for table in tables]
    cluster.stop()
    cluster.run("pg_checksums", "--disable", "--no-sync", "-D", cluster.datadir)
    for log, pool in paths:
        data = log.read_bytes()
        if damage == "cut short":
            log.write_bytes(data[: 2 * BLOCK])
        elif damage == "swapped":
            overwrite(log, BLOCK, data[2 * BLOCK : 3 * BLOCK] + data[BLOCK : 2 * BLOCK])
        else:
            overwrite(log, 0 if damage == "metapage" else 2 * BLOCK, bytes(BLOCK))
        pool.unlink()
    db = start_again(cluster)
    for table in tables:
        with pytest.raises(psycopg.DatabaseError, match=r"damaged at block|could not read block"):
            table.ensure_ready(db)
        with contextlib.suppress(psycopg.DatabaseError):
            table.insert(db, 9001, 9100)
        assert table.status(db, "state") != "ready"
        assert scalar(db, f"SELECT count(*) FROM {table.name}") == 8000
        table.run(db, "REINDEX INDEX {index}")
    expect_opened_by(db, tables, "build")
