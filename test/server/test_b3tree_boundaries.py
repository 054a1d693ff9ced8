"""Every pairing of hard values, where a scan must work out its range from an unlike argument."""

import itertools
from datetime import datetime, timedelta

from b3tree_plans import index_nodes, steer
from b3tree_values import CLOCK_CHANGES, ORDINARY, kind_of_type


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


def test_numbers_of_different_widths_at_their_limits(db):
    compare_across_types(db, ["int2", "int4", "int8", "float4", "float8"], [])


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


def test_dates_and_times_around_changes_of_the_clocks(db):
    compare_around_changes_of_the_clocks(db, "b3tree")


def test_prefixes_that_end_near_a_space(db):
    """Trailing spaces count in a pattern, but not in the order of blank-padded strings."""
    strings = [
        "".join(letters)
        for length in range(4)
        for letters in itertools.product("\x1f !ÿ", repeat=length)
    ]
    forms = {"LIKE": ["{}", "{}%", "{}_"], "~": ["^{}", "^{}$"], "^@": ["{}"]}
    for type_name, opclass in [("text", "text"), ("bpchar", "bpchar"), ("char(3)", "bpchar")]:
        fill(db, "stored", type_name, strings)
        db.execute(f"CREATE INDEX stored_v ON stored USING b3tree (v {opclass}_pattern_ops)")
        for operator in forms if type_name == "text" else ["LIKE", "~"]:
            patterns = [form.format(string) for form in forms[operator] for string in strings]
            fill(db, "argument", "text", patterns)
            compare_all_pairs(db, operator)
