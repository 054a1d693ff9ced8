"""A failover by pg_auto_failover's own commands, and a restore by pgBackRest's, under pgbench."""

import contextlib
import os
import pwd
import shutil
import socket
import subprocess

import psycopg
import pytest
from pool_files import POOL_DIRECTORY
from replicas import verify_all
from servers import new_server, rebuild_reasons
from subjects import METHODS, create_tables, expect_opened_by, scalar

from harness import wait_until
from harness.process import server_identity

pytestmark = pytest.mark.soak

LOOPBACK = "127.0.0.1"
# pg_autoctl names the superuser after the account that it runs as.
USER = pwd.getpwuid(server_identity().get("user", os.geteuid())).pw_name


@contextlib.contextmanager
def pgbench(cluster, conninfo, tables):
    """It inserts and rekeys until the block ends, or its server does."""
    script = cluster.directory / "traffic.sql"
    statements = ["\\set n random(1, 1000000)"]
    for table in tables:
        rekeying = table.rekeying("n = :n % 1000", 1000)
        statements += [f"{table.insertion('(:n)', '(:n) + 3')};", f"{rekeying};"]
    script.write_text("\n".join(statements))
    arguments = ["--no-vacuum", "--client=2", "--time=600", "--file", script, conninfo]
    process = cluster.spawn("pgbench", *arguments)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def row_count(db, table):
    return scalar(db, f"SELECT count(*) FROM {table.name}")


def await_more_rows(db, table):
    goal = row_count(db, table) + 2000
    wait_until(lambda: row_count(db, table) > goal, "pgbench to insert")


def test_a_restore_by_pgbackrest(make_cluster):
    cluster = new_server(make_cluster)
    configuration = cluster.directory / "pgbackrest.conf"
    own_paths = {name: cluster.make_directory(name) for name in ("repo1", "lock", "log", "spool")}
    configuration.write_text(
        "[global]\nstart-fast=y\n"
        + "".join(f"{name}-path={path}\n" for name, path in own_paths.items())
        + f"[main]\npg1-path={cluster.datadir}\npg1-socket-path={cluster.directory}\n"
        + "pg1-user=postgres\n"
    )
    command = [shutil.which("pgbackrest"), f"--config={configuration}", "--stanza=main"]
    cluster.configure(
        {"archive_mode": True, "archive_command": f"{' '.join(command)} archive-push %p"}
    )
    db = cluster.start().connect()
    tables = create_tables(db, METHODS)
    cluster.run(*command, "stanza-create")
    with pgbench(cluster, cluster.conninfo(), tables):
        await_more_rows(db, tables[0])
        cluster.run(*command, "backup")
        await_more_rows(db, tables[0])
        archived_rows = row_count(db, tables[0])
        cluster.run(*command, "check")
        cluster.kill_postmaster()
    assert not list(own_paths["repo1"].rglob("*pmaccel*/*"))

    (cluster.datadir / "postmaster.pid").unlink()
    cluster.run(*command, "restore", "--delta")
    assert not list((cluster.datadir / POOL_DIRECTORY).glob("*"))
    db = cluster.start().connect()
    wait_until(lambda: not scalar(db, "SELECT pg_is_in_recovery()"), "the end of recovery")
    assert row_count(db, tables[0]) >= archived_rows
    expect_opened_by(db, tables, "rebuild")


class Node:
    """A server that pg_autoctl makes and runs, on a free port of the loopback address."""

    def __init__(self, stack, host, name, *arguments):
        self.host = host
        self.datadir = host.directory / name
        with socket.create_server((LOOPBACK, 0)) as probe:
            port = probe.getsockname()[1]
        self.address = f"{LOOPBACK}:{port}"
        self.conninfo = f"host={host.directory} port={port} dbname=postgres user={USER}"
        self.environment = {
            "PATH": str(host.installation.bindir),
            "HOME": str(host.directory),
            "XDG_RUNTIME_DIR": str(host.directory),
            "PG_REGRESS_SOCK_DIR": str(host.directory),
            "PGHOST": str(host.directory),
            "USER": USER,
            "LC_ALL": "C.UTF-8",
        }
        place = ["--pgport", port, "--hostname", LOOPBACK, "--listen", LOOPBACK]
        self.control("create", *arguments, *place, "--auth", "trust", "--no-ssl")
        self.stack = stack

    def control(self, *words):
        program = shutil.which("pg_autoctl")
        return self.host.run(program, *words, "--pgdata", self.datadir, env=self.environment)

    def run(self):
        log = self.stack.enter_context(self.datadir.with_suffix(".log").open("a"))
        arguments = [shutil.which("pg_autoctl"), "run", "--pgdata", self.datadir]
        keeper = self.host.spawn(
            *arguments, env=self.environment, stdout=log, stderr=subprocess.STDOUT
        )
        self.stack.callback(keeper.wait)
        self.stack.callback(keeper.terminate)
        return self.connect()

    def connect(self):
        def attempt():
            with contextlib.suppress(psycopg.OperationalError):
                return psycopg.connect(self.conninfo, autocommit=True)

        return wait_until(attempt, f"{self.datadir.name} to accept connections")

    def log(self):
        return "".join(path.read_text() for path in sorted(self.datadir.glob("log/*.log")))


def await_states(monitor, *states):
    query = "SELECT array_agg(reportedstate::text ORDER BY nodeid) FROM pgautofailover.node"
    conninfo = monitor.conninfo.replace("dbname=postgres", "dbname=pg_auto_failover")
    with psycopg.connect(conninfo, autocommit=True) as db:
        wait_until(lambda: scalar(db, query) == list(states), f"the nodes to be {states}")


def test_a_failover_by_pg_auto_failover(make_cluster):
    host = make_cluster(initdb=False)
    if not (
        host.installation.extension.server.directory("PKGLIBDIR") / "pgautofailover.so"
    ).exists():
        pytest.skip("this server has no pg_auto_failover")
    with contextlib.ExitStack() as stack:
        monitor = Node(stack, host, "monitor", "monitor")
        monitor.run()
        member = [
            "postgres",
            "--monitor",
            f"postgres://autoctl_node@{monitor.address}/pg_auto_failover",
        ]
        old = Node(stack, host, "old", *member)
        with (old.datadir / "postgresql.auto.conf").open("a") as settings:
            settings.write("shared_preload_libraries = pmaccel\n")
        db = old.run()
        db.execute("CREATE EXTENSION pmaccel")
        tables = create_tables(db, METHODS)
        new = Node(stack, host, "new", *member)
        reader = new.run()
        await_states(monitor, "primary", "secondary")

        with pgbench(host, old.conninfo, tables):
            await_more_rows(reader, tables[0])
            verify_all(reader, tables)
            rebuilds = rebuild_reasons(new)
            monitor.control("perform", "failover")
        db = new.connect()
        with pgbench(host, new.conninfo, tables):
            await_states(monitor, "secondary", "primary")
            reader = old.connect()
            await_more_rows(reader, tables[0])
            verify_all(db, tables)
            verify_all(reader, tables)
        assert len(rebuilds) == len(tables)
        assert rebuild_reasons(new) == rebuilds
