"""DuckDB on one thread, with the same rows in its own memory."""

from collections.abc import Mapping

import duckdb

from harness import Connection
from harness.scratch import scratch

Database = duckdb.DuckDBPyConnection


def copy_of(source: Connection, table: str, types: Mapping[str, str] | None = None) -> Database:
    """DuckDB guesses the type of each column that `types` does not name."""
    path = scratch().new_directory("duckdb-") / "rows.csv"
    export = f"COPY {table} TO STDOUT (FORMAT csv, HEADER)"
    with source.cursor().copy(export) as copy, path.open("wb") as file:
        file.writelines(copy)
    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    database.read_csv(str(path), header=True, dtype=dict(types) if types else None).create(table)
    path.unlink()
    return database
