"""Grouping sets and UNION through CBT Aggregate, against the stock plan."""

import pytest
from cbt_plans import (
    NODE,
    PARALLEL,
    analyzed_nodes,
    compare,
    compare_everywhere,
    force,
    printed_rows,
    stock_rows,
    use_mode,
)

from harness.plans import plan_text


@pytest.fixture
def t(db):
    """Each key has nulls of its own, which only GROUPING() tells from those of a set."""
    db.execute("""
        CREATE TABLE t AS SELECT id, nullif(id % 7, 0) AS a, nullif('b' || id % 90, 'b1') AS b,
            nullif(id % 11, 3)::text::varchar AS c, id / 4.0 AS n
            FROM generate_series(1, 3000) AS id;
        ALTER TABLE t ADD PRIMARY KEY (id);
        ANALYZE t; SET jit = off""")


SETS = [
    "a, b, c, grouping(a, b, c), count(*), sum(n) FROM t GROUP BY ROLLUP (a, b, c)",
    "a, b, grouping(b, a), sum(a), max(b), count(DISTINCT c) FROM t GROUP BY CUBE (a, b)",
    "a, b, count(*) FROM t GROUP BY GROUPING SETS (a, a, (), (), (b, a))",
    "a, b FROM t GROUP BY a, ROLLUP (b) HAVING b IS NULL OR grouping(a) = 0 AND min(id) > 90",
    "a, a + 1, (a + 1) * 2, sum(a + 1) FILTER (WHERE a > 2) FROM t GROUP BY CUBE (a, a + 1)",
    "a, a + 1, c::text, count(*) FROM t GROUP BY a, ROLLUP (a + 1, c)",
    "id, n, a, percentile_cont(0.5) WITHIN GROUP (ORDER BY a) FROM t GROUP BY id, ROLLUP (a)",
    "a, upper(b), count(*) FROM t GROUP BY DISTINCT ROLLUP (a, upper(b)), ROLLUP (a) ORDER BY 2",
    "a, (SELECT grouping(t.a)), rank() OVER (ORDER BY sum(id)) FROM t GROUP BY ROLLUP (a)",
    "x, count(y) FROM t LEFT JOIN (SELECT id, coalesce(a, 0) AS x, 1 AS y FROM t) AS r"
    " ON r.id = t.a GROUP BY ROLLUP (x)",
    "a, count(*) FROM t WHERE a = 1 GROUP BY ROLLUP (a)",
]


def test_cbt_computes_grouping_sets(db, t):
    for query in SETS:
        assert compare_everywhere(db, f"SELECT {query}")


def test_cbt_makes_constant_keys_and_twins_null_as_the_stock_plan_does(db, t):
    """Whether the node can take these depends on the server's version."""
    for keys in ("1 AS x, a AS y", "a AS x, a AS y", "now() AS x, 'c'::text AS y"):
        for rows in (
            f"{keys}, count(*) FROM t",
            f"x, y, count(*) FROM (SELECT {keys} FROM t) AS r",
        ):
            query = f"SELECT x IS NULL, y, count FROM (SELECT {rows} GROUP BY CUBE (1, 2)) AS g"
            expected = stock_rows(db, query)
            use_mode(db, "force")
            assert printed_rows(db, query) == expected, query


@pytest.mark.parametrize(
    "query",
    [
        "DISTINCT 'total'::text, a, count(*) FROM t GROUP BY GROUPING SETS ((1, 2), (2))",
        "DISTINCT x, y FROM (SELECT a AS x, a AS y FROM t) AS r GROUP BY CUBE (x, y)",
        "DISTINCT a + 1, successor(a) FROM t GROUP BY CUBE (1, 2)",
        "a + 1, successor(a) FROM t GROUP BY a + 1, ROLLUP (a)",
        "successor(a), a + 1 FROM t GROUP BY a, ROLLUP (a + 1)",
        "a + 1 FROM t GROUP BY a + 1, ROLLUP (a) HAVING successor(a) > 2 OR count(*) > 500",
    ],
)
def test_cbt_does_not_confuse_columns_that_sets_make_null_with_their_doubles(db, t, query):
    """The planner inlines the function, which then looks just like the key."""
    db.execute("CREATE FUNCTION successor(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 + 1")
    expected = stock_rows(db, f"SELECT {query}")
    use_mode(db, "force")
    assert printed_rows(db, f"SELECT {query}") == expected


def test_cbt_leaves_alone_the_sets_whose_output_is_not_matched_to_their_keys(db, t):
    for query in (
        "coalesce(a + 1, 0), rank() OVER (ORDER BY sum(id)) FROM t GROUP BY ROLLUP (a + 1)",
        "n, coalesce(a + 1, 0), count(*) OVER () FROM t GROUP BY id, ROLLUP (a + 1)",
        "current_date IS NULL, count(*) FROM t GROUP BY a, ROLLUP (current_date)",
        "count(*) FROM t GROUP BY ROLLUP (1 + 1, a) HAVING 1 + 1 IS NOT NULL",
        "count(*) FROM t GROUP BY ROLLUP (a + (SELECT 2)) HAVING a + (SELECT 2) IS NULL",
    ):
        expected = stock_rows(db, f"SELECT {query}")
        use_mode(db, "force")
        assert printed_rows(db, f"SELECT {query}") == expected, query


def test_cbt_gives_each_empty_set_a_row_without_input(db, t):
    query = "SELECT a, count(*), sum(n), count(DISTINCT b) FROM t WHERE n < 0 GROUP BY "
    assert len(compare_everywhere(db, query + "GROUPING SETS (a, (), ())")) == 2
    assert len(compare_everywhere(db, query + "a, ROLLUP (b)")) == 0


def test_cbt_keeps_its_sets_across_rescans(db, t):
    groups = "SELECT count(DISTINCT c) AS m FROM t GROUP BY CUBE (a, b) OFFSET 0"
    query = f"SELECT (SELECT sum(m) FROM ({groups}) AS g WHERE m > p) FROM generate_series(1, 4) p"
    compare(db, query, "Grouping Sets: ")
    [node] = analyzed_nodes(db, query)
    assert (node["Actual Loops"], node["Plans"][0]["Actual Loops"]) == (4, 1)


def test_cbt_removes_the_duplicates_of_a_union(db, t):
    for query in (
        "SELECT a, b FROM t UNION SELECT id % 9, c FROM t",
        "SELECT n FROM t UNION SELECT id + 0.1 FROM t UNION SELECT NULL ORDER BY 1 LIMIT 99",
        "SELECT 1, b FROM t UNION SELECT 2, b FROM t",
        "(SELECT a FROM t UNION SELECT id FROM t) UNION ALL SELECT a FROM t",
        "SELECT * FROM (SELECT a FROM t UNION SELECT id FROM t WHERE id < 0) AS u WHERE a > 2",
    ):
        for settings in ("SET work_mem = '64kB'", PARALLEL):
            db.execute(settings)
            assert compare(db, query)
        db.execute("RESET ALL")


@pytest.mark.parametrize(
    "outer",
    [
        "SELECT sum(x) FROM (({}) UNION ALL SELECT id::float8 FROM t) AS u (x)",
        "({}) UNION SELECT id::float8 FROM t",
        "({}) EXCEPT SELECT a FROM t",
        "SELECT a FROM t INTERSECT ({})",
        "WITH RECURSIVE r (x) AS (SELECT 1.0 UNION ({})) TABLE r",
    ],
)
def test_cbt_leaves_a_union_its_conversions(db, t, outer):
    """The planner makes a hashed UNION compute what the set operation above needs of it."""
    db.execute("SET enable_sort = off")
    force(db, union := "SELECT a FROM t UNION SELECT id FROM t")
    assert printed_rows(db, outer.format(union)) == stock_rows(db, outer.format(union))


def test_cbt_takes_no_sets_that_would_need_far_more_space_than_a_sort(db):
    db.execute("""
        CREATE TABLE w AS SELECT i AS a, i AS b, i AS c, i AS d, i AS e, i % 9 AS few
            FROM generate_series(1, 30000) AS i;
        ANALYZE w; SET work_mem = '256kB'""")
    use_mode(db, "auto")
    assert NODE not in plan_text(db, "SELECT count(*) FROM w GROUP BY ROLLUP (a, b, c, d, e)")
    assert NODE in plan_text(db, "SELECT count(*) FROM w GROUP BY ROLLUP (few, a)")
