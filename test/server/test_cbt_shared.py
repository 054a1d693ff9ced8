"""Parallel plans in which all processes share one CBT Aggregate."""

import os
import select
import struct

import psycopg
import pytest
from cbt_plans import NODE, SHARED, analyzed_nodes, compare, force, printed_rows, stock_rows
from scans import plan_nodes

from harness.plans import plan_text

GROUPS = "SELECT k, count(DISTINCT s) AS m, sum(n) FROM t GROUP BY k"


@pytest.fixture
def t(db):
    db.execute(f"""
        CREATE TABLE t AS SELECT id, nullif(hashint4(id) % 3000, 1) AS k, 's' || id % 50 AS s,
            id / 8.0 AS n FROM generate_series(1, 20000) AS id;
        CREATE TABLE levels WITH (parallel_workers = 0) AS SELECT generate_series(1, 4) AS level;
        ANALYZE t, levels; SET jit = off; {SHARED}""")


@pytest.mark.parametrize("work_mem", ["64kB", "4MB"])
def test_cbt_is_shared_by_any_number_of_processes(db, t, work_mem):
    db.execute(f"SET work_mem = '{work_mem}'; ALTER TABLE t SET (parallel_workers = 4)")
    for workers, leader in ((0, "on"), (1, "off"), (4, "on"), (4, "off")):
        db.execute(f"""SET max_parallel_workers_per_gather = 4;
            SET max_parallel_workers = {workers}; SET parallel_leader_participation = {leader}""")
        compare(db, GROUPS, "Stage: Shared")
    [node] = analyzed_nodes(db, GROUPS)
    assert (node["Disk Usage"] > 0) == (work_mem == "64kB")
    assert db.execute("SELECT * FROM pg_ls_tmpdir()").fetchall() == []


def test_cbt_lets_the_rest_of_the_plan_go_on_in_parallel(db, t):
    db.execute("SET parallel_tuple_cost = 10")
    for query in (
        f"SELECT sum(m) FROM ({GROUPS}) AS g",
        f"SELECT m, count(*) FROM ({GROUPS}) AS g GROUP BY m",
        f"{GROUPS} ORDER BY 3 DESC, 1 LIMIT 5",
        f"SELECT count(*) FROM ({GROUPS}) AS a JOIN ({GROUPS}) AS b USING (k)",
        f"SELECT sum(m) FROM (({GROUPS}) UNION ALL ({GROUPS})) AS u",
    ):
        compare(db, query, "Stage: Shared")
        gathers = [node for node in plan_nodes(db, query) if "Gather" in node["Node Type"]]
        assert "Custom Scan" not in (gather["Plans"][0]["Node Type"] for gather in gathers)


def test_cbt_runs_a_shared_plan_without_parallelism(db, t):
    """A query that is asked for some of its rows gets no workers and no shared memory."""
    force(db, GROUPS, "Stage: Shared")
    db.execute(f"""CREATE FUNCTION first_group() RETURNS bigint LANGUAGE plpgsql AS
        'DECLARE g record; BEGIN {GROUPS} ORDER BY 3 DESC INTO g; RETURN g.m; END'""")
    assert printed_rows(db, "SELECT first_group()") == stock_rows(
        db, f"SELECT m FROM ({GROUPS} ORDER BY 3 DESC LIMIT 1) AS g"
    )


@pytest.mark.parametrize("work_mem", ["64kB", "4MB"])
def test_cbt_keeps_its_exports_when_the_gather_is_rescanned(db, t, work_mem):
    db.execute(f"""SET work_mem = '{work_mem}'; SET enable_material = off;
        SET enable_hashjoin = off; SET enable_mergejoin = off""")
    query = f"SELECT level, k FROM levels LEFT JOIN ({GROUPS}) AS g ON m = level"
    compare(db, query, "Stage: Shared")
    db.execute("SET max_parallel_workers = 0")
    [node] = analyzed_nodes(db, query)
    assert (node["Actual Loops"], node["Plans"][0]["Actual Loops"]) == (4, 2)


def test_cbt_exports_nothing_without_workers(db, t, shared_cluster):
    """What is exported past its share of memory shows as the files of a file set.

    The last process to leave removes and logs them, and a worker can no longer tell the client.
    """
    db.execute("SET work_mem = '64kB'; SET log_temp_files = 0")
    for workers in (0, 2):
        db.execute(f"SET max_parallel_workers = {workers}")
        force(db, GROUPS, "Stage: Shared")
        since = len(shared_cluster.log())
        [gather, *_] = plan_nodes(db, GROUPS, "ANALYZE")
        log = shared_cluster.log()[since:]
        assert "temporary file" in log
        assert ("fileset" in log) == (gather["Workers Launched"] > 0)


def bind(db, portal, query):
    """Starts a portal without running it, for which libpq has no call.  Needs a transaction."""
    messages = {b"P": f"\0{query}\0\0\0", b"B": portal + "\0" * 8, b"S": ""}
    for kind, body in messages.items():
        os.write(db.fileno(), kind + struct.pack("!i", 4 + len(body)) + body.encode())
    reply = b""
    while not reply[:-1].endswith(b"Z\0\0\0\5"):
        select.select([db.fileno()], [], [])
        reply += os.read(db.fileno(), 1024)


@pytest.mark.parametrize(("before", "after"), [("64kB", "4MB"), ("4MB", "64kB")])
def test_cbt_is_shared_though_work_mem_changes_before_workers_start(db, t, before, after):
    query = "SELECT id, count(DISTINCT s) FROM t GROUP BY id"
    expected = stock_rows(db, query)
    db.execute(f"SET work_mem = '{before}'")
    force(db, query, "Stage: Shared")
    with db.transaction():
        bind(db, "bound", query)
        db.execute(f"SET work_mem = '{after}'")
        assert printed_rows(db, "FETCH ALL bound") == expected


def test_cbt_shares_the_work_again_when_its_input_changes(db, t):
    db.execute("SET work_mem = '64kB'")
    groups = "SELECT count(DISTINCT s) AS m FROM t WHERE id > (SELECT level * 999) GROUP BY k"
    compare(db, f"SELECT level, (SELECT sum(m * m) FROM ({groups}) AS g) FROM levels", "Shared")


def test_cbt_ends_a_shared_plan_early(db, t):
    db.execute("SET work_mem = '64kB'")
    force(db, limited := f"{GROUPS} LIMIT 3", "Stage: Shared")
    assert len(db.execute(limited).fetchall()) == 3
    force(db, failing := GROUPS.replace("sum(n)", "sum(1 / (id - 19000))"), "Stage: Shared")
    with pytest.raises(psycopg.errors.DivisionByZero):
        db.execute(failing)
    assert db.execute("SELECT * FROM pg_ls_tmpdir()").fetchall() == []


def test_cbt_exports_no_file_where_hashing_writes_none(db, t):
    db.execute("SET work_mem = '2MB'; SET temp_file_limit = 0; SET enable_sort = off")
    compare(db, "SELECT k, s, count(*) FROM t GROUP BY k, s", "Stage: Shared")


def test_cbt_takes_everyday_queries_by_default(db):
    """The table is as wide as a real one, and just large enough for a parallel scan."""
    db.execute("""
        CREATE TABLE visits AS SELECT i % 3000 AS city, i % 100 AS country, hashint4(i) AS visitor,
            timestamptz '2024-01-01' + i * interval '1 min' AS at, (i % 999)::numeric(9, 2) AS paid,
            repeat('x', 40) AS rest FROM generate_series(1, 200000) AS i;
        ANALYZE visits""")
    for query in (
        "city, avg(paid), sum(paid) FROM visits GROUP BY 1",
        "city, count(*) FROM visits GROUP BY 1 ORDER BY 2 DESC LIMIT 10",
        "country, count(DISTINCT visitor) FROM visits GROUP BY 1",
        "count(DISTINCT visitor) FROM visits",
        "city, percentile_cont(0.5) WITHIN GROUP (ORDER BY paid) FROM visits GROUP BY 1",
        "date_trunc('day', at), count(*) FROM visits GROUP BY 1 ORDER BY 1",
        "country, city % 5, count(*) FROM visits GROUP BY ROLLUP (1, 2)",
        "city FROM visits UNION SELECT country FROM visits",
    ):
        assert NODE in plan_text(db, f"SELECT {query}"), query
