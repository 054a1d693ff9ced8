"""Kills of the server, and recovery in place."""

import collections
import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

import psycopg
import pytest
from pool_files import STRUCTURE_WORDS, await_no_stray_files, pool_path, read_word, stray_files
from seeds import seeded_random
from servers import (
    CLOSE_GATE,
    NO_WORKERS,
    WORKERS,
    await_waiter,
    crash,
    create_gated,
    hold_back_wal,
    in_background,
    rebuild_reasons,
    start_again,
    start_server,
    stop_process,
)
from subjects import (
    METHODS,
    SUBJECTS,
    Table,
    churn,
    create_tables,
    expect_opened_by,
    scalar,
)
from traffic import Traffic, create_busy_tables, vacuum, write

from harness import wait_until

ROWS = 1000
GHOSTS = 300


def row_places(db, table, condition):
    return {tid for (tid,) in db.execute(f"SELECT ctid FROM {table.name} WHERE {condition}")}


def crash_with_lost_rows(cluster, db, tables):
    """Returns a new connection, and the places of rows that the indexes have and the WAL lost."""
    for table in tables:
        # So that the first lost rows share a page with the last row, whatever their width.
        table.run(db, "ALTER TABLE {table} SET (fillfactor = 100)")
    hold_back_wal(db)
    db.execute("SET synchronous_commit = off")
    places = {}
    for table in tables:
        table.insert(db, ROWS + 1, ROWS + GHOSTS)
        places[table] = row_places(db, table, f"n > {ROWS}")
    db = crash(cluster)
    for table in tables:
        assert not row_places(db, table, f"n > {ROWS}")
        assert table.status(db, "state") == "needs recovery"
    return db, places


def reuse_after_recovery(db, table):
    table.ensure_ready(db)
    table.insert(db, 5001, 5000 + GHOSTS)


def reuse_by_other_keys(db, table):
    """COPY puts all its rows in the table before the first reaches the index."""
    with db.cursor().copy(f"COPY ({table.rows(5001, 5000 + GHOSTS)}) TO STDOUT") as source:
        data = b"".join(source)
    with db.cursor().copy(f"COPY {table.name} FROM STDIN") as target:
        target.write(data)


def reuse_by_the_same_keys(db, table):
    table.insert(db, ROWS + 1, ROWS + GHOSTS)


def reuse_by_hot_updates(db, table):
    table.run(db, f"UPDATE {{table}} SET note = 1 WHERE n = {ROWS}")
    assert table.status(db, "state") == "needs recovery"


def reuse_outside_the_predicate(db, table):
    table.insert(db, -GHOSTS, -1)
    assert table.status(db, "state") == "needs recovery"


def test_entries_of_lost_rows_go_whatever_takes_their_place(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    reuses = [
        reuse_after_recovery,
        reuse_by_other_keys,
        reuse_by_the_same_keys,
        reuse_by_hot_updates,
        reuse_outside_the_predicate,
    ]
    reuse_of = {
        table: reuse
        for reuse in reuses
        for table in create_tables(db, rows=ROWS, prefix=reuse.__name__, predicate="n > 0")
    }
    db, lost = crash_with_lost_rows(cluster, db, list(reuse_of))
    for table, reuse in reuse_of.items():
        reuse(db, table)
        assert row_places(db, table, "true") & lost[table], table.name
        table.ensure_ready(db)
    expect_opened_by(db, list(reuse_of), "recovery")


def test_the_lost_rows_of_a_large_load(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    hold_back_wal(db)
    db.execute("BEGIN")
    for table in tables:
        table.insert(db, ROWS + 1, 80_000)
    db = crash(cluster)
    for table in tables:
        table.await_ready(db)
        table.verify(db)
        table.churn(db)
        table.verify(db)


@pytest.mark.parametrize("vacuumed", [False, True], ids=["scanned", "vacuumed"])
def test_rows_that_a_lost_delete_gives_back_are_indexed(make_cluster, vacuumed):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, rows=ROWS)
    hold_back_wal(db)
    db.execute("SET synchronous_commit = off")
    for table in tables:
        table.run(db, "DELETE FROM {table} WHERE n % 2 = 0")
        table.compare(db)
        if vacuumed:
            vacuum(db, None, table)
    db = crash(cluster)

    # Before it removes an entry, VACUUM makes the DELETE durable.
    for table in tables:
        assert scalar(db, f"SELECT count(*) FROM {table.name}") == ROWS // (1 + vacuumed)
    expect_opened_by(db, tables, "recovery")


def test_vacuum_needs_no_recovery(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    tables = create_tables(db, METHODS)
    for table in tables:
        table.run(db, "DELETE FROM {table} WHERE n % 2 = 0")
    db = crash(cluster)
    for table in tables:
        vacuum(db, None, table)
        assert table.status(db, "state") == "needs recovery"
        table.insert(db, 2001, 2500)
    expect_opened_by(db, tables, "recovery")


def test_recovery_can_be_cancelled_and_killed(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    cancelled = [create_gated(db, "cancelled")]
    killed = [create_gated(db, "killed")]
    db, _ = crash_with_lost_rows(cluster, db, cancelled + killed)
    gatekeeper = cluster.connect()
    gatekeeper.execute(CLOSE_GATE)
    for table in cancelled + killed:
        recovery = in_background(table.ensure_ready, db)
        gatekeeper.execute("SELECT pg_cancel_backend(%s)", [await_waiter(gatekeeper, "advisory")])
        assert isinstance(recovery.exception(), psycopg.errors.QueryCanceled)
    gatekeeper.close()
    for table in cancelled:
        table.ensure_ready(db)
    expect_opened_by(db, cancelled, "recovery")

    db.execute(CLOSE_GATE)
    in_background(killed[0].ensure_ready, cluster.connect())
    await_waiter(db, "advisory")
    db = crash(cluster, WORKERS)
    expect_opened_by(db, cancelled + killed, "recovery")


def kill_at_change(cluster, db, path, changes, statement):
    """Runs the statement under gdb, which kills it as the pool's first live word changes."""
    pid = db.info.backend_pid
    mappings = Path(f"/proc/{pid}/maps").read_text().splitlines()
    base = next(line.split("-")[0] for line in mappings if line.endswith(str(path)))
    watch = f"watch *(long *) (0x{base} + {STRUCTURE_WORDS})"
    commands = ["set language c", watch, *["continue"] * changes, "kill"]
    arguments = [word for command in commands for word in ("-ex", command)]

    # The server must not restart, and begin a recovery, before the test kills the rest of it.
    stop_process(cluster.pid)
    with subprocess.Popen(
        ["gdb", "-batch", "-nx", "-readnever", "-p", str(pid), *arguments],
        env={**os.environ, "DEBUGINFOD_URLS": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as gdb:
        verdict = next((line for line in gdb.stdout if "atchpoint" in line), "")
        can_watch = verdict.startswith("Hardware")
        if can_watch:
            in_background(db.execute, statement)
        else:
            gdb.kill()
        report = gdb.stdout.read()
    cluster.kill_postmaster()
    if not can_watch:
        pytest.skip("gdb cannot set a hardware watchpoint in a backend here")
    assert report.count("New value") == changes, report


@pytest.mark.skipif(shutil.which("gdb") is None, reason="needs gdb")
def test_kill_between_the_stores_of_a_split(make_cluster, soak):
    """b3tree counts that word up just before the store that commits a split, and again after."""
    cluster, db = start_server(make_cluster)
    [table] = create_tables(db, [subject for subject in SUBJECTS if subject.name == "text"], 0)
    for changes in range(1, 61 if soak else 3):
        # With room to spare, the pool is not mapped again at another address.
        table.run(db, "TRUNCATE {table}")
        table.insert(db, 1, 3 * ROWS)
        table.run(db, f"DELETE FROM {{table}} WHERE n > {ROWS // 2}")
        vacuum(db, None, table)
        path = pool_path(db, table)
        kill_at_change(cluster, db, path, changes, table.insertion(ROWS, 2 * ROWS))
        assert read_word(path, STRUCTURE_WORDS) % 2 == changes % 2

        # The same keys and more, to split those pages again.
        db = start_again(cluster)
        table.insert(db, ROWS, 4 * ROWS)
        expect_opened_by(db, [table], "recovery")


def test_a_crash_leaves_no_pool_of_an_unfinished_command(make_cluster):
    cluster, db = start_server(make_cluster, {"max_prepared_transactions": 1})
    tables = create_tables(db, METHODS)
    db.execute("BEGIN")
    prepared = create_tables(db, METHODS, prefix="prepared")
    db.execute("PREPARE TRANSACTION 'kept'")
    db.execute("BEGIN")
    create_tables(db, METHODS, prefix="lost")
    for table in tables:
        table.run(db, "REINDEX INDEX {index}")
    cluster.connect().execute("CHECKPOINT")

    db = crash(cluster)
    wait_until(lambda: len(stray_files(cluster, db)) == len(prepared), "pools to go", timeout=30)
    db.execute("COMMIT PREPARED 'kept'")
    expect_opened_by(db, tables + prepared, "recovery")
    assert not stray_files(cluster, db)


def test_unlogged_indexes_are_empty_after_a_crash_and_kept_by_a_shutdown(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, kind="UNLOGGED")
    expect_opened_by(start_again(cluster), tables, "clean start")
    db = crash(cluster)
    assert all(scalar(db, f"SELECT count(*) FROM {table.name}") == 0 for table in tables)
    expect_opened_by(db, tables, "rebuild")


def test_recovery_with_minimal_wal(make_cluster):
    cluster, db = start_server(make_cluster, {"wal_level": "minimal", "max_wal_senders": 0})
    with db.transaction():
        tables = create_tables(db, METHODS)
    expect_opened_by(crash(cluster), tables, "recovery")


def build(db, chance, table):
    twin = Table(table.subject, f"{table.name}_twin")
    with db.transaction():
        twin.run(db, "DROP TABLE IF EXISTS {table}")
        twin.create(db, 4000)
    with contextlib.suppress(psycopg.errors.DeadlockDetected):
        table.run(db, chance.choice(["REINDEX INDEX {index}", "VACUUM FULL {table}"]))


PHASES = {"load": write, "vacuum": vacuum, "build": build, "recovery": write}
VICTIMS = ["backend", "worker", "postmaster"]


def kill(cluster, chance, victim, backend):
    """Returns once the server accepts connections again."""
    if victim == "postmaster":
        cluster.kill_postmaster(with_children=chance.random() < 0.5)
        cluster.start()
    elif victim == "backend":
        cluster.kill_child(backend)
    else:
        # Only the launcher is sure to be there still when the signal arrives.
        def launcher():
            children = cluster.children().items()
            return next((pid for pid, title in children if "pmaccel launcher" in title), None)

        cluster.kill_child(wait_until(launcher, "the launcher"))


PAUSE_FUNCTION = """CREATE OR REPLACE FUNCTION gate(n bigint) RETURNS boolean IMMUTABLE
    LANGUAGE plpgsql AS
    $$BEGIN PERFORM pg_sleep(current_setting('test.pause')::int); RETURN true; END$$"""


def kill_during_recovery(cluster, chance, victim, tables):
    """A worker is asleep in the recovery of one index, and a backend may be recovering others."""

    def recover_all(db):
        for table in tables:
            table.ensure_ready(db)

    with contextlib.closing(cluster.connect()) as db:
        sleeper = "SELECT min(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        worker = wait_until(lambda: scalar(db, sleeper), "a worker to be in recovery")
        cluster.configure({"test.pause": 0, "pmaccel.clean_after": 1})
        wait_until(lambda: scalar(db, "SHOW test.pause") == "0", "the reload")
        backend = db.info.backend_pid
        recovery = in_background(recover_all, db)
        time.sleep(chance.uniform(0, 0.02))
        if victim == "worker":
            cluster.kill_child(worker)
        else:
            kill(cluster, chance, victim, backend)
        assert recovery.exception() is None or db.broken


def test_random_kills(make_cluster, soak):
    cluster, db = start_server(make_cluster, {"pmaccel.clean_after": 1, "test.pause": 0})
    chance = seeded_random()
    db.execute(PAUSE_FUNCTION)
    paused = [create_gated(db, rows=0)]
    tables = create_busy_tables(db)
    openers = collections.Counter()

    for number in range(200 if soak else len(PHASES) * len(VICTIMS)):
        phase, role = list(PHASES.items())[number % len(PHASES)]
        victim = VICTIMS[number % len(VICTIMS)]
        durable = chance.choice(["on", "off"])
        print(f"round {number}: {victim} during {phase}, synchronous_commit {durable}")

        def connect(durable=durable):
            return cluster.connect(options=f"-c synchronous_commit={durable} -c test.pause=0")

        busy = chance.sample(tables, chance.randrange(len(tables) // 2, len(tables)) + 1)
        with Traffic(connect, chance, busy, [role, write, write], doomed=True) as traffic:
            traffic.await_actions(1)
            time.sleep(chance.uniform(0, 0.5 if soak else 0.1))
            if phase == "recovery":
                cluster.configure({"test.pause": 1000, "pmaccel.clean_after": 0})
                with connect("on") as db:
                    wait_until(lambda: scalar(db, "SHOW pmaccel.clean_after") == "0", "the reload")
                    churn(db, paused)
            kill(cluster, chance, victim, traffic.pids[0])
        if phase == "recovery":
            kill_during_recovery(cluster, chance, victim, busy)

        with cluster.connect() as db:
            for table in tables + (paused if phase == "recovery" else []):
                table.await_ready(db)
                openers[phase == "recovery", table.status(db, "opened_by")] += 1
                table.verify(db)

    print(f"by (killed twice, opened by): {dict(openers)}")
    print(f"reasons for rebuilds: {dict(collections.Counter(rebuild_reasons(cluster)))}")
    assert openers[False, "recovery"] > 0 < openers[True, "recovery"]
    assert not rebuild_reasons(cluster)
    await_no_stray_files(cluster, cluster.connect())
