"""Unique inserts, index-only scans and VACUUM, from many connections at once."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from collations import CREATE_COLLATIONS, case_of
from scans import index_nodes, steer

from harness import wait_until

RACERS = 6

# Ways to write the key for the number i, which are equal but differ in their bytes if they can.
SPELLINGS = {
    "int8": ["i"],
    "numeric": ["i", "i + 0.00"],
    "interval": ["i * interval '1 day'", "i * interval '24 hours'"],
    "text COLLATE loose": ["'key ' || i", "'KEY ' || i"],
    "varbit": ["i::bit(20)"],  # has no hash function
}


def in_parallel(connections, work):
    with ThreadPoolExecutor(len(connections)) as threads:
        return list(threads.map(work, range(len(connections)), connections))


@pytest.mark.parametrize("key_type", [case_of(key_type) for key_type in SPELLINGS])
def test_racing_inserts_leave_one_row_for_each_key(db, connect, key_type, soak):
    keys = 20000 if soak else 1000
    db.execute(f"""
        {CREATE_COLLATIONS}
        CREATE TABLE claim (key {key_type});
        CREATE UNIQUE INDEX claim_key ON claim USING b3tree (key);
    """)

    def race(number, connection):
        spellings = SPELLINGS[key_type]
        connection.execute("SET synchronous_commit = off")
        connection.execute(f"""
            DO $$ BEGIN FOR i IN 1..{keys} LOOP
                BEGIN
                    INSERT INTO claim VALUES ({spellings[number % len(spellings)]});
                EXCEPTION WHEN unique_violation THEN
                END;
                IF {number} > 0 AND (i + {number}) % 3 = 0 THEN ROLLBACK; ELSE COMMIT; END IF;
            END LOOP; END $$
        """)

    in_parallel([connect() for _ in range(RACERS)], race)
    steer(db, "Seq Scan")
    assert db.execute("SELECT count(*), count(DISTINCT key) FROM claim").fetchone() == (keys, keys)
    db.execute("SELECT pmaccel_check('claim_key')")


def test_racing_upserts_lose_no_update(db, connect):
    keys = 1000
    db.execute(
        "CREATE TABLE tally (key int, n int); CREATE UNIQUE INDEX ON tally USING b3tree (key)"
    )
    upserts = f"""
        DO $$ BEGIN FOR i IN 1..{keys} LOOP
            INSERT INTO tally VALUES (i, 1) ON CONFLICT (key) DO UPDATE SET n = tally.n + 1;
            COMMIT;
        END LOOP; END $$
    """
    in_parallel([connect() for _ in range(RACERS)], lambda _, racer: racer.execute(upserts))
    assert db.execute("SELECT n, count(*) FROM tally GROUP BY n").fetchall() == [(RACERS, keys)]


@contextlib.contextmanager
def repeating(*jobs):
    """Run each job over and over, in a thread of its own, for the length of the block."""
    is_over = False

    def repeat(job):
        job()
        while not is_over:
            job()

    with ThreadPoolExecutor(len(jobs)) as threads:
        running = [threads.submit(repeat, job) for job in jobs]
        try:
            yield
        finally:
            is_over = True
        for job in running:
            job.result()


def mover(connection, seed, rows):
    """A job that deletes rows and inserts them again, so that every snapshot sees each id once."""
    generator = random.Random(seed)

    def move():
        start = generator.randrange(rows)
        connection.execute(f"""
            WITH gone AS (DELETE FROM stock WHERE id BETWEEN {start} AND {start + 300} RETURNING id)
            INSERT INTO stock SELECT id FROM gone
        """)

    return move


def create_stock(db, rows):
    db.execute("CREATE TABLE stock (id int) WITH (autovacuum_enabled = off)")
    db.execute(f"INSERT INTO stock SELECT generate_series(1, {rows})")


def test_a_concurrent_unique_build_takes_no_moved_row_for_a_duplicate(db, connect):
    rows = 5000
    create_stock(db, rows)
    with repeating(mover(connect(), "build", rows)):
        for _ in range(3):
            db.execute("DROP INDEX IF EXISTS stock_id")
            db.execute("CREATE UNIQUE INDEX CONCURRENTLY stock_id ON stock USING b3tree (id)")
            db.execute("SELECT pmaccel_check('stock_id')")
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.execute("INSERT INTO stock VALUES (1)")


def test_index_only_scans_beside_vacuum_see_each_row_once(db, connect, soak):
    rows = 2000
    create_stock(db, rows)
    db.execute("CREATE INDEX stock_id ON stock USING b3tree (id)")
    steer(db, "Index Only Scan")
    cleaner = connect()
    with repeating(mover(connect(), "scan", rows), lambda: cleaner.execute("VACUUM stock")):
        for direction in ["ASC", "DESC"] * (3000 if soak else 100):
            query = f"SELECT ARRAY(SELECT id FROM stock ORDER BY id {direction})"
            assert index_nodes(db, query, "stock_id")[0]["Node Type"] == "Index Only Scan"
            [(found,)] = db.execute(query)
            assert found == sorted(range(1, rows + 1), reverse=direction == "DESC")


@pytest.fixture
def sparse_stock(db):
    """Rows 1 and 30 of a table of several pages. The index still has entries for the others."""
    db.execute("""
        CREATE EXTENSION pg_visibility;
        CREATE TABLE stock (id int, padding char(1000) DEFAULT '') WITH (autovacuum_enabled = off);
        INSERT INTO stock SELECT generate_series(1, 30);
        CREATE INDEX stock_id ON stock USING b3tree (id);
    """)
    # A scan that finds no visibility map at first never looks for one again.
    db.execute("VACUUM stock")
    db.execute("DELETE FROM stock WHERE id NOT IN (1, 30)")
    # A commit before the reader's snapshot is not enough if an older transaction is still open.
    [(deleter,)] = db.execute("SELECT pg_current_xact_id()")
    is_oldest = "SELECT pg_snapshot_xmin(pg_current_snapshot()) > %s::xid8"
    wait_until(lambda: db.execute(is_oldest, [deleter]).fetchone()[0], "older transactions to end")
    steer(db, "Index Only Scan")
    assert index_nodes(db, "SELECT id FROM stock ORDER BY id", "stock_id")


def vacuum_until_pages_are_all_visible(connection):
    def vacuum():
        connection.execute("VACUUM (TRUNCATE off, INDEX_CLEANUP on) stock")
        emptied_page = "SELECT all_visible FROM pg_visibility_map('stock', 2)"
        return connection.execute(emptied_page).fetchone()[0]

    wait_until(vacuum, "VACUUM to remove the deleted rows")


@pytest.mark.usefixtures("sparse_stock")
def test_an_open_index_only_cursor_returns_no_vacuumed_row(db, connect):
    with db.transaction():
        db.execute("DECLARE ids CURSOR FOR SELECT id FROM stock ORDER BY id")
        assert db.execute("FETCH ids").fetchall() == [(1,)]
        vacuum_until_pages_are_all_visible(connect())
        assert db.execute("FETCH ALL ids").fetchall() == [(30,)]


@pytest.mark.usefixtures("sparse_stock")
def test_vacuum_waits_for_a_running_index_only_scan_and_can_be_cancelled(db, connect):
    """VACUUM cannot tell that a busy scan has already looked at the heap for its latest entry."""
    db.execute("""
        CREATE SEQUENCE stage;
        CREATE FUNCTION busy(id int) RETURNS int LANGUAGE plpgsql AS $$
        BEGIN
            IF id = 1 THEN PERFORM setval('stage', 2); END IF;
            WHILE (SELECT last_value FROM stage) = 2 LOOP END LOOP;
            RETURN id;
        END $$
    """)
    cleaner, observer = connect(), connect()

    def holds(query):
        return lambda: observer.execute(query).fetchone()[0]

    is_napping = f"""
        SELECT wait_event_type = 'Extension' AND phase = 'vacuuming indexes'
        FROM pg_stat_activity LEFT JOIN pg_stat_progress_vacuum USING (pid)
        WHERE pid = {cleaner.info.backend_pid}
    """
    with ThreadPoolExecutor(2) as threads:
        scan = threads.submit(db.execute, "SELECT busy(id) FROM stock ORDER BY id")
        try:
            wait_until(holds("SELECT last_value = 2 FROM stage"), "the scan to begin")
            vacuum = threads.submit(vacuum_until_pages_are_all_visible, cleaner)
            wait_until(lambda: holds(is_napping)() or vacuum.done(), "VACUUM to wait")
            cleaner.cancel()
            with pytest.raises(psycopg.errors.QueryCanceled):
                vacuum.result()
        finally:
            observer.execute("SELECT setval('stage', 3)")
        assert scan.result().fetchall() == [(1,), (30,)]
    vacuum_until_pages_are_all_visible(cleaner)
