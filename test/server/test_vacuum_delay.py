"""VACUUM's cost delay slows the sweep of every method, and holds up no writer."""

import psycopg
import pytest
from pool_files import pool_path
from servers import (
    CLOSE_GATE,
    NO_WORKERS,
    OPEN_GATE,
    await_waiter,
    create_gated,
    in_background,
    start_server,
)
from subjects import METHODS, create_tables, scalar

from harness.process import wait_until

# Only dirtying a page costs anything, and the table's own pages are dirty already.
THROTTLE = """SET vacuum_cost_delay = 10; SET vacuum_cost_limit = 1; SET vacuum_cost_page_hit = 0;
    SET vacuum_cost_page_miss = 0; SET vacuum_cost_page_dirty = 100"""
IS_ASLEEP_IN_INDEX = """SELECT count(*)
    FROM pg_stat_progress_vacuum JOIN pg_stat_activity USING (pid)
    WHERE pid = %s AND phase = 'vacuuming indexes' AND wait_event = 'VacuumDelay'"""


def check_throttled_sweep(cluster, db, table):
    table.run(db, "DELETE FROM {table} WHERE n % 2 = 0")
    session = cluster.connect()
    session.execute(THROTTLE)
    pid = session.info.backend_pid
    vacuum = in_background(table.run, session, "VACUUM (INDEX_CLEANUP on) {table}")

    def await_sleep():
        wait_until(lambda: vacuum.done() or scalar(db, IS_ASLEEP_IN_INDEX, [pid]), "a delay")
        assert not vacuum.done(), f"VACUUM did not sleep in {table.index}"

    await_sleep()
    writer = cluster.connect()
    writer.execute("SET lock_timeout = 1")
    table.insert(writer, 30_001, 30_020)
    await_sleep()
    db.execute("SELECT pg_cancel_backend(%s)", [pid])
    with pytest.raises(psycopg.errors.QueryCanceled):
        vacuum.result()
    table.verify(db)


def test_a_sweep_sleeps_and_writers_go_on(make_cluster):
    cluster, db = start_server(make_cluster, {"bgwriter_lru_maxpages": 0})
    for table in create_tables(db, METHODS, rows=20_000):
        check_throttled_sweep(cluster, db, table)


def test_a_writer_does_not_wait_for_the_sleep_of_a_sweep_that_queued_before_it(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    table = create_gated(db, rows=60_000)
    table.run(db, "VACUUM (FREEZE) {table}")
    table.run(db, "DELETE FROM {table} WHERE n = 1")
    pool_path(db, table).unlink()

    # A rebuild keeps the maintenance lock, while VACUUM and then a second writer queue for it.
    db.execute(CLOSE_GATE)
    rebuild = in_background(table.insert, cluster.connect(), 60_001, 60_001)
    await_waiter(db, "advisory")
    session = cluster.connect()
    session.execute(f"{THROTTLE}; SET vacuum_cost_page_hit = 100")
    vacuum = in_background(table.run, session, "VACUUM (INDEX_CLEANUP on) {table}")
    await_waiter(db, "page")
    insert = in_background(table.insert, cluster.connect(), 60_002, 60_002)
    queued = "SELECT count(*) FROM pg_locks WHERE locktype = 'page' AND NOT granted"
    wait_until(lambda: scalar(db, queued) == 2, "the writer")
    db.execute(OPEN_GATE)
    rebuild.result()
    waits_for_sleeper = """SELECT count(*) FROM pg_stat_activity waiter, pg_stat_activity holder
        WHERE holder.pid = ANY (pg_blocking_pids(waiter.pid))
        AND holder.wait_event = 'VacuumDelay'"""
    while not insert.done():
        assert scalar(db, waits_for_sleeper) == 0
    insert.result()
    session.cancel()
    assert isinstance(vacuum.exception(), psycopg.errors.QueryCanceled)
