"""Every command that makes, moves or removes an index, committed and rolled back."""

import contextlib
import dataclasses

import psycopg
import pytest
from pool_files import (
    POOL_DIRECTORY,
    await_no_stray_files,
    files_of_database,
    pool_path,
    stray_files,
)
from seeds import seeded_random
from servers import (
    CLOSE_GATE,
    GATE,
    GATE_FUNCTION,
    OPEN_GATE,
    await_rebuilds,
    await_waiter,
    crash,
    create_gated,
    in_background,
    start_server,
)
from subjects import (
    METHODS,
    SUBJECTS,
    Table,
    churn,
    create_tables,
    expect_opened_by,
    scalar,
    tables_of,
)
from traffic import Traffic, write

from harness import wait_until

ROWS = 300
COMMANDS = {
    "recreate": "DROP INDEX {index}; {create_index}",
    "reindex": "REINDEX TABLE {table}",
    "truncate": "TRUNCATE {table}",
    "truncate twice": "TRUNCATE {table}; {insert}; TRUNCATE {table}",
    "cluster": "CREATE INDEX b ON {table} (n DESC); CLUSTER {table} USING b; DROP INDEX b",
    "rewriting alter type": "ALTER TABLE {table} ALTER k TYPE {type} USING {new_key}",
    "reusing alter type": "ALTER TABLE {table} ALTER k TYPE {type}",
    "unlogged": "ALTER TABLE {table} SET UNLOGGED",
    "logged again": "ALTER TABLE {table} SET UNLOGGED; {insert}; ALTER TABLE {table} SET LOGGED",
    "move index": "ALTER INDEX {index} SET TABLESPACE elsewhere",
    "move table": "ALTER TABLE {table} SET TABLESPACE elsewhere",
    "move all": "ALTER TABLE ALL IN TABLESPACE pg_default SET TABLESPACE elsewhere",
    "move and rewrite": "ALTER TABLE {table} SET TABLESPACE elsewhere, SET UNLOGGED",
}
# What comes before a command and after it.
ENDINGS = {
    "rollback": ("BEGIN", "ROLLBACK"),
    "savepoint": ("BEGIN; SAVEPOINT s", "ROLLBACK TO s; COMMIT"),
    "released": ("BEGIN; SAVEPOINT s", "RELEASE s; ROLLBACK"),
    "commit": ("BEGIN; SAVEPOINT s", "RELEASE s; COMMIT"),
}


@pytest.fixture(scope="module")
def elsewhere(shared_cluster):
    with shared_cluster.connect() as db:
        if not scalar(db, "SELECT count(*) FROM pg_tablespace WHERE spcname = 'elsewhere'"):
            location = shared_cluster.make_directory("elsewhere")
            db.execute(f"CREATE TABLESPACE elsewhere LOCATION '{location}'")


def run_command(db, table, command):
    insert = table.insertion(-10, -1)
    table.run(
        db,
        COMMANDS[command],
        insert=insert,
        type=table.subject.type,
        new_key=table.key("n + 1000000"),
    )


def go_through_endings(db, table, command, onlooker):
    for before, after in ENDINGS.values():
        db.execute(before)
        run_command(db, table, command)
        table.churn(db)
        table.compare(db)
        db.execute(after)
        table.verify(onlooker)


@pytest.mark.usefixtures("elsewhere")
@pytest.mark.parametrize("command", COMMANDS)
def test_command(db, connect, shared_cluster, command):
    onlooker = connect()
    for table in create_tables(db, rows=ROWS):
        table.compare(onlooker)
        go_through_endings(db, table, command, onlooker)
    assert not stray_files(shared_cluster, db)


@pytest.mark.usefixtures("elsewhere")
def test_commands_on_temporary_tables(db, shared_cluster):
    paths = set()
    for command in ["recreate", "truncate twice", "reusing alter type", "move index", "move table"]:
        for table in create_tables(db, METHODS, ROWS, kind="TEMPORARY"):
            paths.add(pool_path(db, table))
            go_through_endings(db, table, command, db)
            paths.add(pool_path(db, table))
            table.run(db, "VACUUM {table}")
            table.verify(db)
            table.run(db, "DROP TABLE {table}")
    assert not [path for path in paths if path.exists()]
    assert not stray_files(shared_cluster, db)


def test_a_temporary_index_ends_with_its_transaction_or_session(db, connect):
    session = connect()
    tables = tables_of(METHODS)
    for table in tables:
        table.run(
            session, "CREATE TEMP TABLE {table} {columns} ON COMMIT DELETE ROWS; {create_index}"
        )
    for _ in range(2):
        with session.transaction():
            churn(session, tables)
            expect_opened_by(session, tables, "build")
        for table in tables:
            table.verify(session)
    assert set(db.execute("SELECT state FROM pmaccel_indexes")) == {("other session",)}
    session.execute("BEGIN")
    paths = [pool_path(session, table) for table in tables]
    assert all(path.exists() for path in paths)
    session.close()
    wait_until(lambda: not any(path.exists() for path in paths), "temporary pools to go")


def test_emptying_a_table_at_commit_runs_no_predicate(db):
    # bit_length() is an SQL function, and there is no snapshot to run it under at commit.
    for table in tables_of(METHODS, predicate="n > bit_length('')"):
        table.run(db, "CREATE TEMP TABLE {table} {columns} ON COMMIT DELETE ROWS")
        table.run(db, "{create_index}")
        with db.transaction():
            table.churn(db)
            table.verify(db)
        assert scalar(db, f"SELECT count(*) FROM {table.name}") == 0


def test_a_hundred_rolled_back_builds_leave_no_file(db, shared_cluster):
    for table in tables_of(METHODS):
        table.create(db, ROWS, indexed=False)
        for _ in range(100):
            with db.transaction(force_rollback=True):
                table.run(db, "{create_index}")
                path = pool_path(db, table)
                assert path.exists()
            assert not path.exists()
    assert not stray_files(shared_cluster, db)


def test_a_failed_build_leaves_no_file(db, shared_cluster):
    for table in tables_of(METHODS, predicate=f"1 / (n - {ROWS}) < 2"):
        table.create(db, ROWS, indexed=False)
        for statement in ["{create_index}", "{concurrently}"]:
            with pytest.raises(psycopg.errors.DivisionByZero):
                table.run(db, statement)
        assert table.status(db, "state") == "invalid"
        assert not pool_path(db, table).exists()
        assert not stray_files(shared_cluster, db)
        table.run(db, f"DELETE FROM {{table}} WHERE n = {ROWS}")
        table.run(db, "VACUUM {table}")
        wait_until(lambda table=table: reindexes(db, table), "the deleted row to be dead to all")
        table.verify(db)


def reindexes(db, table):
    with contextlib.suppress(psycopg.errors.DivisionByZero):
        return table.run(db, "REINDEX INDEX {index}") is not None
    return False


def test_commands_outside_transactions_beside_writers(db, connect, shared_cluster):
    tables = create_tables(db, rows=ROWS)
    commands = ["REINDEX INDEX CONCURRENTLY {index}", "VACUUM FULL {table}"]
    for table in tables:
        # While there is no unique index, the writers could add duplicates.
        recreate = (
            [] if table.subject.unique else ["DROP INDEX CONCURRENTLY {index}", "{concurrently}"]
        )
        with Traffic(connect, seeded_random(), [table], [write]) as traffic:
            for command in commands + recreate:
                traffic.await_actions(3)
                table.run(db, command)
                if not command.startswith("DROP"):
                    table.compare(db)
    expect_opened_by(db, tables, "build")
    assert not stray_files(shared_cluster, db)


def test_a_rebuild_hides_no_duplicate_from_a_concurrent_build(db, connect):
    db.execute(GATE_FUNCTION)
    for table in tables_of([subject for subject in SUBJECTS if subject.unique], predicate=GATE):
        table.create(db, indexed=False)
        db.execute(CLOSE_GATE)
        build = in_background(table.run, connect(), "{concurrently}")
        await_waiter(db, "advisory")
        writer = connect()
        with writer.transaction():
            table.insert(writer, 1, 1)
            db.execute(OPEN_GATE)
            await_waiter(db, "virtualxid")
            pool_path(db, table).unlink()
            table.insert(connect(), 2001, 2001)
        assert isinstance(build.exception(), psycopg.errors.UniqueViolation)


def test_partial_and_expression_indexes(db):
    db.execute(
        """CREATE FUNCTION same(anyelement) RETURNS anyelement IMMUTABLE
        LANGUAGE plpgsql AS 'BEGIN RETURN $1; END'"""
    )
    tables = create_tables(db, prefix="partial", predicate="n % 3 = 1")
    tables += create_tables(db, prefix="expression", expression="same(k)")
    expect_opened_by(db, tables, "build")
    for table in tables:
        pool_path(db, table).unlink()
        table.ensure_ready(db)
    expect_opened_by(db, tables, "rebuild")


def test_partitioned_tables(db, shared_cluster):
    for parent in tables_of(METHODS):
        parent.run(db, "CREATE TABLE {table} {columns} PARTITION BY RANGE (n); {create_index}")
        low, high = (dataclasses.replace(parent, name=f"{parent.name}_{end}") for end in "ab")
        low.create(db, ROWS)
        high.create(db, 0)
        attach = f"ALTER TABLE {parent.name} ATTACH PARTITION {{table}} FOR VALUES FROM"
        low.run(db, f"{attach} (MINVALUE) TO (400)")
        high.run(db, f"{attach} (400) TO (MAXVALUE)")
        db.execute(parent.rekeying("n % 2 = 0", 1000))
        for command in ["REINDEX INDEX {index}", "REINDEX TABLE CONCURRENTLY {table}"]:
            parent.run(db, command)
            parent.churn(db)
            parent.run(db, "SELECT pmaccel_check('{index}')")
            low.compare(db)
            high.compare(db)
        pool_path(db, high).unlink()
        parent.ensure_ready(db)
        assert [part.status(db, "opened_by") for part in (low, high)] == ["build", "rebuild"]
        parent.run(db, f"ALTER TABLE {{table}} DETACH PARTITION {low.name}; DROP TABLE {{table}}")
        low.verify(db)
    assert not stray_files(shared_cluster, db)


def test_materialized_views(db, shared_cluster):
    for table in create_tables(db, rows=ROWS):
        view = Table(table.subject, f"{table.name}_view")
        view.run(db, f"CREATE MATERIALIZED VIEW {{table}} AS TABLE {table.name}; {{create_index}}")
        view.run(db, "CREATE UNIQUE INDEX ON {table} (n)")
        for refresh in ["", "CONCURRENTLY"]:
            for before, after in [ENDINGS["savepoint"], ENDINGS["commit"]]:
                table.churn(db)
                db.execute(before)
                view.run(db, f"REFRESH MATERIALIZED VIEW {refresh} {{table}}")
                view.compare(db)
                db.execute(after)
                view.verify(db)
    assert not stray_files(shared_cluster, db)


def test_prepared_transactions(make_cluster):
    cluster, db = start_server(make_cluster, {"max_prepared_transactions": 10})
    verdicts = ["COMMIT", "ROLLBACK"]
    written, reindexed = {}, {}
    for verdict in verdicts:
        written[verdict] = create_tables(db, prefix=f"written_{verdict.lower()}")
        reindexed[verdict] = create_tables(db, METHODS, prefix=f"reindexed_{verdict.lower()}")
        db.execute("BEGIN")
        for table in reindexed[verdict]:
            table.run(db, "REINDEX INDEX {index}")
        churn(db, written[verdict] + reindexed[verdict])
        db.execute(f"PREPARE TRANSACTION '{verdict}'")

    # One is rebuilt while its rows are undecided, and the others are recovered.
    lost = [written[verdict].pop() for verdict in verdicts]
    for table in lost:
        pool_path(db, table).unlink()
    db = crash(cluster)
    for table in lost:
        table.await_ready(db)
    for verdict in verdicts:
        assert reindexed[verdict][0].status(db, "state") == "locked"
        db.execute(f"{verdict} PREPARED '{verdict}'")
        expect_opened_by(db, written[verdict] + reindexed[verdict], "recovery")
    expect_opened_by(db, lost, "rebuild")
    await_no_stray_files(cluster, db)


def test_databases_are_cloned_moved_and_dropped(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    db.close()
    admin = cluster.connect("template1")
    admin.execute(f"CREATE TABLESPACE elsewhere LOCATION '{cluster.make_directory('elsewhere')}'")
    steps = [
        ("by_wal", "CREATE DATABASE by_wal TEMPLATE postgres STRATEGY wal_log"),
        ("by_file", "CREATE DATABASE by_file TEMPLATE postgres STRATEGY file_copy"),
        ("by_wal", "ALTER DATABASE by_wal SET TABLESPACE elsewhere"),
    ]
    cluster.configure({"pmaccel.clean_after": 2})
    for name, command in steps:
        since = len(cluster.log())
        admin.execute(command)
        await_rebuilds(cluster, tables, "the pool file is missing", since)
        with cluster.connect(name) as clone:
            expect_opened_by(clone, tables, "rebuild")
    for name in ["by_wal", "by_file"]:
        oid = scalar(admin, "SELECT oid FROM pg_database WHERE datname = %s", [name])
        assert files_of_database(cluster, oid)
        admin.execute(f"DROP DATABASE {name}")
        wait_until(lambda oid=oid: not files_of_database(cluster, oid), "its pools to go")
    expect_opened_by(cluster.connect(), tables, "build")


def test_a_worker_gets_out_of_the_way_of_drop_database(make_cluster):
    cluster, admin = start_server(make_cluster)
    cluster.create_database("doomed")
    with cluster.connect("doomed") as db:
        db.execute(GATE_FUNCTION)
        table = create_gated(db, rows=10)
        db.execute("""CREATE OR REPLACE FUNCTION gate(n bigint) RETURNS boolean IMMUTABLE
            LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1000); RETURN true; END'""")
        pool_path(db, table).unlink()
        assert table.status(db, "state") == "needs rebuild"
    sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    wait_until(lambda: scalar(admin, sleepers), "the worker to be at work")
    admin.execute("DROP DATABASE doomed")
    wait_until(lambda: not list((cluster.datadir / POOL_DIRECTORY).iterdir()), "its files to go")


def test_a_worker_gets_out_of_the_way_of_a_command(db, connect, shared_cluster):
    db.execute(GATE_FUNCTION)
    # The worker looks for waiters every few thousand entries, if some milliseconds have passed.
    table = create_gated(db, rows=9000)
    db.execute(CLOSE_GATE)
    pool_path(db, table).unlink()
    assert table.status(db, "state") == "needs rebuild"
    await_waiter(db, "advisory")
    command = in_background(table.run, connect(), "ALTER TABLE {table} ADD extra int")
    await_waiter(db, "relation")
    since = len(shared_cluster.log())
    db.execute(f"SELECT pg_sleep(0.02); {OPEN_GATE}")
    command.result()
    assert f'putting off work on index "{table.index}"' in shared_cluster.log()[since:]
    table.await_ready(db)
    table.verify(db)


def test_drop_extension(db, shared_cluster):
    tables = create_tables(db, rows=ROWS)
    paths = [pool_path(db, table) for table in tables]
    with db.transaction(force_rollback=True):
        db.execute("DROP EXTENSION pmaccel CASCADE")
    expect_opened_by(db, tables, "build")
    db.execute("DROP EXTENSION pmaccel CASCADE")
    assert not [path for path in paths if path.exists()]
    churn(db, tables)
    db.execute("CREATE EXTENSION pmaccel")
    for table in tables:
        table.run(db, "{create_index}")
    expect_opened_by(db, tables, "build")
