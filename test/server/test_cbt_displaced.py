"""CBT Aggregate never needs much more memory or temporary space than the plan that it displaces."""

import psycopg
import pytest
from cbt_plans import NODE, analyzed_nodes, compare, printed_rows, stock_rows, use_mode
from scans import plan_nodes

from harness.plans import plan_text

# SQL for a text of 32 * n bytes that does not compress, and that differs for each value of x.
NOISE = "(SELECT string_agg(md5(({x}) || '/' || j), '') FROM generate_series(1, {n}) AS j)"
# So many rows, each with a text of 512 bytes that does not compress.
DIGESTS = " || ".join(f"sha512(int4send(id * 4 + {part}))" for part in range(4))
WIDE_ROWS = (
    f"(SELECT id, encode({DIGESTS}, 'hex') AS wide FROM generate_series(1, {{}}) AS id) AS w"
)
PIVOT = ", ".join(f"max(hashint8extended(id, {seed}))" for seed in range(30))


@pytest.fixture
def t(db):
    """The planner is told that "few" has many values, and that "many" has few."""
    db.execute(f"""
        CREATE TABLE t AS SELECT *, id % 10 AS few, id AS many FROM {WIDE_ROWS.format(12000)};
        ALTER TABLE t ALTER few SET (n_distinct = -1), ALTER many SET (n_distinct = 5);
        ANALYZE t;
        SET jit = off; SET max_parallel_workers_per_gather = 0; SET work_mem = '256kB'""")


def stock_usage(db, query):
    """The kilobytes of memory and of disk that the stock plan's hash table or sort takes."""
    use_mode(db, "off")
    for node in plan_nodes(db, query, "ANALYZE, TIMING OFF"):
        if "Disk Usage" in node:
            return node["Peak Memory Usage"], node["Disk Usage"]
        if "Sort Space Used" in node:
            used = node["Sort Space Used"]
            return (used, 0) if node["Sort Space Type"] == "Memory" else (None, used)
    raise AssertionError(plan_text(db, query))


def our_usage(db, query):
    [node] = analyzed_nodes(db, query)
    return node["Peak Memory Usage"], node["Disk Usage"]


def succeeds_like_hashing(db, query):
    db.execute("RESET pmaccel.cbt")
    rows = printed_rows(db, query)
    assert rows == stock_rows(db, query)
    assert "HashAggregate" in plan_text(db, query)


def test_cbt_needs_no_file_for_wide_arguments_by_default(db):
    """The planner expects enough groups to consider the node. Their rows outgrow its memory."""
    db.execute(f"""
        CREATE TABLE docs AS SELECT id % 2500 AS k, jsonb_build_object('t', wide) AS doc
            FROM {WIDE_ROWS.format(40000)};
        ALTER TABLE docs ALTER k SET (n_distinct = 20000);
        ANALYZE docs;
        SET jit = off; SET work_mem = '8MB'; SET temp_file_limit = 0""")
    query = "SELECT k, md5(max(doc->>'t')) FROM docs GROUP BY k"
    succeeds_like_hashing(db, query)
    compare(db, query)


def most_that_fit(db, grouping):
    """The largest number for which the stock plan of this query writes no file, within 3%."""
    least, most = 1, 8000
    while most > least * 1.03 + 1:
        middle = round((least * most) ** 0.5)
        if stock_usage(db, grouping.format(middle))[1] == 0:
            least = middle
        else:
            most = middle
    return least


ROWS = "(SELECT id % {0} AS k, wide, id FROM t WHERE id <= {0} * 8 OFFSET 0) AS r"


@pytest.mark.parametrize(
    ("key", "aggregates"),
    [
        ("k", "count(*), sum(id)"),
        ("k::text", "avg(id), min(id)"),
        (NOISE.format(x="k", n=6), "count(*)"),
        ("k", "max(wide), min(wide)"),
        ("k, k + 1, k + 2, k + 3", "sum(id::numeric), count(*)"),
        ("k", "bool_or(wide > '8')"),
        ("k", "bit_or(id)"),
        ("k", "max(k::numeric), avg(id * 1e40)"),
        ("k", "length(string_agg(wide, ''))"),
    ],
    ids=[
        *("words", "text key", "wide key", "wide state", "many keys", "boolean", "small state"),
        *("fields", "large state"),
    ],
)
def test_cbt_writes_no_file_where_hashing_writes_none(db, t, key, aggregates):
    db.execute("SET enable_sort = off; SET work_mem = '128kB'")
    grouping = f"SELECT {aggregates} FROM {ROWS} GROUP BY {key}"
    query = grouping.format(most_that_fit(db, grouping))
    stock_memory, _ = stock_usage(db, query)
    db.execute("SET temp_file_limit = 0")
    compare(db, query)
    assert our_usage(db, query)[0] <= 2 * stock_memory


@pytest.mark.parametrize(
    "aggregate",
    [
        "count(DISTINCT wide)",
        "count(DISTINCT id)",
        "bit_or(DISTINCT id)",
        "count(DISTINCT id), percentile_disc(0.5) WITHIN GROUP (ORDER BY id)",
    ],
)
def test_cbt_writes_no_file_where_sorting_writes_none(db, t, aggregate):
    db.execute("SET hash_mem_multiplier = 1")
    grouping = f"SELECT {aggregate} FROM t WHERE id <= {{}} GROUP BY id / 3"
    query = grouping.format(most_that_fit(db, grouping))
    db.execute("SET temp_file_limit = 0")
    compare(db, query)


@pytest.mark.parametrize("plan", ["hashagg", "sort"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT max(wide) FROM t GROUP BY few",
        "SELECT max(wide) FROM t GROUP BY many",
        "SELECT max(wide), min(wide), max(wide || wide) FROM t GROUP BY id % 3000",
        "SELECT max(repeat(md5(id::text), 50)) FROM t GROUP BY id % 3000",
        "SELECT max(wide) FROM t GROUP BY CASE WHEN id % 10 = 0 THEN id END",
        "SELECT length(string_agg(wide, '')) FROM t GROUP BY id % 200",
        "SELECT count(*) FROM t GROUP BY wide",
        "SELECT count(*) FROM t GROUP BY (SELECT wide FROM t LIMIT 1) || id % 2000",
        f"SELECT {PIVOT} FROM t GROUP BY id",
        "SELECT max(CASE WHEN id > 3000 THEN wide END) FROM t GROUP BY id % 3000",
    ],
    ids=[
        *("few", "many", "shared", "computed", "skew", "large state", "wide key", "repeated key"),
        *("many aggregates", "late growth"),
    ],
)
def test_cbt_needs_little_more_than_a_plan_that_spills(db, t, query, plan):
    db.execute(f"SET enable_{'sort' if plan == 'hashagg' else 'hashagg'} = off")
    stock_memory, stock_disk = stock_usage(db, query)
    memory, disk = our_usage(db, query)
    assert memory <= 2 * (stock_memory or 512)
    assert disk <= 1.5 * stock_disk


def test_cbt_does_not_spill_in_place_of_a_plan_that_streams(db):
    db.execute("""
        CREATE TABLE lines AS SELECT i / 2 AS invoice, i AS line FROM generate_series(1, 100000) i;
        CREATE INDEX ON lines (invoice, line);
        ANALYZE lines;
        SET work_mem = '256kB'; SET random_page_cost = 6; SET temp_file_limit = 0""")
    query = "SELECT invoice, sum(line) FROM lines GROUP BY 1"
    assert printed_rows(db, query) == stock_rows(db, query)
    use_mode(db, "force")
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
        db.execute(query)


@pytest.fixture
def overestimated(db):
    """The planner expects tens of thousands of groups, by k and by the month."""
    db.execute("""
        CREATE TABLE o AS SELECT id, id % 100 AS k, md5(id::text) AS s,
            timestamp '2020-01-01' + id % 50000 * interval '1 hour' AS ts
            FROM generate_series(1, 150000) AS id;
        ALTER TABLE o ALTER k SET (n_distinct = -1);
        ANALYZE o;
        SET jit = off; SET max_parallel_workers_per_gather = 0; SET temp_file_limit = 0""")


def test_cbt_sees_that_a_limit_makes_hashing_cheaper(db, overestimated):
    """The planner expects a sixth of the rows. Without the LIMIT it would sort them."""
    db.execute("SET work_mem = '3MB'")
    rows = "o WHERE id + 0 > 0 AND coalesce(id > 0, true)"
    query = f"SELECT k, max(s) FROM {rows} GROUP BY k ORDER BY k"
    use_mode(db, "off")
    assert "GroupAggregate" in plan_text(db, query)
    query += " LIMIT 10"
    succeeds_like_hashing(db, query)
    compare(db, query)


def test_cbt_stores_no_rows_in_place_of_hashing(db, overestimated):
    month = "date_trunc('month', ts)"
    succeeds_like_hashing(db, f"SELECT {month}, grouping({month}), max(s) FROM o GROUP BY 1")


ORDER_READERS = {
    "outer order": "SELECT * FROM ({}) AS g ORDER BY k",
    "outer limit": "SELECT * FROM ({}) AS g ORDER BY k LIMIT 45000",
    "merge join": "SELECT * FROM ({}) AS g JOIN generate_series(1, 500) AS n ON n = k",
    "merge append": "SELECT * FROM (({0}) UNION ALL ({0})) AS g ORDER BY k",
    "outer window": "SELECT *, rank() OVER (ORDER BY k) FROM ({}) AS g",
}


def readers_of_order(aggregate, index):
    groups = f"SELECT k, {aggregate} AS a FROM u GROUP BY k"
    yield from (reader.format(groups) for reader in ORDER_READERS.values())
    yield f"SELECT {aggregate}, rank() OVER (ORDER BY k) FROM u GROUP BY k"
    yield f"SELECT DISTINCT ON (k) k, {aggregate} FROM u GROUP BY k"
    if index:  # the node may displace a plan that is sure to sort
        yield f"{groups} ORDER BY k, count(*)"


def grouping_strategies(db, query):
    nodes = [node for node in plan_nodes(db, query) if node.get("Group Key") in (["k"], ["u.k"])]
    return {node.get("Strategy", NODE) for node in nodes}


@pytest.mark.parametrize(
    ("aggregate", "index"), [("json_agg(id)", False), ("sum(id)", True)], ids=["sort", "index"]
)
def test_cbt_leaves_an_order_that_a_later_step_wants(db, aggregate, index):
    """Hashing is the cheapest way to group, and at some of these costs not the one chosen."""
    db.execute("""
        CREATE TABLE u AS SELECT id, id / 2 AS k FROM generate_series(1, 100000) AS id;
        ANALYZE u;
        SET jit = off; SET max_parallel_workers_per_gather = 0; SET enable_hashjoin = off""")
    if index:
        db.execute("CREATE INDEX ON u (k)")
    groups = f"SELECT k, {aggregate} AS a FROM u GROUP BY k"
    displaced, tried = set(), set()
    for cost in (1.25**step for step in range(20)):
        db.execute(f"SET random_page_cost = {cost}; SET cpu_index_tuple_cost = {cost / 400}")
        use_mode(db, "off")
        if grouping_strategies(db, groups) != {"Hashed"}:
            continue
        ordered = [
            query
            for query in readers_of_order(aggregate, index)
            if grouping_strategies(db, query) == {"Sorted"}
            and ("Index Scan" in plan_text(db, query)) == index
        ]
        use_mode(db, "auto")
        if grouping_strategies(db, groups) == {NODE}:
            tried.update(ordered)
            displaced.update(query for query in ordered if NODE in plan_text(db, query))
            assert NODE in plan_text(db, f"SELECT count(a) FROM ({groups}) AS g")
            assert NODE in plan_text(db, f"SELECT * FROM ({groups}) AS g ORDER BY a::text")
    assert displaced == set()
    assert tried == set(readers_of_order(aggregate, index))


def test_cbt_looks_at_the_plan_of_each_partition(db):
    db.execute("""
        CREATE TABLE p (k int, v int) PARTITION BY RANGE (k);
        CREATE TABLE small PARTITION OF p FOR VALUES FROM (MINVALUE) TO (0);
        CREATE TABLE large PARTITION OF p FOR VALUES FROM (0) TO (MAXVALUE);
        INSERT INTO p SELECT i / 2, i FROM generate_series(-200, 100000) AS i;
        CREATE INDEX ON large (k);
        ANALYZE p;
        SET enable_partitionwise_aggregate = on; SET max_parallel_workers_per_gather = 0;
        SET work_mem = '256kB'; SET random_page_cost = 6; SET temp_file_limit = 0""")
    query = "SELECT k, sum(v) FROM p GROUP BY k"
    assert printed_rows(db, query) == stock_rows(db, query)
    plan = plan_text(db, query)
    assert plan.index("HashAggregate") < plan.index("GroupAggregate")


@pytest.mark.parametrize(
    "aggregate",
    ["var_pop((id + {})::numeric)", "sum((id + {})::numeric)", "avg(hashint4(id + {}))"],
    ids=["general", "decimal", "fast"],
)
def test_cbt_writes_no_file_for_states_where_sorting_writes_none(db, t, aggregate):
    db.execute("SET hash_mem_multiplier = 1; SET enable_hashagg = off")
    aggregates = ", ".join(aggregate.format(n) for n in range(7))
    grouping = f"SELECT {aggregates} FROM (SELECT id FROM t LIMIT {{}}) AS r GROUP BY id"
    query = grouping.format(most_that_fit(db, grouping))
    db.execute("SET temp_file_limit = 0")
    compare(db, query)


def test_cbt_follows_work_mem_in_a_cached_plan(db, t):
    db.execute("SET enable_sort = off; PREPARE p AS SELECT max(wide) FROM t GROUP BY id % 3000")
    assert our_usage(db, "EXECUTE p")[1] > 0
    db.execute("SET work_mem = '16MB'")
    assert our_usage(db, "EXECUTE p")[1] == 0
