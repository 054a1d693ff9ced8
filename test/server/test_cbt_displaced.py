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


def test_cbt_needs_no_file_for_wide_arguments_by_default(db):
    """The planner expects every row to be a group of its own, and so chooses the node."""
    db.execute(f"""
        CREATE TABLE docs AS SELECT id % 2500 AS k, jsonb_build_object('t', wide) AS doc
            FROM {WIDE_ROWS.format(40000)};
        ALTER TABLE docs ALTER k SET (n_distinct = -1);
        ANALYZE docs;
        SET jit = off; SET work_mem = '3MB'; SET temp_file_limit = 0; SET enable_sort = off""")
    query = "SELECT k, md5(max(doc->>'t')) FROM docs GROUP BY k"
    assert NODE in plan_text(db, query)
    assert printed_rows(db, query) == stock_rows(db, query)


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
        ("k", "length(string_agg(wide, ''))"),
    ],
    ids=["words", "text key", "wide key", "wide state", "many keys", "small state", "large state"],
)
def test_cbt_writes_no_file_where_hashing_writes_none(db, t, key, aggregates):
    db.execute("SET enable_sort = off; SET work_mem = '128kB'")
    grouping = f"SELECT {aggregates} FROM {ROWS} GROUP BY {key}"
    query = grouping.format(most_that_fit(db, grouping))
    stock_memory, _ = stock_usage(db, query)
    db.execute("SET temp_file_limit = 0")
    compare(db, query)
    assert our_usage(db, query)[0] <= 2 * stock_memory


@pytest.mark.parametrize("argument", ["wide", "id"])
def test_cbt_writes_no_file_where_sorting_writes_none(db, t, argument):
    db.execute("SET hash_mem_multiplier = 1")
    grouping = f"SELECT count(DISTINCT {argument}) FROM t WHERE id <= {{}} GROUP BY id / 3"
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
