"""pmaccel_knn() at scale, and where it takes more than one session or server."""

import numpy as np
import psycopg
import pytest
from sstree_support import clusters, create, literal, load

from harness.plans import require_index

ONE_BY_ONE = """
    SELECT q.id + 1, n.* FROM queries q, LATERAL (
        SELECT tableoid, ctid, v <-> q.v AS distance FROM t ORDER BY distance LIMIT {k}) n
    ORDER BY q.id, distance"""
BATCH = """
    SELECT query, tableoid, tid, distance
    FROM pmaccel_knn('t_v', (SELECT array_agg(v ORDER BY id) FROM queries), {k})
    ORDER BY query, rank"""


def fill(db, rows, queries):
    vectors = [literal(v) for v in clusters(np.random.default_rng(1), rows + queries, 8)]
    load(db, vectors[:queries])
    db.execute("CREATE TABLE queries AS TABLE t; TRUNCATE t")
    load(db, vectors[queries:])


def assert_batch_is_right(db, k):
    assert db.execute(BATCH.format(k=k)).fetchall() == db.execute(ONE_BY_ONE.format(k=k)).fetchall()


def test_a_thousand_queries_take_one_pass(db):
    create(db)
    fill(db, 10000, 1000)
    require_index(db, ONE_BY_ONE.format(k=10), "t_v")
    assert_batch_is_right(db, 10)
    scans = "SELECT pg_stat_get_xact_numscans('t_v'::regclass)"
    with db.transaction():
        [(before,)] = db.execute(scans)
        assert db.execute(BATCH.format(k=10)).rowcount == 10000
        assert db.execute(scans).fetchall() == [(before + 1,)]


def test_answers_are_full_when_they_outgrow_work_mem_and_most_rows_are_dead(db):
    create(db)
    fill(db, 20000, 3)
    db.execute("SET work_mem = '64kB'")
    assert_batch_is_right(db, 2**31 - 1)
    db.execute("DELETE FROM t WHERE id % 500 <> 0")
    assert_batch_is_right(db, 7000)
    assert_batch_is_right(db, 10)


def test_the_snapshot_decides_which_rows_count(db, connect):
    create(db)
    fill(db, 1000, 20)
    other = connect()
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    before = db.execute(BATCH.format(k=5)).fetchall()
    other.execute("DELETE FROM t WHERE id % 2 = 0; UPDATE t SET id = -id")
    other.execute("INSERT INTO t TABLE queries")
    assert db.execute(BATCH.format(k=5)).fetchall() == before
    db.execute("COMMIT")
    other.execute("BEGIN; DELETE FROM t; INSERT INTO t TABLE queries")
    assert db.execute(BATCH.format(k=5)).fetchall() != before
    assert_batch_is_right(db, 5)


def test_an_index_built_after_the_snapshot_is_not_believed(db, connect):
    db.execute("CREATE TABLE t (id int, v real[]); INSERT INTO t VALUES (1, '{0}'), (2, '{5}')")
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    other = connect()
    other.execute("UPDATE t SET v = '{9}' WHERE id = 1")
    other.execute("CREATE INDEX t_v ON t USING sstree (v)")
    found = db.execute("SELECT tid, distance FROM pmaccel_knn('t_v', '{{0}}', 1)").fetchall()
    assert found == [("(0,1)", 0)]


def test_serializable_transactions_conflict_over_a_new_neighbour(db, connect):
    create(db)
    load(db, ["{100}"])
    sessions = [db, connect()]
    for session in sessions:
        session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
        session.execute("SELECT pmaccel_knn('t_v', '{{0}}', 1)")
    with pytest.raises(psycopg.errors.SerializationFailure):
        for statement in ("INSERT INTO t VALUES (1, '{0}')", "COMMIT"):
            for session in sessions:
                session.execute(statement)


def test_a_standby_answers_without_its_pools(make_cluster):
    primary = make_cluster().start()
    primary.create_database("d")
    with primary.connect("d") as db:
        create(db)
        fill(db, 300, 5)
        expected = db.execute(BATCH.format(k=3)).fetchall()
    primary.stop()
    standby = make_cluster(initdb=False).adopt(primary.datadir)
    (standby.datadir / "standby.signal").touch()
    with standby.start().connect("d") as db:
        assert db.execute("SELECT pg_is_in_recovery()").fetchall() == [(True,)]
        assert db.execute(BATCH.format(k=3)).fetchall() == expected


def test_a_foreign_partition_is_searched_although_it_has_no_index(db, shared_cluster, database):
    rows = shared_cluster.make_directory(database) / "rows"
    rows.write_text("2\t{1}\n")
    db.execute(f"""
        CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE TABLE t (id int, v real[]) PARTITION BY LIST (id);
        CREATE TABLE here PARTITION OF t FOR VALUES IN (1);
        CREATE FOREIGN TABLE there PARTITION OF t DEFAULT SERVER files OPTIONS (filename '{rows}');
        CREATE INDEX t_v ON t USING sstree (v);
        INSERT INTO t VALUES (1, '{{5}}')""")
    found = db.execute("SELECT tableoid::regclass, distance FROM pmaccel_knn('t_v', '{{0}}', 2)")
    assert found.fetchall() == [("there", 1), ("here", 5)]


def test_a_predicate_holds_however_the_session_prints_its_constants(db):
    db.execute("""
        CREATE TABLE t AS SELECT 0.1::float8 + 0.2 AS x, '{1}'::real[] AS v;
        CREATE INDEX t_v ON t USING sstree (v) WHERE x = 0.30000000000000004;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY everyone ON t USING (true);
        SET ROLE pg_read_all_data; SET extra_float_digits = 0""")
    assert db.execute("SELECT pmaccel_knn('t_v', '{{0}}', 5)").rowcount == 1
    assert db.execute("SHOW extra_float_digits").fetchall() == [("0",)]


def test_the_tables_schema_must_be_usable(db):
    db.execute("CREATE SCHEMA hidden; SET search_path = hidden, public")
    create(db)
    [(index,)] = db.execute("SELECT 't_v'::regclass::oid")
    db.execute("GRANT SELECT ON t TO pg_monitor; SET ROLE pg_monitor")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="schema hidden"):
        db.execute(f"SELECT pmaccel_knn({index}, '{{0}}', 1)")
