"""An operator's overflow comes only from a row that a sequential scan would test."""

import psycopg
import pytest
from spatial_values import assert_as_scanned, scanned, searched

EVERY_SCAN = ("Index Scan", "Bitmap Index Scan", "Index Only Scan")
# As (type, the usual value, one for which the operator fails, the order).
ORDERS = {
    "point": ("point", "point(n, n)", "(-1.7e308,1.7e308)", "(1e308,0)"),
    "box": ("box", "box(point(n, n))", "(-1.7e308,-1.7e308),(1.7e308,-5)", "(0,0)"),
    "polygon": (
        "polygon",
        "polygon(box(point(n, n), point(n + 1, n + 1)))",
        "((-1e200,-1e200),(1e200,1e200),(1e200,-1e200))",
        "(0,0)",
    ),
    "circle": ("circle", "circle(point(n, n), 1)", "<(-1.7e308,1.7e308),1>", "(1e308,0)"),
}
CONDITIONS = {
    "circle": ("(1.7e308,1.7e308)", "k <@ circle '<(0,0),1.75e308>'"),
    "polygon": ("(1e200,1e200)", "k <@ polygon '((0,0),(0,50),(1e300,1e300),(50,0))'"),
}


def create(db, column_type, usual, odd):
    """Row 0 has the odd value."""
    db.execute(f"""
        CREATE TABLE t (n int, k {column_type}) WITH (autovacuum_enabled = off);
        INSERT INTO t SELECT n, {usual} FROM generate_series(1, 30) n;
        INSERT INTO t VALUES (0, '{odd}');
        CREATE INDEX t_k ON t USING fbrtree (k)""")


def assert_both_fail(db, query, *node_types):
    with pytest.raises(psycopg.errors.NumericValueOutOfRange):
        scanned(db, query)
    for node_type in node_types:
        with pytest.raises(psycopg.errors.NumericValueOutOfRange):
            searched(db, query, node_type)


@pytest.mark.parametrize("case", ORDERS)
def test_an_order_fails_only_for_a_row_that_it_would_return(db, case):
    column_type, usual, odd, target = ORDERS[case]
    create(db, column_type, usual, odd)
    query = f"SELECT k <-> '{target}'::point FROM t WHERE {{}} ORDER BY 1"
    assert_both_fail(db, query.format("true"), "Index Scan")
    assert len(assert_as_scanned(db, query.format("n > 0"))) == 30

    db.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (n > 0)")
    db.execute("SET ROLE pg_read_all_data")
    assert len(assert_as_scanned(db, query.format("true"))) == 30

    db.execute("RESET ROLE; DELETE FROM t WHERE n = 0")
    assert len(assert_as_scanned(db, query.format("true"))) == 30


@pytest.mark.parametrize("case", CONDITIONS)
def test_a_condition_fails_only_for_a_visible_row(db, case):
    odd, condition = CONDITIONS[case]
    create(db, "point", "point(n, 1)", odd)
    query = f"SELECT count(k) FROM t WHERE {condition}"
    assert_both_fail(db, query, *EVERY_SCAN)
    other = f"SELECT count(k) FROM t WHERE k >> '(1e-5,0)' AND k << '(99,0)' AND {condition}"
    assert assert_as_scanned(db, other, *EVERY_SCAN) == [(30,)]
    db.execute("DELETE FROM t WHERE n = 0")
    assert assert_as_scanned(db, query, *EVERY_SCAN) == [(30,)]


def test_a_coordinate_of_zero_fails_only_if_a_row_passes(db):
    db.execute("CREATE EXTENSION pmaccel_cube CASCADE")
    create(db, "cube", "cube(n)", "(0)")
    assert assert_as_scanned(db, "SELECT n FROM t WHERE n < 0 ORDER BY k ~> 0") == []
    with pytest.raises(psycopg.errors.ArraySubscriptError):
        searched(db, "SELECT n FROM t ORDER BY k ~> 0")
