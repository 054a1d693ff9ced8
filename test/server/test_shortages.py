"""A process that runs out of address space or descriptors fails alone, and harms no pool."""

import contextlib
import os
from pathlib import Path

import psycopg
import pytest
from pool_files import pool_path
from servers import NO_WORKERS, crash, rebuild_reasons, start_again, start_server
from subjects import METHODS, Table, create_tables, expect_opened_by, scalar

from harness.process import run, server_identity

PAGE = os.sysconf("SC_PAGE_SIZE")
# Room for a statement's memory, but not for a pool of POOL_SIZE.
SPARE_ADDRESSES = 8 << 20
POOL_SIZE = 16 << 20
CHECK = "SELECT pmaccel_check('{index}')"
VACUUM = "VACUUM (INDEX_CLEANUP on) {table}"


@contextlib.contextmanager
def short_of(session, what):
    pid = session.info.backend_pid
    if what == "as":
        limit = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * PAGE + SPARE_ADDRESSES
    else:
        in_use = {int(name) for name in os.listdir(f"/proc/{pid}/fd")}
        limit = min(set(range(len(in_use) + 1)) - in_use)
    show = ["prlimit", f"--pid={pid}", f"--{what}", "--output=SOFT", "--noheadings"]
    before = run(show, **server_identity()).stdout.strip()
    run(["prlimit", f"--pid={pid}", f"--{what}={limit}:"], **server_identity())
    yield
    run(["prlimit", f"--pid={pid}", f"--{what}={before}:"], **server_identity())


def warmed_session(cluster, table):
    """It has the table's files and its catalogs open, but has not mapped the pool."""
    session = cluster.connect()
    session.execute("SET jit = off")
    twin = Table(table.subject, "twin").create(session, rows=10)
    twin.run(session, "DELETE FROM {table}")
    twin.run(session, "VACUUM {table}")
    twin.run(session, "DROP TABLE {table}")
    table.run(session, "SELECT pg_prewarm('{table}'), pg_prewarm('{index}')")
    return session


@pytest.mark.parametrize("what", ["as", "nofile"])
@pytest.mark.parametrize("state", ["build", "clean start", "recovery"])
def test_a_shortage_fails_one_statement(make_cluster, what, state):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    db.execute("CREATE EXTENSION pg_prewarm")
    tables = create_tables(db, METHODS)
    for table in tables:
        table.run(db, "DELETE FROM {table} WHERE n % 2 = 0")
        os.truncate(pool_path(db, table), POOL_SIZE)
    if state != "build":
        db = crash(cluster) if state == "recovery" else start_again(cluster)
    for table in tables:
        with warmed_session(cluster, table) as session, short_of(session, what):
            for statement in (table.insertion(2001, 2001), table.sql(CHECK), table.sql(VACUUM)):
                with pytest.raises(psycopg.errors.InsufficientResources, match="pool file"):
                    session.execute(statement)
            assert scalar(session, f"SELECT count(*) FROM {table.name}") == 500

            # By now the server has closed some of its own files to open others.
            assert what == "nofile" or table.status(session, "state") == "unknown"
        table.ensure_ready(db)
    expect_opened_by(db, tables, state)
    assert not rebuild_reasons(cluster)
