"""When a pool is believed, and each way in which it must not be."""

import os
import shutil
import signal
from pathlib import Path

import pool_files
import psycopg
import pytest
from pool_files import forge_control, pool_path
from servers import (
    CLOSE_GATE,
    GATE,
    GATE_FUNCTION,
    GATED_ROW,
    NO_WORKERS,
    OPEN_GATE,
    WORKERS,
    await_rebuilds,
    await_waiter,
    crash,
    in_background,
    new_server,
    rebuild_reasons,
    start_again,
    start_server,
    stop_process,
)
from subjects import METHODS, answer, churn, create_tables, expect_opened_by, scalar, tables_of
from traffic import vacuum

from harness import HarnessError, wait_until
from harness.plans import plan_text
from harness.process import give_to_server, run

OTHER_TOKEN = "the pool's token is not the index's"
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
    start_again(cluster)
    crash(cluster)
    expect_opened_by(start_again(cluster), tables, "clean start")
    expect_opened_by(start_again(cluster), tables, "clean start")
    cluster.stop("immediate")
    expect_opened_by(start_again(cluster), tables, "recovery")
    assert not rebuild_reasons(cluster)


def test_a_reboot_costs_only_the_busy_pools(make_cluster):
    cluster, db = start_server(make_cluster, {"pmaccel.clean_after": 1})
    idle = create_tables(db, prefix="idle")
    busy = create_tables(db, METHODS, prefix="busy")
    cluster.configure({"fsync": True})
    churn(db, busy)
    await_clean(db, idle + busy)
    db = start_again(cluster, {"pmaccel.clean_after": 0})
    churn(db, busy)
    assert not any(table.status(db, "clean") for table in busy)
    paths = [pool_path(db, table) for table in idle + busy]
    cluster.kill_postmaster()
    for path in paths:
        forge_control(path, pool_files.BOOT)
    expect_opened_by(start_again(cluster, {"fsync": False}), idle, "clean start")
    expect_rebuilds(cluster, busy, "the pool was dirty when the machine stopped")


def test_a_dirty_pool_from_elsewhere_is_rebuilt(make_cluster):
    cluster, db = start_server(make_cluster)
    forgeries = {
        "system": (lambda path: forge_control(path, pool_files.SYSTEM), OTHER_TOKEN),
        "token": (lambda path: forge_control(path, pool_files.TOKEN), OTHER_TOKEN),
        "timeline": (lambda path: forge_control(path, pool_files.TIMELINE), "archive recovery"),
        "device": (
            lambda path: forge_control(path, pool_files.UNSAFE_SHUTDOWNS),
            "unsafe shutdown",
        ),
        "copy": (replace_by_copy, "a copy of a dirty one"),
    }
    untouched = create_tables(db, METHODS)
    tables = {name: create_tables(db, METHODS, prefix=name) for name in forgeries}
    paths = {name: [pool_path(db, table) for table in tables[name]] for name in forgeries}
    cluster.kill_postmaster()
    for name, (forge, _) in forgeries.items():
        for path in paths[name]:
            forge(path)
    expect_opened_by(start_again(cluster), untouched, "recovery")
    for name, (_, reason) in forgeries.items():
        expect_rebuilds(cluster, tables[name], reason)


def delete_and_vacuum(db, tables):
    for table in tables:
        table.run(db, "DELETE FROM {table} WHERE n % 3 = 0")
        vacuum(db, None, table)


def insert_in_many_transactions(db, tables):
    """The ring is overwritten, so it no longer names all rows that the old copy lacks."""
    for table in tables:
        for first in range(2000, 6000, 50):
            table.insert(db, first, first + 49)


@pytest.mark.parametrize(
    ("copied", "later_work", "ending", "reason"),
    [
        ("stopped", churn, "fast", OTHER_TOKEN),
        ("running", churn, "fast", "sealed at a shutdown that this data directory has not seen"),
        ("running", delete_and_vacuum, "immediate", "the pool is ahead of the WAL"),
        ("running", insert_in_many_transactions, "immediate", "the pool is ahead of the WAL"),
    ],
    ids=["cold", "sealed", "swept", "lapped"],
)
def test_an_old_data_directory_refuses_newer_pools(
    make_cluster, copied, later_work, ending, reason
):
    cluster = new_server(make_cluster)
    cluster.configure({"pmaccel.pool_directory": cluster.make_directory("pools")})
    db = cluster.start().connect()
    tables = create_tables(db, METHODS)
    if copied == "stopped":
        cluster.stop()
    old = copy(cluster.datadir, cluster.directory / "old")
    later_work(db if cluster.is_running else start_again(cluster), tables)
    cluster.stop(ending)
    expect_rebuilds(cluster.adopt(old).start(), tables, reason)


@pytest.mark.parametrize(
    ("copied", "reason"), [("stopped", OTHER_TOKEN), ("running", "a copy of a dirty one")]
)
def test_a_data_directory_refuses_older_pools(make_cluster, copied, reason):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    if copied == "stopped":
        cluster.stop()
    old = copy(cluster.datadir / "pmaccel", cluster.directory / "old")
    churn(db if cluster.is_running else start_again(cluster), tables)
    cluster.stop()
    (cluster.datadir / "pmaccel").rename(cluster.directory / "new")
    old.rename(cluster.datadir / "pmaccel")
    expect_rebuilds(cluster.start(), tables, reason)


def test_a_cold_copy_keeps_its_pools(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    cluster.stop()
    twin = new_server(make_cluster, copy_of=cluster.datadir)
    expect_opened_by(twin.start().connect(), tables, "clean start")


def test_a_lost_history_of_runs_gives_rebuilds(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    cluster.stop()
    pool_files.flip_bits(cluster.datadir / "pmaccel.runs", 100)
    expect_rebuilds(cluster.start(), tables, "sealed at a shutdown")


def test_a_run_without_the_library_spoils_only_dirty_pools(make_cluster):
    cluster, db = start_server(make_cluster)
    sealed = create_tables(db, METHODS, prefix="sealed")
    db = start_again(cluster)
    dirty = create_tables(db, METHODS, prefix="dirty")
    db = crash(cluster, WITHOUT_LIBRARY)
    for table in sealed + dirty:
        table.run(db, "DELETE FROM {table} WHERE n % 2 = 0")
        table.run(db, "UPDATE {table} SET note = 1 WHERE n % 100 = 1")
    expect_opened_by(start_again(cluster, WITH_LIBRARY), sealed, "clean start")
    expect_rebuilds(cluster, dirty, "the pool was not sealed at shutdown")


def test_a_second_server_is_kept_out_of_the_pool_directory(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    pools = cluster.datadir / "pmaccel"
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
        (cluster.datadir / "pmaccel").rmdir()

    # This session still has them mapped, and must not go on with that once they are replaced.
    for table in tables:
        table.run(db, "DELETE FROM {table} WHERE n % 2 = 0")
        table.compare(db)
    churn(cluster.connect(), tables)
    for table in tables:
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
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    early, late = start_again(cluster), cluster.connect()
    for table in tables:
        replace_by_copy(pool_path(early, table))
        table.compare(late)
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


def test_vacuum_gives_up_a_pool_that_it_cannot_reach(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    tables = create_tables(db, METHODS)
    cluster.stop()
    pools = cluster.datadir / "pmaccel"
    away = pools.rename(cluster.directory / "away")
    delete_and_vacuum(start_again(cluster), tables)
    cluster.stop()
    away.rename(pools)
    start_again(cluster, WORKERS)
    expect_rebuilds(cluster, tables, OTHER_TOKEN)


def test_writers_wait_for_a_rebuild_and_readers_do_not(make_cluster):
    cluster, db = start_server(make_cluster)
    other = cluster.connect()
    for table in create_tables(db, METHODS, predicate=GATE):
        db.execute(CLOSE_GATE)
        pool_path(db, table).unlink()
        assert table.status(db, "state") == "needs rebuild"
        await_waiter(db, "advisory")
        insert = in_background(table.insert, cluster.connect(), 2001, 2100)
        await_waiter(db, "page")

        # On both sides of the row that the worker has reached.
        table.run(other, "UPDATE {table} SET note = 1 WHERE n % 20 = 1")
        assert scalar(other, f"SELECT count(*) FROM {table.name} WHERE k IS NULL") > 0
        db.execute(OPEN_GATE)
        insert.result()
        expect_opened_by(db, [table], "rebuild")


def test_a_killed_or_terminated_worker_is_replaced(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS, predicate=GATE)
    db.execute(CLOSE_GATE)
    for table in tables:
        pool_path(db, table).unlink()
        assert table.status(db, "state") == "needs rebuild"
    db.execute("SELECT pg_terminate_backend(%s, 60000)", [await_waiter(db, "advisory")])
    cluster.kill_child(await_waiter(db, "advisory"))
    expect_rebuilds(cluster, tables, "the pool file is missing")
    assert not pool_files.stray_files(cluster, cluster.connect())


def test_a_rebuild_outlasts_the_toasted_values_of_deleted_rows(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    for table in create_tables(db, METHODS, predicate=f"{GATE} AND md5(tag) <> ''"):
        table.run(db, "ALTER TABLE {table} ALTER tag SET STORAGE EXTERNAL")
        table.insert(db, 2001, 2500)
        table.run(db, "INSERT INTO {table} VALUES (0, NULL, repeat('x', 9000), 0)")
        toast = "SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = %s"
        with cluster.connect() as old_reader:
            old_reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            table.run(db, "DELETE FROM {table} WHERE n = 0")
            pool_path(db, table).unlink()
            db.execute(CLOSE_GATE)
            rebuild = in_background(table.ensure_ready, cluster.connect())
            await_waiter(db, "advisory")
        db.execute(f"VACUUM {scalar(db, toast, [table.name])}")
        db.execute(OPEN_GATE)
        rebuild.result()
        expect_opened_by(db, [table], "rebuild")


def test_a_rebuild_passes_over_a_row_that_its_writer_cannot_index(db, connect):
    db.execute(GATE_FUNCTION)
    for table in tables_of(METHODS, predicate="1 / (note + 1) >= 0"):
        table.create(db, indexed=False)
        table.run(db, f"CREATE INDEX ON {{table}} (n) WHERE {GATE}; {{create_index}}")
        db.execute(CLOSE_GATE)
        doomed = in_background(table.insert, connect(), GATED_ROW, GATED_ROW, -1)
        await_waiter(db, "advisory")
        pool_path(db, table).unlink()
        table.insert(connect(), 2001, 2001)
        db.execute(OPEN_GATE)
        assert doomed.exception().sqlstate == "22012"
        expect_opened_by(db, [table], "rebuild")


UNFIT_ROWS = [
    # The index, the type of k, and values that it takes and refuses.
    ("b3tree (k)", "text", "n::text", "(SELECT string_agg(md5(i::text), '') FROM thousand i)"),
    ("buckethash ((1000 / k))", "int", "n", "0"),
    ("cceh ((k::positive))", "int", "n", "-1"),
    ("fbrtree (k) WHERE is_sound(k)", "point", "point(n, n)", "point(-1, 0)"),
    ("sstree (k)", "real[]", "ARRAY[n, 1]", "'{NaN,1}'"),
    ("b3tree (vetted(k))", "int", "n", "0"),
]


def test_a_rebuild_passes_over_deleted_rows_that_cannot_be_indexed(make_cluster):
    _, db = start_server(make_cluster, {**NO_WORKERS, "max_prepared_transactions": 1})
    db.execute("""
        CREATE VIEW thousand AS SELECT generate_series(1, 1000) AS n;
        CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE FUNCTION is_sound(p point) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS
            'BEGIN ASSERT p[0] > 0; RETURN true; END';
        CREATE FUNCTION vetted(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            $$BEGIN IF k = 0 THEN RAISE SQLSTATE 'U0001'; END IF; RETURN k; END$$""")
    for index, type_name, fit, unfit in UNFIT_ROWS:
        # It holds no snapshot for the build to wait for, and still keeps deleted rows from dying.
        db.execute("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'old'")
        db.execute(f"""CREATE TABLE t (n int, k {type_name});
            INSERT INTO t SELECT n, CASE WHEN n % 100 < 2 THEN {unfit}::{type_name} ELSE {fit} END
            FROM thousand; DELETE FROM t WHERE n % 100 < 5""")
        db.execute(f"CREATE INDEX CONCURRENTLY t_k ON t USING {index}")
        Path(scalar(db, "SELECT pool_path FROM pmaccel_indexes")).unlink()
        db.execute("SELECT pmaccel_check('t_k')")
        assert scalar(db, "SELECT opened_by FROM pmaccel_indexes") == "rebuild"

        # An older snapshot could use a new index, so that must hold every row or fail.
        with pytest.raises(psycopg.DatabaseError) as refusal:
            db.execute(f"CREATE INDEX ON t USING {index}")
        assert refusal.value.sqlstate in {"54000", "22012", "23514", "P0004", "22000", "U0001"}
        db.execute("DROP TABLE t")
        db.execute("ROLLBACK PREPARED 'old'")


def test_a_logging_collector_that_lives_on_keeps_no_server_out(make_cluster):
    cluster, db = start_server(make_cluster, {"logging_collector": True})
    tables = create_tables(db, METHODS)
    [collector] = [pid for pid, title in cluster.children().items() if "logger" in title]

    stop_process(collector)
    try:
        expect_opened_by(start_again(cluster), tables, "clean start")
    finally:
        os.kill(collector, signal.SIGCONT)
