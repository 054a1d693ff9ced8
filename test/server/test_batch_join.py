"""Batched Index Join behaves as the nested loop that it stands in for."""

import psycopg
import pytest
from batch_joins import (
    FORCE,
    METHODS,
    analyzed,
    create_pair,
    join_nodes,
    parts,
    require_stock_answer,
)
from replicas import REPLICATION, start_standby
from scans import parallel_plans, plan_nodes
from servers import NO_WORKERS, await_waiter, in_background, start_server
from subjects import scalar

from harness.replication import await_replay

JOIN = "FROM probes p JOIN items i USING (k)"


@pytest.fixture
def pair(db):
    create_pair(db, "b3tree")


def outer_rows_read(db, query):
    return parts(analyzed(db, query))[1]["Actual Rows"]


@pytest.mark.usefixtures("pair")
def test_a_limit_reads_little_ahead(db):
    assert analyzed(db, f"SELECT v {JOIN}")["Batches"] == 4
    assert analyzed(db, f"SELECT sum(v) {JOIN} WHERE 1 / n < 2 LIMIT 1")["Batches"] == 4
    assert outer_rows_read(db, f"SELECT v {JOIN} LIMIT 100") == 100
    assert 500 <= outer_rows_read(db, f"SELECT v {JOIN} LIMIT 500") < 570
    assert analyzed(db, f"SELECT v {JOIN} LIMIT 900")["Batches"] < 200


@pytest.mark.usefixtures("pair")
@pytest.mark.parametrize(
    "source",
    [
        f"{JOIN} WHERE 1 / (501 - n) < 2",
        "FROM probes p JOIN items i ON i.k = p.k + 0 / (501 - n)",
        "FROM (SELECT k, 1 / (501 - n) AS x FROM probes OFFSET 0) p JOIN items i USING (k)",
    ],
)
def test_no_error_from_a_row_that_is_not_reached(db, source):
    query = f"SELECT * {source}"
    assert outer_rows_read(db, f"{query} LIMIT 500") == 500
    assert scalar(db, f"SELECT EXISTS ({query} OFFSET 499)")
    assert scalar(
        db, f"WITH joined AS MATERIALIZED ({query}) SELECT 1 FROM joined OFFSET 499 LIMIT 1"
    )
    db.execute(f"DO 'DECLARE first record; BEGIN SELECT * INTO first {source}; END'")
    with db.transaction():
        db.execute(f"DECLARE rows CURSOR FOR {query}")
        assert db.execute("FETCH 500 FROM rows").rowcount == 500
    with pytest.raises(psycopg.errors.DivisionByZero):
        db.execute(query)


def test_a_limit_does_not_search_far_for_further_rows(db):
    """The rows that pass the filter are the table's first."""
    create_pair(db, "b3tree", outer_rows=20_000)
    outer = parts(analyzed(db, f"SELECT v {JOIN} WHERE n <= 300 LIMIT 300"))[1]
    assert (outer["Actual Rows"], outer["Rows Removed by Filter"]) == (300, 0)


@pytest.mark.usefixtures("pair")
def test_below_a_hash_join_that_stops_at_an_empty_table(db):
    db.execute("""CREATE TABLE others AS SELECT generate_series(1, 30) AS v; ANALYZE others;
        SET enable_mergejoin = off; SET enable_nestloop = off""")
    query = f"""SELECT count(*) FROM (SELECT v {JOIN} WHERE 1 / (n - {{}}) < 2 OFFSET 0) j
        JOIN others o ON o.v = j.v AND o.v > {{}}"""
    assert analyzed(db, query.format(0, 0))["Batches"] == 5
    assert outer_rows_read(db, query.format(2, 30)) == 1


@pytest.mark.usefixtures("pair")
def test_a_limit_above_a_gather_without_workers(db):
    query = f"SELECT v {JOIN} WHERE 1 / (11 - n) < 2 LIMIT 10"
    with parallel_plans(db):
        db.execute("SET LOCAL max_parallel_workers = 0")
        assert "Gather" in [node["Node Type"] for node in plan_nodes(db, query)]
        assert outer_rows_read(db, query) == 10


@pytest.mark.usefixtures("pair")
def test_volatile_functions_are_called_as_ever(db):
    db.execute("CREATE SEQUENCE calls")
    assert not join_nodes(db, f"SELECT v {JOIN} WHERE n + 0 * nextval('calls') > 0")
    assert not join_nodes(db, f"SELECT v {JOIN} WHERE (SELECT n + 0 * nextval('calls')) > 0")
    query = f"SELECT n, nextval('calls') {JOIN}"
    assert join_nodes(db, query)
    assert db.execute(query).fetchall() == [(n, n) for n in range(1, 1001)]


@pytest.mark.usefixtures("pair")
def test_no_row_is_locked_before_its_turn(db, connect):
    query = "SELECT v FROM (SELECT * FROM probes FOR UPDATE) p JOIN items i USING (k) LIMIT 300"
    with db.transaction():
        analyzed(db, query)
        assert connect().execute("SELECT FROM probes FOR UPDATE SKIP LOCKED").rowcount == 700


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "statement",
    [
        f"SELECT k, v {JOIN} WHERE v > 0 FOR UPDATE OF i",
        "UPDATE items i SET v = v + 0 FROM probes p WHERE i.k = p.k AND v > 0 RETURNING i.k, v",
    ],
    ids=["lock", "update"],
)
def test_a_row_that_changes_meanwhile_is_tested_again(db, connect, method, statement):
    create_pair(db, method)
    assert join_nodes(db, statement)
    other = connect()
    with other.transaction():
        other.execute("""
            UPDATE items SET v = 77777 WHERE k = 30; UPDATE items SET v = 0 WHERE k = 33;
            UPDATE items SET k = 1 WHERE k = 36; DELETE FROM items WHERE k = 39""")
        waiter = in_background(db.execute, statement)
        await_waiter(connect(), "transactionid")
    expected = {k: k for k in range(3, 3001, 3) if k not in (33, 36, 39)} | {30: 77777}
    assert sorted(waiter.result().fetchall()) == sorted(expected.items())


@pytest.mark.usefixtures("pair")
def test_row_security_comes_before_a_leaky_function(db):
    seen = []
    db.add_notice_handler(lambda notice: seen.append(int(notice.message_primary)))
    query = f"SELECT count(*) {JOIN} WHERE leak(v)"
    with db.transaction(force_rollback=True):
        db.execute("""
            CREATE FUNCTION leak(v int) RETURNS bool STABLE COST 0.0001 LANGUAGE plpgsql
                AS 'BEGIN RAISE NOTICE ''%'', v; RETURN true; END';
            ALTER TABLE items ENABLE ROW LEVEL SECURITY;
            CREATE POLICY even ON items USING (v % 2 = 0);
            SET LOCAL ROLE pg_read_all_data""")
        assert join_nodes(db, query)
        assert scalar(db, query) == 500
    assert seen == list(range(6, 3001, 6))


@pytest.mark.parametrize("method", METHODS)
def test_serializable_sees_a_phantom(db, connect, method):
    """The plan was made under another isolation level."""
    create_pair(db, method)
    db.execute(f"PREPARE joined AS SELECT count(*) {JOIN}")
    assert join_nodes(db, "EXECUTE joined")
    other = connect()
    db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    assert not join_nodes(db, f"SELECT count(*) {JOIN}")
    assert analyzed(db, "EXECUTE joined")["Batches"] == 0
    db.execute("INSERT INTO probes VALUES (0, 0)")
    with pytest.raises(psycopg.errors.SerializationFailure):
        other.execute("""BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM probes;
            INSERT INTO items VALUES (300, 0); COMMIT""")
        db.execute("COMMIT")


@pytest.mark.usefixtures("pair")
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT x, (SELECT sum(v) {JOIN} WHERE n % 7 = x) FROM generate_series(0, 7) x",
        f"SELECT x, (SELECT sum(v) {JOIN} WHERE v % 7 = x) FROM generate_series(0, 7) x",
        f"""SELECT x, (SELECT sum(v) {JOIN} WHERE v NOT IN (SELECT generate_series(1, 100 * x)))
            FROM generate_series(0, 7) x""",
        f"""SELECT x, (SELECT v {JOIN} WHERE n > x OFFSET 200 LIMIT 1)
            FROM generate_series(0, 7) x""",
        f"SELECT p, i, i.tableoid {JOIN} WHERE v > (SELECT avg(n) FROM probes q WHERE q.n = p.n)",
        f"SELECT j.v, s.c {JOIN} LEFT JOIN (SELECT *, 1 AS c FROM items) s ON s.k = i.v * 2"
        " LEFT JOIN items j ON j.k = s.k + s.c",
        "SELECT v FROM items WHERE k IN (SELECT k / 10 FROM probes)",
        "SELECT (r).f1 FROM (SELECT k, (n, k) r FROM probes OFFSET 0) p JOIN items USING (k)",
    ],
)
def test_rescans_subqueries_and_whole_rows(db, query):
    assert join_nodes(db, query, "VERBOSE")
    require_stock_answer(db, query)


@pytest.mark.usefixtures("pair")
def test_a_scroll_cursor(db):
    with db.transaction():
        assert join_nodes(db, f"DECLARE rows SCROLL CURSOR FOR SELECT v {JOIN}")
        db.execute(f"DECLARE rows SCROLL CURSOR FOR SELECT v {JOIN}")
        assert scalar(db, "FETCH ABSOLUTE 700 FROM rows") == 2100
        assert scalar(db, "FETCH PRIOR FROM rows") == 2097


@pytest.mark.parametrize("method", METHODS)
def test_in_parallel(db, method):
    create_pair(db, method, outer_rows=5000)
    query = f"SELECT n, v {JOIN}"
    with parallel_plans(db):
        assert plan_nodes(db, query)[0]["Node Type"] == "Gather"
        assert parts(join_nodes(db, query)[0])[1]["Parallel Aware"]
        assert len(require_stock_answer(db, query)) == 1333
    # Whoever gets the rows reads whole batches, but for its last.
    with parallel_plans(db, leader_helps=False):
        assert 20 <= analyzed(db, query)["Batches"] <= 22


@pytest.mark.parametrize("method", METHODS)
def test_rows_without_columns_are_counted(db, method):
    """Key 3 has more rows than a window, the first keys have three, and the last have none."""
    create_pair(db, method, inner_rows=2500)
    db.execute("""INSERT INTO items SELECT 3 FROM generate_series(1, 900);
        INSERT INTO items SELECT n / 2 FROM generate_series(1, 1000) n;
        SET enable_hashagg = off; SET enable_sort = off""")
    db.execute("VACUUM (FREEZE, ANALYZE) items")
    semi = "FROM probes p WHERE EXISTS (SELECT FROM items i WHERE i.k = p.k)"
    queries = [
        f"SELECT count(*) {JOIN}",
        f"SELECT count(*) {semi}",
        f"SELECT (SELECT count(*) FROM (SELECT {JOIN} LIMIT x) s)"
        " FROM generate_series(0, 2200, 275) x",
    ]
    for change in ("false", "k % 700 = 3", "k % 2 = 0"):
        db.execute(f"DELETE FROM items WHERE ({change}) AND v IS NOT NULL")
        for query in queries:
            assert parts(join_nodes(db, query)[0])[2]["Node Type"] == "Index Only Scan"
            require_stock_answer(db, query)


@pytest.mark.parametrize("method", METHODS)
def test_partitioned_tables(db, method):
    """One partition of each table has its columns in another order, and one has partitions."""
    for table in ("items", "probes"):
        db.execute(f"""
            CREATE TABLE {table} (k bigint, v int) PARTITION BY RANGE (k);
            CREATE TABLE {table}_1 (v int, k bigint);
            ALTER TABLE {table} ATTACH PARTITION {table}_1 FOR VALUES FROM (0) TO (1000);
            CREATE TABLE {table}_2 PARTITION OF {table} FOR VALUES FROM (1000) TO (3000)
                PARTITION BY RANGE (k);
            CREATE TABLE {table}_3 PARTITION OF {table}_2 FOR VALUES FROM (1000) TO (2000);
            CREATE TABLE {table}_4 PARTITION OF {table}_2 FOR VALUES FROM (2000) TO (3000)""")
    db.execute(f"""
        INSERT INTO items SELECT n / 3 * 2, n FROM generate_series(0, 4400) n;
        INSERT INTO probes SELECT n * 7, n FROM generate_series(0, 420) n;
        CREATE INDEX ON items USING {method} (k); {FORCE}""")
    db.execute("VACUUM (FREEZE, ANALYZE) items, probes")
    queries = [
        f"SELECT count(*) {JOIN}",
        f"SELECT * {JOIN} WHERE i.v % 5 > p.v % 3",
        "SELECT * FROM probes p LEFT JOIN items i ON i.k = p.k AND i.v % 2 = 0",
        "SELECT * FROM items WHERE k IN (SELECT k FROM probes)",
        "SELECT * FROM probes p WHERE NOT EXISTS (SELECT FROM items i WHERE i.k = p.k)",
        "SELECT * FROM probes p, LATERAL (SELECT v + p.v FROM items i WHERE i.k = p.k) s",
        f"SELECT i.v, j.v {JOIN} JOIN items j USING (k)",
    ]
    for is_partitionwise in (False, True):
        db.execute(f"SET enable_partitionwise_join = {is_partitionwise}")
        for query in queries:
            assert (len(join_nodes(db, query)) >= 3) == is_partitionwise, query
            require_stock_answer(db, query)
    update = "UPDATE items i SET v = -1 FROM probes p WHERE i.k = p.k"
    assert len(join_nodes(db, update)) == 3
    assert db.execute(update).rowcount == 3 * 210


@pytest.mark.usefixtures("pair")
def test_outer_rows_that_are_taken_a_page_at_a_time(db):
    """Some are dead, some null, and some older than the column, which follows a text."""
    db.execute("""ALTER TABLE probes ADD note text, ADD later int;
        UPDATE probes SET note = repeat('x', n % 9), later = nullif(n % 40, 7) WHERE n % 3 > 0;
        DELETE FROM probes WHERE n % 10 = 0""")
    query = "SELECT n, v FROM probes p LEFT JOIN items i ON i.k = p.later"
    read = "SELECT pg_stat_get_xact_tuples_returned('probes'::regclass)"
    assert parts(join_nodes(db, query)[0])[1]["Node Type"] == "Seq Scan"
    with db.transaction():
        before = scalar(db, read)
        db.execute(query)
        assert scalar(db, read) - before == 900
    require_stock_answer(db, query)


def test_wide_outer_rows_make_small_batches(db):
    create_pair(db, "b3tree", outer_rows=200)
    wide = "(SELECT k, repeat(n::text, 50000) AS filler FROM probes OFFSET 0) p"
    query = f"SELECT sum(length(filler) + v) FROM {wide} JOIN items USING (k)"
    assert analyzed(db, query)["Batches"] > 50
    require_stock_answer(db, query)


@pytest.mark.parametrize("method", METHODS)
def test_a_key_that_is_frequent_on_both_sides_is_priced(db, method):
    """A loop would read 3,000,000 rows of that key. ANALYZE reads tables of this size whole."""
    db.execute(f"""
        CREATE TABLE items AS SELECT n * sign(n % 10)::bigint AS k, n AS v
            FROM generate_series(1, 30000) n;
        CREATE TABLE probes AS SELECT n, n * 7::bigint AS k, n * 7::bigint * (n % 2) AS skewed
            FROM generate_series(1, 2000) n;
        CREATE INDEX ON items USING {method} (k);
        SET enable_hashjoin = off; SET enable_mergejoin = off;
        SET enable_memoize = off; SET enable_material = off""")
    db.execute("VACUUM (FREEZE, ANALYZE) items, probes")
    # The node never costs more than the stock loop, so make that dear.
    db.execute("SET random_page_cost = 100; SELECT sum(v) FROM items")

    def price_of_skew(query):
        [even], [skewed] = (join_nodes(db, query.format(key), "COSTS") for key in ("k", "skewed"))
        return skewed["Total Cost"] / even["Total Cost"]

    absent = "SELECT FROM probes p WHERE NOT EXISTS (SELECT FROM items WHERE k = p.{}"
    assert price_of_skew("SELECT FROM probes p JOIN items i ON i.k = p.{} AND v = n") > 3
    assert price_of_skew("SELECT FROM probes p LEFT JOIN items i ON i.k = p.{} AND v % 9 = 1") > 3
    assert price_of_skew(f"{absent} AND v = n)") > 3
    if method == "b3tree":
        assert price_of_skew(f"{absent})") < 2


def counters(db):
    return db.execute("""
        SELECT pg_stat_get_xact_numscans(i), pg_stat_get_xact_tuples_returned(i),
               pg_stat_get_xact_tuples_fetched(i)
        FROM (SELECT 'items_k'::regclass) s (i)""").fetchone()


def counted(db, query):
    """The index's scans, entries returned and rows fetched."""
    with db.transaction():
        assert join_nodes(db, query)
        before = counters(db)
        db.execute(query)
        return tuple(now - then for now, then in zip(counters(db), before, strict=True))


# A wbtree keeps the lone dead entries that it has spilled.
@pytest.mark.parametrize("method", [method for method in METHODS if method != "wbtree"])
def test_statistics_and_dead_entries(make_cluster, method):
    """A server of its own, since a snapshot in any other session could keep rows alive."""
    _, db = start_server(make_cluster, NO_WORKERS)
    create_pair(db, method, inner_rows=1500)
    # To price a merge join, the planner would read the ends of the index.
    db.execute("SET enable_mergejoin = off")
    assert counted(db, f"SELECT v {JOIN}") == (1000, 500, 500)
    assert counted(db, f"SELECT k {JOIN}") == (1000, 500, 0)
    assert counted(db, f"SELECT count(*) {JOIN}") == (1000, 500, 0)
    db.execute("ALTER TABLE items SET (fillfactor = 10)")
    db.execute("DELETE FROM items WHERE k > 300")
    assert counted(db, f"SELECT v {JOIN}") == (1000, 500, 100)
    assert counted(db, f"SELECT v {JOIN}") == (1000, 100, 100)
    db.execute("SELECT pmaccel_check('items_k')")


@pytest.mark.parametrize("on_standby", [False, True], ids=["primary", "standby"])
@pytest.mark.parametrize("method", METHODS)
def test_an_index_only_join_returns_no_row_that_was_vacuumed(make_cluster, method, on_standby):
    """It pauses in a batch whose later rows were looked up, but are not yet in a window."""
    primary, db = start_server(make_cluster, REPLICATION | NO_WORKERS)
    db.execute(f"""
        CREATE TABLE probes AS SELECT generate_series(1, 200)::bigint AS k;
        CREATE TABLE items AS SELECT k FROM probes, generate_series(1, 5) ORDER BY k;
        CREATE INDEX items_k ON items USING {method} (k);
        CREATE FUNCTION pause(k bigint) RETURNS bigint STABLE LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN k; END'""")
    db.execute("VACUUM ANALYZE items, probes")
    db.execute("DELETE FROM items WHERE k > 100")
    server, reader = primary, primary.connect()
    if on_standby:
        server, reader = start_standby(make_cluster, primary, NO_WORKERS)
        await_replay(db, reader)
        reader.execute("SELECT pmaccel_ensure_ready('items_k')")
    reader.execute(FORCE)
    query = "SELECT count(pause(p.k)) FROM probes p JOIN items i USING (k)"
    assert parts(join_nodes(reader, query)[0])[2]["Node Type"] == "Index Only Scan"
    holder = server.connect()
    holder.execute("SELECT pg_advisory_lock(1)")
    count = in_background(scalar, reader, query)
    await_waiter(holder, "advisory")
    db.execute("VACUUM (INDEX_CLEANUP on, TRUNCATE off) items")
    assert scalar(db, "SELECT relallvisible = relpages FROM pg_class WHERE relname = 'items'")
    if on_standby:
        await_replay(db, holder)
    holder.execute("SELECT pg_advisory_unlock(1)")
    assert count.result() == 500
