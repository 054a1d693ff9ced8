"""Who may do what, who can read a pool, and whose code runs with whose rights."""

import itertools
import os
import stat

import pytest
from live_support import TOTALS, View, catalog_size, create_totals, stop_folder
from pool_files import POOL_DIRECTORY
from postgis_support import create_postgis, search_places
from psycopg import errors
from servers import (
    NO_WORKERS,
    await_rebuilds,
    new_server,
    restart_without_logs,
    start_again,
    start_server,
)
from subjects import METHODS, SUBJECTS, create_tables, expect_opened_by, scalar, tables_of

CALLS = ["pmaccel_check({})", "pmaccel_ensure_ready({})", "pmaccel_knn({}, '{{0}}', 1)"]
LIVE_CALLS = ["pmaccel_fold_live_view({})", "pmaccel_drop_live_view({})"]
VECTORS = "TABLE t (v real[]); CREATE INDEX t_v ON t USING sstree (v)"

role_numbers = itertools.count(1)


@pytest.fixture
def login(db, connect):
    """Makes a role that may create tables and nothing more, and connects as it."""

    def log_in():
        role = f"ordinary_{next(role_numbers)}"
        db.execute(f"CREATE ROLE {role} LOGIN; GRANT CREATE ON SCHEMA public TO {role}")
        return connect(user=role)

    return log_in


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


# Functions and indexes


def test_only_a_superuser_installs_or_adds_classes(db, database, login):
    user = login()
    db.execute(f"ALTER DATABASE {database} OWNER TO {user.info.user}; CREATE EXTENSION cube")
    for statement, message in [
        ("SELECT pmaccel_add_operator_classes()", "for function"),
        ("SELECT pmaccel_copy_operator_family(0, 'cceh')", "for function"),
        ("CREATE EXTENSION pmaccel_cube", "to create extension"),
    ]:
        with pytest.raises(errors.InsufficientPrivilege, match=message):
            user.execute(statement)
    db.execute("DROP EXTENSION pmaccel")
    with pytest.raises(errors.InsufficientPrivilege, match="to create extension"):
        user.execute("CREATE EXTENSION pmaccel")


def test_an_ordinary_owner_needs_nothing_more(login):
    owner = login()
    tables = create_tables(owner, METHODS, rows=200)
    for table in tables:
        table.run(owner, "REVOKE SELECT ON {table} FROM CURRENT_USER")
        table.ensure_ready(owner)
        table.run(owner, "GRANT SELECT ON {table} TO CURRENT_USER")
        table.run(owner, "REINDEX INDEX {index}")
        table.run(owner, "VACUUM {table}")
    expect_opened_by(owner, tables, "build")


def test_an_ordinary_owner_can_index_for_postgis_but_not_install_for_it(db, database, login):
    owner = login()
    create_postgis(db)
    search_places(owner)
    owner.execute("SELECT pmaccel_check('places_k')")
    db.execute(f"""ALTER DATABASE {database} OWNER TO {owner.info.user};
        DROP EXTENSION pmaccel_postgis CASCADE""")
    with pytest.raises(errors.InsufficientPrivilege, match="to create extension"):
        owner.execute("CREATE EXTENSION pmaccel_postgis")


def test_no_right_opens_the_states_of_a_live_view(db, login):
    owner, reader = login(), login()
    view = create_totals(owner)
    db.execute(f"GRANT pg_read_all_data, pg_write_all_data TO {reader.info.user}")
    reader.execute("INSERT INTO t VALUES (1, 1)")
    view.verify(reader)
    for states in ("totals_pmaccel_folded", "totals_pmaccel_unfolded"):
        db.execute(f"ANALYZE {states}")
        for user, statement in itertools.product(
            (owner, reader), (f"TABLE {states}", f"DELETE FROM {states}")
        ):
            with pytest.raises((errors.ObjectNotInPrerequisiteState, errors.WrongObjectType)):
                user.execute(statement)
    assert scalar(db, "SELECT count(*) FROM pg_stats WHERE tablename LIKE 'totals%'") == 0


def test_dropping_the_extension_leaves_an_ordinary_view(db, login):
    stop_folder(db)
    owner = login()
    owner.execute("CREATE TABLE t (k, v) AS VALUES (1, 1), (1, 2)")
    owner.execute(f"CREATE VIEW totals AS {TOTALS}")
    db.execute("DROP EXTENSION pmaccel")
    before = catalog_size(db)
    db.execute("DROP VIEW totals; CREATE EXTENSION pmaccel")
    view = View("totals", TOTALS).create(owner)
    view.verify(owner)
    db.execute("DROP EXTENSION pmaccel CASCADE")
    assert catalog_size(db) == before
    owner.execute("DELETE FROM t WHERE v = 2")
    assert view.compare(owner) == ["(1,1,1,1,1)"]


def test_a_refusal_comes_before_any_wait_for_a_lock(db, login):
    user = login()
    user.execute("SET lock_timeout = '10s'")
    db.execute(f"CREATE {VECTORS}")
    View("live", "SELECT count(*) FROM t").create(db)
    with db.transaction():
        db.execute("LOCK TABLE live; REINDEX INDEX t_v")
        for statement in [
            *(f"SELECT {call}".format("'live'") for call in LIVE_CALLS),
            "SELECT pmaccel_check('t_v')",
            "SELECT pmaccel_ensure_ready('t_v')",
            "ALTER INDEX t_v SET (dimensions = 2)",
        ]:
            with pytest.raises(errors.InsufficientPrivilege):
                user.execute(statement)
        assert scalar(user, "SELECT state FROM pmaccel_indexes WHERE method = 'sstree'") == "locked"


def test_rights_on_a_partitioned_table_cover_its_partitions_only_through_it(db, login):
    owner = login()
    owner.execute("""CREATE TABLE whole (k int) PARTITION BY LIST (k);
        CREATE INDEX whole_k ON whole USING b3tree (k)""")
    db.execute("CREATE TABLE part PARTITION OF whole DEFAULT")
    for function in ["pmaccel_check", "pmaccel_ensure_ready"]:
        owner.execute(f"SELECT {function}('whole_k')")
        with pytest.raises(errors.InsufficientPrivilege):
            owner.execute(f"SELECT {function}('part_k_idx')")


def test_null_is_not_taken_for_success(db, login):
    db.execute(f"CREATE {VECTORS}")
    for call, name in [
        *((call.format("to_regclass('misspelt')"), "the index") for call in CALLS),
        ("pmaccel_knn('t_v', '{0}', NULL)", "k"),
        ("pmaccel_knn('t_v', '{0}', 1, NULL)", "the metric"),
    ]:
        with pytest.raises(errors.NullValueNotAllowed, match=f"^{name} must not be NULL"):
            db.execute(f"SELECT {call}")
    for call in [*LIVE_CALLS, "pmaccel_create_live_view('v', {})"]:
        with pytest.raises(errors.NullValueNotAllowed):
            db.execute(f"SELECT {call.format('NULL')}")
    with pytest.raises(errors.InsufficientPrivilege):
        login().execute("SELECT pmaccel_knn('t_v', NULL, 1)")


def test_other_kinds_of_relation(db):
    db.execute("CREATE TABLE t (id serial PRIMARY KEY); CREATE TYPE pair AS (a int, b int)")
    for name in ["t", "t_pkey", "t_id_seq", "pair", "pmaccel_indexes"]:
        for call in CALLS + LIVE_CALLS:
            with pytest.raises(errors.WrongObjectType, match=f'"{name}" is not a.* (index|view)'):
                db.execute("SELECT " + call.format(f"'{name}'"))
        assert scalar(db, f"SELECT pmaccel_index_status('{name}') IS NULL")
    assert scalar(db, "SELECT pmaccel_index_status(0) IS NULL")


def test_the_temporary_index_of_another_session(db, connect):
    other = connect()
    other.execute(f"CREATE TEMPORARY {VECTORS}")
    index = scalar(other, "SELECT 't_v'::regclass::oid")
    for call in CALLS:
        with pytest.raises(errors.FeatureNotSupported, match="indexes of other sessions"):
            db.execute(f"SELECT {call.format(index)}")
        other.execute(f"SELECT {call.format(index)}")
    states = db.execute("SELECT state, pool_path FROM pmaccel_indexes")
    assert states.fetchall() == [("other session", None)]


@pytest.mark.parametrize("method", ["b3tree", "cceh", "wbtree"])
def test_an_error_shows_a_key_only_to_those_who_may_read_it(db, login, method):
    def detail(user, statement):
        with pytest.raises(errors.IntegrityError) as raised:
            user.execute(statement)
        return str(raised.value)

    owner, clerk = login(), login()
    owner.execute(f"""CREATE TABLE t (k text, n int); CREATE UNIQUE INDEX ON t USING {method} (k);
        INSERT INTO t VALUES ('secret', 12345), ('other', 12345);
        GRANT SELECT (n), UPDATE ON t TO PUBLIC""")
    update, build = "UPDATE t SET k = 'secret'", f"CREATE UNIQUE INDEX ON t USING {method} (n)"
    assert "secret" not in detail(clerk, update)
    owner.execute("GRANT SELECT ON t TO PUBLIC")
    assert "secret" in detail(clerk, update)
    assert "12345" in detail(owner, build)
    owner.execute("""ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY others ON t USING (k = 'other') WITH CHECK (true)""")
    assert "secret" not in detail(clerk, update)
    assert "12345" not in detail(owner, build)


# Whose code runs


def test_an_index_is_computed_as_its_owner_and_leaves_the_session_alone(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    db.execute("""CREATE ROLE owner; GRANT CREATE ON SCHEMA public TO owner; SET ROLE owner;
        CREATE FUNCTION witness(bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            RAISE NOTICE '%', current_user;
            PERFORM set_config('application_name', 'changed', false);
            RETURN true;
        END $$""")
    tables = create_tables(db, METHODS, rows=20, predicate="witness(n)")
    db = restart_without_logs(cluster, db, [table.index for table in tables])
    users = set()
    db.add_notice_handler(lambda notice: users.add(notice.message_primary))
    for table in tables:
        table.ensure_ready(db)
        assert table.status(db, "opened_by") == "rebuild"
        table.run(db, "SELECT pmaccel_check('{index}')")
    assert users == {"owner"}
    session = db.execute("SELECT current_user, current_setting('application_name')")
    assert session.fetchone() == ("postgres", "")

    db.execute("""CREATE OR REPLACE FUNCTION witness(bigint) RETURNS boolean IMMUTABLE
        LANGUAGE plpgsql AS $$BEGIN RETURN set_config('role', 'postgres', false) <> ''; END$$""")
    with pytest.raises(errors.InsufficientPrivilege, match="security"):
        tables[0].run(db, "SELECT pmaccel_check('{index}')")


def test_a_worker_does_not_follow_the_search_path_of_the_database(make_cluster):
    cluster, db = start_server(make_cluster)
    db.execute("""CREATE FUNCTION wanted(bigint) RETURNS boolean IMMUTABLE
        LANGUAGE plpgsql AS 'BEGIN RETURN abs($1) > 0; END'""")
    tables = create_tables(db, METHODS[:1], predicate="wanted(n)")
    db.execute("""CREATE SCHEMA own;
        CREATE FUNCTION own.abs(bigint) RETURNS bigint IMMUTABLE RETURN 0;
        ALTER DATABASE postgres SET search_path = own, pg_catalog, public""")
    restart_without_logs(cluster, db, [tables[0].index])
    await_rebuilds(cluster, tables, "release 1.0")
    expect_opened_by(cluster.connect(options="-c search_path=public"), tables, "rebuild")


# Settings and paths


def test_who_changes_which_setting(db):
    contexts = db.execute("""
        SELECT context, array_agg(substr(name, 9) ORDER BY name COLLATE "C") FROM pg_settings
        WHERE name LIKE 'pmaccel.%' GROUP BY context""")
    assert dict(contexts.fetchall()) == {
        "postmaster": ["gpu_library", "pool_directory"],
        "sighup": ["clean_after", "gpu_memory", "gpu_timeout", "scrub_interval"],
        "superuser": ["always_flush", "fold_interval"],
        "user": [
            "batch_join",
            "cbt",
            "gpu_min_work",
            "knn_device",
            "knn_recall",
            "knn_simd",
            "knn_traversal",
        ],
    }


def test_paths_are_for_those_who_may_read_all_settings(make_cluster):
    library = "no_such_library.so"
    cluster, db = start_server(make_cluster, NO_WORKERS | {"pmaccel.gpu_library": library})
    db.execute(f"""CREATE {VECTORS}; INSERT INTO t VALUES ('{{1}}'); GRANT SELECT ON t TO PUBLIC;
        CREATE INDEX lost ON t USING b3tree (v); CREATE ROLE reader LOGIN""")
    os.unlink(scalar(db, "SELECT pool_path FROM pmaccel_index_status('lost')"))
    reader = cluster.connect(user="reader", options="-c pmaccel.knn_device=gpu")

    def visible():
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="no GPU") as raised:
            reader.execute("SELECT pmaccel_knn('t_v', '{0}', 1)")
        views = reader.execute("""SELECT i.pool_path, i.detail, g.detail,
                (SELECT setting FROM pg_settings WHERE name = 'pmaccel.pool_directory'),
                (SELECT setting FROM pg_settings WHERE name = 'pmaccel.gpu_library')
            FROM pmaccel_indexes i, pmaccel_gpu g WHERE i.state = 'needs rebuild'""")
        return [*views.fetchone(), raised.value.diag.message_detail]

    assert not any(visible())
    assert f'could not access device library "{library}"' in cluster.log()
    db.execute("GRANT pg_read_all_settings TO reader")
    assert all(visible())


def test_pools_are_private_where_the_data_directory_is_not(make_cluster):
    cluster = new_server(make_cluster)
    cluster.datadir.chmod(0o750)
    pools = cluster.datadir / POOL_DIRECTORY
    pools.rmdir()
    db = start_again(cluster)
    assert scalar(db, "SHOW data_directory_mode") == "0750"
    create_tables(db, SUBJECTS, rows=20)
    assert mode_of(pools) == 0o700
    assert [mode_of(path) for path in pools.iterdir()] == [0o600] * len(SUBJECTS)


def test_a_pool_directory_is_closed_to_others(make_cluster):
    cluster = new_server(make_cluster)
    pools = cluster.make_directory("pools")
    pools.chmod(0o777)
    cluster.configure({"pmaccel.pool_directory": pools})
    cluster.start()
    assert mode_of(pools) == 0o700


def test_a_pool_directory_of_another_user_is_refused(make_cluster):
    if os.geteuid() != 0:
        pytest.skip("only root can make a directory that is not the server's")
    cluster = new_server(make_cluster)
    pools = cluster.directory / "pools"
    pools.mkdir()
    pools.chmod(0o777)
    db = start_again(cluster, {"pmaccel.pool_directory": pools})
    [table] = tables_of(METHODS[:1])
    table.create(db, indexed=False)
    with pytest.raises(errors.InsufficientPrivilege, match="pool directory") as raised:
        table.run(db, "{create_index}")
    assert "owns" in raised.value.diag.message_hint
    assert (mode_of(pools), list(pools.iterdir())) == (0o777, [])
