"""Scans drop the entries of dead rows before VACUUM comes, and that never loses a row."""

import shutil

import pytest
from pool_files import POOL_DIRECTORY, SEAL, pool_path, read_word
from replicas import REPLICATION, base_backup, follow, rewind, start_standby, verify_all
from scans import index_nodes, steer
from servers import NO_WORKERS, crash, hold_back_wal, start_again, start_server
from subjects import (
    METHODS,
    SUBJECTS,
    choose_scans,
    create_tables,
    expect_opened_by,
    one_snapshot,
    scalar,
)

from harness import wait_until
from harness.process import give_to_server
from harness.replication import await_replay, promote

# Entries in writers' lists stay, and so do those in a wbtree's lists whose keys have no other.
DROPPING = [s for s in SUBJECTS if s.name not in ("futures", "buffered_uuid")]
DROPPING_METHODS = [subject for subject in METHODS if subject in DROPPING]


@pytest.fixture
def db(make_cluster):
    """A server of its own, since a snapshot in any other session could keep rows alive."""
    return start_server(make_cluster, NO_WORKERS)[1]


def entries_read(db, table):
    """By plain scans for the table's queries."""
    counter = f"SELECT pg_stat_get_xact_tuples_returned('{table.index}'::regclass)"
    with one_snapshot(db):
        choose_scans(db, indexed=True)
        db.execute("SET LOCAL enable_bitmapscan = off")
        before = scalar(db, counter)
        for query in table.queries():
            assert index_nodes(db, query, table.index)
            db.execute(query)
        return scalar(db, counter) - before


def make_prunable(db, tables):
    """Until a commit is flushed, only the pruning of their pages shows its rows to be dead."""
    for table in tables:
        table.run(db, "ALTER TABLE {table} SET (fillfactor = 10)")


def delete_and_drop(db, tables):
    for table in tables:
        table.run(db, "DELETE FROM {table} WHERE n % 10 <> 0")
    for table in tables:
        first = entries_read(db, table)
        assert entries_read(db, table) < first / 2, table.index


def test_a_scan_drops_what_it_finds_dead(db):
    tables = create_tables(db, DROPPING) + create_tables(
        db, DROPPING_METHODS, kind="TEMP", prefix="mine"
    )
    make_prunable(db, tables)
    delete_and_drop(db, tables)
    for table in tables:
        table.verify(db)
        table.run(db, "VACUUM {table}")
        table.churn(db)
        table.verify(db)


@pytest.mark.parametrize("method", ["b3tree", "cceh", "buckethash", "wbtree"])
def test_a_queue_stays_short_without_vacuum(db, method):
    db.execute(f"""CREATE TABLE jobs (n int, queue int, is_done bool);
        CREATE INDEX queued ON jobs USING {method} (queue) WHERE NOT is_done""")
    take = "SELECT ctid FROM jobs WHERE queue = 1 AND NOT is_done LIMIT 1 FOR UPDATE SKIP LOCKED"
    steer(db, "Index Scan")
    db.execute(f"""DO $$BEGIN FOR n IN 1..1000 LOOP
        INSERT INTO jobs VALUES (n, 1, false);
        UPDATE jobs SET is_done = true WHERE ctid = ({take});
        COMMIT;
        END LOOP; END$$""")
    assert index_nodes(db, take, "queued")
    counter = "SELECT pg_stat_get_xact_tuples_returned('queued'::regclass)"
    with db.transaction():
        before = scalar(db, counter)
        assert db.execute(take).fetchall() == []
        assert scalar(db, counter) - before < 20


def test_a_scan_that_stops_early_drops_what_it_has_passed(db):
    db.execute("""CREATE TABLE t AS SELECT generate_series(1, 1000) AS k;
        CREATE INDEX t_k ON t USING b3tree (k)""")
    db.execute("DELETE FROM t WHERE k <= 100")
    query = "SELECT k FROM t ORDER BY k LIMIT 1"
    steer(db, "Index Scan")
    assert index_nodes(db, query, "t_k")
    assert db.execute(query).fetchall() == [(101,)]
    steer(db, "Bitmap Index Scan")
    [node] = index_nodes(db, "SELECT * FROM t WHERE k < 200", "t_k", "ANALYZE")
    assert node["Actual Rows"] == 99


@pytest.mark.parametrize("method", ["b3tree", "cceh", "wbtree"])
def test_a_unique_check_drops_the_earlier_rows_of_its_key(db, method):
    db.execute(f"CREATE TABLE t (k int); CREATE UNIQUE INDEX t_k ON t USING {method} (k)")
    steer(db, "Seq Scan")
    db.execute("""DO $$BEGIN FOR n IN 1..300 LOOP
        DELETE FROM t; INSERT INTO t VALUES (1); COMMIT; END LOOP; END$$""")
    steer(db, "Bitmap Index Scan")
    [node] = index_nodes(db, "SELECT * FROM t WHERE k = 1", "t_k", "ANALYZE")
    assert 1 <= node["Actual Rows"] <= 3


# A definition for t, and a statement that leaves one more dead row of the same key.
REPLACE = "DELETE FROM t; INSERT INTO t VALUES (md5('a'))"
CHECKS_BY_ROW = {
    "unique": ("CREATE UNIQUE INDEX t_k ON t USING {} (k)", REPLACE),
    "exclusion": ("ALTER TABLE t ADD CONSTRAINT t_k EXCLUDE USING {} (k WITH =)", REPLACE),
    "upsert": (
        "CREATE UNIQUE INDEX t_k ON t USING {} (k); CREATE INDEX ON t (n)",
        "INSERT INTO t VALUES (md5('a'), 0) ON CONFLICT (k) DO UPDATE SET n = t.n + 1",
    ),
}


@pytest.mark.parametrize("method", ["cceh", "wbtree"])
@pytest.mark.parametrize("check", CHECKS_BY_ROW)
def test_a_check_that_reads_keys_from_the_table_drops_dead_rows_too(db, method, check):
    definition, statement = CHECKS_BY_ROW[check]
    db.execute(f"CREATE TABLE t (k text, n int); {definition.format(method)}")
    steer(db, "Seq Scan")
    db.execute(f"DO $$BEGIN FOR i IN 1..300 LOOP {statement}; COMMIT; END LOOP; END$$")
    steer(db, "Bitmap Index Scan")
    [node] = index_nodes(db, "SELECT * FROM t WHERE k = md5('a')", "t_k", "ANALYZE")
    assert 1 <= node["Actual Rows"] <= 3
    db.execute("SELECT pmaccel_check('t_k')")


@pytest.mark.parametrize("method", ["b3tree", "cceh", "buckethash", "wbtree"])
@pytest.mark.parametrize("scan", ["Index Scan", "Index Only Scan"])
def test_an_open_cursor_does_not_drop_the_heir_of_a_dead_row(make_cluster, method, scan):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    db.execute(f"""CREATE TABLE t (k int, n int) WITH (autovacuum_enabled = off);
        INSERT INTO t SELECT 1, generate_series(1, 10); CREATE INDEX t_k ON t USING {method} (k)""")
    db.execute("DELETE FROM t WHERE n < 10 AND n <> 5")
    db.execute("INSERT INTO t SELECT 2, generate_series(1, 300)")
    db.execute("UPDATE t SET k = 1 WHERE k = 2 AND n = 300")
    reader = cluster.connect()
    steer(reader, scan)
    query = "SELECT k FROM t WHERE k = 1"
    assert [node["Node Type"] for node in index_nodes(reader, query, "t_k")] == [scan]

    # The cursor has then noted all dead rows, and has left their page, which VACUUM needs.
    reader.execute(f"BEGIN; DECLARE c CURSOR FOR {query}")
    assert len(reader.execute("FETCH 3 c").fetchall()) == 3
    db.execute("VACUUM (INDEX_CLEANUP on) t")
    heirs = db.execute("INSERT INTO t SELECT 1, generate_series(1, 300) RETURNING ctid").fetchall()
    assert ("(0,1)",) in heirs
    assert reader.execute("FETCH ALL c").fetchall() == []
    reader.execute("CLOSE c; COMMIT")
    assert len(reader.execute(query).fetchall()) == 303
    db.execute("SELECT pmaccel_check('t_k')")


def test_a_crash_that_undoes_an_asynchronous_delete_brings_its_entries_back(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, DROPPING_METHODS)
    make_prunable(db, tables)
    hold_back_wal(db)
    db.execute("SET synchronous_commit = off")
    delete_and_drop(db, tables)
    db = crash(cluster)
    for table in tables:
        assert scalar(db, f"SELECT count(*) FROM {table.name}") == 1000
    expect_opened_by(db, tables, "recovery")


def test_a_standby_with_an_older_snapshot_keeps_its_rows(make_cluster):
    primary, db = start_server(make_cluster, REPLICATION)
    tables = create_tables(db, DROPPING_METHODS)
    _, reader = start_standby(make_cluster, primary)
    verify_all(reader, tables)
    with one_snapshot(reader):
        reader.execute("SELECT 1")
        delete_and_drop(db, tables)
        for table in tables:
            assert scalar(reader, f"SELECT count(*) FROM {table.name}") == 1000
            table.compare(reader)


def test_a_rewind_to_before_the_delete_brings_its_entries_back(make_cluster):
    old, db = start_server(make_cluster, REPLICATION)
    tables = create_tables(db, DROPPING_METHODS)
    new, other = start_standby(make_cluster, old)
    await_replay(db, other)
    promote(other)
    delete_and_drop(db, tables)
    old.stop()
    rewind(old, new)
    db = follow(old, new)
    await_replay(other, db)
    for table in tables:
        assert scalar(db, f"SELECT count(*) FROM {table.name}") == 1000
    verify_all(db, tables)


def await_seals(db, tables):
    for table in tables:
        wait_until(lambda table=table: read_word(pool_path(db, table), SEAL) > 1, "a seal")


@pytest.mark.parametrize("sealed_by", ["worker", "shutdown"])
def test_a_restore_to_before_the_delete_trusts_no_later_pool(make_cluster, sealed_by):
    """The log has not moved since the backup, so only the seal's token or cursor can tell."""
    cluster, db = start_server(make_cluster, {"pmaccel.clean_after": 1})
    tables = create_tables(db, DROPPING_METHODS)
    await_seals(db, tables)
    if sealed_by == "shutdown":
        db = start_again(cluster, {"pmaccel.clean_after": 0})
        verify_all(db, tables)
    backup = base_backup(make_cluster, cluster)
    delete_and_drop(db, tables)
    if sealed_by == "worker":
        await_seals(db, tables)
    cluster.stop()
    backup.start().stop()
    for path in (cluster.datadir / POOL_DIRECTORY).glob("[0-9]*_*"):
        give_to_server(shutil.copy(path, backup.datadir / POOL_DIRECTORY))
    db = backup.start().connect()
    for table in tables:
        assert scalar(db, f"SELECT count(*) FROM {table.name}") == 1000
    expect_opened_by(db, tables, "recovery")


def test_an_old_seal_above_dropped_entries_is_not_believed(make_cluster):
    """A power cut may leave the header as it was."""
    cluster, db = start_server(make_cluster, {"pmaccel.clean_after": 1})
    tables = create_tables(db, DROPPING_METHODS)
    await_seals(db, tables)
    db = start_again(cluster, NO_WORKERS)
    verify_all(db, tables)
    headers = {path: path.read_bytes()[:4096] for path in (pool_path(db, t) for t in tables)}
    delete_and_drop(db, tables)
    db.execute("CHECKPOINT")
    cluster.kill_postmaster()
    for path, header in headers.items():
        with path.open("r+b") as file:
            file.write(header)
    db = start_again(cluster)
    for table in tables:
        table.ensure_ready(db)
        assert table.status(db, "opened_by") != "clean start"
        table.verify(db)
