"""One session that has mapped many pools still has all that a process needs."""

import os
from pathlib import Path

from servers import start_server
from subjects import METHODS, Table, scalar

# More than glibc's 1,024 pthread keys. OpenSSL needs one for gen_random_uuid().
INDEXES = 1040
INDEXES_PER_TABLE = 13


def test_a_session_maps_a_thousand_pools(make_cluster):
    cluster, db = start_server(make_cluster, {"fsync": False, "max_files_per_process": 100})
    pid = db.info.backend_pid
    tables = [
        Table(METHODS[number % len(METHODS)], f"t_{number}")
        for number in range(INDEXES // INDEXES_PER_TABLE)
    ]
    for table in tables:
        table.run(db, "CREATE TABLE {table} {columns}")
        for _ in range(INDEXES_PER_TABLE - 1):
            db.execute(f"CREATE INDEX ON {table.name} USING {table.subject.method} (k)")
        # Of equal indexes, the planner takes the newest.
        table.run(db, "{create_index}")
        table.insert(db, 1, 20)

    assert scalar(db, "SELECT count(DISTINCT gen_random_uuid()) FROM generate_series(1, 9)") == 9
    assert len(os.listdir(f"/proc/{pid}/fd")) < 120

    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    areas = [line.split()[0].split("-") for line in lines if line.endswith(".pool")]
    pool_bytes = sum(path.stat().st_size for path in (cluster.datadir / "pmaccel").iterdir())
    assert len(areas) == INDEXES
    assert sum(int(end, 16) - int(start, 16) for start, end in areas) <= 4 * pool_bytes
    for table in tables[: len(METHODS)]:
        table.verify(db)
