"""What a live view can compute, what it refuses, and how it is read."""

import math
from fractions import Fraction

import psycopg
import pytest
from collations import CREATE_COLLATIONS, case_of
from live_support import (
    ROWS,
    TOTALS,
    View,
    both_answers,
    catalog_size,
    create_totals,
    live_node,
    live_nodes,
    stop_folder,
)
from seeds import seeded_random
from subjects import scalar


@pytest.fixture(autouse=True)
def _no_folder(db):
    stop_folder(db)


# Sums of these floats are exact in any order, so they can be compared as text.
VALUES = {
    "small smallint": ["1", "-32768", "32767"],
    "big bigint": ["0", "7", "9223372036854775807", "-9223372036854775808"],
    "exact numeric": ["1", "2.50", "-0.125", "1e40", "-3e-45", "12345678901234567890.5", "0.000"],
    "odd numeric": ["1", "2.5", "3", "4", "5", "NaN", "Infinity", "-Infinity"],
    "single real": ["0.5", "-3", "1024"],
    "double float8": ["0.25", "-7", "-0", "1e6"],
    "wild float8": ["1", "2", "3", "4", "5", "NaN", "Infinity", "-Infinity"],
    "span interval": ["1 mon 2 days", "-3 hours", "100 days 1 second"],
    "cash money": ["1.5", "-20"],
    "flag boolean": ["t", "t", "f"],
    "word text": ["", "a", "B", "é", "long " * 2000],
    "day date": ["2024-02-29", "infinity", "0001-01-01"],
    "list int[]": ["{}", "{1,NULL}", "{2}"],
    "mood mood": ["sad", "glad"],
    "bits varbit": ["1", "10", ""],
    "id uuid": ["00000000-0000-0000-0000-000000000001", "ffffffff-0000-0000-0000-000000000000"],
}
COLUMNS = [column.split()[0] for column in VALUES]
SPREADS = ("stddev", "variance", "stddev_pop", "var_pop", "stddev_samp", "var_samp")


def applied(functions, columns, template="{}({})"):
    calls = [template.format(function, column) for function in functions for column in columns]
    return ", ".join(f"{call} AS c{number}" for number, call in enumerate(calls))


SUMMED = ("k", "small", "big", "exact", "odd", "single", "double", "wild", "span")
ORDERED = ("small", "big", "exact", "odd", "wild", "cash", "word", "day", "list", "mood")
QUERIES = [
    f"SELECT k, sum(cash), {applied(['sum', 'avg', 'count'], SUMMED)} FROM t GROUP BY k",
    f"SELECT k, {applied(['min', 'max'], ORDERED)} FROM t GROUP BY k",
    f"SELECT k, {applied(SPREADS, ['k', 'small', 'big', 'exact', 'odd'])} FROM t GROUP BY k",
    f"SELECT k, {applied(SPREADS, ['single', 'double', 'wild'], '{}({})::real')} FROM t GROUP BY k",
    "SELECT k, bool_and(flag), bool_or(flag), every(small > 0) FROM t GROUP BY k",
    "SELECT count(*), sum(exact), max(word), avg(double), bool_or(flag) FROM t",
    "SELECT count(*), min(small) FROM t WHERE k = 3 AND flag HAVING count(*) < 3",
    "SELECT word, day, count(*), max(big) FROM t WHERE k > 0 GROUP BY word, day",
    "SELECT list, mood, flag, min(k) FROM t GROUP BY 1, 2, 3",
    "SELECT bits, id, cash, span, count(*) FROM t GROUP BY 1, 2, 3, 4",
    "SELECT k % 2 AS even, length(word) FROM t GROUP BY 1, 2",
    "SELECT sum(small) FROM t GROUP BY odd, wild",
    """SELECT (k + 1) * 2 AS key, sum(small) / count(*) AS mean, count(*) FILTER (WHERE flag) AS n,
        max(12 / k) FILTER (WHERE k <> 0) - min(k) AS gap, current_date > min(day) AS is_past
    FROM t GROUP BY k + 1 HAVING sum(small) IS DISTINCT FROM 1 AND k + 1 <> 2""",
]


def random_row(random):
    values = [random.choice([*choices, None]) for choices in VALUES.values()]
    return [random.choice([None, 0, 1, 2, 3]), *values]


def change_at_random(db, random):
    some = f"n % 7 = {random.randrange(7)}"
    match random.randrange(6):
        case 0:
            db.execute(f"DELETE FROM t WHERE {some} OR k = {random.randrange(12)}")
        case 1 | 2:
            column = random.randrange(1 + len(COLUMNS))
            name = ["k", *COLUMNS][column]
            update = f"UPDATE t SET {name} = %s WHERE {some.replace('%', '%%')}"
            db.execute(update, [random_row(random)[column]])
        case _:
            with db.cursor().copy(f"COPY t (k, {', '.join(COLUMNS)}) FROM STDIN") as copy:
                for _ in range(random.randrange(1, 8)):
                    copy.write_row(random_row(random))


def test_every_aggregate_and_type_under_random_changes(db, soak):
    random = seeded_random()
    db.execute("CREATE TYPE mood AS ENUM ('sad', 'glad')")
    db.execute(f"CREATE TABLE t (n serial, k int, {', '.join(VALUES)})")
    views = [View(f"v{number}", query).create(db) for number, query in enumerate(QUERIES)]
    for _ in range(2000 if soak else 40):
        change_at_random(db, random)
        for view in views:
            if random.random() < 0.2:
                view.fold(db)
            view.compare(db)
    assert [view.reason(db) for view in views] == [None] * len(views)
    db.execute("DELETE FROM t")
    assert [len(view.verify(db)) for view in views] == [0] * 5 + [1, 1] + [0] * 6


@pytest.mark.parametrize("folds", [False, True])
def test_a_value_that_came_and_went_leaves_no_trace_in_a_sum(db, folds):
    db.execute("CREATE TABLE t (n int, x float8, y real, z numeric)")
    columns = applied(["sum", "avg", "var_pop"], "xyz")
    view = View("v", f"SELECT {columns} FROM t").create(db)
    db.execute("INSERT INTO t VALUES (0, 0.5, 0.5, 0.5), (0, 1, 1, 1)")
    before = view.verify(db)
    for value in ("1e20", "NaN", "Infinity", "-Infinity", "1e-30", "-1e38", "0.1"):
        for statement in (
            "INSERT INTO t VALUES (1, '{0}', '{0}', '{0}')",
            "DELETE FROM t WHERE n = 1",
        ):
            db.execute(statement.format(value))
            if folds:
                view.fold(db)
        assert view.verify(db) == before


def test_a_sum_of_floats_is_the_exact_sum_rounded_once(db):
    random = seeded_random()
    db.execute("CREATE TABLE t (k int, x float8)")
    View("v", "SELECT k, sum(x), var_pop(x) FILTER (WHERE k < 30) FROM t GROUP BY k").create(db)
    groups = {}
    for k in range(60):
        low, high = sorted(
            random.randint(*((-400, 400) if k < 30 else (-1100, 1000))) for _ in "ab"
        )
        groups[k] = [math.ldexp(random.uniform(-1, 1), random.randint(low, high)) for _ in range(9)]
        groups[k].append(-max(groups[k]))
        db.execute("INSERT INTO t SELECT %s, unnest(%s::float8[])", [k, groups[k]])
    assert live_node(db, "TABLE v")["States Read"] == len(groups)
    for k, total, variance in db.execute("TABLE v"):
        exact = [Fraction(value) for value in groups[k]]
        assert total == float(sum(exact))
        if k < 30:
            expected = sum((x - sum(exact) / len(exact)) ** 2 for x in exact) / len(exact)
            assert variance == pytest.approx(float(expected), rel=1e-14, abs=0)


def test_a_sum_out_of_range_fails_the_read_and_not_the_write(db):
    db.execute("CREATE TABLE t (x float8)")
    view = View("v", "SELECT sum(x) FROM t").create(db)
    db.execute("INSERT INTO t VALUES (1e308), (1.1e308)")
    with pytest.raises(psycopg.errors.NumericValueOutOfRange):
        db.execute("TABLE v")
    db.execute("DELETE FROM t WHERE x > 1e308")
    assert view.verify(db) == ["(1e+308)"]


@pytest.mark.parametrize(
    ("column_type", "first", "second"),
    [
        case_of("numeric", "1.0", "1.00"),
        case_of("float8", "0", "-0"),
        case_of("interval", "1 day", "24:00:00"),
        case_of("bpchar", "a", "a  "),
        case_of("numeric[]", "{1}", "{1.0}"),
        case_of("text COLLATE loose", "é", "E"),
    ],
)
def test_equal_values_are_one_group_and_show_as_one_that_exists(db, column_type, first, second):
    db.execute(f"{CREATE_COLLATIONS} CREATE TABLE t (n int, x {column_type})")
    views = [
        View("by_key", "SELECT x, count(*), sum(n) FROM t GROUP BY x").create(db),
        View("extremes", "SELECT min(x), max(x) FROM t").create(db),
    ]
    for leaves, folds in [(1, False), (2, False), (1, True), (2, True)]:
        db.execute("INSERT INTO t VALUES (1, %s), (2, %s)", [first, second])
        for view in views * folds:
            view.fold(db)
        for value in (first, second):
            lookup = f"SELECT count, sum FROM by_key WHERE x = '{value}'"
            assert live_node(db, lookup)["Groups"] == "Looked Up"
            assert db.execute(lookup).fetchall() == [(2, 3)]
        db.execute(f"DELETE FROM t WHERE n = {leaves}")
        for view in views:
            view.verify(db)
        db.execute("DELETE FROM t")


REFUSED = {
    "SELECT k FROM t": "neither GROUP BY nor an aggregate",
    "SELECT count(*)": "without FROM",
    "SELECT count(*) FROM t, t u": "a join",
    "SELECT count(*) FROM t JOIN t u USING (k)": "a join",
    "SELECT count(*) FROM (TABLE t) u": "a subquery",
    "SELECT count(*) FROM t WHERE k IN (SELECT 1)": "a subquery",
    "SELECT count(*) FROM generate_series(1, 2)": "a function in FROM",
    "WITH u AS (TABLE t) SELECT count(*) FROM u": "WITH",
    "SELECT count(*) FROM t UNION SELECT 1": "UNION",
    "SELECT count(*) FROM t TABLESAMPLE system (1)": "TABLESAMPLE",
    "SELECT k, rank() OVER (ORDER BY k) FROM t GROUP BY k": "window function",
    "SELECT generate_series(1, k) FROM t GROUP BY k": "set-returning",
    "SELECT k FROM t GROUP BY ROLLUP (k)": "ROLLUP",
    "SELECT GROUPING(k) FROM t GROUP BY k": r"GROUPING\(\)",
    "SELECT DISTINCT count(*) FROM t GROUP BY k": "DISTINCT",
    "SELECT k FROM t GROUP BY k ORDER BY k": "ORDER BY",
    "SELECT k FROM t GROUP BY k LIMIT 1": "LIMIT",
    "SELECT count(*) INTO other FROM t": "INTO",
    "SELECT count(DISTINCT v) FROM t": "DISTINCT in an aggregate",
    "SELECT sum(v ORDER BY k) FROM t": "ORDER BY in an aggregate",
    "SELECT array_agg(v) FROM t": "array_agg",
    "SELECT mode() WITHIN GROUP (ORDER BY v) FROM t": "aggregate mode",
    "SELECT public.sum(note) FROM t": r"aggregate sum\(text\)",
    "SELECT v FROM t GROUP BY id": "neither in GROUP BY",
    "SELECT count(*) FROM t WHERE at < now()": r"now\(\), which is not immutable",
    "SELECT count(*) FROM t WHERE at < current_date": "not immutable",
    "SELECT count(*) FROM t GROUP BY date_trunc('day', at)": "date_trunc",
    "SELECT sum(random()) FROM t": "random",
    "SELECT count(*) FILTER (WHERE random() < 1) FROM t": "random",
    "SELECT sum(shaky(v)) FROM t": "random",
    "SELECT count(*) FROM t HAVING random() < 1": "volatile function random",
    "SELECT count(t) FROM t": "whole-row",
    "SELECT count(*) FROM t GROUP BY tableoid": 'system column "tableoid"',
    "SELECT count(*) FROM t GROUP BY pair": "type pair",
    "SELECT count(*) FROM t GROUP BY note::tsvector": "tsvector, which cannot be hashed",
    "SELECT min(ARRAY[note::json]) FROM t": "which has no order",
    "SELECT count(*) FROM ONLY whole": "ONLY",
    "SELECT count(*) FROM leaf": '"leaf" is a partition',
    "SELECT count(*) FROM mother": "has inheritance children",
    "SELECT count(*) FROM child": "is an inheritance child",
    "SELECT count(*) FROM whole": '"part" is unlogged',
    "SELECT count(*) FROM brief": "is temporary",
    "SELECT count(*) FROM plain": "is a view",
    "SELECT count(*) FROM pg_class": "is a system catalog",
    "SELECT count(*) FROM guarded": "row security",
    "DELETE FROM t": "single SELECT",
    "SELECT count(*) FROM t; DROP TABLE t": "single SELECT",
    "": "single SELECT",
}


def test_other_queries_are_refused_by_name_and_leave_nothing(db):
    db.execute("""
        CREATE TYPE pair AS (a int, b int);
        CREATE TABLE t (id int PRIMARY KEY, k int, v int, note text, at timestamptz, pair pair);
        CREATE AGGREGATE sum(text) (sfunc = textcat, stype = text);
        CREATE FUNCTION shaky(v int, noise float8 = random()) RETURNS float8 IMMUTABLE
            LANGUAGE plpgsql AS 'BEGIN RETURN v + noise; END';
        CREATE TABLE whole (k int) PARTITION BY LIST (k);
        CREATE UNLOGGED TABLE part PARTITION OF whole DEFAULT;
        CREATE TABLE leaf PARTITION OF whole FOR VALUES IN (1);
        CREATE TABLE mother (); CREATE TABLE child () INHERITS (mother);
        CREATE TEMP TABLE brief (); CREATE VIEW plain AS TABLE t;
        CREATE TABLE guarded (); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY""")
    before = catalog_size(db)
    for query, construct in REFUSED.items():
        with pytest.raises(psycopg.errors.FeatureNotSupported, match=construct):
            View("v", query).create(db)
    for name, query, error in [
        (None, TOTALS, psycopg.errors.NullValueNotAllowed),
        ("v", None, psycopg.errors.NullValueNotAllowed),
        ("t", TOTALS, psycopg.errors.DuplicateTable),
        ("v; DROP TABLE t", TOTALS, psycopg.errors.InvalidName),
        ("pg_temp.v", TOTALS, psycopg.errors.FeatureNotSupported),
        ("v", "SELECT sum(k), sum(v) FROM t", psycopg.errors.DuplicateColumn),
        ("v", "SELECT count(*) FORM t", psycopg.errors.SyntaxError),
    ]:
        with pytest.raises(error):
            View(name, query).create(db)
    assert catalog_size(db) == before


def test_names_stay_names(db):
    db.execute("""CREATE SCHEMA "s'; --"; SET search_path = "s'; --", public;
        CREATE TABLE "a ""b"".c" ("k); DROP" text, hash int, states int)""")
    name = '"s\'; --"."v ""x""\'' + "é" * 27 + '"'
    query = 'SELECT "k); DROP", max(hash) AS "%s", sum(states) FROM "a ""b"".c" GROUP BY 1'
    view = View(name, query).create(db)
    db.execute('INSERT INTO "a ""b"".c" VALUES (%(k)s, 1, 2), (%(k)s, 3, 4)', {"k": "';"})
    db.execute('DELETE FROM "a ""b"".c" WHERE hash = 3')
    assert view.verify(db) == ["(';,1,2)"]
    view.fold(db)
    db.execute("SELECT pmaccel_drop_live_view(%s)", [name])
    assert scalar(db, "SELECT count(*) FROM pg_matviews") == 0


def test_a_condition_on_the_keys_reads_only_those_groups(db):
    db.execute("""CREATE TABLE t AS SELECT nullif(i % 100, 0)::bigint AS a, (i % 7)::varchar AS b,
        i % 2 = 0 AS c, i AS v FROM generate_series(1, 1400) i""")
    view = View("v", "SELECT a, b, c, sum(v) FROM t GROUP BY a, b, c").create(db)
    db.execute("INSERT INTO t TABLE t")
    for where, groups in {
        "a = 4 AND b = '3' AND c": 1,
        "5::smallint = a AND '3' = b AND NOT c": 1,
        "a IS NULL AND b = '0' AND c = true": 1,
        "a IN (1, 3, 3, 500, NULL) AND b = ANY ('{1,2}') AND c IN (true, false)": 4,
        "a = (SELECT 6) AND b = lower('1') AND c AND sum > 0": 1,
        "a = 4294967300 AND b = '3' AND c": 0,
        "a = (SELECT NULL::int) AND b = '3' AND c": 0,
    }.items():
        assert live_node(db, f"SELECT * FROM v WHERE {where}")["States Read"] == 2 * groups
        assert len(view.verify(db, where)) == groups
    for where in ("a = 4", "a < 4 AND b = '3' AND c", "a = 4.0 AND b = '3' AND c", "a = sum"):
        view.verify(db, where)


@pytest.mark.parametrize("is_stale", [False, True])
def test_a_view_within_other_statements(db, is_stale):
    view = create_totals(db)
    if is_stale:
        db.execute("VACUUM FULL t")
    db.execute("DELETE FROM t WHERE v > 96")
    db.execute("CREATE TABLE wanted AS SELECT i AS k, 0::bigint AS n FROM generate_series(5, 8) i")
    db.execute("SET plan_cache_mode = force_generic_plan")
    for query in (
        "SELECT k, (SELECT max FROM {} v WHERE v.k = w.k) FROM wanted w",
        "SELECT * FROM wanted LEFT JOIN {} v USING (k)",
        "SELECT v FROM wanted FULL JOIN {} v USING (k)",
        "SELECT * FROM wanted w, LATERAL (SELECT sum FROM {} v WHERE k >= w.k OFFSET 0) l",
        "SELECT count(*) FROM {} v",
        "WITH c AS MATERIALIZED (SELECT * FROM {} v) TABLE c UNION ALL TABLE c",
        "SELECT * FROM {} v ORDER BY sum DESC LIMIT 2",
    ):
        assert live_nodes(db, query.format("totals"))
        ours, expected = both_answers(db, query.format("totals"), query.format(f"({TOTALS})"))
        assert ours == expected
    db.execute("PREPARE one AS SELECT count FROM totals WHERE k = $1")
    assert live_node(db, "EXECUTE one(3)")["Groups"] == "Looked Up"
    assert [scalar(db, f"EXECUTE one({k})") for k in (0, 1)] == [13, 14]
    db.execute("UPDATE wanted w SET n = count FROM totals v WHERE v.k = w.k")
    assert scalar(db, "SELECT sum(n) FROM wanted") == 27
    assert (view.reason(db) is not None) == is_stale


def test_groups_that_lost_an_extreme_are_recounted_in_one_scan_by_an_index(db):
    db.execute("CREATE TABLE t AS SELECT i / 5 AS k, i AS v FROM generate_series(0, 19999) i")
    db.execute("CREATE INDEX by_key ON t (k); ANALYZE t")
    view = View("totals", TOTALS).create(db)
    db.execute("DELETE FROM t WHERE v IN (4, 5, 12)")
    counts = "SELECT seq_scan, idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 't'"
    for query, groups in {
        "TABLE totals": 2,
        "SELECT max FROM totals": 1,
        "SELECT * FROM totals WHERE k > 0": 1,
        "SELECT k, count, sum FROM totals": 0,
    }.items():
        with db.transaction():
            scans, rows = db.execute(counts).fetchone()
            assert live_node(db, query)["Groups Recounted"] == groups
            assert db.execute(counts).fetchone() == (scans, rows + 4 * groups)
    view.verify(db)
    view.fold(db)
    assert live_node(db, "TABLE totals")["Groups Recounted"] == 0
    view.verify(db)


def test_more_groups_than_fit_in_memory(db):
    db.execute("CREATE TABLE t (k int, v int); SET work_mem = '64kB'")
    views = [View("totals", TOTALS).create(db), View("one", "SELECT max(v) FROM t").create(db)]
    db.execute("INSERT INTO t SELECT i % 60000, i FROM generate_series(1, 120000) i")
    views[0].fold(db)
    db.execute(f"DELETE FROM t WHERE v > 65000; INSERT INTO t {ROWS(1, 20000)}")
    digest = "SELECT count(*), sum(hashtext(r::text)) FROM ({}) r".format
    for view in views:
        ours, expected = both_answers(db, digest(f"TABLE {view.name}"), digest(view.query))
        assert ours == expected
    assert live_node(db, "TABLE totals")["Groups Recounted"] > 50000
