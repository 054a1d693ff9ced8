"""CBT Aggregate keeps its groups across rescans, unless their input has changed."""

import pytest
from cbt_plans import NODE, PARALLEL, analyzed_nodes, compare, force, printed_rows, stock_rows
from scans import plan_nodes

from harness.plans import plan_text

LEVELS = 6
AGGREGATES = [
    "max(dst)",
    "max(dst::numeric)",
    "bit_or(dst)",
    "count(DISTINCT dst)",
    "bit_or(DISTINCT dst)",
    "length(json_agg(dst)::text)",
]


@pytest.fixture
def links(db):
    db.execute(f"""
        CREATE TABLE links AS SELECT CASE WHEN i % 3 > 0 THEN i % 2500 END AS src, i % 11 AS dst
            FROM generate_series(1, 9000) AS i;
        CREATE TABLE levels AS SELECT generate_series(1, {LEVELS}) AS level;
        ANALYZE links, levels; SET jit = off""")


def for_each_level(subquery):
    return f"SELECT level, ({subquery}) FROM levels"


def scans_of_the_input(db, query):
    """Checks the answer too."""
    compare(db, query)
    [node] = analyzed_nodes(db, query)
    assert node["Actual Loops"] == LEVELS
    [child] = [plan for plan in node["Plans"] if plan["Parent Relationship"] == "Outer"]
    return child["Actual Loops"]


def test_cbt_reads_its_input_once_by_default(db):
    db.execute("""
        CREATE TABLE links AS SELECT i % 25000 AS src, i % 101 AS dst
            FROM generate_series(1, 100000) AS i;
        CREATE TABLE levels AS SELECT generate_series(95, 100) AS level;
        ANALYZE links, levels; SET jit = off""")
    query = for_each_level(
        "SELECT count(*) FROM (SELECT max(dst) m FROM links GROUP BY src) t WHERE m > level"
    )
    assert NODE in plan_text(db, query)
    [scan] = [n for n in plan_nodes(db, query, "ANALYZE") if n.get("Relation Name") == "links"]
    assert scan["Actual Loops"] == 1
    assert printed_rows(db, query) == stock_rows(db, query)


@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_cbt_keeps_its_groups_when_only_their_readers_change(db, links, aggregate):
    groups = f"SELECT src, {aggregate} AS m FROM links GROUP BY src"
    readers = [
        f"SELECT sum(m) FROM ({groups}) AS g WHERE m > level",
        f"SELECT sum(m * level) FROM ({groups} OFFSET 0) AS g",
        f"SELECT count(*) FROM ({groups} HAVING {aggregate} > level LIMIT level * 300) AS g",
    ]
    for work_mem in ("16MB", "512kB", "64kB"):
        db.execute(f"SET work_mem = '{work_mem}'")
        for reader in readers:
            assert scans_of_the_input(db, for_each_level(reader)) == 1


@pytest.mark.parametrize("lateral", ["", "LATERAL"])
def test_cbt_keeps_its_groups_inside_a_nested_loop(db, links, lateral):
    db.execute("""SET work_mem = '64kB'; SET enable_material = off; SET enable_memoize = off;
        SET enable_hashjoin = off; SET enable_mergejoin = off""")
    having = "HAVING max(dst) >= level" if lateral else ""
    groups = f"SELECT max(dst) AS m FROM links GROUP BY src {having}"
    query = f"""SELECT level, m FROM levels
        LEFT JOIN {lateral} ({groups}) AS g ON m BETWEEN level AND level + 1"""
    assert scans_of_the_input(db, query) == 1


@pytest.mark.parametrize("function", ["sum", "bit_xor"])
def test_cbt_groups_again_when_the_input_changes(db, links, function):
    for groups in (
        "(dst) AS m FROM links WHERE dst > level GROUP BY src",
        "(dst) AS m FROM links GROUP BY src % level",
        "(dst * level) AS m FROM links GROUP BY src",
        "(dst) FILTER (WHERE dst > level) AS m FROM links GROUP BY src",
        "(dst * (SELECT level + 1)) AS m FROM links GROUP BY src",
        "((SELECT dst + l.level FROM levels l WHERE l.level = levels.level)) AS m"
        " FROM links GROUP BY src",
        "((dst IN (SELECT generate_series(1, level)))::int) AS m FROM links GROUP BY src",
    ):
        query = for_each_level(f"SELECT sum(m * m) FROM (SELECT {function}{groups}) AS g")
        assert scans_of_the_input(db, query) == LEVELS


def test_cbt_follows_parameters_that_change_at_different_rates(db, links):
    query = """SELECT a, (SELECT array_agg((SELECT sum(m) FROM (SELECT sum(dst * a) AS m FROM links
        GROUP BY src HAVING max(dst) > level) AS g)) FROM levels) FROM generate_series(1, 3) AS a"""
    compare(db, query)
    [node] = analyzed_nodes(db, query)
    assert (node["Actual Loops"], node["Plans"][0]["Actual Loops"]) == (3 * LEVELS, 3)


def test_cbt_never_finalizes_a_spoiled_state(db, links):
    db.execute("""
        CREATE AGGREGATE collected(anynonarray) (STYPE = internal, SFUNC = array_agg_transfn,
            FINALFUNC = array_agg_finalfn, FINALFUNC_EXTRA, FINALFUNC_MODIFY = READ_WRITE);
        SET enable_sort = off; SET work_mem = '64MB'""")
    groups = "SELECT cardinality(collected(dst)) AS m FROM links GROUP BY src"
    query = for_each_level(f"SELECT sum(m) FROM ({groups}) AS g WHERE m > level")
    assert scans_of_the_input(db, query) == LEVELS


# The planner splits the grouping if it expects few groups, and if operators are costly.
TWO_STAGES = f"""{PARALLEL}; SET parallel_tuple_cost = 0.1; SET cpu_operator_cost = 0.1;
    ALTER TABLE links ALTER src SET (n_distinct = 10); ANALYZE links; SET work_mem = '64kB'"""


@pytest.mark.parametrize("workers", [0, 2])
def test_cbt_starts_again_below_a_gather_that_is_rescanned(db, links, workers):
    """The leader's share of the rows differs in each scan, so it may not keep its groups."""
    db.execute(f"""{TWO_STAGES}; SET max_parallel_workers = {workers};
        SET enable_material = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
        CREATE AGGREGATE spoiled(numeric) (
            STYPE = internal, SFUNC = numeric_avg_accum, FINALFUNC = numeric_sum,
            FINALFUNC_MODIFY = READ_WRITE, COMBINEFUNC = numeric_avg_combine, PARALLEL = SAFE,
            SERIALFUNC = numeric_avg_serialize, DESERIALFUNC = numeric_avg_deserialize);
        ALTER TABLE levels SET (parallel_workers = 0)""")
    for call, scans in (("bit_xor(dst)", 1), ("spoiled(dst)", LEVELS)):
        query = f"""SELECT level, src, m FROM levels
            LEFT JOIN (SELECT src, {call} AS m FROM links GROUP BY src) AS g ON m % 7 = level"""
        compare(db, query, "Stage: Partial")
        final, _ = analyzed_nodes(db, query)
        assert (final["Actual Loops"], final["Plans"][0]["Actual Loops"]) == (LEVELS, scans)


@pytest.mark.parametrize("parallel", [False, True], ids=["initplan", "partial"])
def test_cbt_keeps_no_file_for_a_parameter_that_never_changes(db, links, parallel):
    db.execute("""
        CREATE FUNCTION files_after(numeric) RETURNS bigint PARALLEL RESTRICTED
            RETURN (SELECT count(*) FROM pg_ls_tmpdir());
        SET work_mem = '64kB'; SET hash_mem_multiplier = 1""")
    if parallel:
        db.execute(f"{TWO_STAGES}; SET max_parallel_workers = 0")
    aggregate = "bit_or(dst)" if parallel else "count(*)"
    groups = f"SELECT {aggregate} AS n FROM links GROUP BY src, dst"
    query = f"SELECT files_after(sum(n)) FROM ({groups}) AS g"
    if not parallel:
        query += " JOIN levels ON level = n + (SELECT min(level) FROM levels)"
    force(db, query, "Stage: Partial" if parallel else "InitPlan")
    assert analyzed_nodes(db, query)[-1]["Disk Usage"] > 0
    assert db.execute(query).fetchall() == [(0,)]
