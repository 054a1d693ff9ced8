"""Live views and the folder, standbys, logical replication, and dumps."""

import psycopg
import pytest
from live_support import ROWS, TOTALS, View, catalog_size, create_totals, stop_folder
from replicas import REPLICATION, start_standby
from servers import start_server
from subjects import scalar

from harness import wait_until
from harness.replication import await_replay, promote

CHURN = (
    f"INSERT INTO t {ROWS(101, 200)}; DELETE FROM t WHERE v > 190; UPDATE t SET k = 9 WHERE v < 9"
)


def test_the_folder_folds_rebuilds_and_gives_space_back(make_cluster):
    _, db = start_server(make_cluster)
    view = create_totals(db)
    built_at = view.status(db, "last_fold")
    db.execute("INSERT INTO t SELECT i, i FROM generate_series(1, 40000) i")
    view.await_folded(db)
    assert view.status(db, "groups") == 40001
    assert view.status(db, "last_fold") > built_at

    def has_shrunk():
        """A snapshot may have kept the last folder from that, and any DDL calls another."""
        db.execute("CREATE TEMP TABLE nudge () ON COMMIT DROP")
        return scalar(db, "SELECT pg_relation_size('totals_pmaccel_unfolded')") == 0

    wait_until(has_shrunk, "the unfolded table to shrink")
    db.execute("""TRUNCATE t; ALTER TABLE t DISABLE TRIGGER ALL; INSERT INTO t VALUES (1, 1);
        ALTER TABLE t ENABLE TRIGGER ALL""")
    view.await_folded(db)
    assert view.verify(db) == ["(1,1,1,1,1)"]


def test_the_folder_keeps_no_states_until_the_row_that_fails_is_gone(db, shared_cluster):
    view = create_totals(db)
    broken = View("broken", "SELECT k, sum(100 / v) FROM t GROUP BY k").create(db)
    log_start = len(shared_cluster.log())
    is_given_up = "detail ~ 'fails on a row' AND unfolded_states = 0"
    for value in (0, 1):
        db.execute(f"INSERT INTO t VALUES (1, {value})")
        wait_until(lambda: broken.status(db, is_given_up), "the folder to give up")
    view.await_folded(db)
    assert "its query fails: division by zero" in shared_cluster.log()[log_start:]
    db.execute("DELETE FROM t WHERE v = 0")
    broken.await_folded(db)
    broken.verify(db)


def test_folders_leave_most_workers_to_others(make_cluster):
    """A folder stays while a session holds its view's lock, and this server has room for one."""
    cluster, db = start_server(make_cluster, {"max_worker_processes": 7})
    folders = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pmaccel folder'"
    cluster.create_database("busy")
    cluster.create_database("busier")
    holders = [cluster.connect(name) for name in ("busy", "busier")]
    for holder in holders:
        create_totals(holder)
        holder.execute("BEGIN; SELECT pmaccel_fold_live_view('totals')")
        cluster.connect(holder.info.dbname).execute(CHURN)
    wait_until(lambda: scalar(db, folders) > 0, "a folder")
    view = create_totals(db)
    db.execute(CHURN)
    view.await_folded(db)
    wait_until(lambda: scalar(db, folders) == 1, "all other folders to leave")


def test_a_standby_reads_the_states_and_takes_over(make_cluster):
    primary, db = start_server(make_cluster, REPLICATION)
    _, replica = start_standby(make_cluster, primary)
    view = create_totals(db, partitioned=True)
    for statement in (CHURN, "SELECT pmaccel_fold_live_view('totals')", CHURN):
        db.execute(statement)
        await_replay(db, replica)
        assert view.verify(replica) == view.verify(db)
        view.verify(replica, "k = 9")
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        view.fold(replica)
    db.execute("ALTER TABLE low DISABLE TRIGGER ALL; DELETE FROM low")
    await_replay(db, replica)
    view.verify_stale(replica, "disabled")
    promote(replica)
    replica.execute(f"ALTER TABLE low ENABLE TRIGGER ALL; {CHURN}")
    view.await_folded(replica)
    view.verify(replica)


def test_both_ends_of_logical_replication(make_cluster):
    cluster, db = start_server(make_cluster, {"wal_level": "logical"})
    cluster.create_database("replica")
    replica = cluster.connect("replica")
    view = create_totals(db)
    create_totals(replica, partitioned=True)
    halves = View("halves", "SELECT v / 2, sum(1 / (v - 195)) FROM t GROUP BY 1").create(replica)
    replica.execute("DELETE FROM t; ALTER TABLE t ADD PRIMARY KEY (v)")
    db.execute("ALTER TABLE t ADD PRIMARY KEY (v); CREATE PUBLICATION everything FOR ALL TABLES")
    db.execute("SELECT pg_create_logical_replication_slot('everything', 'pgoutput')")
    address = psycopg.sql.quote(cluster.conninfo())
    replica.execute(f"""CREATE SUBSCRIPTION everything CONNECTION {address}
        PUBLICATION everything WITH (create_slot = false)""")
    state = "SELECT srsubstate = 'r' FROM pg_subscription_rel"
    wait_until(lambda: scalar(replica, state), "the first copy")
    for statement in ("SELECT", CHURN, "UPDATE t SET v = -v WHERE v > 150", "TRUNCATE t", CHURN):
        db.execute(statement)
        view.fold(db)
        wait_until(lambda: view.compare(replica) == view.verify(db), "the replica to catch up")
        if "TRUNCATE" in statement:
            view.fold(replica)
        view.verify(replica)
        halves.compare(replica)


def dump(cluster, database, *options):
    path = cluster.directory / f"{database}.dump"
    cluster.run("pg_dump", "--no-sync", "-f", path, *options, database)
    return path


@pytest.mark.parametrize("way", ["plain", "parallel"])
def test_a_restored_view_comes_back_to_life(db, shared_cluster, database, way):
    owner, copy = f"{database}_owner", f"{database}_copy"
    view = create_totals(db, partitioned=True)
    db.execute(f"{CHURN}; CREATE ROLE {owner}")
    db.execute(f"ALTER TABLE t OWNER TO {owner}; ALTER VIEW totals OWNER TO {owner}")
    db.execute(f"CREATE DATABASE {copy} TEMPLATE template0 STRATEGY file_copy")
    if way == "plain":
        script = dump(shared_cluster, database)
        shared_cluster.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", copy, "-f", script)
    else:
        archive = dump(shared_cluster, database, "-Fc")
        for options in ([], ["--clean"]):
            shared_cluster.run(
                "pg_restore", "-j3", "--exit-on-error", *options, "-d", copy, archive
            )
    with shared_cluster.connect(copy) as restored:
        assert view.compare(restored) == view.verify(db)
        view.await_folded(restored)
        restored.execute(f"{CHURN}; DELETE FROM high WHERE k = 1")
        view.verify(restored)
        assert catalog_size(restored)[:4] == catalog_size(db)[:4]
        restored.execute("DROP VIEW totals")
        assert scalar(restored, "SELECT count(*) FROM pg_matviews") == 0
    db.execute(f"DROP DATABASE {copy} WITH (FORCE)")


@pytest.mark.parametrize("options", [[], ["--disable-triggers"]])
def test_a_restore_of_only_the_data_counts_each_row_once(db, shared_cluster, database, options):
    stop_folder(db)
    db.execute(f"CREATE TABLE t (k, v) AS {ROWS(1, 50)}")
    view = View("totals", TOTALS).create(db)
    db.execute(CHURN)
    archive = dump(shared_cluster, database, "-Fc")
    shared_cluster.run("pg_restore", "--data-only", "-e", *options, "-d", database, archive)
    assert scalar(db, "SELECT sum(count) FROM totals") == 2 * 140
    assert (view.reason(db) is not None) == bool(options)
    view.fold(db)
    view.verify(db)
