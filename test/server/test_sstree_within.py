"""Limits on a distance, where the executor tests the index condition itself or hands it on."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sstree_support import create

from harness.plans import plan_text, require_index
from harness.process import wait_until


@pytest.mark.parametrize("bitmap", [True, False])
def test_a_row_that_moves_out_of_the_ball_is_not_updated(db, connect, bitmap):
    create(db)
    db.execute(f"SET enable_bitmapscan = {bitmap}; SET enable_indexscan = {not bitmap}")
    db.execute("INSERT INTO t VALUES (1, '{1}'), (2, '{2}'), (3, '{9}')")
    update = "UPDATE t SET id = -id WHERE v <-> '{0}' < 3 RETURNING id"
    require_index(db, update, "t_v")
    other = connect()
    other.execute("BEGIN; UPDATE t SET v = ARRAY[id * 2] WHERE id < 3")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(db.execute, update)
        blockers = "SELECT pg_blocking_pids(%s)"
        wait_until(lambda: other.execute(blockers, [db.info.backend_pid]).fetchone()[0], "the lock")
        other.execute("COMMIT")
        assert waiting.result().fetchall() == [(-1,)]


def test_parallel_workers_search_balls(db):
    create(db)
    db.execute("INSERT INTO t SELECT i, ARRAY[i, 0] FROM generate_series(1, 3000) i")
    db.execute("""
        ANALYZE t; RESET enable_seqscan;
        SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
        SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off""")
    join = "SELECT count(*) FROM t a JOIN t b ON a.v <-> b.v <= 1"
    require_index(db, join, "t_v")
    assert "Gather" in plan_text(db, join)
    assert db.execute(join).fetchall() == [(3 * 3000 - 2,)]
