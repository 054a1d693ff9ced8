"""A check and an upgrade find the names that an index's functions leave unqualified."""

import psycopg
import pytest
from servers import NO_WORKERS, restart_without_logs, start_server
from subjects import METHODS, expect_opened_by, tables_of

from harness import wait_until

ROLES = """CREATE ROLE owner LOGIN; CREATE ROLE clerk LOGIN;
    GRANT CREATE ON DATABASE postgres TO owner; GRANT CREATE ON SCHEMA public TO owner, clerk"""
FUNCTIONS = """CREATE SCHEMA util; CREATE SCHEMA app; GRANT USAGE ON SCHEMA util, app TO PUBLIC;
    SET search_path = public, util, app;
    CREATE FUNCTION {inner}.is_even(n bigint) RETURNS boolean IMMUTABLE LANGUAGE sql
        AS 'SELECT n % 2 = 0';
    CREATE FUNCTION app.wanted(n bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN is_even(n) OR n > 9; END'"""
PATH = "-c search_path=public,util,app"
CHECK = "SELECT pmaccel_check('{index}')"
WANTED = "app.wanted(n)"


def create_when_empty(owner, tables):
    """From 17, only a build that evaluates nothing accepts such a function."""
    for table in tables:
        table.run(owner, "CREATE TABLE {table} {columns}; {create_index}")
        table.run(owner, "GRANT ALL ON {table} TO clerk")
        table.insert(owner, 1, 300)


def create_on_path(owner, table, path):
    table.run(owner, "CREATE TABLE {table} {columns}; GRANT ALL ON {table} TO clerk")
    with owner.transaction():
        owner.execute(f"SET LOCAL search_path = {path}")
        owner.execute(table.sql("{create_index}").replace(" ON ", " ON public.", 1))
    table.insert(owner, 1, 300)


def expect_checks(cluster, tables):
    """In a session whose own path lacks the names."""
    for table in tables:
        table.run(cluster.connect(options="-c search_path=public"), CHECK)


def expect_upgrades(cluster, tables):
    """By a role that owns nothing, or by a worker. Such an index has no recorded path."""
    restart_without_logs(cluster, cluster.connect(), [table.index for table in tables])
    clerk = cluster.connect(user="clerk", options=PATH)
    for table in tables:
        table.insert(clerk, -5, -1)
        table.ensure_ready(clerk)
    expect_opened_by(cluster.connect(options=PATH), tables, "rebuild")


def test_the_path_of_create_index_is_kept(make_cluster):
    cluster, db = start_server(make_cluster)
    db.execute(ROLES)
    owner = cluster.connect(user="owner")
    owner.execute(FUNCTIONS.format(inner="util"))
    tables = tables_of(METHODS, predicate=WANTED)
    create_when_empty(owner, tables)
    expect_checks(cluster, tables)


@pytest.mark.parametrize(
    ("user", "command"),
    [
        ("clerk", "TRUNCATE {table}"),
        ("owner", "BEGIN; TRUNCATE {table}; TRUNCATE {table}; COMMIT"),
        ("owner", "VACUUM FULL {table}"),
    ],
)
def test_the_path_outlasts_other_sessions_commands(make_cluster, user, command):
    cluster, db = start_server(make_cluster)
    db.execute(ROLES)
    owner = cluster.connect(user="owner")
    owner.execute(FUNCTIONS.format(inner="util"))
    [table] = tables_of(METHODS[:1], predicate=WANTED)
    table.run(
        owner, "CREATE TABLE {table} {columns}; {create_index}; GRANT ALL ON {table} TO clerk"
    )
    table.run(cluster.connect(user=user), command)
    table.insert(owner, 1, 300)
    expect_checks(cluster, [table])


def test_a_name_may_resolve_only_on_the_writers_path(make_cluster):
    cluster, db = start_server(make_cluster)
    db.execute(ROLES)
    owner = cluster.connect(user="owner")
    owner.execute(f"{FUNCTIONS.format(inner='util')}; RESET search_path")
    [table] = tables_of(METHODS[:1], predicate=WANTED)
    table.run(owner, "CREATE TABLE {table} {columns}; {create_index}")
    table.run(owner, "GRANT ALL ON {table} TO clerk")
    table.insert(cluster.connect(user="clerk", options=PATH), 1, 300)
    expect_upgrades(cluster, [table])

    restart_without_logs(cluster, cluster.connect(), [table.index])
    with pytest.raises(psycopg.errors.UndefinedFunction, match=f'repairing index "{table.index}"'):
        table.ensure_ready(cluster.connect(user="owner"))


def test_a_sql_function_calls_another(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    if cluster.installation.major >= 17:
        pytest.skip("CREATE INDEX refuses it")
    db.execute(f"{ROLES}; REVOKE CREATE ON SCHEMA public FROM owner, clerk")
    db.execute("""CREATE FUNCTION is_even(n bigint) RETURNS boolean IMMUTABLE LANGUAGE sql
            AS 'SELECT n % 2 = 0';
        CREATE FUNCTION wanted(n bigint) RETURNS boolean IMMUTABLE LANGUAGE sql
            AS 'SELECT is_even(n) OR n > 9'""")
    tables = tables_of(METHODS, predicate="wanted(n)")
    create_when_empty(db, tables)
    expect_upgrades(cluster, tables)


@pytest.mark.parametrize(
    ("inner", "setting"),
    [("app", ""), ("public", ""), ("util", "ALTER ROLE owner SET search_path = public, util, app")],
    ids=["the function's schema", "the default path", "the owner's path"],
)
def test_without_a_recorded_path_the_usual_schemas_are_tried(make_cluster, inner, setting):
    cluster, db = start_server(make_cluster)
    db.execute(f"{ROLES}; {setting}")
    owner = cluster.connect(user="owner")
    owner.execute(FUNCTIONS.format(inner=inner))
    tables = tables_of(METHODS[:1], predicate=WANTED)
    create_on_path(owner, tables[0], "''")
    expect_upgrades(cluster, tables)


@pytest.mark.parametrize("creators_path", ["public", "''"], ids=["recorded", "as in pg_restore"])
def test_an_operator_keeps_its_meaning(make_cluster, creators_path):
    """Without public on the path, "=" finds text's operator, and no error shows it."""
    cluster, db = start_server(make_cluster)
    db.execute("""CREATE ROLE clerk LOGIN; CREATE EXTENSION citext;
        CREATE FUNCTION wanted(n bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
            AS $$BEGIN RETURN ('A' || n)::public.citext = ('a' || n)::public.citext; END$$""")
    tables = tables_of(METHODS[:1], predicate="public.wanted(n)")
    create_on_path(db, tables[0], creators_path)
    expect_checks(cluster, tables)
    expect_upgrades(cluster, tables)


def test_another_role_cannot_choose_the_functions(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    db.execute(f"{ROLES}; CREATE SCHEMA own AUTHORIZATION clerk")
    owner = cluster.connect(user="owner")
    owner.execute(FUNCTIONS.format(inner="app"))
    [table] = tables_of(METHODS[:1], predicate=WANTED)
    create_when_empty(owner, [table])
    clerk = cluster.connect(user="clerk", options="-c search_path=own,public")
    clerk.execute("""GRANT USAGE ON SCHEMA own TO PUBLIC;
        CREATE FUNCTION own.is_even(bigint) RETURNS boolean LANGUAGE plpgsql
        AS $$BEGIN RAISE 'run as %', current_user; END$$""")
    table.run(clerk, "TRUNCATE {table}")
    table.insert(owner, 1, 300)
    expect_checks(cluster, [table])
    restart_without_logs(cluster, db, [table.index])
    table.ensure_ready(cluster.connect(user="clerk", options="-c search_path=own,public"))
    expect_opened_by(cluster.connect(options=PATH), [table], "rebuild")


def test_a_superuser_lends_no_trust_to_another_roles_function(make_cluster):
    """Autovacuum runs any owner's functions in the same way, under a superuser."""
    cluster, db = start_server(make_cluster)
    db.execute(f"{ROLES}; CREATE SCHEMA own AUTHORIZATION clerk")
    owner = cluster.connect(user="owner")
    owner.execute(FUNCTIONS.format(inner="app"))
    [table] = tables_of(METHODS[:1], predicate=WANTED)
    create_on_path(owner, table, "''")
    table.run(
        cluster.connect(user="clerk"),
        """GRANT USAGE ON SCHEMA own TO PUBLIC;
        CREATE FUNCTION own.is_even(bigint) RETURNS boolean LANGUAGE plpgsql
            AS $$BEGIN RAISE 'run as %', current_user; END$$;
        CREATE FUNCTION own.empty() RETURNS void LANGUAGE sql SECURITY DEFINER
            SET search_path = own AS 'TRUNCATE public.{table}';""",
    )
    db.execute("SELECT own.empty()")
    table.insert(owner, 1, 300)
    expect_checks(cluster, [table])


def test_the_owner_of_a_database_cannot_choose_a_superusers_functions(make_cluster):
    cluster, db = start_server(make_cluster)
    db.execute("""CREATE ROLE clerk LOGIN; ALTER DATABASE postgres OWNER TO clerk;
        CREATE FUNCTION wanted(n bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
            AS $$BEGIN RETURN lower(n::varchar) <> ''; END$$""")
    [table] = tables_of(METHODS[:1], predicate="public.wanted(n)")
    create_on_path(db, table, "''")
    cluster.connect(user="clerk").execute("""CREATE FUNCTION public.lower(varchar) RETURNS text
        LANGUAGE plpgsql AS $$BEGIN RAISE 'run as %', current_user; END$$""")
    db = restart_without_logs(cluster, db, [table.index])
    wait_until(lambda: table.status(db, "state") == "ready", "a worker's rebuild")
