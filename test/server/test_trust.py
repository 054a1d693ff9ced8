"""When a pool is believed, and each way in which it must not be."""

import os
import re
import shutil
import signal
import subprocess

import pool_files
import pytest
from pool_files import POOL_DIRECTORY, pool_path
from servers import (
    CLOSE_GATE,
    NO_WORKERS,
    OPEN_GATE,
    WORKERS,
    await_rebuilds,
    await_waiter,
    crash,
    create_gated,
    in_background,
    new_server,
    rebuild_reasons,
    start_again,
    start_server,
    stop_process,
)
from subjects import METHODS, answer, churn, create_tables, expect_opened_by, scalar
from traffic import vacuum

from harness import HarnessError, wait_until
from harness.plans import plan_text
from harness.process import give_to_server, run

WITHOUT_LIBRARY = {"shared_preload_libraries": ""}
WITH_LIBRARY = {"shared_preload_libraries": "pmaccel"}


def copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    run(["cp", "-a", source, target])
    return target


def replace_by_copy(path):
    twin = shutil.copy(path, path.with_suffix(".copy"))
    give_to_server(twin)
    twin.rename(path)


def await_clean(db, tables):
    wait_until(lambda: all(table.status(db, "clean") for table in tables), "clean pools")


def expect_rebuilds(cluster, tables, reason):
    await_rebuilds(cluster, tables, reason)
    expect_opened_by(cluster.connect(), tables, "rebuild")


def test_a_clean_shutdown_keeps_every_pool(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db)
    expect_opened_by(start_again(cluster), tables, "clean start")
    expect_opened_by(start_again(cluster), tables, "clean start")
    cluster.stop("immediate")
    expect_opened_by(start_again(cluster), tables, "recovery")
    assert not rebuild_reasons(cluster)


def test_a_crash_costs_only_the_busy_pools(make_cluster):
    cluster, db = start_server(make_cluster, {"pmaccel.clean_after": 1})
    idle = create_tables(db, prefix="idle")
    busy = create_tables(db, METHODS, prefix="busy")
    cluster.configure({"fsync": True})
    churn(db, busy)
    await_clean(db, idle + busy)
    db = start_again(cluster, {"pmaccel.clean_after": 0})
    churn(db, busy)
    assert not any(table.status(db, "clean") for table in busy)
    db = crash(cluster, {"fsync": False})
    expect_opened_by(db, idle, "clean start")
    expect_opened_by(db, busy, "recovery")


def test_the_first_write_to_a_sealed_pool_syncs_nothing(make_cluster):
    cluster, db = start_server(make_cluster, {"pmaccel.clean_after": 1})
    tables = create_tables(db, METHODS)
    await_clean(db, tables)
    # Whoever begins a segment of WAL syncs that too.
    db.execute("SELECT pg_switch_wal(); SELECT pg_logical_emit_message(true, '', '')")
    cluster.configure({"fsync": True})
    wait_until(lambda: scalar(db, "SHOW fsync") == "on", "the reload")
    command = ["strace", "-e", "trace=/sync", "-p", str(db.info.backend_pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        if "attached" not in (greeting := tracer.stderr.readline()):
            pytest.skip(greeting)
        with db.transaction():
            for table in tables:
                table.insert(db, 2001, 2001)
                assert not table.status(db, "clean")
        tracer.terminate()
        calls = re.findall(r"^(\w+)\(", tracer.stderr.read(), re.MULTILINE)
    assert calls == ["fdatasync"], "only the commit syncs"


def delete_and_vacuum(db, tables):
    for table in tables:
        table.run(db, "DELETE FROM {table} WHERE n % 3 = 0")
        vacuum(db, None, table)


def insert_in_many_transactions(db, tables):
    for table in tables:
        for first in range(2000, 6000, 50):
            table.insert(db, first, first + 49)


def expect_mended(cluster, tables):
    db = cluster.connect()
    for table in tables:
        table.await_ready(db)
        assert table.status(db, "opened_by") in ("recovery", "rebuild")
        table.verify(db)
        table.churn(db)
        table.verify(db)


@pytest.mark.parametrize(
    ("copied", "later_work", "ending"),
    [
        ("stopped", churn, "fast"),
        ("running", churn, "fast"),
        ("running", delete_and_vacuum, "immediate"),
        ("running", insert_in_many_transactions, "immediate"),
    ],
    ids=["cold", "sealed", "swept", "grown"],
)
def test_an_old_data_directory_mends_newer_pools(make_cluster, copied, later_work, ending):
    cluster = new_server(make_cluster)
    cluster.configure({"pmaccel.pool_directory": cluster.make_directory("pools")})
    db = cluster.start().connect()
    tables = create_tables(db, METHODS)
    if copied == "stopped":
        cluster.stop()
    old = copy(cluster.datadir, cluster.directory / "old")
    later_work(db if cluster.is_running else start_again(cluster), tables)
    cluster.stop(ending)
    expect_mended(cluster.adopt(old).start(), tables)


def test_a_backup_that_ends_with_a_build_mends_pools_sealed_later(make_cluster):
    cluster = new_server(make_cluster)
    cluster.configure({"pmaccel.pool_directory": cluster.make_directory("pools")})
    db = cluster.start().connect()
    tables = create_tables(db, METHODS)
    db.execute("REINDEX SCHEMA public")
    old = copy(cluster.datadir, cluster.directory / "old")
    delete_and_vacuum(db, tables)
    cluster.stop()
    expect_mended(cluster.adopt(old).start(), tables)


@pytest.mark.parametrize("ending", ["fast", "immediate"])
@pytest.mark.parametrize("copied", ["stopped", "running"])
def test_pools_that_were_rolled_back_are_mended(make_cluster, copied, ending):
    """In place, as a snapshot of their file system would be, so the files keep their identity."""
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    paths = [pool_path(db, table) for table in tables]
    if copied == "stopped":
        cluster.stop()
    old = [path.read_bytes() for path in paths]
    churn(db if cluster.is_running else start_again(cluster), tables)
    cluster.stop(ending)
    for path, data in zip(paths, old, strict=True):
        path.write_bytes(data)
    expect_mended(cluster.start(), tables)


def test_a_pool_that_was_sealed_with_aborted_rows_does_not_come_back(make_cluster):
    """The log never had their entries, so it has no deletes for them."""
    cluster, db = start_server(make_cluster, {"pmaccel.clean_after": 1})
    tables = create_tables(db, METHODS)
    for table in tables:
        with pytest.raises(Exception, match="division by zero"):
            table.run(db, f"INSERT INTO {{table}} {table.rows(2001, 2050, '1 / (2050 - n)')}")
    await_clean(db, tables)
    old = {path: path.read_bytes() for path in (pool_path(db, table) for table in tables)}
    for table in tables:
        vacuum(db, None, table)
    db.execute("CHECKPOINT")
    cluster.kill_postmaster()
    for path, data in old.items():
        path.write_bytes(data)
    expect_mended(cluster.start(), tables)


def test_a_cold_copy_keeps_its_pools(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    cluster.stop()
    twin = new_server(make_cluster, copy_of=cluster.datadir)
    expect_opened_by(twin.start().connect(), tables, "clean start")


def test_a_run_without_the_library_spoils_no_pool(make_cluster):
    cluster, db = start_server(make_cluster)
    sealed = create_tables(db, METHODS, prefix="sealed")
    db = start_again(cluster)
    dirty = create_tables(db, METHODS, prefix="dirty")
    db = crash(cluster, WITHOUT_LIBRARY)
    for table in sealed + dirty:
        table.run(db, "DELETE FROM {table} WHERE n % 2 = 0")
        table.run(db, "UPDATE {table} SET note = 1 WHERE n % 100 = 1")
    db = start_again(cluster, WITH_LIBRARY)
    expect_opened_by(db, dirty, "recovery")
    for table in sealed:
        table.await_ready(db)
        table.verify(db)
    assert not rebuild_reasons(cluster)


def test_a_second_server_is_kept_out_of_the_pool_directory(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    pools = cluster.datadir / POOL_DIRECTORY
    intruder = new_server(make_cluster, {"pmaccel.pool_directory": pools})
    with pytest.raises(HarnessError, match=f'"{pools}" is in use by another server'):
        intruder.start()
    expect_opened_by(db, tables, "build")


@pytest.mark.parametrize("removed", ["pools", "directory"])
def test_pools_removed_under_a_running_server_come_back(make_cluster, removed):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    for table in tables:
        pool_path(db, table).unlink()
    if removed == "directory":
        (cluster.datadir / POOL_DIRECTORY).rmdir()

    # This session still has them mapped, and must not go on with that once they are replaced.
    for table in tables:
        table.run(db, "DELETE FROM {table} WHERE n % 2 = 0")
        table.compare(db)
    churn(cluster.connect(), tables)
    for table in tables:
        table.await_ready(cluster.connect())
        table.compare(db)
    expect_rebuilds(cluster, tables, "the pool file is missing")
    expect_opened_by(start_again(cluster), tables, "clean start")


def test_a_writer_that_must_grow_a_removed_pool_rebuilds_it(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    tables = create_tables(db)
    for table in tables:
        pool_path(db, table).unlink()
        table.insert(db, 1001, 12_000)
    expect_rebuilds(cluster, tables, "the pool file is missing")


def test_sessions_agree_on_a_clean_pool_that_was_replaced_by_its_copy(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    tables = create_tables(db, METHODS)
    early, late = start_again(cluster), cluster.connect()
    for table in tables:
        replace_by_copy(pool_path(early, table))
        table.churn(late)
        table.compare(early)
        table.churn(early)
        table.verify(late)


def test_queries_go_on_without_an_index_that_is_not_ready(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    tables = create_tables(db, METHODS)
    queries = {table: next(table.queries()) for table in tables}
    expected = {table: answer(db, query) for table, query in queries.items()}
    db = crash(cluster)
    db.execute("SET enable_seqscan = off; SET jit = off")
    for table, query in queries.items():
        db.execute(f"PREPARE {table.name} AS {query}")
        assert table.index not in plan_text(db, f"EXECUTE {table.name}")
        assert answer(db, query) == expected[table]
        table.ensure_ready(cluster.connect())
        assert table.index in plan_text(db, f"EXECUTE {table.name}")


@pytest.mark.parametrize("parallel", [False, True], ids=["serial", "parallel"])
def test_a_cached_plan_makes_its_index_ready(make_cluster, parallel):
    _, db = start_server(make_cluster, WORKERS if parallel else NO_WORKERS)
    tables = create_tables(db, METHODS)
    forcing = """SELECT set_config(name, %s, false) FROM pg_settings
        WHERE name IN ('force_parallel_mode', 'debug_parallel_query')"""
    db.execute(forcing, [str(parallel)])
    db.execute("SET enable_seqscan = off; SET jit = off")
    for table in tables:
        query = next(table.queries())
        db.execute(f"PREPARE {table.name} AS {query}")
        # The comment tells answer() whether the order counts.
        execute = f"EXECUTE {table.name} -- {query}"
        plan = plan_text(db, execute)
        assert table.index in plan
        assert ("Gather" in plan) == parallel
        expected = answer(db, execute)
        pool_path(db, table).unlink()

        # A parallel worker is new, but this backend has to be made to look at the file.
        assert parallel or table.status(db, "state") == "needs rebuild"
        assert answer(db, execute) == expected
        assert table.status(db, "opened_by") == "rebuild"
    expect_opened_by(db, tables, "rebuild")


def test_a_pool_that_vacuum_could_not_reach_is_mended(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    tables = create_tables(db, METHODS)
    cluster.stop()
    pools = cluster.datadir / POOL_DIRECTORY
    away = pools.rename(cluster.directory / "away")
    delete_and_vacuum(start_again(cluster), tables)
    cluster.stop()
    away.rename(pools)
    start_again(cluster, WORKERS)
    expect_mended(cluster, tables)


def test_only_a_check_for_duplicates_waits_for_a_rebuild(make_cluster):
    cluster, db = start_server(make_cluster)
    other = cluster.connect(options="-c statement_timeout=60s")
    table = create_gated(db)
    db.execute(CLOSE_GATE)
    pool_path(db, table).unlink()
    assert table.status(db, "state") == "needs rebuild"
    await_waiter(db, "advisory")
    insert = in_background(table.insert, cluster.connect(), 2001, 2100)
    await_waiter(db, "page")

    # A NULL equals no other key.
    table.run(other, "INSERT INTO {table} SELECT -n FROM generate_series(1, 2000) n")
    assert scalar(other, f"SELECT count(*) FROM {table.name} WHERE k IS NULL") > 2000
    db.execute(OPEN_GATE)
    insert.result()
    expect_opened_by(db, [table], "rebuild")


def test_a_killed_or_terminated_worker_is_replaced(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = [create_gated(db, "first"), create_gated(db, "second")]
    db.execute(CLOSE_GATE)
    for table in tables:
        pool_path(db, table).unlink()
        assert table.status(db, "state") == "needs rebuild"
    db.execute("SELECT pg_terminate_backend(%s, 60000)", [await_waiter(db, "advisory")])
    cluster.kill_child(await_waiter(db, "advisory"))
    expect_rebuilds(cluster, tables, "the pool file is missing")
    assert not pool_files.stray_files(cluster, cluster.connect())


def test_a_logging_collector_that_lives_on_keeps_no_server_out(make_cluster):
    cluster, db = start_server(make_cluster, {"logging_collector": True})
    tables = create_tables(db, METHODS)
    [collector] = [pid for pid, title in cluster.children().items() if "logger" in title]

    stop_process(collector)
    try:
        expect_opened_by(start_again(cluster), tables, "clean start")
    finally:
        os.kill(collector, signal.SIGCONT)
