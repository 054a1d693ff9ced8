"""Random groupings through CBT Aggregate, against the stock plan."""

import pytest
from cbt_plans import PARALLEL, SHARED, analyzed_nodes, compare, create_colliding_type
from seeds import seeded_random

from bench import tpch

# Over r, a random integer. Equal values are equal in their bytes too, so either plan prints alike.
COLUMNS = {
    "small": "(r % 30000 - 15000)::smallint",
    "whole": "r - 50",
    "big": "hashint8extended(r, 0)",
    "single": "(r % 64 / 4.0 - 8)::real",
    "double": "(r / 8.0 - 100)::float8",
    "exact": "round((r / 2) * (r % 2 - 0.5), 1)",
    "words": "repeat(r::text, r % 5)",
    "long": "repeat(md5(r::text), r % 7)",
    "varying": "(r % 5000)::varchar(9)",
    "padded": "(r % 999)::char(6)",
    "bytes": "int4send(r)",
    "identifier": "md5(r::text)::uuid",
    "day": "date '2000-01-01' + (r % 9000 - 4000)",
    "moment": "to_timestamp(r)",
    "span": "r * interval '1 second'",
    "truth": "r % 2 = 0",
    "label": "(r % 50)::text::name",
    "object": "(r::bigint * 1000003 % 4294967295)::oid",
    "list": "ARRAY[r % 9, r % 100]",
    "document": "jsonb_build_object('a', r % 500)",
    "colliding": "(r % 3000)::clash",
}
KEY_EXPRESSIONS = ["whole % 17", "upper(words)", "ROW(small, truth)::pair", "coalesce(big, 0) / 4"]
INTEGERS = ["small", "whole", "big"]
FLOATS = ["single", "double"]
FAST = [
    "count(*)",
    *(f"count({column})" for column in ("whole", "words")),
    *(f"{name}({column})" for name in ("sum", "avg", "min", "max") for column in INTEGERS + FLOATS),
    *(f"{name}({column})" for name in ("min", "max") for column in ("day", "moment")),
    "sum(small + 1)",
    *(f"{name}(exact)" for name in ("sum", "avg", "min", "max")),
    *("sum(exact * whole - 0.25)", "min(words)", "max(varying)", "bool_and(truth)"),
    *("bool_or(whole > 0)", "var_pop(whole)", "stddev(big)", "variance(exact::numeric(20, 1))"),
    *(f"count(DISTINCT {column})" for column in ("whole", "long", "padded", "colliding", "span")),
    *("sum(DISTINCT exact)", "avg(DISTINCT small)"),
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY big)",
    "percentile_cont(0.9) WITHIN GROUP (ORDER BY exact DESC)",
]
COMBINABLE = [
    *(f"{name}({column})" for name in ("sum", "avg", "max") for column in ("exact", "span")),
    *("min(words)", "max(long)", "max(list)", "bool_and(truth)", "bit_xor(big)"),
    *("var_pop(whole)", "stddev(exact)", "regr_count(whole, small)", "digit_sum(whole)"),
]
# The stock plan may give these their rows in any order.
UNCOMBINABLE = [
    "cardinality(array_agg(words) {})",
    "length(string_agg(long, ', ') {})",
    "length(json_agg(document) {}::text)",
]
SORTING = [
    "count(DISTINCT whole)",
    "sum(DISTINCT exact)",
    "md5(string_agg(words, ',' ORDER BY id DESC) {})",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY big)",
]
FILTERS = ["", "", "", "FILTER (WHERE truth)", "FILTER (WHERE id % 10 = 0)"]
WORK_MEMS = ["64kB", "64kB", "128kB", "512kB", "4MB", "1GB"]


def random_column(rng, rows, expression):
    draw = f"(hashint4(id # {rng.getrandbits(30)}) & 1073741823)"
    values = rng.choice([3, 300, rows // 3, rows * 10])
    r = rng.choice([f"{draw} % {values}", f"floor({values} ^ ({draw} / 2 ^ 30))::int"])
    value = f"(SELECT {expression} FROM (SELECT {r} AS r) AS draw)"
    return f"CASE WHEN {draw} / 7 % 100 >= {rng.choice([0, 0, 3, 60])} THEN {value} END"


def create_rows(db, rng, rows):
    create_colliding_type(db, rng.choice([50, 1000]))
    columns = (f"{random_column(rng, rows, value)} AS {name}" for name, value in COLUMNS.items())
    db.execute(f"""
        CREATE TYPE pair AS (a int, b bool);
        CREATE TABLE t AS SELECT id, {", ".join(columns)} FROM generate_series(1, {rows}) AS id;
        CREATE FUNCTION add_digit(total int, n int) RETURNS int
            LANGUAGE sql STRICT PARALLEL SAFE RETURN total + n % 10;
        CREATE AGGREGATE digit_sum(int) (
            STYPE = int, SFUNC = add_digit, COMBINEFUNC = int4pl, INITCOND = 0, PARALLEL = SAFE);
        ANALYZE t;
        SET jit = off""")


def random_query(rng):
    keys = ", ".join(rng.sample([*COLUMNS, *KEY_EXPRESSIONS], rng.choice([1, 1, 1, 2, 3, 6])))
    if rng.random() < 0.1:
        return f"SELECT DISTINCT {keys} FROM t"
    kinds = [FAST, COMBINABLE, UNCOMBINABLE, SORTING][: rng.choice([1, 1, 1, 1, 2, 3, 4])]
    chosen = [
        rng.choice(kinds[-1]),
        *(rng.choice(rng.choice(kinds)) for _ in range(rng.randrange(5))),
    ]
    outputs = ((a if "{}" in a else a + " {}").format(rng.choice(FILTERS)) for a in chosen)
    having = rng.choice(["", "", "HAVING count(*) > 1", "HAVING max(id) % 3 = 0"])
    where = rng.choice(["", "", "WHERE id % 3 > 0", "WHERE truth AND whole > 0"])
    sets = keys
    if len(chosen) <= 2 and kinds == [FAST] and keys.count(",") < 3:
        sets = f"{rng.choice(['ROLLUP', 'CUBE', 'GROUPING SETS'])} ({keys})"
        keys += f", grouping({keys})"
    return f"SELECT {keys}, {', '.join(outputs)} FROM t {where} GROUP BY {sets} {having}"


@pytest.mark.parametrize("parallel", [False, True], ids=["serial", "parallel"])
def test_cbt_random_groupings(db, soak, parallel):
    rng = seeded_random()
    create_rows(db, rng, 100_000 if soak else 5000)
    db.execute("SET max_parallel_workers_per_gather = 0")
    for _ in range(500 if soak else 25 if parallel else 70):
        db.execute(f"SET work_mem = '{rng.choice(WORK_MEMS)}'")
        if parallel:
            db.execute(rng.choice([PARALLEL, SHARED]))
        compare(db, random_query(rng))


@pytest.mark.parametrize("hashes", [1, 7])
@pytest.mark.parametrize(
    "aggregates",
    ["count(*), sum(v)", "sum(v * 1e40), max(v::numeric)", "bit_or(v)", "array_agg(v ORDER BY v)"],
)
def test_cbt_with_more_colliding_records_than_memory(db, hashes, aggregates):
    create_colliding_type(db, hashes)
    db.execute("""
        CREATE TABLE t AS SELECT (v * 31 % 60)::clash AS k, v FROM generate_series(1, 12000) AS v;
        SET work_mem = '64kB'; SET hash_mem_multiplier = 1""")
    query = f"SELECT k, {aggregates} FROM t GROUP BY k"
    assert len(compare(db, query)) == 60
    db.execute(SHARED)
    compare(db, query)


@pytest.mark.parametrize("parallel", [False, True], ids=["serial", "parallel"])
def test_cbt_merges_states_that_no_row_has_reached(db, parallel):
    aggregates = ("sum(v::bigint)", "avg(v::numeric)", "var_pop(v)", "avg(v * interval '1 s')")
    outputs = ", ".join(f"{aggregate} FILTER (WHERE k % 7 = 0)" for aggregate in aggregates)
    db.execute("""
        CREATE TABLE t AS SELECT v / 20 % 500 AS k, v FROM generate_series(1, 60000) AS v;
        ANALYZE t; SET work_mem = '64kB'; SET jit = off""")
    db.execute(PARALLEL if parallel else "SET max_parallel_workers_per_gather = 0")
    assert len(compare(db, f"SELECT k, {outputs} FROM t GROUP BY k")) == 500


def test_cbt_with_many_keys_and_aggregates(db):
    """Their null flags take several words."""
    keys = ", ".join(f"nullif(v % {n}, 0)" for n in range(100, 170))
    sums = ", ".join(f"sum(nullif(v % {n}, 1)), max((v % {n})::text)" for n in range(2, 70))
    db.execute("SET work_mem = '64kB'; SET jit = off")
    rows = "(SELECT v % 150 AS v FROM generate_series(1, 1500) AS v) AS t"
    query = f"SELECT {keys}, {sums} FROM {rows} GROUP BY {keys}"
    assert len(compare(db, query)) == 150
    assert analyzed_nodes(db, query)[0]["Disk Usage"] > 0


def test_cbt_gives_the_stock_answers_to_tpch(connect, soak):
    stock, forced = connect(options="-c pmaccel.cbt=off"), connect(options="-c pmaccel.cbt=force")
    tpch.data.load(stock, tpch.ANSWERS_SCALE if soak else 0.01)
    tpch.compare_answers(stock, forced)
