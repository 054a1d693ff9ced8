"""Comparing every stored value with every argument, through an ordered index and without."""

from datetime import datetime, timedelta

from b3tree_values import CLOCK_CHANGES, ORDINARY, kind_of_type
from scans import index_nodes, steer


def fill(db, table, type_name, values):
    db.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (id serial, v {type_name})")
    db.execute(f"INSERT INTO {table} (v) SELECT unnest(%s::text[])::{type_name}", [[*values, None]])


def compare_all_pairs(db, operator):
    query = f"""
        SELECT a.v::text, ARRAY(SELECT id FROM stored s WHERE s.v {operator} a.v ORDER BY id)
        FROM argument a ORDER BY id
    """
    steer(db, "Seq Scan")
    expected = db.execute(query).fetchall()
    steer(db, "Index Scan")
    assert "Index Cond" in index_nodes(db, query, "stored_v")[0]
    assert db.execute(query).fetchall() == expected, operator
    assert any(matches for _, matches in expected)


def compare_across_types(db, type_names, more_values, method="b3tree"):
    for column_type in type_names:
        column_kind = kind_of_type(column_type)
        fill(db, "stored", column_type, [*column_kind.edges, *more_values])
        db.execute(f"CREATE INDEX stored_v ON stored USING {method} (v)")
        for argument_type in column_kind.other_types:
            fill(db, "argument", argument_type, [*kind_of_type(argument_type).edges, *more_values])
            for operator in ORDINARY:
                compare_all_pairs(db, operator)


def compare_around_changes_of_the_clocks(db, method):
    for zone, changes in CLOCK_CHANGES.items():
        db.execute(f"SET timezone = '{zone}'")
        times = [
            datetime.fromisoformat(change) + timedelta(days=days, minutes=minutes)
            for change in changes
            for days in (-1, 0, 1)
            for minutes in range(-90, 91, 30)
        ]
        # Only an offset can name the first of two instants that have the same local time.
        values = [f"{time}{offset}" for time in times for offset in ("", "-04")]
        compare_across_types(db, ["date", "timestamp", "timestamptz"], values, method)
