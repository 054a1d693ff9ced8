"""CBT Aggregate keeps its groups across rescans, unless their input has changed."""

import pytest
from cbt_plans import NODE, analyzed_nodes, compare, printed_rows, stock_rows
from scans import plan_nodes

from harness.plans import plan_text

LEVELS = 6
AGGREGATES = ["max(dst)", "max(dst::numeric)", "count(DISTINCT dst)", "length(json_agg(dst)::text)"]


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
