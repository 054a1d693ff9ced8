"""Builds of sstree: their memory, their progress, and cancelling them."""

from concurrent.futures import ThreadPoolExecutor, wait

import psycopg
import pytest
from backend_memory import MEGABYTE, private_memory
from pool_files import POOL_DIRECTORY
from sstree_support import assert_exact, literal

ROWS = 60000
# On a busy machine an observer can miss a whole phase of one build.
ATTEMPTS = 20
CREATE_INDEX = "CREATE INDEX t_v ON t USING sstree (v)"
PROGRESS = (
    "SELECT phase, tuples_done, tuples_total FROM pg_stat_progress_create_index WHERE pid = %s"
)


@pytest.fixture(autouse=True)
def table(db):
    db.execute("CREATE UNLOGGED TABLE t (id int, v real[]) WITH (autovacuum_enabled = off)")
    db.execute(
        "INSERT INTO t"
        " SELECT i, array_fill(i % 1009, ARRAY[100]) || array_fill(i % 997, ARRAY[100])"
        f" FROM generate_series(1, {ROWS}) i"
    )
    db.execute("SET enable_seqscan = off; SET jit = off")


def watch(db, statement, look):
    """Runs the statement, and returns what `look` gave meanwhile."""
    seen = []
    with ThreadPoolExecutor() as threads:
        running = threads.submit(db.execute, statement)
        while wait([running], timeout=0.002).not_done:
            seen.append(look())
        running.result()
    return seen


@pytest.mark.parametrize("megabytes", [2, 16])
def test_a_build_keeps_to_its_memory(db, megabytes):
    db.execute(f"SET maintenance_work_mem = '{megabytes}MB'")
    before = private_memory(db)
    peak = max(watch(db, CREATE_INDEX, lambda: private_memory(db)))
    assert peak - before < (megabytes + 3) * MEGABYTE, "the vectors take 48 MB"
    assert_exact(db, literal([500.25] * 200), limit=100)


def test_a_build_counts_the_vectors_that_it_has_placed(db, connect):
    observer, pid = connect(), db.info.backend_pid
    db.execute("SET maintenance_work_mem = '16MB'")
    for _ in range(ATTEMPTS):
        seen = watch(db, CREATE_INDEX, lambda: observer.execute(PROGRESS, [pid]).fetchone())
        counts = [row[1:] for row in seen if row and row[0].startswith("building index")]
        assert counts == sorted(counts)
        assert all(done <= total <= ROWS for done, total in counts)
        if any(0 < done < ROWS for done, _ in counts):
            return
        db.execute("DROP INDEX t_v")
    pytest.fail("no build showed a count between none and all")


def test_a_build_can_be_cancelled_after_its_scan(db, connect, shared_cluster):
    observer, pid = connect(), db.info.backend_pid
    pools = shared_cluster.datadir / POOL_DIRECTORY
    [(database,)] = db.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
    # With less memory, most vectors would be placed during the scan.
    db.execute("SET maintenance_work_mem = '1GB'")
    cancel = f"""SELECT pg_cancel_backend(%s) FROM ({PROGRESS}) p
        WHERE phase LIKE '%%writing pool' AND tuples_done < {ROWS // 2}"""

    def build_until_cancelled():
        for _ in range(ATTEMPTS):
            watch(db, CREATE_INDEX, lambda: observer.execute(cancel, [pid, pid]))
            db.execute("DROP INDEX t_v")

    with pytest.raises(psycopg.errors.QueryCanceled):
        build_until_cancelled()
    db.close()
    assert not [path for path in pools.iterdir() if path.name.startswith(f"{database}_")]
    observer.execute(f"{CREATE_INDEX}; SET enable_seqscan = off; SET jit = off")
    assert_exact(observer, literal([500.25] * 200), limit=10)
