"""Wherever an index-only scan pauses for long, VACUUM goes on, and no removed row comes back."""

import psycopg
import pytest
from scans import steer
from servers import await_waiter, in_background
from subjects import METHODS, scalar

from harness import wait_until
from harness.plans import require_index

# Every row has the same key, so all are copied in one batch. Rows 1 and 30 stay.
CONDITIONS = {"fbrtree": "k ~= {key}"}
VACUUM = "VACUUM (TRUNCATE off, INDEX_CLEANUP on) t"


@pytest.fixture(params=[s for s in METHODS if s.method != "sstree"], ids=lambda s: s.method)
def source(request, db):
    """The FROM and WHERE of an index-only scan that meets 28 entries of dead rows."""
    subject = request.param
    key = f"({subject.value.format(n=1)})::{subject.type}"
    db.execute(f"""
        CREATE EXTENSION pg_visibility;
        CREATE TABLE t (n int, k {subject.type}, padding char(1000) DEFAULT '')
        WITH (autovacuum_enabled = off);
        INSERT INTO t SELECT generate_series(1, 30), {key};
        CREATE INDEX t_k ON t USING {subject.method} (k)""")
    # A scan that finds no visibility map at first never looks for one again.
    db.execute("VACUUM t")
    db.execute("DELETE FROM t WHERE n NOT IN (1, 30)")
    deleter = scalar(db, "SELECT pg_current_xact_id()")
    is_oldest = "SELECT pg_snapshot_xmin(pg_current_snapshot()) > %s::xid8"
    wait_until(lambda: scalar(db, is_oldest, [deleter]), "older transactions to end")
    steer(db, "Index Only Scan")
    source = "FROM t WHERE " + CONDITIONS.get(subject.method, "k = {key}").format(key=key)
    require_index(db, f"SELECT k {source}", "t_k", "Index Only Scan")
    return source


def vacuum(connection):
    connection.execute("SET statement_timeout = '60s'")

    def has_emptied_a_page():
        connection.execute(VACUUM)
        return scalar(connection, "SELECT all_visible FROM pg_visibility_map('t', 2)")

    wait_until(has_emptied_a_page, "VACUUM to remove the deleted rows")


def test_a_cursor_that_a_function_has_fetched_from(db, connect, source):
    db.execute("""CREATE FUNCTION step(rows refcursor) RETURNS bool LANGUAGE plpgsql
        AS 'BEGIN MOVE rows; RETURN FOUND; END'""")
    with db.transaction():
        db.execute(f"DECLARE rows CURSOR FOR SELECT k {source}")
        assert scalar(db, "SELECT step('rows')")
        vacuum(connect())
        assert db.execute("FETCH ALL rows").rowcount == 1


def test_a_failed_subtransaction(db, connect, source):
    db.execute(f"BEGIN; DECLARE rows CURSOR FOR SELECT 1 / (random() * 0)::int {source}")
    db.execute("SAVEPOINT before")
    with pytest.raises(psycopg.errors.DivisionByZero):
        db.execute("FETCH rows")
    vacuum(connect())
    db.execute("ROLLBACK")


def test_a_wait_for_a_lock(db, connect, source):
    """The lock's holder runs VACUUM, so to wait for the scan would be a deadlock."""
    holder = connect()
    holder.execute("SELECT pg_advisory_lock(1)")
    scan = in_background(db.execute, f"SELECT pg_advisory_xact_lock(1) {source}")
    await_waiter(holder, "advisory")
    vacuum(holder)
    holder.execute("SELECT pg_advisory_unlock(1)")
    assert scan.result().rowcount == 2
