"""fbrtree through SQL: hard data, long scans, other sessions, and the limits on memory."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from backend_memory import MEGABYTE, peak_growth
from spatial_values import assert_as_scanned, scanned, searched
from subjects import scalar

from harness.plans import plan_text, require_index

EVERY_SCAN = ("Index Scan", "Bitmap Index Scan", "Index Only Scan")
# Spread evenly over the unit square, in no order.
SCATTERED = "point(n * 0.7548776662::float8 - floor(n * 0.7548776662::float8), abs(sin(n)))"
SUMMARY = "SELECT count(*), sum(hashtext(k::text)) FROM t WHERE {}"

by_futures = pytest.mark.parametrize("futures", ["off", "on"])


def create(db, column_type, value, rows, *, futures="off", built=0.5):
    """The build indexes a share of the rows, and inserts the rest."""
    db.execute(f"CREATE TABLE t (n int, k {column_type}) WITH (autovacuum_enabled = off)")
    insert(db, value, 1, int(rows * built))
    db.execute(f"CREATE INDEX t_k ON t USING fbrtree (k) WITH (futures = {futures})")
    insert(db, value, int(rows * built) + 1, rows)


def insert(db, value, first, last):
    db.execute(f"INSERT INTO t SELECT n, {value} FROM generate_series({first}, {last}) n")


def assert_nearest(db, target, limit="ALL", *node_types):
    distances = f"SELECT (k <-> '{target}'::point)::text FROM t ORDER BY k <-> '{target}'::point"
    return assert_as_scanned(db, f"{distances} LIMIT {limit}", *node_types)


@by_futures
def test_a_nan_box_hides_no_other(db, futures):
    box = "CASE n WHEN 400 THEN '(NaN,NaN),(NaN,0)' ELSE box(point(-n, -1), point(1, n)) END"
    create(db, "box", box, 1001, futures=futures, built=0)
    for _ in ("grown", "packed"):
        [(count, _)] = assert_as_scanned(db, SUMMARY.format("k && '(0,0),(1,1)'"), *EVERY_SCAN)
        assert count == 1000
        db.execute("REINDEX INDEX t_k")


def test_a_nan_point_can_match(db):
    create(db, "point", f"CASE WHEN n % 100 = 0 THEN '(NaN,NaN)' ELSE {SCATTERED} END", 1000)
    for condition in ("k <@ polygon '(5,5),(6,5),(6,6)'", "k ~= '(NaN,NaN)'"):
        [(count, _)] = assert_as_scanned(db, SUMMARY.format(condition), *EVERY_SCAN)
        assert count == 10


@pytest.mark.parametrize(
    ("column_type", "value"),
    [
        ("point", "{p}"),
        ("box", "box({p}, {p} + point(0, n % 3))"),
        ("polygon", "polygon(box({p}, {p} + point(n % 2, n % 3)))"),
        ("circle", "circle({p}, n % 3 * 0.1)"),
    ],
)
def test_values_a_rounding_error_apart_come_in_order(db, column_type, value):
    point = "point(1 + n % 41 * 2.0::float8 ^ -52, 0.3 + n % 43 * 2.0::float8 ^ -54)"
    create(db, column_type, value.format(p=point), 2000)
    for target in ("(0,0)", "(1,0.3)", "(1.000000000000004,0.299999)", "(7,-0.1)", "(1e9,1e9)"):
        assert_nearest(db, target)
        assert_nearest(db, target, 10)


def test_distances_to_very_long_boxes_are_the_operators(db):
    """To a point past the end of a long enough edge, the operator's distance is zero."""
    create(db, "box", "box(point(n, n % 50), point(n + 1, 10.0::float8 ^ (n % 25)))", 2000)
    for target in ("(500,-100)", "(1999,-1e4)"):
        assert_nearest(db, target, 20, "Index Scan", "Index Only Scan")


def test_points_of_every_magnitude_come_in_order(db):
    create(
        db, "point", "point((-10.0::float8) ^ (n % 601 - 300), 10::float8 ^ (n % 599 - 299))", 3000
    )
    for target in ("(0,0)", "(1e-250,-1e-260)", "(1e290,1e200)", "(-inf,0)", "(NaN,1)"):
        assert_nearest(db, target)
        assert_nearest(db, target, 10)


def test_a_deleted_point_too_far_to_measure_raises_nothing(db):
    create(db, "point", "CASE n WHEN 1 THEN '(-1.7e308,1.7e308)' ELSE point(n, n) END", 10)
    db.execute("DELETE FROM t WHERE n = 1")
    assert len(assert_nearest(db, "(1e308,0)")) == 9


@by_futures
def test_infinite_and_empty_boxes(db, futures):
    box = """CASE n % 4 WHEN 0 THEN box(point(n, 0), point('inf', 1))
        WHEN 1 THEN box(point('-inf', '-inf'), point(n, 'inf'))
        WHEN 2 THEN box(point(n, 0), point(n, n)) ELSE box(point(n, 1)) END"""
    create(db, "box", box, 4000, futures=futures)
    for operator in ("&&", "@>", "<@", "~=", "<<", "&>"):
        for operand in ("(2003,1),(2003,1)", "(2000,0),(inf,1)", "(-inf,-inf),(inf,inf)"):
            assert_as_scanned(db, SUMMARY.format(f"k {operator} box '{operand}'"), *EVERY_SCAN)
    assert_nearest(db, "(1000,-5)")


@by_futures
def test_many_copies_of_one_point(db, futures):
    copies = 100_000
    create(db, "point", "point(3, 4)", copies, futures=futures)
    db.execute("SET work_mem = '256kB'")
    assert scalar(db, "SELECT pool_bytes FROM pmaccel_indexes") < 100 * copies
    everything = [(copies, copies * (copies + 1) // 2)]
    for node_type in ("Index Scan", "Bitmap Index Scan"):
        assert (
            searched(db, "SELECT count(*), sum(n) FROM t WHERE k ~= '(3,4)'", node_type)
            == everything
        )
    nearest = "SELECT count(*), sum(n) FROM (SELECT n FROM t ORDER BY k <-> '(0,0)') s"
    assert searched(db, nearest) == everything
    db.execute("DELETE FROM t WHERE n > 10")
    db.execute("VACUUM t")
    assert assert_nearest(db, "(0,0)") == [("5",)] * 10
    db.execute("SELECT pmaccel_check('t_k')")


def test_a_build_holds_to_its_memory(db):
    cube = "CASE WHEN n % 1000 > 0 THEN cube(ARRAY[sin(n), cos(n * 3), n % 7]) END"
    db.execute("CREATE EXTENSION pmaccel_cube CASCADE; CREATE TABLE t (n int, k cube)")
    insert(db, cube, 1, 100_000)
    db.execute("SET maintenance_work_mem = '2MB'")
    _, growth = peak_growth(
        db, "CREATE INDEX t_k ON t USING fbrtree (k cube_ops (dimensions = 16))"
    )
    assert growth < 5 * MEGABYTE, "the keys take 26 MB"
    db.execute("RESET ALL; SELECT pmaccel_check('t_k')")
    assert_as_scanned(db, SUMMARY.format("k <@ '(0.2,0.2,1),(0.3,0.4,3)'"), *EVERY_SCAN[:2])


@by_futures
@pytest.mark.parametrize("clause", ["WHERE k <@ box '(0,0),(1,0.9)'", "ORDER BY k <-> '(0.5,0.5)'"])
def test_a_cursor_outlasts_splits_and_vacuum(db, connect, futures, clause):
    create(db, "point", SCATTERED, 5000, futures=futures)
    db.execute("DELETE FROM t WHERE n % 3 = 0")
    query = f"SELECT n FROM t {clause}"
    expected = scanned(db, query)
    reader = connect()
    reader.execute("SET enable_seqscan = off; SET enable_bitmapscan = off; SET work_mem = '64kB'")
    require_index(reader, query, "t_k")
    reader.execute(f"BEGIN; DECLARE rows CURSOR FOR {query}")
    found = []
    for step in range(1, 6):
        found += reader.execute("FETCH 300 FROM rows").fetchall()
        insert(db, SCATTERED, step * 5000 + 1, step * 5000 + 3000)
        db.execute("VACUUM t")
    found += reader.execute("FETCH ALL FROM rows").fetchall()
    assert found == expected if "ORDER" in clause else sorted(found) == sorted(expected)


@by_futures
def test_racing_writers_keep_an_exclusion_constraint(db, connect, futures):
    db.execute(
        f"CREATE TABLE t (k box, EXCLUDE USING fbrtree (k WITH &&) WITH (futures = {futures}))"
    )
    cells = 300

    def claim_all(writer):
        for cell in range(cells):
            box = f"'({cell},0),({cell}.5,1)'"
            writer.execute(f"INSERT INTO t VALUES ({box}) ON CONFLICT DO NOTHING")

    with ThreadPoolExecutor() as threads:
        list(threads.map(claim_all, [connect() for _ in range(4)]))
    assert scanned(db, "SELECT count(*), count(DISTINCT k::text) FROM t") == [(cells, cells)]


def test_futures_can_be_switched_with_entries_in_the_lists(db, connect):
    create(db, "point", SCATTERED, 1000)
    other = connect()
    for step, futures in enumerate(["on", "off", "on"], start=1):
        db.execute(f"ALTER INDEX t_k SET (futures = {futures})")
        insert(other, SCATTERED, step * 1000 + 1, step * 1000 + 37)
        db.execute(f"DELETE FROM t WHERE n % 5 = {step}")
        db.execute("VACUUM t")
        assert_as_scanned(db, SUMMARY.format("k <@ box '(0,0),(1,1)'"), *EVERY_SCAN)
        db.execute("SELECT pmaccel_check('t_k')")


def test_a_second_distance_breaks_ties(db):
    create(db, "circle", "circle(point(n % 30, n / 30), 2)", 900)
    for first in ("'(10,10)'::point", "(SELECT NULL::point)"):
        distances = f"k <-> {first}, k <-> '(0,3)'::point"
        assert_as_scanned(db, f"SELECT {distances} FROM t ORDER BY 1, 2 LIMIT 50")


def test_cluster_puts_neighbours_on_the_same_pages(db):
    create(db, "point", f"CASE WHEN n % 1000 > 0 THEN {SCATTERED} END", 30_000, built=1)
    pages = """SELECT count(DISTINCT (ctid::text::point)[0]) FROM t
        WHERE k <@ box '(0.4,0.4),(0.6,0.45)' OR k <@ box '(0.1,0.1),(0.12,0.6)'"""
    before = scanned(db, SUMMARY.format("true")), scalar(db, pages)
    db.execute("CLUSTER t USING t_k")
    assert scanned(db, SUMMARY.format("true")) == before[0]
    assert scalar(db, pages) < before[1] / 3


def test_the_planner_prefers_it_to_gist_and_to_a_scan(db):
    create(db, "point", SCATTERED, 20_000, built=1)
    db.execute("CREATE INDEX ON t USING gist (k); CREATE INDEX ON t USING spgist (k); ANALYZE t")
    require_index(db, "SELECT n FROM t WHERE k <@ box '(0,0),(0.1,0.1)'", "t_k")
    require_index(db, "SELECT n FROM t ORDER BY k <-> '(0,0)' LIMIT 5", "t_k")
    assert "Seq Scan" in plan_text(db, "SELECT n FROM t WHERE k IS NOT NULL")


@pytest.mark.parametrize(("dimensions", "is_used"), [(8, True), (32, False)])
def test_cubes_are_ordered_by_the_index_only_if_it_holds_enough_of_them(db, dimensions, is_used):
    db.execute("CREATE EXTENSION pmaccel_cube CASCADE")
    cube = f"cube(ARRAY(SELECT sin(n * i) FROM generate_series(1, {dimensions}) i))"
    create(db, "cube", cube, 3000, built=1)
    nearest = "SELECT n FROM t ORDER BY k {} LIMIT 5"
    for order in (f"<-> cube(array_fill(0.5, '{{{dimensions}}}'))", f"~> {-2 * dimensions}"):
        assert ("t_k" in plan_text(db, nearest.format(order))) == is_used
    db.execute("ANALYZE t")
    assert ("t_k" in plan_text(db, nearest.format("<#> (SELECT k FROM t LIMIT 1)"))) == is_used


@pytest.mark.parametrize(
    "search",
    [
        "SELECT n FROM t ORDER BY k <-> point(i % 100 / 100.0, 0.5) LIMIT 3",
        "SELECT n FROM t WHERE k <@ (SELECT shape FROM shapes WHERE i > 0) OFFSET 0",
    ],
)
def test_rescans_leak_no_memory(db, search):
    create(db, "point", SCATTERED, 500)
    db.execute("CREATE TABLE shapes AS SELECT polygon(20, circle '(0.5,0.5),0.05') AS shape")
    used = "(SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE i > 0)"
    query = f"""SELECT max(CASE WHEN i IN (100, 20000) THEN {used} END)
        - min(CASE WHEN i IN (100, 20000) THEN {used} END)
        FROM (SELECT generate_series(1, 20000) i) outer_rows, LATERAL ({search}) found"""
    [(growth,)] = searched(db, query)
    assert growth < 200_000
