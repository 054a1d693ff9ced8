"""One session that has mapped many pools still has all that a process needs."""

import os
from pathlib import Path

from pool_files import POOL_DIRECTORY
from servers import start_server
from subjects import METHODS, Table, scalar

from harness import process
from harness.build import REPOSITORY

# More than glibc's 1,024 pthread keys. OpenSSL needs one for gen_random_uuid().
INDEXES = 1040


def create_free_thread_keys(cluster, db):
    source = Path(__file__).with_name("thread_keys.c")
    library = cluster.directory / "thread_keys.so"
    headers = cluster.installation.extension.server.directory("INCLUDEDIR-SERVER")
    flags = ["-D_GNU_SOURCE", "-I", headers, "-idirafter", REPOSITORY / "harness" / "include"]
    process.run(["gcc", "-shared", "-fPIC", *flags, source, "-o", library])
    db.execute(f"CREATE FUNCTION free_thread_keys() RETURNS int LANGUAGE c AS '{library}'")


def test_a_session_maps_a_thousand_pools(make_cluster):
    cluster, db = start_server(make_cluster, {"fsync": False, "max_files_per_process": 100})
    pid = db.info.backend_pid
    create_free_thread_keys(cluster, db)
    keys = scalar(db, "SELECT free_thread_keys()")
    tables = [Table(METHODS[number % len(METHODS)], f"t_{number}") for number in range(INDEXES)]
    for table in tables:
        table.run(db, "CREATE TABLE {table} {columns}; {create_index}")
        table.insert(db, 1, 20)

    assert scalar(db, "SELECT free_thread_keys()") > keys - 10
    assert len(os.listdir(f"/proc/{pid}/fd")) < 120

    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    areas = [line.split()[0].split("-") for line in lines if line.endswith(".pool")]
    pool_bytes = sum(path.stat().st_size for path in (cluster.datadir / POOL_DIRECTORY).iterdir())
    assert len(areas) == INDEXES
    assert sum(int(end, 16) - int(start, 16) for start, end in areas) <= 4 * pool_bytes
    for table in tables[: len(METHODS)]:
        table.verify(db)

    for table in tables[-30:]:
        table.run(db, "DROP TABLE {table}")
    assert scalar(db, "SELECT count(DISTINCT gen_random_uuid()) FROM generate_series(1, 9)") == 9
