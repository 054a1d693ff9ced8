"""The writers' lists of an fbrtree, and the workers that empty them."""

import struct
from pathlib import Path

import pytest
from pool_files import ROOTS, WORD, read_word
from servers import NO_WORKERS, WORKERS, crash, in_background, start_again, start_server
from subjects import scalar

from harness import wait_until
from harness.plans import require_index

LIST_SLOTS = 1024
UNIT = 1024
DIRECTORY_ROOT = ROOTS + 3 * WORD.size
DIRECTORY = struct.Struct("<16x64I")
LIST_HEAD = 16
LIST_TAIL = 24

CREATE = """
    CREATE TABLE places (n int, p point) WITH (autovacuum_enabled = off);
    CREATE INDEX places_p ON places USING fbrtree (p) WITH (futures = on)"""
INSERT = """INSERT INTO places SELECT n, point(n * 37 %% 1009, n %% 997)
    FROM generate_series(%s::int, %s::int) n"""
QUERIES = [
    "SELECT n FROM places WHERE p <@ box '(0,0),(700,700)' ORDER BY n",
    "SELECT p <-> '(300,20)' FROM places ORDER BY 1 LIMIT 40",
]
TIDIERS = """SELECT count(*) FROM pg_stat_activity
    WHERE backend_type = 'pmaccel tidier' AND datname = current_database()"""


def pool_of(db):
    return Path(scalar(db, "SELECT pool_path FROM pmaccel_indexes"))


def lists(path):
    """Each list's count of entries that have left it, and of those that it holds."""
    with path.open("rb") as file:
        file.seek(read_word(path, DIRECTORY_ROOT) % 2**32 * UNIT)
        starts = [link * UNIT for link in DIRECTORY.unpack(file.read(DIRECTORY.size)) if link]
    heads = [read_word(path, start + LIST_HEAD) for start in starts]
    return [
        (head, read_word(path, start + LIST_TAIL) - head)
        for start, head in zip(starts, heads, strict=True)
    ]


def listed(path):
    return sum(held for _, held in lists(path))


def assert_right(db):
    for query in QUERIES:
        with db.transaction():
            db.execute("SET LOCAL enable_indexscan = off; SET LOCAL enable_bitmapscan = off")
            db.execute("SET LOCAL enable_indexonlyscan = off")
            expected = db.execute(query, prepare=False).fetchall()
        with db.transaction():
            db.execute("SET LOCAL enable_seqscan = off")
            require_index(db, query, "places_p")
            assert db.execute(query, prepare=False).fetchall() == expected != []
    db.execute("SELECT pmaccel_check('places_p')")


def test_a_worker_empties_the_lists_of_several_writers(db, connect):
    db.execute(CREATE)
    writers = [
        in_background(connect().execute, INSERT, [first, first + 4999])
        for first in range(0, 20000, 5000)
    ]
    for writer in writers:
        writer.result(timeout=60)
    assert_right(db)
    path = pool_of(db)
    wait_until(lambda: listed(path) == 0, "the lists to be emptied")
    assert len(lists(path)) >= len(writers)

    db.execute(INSERT, [-1, -1])
    wait_until(lambda: listed(path) == 0, "a single entry to be moved")
    assert scalar(db, TIDIERS) >= 1
    assert_right(db)


def test_a_worker_waits_for_no_lock_and_comes_back(db, connect):
    db.execute(CREATE)
    path = pool_of(db)
    with db.transaction():
        db.execute("LOCK places")
        db.execute(INSERT, [1, 300])
        watcher = connect()
        wait_until(lambda: scalar(watcher, TIDIERS), "a worker")
        assert listed(path) == 300
    wait_until(lambda: listed(path) == 0, "the list to be emptied")
    assert_right(db)


@pytest.mark.parametrize("options", ["", "WITH (FORCE)"])
def test_a_worker_does_not_keep_an_owner_from_dropping_the_database(
    shared_cluster, database, options
):
    owner = f"owner_of_{database}"
    with shared_cluster.connect() as other:
        other.execute(f"CREATE ROLE {owner}; ALTER DATABASE {database} OWNER TO {owner}")
        with shared_cluster.connect(database) as db:
            db.execute(CREATE)
            db.execute(INSERT, [1, 300])
            path = pool_of(db)
            wait_until(lambda: listed(path) == 0, "the list to be emptied")
        kinds = "SELECT array_agg(backend_type) FROM pg_stat_activity WHERE datname = %s"
        wait_until(
            lambda: scalar(other, kinds, [database]) == ["pmaccel tidier"], "a worker, left alone"
        )
        other.execute(f"SET ROLE {owner}")
        other.execute(f"DROP DATABASE {database} {options}")
        other.execute(f"RESET ROLE; DROP ROLE {owner}")


def test_without_workers_listed_entries_are_scanned_vacuumed_and_recovered(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    db.execute(CREATE)
    path = pool_of(db)
    db.execute(INSERT, [1, 600])
    assert listed(path) == 600
    assert_right(db)

    # New rows take the places of the vacuumed ones, so an entry left behind would be a wrong one.
    db.execute("DELETE FROM places WHERE n % 2 = 0")
    db.execute("VACUUM (INDEX_CLEANUP on) places")
    db.execute(INSERT, [701, 1000])
    assert listed(path) == 900
    assert_right(db)

    db = crash(cluster)
    db.execute("SELECT pmaccel_ensure_ready('places_p')")
    assert scalar(db, "SELECT opened_by FROM pmaccel_indexes") == "recovery"
    assert listed(path) == 900
    assert_right(db)

    # A writer whose list fills empties them all.
    db.execute(INSERT, [2001, 2000 + LIST_SLOTS + 10])
    assert sum(moved for moved, _ in lists(path)) >= LIST_SLOTS
    assert 0 < listed(path) < LIST_SLOTS
    assert_right(db)

    # What is left goes before the idle pool is cleaned.
    cluster.kill_postmaster()
    db = start_again(cluster, {**WORKERS, "pmaccel.clean_after": 1})
    wait_until(lambda: listed(path) == 0, "the lists of an idle pool to be emptied")
    assert_right(db)

    # A shutdown does not wait for a worker, and keeps what it had not moved.
    db.execute(INSERT, [5001, 5100])
    wait_until(lambda: scalar(db, TIDIERS), "a worker")
    db.execute(INSERT, [5101, 5105])
    db = start_again(cluster)
    db.execute("SELECT pmaccel_ensure_ready('places_p')")
    assert scalar(db, "SELECT opened_by FROM pmaccel_indexes") == "clean start"
    assert_right(db)
