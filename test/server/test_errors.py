"""Clear errors, and nothing lost, when the server is set up wrongly or a function is misused."""

import contextlib

import psycopg
import pytest
from pool_files import POOL_DIRECTORY, await_no_stray_files, pool_path
from psycopg import errors
from servers import (
    NO_WORKERS,
    await_rebuilds,
    new_server,
    restart_without_logs,
    start_again,
    start_server,
)
from subjects import METHODS, create_tables, expect_opened_by, scalar, tables_of


@contextlib.contextmanager
def fails(kind, message, hint=""):
    with pytest.raises(kind, match=message) as raised:
        yield
    assert hint in (raised.value.diag.message_hint or "")


def test_without_the_library_preloaded(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    dropped = create_tables(db, METHODS, prefix="dropped")
    db = start_again(cluster, {"shared_preload_libraries": ""})
    db.execute("SET enable_seqscan = off; SET jit = off")
    for table in tables:
        for statement in [
            table.insertion(2001, 2001),
            next(table.queries()),
            "REINDEX INDEX {index}",
            "TRUNCATE {table}",
            "SELECT pmaccel_check('{index}')",
            "SELECT pmaccel_ensure_ready('{index}')",
            "TABLE pmaccel_indexes",
        ]:
            with fails(
                errors.ObjectNotInPrerequisiteState,
                "pmaccel must be loaded via shared_preload_libraries",
                "Add pmaccel to shared_preload_libraries",
            ):
                table.run(db, statement)
        assert scalar(db, f"SELECT count(note) FROM {table.name}") == 1000
    for table in dropped:
        table.run(db, "DROP INDEX {index}")

    db = start_again(cluster, {"shared_preload_libraries": "pmaccel"})
    expect_opened_by(db, tables, "recovery")
    await_no_stray_files(cluster, db)


def test_a_pool_directory_that_cannot_be_made(make_cluster):
    cluster = new_server(make_cluster)
    parent = cluster.make_directory("parent")
    parent.chmod(0o500)
    db = start_again(cluster, {"pmaccel.pool_directory": parent / "pools"})
    assert "WARNING:  could not use pool directory" in cluster.log()
    tables = [table.create(db, indexed=False) for table in tables_of(METHODS)]
    for table in tables:
        with fails(
            errors.InsufficientPrivilege, f'pool directory "{parent}/pools"', "pool_directory"
        ):
            table.run(db, "{create_index}")

    parent.chmod(0o700)
    for table in tables:
        table.run(db, "{create_index}")
    expect_opened_by(db, tables, "build")


def test_a_pool_directory_that_cannot_be_written(make_cluster):
    cluster, db = start_server(make_cluster)
    kept = create_tables(db, METHODS, prefix="kept")
    lost = create_tables(db, METHODS, prefix="lost")
    paths = [pool_path(db, table) for table in lost]
    cluster.stop()
    for path in paths:
        path.unlink()
    pools = cluster.datadir / POOL_DIRECTORY
    pools.chmod(0o500)
    db = start_again(cluster)
    refusal = (errors.InsufficientPrivilege, "could not create pool file", "pool_directory")
    for table in kept:
        with fails(*refusal):
            table.run(db, "REINDEX INDEX {index}")
    for table in lost:
        table.insert(db, 2001, 2001)
        with fails(*refusal):
            table.ensure_ready(db)
        assert table.status(db, "state") == "needs rebuild"
        assert scalar(db, f"SELECT count(*) FROM {table.name}") == 1001
    expect_opened_by(db, kept, "clean start")

    pools.chmod(0o700)
    expect_opened_by(db, lost, "rebuild")


def test_the_functions_refuse_what_is_no_index_of_ours(db):
    db.execute("CREATE TABLE plain (k int PRIMARY KEY)")
    for function in ["pmaccel_check", "pmaccel_ensure_ready"]:
        for name in ["plain", "plain_pkey"]:
            with fails(
                errors.WrongObjectType, f'"{name}" is not a pmaccel index', "pmaccel_indexes"
            ):
                db.execute(f"SELECT {function}('{name}')")
        with fails(errors.UndefinedObject, "does not exist"):
            db.execute(f"SELECT {function}(0)")
    assert db.execute("TABLE pmaccel_indexes").fetchall() == []


@pytest.fixture
def visitor(db, connect, database):
    """A connection under a role with no rights, which bears the database's name."""
    db.execute(f"CREATE ROLE {database} LOGIN; CREATE SCHEMA own AUTHORIZATION {database}")
    return connect(user=database)


def test_rights(db, visitor):
    for table in create_tables(db, METHODS):
        assert table.status(visitor, "state") == "ready"
        assert table.status(visitor, "pool_path") is None
        with fails(errors.InsufficientPrivilege, "permission denied"):
            table.ensure_ready(visitor)
        table.run(db, "GRANT SELECT ON {table} TO PUBLIC")
        pool_path(db, table).unlink()
        table.ensure_ready(visitor)
        with fails(errors.InsufficientPrivilege, "must be owner"):
            table.run(visitor, "SELECT pmaccel_check('{index}')")
        expect_opened_by(db, [table], "rebuild")


@pytest.mark.parametrize(
    "body",
    ["LANGUAGE plpgsql AS 'BEGIN RETURN abs($1) > 0; END'", "LANGUAGE sql AS 'SELECT abs($1) > 0'"],
    ids=["called", "inlined"],
)
def test_an_upgrade_does_not_follow_its_callers_search_path(make_cluster, body):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    db.execute(f"""CREATE FUNCTION wanted(bigint) RETURNS boolean IMMUTABLE {body};
        CREATE ROLE visitor LOGIN IN ROLE pg_read_all_data;
        CREATE SCHEMA own AUTHORIZATION visitor;
        CREATE FUNCTION own.abs(bigint) RETURNS bigint IMMUTABLE RETURN 0""")
    tables = create_tables(db, METHODS, predicate="wanted(n)")
    db = restart_without_logs(cluster, db, [table.index for table in tables])
    visitor = cluster.connect(user="visitor", options="-c search_path=own,pg_catalog,public")
    for table in tables:
        table.run(visitor, "TABLE {table}")
        table.ensure_ready(visitor)
    expect_opened_by(db, tables, "rebuild")


def test_an_index_that_cannot_be_rebuilt_holds_up_no_other(make_cluster):
    cluster, db = start_server(make_cluster)
    function = """CREATE OR REPLACE FUNCTION fickle(bigint) RETURNS boolean IMMUTABLE
        LANGUAGE plpgsql AS 'BEGIN RETURN 1 / {} = 1; END'"""
    db.execute(function.format(1))
    broken = create_tables(db, METHODS, prefix="broken", predicate="fickle(n)")
    others = create_tables(db, METHODS)
    db.execute(function.format(0))
    db = restart_without_logs(cluster, db, [table.index for table in broken + others])
    await_rebuilds(cluster, others, "release 1.0")
    expect_opened_by(db, others, "rebuild")
    with pytest.raises(psycopg.errors.DivisionByZero):
        broken[0].ensure_ready(db)
    db.execute(function.format(1))
    expect_opened_by(db, broken, "rebuild")
