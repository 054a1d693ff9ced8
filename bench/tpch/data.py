"""TPC-H's tables, from tpchgen-cli, and its queries."""

import re
import shutil
import sys
from pathlib import Path

from harness import Connection
from harness.process import run
from harness.scratch import scratch

FOLDER = Path(__file__).parent
PRIMARY_KEYS = {
    "region": "r_regionkey",
    "nation": "n_nationkey",
    "supplier": "s_suppkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey, ps_suppkey",
    "orders": "o_orderkey",
    "lineitem": "l_orderkey, l_linenumber",
}
# Without it, the subqueries of queries 17 and 20 take hours.
FOREIGN_KEY_INDEX = "CREATE INDEX ON lineitem (l_partkey, l_suppkey)"
CHUNK_BYTES = 1 << 20


def queries() -> dict[int, str]:
    text = (FOLDER / "queries.sql").read_text()
    return {int(n): query for n, query in re.findall(r"^-- (\d+)\n([^;]*);", text, re.MULTILINE)}


def load(connection: Connection, scale: float) -> None:
    """Creates the tables in the first schema of the search path."""
    directory = scratch().new_directory("tpch-")
    generator = Path(sys.executable).with_name("tpchgen-cli")
    run([generator, "csv", f"--scale-factor={scale}", f"--output-dir={directory}"])
    connection.execute((FOLDER / "schema.sql").read_text())
    for table, key in PRIMARY_KEYS.items():
        statement = f"COPY {table} FROM STDIN (FORMAT csv, HEADER)"
        with (
            (directory / f"{table}.csv").open("rb") as file,
            connection.cursor().copy(statement) as copy,
        ):
            while chunk := file.read(CHUNK_BYTES):
                copy.write(chunk)
        connection.execute(f"ALTER TABLE {table} ADD PRIMARY KEY ({key})")
    shutil.rmtree(directory)
    connection.execute(FOREIGN_KEY_INDEX)
    connection.execute(f"VACUUM (FREEZE, ANALYZE) {', '.join(PRIMARY_KEYS)}")
