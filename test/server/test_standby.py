"""A hot standby answers by the indexes, and takes over without rebuilding them."""

import psycopg
import pytest
from pool_files import await_no_stray_files
from replicas import REPLICATION, follow, rewind, start_standby, verify_all
from scans import index_nodes, steer
from seeds import seeded_random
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
    rebuild_reasons,
    start_again,
    start_server,
)
from subjects import METHODS, SUBJECTS, answer, churn, create_tables, expect_opened_by, scalar
from traffic import Traffic, create_busy_tables, read, vacuum, write

from harness import wait_until
from harness.plans import plan_text
from harness.replication import await_replay, promote


def start_pair(make_cluster, settings=None):
    """A standby must allow as many workers as its primary."""
    limits = NO_WORKERS if settings == NO_WORKERS else {}
    primary, db = start_server(make_cluster, REPLICATION | limits)
    return primary, db, *start_standby(make_cluster, primary, settings)


def test_standbys_in_a_cascade_answer_rightly_under_traffic(make_cluster, soak):
    primary, db = start_server(make_cluster, REPLICATION | NO_WORKERS)
    tables = create_busy_tables(db)
    first, near = start_standby(make_cluster, primary, WORKERS)
    second, far = start_standby(make_cluster, first, NO_WORKERS)
    tables += create_tables(db, METHODS, prefix="later")
    await_replay(db, near, far)
    for table in tables:
        table.await_ready(near)
        table.ensure_ready(far)
    chance = seeded_random()
    with (
        Traffic(primary.connect, chance, tables, [write, write, vacuum]),
        Traffic(first.connect, chance, tables, [read]) as near_readers,
        Traffic(second.connect, chance, tables, [read]) as far_readers,
    ):
        near_readers.await_actions(3000 if soak else 40)
        far_readers.await_actions(1)
    await_replay(db, near, far)
    for reader in (near, far):
        verify_all(reader, tables)
        for query in (query for table in tables for query in table.queries()):
            assert answer(reader, query) == answer(db, query), query


@pytest.mark.parametrize("kind", ["Index Scan", "Bitmap Index Scan", "Index Only Scan"])
def test_each_kind_of_scan_sees_the_latest_commit(make_cluster, kind):
    """Without workers, only the scan itself can have brought the pool up to date."""
    _, db, _, reader = start_pair(make_cluster, NO_WORKERS)
    tables = create_tables(db, [subject for subject in METHODS if subject.method != "sstree"])
    await_replay(db, reader)
    steer(reader, kind)
    for table in tables:
        table.ensure_ready(reader)
        table.churn(db)
        await_replay(db, reader)
        assert table.log_status(reader, "lag_entries") > 100
        query = f"SELECT k FROM {table.name} WHERE k IS NOT NULL"
        assert [node["Node Type"] for node in index_nodes(reader, query, table.index)] == [kind]
        assert answer(reader, query) == answer(db, query)
        assert table.log_status(reader, "lag_entries") == 0


def test_pmaccel_knn_searches_the_pool(make_cluster):
    _, db, _, reader = start_pair(make_cluster, NO_WORKERS)
    [table] = create_tables(db, [subject for subject in METHODS if subject.method == "sstree"])
    query = f"SELECT * FROM pmaccel_knn('{table.index}', '{{{{3,4,0}},{{90,1,1}}}}', 20)"
    await_replay(db, reader)
    assert answer(reader, query) == answer(db, query)
    table.ensure_ready(reader)
    table.churn(db)
    await_replay(db, reader)
    assert answer(reader, query) == answer(db, query)
    assert table.log_status(reader, "lag_entries") == 0


def test_a_worker_follows_unasked(make_cluster):
    _, db, standby, reader = start_pair(make_cluster)
    tables = create_tables(db, METHODS)
    await_rebuilds(standby, tables, "the pool file is missing")
    churn(db, tables)
    await_replay(db, reader)
    lag = "SELECT sum(lag_entries) FROM pmaccel_indexes"
    wait_until(lambda: scalar(reader, lag) == 0, "the pools to catch up")


def test_commands_on_the_primary(make_cluster):
    primary, db, standby, reader = start_pair(make_cluster)
    tables = create_tables(db, METHODS)
    db.execute("SET allow_in_place_tablespaces = on")
    db.execute("CREATE TABLESPACE far LOCATION ''")
    for command in [
        "REINDEX INDEX {index}",
        "REINDEX INDEX CONCURRENTLY {index}",
        "VACUUM FULL {table}",
        "ALTER INDEX {index} SET TABLESPACE far",
        "BEGIN; TRUNCATE {table}; ROLLBACK",
        "TRUNCATE {table}",
        "DELETE FROM {table}",
        "VACUUM {table}",
    ]:
        for table in tables:
            table.run(db, command)
            if "DELETE" not in command:
                table.churn(db)
        await_replay(db, reader)
        for table in tables:
            table.ensure_ready(reader)
            table.verify(reader)
    for table in tables:
        table.run(db, "DROP TABLE {table}")
    primary.create_database("doomed")
    with primary.connect("doomed") as other:
        await_rebuilds(standby, create_tables(other, METHODS[:1], prefix="doomed"), "missing")
    db.execute("DROP DATABASE doomed")
    await_replay(db, reader)
    await_no_stray_files(standby, reader)


def test_an_unlogged_index_is_not_served(make_cluster):
    _, db, standby, reader = start_pair(make_cluster)
    tables = create_tables(db, METHODS, kind="UNLOGGED")
    await_replay(db, reader)
    assert set(reader.execute("SELECT state, log_bytes FROM pmaccel_indexes")) == {
        ("standby", None)
    }
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="unlogged"):
        tables[0].ensure_ready(reader)
    promote(reader)
    expect_opened_by(standby.connect(), tables, "rebuild")


@pytest.mark.parametrize(("ending", "opener"), [("fast", "clean start"), ("kill", "recovery")])
def test_a_standby_keeps_its_pools_over_a_restart(make_cluster, ending, opener):
    _, db, standby, reader = start_pair(make_cluster)
    tables = create_tables(db)
    await_replay(db, reader)
    verify_all(reader, tables)
    churn(db, tables)
    await_replay(db, reader)
    db.execute("CHECKPOINT")
    await_replay(db, reader)
    reader.execute("CHECKPOINT")
    verify_all(reader, tables)
    reader = start_again(standby) if ending == "fast" else crash(standby)
    churn(db, tables)
    await_replay(db, reader)
    verify_all(reader, tables)
    assert {table.status(reader, "opened_by") for table in tables} == {opener}


def test_a_pool_that_is_ahead_of_replay_is_mended(make_cluster):
    primary, db, standby, reader = start_pair(make_cluster, NO_WORKERS)
    tables = create_tables(db, METHODS)
    await_replay(db, reader)
    delayed, _ = start_standby(make_cluster, primary, {"recovery_min_apply_delay": "1h"})
    delayed.stop()
    for table in tables:
        table.run(db, "DELETE FROM {table} WHERE n % 3 = 0")
        vacuum(db, None, table)
        table.churn(db)
    await_replay(db, reader)
    for table in tables:
        table.ensure_ready(reader)
    pools = standby.datadir / scalar(reader, "SHOW pmaccel.pool_directory")
    standby.stop()
    reader = start_again(delayed, {"pmaccel.pool_directory": pools})
    verify_all(reader, tables)
    for table in tables:
        assert scalar(reader, f"SELECT count(*) FROM {table.name}") == 1000
        assert table.status(reader, "opened_by") == "recovery"
    delayed.configure({"recovery_min_apply_delay": 0})
    await_replay(db, reader)
    verify_all(reader, tables)


def test_replay_needs_no_library(make_cluster):
    _, db, standby, reader = start_pair(make_cluster, {"shared_preload_libraries": ""})
    tables = create_tables(db)
    for table in tables:
        table.run(db, "DELETE FROM {table} WHERE n % 5 > 0")
        vacuum(db, None, table)
    await_replay(db, reader)
    verify_all(start_again(standby, {"shared_preload_libraries": "pmaccel"}), tables)


@pytest.mark.parametrize("settings", [{}, NO_WORKERS], ids=["swept", "not swept"])
def test_an_index_only_cursor_returns_no_row_that_replay_has_vacuumed(make_cluster, settings):
    _, db, _, reader = start_pair(make_cluster, settings)
    subjects = [
        subject
        for subject in SUBJECTS
        if subject.name not in ("vector", "hashed_text", "buffered_uuid")
    ]
    tables = create_tables(db, subjects)
    steer(reader, "Index Only Scan")
    for table in tables:
        query = f"SELECT k FROM {table.name} WHERE k IS NOT NULL"
        vacuum(db, None, table)
        await_replay(db, reader)
        table.ensure_ready(reader)

        # The row at which the cursor pauses is on an all-visible page, so it keeps no pin there.
        page = "(ctid::text::point)[0]"
        first = scalar(reader, f"{query.replace('k', page, 1)} LIMIT 1")
        table.run(db, f"DELETE FROM {{table}} WHERE {page} <> {first} AND n % 2 = 0")
        await_replay(db, reader)
        assert "Index Only Scan" in plan_text(reader, query)
        reader.execute(f"BEGIN; DECLARE paused CURSOR FOR {query}")
        rows = reader.execute("FETCH 1 FROM paused").fetchall()
        vacuum(db, None, table)
        await_replay(db, reader)
        rows += reader.execute("FETCH ALL FROM paused").fetchall()
        reader.execute("COMMIT")
        assert sorted(rows, key=repr) == answer(db, query), table.index
        assert len(rows) < 900


def test_a_standby_that_is_far_behind_compactions(make_cluster):
    _, db, _, reader = start_pair(make_cluster, NO_WORKERS)
    tables = create_tables(db, METHODS, rows=5000)
    await_replay(db, reader)
    for table in tables:
        table.ensure_ready(reader)
        for number in range(1, 5):
            db.execute(table.rekeying("true", 5000 * number))
            vacuum(db, None, table)
        await_replay(db, reader)
        table.verify(reader)


def test_a_worker_lets_replay_pass(make_cluster):
    primary, db = start_server(make_cluster, REPLICATION)
    table = create_gated(db, rows=9000)
    standby, reader = start_standby(make_cluster, primary)
    table.await_ready(reader)
    reader.execute(CLOSE_GATE)
    (standby.datadir / table.status(reader, "pool_path")).unlink()
    assert table.status(reader, "state") == "needs rebuild"
    await_waiter(reader, "advisory")
    table.run(db, "BEGIN; LOCK {table}; COMMIT")
    replay = in_background(await_replay, db, standby.connect())
    waits = "SELECT count(*) FROM pg_locks WHERE locktype = 'relation' AND NOT granted"
    wait_until(lambda: scalar(reader, waits), "replay to wait")
    reader.execute(f"SELECT pg_sleep(0.02); {OPEN_GATE}")
    replay.result()
    assert "putting off work" in standby.log()
    verify_all(reader, [table])


@pytest.mark.parametrize("settings", [{}, NO_WORKERS], ids=["workers", "no workers"])
def test_promotion_needs_no_rebuild(make_cluster, settings):
    primary, db, standby, reader = start_pair(make_cluster, settings)
    tables = create_busy_tables(db)
    await_replay(db, reader)
    for table in tables:
        table.ensure_ready(reader)
    since = len(standby.log())
    chance = seeded_random()
    with Traffic(primary.connect, chance, tables, [write, write, vacuum], doomed=True) as traffic:
        traffic.await_actions(10)
        primary.kill_postmaster()
    with Traffic(standby.connect, chance, tables, [read]):
        promote(reader)
        with Traffic(standby.connect, chance, tables, [write, write, vacuum]) as traffic:
            traffic.await_actions(10)
    verify_all(reader, tables)
    assert not rebuild_reasons(standby, since=since)
    for table in tables:
        if table.subject.unique:
            with pytest.raises(psycopg.errors.UniqueViolation):
                table.run(reader, "INSERT INTO {table} SELECT * FROM {table} WHERE k IS NOT NULL")


@pytest.mark.parametrize("diverged", [False, True], ids=["switchover", "rewind"])
def test_an_old_primary_follows_and_takes_over_again(make_cluster, diverged):
    old, db, new, new_db = start_pair(make_cluster)
    tables = create_tables(db, METHODS)
    await_replay(db, new_db)
    if not diverged:
        old.stop()
    promote(new_db)
    if diverged:
        for table in tables:
            table.insert(db, 5001, 6000)
        old.kill_postmaster()
        rewind(old, new)
    db = follow(old, new)
    churn(new_db, tables)
    await_replay(new_db, db)
    verify_all(db, tables)
    promote(db)
    expect_opened_by(db, tables, "rebuild" if diverged else "recovery")
