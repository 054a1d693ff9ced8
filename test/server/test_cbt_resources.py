"""CBT Aggregate's memory and its temporary file."""

import psycopg
import pytest
from cbt_plans import analyzed_nodes, compare, force
from servers import in_background, new_server, small_file_system

from harness.process import wait_until

LIMIT_KB = 256
# A hash and an integer, compressed, with their share of a fragment's header.
PACKED_ROW_BYTES = 10
SMALL_MEMORY = f"SET work_mem = '{LIMIT_KB}kB'; SET hash_mem_multiplier = 1; SET jit = off"


def grouping(rows, key="v", aggregates="count(*), sum(v)"):
    """The rows stream out of a target list, so that only the grouping makes a file."""
    return (
        f"SELECT {key}, {aggregates} FROM (SELECT generate_series(1, {rows}) AS v) AS t GROUP BY 1"
    )


def temporary_files(db):
    return db.execute("SELECT name FROM pg_ls_tmpdir()").fetchall()


@pytest.mark.parametrize(
    ("key", "aggregates", "most"),
    [
        ("v", "count(*), sum(v)", 1),
        ("greatest(v, 90000)", "count(DISTINCT v)", 1),
        ("greatest(v, 90000)", "bit_or(DISTINCT v)", 1),
        ("v / 2", "sum(v::numeric), max(v::numeric)", 1),
        # Both trees stay in memory until they have more rows than a Sort could hold.
        ("v % 3", "percentile_cont(0.5) WITHIN GROUP (ORDER BY v), count(DISTINCT v)", 1.5),
        # The tree stays in memory until it has more groups than HashAggregate could hold.
        ("repeat(md5(v::text), 3)", "count(*)", 1.25),
        # The group table takes what HashAggregate would, and the tree comes on top of that.
        ("v / 2", "var_pop(v::numeric)", 1.5),
    ],
)
def test_cbt_holds_to_its_memory(db, key, aggregates, most):
    db.execute(SMALL_MEMORY)
    [node] = analyzed_nodes(db, grouping(100_000, key, aggregates))
    assert LIMIT_KB / 2 < node["Peak Memory Usage"] <= LIMIT_KB * most
    assert node["Compression Ratio"] > 1.5
    assert node["Disk Usage"] > 0
    assert node["Temp Written Blocks"] >= node["Disk Usage"] // 8 - 1
    assert temporary_files(db) == []


def test_cbt_work_grows_smoothly_for_array_agg(db):
    """From well within the memory to well past it, each level writes a row twice at most."""
    db.execute(SMALL_MEMORY)
    spills = []
    for rows in (2000 << doubling for doubling in range(7)):
        [node] = analyzed_nodes(db, grouping(rows, f"v % {rows // 10}", "array_agg(v)"))
        levels = node["Tree Height"] - 1
        assert node["Peak Memory Usage"] <= LIMIT_KB
        assert levels <= 3
        assert node["Disk Usage"] * 1024 <= 2 * levels * rows * PACKED_ROW_BYTES
        spills.append(node["Disk Usage"] > 0)
    assert (spills[0], spills[-1]) == (False, True)


def test_cbt_needs_no_file_for_few_groups(db):
    db.execute(SMALL_MEMORY)
    query = grouping(100_000, "v % 50", "sum(v::numeric), max(v::text), count(*)")
    [node] = analyzed_nodes(db, query)
    assert node["Disk Usage"] == 0
    compare(db, query)


def test_cbt_survives_wrong_estimates(db):
    db.execute(f"""{SMALL_MEMORY};
        CREATE TABLE w AS SELECT v, v % 7 AS few FROM generate_series(1, 50000) AS v;
        ALTER TABLE w ALTER v SET (n_distinct = 1), ALTER few SET (n_distinct = -1);
        ANALYZE w""")
    compare(db, many := "SELECT v, count(*) FROM w GROUP BY 1")
    [node] = analyzed_nodes(db, many)
    assert node["Peak Memory Usage"] <= LIMIT_KB
    assert node["Fast Splits"] > node["Slow Splits"]
    [node] = analyzed_nodes(db, "SELECT few, count(*) FROM w GROUP BY 1")
    assert (node["Disk Usage"], node["Actual Rows"]) == (0, 7)


@pytest.mark.parametrize("aggregate", ["count(DISTINCT v::text)", "bit_or(v)"])
def test_cbt_rescans_leak_nothing(db, aggregate):
    memory = "(SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE p IS NOT NULL)"
    inner = grouping(20, "v % 2", f"sum(v::numeric * p), {aggregate}")
    query = f"""
        SELECT (SELECT count(s + a) FROM ({inner}) AS g (k, s, a)),
            CASE WHEN p % 5000 = 0 THEN {memory} END
        FROM (SELECT generate_series(1, 15000) AS p) AS outer_rows"""
    force(db, query)
    sizes = [size for _, size in db.execute(query) if size is not None]
    assert sizes[2] - sizes[1] < 20_000


def test_cbt_leaves_no_file_after_a_cancel(db, connect):
    db.execute(SMALL_MEMORY)
    force(db, query := grouping(2_000_000_000))
    watcher = connect()
    outcome = in_background(db.execute, query)
    wait_until(lambda: temporary_files(watcher), "the node to spill")
    db.cancel()
    with pytest.raises(psycopg.errors.QueryCanceled):
        outcome.result()
    assert temporary_files(db) == []


def test_cbt_obeys_temp_file_limit(db):
    db.execute(f"{SMALL_MEMORY}; SET temp_file_limit = '300kB'")
    force(db, query := grouping(1_000_000))
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match="temp_file_limit"):
        db.execute(query)
    assert temporary_files(db) == []


def test_cbt_leaves_no_file_on_a_full_disk(make_cluster):
    cluster = new_server(make_cluster)
    with small_file_system(cluster, "1m") as disk:
        db = cluster.start().connect()
        db.execute(f"CREATE TABLESPACE small LOCATION '{disk}'")
        db.execute(f"{SMALL_MEMORY}; SET temp_tablespaces = small")
        force(db, query := grouping(1_000_000))
        with pytest.raises(psycopg.errors.DiskFull, match="could not write to file"):
            db.execute(query)
        assert [path for path in disk.rglob("*") if path.is_file()] == []
