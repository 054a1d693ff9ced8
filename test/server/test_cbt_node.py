"""CBT Aggregate among the other parts of a query, and at the edges of its values."""

import math
import sys

import psycopg
import pytest
from cbt_plans import NODE, PARALLEL, analyzed_nodes, compare, force, stock_rows, use_mode
from collations import CREATE_COLLATIONS, case_of
from seeds import seeded_random

from harness.plans import plan_text


@pytest.fixture
def t(db):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, k int, s text, n numeric);
        INSERT INTO t SELECT i, i * 7 % 1500, 's' || i % 900, i / 4.0
            FROM generate_series(1, 6000) i;
        ANALYZE t;
        SET work_mem = '64kB'; SET jit = off""")


SHAPES = {
    "dependent columns": "SELECT a.*, count(*), sum(b.n) FROM t a JOIN t b USING (k) GROUP BY a.id",
    "shared states": "SELECT k % 40, sum(n), avg(n), stddev(n), variance(n), avg(id::bigint)"
    " FROM t GROUP BY 1",
    "whole rows": "SELECT t, max(k), count(t) FROM t GROUP BY t",
    "system columns": "SELECT tableoid, ctid, count(xmin) FROM t GROUP BY 1, 2",
    "unreturned key": "SELECT sum(id) + 1 FROM t GROUP BY k HAVING k > 9 OR min(s) > 's5'",
    "no columns": "SELECT count(*) FROM (SELECT FROM t GROUP BY k) AS g",
    "no rows": "SELECT k, count(*) FROM t WHERE id < 0 GROUP BY k",
    "constant key": "SELECT 'c'::text, k, count(*) FROM t GROUP BY 1, 2",
    "redundant key": "SELECT k, s, count(*) FROM t WHERE k = 7 GROUP BY k, s",
    "guarding filter": "SELECT s, sum(9 / k) FILTER (WHERE k > 0), max(n / k) FILTER (WHERE k > 0)"
    " FROM t GROUP BY s",
    "guarding clause": "SELECT k FROM t GROUP BY k HAVING 9 / (min(id) - 1) + 1 > 0"
    " AND min(id) > 1",
    "parameter in an argument": "SELECT * FROM generate_series(1, 3) AS p,"
    " LATERAL (SELECT k, sum(id * p), max(n * p) FROM t GROUP BY k) AS g",
    "parameter in a filter": "SELECT p, (SELECT max(c) FROM (SELECT count(*) FILTER (WHERE id > p)"
    " AS c FROM t GROUP BY k) AS g) FROM generate_series(0, 6000, 1500) AS p",
    "rescan before the end": "SELECT p, EXISTS (SELECT k FROM t WHERE id > p GROUP BY k"
    " HAVING count(*) > 2) FROM generate_series(0, 6000, 1000) AS p",
    "subplans": "SELECT k, (SELECT s FROM t i WHERE i.id = o.k), sum((SELECT k FROM t i WHERE"
    " i.id = o.id + 1)), count(*) FILTER (WHERE id IN (SELECT k FROM t)) FROM t o GROUP BY k"
    " HAVING sum(id) > (SELECT avg(id) FROM t)",
    "subplan as key": "SELECT (SELECT s FROM t i WHERE i.id = o.k), count(*) FROM t o GROUP BY 1",
    "aggregate in a subplan": "SELECT k, (SELECT s FROM t i WHERE i.id = max(o.id))"
    " FROM t o GROUP BY k",
    "placeholder": "SELECT x, count(y) FROM t LEFT JOIN (SELECT id, coalesce(k, 1) AS x, 1 AS y"
    " FROM t) AS r ON r.id = t.k GROUP BY x",
    "set-returning": "SELECT generate_series(0, k % 3), unnest(ARRAY[min(id), 0])"
    " FROM t GROUP BY 1",
    "window above": "SELECT k, rank() OVER (ORDER BY sum(id)) FROM t GROUP BY k",
    "distinct windows": "SELECT DISTINCT s, sum(k) OVER (PARTITION BY s) FROM t",
    "distinct aggregates": "SELECT DISTINCT count(*), max(id) % 5 FROM t GROUP BY s",
    "grouping function": "SELECT k, grouping(k), count(*) FROM t GROUP BY k",
    "ordered, then projected": "SELECT generate_series(1, 2), array_agg(id ORDER BY id DESC),"
    " count(DISTINCT id % 2) FROM t GROUP BY k",
    "joined": "SELECT * FROM t JOIN (SELECT k, count(*) FROM t GROUP BY k) AS g USING (k)",
    "recursion": "WITH RECURSIVE r (k) AS (VALUES (1) UNION SELECT DISTINCT t.k FROM t, r"
    " WHERE t.id = r.k) TABLE r",
    "record fields": "SELECT (r).f1, max((r).f2), count(DISTINCT r)"
    " FROM (SELECT ROW(k, s) AS r FROM t OFFSET 0) AS a GROUP BY 1",
    "records as arguments": "SELECT (r).f1, max((r).f2), length(json_agg(r)::text)"
    " FROM (SELECT ROW(k, s) AS r FROM t OFFSET 0) AS a GROUP BY 1",
}


def test_cbt_in_each_shape_of_query(db, t):
    for name, query in SHAPES.items():
        assert compare(db, query) or name == "no rows"


def test_cbt_leaves_the_rest_to_the_stock_plan(db, t):
    use_mode(db, "force")
    for query in (
        "SELECT count(*) FROM t",
        "SELECT string_agg(DISTINCT s, '') FROM t",
        "SELECT k, array_agg(id) FROM t GROUP BY ROLLUP (k)",
        "SELECT k FROM t INTERSECT SELECT id FROM t",
        "SELECT DISTINCT ON (k) k, s FROM t",
        "SELECT k::bit(8), count(*) FROM t GROUP BY 1",
        "SELECT DISTINCT random(), random() FROM t",
    ):
        assert NODE not in plan_text(db, query), query


def test_cbt_evaluates_volatile_expressions_once_a_row(db, t):
    query = "SELECT nextval('q') % 10, sum(nextval('q')), sum(nextval('q')) FROM t GROUP BY 1"
    db.execute("CREATE SEQUENCE q")
    force(db, query)
    rows = db.execute(query).fetchall()
    assert db.execute("SELECT currval('q')").fetchall() == [(18000,)]
    assert len(rows) == 10
    assert all(second - first == 600 for _, first, second in rows)


def test_cbt_keeps_the_order_of_a_group(db, t):
    query = "SELECT k % 50, array_agg(id) FROM (SELECT * FROM t ORDER BY id DESC) AS o GROUP BY 1"
    force(db, query)
    groups = [ids for _, ids in db.execute(query)]
    assert sum(map(len, groups)) == 6000
    assert all(ids == sorted(ids, reverse=True) for ids in groups)


def test_cbt_under_cursors_and_prepared_statements(db, t):
    query = "SELECT k, sum(id) FROM t GROUP BY k"
    expected = len(stock_rows(db, query))
    with db.transaction():
        force(db, f"DECLARE c SCROLL CURSOR WITH HOLD FOR {query}")
        db.execute(f"DECLARE c SCROLL CURSOR WITH HOLD FOR {query}")
        first = db.execute("FETCH 700 FROM c").fetchall()
        assert db.execute("FETCH BACKWARD ALL FROM c").fetchall() == first[-2::-1]
        db.execute(
            f"DECLARE plain CURSOR FOR {query}; MOVE 5 IN plain; SAVEPOINT s; MOVE 5 IN plain"
        )
        db.execute("ROLLBACK TO s")
        assert len(db.execute("FETCH ALL FROM plain").fetchall()) == expected - 10
    rows = db.execute("FETCH ALL FROM c").fetchall()
    assert (rows[:700], len(rows)) == (first, expected)

    db.execute("SET plan_cache_mode = force_generic_plan")
    db.execute("PREPARE p (int) AS SELECT k % $1, sum(id * $1) FROM t GROUP BY 1 ORDER BY 1")
    force(db, "EXECUTE p (1)")
    assert db.execute("EXECUTE p (1)").fetchall() == [(0, 18_003_000)]
    assert db.execute("EXECUTE p (2)").fetchall() == [(0, 18_006_000), (1, 18_000_000)]


def test_cbt_in_a_cursor_first_run_by_a_subtransaction(db, t):
    with db.transaction():
        force(db, query := "DECLARE c CURSOR FOR SELECT id, max(s) FROM t GROUP BY id")
        db.execute(f"{query}; SAVEPOINT s; MOVE 5 IN c; RELEASE s")
        assert db.execute("SELECT count(*) FROM pg_ls_tmpdir()").fetchall() == [(1,)]
        assert len(db.execute("FETCH ALL FROM c").fetchall()) == 5995


def test_cbt_in_parallel(db, t):
    db.execute(PARALLEL)
    db.execute("SET parallel_leader_participation = off; SET cpu_operator_cost = 0.1")
    query = "SELECT k % 9, count(*), sum(id), avg(id), sum(n), bit_or(id) FROM t GROUP BY 1"
    db.execute("CREATE STATISTICS ninths ON (k % 9) FROM t; ANALYZE t")
    compare(db, query, "Stage: Partial", "Stage: Finalize")
    [_, partial] = analyzed_nodes(db, query)
    assert partial["Peak Memory Usage"] > 0


def test_cbt_for_each_partition(db, t):
    db.execute("""
        CREATE TABLE p (LIKE t) PARTITION BY RANGE (k);
        CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (700);
        CREATE TABLE p2 (n numeric, gone int, s text, k int, id int NOT NULL);
        ALTER TABLE p2 DROP gone;
        ALTER TABLE p ATTACH PARTITION p2 DEFAULT;
        INSERT INTO p TABLE t; ANALYZE p;
        SET enable_partitionwise_aggregate = on""")
    for aggregates in ("count(*), sum(n)", "count(DISTINCT s)", "bit_or(DISTINCT id)"):
        query = f"SELECT k, {aggregates} FROM p GROUP BY k HAVING max(id) > 5000"
        compare(db, query)
        assert len(analyzed_nodes(db, query)) == 2
    db.execute("SET cpu_tuple_cost = 1; SET work_mem = '4MB'")
    for aggregates in ("avg(id), bit_or(id)", "max(s), min(n), bool_or(k > 9)"):
        compare(db, f"SELECT s < 's5', count(*), {aggregates} FROM p GROUP BY 1", "Stage: Finalize")


@pytest.mark.parametrize(
    ("column", "spellings"),
    [
        ("numeric", "'1.0', '1.00', '1'"),
        ("float8", "'0', '-0'"),
        ("real", "'NaN', '-NaN'"),
        ("interval", "'1 day', '24 hours'"),
        ("bpchar", "'a', 'a  '"),
        case_of("text COLLATE loose", "'Straße', 'STRASSE', 'strasse'"),
        case_of("varchar COLLATE loose", "'a', 'A'"),
        ("jsonb", "'[1.0]', '[1]'"),
    ],
)
def test_cbt_makes_one_group_of_equal_keys(db, column, spellings):
    db.execute(f"""
        {CREATE_COLLATIONS}
        CREATE TABLE e (k {column}, v int);
        INSERT INTO e SELECT unnest(ARRAY[{spellings}]::{column.split()[0]}[]), v
            FROM generate_series(1, 1500) AS v;
        SET work_mem = '64kB'""")
    first = db.execute("SELECT k::text FROM e LIMIT 1").fetchall()
    for aggregate in ("count(*)", "bit_or(v)", "count(DISTINCT v)", "bit_or(DISTINCT v)"):
        force(db, query := f"SELECT k::text, {aggregate} FROM e GROUP BY e.k")
        assert [row[:1] for row in db.execute(query)] == first
        assert len(compare(db, f"SELECT v, {aggregate} FROM e GROUP BY k, v")) == 1500


def test_cbt_with_toasted_keys(db):
    db.execute("""
        CREATE TABLE compressed (k text, v int);
        CREATE TABLE external (LIKE compressed);
        ALTER TABLE external ALTER k SET STORAGE EXTERNAL;
        CREATE VIEW plain AS SELECT repeat(md5((v % 10)::text), 1 << v % 10 * 3 / 2) AS k, v
            FROM generate_series(1, 30) AS v;
        INSERT INTO compressed TABLE plain; INSERT INTO external TABLE plain;
        SET work_mem = '64kB'""")
    rows = "(TABLE compressed UNION ALL TABLE external UNION ALL TABLE plain) AS u"
    for aggregate in ("count(*)", "md5(max(k))", "count(DISTINCT v)"):
        assert len(compare(db, f"SELECT md5(k), {aggregate} FROM {rows} GROUP BY k")) == 10


def test_cbt_with_expanded_values(db):
    """PL/pgSQL passes arrays as pointers into its memory, as arguments and as states."""
    db.execute("""
        CREATE FUNCTION grown(a anyarray, x anyelement) RETURNS anyarray LANGUAGE plpgsql
            PARALLEL SAFE AS 'BEGIN a[cardinality(a) + 1] := x; RETURN a; END';
        CREATE FUNCTION joined(a anyarray, b anyarray) RETURNS anyarray LANGUAGE plpgsql
            PARALLEL SAFE AS 'BEGIN a := a || b; RETURN a; END';
        CREATE AGGREGATE collect(anyelement) (
            STYPE = anyarray, SFUNC = grown, COMBINEFUNC = joined, INITCOND = '{}',
            PARALLEL = SAFE);
        SET work_mem = '64kB'; SET enable_sort = off""")
    query = "SELECT grown('{}', v % 5), collect(v), max(grown('{0}', v))"
    assert len(compare(db, f"{query} FROM generate_series(1, 6000) AS v GROUP BY 1")) == 5


def test_cbt_at_the_ends_of_each_type(db):
    db.execute("""
        CREATE TABLE e AS SELECT * FROM generate_series(1, 3) AS copy, (VALUES
            (0::bigint, 9223372036854775807, 2147483647, 'Infinity'::float8),
            (-1, -9223372036854775808, -2147483648, '-Infinity'),
            (-9223372036854775808, 1, 1, 'NaN'), (-9223372036854775808, -1, -1, 1),
            (9223372036854775807, NULL, NULL, NULL), (9223372036854775807, 0, 0, '-0'),
            (1, 1, 1, 'Infinity'), (1, 1, 1, '-Infinity'), (2, 2, 2, 0), (2, 2, 2, '-0'),
            (NULL, NULL, NULL, NULL)) AS v (k, big, whole, double);
        SET enable_sort = off""")
    columns = ("big", "whole", "double", "double::real")
    aggregates = ", ".join(f"{f}({c})" for f in ("sum", "avg", "min", "max") for c in columns)
    assert len(compare(db, f"SELECT k, {aggregates} FROM e GROUP BY k")) == 7


@pytest.mark.parametrize(
    ("aggregate", "values"),
    [
        ("sum(v::float8)", "1e308, 1e308"),
        ("sum(v::real)", "3e38, 3e38"),
        ("avg(v::float8)", "1e308, 1e308"),
        ("avg(v::float8)", "1e200, -1e200"),
    ],
)
def test_cbt_overflows_as_the_stock_plan_does(db, aggregate, values):
    query = f"SELECT {aggregate} FROM unnest(ARRAY[{values}]) AS v GROUP BY v IS NULL"
    force(db, query)
    for mode in ("force", "off"):
        use_mode(db, mode)
        with pytest.raises(psycopg.errors.NumericValueOutOfRange, match="out of range: overflow"):
            db.execute(query)


@pytest.mark.parametrize(
    ("aggregate", "first", "later"),
    [
        ("sum(v::float8)", "-1.5e308", "1e308, 1e308"),
        ("sum(v::real)", "-3e38", "2e38, 2e38"),
        ("sum(v::float8)", "'Infinity'", "-1e308, -1e308, -1e308"),
        ("avg(v::float8)", "'Infinity'", "1e308, 1e308"),
        ("avg(v::float8)", "'NaN'", "1e200, -1e200"),
    ],
)
def test_cbt_overflows_only_where_the_stock_plan_does(db, aggregate, first, later):
    """Other groups' rows lie between, so that the tree adds up the later values by themselves."""
    db.execute(f"""
        CREATE TABLE f (k int, v float8);
        INSERT INTO f VALUES (0, {first});
        INSERT INTO f SELECT i, 0 FROM generate_series(1, 3000) AS i;
        INSERT INTO f SELECT 0, unnest(ARRAY[{later}]);
        SET work_mem = '64kB'; SET enable_sort = off""")
    shown = f"to_char({aggregate}, '9.9999EEEE'), sign({aggregate})"
    assert len(compare(db, f"SELECT {shown} FROM f GROUP BY k")) == 3001


def test_cbt_averages_huge_floats_wherever_the_stock_plan_does(db):
    """Whether the stock plan overflows on equal values depends on how their sums are rounded."""
    db.execute("SET enable_sort = off")
    rng = seeded_random()
    cases = [(1e303, 4), *((sys.float_info.max / rows, rows) for rows in range(1, 12))]
    cases += [(rng.uniform(-9, 9) * 10 ** rng.randint(150, 306), rows) for rows in [4, 6, 9] * 20]
    compared = 0
    for value, rows in cases:
        query = f"""SELECT avg(v) FROM (SELECT i % 2 AS k, {value}::float8 AS v
            FROM generate_series(1, {2 * rows}) AS i OFFSET 0) AS s GROUP BY k"""
        force(db, query)
        use_mode(db, "off")
        try:
            expected = db.execute(query).fetchone()[0]
        except psycopg.errors.NumericValueOutOfRange:
            continue
        use_mode(db, "force")
        assert [ours for (ours,) in db.execute(query)] == pytest.approx([expected] * 2, rel=1e-14)
        compared += 1
    assert compared >= 20


def test_cbt_sums_of_floats_differ_only_by_rounding(db, t):
    query = "SELECT k % 9, sum(1 / n::float8), avg(1 / n::float8), stddev(1 / n::float8) FROM t"
    query += " GROUP BY 1 ORDER BY 1"
    force(db, query)
    ours = db.execute(query).fetchall()
    use_mode(db, "off")
    for our_row, stock_row in zip(ours, db.execute(query).fetchall(), strict=True):
        assert all(
            math.isclose(a, b, rel_tol=1e-12) for a, b in zip(our_row, stock_row, strict=True)
        )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("count()", "aggregate count"),
        ("sum(numeric)", "aggregate sum"),
        ("int4eq(int, int)", "function int4eq"),
        ("step(int, int)", "function step"),
    ],
)
def test_cbt_checks_the_right_to_execute(db, t, function, message):
    query = "SELECT k, count(*), sum(n), steps(id) FROM t GROUP BY k"
    db.execute("""
        CREATE FUNCTION step(int, int) RETURNS int RETURN 1;
        CREATE AGGREGATE steps(int) (STYPE = int, SFUNC = step);
        ALTER AGGREGATE steps(int) OWNER TO pg_monitor;
        GRANT SELECT ON t TO pg_monitor""")
    force(db, query)
    db.execute(f"REVOKE EXECUTE ON ROUTINE {function} FROM PUBLIC; SET ROLE pg_monitor")
    for mode in ("force", "off"):
        use_mode(db, mode)
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match=message):
            db.execute(query)


def test_cbt_only_where_the_extension_is(db, t):
    force(db, query := "SELECT k FROM t GROUP BY k")
    db.execute("DROP EXTENSION pmaccel")
    assert NODE not in plan_text(db, query)


def test_cbt_is_chosen_by_cost(db):
    db.execute("""
        CREATE TABLE c AS SELECT hashint4(i) AS many, i % 1000 AS few, i AS ordered
            FROM generate_series(1, 100000) AS i;
        CREATE INDEX ON c (ordered)""")
    db.execute("VACUUM ANALYZE c")
    assert NODE in plan_text(db, many := "SELECT many, count(*) FROM c GROUP BY 1")
    assert NODE in plan_text(db, "SELECT DISTINCT many FROM c")
    assert NODE in plan_text(db, "SELECT few, count(*) FROM c GROUP BY 1")
    assert NODE not in plan_text(db, "SELECT few, count(*) FROM c WHERE ordered < 999 GROUP BY 1")
    assert NODE not in plan_text(db, "SELECT few, bit_or(many) FROM c GROUP BY 1")
    assert NODE not in plan_text(db, "SELECT ordered, count(*) FROM c GROUP BY 1 ORDER BY 1")
    assert NODE not in plan_text(db, "SELECT ordered, count(*) FROM c GROUP BY 1 LIMIT 10")
    assert NODE in plan_text(db, slow := "SELECT many, var_pop(few::numeric) FROM c GROUP BY 1")
    assert NODE not in plan_text(db, "SELECT many % 9, var_pop(few::numeric) FROM c GROUP BY 1")
    db.execute("SET work_mem = '64MB'")
    assert NODE in plan_text(db, many)
    assert NODE not in plan_text(db, slow)
    db.execute("SET enable_hashagg = off")
    assert NODE not in plan_text(db, many)


def test_cbt_leaves_a_grouping_to_an_index_in_table_order(db):
    db.execute("""
        CREATE TABLE lines AS SELECT i / 4 AS invoice, i % 4 AS line, i::numeric AS price
            FROM generate_series(1, 200000) AS i;
        CREATE INDEX ON lines (invoice, line);
        ANALYZE lines; SET work_mem = '1MB'; SET random_page_cost = 8""")
    query = "SELECT invoice, sum(price) FROM lines GROUP BY 1"
    assert "Index Scan" in plan_text(db, query)
    assert "Index" in plan_text(db, fast := "SELECT invoice, sum(line) FROM lines GROUP BY 1")
    db.execute("DROP INDEX lines_invoice_line_idx")
    assert NODE in plan_text(db, fast)
    assert NODE in plan_text(db, query)
