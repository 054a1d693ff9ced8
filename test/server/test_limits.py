"""Full disks, interrupted backends, many indexes, and the growth of pools."""

import contextlib
import os
import time

import psycopg
import pytest
from full_disks import FILE_SYSTEMS, filled, server_on_small_disk
from pool_files import pool_path, stray_files
from seeds import seeded_random
from servers import (
    NO_WORKERS,
    crash,
    in_background,
    start_again,
    start_server,
)
from subjects import METHODS, Table, choose_scans, create_tables, expect_opened_by, scalar
from traffic import vacuum

from harness import wait_until
from harness.process import run

by_method = pytest.mark.parametrize("subject", METHODS, ids=lambda subject: subject.method)


@pytest.fixture(params=FILE_SYSTEMS)
def small_disk(make_cluster, request):
    """A running server whose pools are on a file system of 12 MB, and the path of that."""
    with server_on_small_disk(make_cluster, request.param, "12m") as (cluster, disk):
        yield cluster, disk


def insert_until_full(db, table):
    with pytest.raises(psycopg.errors.DiskFull, match="pool file"):
        for first in range(10_000, 100_000, 100):
            table.insert(db, first, first + 99)


def test_a_full_file_system(small_disk):
    cluster, disk = small_disk
    db = cluster.connect()
    tables = create_tables(db)
    with filled(disk):
        for table in tables:
            insert_until_full(db, table)
            with pytest.raises(psycopg.errors.DiskFull, match="pool file"):
                table.run(db, "REINDEX INDEX {index}")
            table.verify(db)
            table.run(db, "DELETE FROM {table} WHERE n % 2 = 0")
            vacuum(db, None, table)
            table.verify(db)
        db = crash(cluster)
        for table in tables:
            table.await_ready(db)
            table.verify(db)
    expect_opened_by(db, tables, "recovery")
    assert len(list((disk / "pools").iterdir())) == len(tables)


def test_a_rebuild_waits_for_room(small_disk):
    cluster, disk = small_disk
    db = cluster.connect()
    tables = create_tables(db, METHODS)
    paths = [pool_path(db, table) for table in tables]
    cluster.stop()
    for path in paths:
        path.unlink()
    with filled(disk):
        db = start_again(cluster)
        wait_until(lambda: "No space left on device" in cluster.log(), "a rebuild to fail")
        for table in tables:
            with pytest.raises(psycopg.errors.DiskFull):
                table.ensure_ready(db)
            table.insert(db, 2001, 2001)
            assert scalar(db, f"SELECT count(*) FROM {table.name}") == 1001
    expect_opened_by(db, tables, "rebuild")


def test_a_pool_restored_with_holes_on_a_full_file_system(small_disk):
    """cp, tar and rsync can leave out the blocks of a pool that were reserved but never used."""
    cluster, disk = small_disk
    db = cluster.connect()
    tables = create_tables(db, METHODS, rows=5000)
    paths = [pool_path(db, table) for table in tables]
    cluster.stop()
    for path in paths:
        run(["cp", "-a", "--sparse=always", path, disk / "copy"])
        (disk / "copy").rename(path)
        assert path.stat().st_blocks * 512 < path.stat().st_size
    with filled(disk):
        db = start_again(cluster)
        for table in tables:
            with pytest.raises(psycopg.errors.DiskFull, match="pool file"):
                table.ensure_ready(db)
                table.insert(db, 10_000, 100_000)
    for table in tables:
        table.await_ready(db)
        table.churn(db)
        table.verify(db)


def test_a_dirty_pool_on_another_mount_is_recovered(small_disk):
    cluster, disk = small_disk
    tables = create_tables(cluster.connect(), METHODS)
    cluster.kill_postmaster()
    run(["mount", "--bind", disk, disk])
    try:
        expect_opened_by(cluster.start().connect(), tables, "recovery")
    finally:
        run(["umount", "--lazy", disk])


def test_drop_frees_the_disk_while_other_sessions_idle(small_disk):
    cluster, disk = small_disk
    db, idler = cluster.connect(), cluster.connect()
    free = os.statvfs(disk).f_bavail
    tables = create_tables(db)
    assert os.statvfs(disk).f_bavail < free
    for table in tables:
        table.compare(idler)
        table.run(db, "DROP INDEX {index}")
    assert os.statvfs(disk).f_bavail == free

    idler.execute("SELECT")
    with open(f"/proc/{idler.info.backend_pid}/maps") as mappings:
        assert str(disk) not in mappings.read()


def long_statements(table, first):
    return [
        table.insertion(first, first + 20_000),
        table.rekeying("true", first),
        "DO $$BEGIN FOR i IN 1..100 LOOP PERFORM FROM ("
        + list(table.queries())[-1]
        + ") q; END LOOP; END$$",
        table.sql("SELECT pmaccel_check('{index}')"),
        table.sql("SELECT pmaccel_ensure_ready('{index}')"),
        table.sql("REINDEX INDEX {index}"),
        table.sql("VACUUM (INDEX_CLEANUP on) {table}"),
    ]


def interrupt(db, victim, statement, function, delay):
    """Whether the signal came before the statement's end. The transaction is left open."""
    pid = victim.info.backend_pid
    if not statement.startswith("VACUUM"):
        victim.execute("BEGIN; SAVEPOINT s")
        choose_scans(victim, indexed=True)
    work = in_background(victim.execute, statement)
    time.sleep(delay)
    db.execute(f"SELECT {function}(%s)", [pid])
    error = work.exception()
    assert error is None or error.sqlstate in ("57014", "57P01") or victim.broken, error
    if function == "pg_terminate_backend":
        wait_until(lambda: not os.path.exists(f"/proc/{pid}"), "the backend to end")
    elif error is None:
        # It finished, and so holds its locks by right.
        victim.close()
    return error is not None


def test_interrupted_backends_hold_nothing(make_cluster, soak):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    db.execute("SET statement_timeout = '60s'")
    chance = seeded_random()
    tables = create_tables(db, rows=5000)
    interrupted = 0
    for number in range(1, 1000 if soak else 43):
        table = tables[number % len(tables)]
        statements = long_statements(table, number * 100_000)
        statement = statements[number // len(tables) % len(statements)]
        if "ensure_ready" in statement:
            pool_path(db, table).unlink()
            # This session must notice, or it would write on in its mapping of the removed file.
            assert table.status(db, "state") == "needs rebuild"
        function = chance.choice(["pg_cancel_backend", "pg_terminate_backend"])
        with contextlib.closing(cluster.connect()) as victim:
            interrupted += interrupt(db, victim, statement, function, chance.uniform(0, 0.08) ** 2)

            # These need the index's locks. A rebuild also waits for every epoch on the old pool.
            table.insert(db, -number, -number)
            table.run(db, "SELECT pmaccel_check('{index}')")
            pool_path(db, table).unlink()
            table.ensure_ready(db)
    assert interrupted > 0
    expect_opened_by(db, tables, "rebuild")
    assert not stray_files(cluster, db)


@pytest.mark.parametrize("partitions", [100, pytest.param(2000, marks=pytest.mark.soak)])
def test_many_partitions_from_fifty_connections(make_cluster, partitions):
    connections = rows_each = 50
    cluster, db = start_server(make_cluster, {"max_locks_per_transaction": 4096})
    parts = [Table(METHODS[i % len(METHODS)], f"part_{i}") for i in range(partitions)]
    parents = [Table(subject, f"parent_{subject.name}") for subject in METHODS]
    with db.transaction():
        for parent in parents:
            parent.run(db, "CREATE TABLE {table} {columns} PARTITION BY RANGE (n)")
        for i, part in enumerate(parts):
            bounds = f"FROM ({i * rows_each}) TO ({(i + 1) * rows_each})"
            parent = parents[i % len(parents)].name
            part.run(db, f"CREATE TABLE {{table}} PARTITION OF {parent} FOR VALUES {bounds}")
            part.run(db, "{create_index}")
        for parent in parents:
            parent.run(db, "{create_index}")
    assert scalar(db, "SELECT max(pool_bytes) FROM pmaccel_indexes") <= 16384

    def use(number):
        session = cluster.connect()
        for first, parent in enumerate(parents):
            last, step = partitions * rows_each - 1, len(parents) * rows_each
            rows = parent.rows(first * rows_each + number, f"{last}, {step}")
            session.execute(f"INSERT INTO {parent.name} {rows}")
        parts[number].compare(session)
        return session

    sessions = [job.result() for job in [in_background(use, n) for n in range(connections)]]
    for parent in parents:
        parent.run(sessions[0], "SELECT pmaccel_check('{index}')")
    assert scalar(sessions[0], "SELECT count(*) FROM pmaccel_indexes") == partitions

    db = crash(cluster)
    recovered = "SELECT count(*) FROM pmaccel_indexes WHERE opened_by = 'recovery'"
    wait_until(lambda: scalar(db, recovered) == partitions, "all to be ready")
    for part in parts[::97]:
        part.verify(db)


def test_disk_use_levels_off(db):
    rows, rounds = 1000, 24
    for table in create_tables(db, rows=rows):
        sizes = []
        for _ in range(rounds):
            db.execute(table.rekeying("true", rows))
            vacuum(db, None, table)
            sizes.append(table.status(db, "pool_bytes"))

        # With no reuse it would be four times as large. One step of growth is allowed.
        assert sizes[-1] <= sizes[rounds // 6] * 2, f"{table.index}: {sizes}"
        table.verify(db)
