"""cceh and wbtree under constraints, beside other sessions, and in the planner's eyes."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from cceh_support import COLLIDING_CLASS, by_method, check, compare
from pool_files import pool_bytes
from psycopg.errors import ExclusionViolation, UniqueViolation
from scans import index_nodes, plan_nodes, steer
from subjects import scalar

from harness import wait_until

# A column's type, and its key in the index.
KEY_FORMS = {
    "packed": ("bigint", "k"),
    "float": ("float8", "k"),
    "hashed": ("text", "k"),
    "colliding": ("text", "k colliding_ops"),
    "expression": ("text", "to_number_or_null(k)"),
}
by_key_form = pytest.mark.parametrize("form", KEY_FORMS)


def create_table(db, form, method="cceh"):
    """Returns the statement that makes the unique index."""
    column, key = KEY_FORMS[form]
    # The function's exception block would release any lock that the caller held.
    db.execute(f"""{COLLIDING_CLASS}; SET client_min_messages = error;
        CREATE FUNCTION to_number_or_null(k text) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN RETURN 1 / 0; EXCEPTION WHEN division_by_zero THEN RETURN k::numeric; END $$;
        CREATE TABLE t (k {column}, n int);
        INSERT INTO t SELECT n, n FROM generate_series(1, 200) n;
        INSERT INTO t VALUES (NULL, 0), (NULL, 0)""")
    return f"CREATE UNIQUE INDEX t_k ON t USING {method} ({key})"


@by_key_form
@by_method
def test_a_unique_index_refuses_only_equal_live_keys(db, form, method):
    create_index = create_table(db, form, method)
    with db.transaction(force_rollback=True):
        db.execute("INSERT INTO t VALUES (150, 0)")
        with pytest.raises(UniqueViolation, match=r"=\(150\) is duplicated"), db.transaction():
            db.execute(create_index)
        db.execute("DELETE FROM t WHERE n = 150")
        db.execute(create_index)
    with pytest.raises(UniqueViolation, match=r"=\(null\) is duplicated"):
        db.execute(f"{create_index} NULLS NOT DISTINCT")
    db.execute(create_index.replace("INDEX", "INDEX CONCURRENTLY"))
    db.execute("INSERT INTO t VALUES (201, 0), (NULL, 0); UPDATE t SET n = -n")
    with pytest.raises(UniqueViolation, match=r"=\(150\) already exists"):
        db.execute("INSERT INTO t VALUES (150, 0)")
    for _ in range(20):
        db.execute("DELETE FROM t WHERE n = -150; INSERT INTO t VALUES (150, -150)")
    with pytest.raises(UniqueViolation):
        db.execute("INSERT INTO t VALUES (150, 0)")
    check(db, "t_k")

    db.execute(f"DROP INDEX t_k; DELETE FROM t WHERE k IS NULL; {create_index} NULLS NOT DISTINCT")
    db.execute("INSERT INTO t VALUES (NULL, 0), (-6510615555426900571, 0)")
    with pytest.raises(UniqueViolation, match=r"=\(null\) already exists"):
        db.execute("INSERT INTO t VALUES (NULL, 0)")


@pytest.mark.parametrize("form", ["packed", "colliding"])
def test_of_racing_inserts_of_a_key_one_wins(db, connect, form):
    db.execute(create_table(db, form))

    def insert_all(session):
        session.execute("SET synchronous_commit = off")
        for key in range(201, 351):
            with contextlib.suppress(UniqueViolation):
                session.execute(f"INSERT INTO t VALUES ({key}, {key})")

    with ThreadPoolExecutor() as threads:
        list(threads.map(insert_all, [connect() for _ in range(4)]))
    assert db.execute("SELECT count(k), count(DISTINCT k) FROM t").fetchone() == (350, 350)
    check(db, "t_k")


@by_method
def test_an_exclusion_constraint_tells_colliding_keys_apart(db, method):
    db.execute(f"""{COLLIDING_CLASS};
        CREATE TABLE t (k text, EXCLUDE USING {method} (k colliding_ops WITH =) DEFERRABLE);
        INSERT INTO t VALUES ('a'), ('b'), (NULL), (NULL);
        UPDATE t SET k = translate(k, 'ab', 'ba')""")
    with pytest.raises(ExclusionViolation):
        db.execute("INSERT INTO t VALUES ('b')")


@by_method
def test_on_conflict_and_from_postgresql_18_foreign_keys(db, method):
    db.execute(create_table(db, "colliding", method))
    upsert = "INSERT INTO t VALUES ('7', 0), ('x', 0) ON CONFLICT (k) DO UPDATE SET n = -1"
    db.execute(upsert)
    assert db.execute("SELECT k, n FROM t WHERE n < 0 OR k = 'x' ORDER BY k").fetchall() == [
        ("7", -1),
        ("x", 0),
    ]
    if db.info.server_version < 180000:
        return
    db.execute("CREATE TABLE child (k text REFERENCES t (k)); INSERT INTO child VALUES ('x')")
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        db.execute("INSERT INTO child VALUES ('y')")


@by_key_form
def test_on_conflict_finds_a_null_that_is_not_distinct(db, form):
    create_index = create_table(db, form)
    db.execute(f"""DELETE FROM t WHERE k IS NULL; {create_index} NULLS NOT DISTINCT;
        CREATE TABLE pair (k int, j text, n int);
        CREATE UNIQUE INDEX ON pair USING cceh (k, j) NULLS NOT DISTINCT;
        INSERT INTO t VALUES (NULL, 0);
        INSERT INTO pair VALUES (1, NULL, 0), (2, NULL, 0)""")
    # A conflict that the insert meets and the search before it misses is retried for ever.
    db.execute("SET statement_timeout = '30s'")
    assert db.execute("INSERT INTO t VALUES (NULL, 1) ON CONFLICT DO NOTHING").rowcount == 0
    db.execute("""INSERT INTO pair VALUES (2, NULL, 5), (3, NULL, 5)
        ON CONFLICT (k, j) DO UPDATE SET n = -1""")
    assert db.execute("SELECT k, n FROM pair ORDER BY k").fetchall() == [(1, 0), (2, -1), (3, 5)]
    check(db, "t_k")


def test_what_else_postgresql_reserves_for_btree(db):
    db.execute(f"""{create_table(db, "packed")};
        CREATE TABLE parts (k int) PARTITION BY HASH (k);
        CREATE TABLE part PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE MATERIALIZED VIEW copy AS SELECT k FROM t WHERE k > 0;
        CREATE UNIQUE INDEX ON copy USING cceh (k);
        INSERT INTO t VALUES (999, 0)""")
    for statement in (
        "CREATE TABLE child (k bigint REFERENCES t (k))",
        "CREATE UNIQUE INDEX ON parts USING cceh (k)",
        "REFRESH MATERIALIZED VIEW CONCURRENTLY copy",
    ):
        if db.info.server_version >= 180000:
            db.execute(statement)
            continue
        with pytest.raises(psycopg.Error, match=r"b-tree|access method|concurrently"):
            db.execute(statement)
    assert scalar(db, "SELECT max(k) FROM copy") == (
        999 if db.info.server_version >= 180000 else 200
    )
    with pytest.raises(psycopg.errors.WrongObjectType, match="not a btree"):
        db.execute("ALTER TABLE t ADD UNIQUE USING INDEX t_k")
    join = plan_nodes(db, "SELECT a.n FROM t a LEFT JOIN t b ON b.k = a.n")
    assert {node.get("Alias") for node in join} >= {"a", "b"}


def test_a_subscriber_changes_the_right_one_of_colliding_rows(make_cluster):
    cluster = make_cluster({"wal_level": "logical", "wal_retrieve_retry_interval": "100ms"}).start()
    for name in ("source", "target"):
        cluster.create_database(name)
    source, target = cluster.connect("source"), cluster.connect("target")
    for db in (source, target):
        db.execute(f"""{create_table(db, "colliding")}; DELETE FROM t WHERE k IS NULL;
            ALTER TABLE t ALTER k SET NOT NULL; ALTER TABLE t REPLICA IDENTITY USING INDEX t_k""")
    source.execute("CREATE PUBLICATION changes FOR TABLE t")
    source.execute("SELECT pg_create_logical_replication_slot('changes', 'pgoutput')")
    address = f"host={source.info.host} user={source.info.user} dbname=source"
    target.execute(f"""CREATE SUBSCRIPTION changes CONNECTION '{address}'
        PUBLICATION changes WITH (create_slot = false, copy_data = false)""")
    source.execute("UPDATE t SET n = 0 WHERE k = '177'; DELETE FROM t WHERE k = '55'")
    if target.info.server_version // 10000 == 17:
        wait_until(lambda: "missing operator 0" in cluster.log(), "the subscriber's error")
        target.execute("ALTER TABLE t ADD PRIMARY KEY (k), REPLICA IDENTITY DEFAULT")
    wait_until(lambda: scalar(target, "SELECT count(*) FROM t") == 199, "the changes")
    everything = "SELECT * FROM t ORDER BY k"
    assert target.execute(everything).fetchall() == source.execute(everything).fetchall()


@pytest.mark.parametrize("condition", ["a = 0 AND b = 0", "a = 0", "a IN (0, 1) AND b IN (0, 2)"])
@by_method
def test_a_cursor_outlives_splits_vacuum_and_a_rebuild(
    shared_cluster, db, connect, condition, method
):
    rows = "SELECT n % 2 AS a, n % 4 * (n % 1000) / 2 AS b, n FROM generate_series({}, {}) n"
    db.execute(f"""CREATE TABLE t AS {rows.format(1, 2000)};
        CREATE INDEX t_k ON t USING {method} (a, b);
        INSERT INTO t {rows.format(2001, 6000)}; DELETE FROM t WHERE n % 5 = 0""")
    query = f"SELECT n FROM t WHERE {condition}"
    steer(db, "Seq Scan")
    expected = sorted(db.execute(query))
    reader = connect()
    steer(reader, "Index Scan")
    assert index_nodes(reader, query, "t_k")
    reader.execute(f"BEGIN; DECLARE c CURSOR FOR {query}")
    found = reader.execute("FETCH 10 c").fetchall()
    db.execute("VACUUM t")
    db.execute("INSERT INTO t SELECT 0, -n FROM generate_series(1, 5000) n")
    found += reader.execute("FETCH 300 c").fetchall()
    (shared_cluster.datadir / scalar(db, "SELECT pool_path FROM pmaccel_indexes")).unlink()
    check(db, "t_k")
    assert scalar(db, "SELECT opened_by FROM pmaccel_indexes") == "rebuild"
    rest = reader.execute("FETCH ALL c").fetchall()
    assert rest
    assert sorted(found + rest) == expected


def test_the_planner_knows_a_lookup_from_a_pass(db):
    db.execute("""
        CREATE TABLE t AS SELECT n::bigint AS a, n::text AS b, n AS c
        FROM generate_series(1, 20000) n;
        CREATE INDEX both_columns ON t USING cceh (a, b);
        CREATE INDEX stock ON t USING hash (c);
        CREATE INDEX ordered ON t USING b3tree (c);
        CREATE INDEX ours ON t USING cceh (c);
        ANALYZE t""")

    def plan(condition):
        top = plan_nodes(db, f"SELECT * FROM t WHERE {condition}", "COSTS")[0]
        return top.get("Index Name"), top["Total Cost"]

    assert plan("c = 5")[0] == "ours"
    index, lookup = plan("a = 5 AND b = '5'")
    assert index == "both_columns"
    index, whole_pass = plan("a = 5")
    assert index == "both_columns"
    assert whole_pass > 10 * lookup
    assert plan("a = 5 AND b IS NOT NULL")[1] > 10 * lookup
    assert plan("b = '5'")[0] is None
    db.execute("CREATE INDEX first_column ON t (a)")
    assert plan("a = 5")[0] == "first_column"


def test_a_build_spills_past_its_memory_and_is_smaller_than_hash(db):
    db.execute("""
        CREATE UNLOGGED TABLE t AS SELECT n::bigint * 7919 AS k FROM generate_series(1, 100000) n;
        CREATE INDEX stock ON t USING hash (k)""")
    hash_bytes = scalar(db, "SELECT pg_relation_size('stock')")
    db.execute("DROP INDEX stock; SET maintenance_work_mem = '1MB'; SET temp_file_limit = 0")
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
        db.execute("CREATE INDEX t_k ON t USING cceh (k)")
    db.execute("RESET temp_file_limit; CREATE INDEX t_k ON t USING cceh (k)")
    db.execute("RESET maintenance_work_mem")
    check(db, "t_k")
    assert compare(db, ["SELECT * FROM t WHERE k IN (7919, 791900000, 5)"], "t_k") == 2
    usual_bytes = pool_bytes(db, "t_k")
    assert usual_bytes < hash_bytes
    db.execute("ALTER INDEX t_k SET (fillfactor = 45); REINDEX INDEX t_k")
    assert pool_bytes(db, "t_k") > 1.8 * usual_bytes
