"""What PostgreSQL's functions for index properties say about our methods."""

import pytest
from subjects import scalar


@pytest.mark.parametrize(
    ("method", "column_type", "orders_by_distance"),
    [
        ("b3tree", "int", False),
        ("buckethash", "int", False),
        ("cceh", "int", False),
        ("wbtree", "int", False),
        ("fbrtree", "circle", True),
        ("sstree", "real[]", True),
    ],
)
def test_distance_orderable(db, method, column_type, orders_by_distance):
    db.execute(f"CREATE TABLE t (k {column_type})")
    db.execute(f"CREATE INDEX i ON t USING {method} (k)")
    of_column = "SELECT pg_index_column_has_property('i', 1, 'distance_orderable')"
    assert scalar(db, of_column) is orders_by_distance
    assert scalar(db, "SELECT pg_index_has_property('i', 'distance_orderable')") is None
