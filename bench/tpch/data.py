"""TPC-H's tables, from tpchgen-cli, and its queries."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Connection
from harness.build import BUILD_ROOT
from harness.process import run

FOLDER = Path(__file__).parent
CACHE = BUILD_ROOT / "tpch"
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
INDEXED_FOREIGN_KEY = "lineitem (l_partkey, l_suppkey)"
CHUNK_BYTES = 1 << 20


def queries() -> dict[int, str]:
    text = (FOLDER / "queries.sql").read_text()
    return {int(n): query for n, query in re.findall(r"^-- (\d+)\n([^;]*);", text, re.MULTILINE)}


def generated(scale: float) -> Path:
    """A folder with a CSV file for each table. Tests that run at once may each make it."""
    directory = CACHE / f"scale-{scale}"
    if not directory.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix="draft-", dir=CACHE))
        generator = Path(sys.executable).with_name("tpchgen-cli")
        try:
            run([generator, "csv", f"--scale-factor={scale}", f"--output-dir={draft}"])
            if not directory.exists():
                draft.rename(directory)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return directory


def load(connection: Connection, scale: float) -> None:
    """Creates the tables in the first schema of the search path."""
    directory = generated(scale)
    with connection.transaction():
        connection.execute((FOLDER / "schema.sql").read_text())
        for table, key in PRIMARY_KEYS.items():
            statement = f"COPY {table} FROM STDIN (FORMAT csv, HEADER, FREEZE)"
            with (
                (directory / f"{table}.csv").open("rb") as file,
                connection.cursor().copy(statement) as copy,
            ):
                while chunk := file.read(CHUNK_BYTES):
                    copy.write(chunk)
            connection.execute(f"ALTER TABLE {table} ADD PRIMARY KEY ({key})")
    connection.execute(f"CREATE INDEX ON {INDEXED_FOREIGN_KEY}")
    connection.execute(f"VACUUM (FREEZE, ANALYZE) {', '.join(PRIMARY_KEYS)}")
