"""Nearest Search: the race between an ordered sstree scan and a sort, and pmaccel.knn_recall."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sstree_support import analyze, rows_read

from harness.plans import plan_text, require_index, walk
from harness.process import wait_until

ROWS = 20_000
ORDER = "ORDER BY v <-> '{0.1,0.7,0.2}'"
# The planner takes half of the rows to pass each of these.
RARE = "coalesce(id % 5000 = 0, false)"
COMMON = "coalesce(id % 2 = 0, false)"


@pytest.fixture
def items(db):
    """Tenant 1 has half of the rows, and each of the others has two."""
    db.execute(f"""
        CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT i AS id, CASE WHEN i % 2 = 0 THEN 1 ELSE 2 + i / 4 END AS tenant,
               ARRAY[sin(i), sin(i * sqrt(2)), sin(i * sqrt(3))]::real[] AS v
        FROM generate_series(1, {ROWS}) i;
        CREATE INDEX t_v ON t USING sstree (v);
        CREATE INDEX t_tenant ON t (tenant);
        ANALYZE t; SET jit = off""")


def race(db, query):
    """Checks the answer against the stock plan's. Gives the switches, and the plan's nodes."""
    require_index(db, query, "t_v")
    nodes = analyze(db, query)
    found = db.execute(query).fetchall()
    with db.transaction(force_rollback=True):
        db.execute("SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = off")
        assert "t_v" not in plan_text(db, query)
        assert found == db.execute(query).fetchall()
    return nodes["Nearest Search"]["Switches to Sort"], nodes


@pytest.mark.usefixtures("items")
def test_the_index_wins_if_many_rows_pass(db):
    switches, nodes = race(db, f"SELECT id FROM t WHERE {COMMON} {ORDER} LIMIT 10")
    assert switches == 0
    assert rows_read(nodes["Index Scan"]) < 50
    assert nodes["Seq Scan"]["Actual Loops"] == 0


@pytest.mark.usefixtures("items")
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id FROM t WHERE {RARE} {ORDER} LIMIT 10",
        f"SELECT id FROM t WHERE {RARE} {ORDER}, id DESC LIMIT 2 OFFSET 1",
        f"SELECT id FROM t WHERE {RARE} {ORDER} FETCH FIRST 3 ROWS WITH TIES",
        f"SELECT id FROM t WHERE {RARE} {ORDER} LIMIT (SELECT 3) FOR UPDATE",
        f"SELECT id, rank() OVER ({ORDER}) FROM t WHERE {RARE} {ORDER} LIMIT 10",
        f"SELECT (SELECT max(id) FROM t u WHERE tenant = t.id) FROM t WHERE {RARE} {ORDER} LIMIT 9",
        f"SELECT id FROM t WHERE {RARE} {ORDER}, v <=> '{{1,2,3}}' LIMIT 3",
    ],
)
def test_the_sort_wins_if_few_rows_pass(db, query):
    switches, nodes = race(db, query)
    assert switches == 1
    assert rows_read(nodes["Index Scan"]) < ROWS / 20


@pytest.mark.usefixtures("items")
def test_a_join_that_filters_is_raced_too(db):
    """The statistics are from before most of the permits went."""
    db.execute("""
        CREATE TABLE permits WITH (autovacuum_enabled = off) AS SELECT id FROM t;
        ALTER TABLE permits ADD PRIMARY KEY (id); ANALYZE permits""")
    query = f"SELECT id FROM t WHERE id IN (TABLE permits) {ORDER} LIMIT 10"
    assert race(db, query)[0] == 0
    db.execute("DELETE FROM permits WHERE id > 3")
    switches, nodes = race(db, query)
    assert switches == 1
    assert rows_read(nodes["Index Scan"]) < ROWS / 20


@pytest.mark.usefixtures("items")
def test_an_index_on_the_filter_serves_whatever_the_statistics_say(db):
    """One plan serves all tenants. The index on them is counted before either child is run."""
    db.execute("ALTER TABLE t ALTER tenant SET (n_distinct = 20); ANALYZE t")
    db.execute("CREATE TABLE asked (tenant int); ANALYZE asked")
    query = f"""
        SELECT n.id FROM asked,
        LATERAL (SELECT id FROM t WHERE tenant = asked.tenant {ORDER} LIMIT 10) n"""
    db.execute("INSERT INTO asked VALUES (7), (8), (-1)")
    switches, nodes = race(db, query)
    assert switches == 3
    assert rows_read(nodes["Index Scan"]) == 0
    db.execute("UPDATE asked SET tenant = 1")
    switches, nodes = race(db, query)
    assert switches == 0
    assert nodes["Bitmap Heap Scan"]["Actual Loops"] == 0
    db.execute("INSERT INTO asked VALUES (7), (1), (9)")
    assert race(db, query)[0] == 2


@pytest.mark.usefixtures("items")
def test_a_policy_is_a_filter(db):
    db.execute(f"ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING ({RARE})")
    db.execute("SET ROLE pg_read_all_data")
    switches, nodes = race(db, f"SELECT id FROM t {ORDER} LIMIT 10")
    assert switches == 1
    assert rows_read(nodes["Index Scan"]) < ROWS / 20


@pytest.mark.usefixtures("items")
def test_the_sort_may_use_parallel_workers(db):
    db.execute("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0")
    switches, nodes = race(db, f"SELECT id FROM t WHERE {RARE} {ORDER} LIMIT 10")
    assert switches == 1
    assert nodes["Gather"]["Actual Rows"] == 4


@pytest.mark.usefixtures("items")
def test_the_sort_is_no_path_that_the_planner_has_freed(db):
    """The cheapest plan is a Gather Merge, which loses to one that knows of the LIMIT."""
    db.execute("""
        CREATE FUNCTION dear(int) RETURNS int IMMUTABLE PARALLEL SAFE COST 1000
        LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
        SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 1;
        SET parallel_tuple_cost = 1""")
    switches, nodes = race(db, f"SELECT dear(id) FROM t WHERE dear(id) = 5 {ORDER} LIMIT 3")
    assert switches == 1
    assert nodes["Gather"]["Actual Rows"] == 1


@pytest.mark.usefixtures("items")
def test_both_children_hash_a_subquery_again_for_each_outer_row(db):
    """A one-time filter leaves the sort's work uncertain, so the children take turns at once."""
    db.execute("CREATE TABLE seen AS SELECT generate_series(0, 3) AS k; ANALYZE seen")
    query = f"""
        SELECT n.id FROM generate_series(0, 3) reader, LATERAL (
            SELECT id FROM t
            WHERE current_user <> '' AND id % 4 NOT IN (SELECT k FROM seen WHERE k = reader)
            {ORDER} LIMIT 10) n"""
    assert "hashed SubPlan" in plan_text(db, query)
    assert race(db, query)[0] == 0
    assert race(db, query.replace("id % 4", f"{RARE} AND id / 5000"))[0] == 4


# Each makes t of the tables a and b, of which the second has a tenth of the rows.
SPLITS = {
    "partitions": """
        CREATE TABLE t (LIKE whole) PARTITION BY RANGE (id);
        ALTER TABLE t ATTACH PARTITION a FOR VALUES FROM (2001) TO (MAXVALUE);
        ALTER TABLE t ATTACH PARTITION b DEFAULT""",
    "children": "CREATE TABLE t (LIKE whole); ALTER TABLE a INHERIT t; ALTER TABLE b INHERIT t",
    "union": "CREATE VIEW t AS TABLE a UNION ALL TABLE b",
}


def split(db, kind):
    db.execute(f"""
        ALTER TABLE t RENAME TO whole; DROP INDEX t_v;
        CREATE TABLE a AS SELECT * FROM whole WHERE id > 2000;
        CREATE TABLE b AS SELECT * FROM whole WHERE id <= 2000;
        CREATE INDEX t_v ON a USING sstree (v); CREATE INDEX b_v ON b USING sstree (v);
        {SPLITS[kind]}; ANALYZE a, b""")


@pytest.mark.usefixtures("items")
@pytest.mark.parametrize("kind", [None, *SPLITS])
def test_the_sort_does_not_trust_a_guessed_radius(db, kind):
    """The planner takes a thousandth of the rows to be within it, and all are."""
    if kind is not None:
        split(db, kind)
    query = f"SELECT id FROM t WHERE v <-> '{{0.1,0.7,0.2}}' < (SELECT 9) AND {{}} {ORDER} LIMIT 3"
    for condition, expected in ((COMMON, 0), (RARE, 1)):
        switches, nodes = race(db, query.replace("{}", condition))
        _, rival = nodes["Nearest Search"]["Plans"]
        assert not any("Index Name" in node for node in walk(rival))
        assert switches == rival["Actual Loops"] == expected
        assert rows_read(nodes["Index Scan"]) < ROWS / 20


@pytest.mark.usefixtures("items")
def test_a_join_is_raced_though_the_planner_keeps_no_sort(db):
    """Without a bitmap scan, the ordered scan of a guessed radius is the cheapest in every way."""
    db.execute("CREATE TABLE permits AS SELECT id FROM t; CREATE INDEX ON permits (id)")
    db.execute("ANALYZE permits; SET enable_bitmapscan = off")
    query = f"""
        SELECT id FROM t JOIN permits USING (id)
        WHERE v <-> '{{0.1,0.7,0.2}}' < (SELECT 9) AND {RARE} {ORDER} LIMIT 3"""
    db.execute("SET enable_hashjoin = off; SET enable_mergejoin = off")
    assert race(db, query)[0] == 1


@pytest.mark.usefixtures("items")
def test_a_sort_below_the_node_knows_the_limit(db):
    split(db, "partitions")
    db.execute("DROP INDEX b_v")
    _, nodes = race(db, f"SELECT id FROM t WHERE {COMMON} {ORDER} LIMIT 10")
    assert nodes["Sort"]["Sort Method"] == "top-N heapsort"
    db.execute("CREATE INDEX ON b USING sstree (v)")
    _, nodes = race(db, f"SELECT id FROM t WHERE {COMMON} {ORDER}, id LIMIT 3")
    assert nodes["Merge Append"]["Actual Rows"] == 4


@pytest.mark.usefixtures("items")
def test_partitions_share_one_race(db):
    split(db, "partitions")
    assert race(db, f"SELECT id FROM t WHERE {COMMON} {ORDER} LIMIT 10")[0] == 0
    assert race(db, f"SELECT id FROM t WHERE {RARE} {ORDER} LIMIT 10")[0] == 1


@pytest.mark.usefixtures("items")
def test_a_volatile_filter_is_evaluated_once_for_a_row(db):
    for condition in (
        "random() < 0",
        "(SELECT random() < -id)",
        "(SELECT (SELECT random() < -id))",
        "EXISTS (SELECT FROM t u WHERE u.tenant = t.id AND (SELECT random() < -u.id))",
    ):
        query = f"SELECT id FROM t WHERE {RARE} OR {condition} {ORDER} LIMIT 10"
        require_index(db, query, "t_v")
        assert "Nearest Search" not in plan_text(db, query)
    assert race(db, f"SELECT id FROM t WHERE {RARE} OR (SELECT random() < 0) {ORDER} LIMIT 10")[0]


@pytest.mark.usefixtures("items")
def test_a_cursor_switches_in_the_middle_beside_writes(db, connect):
    """Every vector has four copies, so the switch is likely to come among ties."""
    db.execute("INSERT INTO t SELECT id + 100000 * n, 0, v FROM t, generate_series(1, 3) n")
    db.execute("VACUUM ANALYZE t")
    db.execute("SET cursor_tuple_fraction = 0.0001")
    query = f"SELECT id, v <-> '{{0.1,0.7,0.2}}' FROM t WHERE coalesce(id % 10 = 0, false) {ORDER}"
    nodes = analyze(db, f"DECLARE c CURSOR FOR {query}")
    assert nodes["Nearest Search"]["Switches to Sort"] == 1
    assert 8 < nodes["Index Scan"]["Actual Rows"] < nodes["Nearest Search"]["Actual Rows"] / 2
    expected = db.execute(query).fetchall()
    writer = connect()
    db.execute(f"BEGIN; DECLARE c SCROLL CURSOR FOR {query}")
    found = db.execute("FETCH 5 FROM c").fetchall()
    writer.execute(
        "DELETE FROM t WHERE id % 40 = 0; UPDATE t SET v = '{0.1,0.7,0.2}' WHERE id < 99"
    )
    writer.execute("VACUUM t")
    found += db.execute("FETCH ALL FROM c").fetchall()
    assert [distance for _, distance in found] == [distance for _, distance in expected]
    assert sorted(found) == sorted(expected)
    assert db.execute("FETCH BACKWARD ALL FROM c").fetchall() == found[::-1]


@pytest.mark.usefixtures("items")
@pytest.mark.parametrize("condition", [RARE, COMMON])
def test_a_locked_row_that_stops_passing_is_replaced(db, connect, condition):
    query = f"SELECT id FROM t WHERE {condition} {ORDER} LIMIT {{}} FOR UPDATE".replace
    assert "Nearest Search" in plan_text(db, query("{}", "2"))
    first, second, third = (row for (row,) in db.execute(query("{}", "3")))
    other = connect()
    other.execute("BEGIN")
    other.execute(
        "UPDATE t SET id = id + (id = %s)::int WHERE id IN (%s, %s)", [first, first, second]
    )
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(db.execute, query("{}", "2"))
        blockers = "SELECT pg_blocking_pids(%s)"
        wait_until(lambda: other.execute(blockers, [db.info.backend_pid]).fetchone()[0], "the lock")
        other.execute("COMMIT")
        assert waiting.result().fetchall() == [(second,), (third,)]


def test_a_lower_recall_is_met_on_average(db):
    """Spheres cannot tell these vectors apart, but near ones do lie in near leaves."""
    random = np.random.default_rng(1)
    vectors = random.normal(0, 1, (300, 64))[random.integers(300, size=30_200)]
    vectors = (vectors + random.normal(0, 0.9, vectors.shape)).astype(np.float32)
    db.execute("CREATE TABLE t (id int, v real[]); SET jit = off")
    with db.cursor().copy("COPY t FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "float4[]"])
        for row in enumerate(vectors.tolist()):
            copy.write_row(row)
    db.execute("""
        CREATE TABLE queries AS SELECT * FROM t WHERE id < 200;
        CREATE TABLE rest AS SELECT * FROM t WHERE id >= 200;
        DROP TABLE t; ALTER TABLE rest RENAME TO t""")
    db.execute("CREATE INDEX t_v ON t USING sstree (v); ANALYZE t (id), queries (id)")
    db.execute("""
        PREPARE near AS SELECT q.id + 1, n.ctid FROM queries q,
        LATERAL (SELECT ctid FROM t ORDER BY v <-> q.v LIMIT 10) n""")
    batch = "SELECT query, tid FROM pmaccel_knn('t_v', ARRAY(SELECT v FROM queries), 10)"
    require_index(db, "EXECUTE near", "t_v")
    assert "Recall" not in plan_text(db, "EXECUTE near")
    exact = set(db.execute("EXECUTE near"))
    for recall in (0.7, 0.9):
        db.execute(f"SET pmaccel.knn_recall = {recall}")
        assert f"Target Recall: {recall}" in plan_text(db, "EXECUTE near")
        for query in ("EXECUTE near", batch):
            found = set(db.execute(query))
            assert len(found) == len(exact)
            assert recall - 0.02 < len(found & exact) / len(exact) < 1
    unlimited = "SELECT id FROM t ORDER BY v <-> (SELECT v FROM queries LIMIT 1)"
    db.execute("SET enable_seqscan = off")
    require_index(db, unlimited, "t_v")
    assert db.execute(unlimited).rowcount == 30_000
    assert db.execute(f"{unlimited} LIMIT 99999").rowcount == 30_000
    counting = f"{unlimited} LIMIT 1".replace("id", "count(*) OVER ()", 1)
    require_index(db, counting, "t_v")
    assert db.execute(counting).fetchall() == [(30_000,)]
    db.execute("RESET pmaccel.knn_recall")
    assert set(db.execute("EXECUTE near")) == exact
