"""Every pairing of hard values, where a scan must work out its range from an unlike argument."""

import itertools

from value_pairs import (
    compare_across_types,
    compare_all_pairs,
    compare_around_changes_of_the_clocks,
    fill,
)


def test_numbers_of_different_widths_at_their_limits(db):
    compare_across_types(db, ["int2", "int4", "int8", "float4", "float8"], [])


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
