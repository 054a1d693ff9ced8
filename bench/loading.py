"""Making a table whose rows are frozen, and so need no more work from any query."""

from collections.abc import Iterable

from harness import Connection

# These frame the rows in COPY's binary format.
COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_TRAILER = b"\xff\xff"


def load_frozen(connection: Connection, table: str, columns: str, rows: Iterable[bytes]) -> None:
    with connection.transaction():
        connection.execute(f"CREATE TABLE {table} ({columns})")
        with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary, FREEZE)") as copy:
            copy.write(COPY_HEADER)
            for block in rows:
                copy.write(block)
            copy.write(COPY_TRAILER)
