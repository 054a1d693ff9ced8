"""Collations that only a server built with ICU has. conda-forge's PostgreSQL 16 is not."""

import pytest

from harness.build import Server

BUILD_OPTIONS = (Server().directory("INCLUDEDIR-SERVER") / "pg_config.h").read_text()
HAS_ICU = "#define USE_ICU 1" in BUILD_OPTIONS
needs_icu = pytest.mark.skipif(not HAS_ICU, reason="this server was built without ICU")

# Under "loose", strings that differ only in case or accents are equal.
ICU_COLLATIONS = {
    "swedish": "locale = 'sv'",
    "loose": "locale = '@colStrength=primary', deterministic = false",
}
CREATE_COLLATIONS = "".join(
    f"CREATE COLLATION {name} (provider = icu, {options});"
    for name, options in (ICU_COLLATIONS.items() if HAS_ICU else ())
)


def available(collation):
    """The collation if the server has it, and else the default one."""
    return collation if HAS_ICU or collation not in ICU_COLLATIONS else '"default"'


def case_of(column_type, *more):
    """A test's parameters, which are skipped if the type has a collation that the server lacks."""
    is_icu = column_type.split()[-1] in ICU_COLLATIONS
    return pytest.param(column_type, *more, marks=[needs_icu] if is_icu else [])
