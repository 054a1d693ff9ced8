"""Memory, cancellation and progress of b3tree builds and scans, and CLUSTER."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from backend_memory import MEGABYTE, peak_growth
from scans import index_nodes, steer

from harness import wait_until
from harness.plans import require_index


@pytest.mark.parametrize(
    ("key", "rows"),
    [("hashint8(i)::int8", 600_000), ('repeat(md5(i::text), 3) COLLATE "C"', 150_000)],
    ids=["words", "strings"],
)
def test_a_build_holds_to_maintenance_work_mem(db, connect, key, rows):
    db.execute(f"CREATE UNLOGGED TABLE t AS SELECT {key} AS k FROM generate_series(1, {rows}) i")

    def growth_in_build(limit):
        builder = connect()
        builder.execute(f"DROP INDEX IF EXISTS t_k; SET maintenance_work_mem = '{limit}'")
        builder.execute("SET max_parallel_maintenance_workers = 0")
        return peak_growth(builder, "CREATE INDEX t_k ON t USING b3tree (k)")[1]

    # Shows that the keys would not fit. On a busy machine the samples can miss a peak.
    wait_until(lambda: growth_in_build("1GB") > 10 * MEGABYTE, "a large build to show its size")
    assert growth_in_build("1MB") < 3 * MEGABYTE
    db.execute("SELECT pmaccel_check('t_k')")


@pytest.mark.parametrize(
    "key",
    ["i * 7919::int8 % 262139", "i * 7919::int8 % 65521", "i * 7919::int8 % 200003", "i % 100"],
    ids=["distinct", "repeated", "with_empty_buckets", "few"],
)
def test_a_build_sorts_many_scattered_keys(db, key):
    db.execute(f"""
        CREATE UNLOGGED TABLE t AS SELECT {key} AS k FROM generate_series(1, 200000) i;
        CREATE INDEX t_k ON t USING b3tree (k);
        SET enable_seqscan = off; SET enable_sort = off;
    """)
    query = "SELECT k, ctid FROM t WHERE k >= 0 ORDER BY k"
    require_index(db, query, "t_k")
    same = f"SELECT ARRAY(SELECT t FROM ({query}) t) = ARRAY(SELECT (k, ctid) FROM t ORDER BY 1)"
    assert db.execute(same).fetchone() == (True,)


def test_a_build_finds_a_duplicate_in_distant_runs(db):
    db.execute("""
        SET maintenance_work_mem = '1MB';
        CREATE TABLE t AS SELECT i % 99999 AS k FROM generate_series(1, 100000) i;
    """)
    with pytest.raises(psycopg.errors.UniqueViolation, match=r"\(k\)=\(1\) is duplicated"):
        db.execute("CREATE UNIQUE INDEX ON t USING b3tree (k)")


@pytest.mark.parametrize(
    ("key", "condition"),
    [
        ("i", "k = j % 1000 + 1"),
        ("i::numeric", "k = ANY (ARRAY[j % 1000 + 1, -1]::numeric[])"),
        ("i || 'x'", "k LIKE j % 1000 + 1 || 'x%'"),
    ],
    ids=["word", "array", "pattern"],
)
def test_memory_stays_flat_over_rescans(db, key, condition):
    rescans = 200_000
    opclass = "text_pattern_ops" if "LIKE" in condition else ""
    db.execute(f"""
        CREATE TABLE t AS SELECT {key} AS k FROM generate_series(1, 1000) i;
        CREATE INDEX t_k ON t USING b3tree (k {opclass});
    """)
    steer(db, "Index Scan", "nestloop")
    query = f"""
        SELECT count(*) FROM (SELECT generate_series(1, {rescans}) AS j) probes,
        LATERAL (SELECT FROM t WHERE {condition} OFFSET 0) found
    """
    assert "Index Cond" in index_nodes(db, query, "t_k")[0]
    result, growth = peak_growth(db, query)
    assert result.fetchone() == (rescans,)
    assert growth < 2 * MEGABYTE


def test_memory_stays_flat_over_many_ranges_of_one_scan(db):
    db.execute("""
        CREATE TABLE t AS SELECT 1::numeric AS a, i AS b FROM generate_series(1, 30000) i;
        CREATE INDEX t_k ON t USING b3tree (a, b);
        ANALYZE t;
    """)
    steer(db, "Bitmap Index Scan")
    values = "ARRAY(SELECT generate_series(1, 500))"
    query = f"SELECT count(*) FROM t WHERE a = ANY ({values}::numeric[]) AND b = ANY ({values})"
    assert index_nodes(db, query, "t_k")[0]["Index Cond"].count("ANY") == 2
    result, growth = peak_growth(db, query)
    assert result.fetchone() == (500,)
    assert growth < 2 * MEGABYTE


def test_a_build_shows_its_progress_and_can_be_cancelled(db, connect):
    rows = 20000
    db.execute(f"""
        CREATE TABLE t AS SELECT generate_series(1, {rows}) AS n;

        -- Stops a build when it has read half of the rows.
        CREATE FUNCTION gated(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            IF n = {rows // 2} THEN PERFORM pg_advisory_xact_lock(1); END IF;
            RETURN n;
        END $$;

        -- Stops it again in its check for duplicates, when it has written half of them.
        CREATE FUNCTION gated_order(a int, b int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            IF a = {rows // 2} AND pg_stat_clear_snapshot() IS NOT NULL AND (
                SELECT tuples_done > 0 FROM pg_stat_progress_create_index
                WHERE pid = pg_backend_pid())
            THEN PERFORM pg_advisory_xact_lock(2); END IF;
            RETURN btint4cmp(a, b);
        END $$;
        CREATE OPERATOR CLASS gated_ops FOR TYPE int USING b3tree
        AS OPERATOR 3 =, FUNCTION 1 gated_order(int, int);
    """)
    builder = connect()
    progress = f"""
        SELECT phase, blocks_done / blocks_total::float8, tuples_done, tuples_total
        FROM pg_stat_progress_create_index JOIN pg_locks USING (pid)
        WHERE pid = {builder.info.backend_pid} AND NOT granted AND objid = %s
    """

    def progress_at_gate(gate):
        return wait_until(lambda: db.execute(progress, [gate]).fetchone(), "the build to stop")

    db.execute("SELECT pg_advisory_lock(1), pg_advisory_lock(2)")
    with ThreadPoolExecutor(1) as thread:
        statement = "CREATE UNIQUE INDEX t_n ON t USING b3tree (gated(n) gated_ops)"
        build = thread.submit(builder.execute, statement)
        try:
            phase, share_read, *_ = progress_at_gate(1)
            assert phase == "building index: scanning table"
            assert 0 < share_read < 1
            db.execute("SELECT pg_advisory_unlock(1)")
            phase, _, written, total = progress_at_gate(2)
            assert (phase, total) == ("building index: writing pool", rows)
            assert rows / 4 < written <= rows / 2
        finally:
            builder.cancel()
        with pytest.raises(psycopg.errors.QueryCanceled):
            build.result()
    builder.execute("CREATE INDEX t_n ON t USING b3tree (n)")
    builder.execute("SELECT pmaccel_check('t_n')")


def create_shuffled(db):
    db.execute("""
        CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT i AS id, nullif(hashint4(i) % 100, 0) AS k FROM generate_series(1, 5000) i;
        CREATE INDEX t_k ON t USING b3tree (k DESC, id);
    """)
    steer(db, "Seq Scan")


def test_cluster_orders_the_table_and_keeps_what_old_snapshots_need(db, connect):
    create_shuffled(db)
    in_order = "SELECT * FROM t ORDER BY k DESC, id"
    before = db.execute(in_order).fetchall()
    latecomer = connect()
    latecomer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("DELETE FROM t WHERE id % 7 = 0; UPDATE t SET k = k + 1 WHERE id % 7 = 1")
    db.execute("UPDATE t SET k = k WHERE id % 7 = 2")
    after = db.execute(in_order).fetchall()

    db.execute("CLUSTER t USING t_k")
    db.execute("SELECT pmaccel_check('t_k')")
    assert db.execute("SELECT * FROM t ORDER BY ctid").fetchall() == after
    assert latecomer.execute(in_order).fetchall() == before


def test_cluster_refuses_an_index_that_lacks_rows(db):
    create_shuffled(db)
    mark_ready = "UPDATE pg_index SET indisready = %s WHERE indexrelid = 't_k'::regclass"
    db.execute(mark_ready, [False])
    db.execute("INSERT INTO t VALUES (0, 0)")
    db.execute(mark_ready, [True])

    with pytest.raises(psycopg.errors.IndexCorrupted, match="no entry for row"):
        db.execute("CLUSTER t USING t_k")
    db.execute("REINDEX INDEX t_k")
    db.execute("CLUSTER t USING t_k")
    assert db.execute("SELECT count(*) FROM t").fetchone() == (5001,)
