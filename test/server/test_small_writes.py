"""Scattered inserts dirty few bytes of a pool, whatever has read that pool into the page cache."""

import contextlib
import mmap
import os
import re
import shutil
from pathlib import Path

import pytest
from pool_files import pool_path
from subjects import METHODS, Table, choose_scans, one_snapshot, scalar

from harness import wait_until

ROWS = 200_000
INSERTS = 40
MORE_INSERTS = 200
LOOKUPS = 40_000
# btree writes a page, and an image of it in WAL.
MOST_BYTES_PER_INSERT = 2 * 8192
READ_BYTES = 1 << 20


def written_by(pid):
    """The kernel counts a folio when it becomes dirty."""
    return int(re.search(r"^write_bytes: (\d+)", Path(f"/proc/{pid}/io").read_text(), re.M)[1])


def evict(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def is_mapped(cluster, path):
    for pid in cluster.children():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if path.name in Path(f"/proc/{pid}/maps").read_text():
                return True
    return False


def read_through(path):
    with path.open("rb", buffering=0) as file:
        while file.read(READ_BYTES):
            pass


def makes_large_folios(directory):
    path = directory / "probe"
    path.write_bytes(bytes(4 * READ_BYTES))
    evict(path)
    read_through(path)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        before = written_by(os.getpid())
        mapping[3 * READ_BYTES] = 1
        return written_by(os.getpid()) - before > MOST_BYTES_PER_INSERT


def start_cluster(make_cluster):
    """No other process maps a pool unasked, and no commit writes WAL."""
    settings = {"synchronous_commit": False, "autovacuum": False, "pmaccel.clean_after": 0}
    cluster = make_cluster({**settings, "pmaccel.scrub_interval": 0}).start()
    if not makes_large_folios(cluster.directory):
        pytest.skip("this file system has no large folios")
    cluster.create_database("db")
    return cluster


def by_another_program(cluster, table, path):
    read_through(path)


def by_a_restore(cluster, table, path):
    cluster.stop()
    shutil.copyfile(path, copy := path.with_suffix(".copy"))
    shutil.chown(copy, path.stat().st_uid, path.stat().st_gid)
    copy.replace(path)
    with path.open("rb") as file:
        os.fsync(file.fileno())
    cluster.start()
    db = cluster.connect("db")
    table.await_ready(db)
    return db


def by_scans(cluster, table, path):
    db = cluster.connect("db")
    with one_snapshot(db):
        choose_scans(db, indexed=True)
        for query in table.queries():
            db.execute(f"SELECT count(*) FROM ({query}) q")
    return db


def by_vacuum(cluster, table, path):
    db = cluster.connect("db")
    table.run(db, "DELETE FROM {table} WHERE ctid = '(0,1)'")
    table.run(db, "VACUUM (INDEX_CLEANUP ON) {table}")
    return db


def by_a_check(cluster, table, path):
    db = cluster.connect("db")
    table.run(db, "SELECT pmaccel_check('{index}')")
    return db


READERS = (by_another_program, by_scans, by_vacuum, by_a_check, by_a_restore)


@pytest.mark.parametrize("subject", METHODS, ids=lambda subject: subject.method)
def test_inserts_after_a_cold_pool_was_read(make_cluster, subject):
    """A session that has read the pool stays connected, and so keeps its pages mapped."""
    cluster = start_cluster(make_cluster)
    table = Table(subject, "t")
    with cluster.connect("db") as db:
        table.create(db, ROWS, indexed=False)
        table.run(db, "{create_index}")
        path = pool_path(db, table)
    for number, read in enumerate(READERS):
        wait_until(lambda: not is_mapped(cluster, path), "the server to unmap the pool")
        evict(path)
        with read(cluster, table, path) or contextlib.nullcontext(), cluster.connect("db") as db:
            first = ROWS + 1 + number * INSERTS
            before = written_by(db.info.backend_pid)
            table.insert(db, first, first + INSERTS - 1)
            written = written_by(db.info.backend_pid) - before
            assert written <= INSERTS * MOST_BYTES_PER_INSERT, read.__name__


@pytest.mark.parametrize(
    ("method", "key", "lookup", "walk"),
    [
        ("b3tree", "md5(i::text)::uuid", "k IS NULL", "VACUUM (INDEX_CLEANUP ON) t"),
        (
            "fbrtree",
            "point(sin(i), sin(i * 0.7))",
            "k ~= point(2, 2)",
            "SELECT count(*) FROM t WHERE k <@ box '(-1, -1), (1, 1)'",
        ),
    ],
)
def test_inserts_after_a_walk_by_an_old_session(make_cluster, method, key, lookup, walk):
    """The session has used the pool for so long that it no longer suspects large folios."""
    cluster = start_cluster(make_cluster)
    rows = f"SELECT {key} AS k FROM generate_series({{}}, {{}}) i".format
    with cluster.connect("db") as db:
        db.execute(f"CREATE TABLE t AS {rows(1, ROWS)}; CREATE INDEX ON t USING {method} (k)")
        db.execute("DELETE FROM t WHERE ctid = '(0,1)'")
        path = Path(scalar(db, "SELECT pool_path FROM pmaccel_indexes"))
    wait_until(lambda: not is_mapped(cluster, path), "the server to unmap the pool")
    with cluster.connect("db", options="-c enable_seqscan=off -c jit=off") as old:
        old.execute(f"""DO $$ BEGIN
            FOR i IN 1..{LOOKUPS} LOOP PERFORM FROM t WHERE {lookup}; END LOOP; END $$""")
        evict(path)
        read_through(path)
        old.execute(walk)
        with cluster.connect("db") as db:
            before = written_by(db.info.backend_pid)
            db.execute(f"INSERT INTO t {rows(ROWS + 1, ROWS + MORE_INSERTS)}")
            written = written_by(db.info.backend_pid) - before
            assert written <= MORE_INSERTS * MOST_BYTES_PER_INSERT
