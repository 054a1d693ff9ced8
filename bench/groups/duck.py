"""DuckDB on one thread, with the same rows in its own memory."""

from collections.abc import Callable

import duckdb

from bench.groups.data import Table
from bench.method import Rows
from harness import Connection
from harness.scratch import scratch


def prepare(source: Connection, table: Table) -> Callable[[], Rows]:
    """Copies the table, and returns a function that runs its query."""
    path = scratch().new_directory("duckdb-") / "rows.csv"
    export = f"COPY {table.name} TO STDOUT (FORMAT csv, HEADER)"
    with source.cursor().copy(export) as copy, path.open("wb") as file:
        file.writelines(copy)
    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    database.execute(f"CREATE TABLE {table.name} AS FROM read_csv(?, header = true)", [str(path)])
    path.unlink()
    return lambda: database.execute(table.peer_query).fetchall()
