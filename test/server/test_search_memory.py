"""Searches by fbrtree and sstree keep to work_mem, however little their bounds tell them."""

import pytest
from backend_memory import MEGABYTE, peak_growth
from spatial_values import assert_as_scanned, scanned, searched
from subjects import choose_scans, scalar

from harness.plans import require_index

ROWS = 40_000
# A few times work_mem. Holding every row takes more.
ALLOWANCE = 700_000

# All memory of the portals that are open, with that of their executors and scans.
MEMORY_IN_USE = """SELECT sum(total_bytes) FROM pg_backend_memory_contexts
    WHERE name <> 'CacheMemoryContext' AND name NOT LIKE 'index info%'"""

WIDE_CUBE = "cube(ARRAY[n % 2, 0, sin(n), cos(n * 3)])"
# As (type and class, value, order).
LOOSE_BOUNDS = {
    "more dimensions": ("cube", WIDE_CUBE, "<-> '(0,0,0.3,0.3)'::cube"),
    "more dimensions, taxicab": ("cube", WIDE_CUBE, "<#> '(0,0,0.3,0.3)'::cube"),
    "later coordinate": ("cube", WIDE_CUBE, "~> -6"),
    "NaN point": ("circle", "circle(point(n, sin(n)), 1)", "<-> '(NaN,0)'::point"),
    "infinite point": ("polygon", "polygon(box(point(n, 0), point(0, 1)))", "<-> '(inf,0)'::point"),
    "negative radius": ("circle", "circle(point(n * sin(n), 0), -1)", "<-> '(0,0)'::point"),
    "slivers": (
        "polygon",
        "format('((-1e6,%s),(1e6,%s))', -1e6 + n * sin(n), 1e6)::polygon",
        "<-> '(9e5,-9e5)'::point",
    ),
}


def create(db, column_type, value, rows=ROWS, key="k"):
    """Every thousandth value is NULL, and every seventh row is deleted."""
    is_cube = column_type == "cube"
    if is_cube:
        db.execute("CREATE EXTENSION pmaccel_cube CASCADE")
    db.execute(f"""
        CREATE TABLE t (n int, k {column_type}, note int)
            WITH (autovacuum_enabled = off, fillfactor = 90);
        INSERT INTO t SELECT n, CASE WHEN n % 1000 > 0 THEN {value} END
            FROM generate_series(1, {rows}) n;
        CREATE INDEX t_k ON t USING fbrtree ({key} {"cube_ops (dimensions = 2)" * is_cube});
        DELETE FROM t WHERE n % 7 = 0;
        SET work_mem = '64kB'""")


def growth_while_reading(db, query, index, steps):
    """The most that the backend holds for a cursor, after each of so many rows are read."""
    with db.transaction():
        choose_scans(db, indexed=True)
        db.execute("SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off")
        require_index(db, query, index)
        db.execute(f"DECLARE rows NO SCROLL CURSOR FOR {query}")
        scalar(db, MEMORY_IN_USE)
        before = peak = scalar(db, MEMORY_IN_USE)
        for step in steps:
            db.execute(f"MOVE {step} IN rows")
            peak = max(peak, scalar(db, MEMORY_IN_USE))
    return peak - before


@pytest.mark.parametrize("case", LOOSE_BOUNDS)
def test_loose_bounds_hold_no_rows(db, case):
    column_type, value, order = LOOSE_BOUNDS[case]
    create(db, column_type, value, 20_000)
    query = f"SELECT n, (k {order})::text FROM t ORDER BY k {order}"
    assert growth_while_reading(db, query, "t_k", [1, 5000]) < ALLOWANCE

    expected, found = scanned(db, query), searched(db, query)
    assert [distance for _, distance in found] == [distance for _, distance in expected]
    assert sorted(found) == sorted(expected)

    # A sort under a LIMIT writes no file, and so neither may the index.
    db.execute("SET temp_file_limit = 0; SET work_mem = '1MB'")
    assert len(searched(db, f"{query} LIMIT 10")) == 10


def test_rows_are_ordered_by_their_visible_version_and_by_an_expression(db, connect):
    create(db, "cube", WIDE_CUBE, 5000, key="cube_enlarge(k, 0.01, 0)")
    distance = "cube_enlarge(k, 0.01, 0) <-> cube(ARRAY[0, 0, i / 3.0, 0])"
    query = f"""SELECT i, d FROM generate_series(1, 3) i,
        LATERAL (SELECT {distance} AS d FROM t WHERE note IS NULL ORDER BY 1 LIMIT i * 900) s"""
    db.execute("UPDATE t SET note = 1 WHERE n % 50 = 1")
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    before = assert_as_scanned(db, query)
    connect().execute("UPDATE t SET k = '(0,0,0,0)' WHERE n % 3 = 0; UPDATE t SET note = NULL")
    assert searched(db, query) == before
    db.execute("COMMIT")
    assert assert_as_scanned(db, query) != before


@pytest.mark.parametrize("clause", ["WHERE k ~= '(3,4)'", "ORDER BY k <-> '(0,0)'"])
def test_a_batch_among_equal_keys_keeps_its_size(db, clause):
    rows = 300_000
    db.execute(f"""
        CREATE UNLOGGED TABLE t WITH (autovacuum_enabled = off) AS
            SELECT n, point(3, 4) AS k FROM generate_series(1, {rows}) n;
        CREATE INDEX t_k ON t USING fbrtree (k);
        SET work_mem = '64kB'""")
    query = f"SELECT n FROM t {clause}"
    assert growth_while_reading(db, query, "t_k", [1000, 40_000]) < ALLOWANCE
    totals = searched(db, f"SELECT count(*), sum(n) FROM ({query} OFFSET 0) s")
    assert totals == [(rows, rows * (rows + 1) // 2)]


def test_vacuum_does_not_overtake_an_index_only_scan_that_has_sorted_its_matches(db, connect):
    create(db, "point", "point(3, 4)")
    other = connect()
    query = "SELECT k FROM t WHERE k ~= '(3,4)'"
    expected = len(scanned(db, query))

    with db.transaction():
        choose_scans(db, indexed=True)
        db.execute("SET LOCAL enable_bitmapscan = off")
        require_index(db, query, "t_k", "Index Only Scan")
        db.execute(f"DECLARE rows CURSOR FOR {query}")
        first = db.execute("FETCH 5000 FROM rows").rowcount
        other.execute("VACUUM t")
        assert scalar(db, "SELECT relallvisible FROM pg_class WHERE relname = 't'") > 0
        assert first + db.execute("FETCH ALL FROM rows").rowcount == expected


def create_vectors(db, rows):
    db.execute(f"""
        CREATE UNLOGGED TABLE t AS
            SELECT n, CASE WHEN n % 1000 > 0 THEN ARRAY[sin(n), n % 2]::real[] END AS v
            FROM generate_series(1, {rows}) n;
        CREATE INDEX t_v ON t USING sstree (v);
        SET work_mem = '64kB'""")


def test_ties_under_a_second_distance_are_not_held(db):
    create_vectors(db, 80_000)
    query = "SELECT v <#> '{0,1}', v <-> '{0.3,0}' FROM t ORDER BY 1, 2"
    assert growth_while_reading(db, query, "t_v", [1, 100]) < ALLOWANCE
    assert searched(db, query, index="t_v") == scanned(db, query)
    db.execute("SET temp_file_limit = 0; SET work_mem = '1MB'")
    assert searched(db, f"{query} LIMIT 10", index="t_v") == scanned(db, f"{query} LIMIT 10")


def test_an_answer_of_pmaccel_knn_keeps_to_work_mem(db):
    rows = 300_000
    db.execute(f"""
        CREATE UNLOGGED TABLE t AS SELECT point(n, 0) AS v FROM generate_series(1, {rows}) n;
        CREATE INDEX t_v ON t USING sstree (v);
        SET work_mem = '64kB'; SET jit = off""")
    count = "SELECT count(*) FROM pmaccel_knn('t_v', '{{0,0}}', 2147483647)"
    result, growth = peak_growth(db, count)
    assert result.fetchall() == [(rows,)]
    assert growth < 5 * MEGABYTE, "the answer takes 7 MB"
