"""Store the logs and pools of a folder's tables.sql in it, to test that later code opens them."""

import lzma
from pathlib import Path

from harness import Cluster, Connection, HarnessError, Installation, Settings
from harness.build import REPOSITORY
from harness.command import command_parser, exit_with
from harness.plans import require_index

# One folder for each format version, named by its number.
FORMATS = REPOSITORY / "test/formats"
VERSION_BYTES = slice(8, 12)
# Nothing works in the background, so that rows always get the same places and lists stay full.
SETTINGS: Settings = {
    "autovacuum": False,
    "max_worker_processes": 0,
    "max_logical_replication_workers": 0,
    "jit": False,
    "fsync": False,
}


def create_tables(cluster: Cluster, folder: Path) -> dict[str, dict[str, Path]]:
    """Fill the database postgres, which has the extension, and give each index's two files."""
    cluster.run("psql", "-X", "-v", "ON_ERROR_STOP=1", input=(folder / "tables.sql").read_text())
    query = "SELECT index::text, pg_relation_filepath(index), pool_path FROM pmaccel_indexes"
    with cluster.connect() as connection:
        return {
            index: {"log": cluster.datadir / log, "pool": Path(pool)}
            for index, log, pool in connection.execute(query)
        }


def change_tables(connection: Connection) -> None:
    """Insert, update, delete and vacuum, enough to split nodes and to empty some."""
    for table in ("large", "small", "spilled"):
        [(top,)] = connection.execute(f"SELECT max(n) FROM {table}")
        connection.execute(f"INSERT INTO {table} SELECT generate_series({top + 1}, {top * 3 // 2})")
        connection.execute(f"UPDATE {table} SET n = n + 1 WHERE n % 13 = 0")
        connection.execute(f"DELETE FROM {table} WHERE n % 17 = 1")
    connection.execute("DELETE FROM large WHERE b3tree_word > 1500 AND n < 5000")
    connection.execute("VACUUM large, small, spilled")


def verify_indexes(connection: Connection) -> None:
    """Raise unless each index is used, answers as its table does, and passes pmaccel_check."""

    def scan(query: str, *, indexed: bool) -> list[tuple[float]]:
        connection.execute(
            f"SET enable_seqscan = {not indexed}; SET enable_indexscan = {indexed};"
            f" SET enable_bitmapscan = {indexed}"
        )
        return sorted(connection.execute(query))

    for index, query in connection.execute("TABLE searches").fetchall():
        expected = scan(query, indexed=False)
        found = scan(query, indexed=True)
        require_index(connection, query, index)
        if not expected or found != expected:
            raise HarnessError(f"{index} gave {len(found)} rows for the {len(expected)} of {query}")
    connection.execute("RESET ALL; SELECT pmaccel_check(index) FROM pmaccel_indexes")


def format_of(pool: bytes) -> int:
    return int.from_bytes(pool[VERSION_BYTES], "little")


def main() -> int:
    parser = command_parser("store-pools", __doc__)
    parser.add_argument("format", type=int, help="the folder of test/formats: today's version")
    version = parser.parse_args().format
    folder = FORMATS / str(version)
    if not (folder / "tables.sql").exists():
        raise HarnessError(f"{folder} has no tables.sql; start from a copy of the last format's")
    if any(folder.glob("*.xz")):
        raise HarnessError(f"{folder} has pools already, and a released format's must be kept")
    with Cluster(
        Installation.build(), SETTINGS, initdb_options=["--data-checksums"]
    ).start() as cluster:
        with cluster.connect() as connection:
            connection.execute("CREATE EXTENSION pmaccel")
            paths = create_tables(cluster, folder)
            verify_indexes(connection)
        cluster.stop()
        for index, files in paths.items():
            if (written := format_of(files["pool"].read_bytes())) != version:
                raise HarnessError(f"this code writes format {written}, not {version}")
            for kind, path in files.items():
                (folder / f"{index}.{kind}.xz").write_bytes(lzma.compress(path.read_bytes()))
    print(f"Stored {len(paths)} indexes in {folder}")
    return 0


if __name__ == "__main__":
    exit_with(main)
