"""The fast paths of CBT Aggregate at the edges of their values, against the stock plan."""

import psycopg
import pytest
from cbt_plans import analyzed_nodes, compare_everywhere, compare_fast, force, use_mode
from collations import CREATE_COLLATIONS, case_of, needs_icu
from seeds import seeded_random

SPREADS = ("var_pop", "var_samp", "variance", "stddev_pop", "stddev_samp", "stddev")


def random_numeric(rng):
    """Lengths on both sides of 64 and 128 bits, and every scale on both sides of the last."""
    if rng.random() < 0.004:
        return rng.choice(["NaN", "Infinity", "-Infinity", "1e500", "-1e500", "1e-70"])
    length = rng.choice([1, 2, 4, 7, 9, 16, 18, 19, 20, 36, 38, 39])
    digits = rng.choice([0, 10**length - 1, 10 ** (length - 1), rng.randrange(10**length)])
    scale = rng.choice([0, 0, 1, 2, 2, 3, 4, 5, rng.randrange(-8, 42)])
    return f"{rng.choice(['', '-'])}{digits}e{-scale}"


def create_numerics(db, rows):
    """Small groups, and a few large ones whose sums pass 128 bits."""
    rng = seeded_random()
    db.execute("CREATE TABLE n (k int, a numeric, b numeric, i bigint); SET jit = off")
    with db.cursor().copy("COPY n FROM STDIN") as copy:
        for _ in range(rows):
            k = rng.randrange(rng.choice([3, rows // 3, rows // 3]))
            a, b = (random_numeric(rng) if rng.random() < 0.9 else None for _ in "ab")
            copy.write_row((k, a, b, rng.choice([None, 2**63 - 1, -(2**63), rng.randrange(99)])))
    db.execute("""
        INSERT INTO n SELECT -1, 99e34, 99e34 FROM generate_series(1, 400);
        ALTER TABLE n ADD fixed numeric(60, 3);
        UPDATE n SET fixed = a WHERE abs(a) < 1e50 OR a = 'NaN';
        ANALYZE n""")


def test_cbt_sums_numerics_exactly(db, soak):
    create_numerics(db, 100_000 if soak else 3000)
    for aggregates in (
        "sum(a), avg(a), count(a), sum(b) FILTER (WHERE k % 2 = 0)",
        "sum(a * b), sum(a * (1 - b) + i), avg(a - b) FILTER (WHERE a > b)",
        "sum(a / 7), sum(CASE WHEN a > 0 THEN a ELSE 0.5 END * 2), sum(1.50)",
    ):
        compare_everywhere(db, f"SELECT k, {aggregates} FROM n GROUP BY k")
    compare_fast(db, "SELECT k, sum(a * b - 1) FROM (TABLE n OFFSET 0) AS rows GROUP BY k")
    compare_fast(
        db,
        "SELECT k, min(a::float8), max(b::float8) FROM n WHERE abs(a) < 1e99"
        " AND abs(b) < 1e99 GROUP BY k",
    )


def test_cbt_takes_the_later_of_equal_extremes(db):
    """1.0 and 1.00 are equal, and only in one process is it certain which comes later."""
    create_numerics(db, 3000)
    db.execute("SET enable_sort = off; SET max_parallel_workers_per_gather = 0")
    for work_mem in ("64kB", "4MB"):
        db.execute(f"SET work_mem = '{work_mem}'")
        compare_fast(db, "SELECT k, min(a), max(a), max(b * 0), sum(a) FROM n GROUP BY k")


def test_cbt_gives_the_stock_digits_of_a_spread(db, soak):
    create_numerics(db, 100_000 if soak else 1500)
    for name in SPREADS[:4:3]:
        compare_everywhere(db, f"SELECT k, {name}(fixed), {name}(i) FROM n GROUP BY k")
    spreads = ", ".join(f"{name}(fixed)" for name in SPREADS)
    compare_fast(db, f"SELECT k, {spreads} FROM n GROUP BY k")

    # Rounding the root twice would show in about one of 2,000 such groups.
    rows = "(SELECT i / 3 AS k, hashint4(i) % 300000 AS v FROM generate_series(1, 45000) AS i) AS r"
    compare_fast(db, f"SELECT k, stddev(v) FROM {rows} GROUP BY k")


def test_cbt_spreads_of_floats(db):
    """While the groups fit the table, the operations are the stock plan's, in its order."""
    db.execute("""
        CREATE TABLE f AS SELECT i % 50 AS k, nullif(hashint4(i) % 1000, 7) / 7.0::float8 AS v
            FROM generate_series(1, 3000) AS i;
        INSERT INTO f VALUES (1, 'NaN'), (2, 'Infinity'), (3, '-Infinity'), (3, 'Infinity'),
            (50, NULL), (51, 1), (52, 'Infinity'), (53, '-0'), (53, '-0');
        SET enable_sort = off""")
    for value in ("v", "v::real"):
        spreads = ", ".join(f"{name}({value})" for name in SPREADS)
        assert len(compare_fast(db, f"SELECT k, {spreads} FROM f GROUP BY k")) == 54


@pytest.mark.parametrize("collation", ['"C"', '"default"', case_of("loose")])
def test_cbt_extremes_of_text(db, collation):
    """Some values are compressed or out of line, and in one group each is longer than the last."""
    db.execute(f"""
        {CREATE_COLLATIONS}
        CREATE TABLE s (k int, a text COLLATE {collation}, b varchar(9000) COLLATE {collation});
        ALTER TABLE s ALTER b SET STORAGE EXTERNAL;
        INSERT INTO s SELECT hashint4(i) % 700, nullif(left(md5(i::text), i % 9), 'a'),
            repeat(chr(97 + i % 26), CASE WHEN i % 500 = 0 THEN 8000 ELSE i % 7 END)
            FROM generate_series(1, 4000) AS i;
        INSERT INTO s SELECT 9999, repeat('z', i), NULL FROM generate_series(1, 300) AS i;
        INSERT INTO s VALUES (1, repeat('y', 90000), NULL), (10000, NULL, NULL);
        ANALYZE s""")
    compare_everywhere(db, "SELECT k, min(a), max(a), max(b) FROM s GROUP BY k")
    compare_everywhere(db, "SELECT b, max(a), bool_or(a < 'b'), every(k > 0) FROM s GROUP BY b")


@pytest.fixture
def v(db):
    """One group has a third of the rows, so that at 64kB its values go to a file."""
    db.execute("""
        CREATE TABLE v AS SELECT CASE WHEN i % 3 > 0 THEN i % 400 END AS k, i AS id,
            nullif(hashint4(i) % 5000, 0) AS whole, hashint8extended(i % 900, 1) AS big,
            CASE WHEN i % 499 > 0 THEN hashint4(i) / 7.0::float8
                ELSE ('{NaN,-NaN,Infinity,-Infinity}'::float8[])[i % 4 + 1] END AS double,
            date '2000-01-01' + hashint4(i) % 999 AS day, 'w' || i % 1300 AS word,
            (i % 777 / 4.0)::numeric(9, 2) AS price
            FROM generate_series(1, 12000) AS i;
        INSERT INTO v (k) VALUES (1000);
        ANALYZE v; SET jit = off""")


def within(function, fraction, order):
    return f"percentile_{function}({fraction}) WITHIN GROUP (ORDER BY {order})"


@pytest.mark.parametrize("grouping", ["GROUP BY k", ""], ids=["grouped", "ungrouped"])
def test_cbt_selects_percentiles(db, v, grouping):
    for aggregates in (
        [within("cont", fraction, "double") for fraction in (0, 0.0007, 0.5, 0.9993, 1)],
        [within("disc", 0, "big DESC"), within("disc", 0.3, "day"), "count(*)"],
        [within("cont", 0.25, "price DESC") + " FILTER (WHERE id % 2 = 0)", "avg(price)"],
        [within("disc", 1, "double::real"), within("disc", 0.5, "(id % 2)::smallint")],
    ):
        compare_everywhere(db, f"SELECT {', '.join(aggregates)} FROM v {grouping}")
    db.execute("SET work_mem = '64kB'")
    [node] = analyzed_nodes(db, f"SELECT {within('cont', 0.5, 'whole')} FROM v {grouping}")
    assert node["Disk Usage"] > 0


@pytest.mark.parametrize("grouping", ["GROUP BY k", ""], ids=["grouped", "ungrouped"])
def test_cbt_computes_distinct_aggregates(db, v, grouping):
    for aggregates in (
        "count(DISTINCT whole)",
        "count(DISTINCT word), count(DISTINCT double), max(DISTINCT word), count(*)",
        "sum(DISTINCT price), avg(DISTINCT price), stddev(DISTINCT whole), sum(price)",
        "sum(DISTINCT big) FILTER (WHERE id % 5 = 0), count(DISTINCT ARRAY[k]), count(DISTINCT 1)",
    ):
        compare_everywhere(db, f"SELECT {aggregates} FROM v {grouping}")
    empty = f"SELECT count(DISTINCT word), {within('cont', 0.5, 'id')}, sum(price) FROM v"
    assert len(compare_everywhere(db, f"{empty} WHERE id < 0 {grouping}")) == (grouping == "")


def test_cbt_carries_dependent_columns_past_distinct_values(db, v):
    db.execute("DELETE FROM v WHERE id IS NULL; ALTER TABLE v ADD PRIMARY KEY (id)")
    compare_everywhere(
        db,
        f"""SELECT a.word, a.price, count(DISTINCT b.word), {within("disc", 0.5, "b.day")}
            FROM v AS a JOIN v AS b ON b.k = a.id GROUP BY a.id""",
    )


@pytest.mark.parametrize(
    ("aggregate", "message"),
    [
        ("sum(a * a)", "value overflows numeric format"),
        ("sum(a * 9)", "value overflows numeric format"),
        ("sum(a / (k - 1))", "division by zero"),
        ("sum(k * 2147483647 + 1)", "integer out of range"),
        ("max(a::float8)", "out of range for type double precision"),
        ("variance(f)", "out of range: overflow"),
        (within("cont", 1.5, "k"), "not between 0 and 1"),
    ],
)
def test_cbt_raises_the_stock_errors(db, aggregate, message):
    db.execute("""CREATE TABLE e AS
        SELECT 1 AS k, 1e131071 AS a, f FROM unnest('{1e200, -1e200}'::float8[]) AS f""")
    force(db, query := f"SELECT {aggregate} FROM e GROUP BY k")
    for mode in ("force", "off"):
        use_mode(db, mode)
        with pytest.raises(psycopg.DataError, match=message):
            db.execute(query)


@needs_icu
def test_cbt_obeys_a_loose_collation_of_names(db):
    """The hash function of the type does not, so the stock plan here has to sort."""
    db.execute(f"""
        {CREATE_COLLATIONS}
        CREATE DOMAIN label AS name COLLATE loose;
        CREATE TYPE pair AS (gone int, n label); ALTER TYPE pair DROP ATTRIBUTE gone;
        CREATE TYPE span AS RANGE (subtype = name, collation = loose);
        CREATE TABLE t AS SELECT ('{{a,A,b,B}}'::text[])[i % 4 + 1]::label AS n
            FROM generate_series(1, 400) AS i;
        SET enable_hashagg = off""")
    use_mode(db, "force")
    for value in ("n", "ARRAY[n]", "ROW(n)::pair", "span(n, 'z')", "multirange(span(n, 'z'))"):
        assert db.execute(f"SELECT count(DISTINCT {value}) FROM t").fetchone() == (2,), value
        for aggregate in ("count(*)", "array_agg(1 ORDER BY n)"):
            assert db.execute(f"SELECT {aggregate} FROM t GROUP BY {value}").rowcount == 2, value
    compare_fast(db, 'SELECT count(DISTINCT ARRAY[n COLLATE "C"]) FROM t')
    for value in ("ROW(length(n), 1)", "ARRAY[ROW(length(n), 1)]"):
        assert db.execute(f"SELECT count(DISTINCT {value}) FROM t").fetchone() == (1,), value
        assert db.execute(f"SELECT count(*) FROM t GROUP BY {value}").fetchall() == [(400,)], value
