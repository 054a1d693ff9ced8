"""Servers for tests that stop them, and ways to catch a process at a chosen moment."""

import contextlib
import functools
import os
import re
import signal
import threading
from concurrent.futures import Future
from pathlib import Path

import pytest
from pool_files import log_path, make_format_1
from subjects import ORDERED_QUERIES, Subject, Table, scalar

from harness import Cluster, wait_until
from harness.process import give_to_server, run

# Small segments make a data directory quick to copy. The WAL buffers hold all that a test writes.
INITDB_OPTIONS = ["--data-checksums", "--wal-segsize=1"]
SETTINGS = {"wal_buffers": "16MB", "autovacuum": False, "pmaccel.clean_after": 0}
# Leaves each pool as it was found until a session touches it.
NO_WORKERS = {"max_worker_processes": 0, "max_logical_replication_workers": 0}
WORKERS = dict.fromkeys(NO_WORKERS)

# As an index's predicate, it stops whoever indexes row GATED_ROW while a session holds the gate.
GATED_ROW = 700
GATE = "gate(n)"
GATE_FUNCTION = f"""
    CREATE FUNCTION gate(n bigint) RETURNS boolean IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
    BEGIN
        IF n = {GATED_ROW} THEN
            PERFORM pg_advisory_lock_shared(1);
            PERFORM pg_advisory_unlock_shared(1);
        END IF;
        RETURN true;
    END $$"""
CLOSE_GATE = "SELECT pg_advisory_lock(1)"
OPEN_GATE = "SELECT pg_advisory_unlock(1)"

# A repair evaluates no predicate, but it compares keys. The index is unique, so writers need it.
GATED = Subject("gated", "b3tree", "bigint", "{n}", ORDERED_QUERIES, "({k} gated_ops)", True)
GATED_CLASS = """
    CREATE FUNCTION gated_order(a bigint, b bigint) RETURNS int IMMUTABLE PARALLEL SAFE
    LANGUAGE plpgsql AS 'BEGIN RETURN CASE WHEN public.gate(a) THEN btint8cmp(a, b) END; END';
    CREATE OPERATOR CLASS gated_ops FOR TYPE bigint USING b3tree AS OPERATOR 1 <, OPERATOR 2 <=,
        OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 gated_order(bigint, bigint)"""


@functools.cache
def template_directory(installation):
    cluster = Cluster(installation, {"fsync": False}, initdb_options=INITDB_OPTIONS).start()
    with cluster.connect() as db:
        db.execute("CREATE EXTENSION pmaccel")
        db.execute(GATE_FUNCTION)
    cluster.stop()
    return cluster.datadir


def new_server(make_cluster, settings=None, *, copy_of=None):
    """Not yet started. Its database postgres has the extension and the gate."""
    cluster = make_cluster({**SETTINGS, **(settings or {})}, initdb=False)
    return cluster.adopt(copy_of or template_directory(cluster.installation))


def start_server(make_cluster, settings=None):
    cluster = new_server(make_cluster, settings).start()
    return cluster, cluster.connect()


def create_gated(db, name="gated", rows=1000):
    """A table whose index cannot be repaired while a session holds the gate."""
    if not db.execute("SELECT FROM pg_opclass WHERE opcname = 'gated_ops'").rowcount:
        db.execute(GATED_CLASS)
    return Table(GATED, name).create(db, rows)


@contextlib.contextmanager
def small_file_system(cluster, size, kind="tmpfs"):
    """Yields the path of a tmpfs or an ext4 that the server owns, or skips the test."""
    disk = cluster.make_directory("disk")
    source = ["-o", f"size={size}", "tmpfs"]
    if kind == "ext4":
        image = disk.with_name(f"{disk.name}.image")
        run(["/sbin/mkfs.ext4", "-q", "-b", "4096", "-m", "0", image, size])
        source = ["-o", "loop", image]
    mounting = run(["mount", "-t", kind, *source, disk], check=False)
    if mounting.returncode != 0:
        pytest.skip(f"this user cannot mount a small file system: {mounting.stderr.strip()}")
    try:
        give_to_server(disk)
        yield disk
    finally:
        run(["umount", "--lazy", disk])


def offers_extension(db, name):
    return db.execute("SELECT FROM pg_available_extensions WHERE name = %s", [name]).rowcount > 0


def crash(cluster, settings=None):
    """Kills every process, starts the server again, and connects."""
    cluster.kill_postmaster()
    return start_again(cluster, settings)


def start_again(cluster, settings=None):
    cluster.stop()
    cluster.configure(settings or {})
    return cluster.start().connect()


def restart_without_logs(cluster, db, indexes):
    """The indexes are then as release 1.0 left them, so their next repair reads their tables."""
    paths = [log_path(cluster, db, index) for index in indexes]
    cluster.stop()
    for path in paths:
        make_format_1(path)
    return start_again(cluster)


def rebuild_reasons(cluster, table=None, since=0):
    name = table.index if table else r"\w+"
    return re.findall(rf'pmaccel is rebuilding index "{name}": (.*)', cluster.log()[since:])


def await_rebuilds(cluster, tables, reason, since=0):
    """Watches only the log, so that nothing asks the server for the work."""
    for table in tables:
        found = wait_until(
            lambda table=table: rebuild_reasons(cluster, table, since),
            f"a rebuild of {table.index}",
            timeout=60,
        )
        assert reason in found[-1], f"{table.index} was rebuilt because {found[-1]}"


def in_background(work, *arguments):
    """Unlike an executor's, this thread cannot keep a failed test from ending."""
    future = Future()

    def work_and_report():
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work_and_report, daemon=True).start()
    return future


def await_waiter(db, lock_type):
    """The id of a process that waits for a lock of this type, once there is one."""
    query = """SELECT min(pid) FROM pg_locks WHERE locktype = %s AND NOT granted AND pid IN
        (SELECT pid FROM pg_stat_activity WHERE datname = current_database())"""
    return wait_until(lambda: scalar(db, query, [lock_type]), f"a wait for a {lock_type} lock")


def stop_process(pid):
    """SIGSTOP, and wait until it has taken effect. False if the process ended first."""
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid, signal.SIGSTOP)
        stat = Path(f"/proc/{pid}/stat")
        while (state := stat.read_text().rpartition(")")[2].split()[0]) not in "TZX":
            os.sched_yield()
        return state == "T"
    return False


def hold_back_wal(db):
    """From now on WAL leaves memory only when a session flushes it. The server must be killed."""
    db.execute("CHECKPOINT")
    for kind, at_rest in [("walwriter", "walwritermain"), ("background writer", "bgwriter")]:
        where = f"FROM pg_stat_activity WHERE backend_type = '{kind}'"
        pid = wait_until(lambda where=where: scalar(db, f"SELECT min(pid) {where}"), kind)

        def stop_at_rest(pid=pid, where=where, at_rest=at_rest):
            stop_process(pid)
            if scalar(db, f"SELECT wait_event ILIKE '{at_rest}%' {where}"):
                return True
            return os.kill(pid, signal.SIGCONT)

        wait_until(stop_at_rest, f"the {kind} to hold no lock")
