"""pmaccel_knn() on an inheritance parent gives the rows that ORDER BY on the parent gives."""

import psycopg
import pytest
from subjects import scalar

QUERIES = ("{0.1,0.7}", "{-0.9,0.2}")
VECTOR = "ARRAY[sin(n), cos(n * 3)]"


@pytest.fixture
def family(db):
    """Children in another column order, without an index, two levels down, and with two parents."""
    db.execute(f"""
        CREATE TABLE t (n int, v real[]);
        CREATE INDEX t_v ON t USING sstree (v);
        CREATE TABLE indexed () INHERITS (t);
        CREATE INDEX ON indexed USING sstree (v);
        CREATE TABLE shuffled (gone int, extra text, v real[], n int);
        ALTER TABLE shuffled DROP gone, INHERIT t;
        CREATE TABLE twice () INHERITS (shuffled, indexed);
        INSERT INTO indexed SELECT n, {VECTOR} FROM generate_series(1, 100) n;
        INSERT INTO shuffled (n, v) SELECT n, {VECTOR} FROM generate_series(101, 200) n;
        INSERT INTO twice (n, v) SELECT n, {VECTOR} FROM generate_series(201, 300) n;
        INSERT INTO twice (n, v) VALUES (301, NULL)""")


def assert_as_ordered(db, k, index="t_v", key="v", where="true"):
    """Returns how many rows each query found."""
    expected = []
    for number, query in enumerate(QUERIES, start=1):
        expected += db.execute(f"""
            SELECT {number}, tableoid, ctid, {key} <-> '{query}' FROM t WHERE {where}
            ORDER BY 4 LIMIT {k}""").fetchall()
    found = db.execute(f"""
        SELECT query, tableoid, tid, distance
        FROM pmaccel_knn('{index}', '{{{",".join(QUERIES)}}}', {k}) ORDER BY query, rank""")
    assert found.fetchall() == expected
    return len(expected) // len(QUERIES)


def test_every_child_is_searched_once(db, family):
    assert assert_as_ordered(db, 10) == 10
    db.execute("INSERT INTO t VALUES (0, '{0.1,0.7}')")
    assert assert_as_ordered(db, 1000) == 302


def test_the_parents_expression_and_predicate_apply_to_the_children(db, family):
    db.execute("CREATE INDEX t_even ON t USING sstree ((v[1:2])) WHERE n % 2 = 0")
    assert assert_as_ordered(db, 1000, "t_even", "v[1:2]", "n % 2 = 0") == 150


def test_a_foreign_child_is_searched(db, family, shared_cluster, database):
    rows = shared_cluster.make_directory(database) / "rows"
    rows.write_text("0\t{0.1,0.7}\n")
    db.execute(f"""
        CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE there () INHERITS (t) SERVER files OPTIONS (filename '{rows}')""")
    assert assert_as_ordered(db, 1000) == 302


def test_another_sessions_temporary_child_is_left_out(db, connect, family):
    other = connect()
    other.execute("CREATE TEMP TABLE mine () INHERITS (t); INSERT INTO mine VALUES (0, '{0,0}')")
    assert assert_as_ordered(other, 1000) == 302
    assert assert_as_ordered(db, 1000) == 301


def test_only_the_parents_privileges_and_policies_count(db, family):
    db.execute("""
        GRANT SELECT ON indexed TO pg_monitor;
        ALTER TABLE shuffled ENABLE ROW LEVEL SECURITY;
        SET ROLE pg_monitor""")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("SELECT pmaccel_knn('t_v', '{{0,0}}', 1)")
    db.execute("RESET ROLE; GRANT SELECT ON t TO pg_monitor; SET ROLE pg_monitor")
    assert assert_as_ordered(db, 1000) == 301
    db.execute("""
        RESET ROLE;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY thirds ON t USING (n % 3 = 0);
        SET ROLE pg_monitor""")
    assert assert_as_ordered(db, 1000) == 100


def test_a_parent_whose_children_are_gone_shares_one_pass_again(db, family):
    db.execute("INSERT INTO t TABLE indexed; DROP TABLE twice, shuffled, indexed")
    scans = "SELECT pg_stat_get_xact_numscans('t_v'::regclass)"
    with db.transaction():
        before = scalar(db, scans)
        assert db.execute("SELECT pmaccel_knn('t_v', '{{0,0},{1,1}}', 5)").rowcount == 10
        assert scalar(db, scans) == before + 1
