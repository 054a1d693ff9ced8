"""pg_upgrade, from the server that OLD_PG_CONFIG names to the one under test."""

import functools
import os

import psycopg
import pytest
from live_support import create_totals
from scans import index_nodes, plan_nodes, steer
from servers import INITDB_OPTIONS, SETTINGS, await_rebuilds, new_server, start_again
from subjects import (
    METHODS,
    SUBJECTS,
    Subject,
    answer,
    churn,
    create_tables,
    expect_opened_by,
    scalar,
)

from harness import Installation, wait_until
from harness.plans import require_index

OLD_PG_CONFIG = os.environ.get("OLD_PG_CONFIG")
pytestmark = pytest.mark.skipif(
    not OLD_PG_CONFIG, reason="needs an older server too: give scripts/test --upgrade-from 15"
)

CUBE = Subject(
    "cube",
    "fbrtree",
    "cube",
    "cube(ARRAY[{n} % 101, {n} % 37, sin({n})])",
    (
        "SELECT n FROM {table} WHERE k <@ cube_enlarge({key}, 12, 3)",
        "SELECT k <-> {key} FROM {table} WHERE k IS NOT NULL ORDER BY k <-> {key}",
    ),
    "({k} cube_ops (dimensions = 3))",
)
CITEXT = """
    CREATE EXTENSION citext;
    SELECT pmaccel_add_operator_classes('citext'), pmaccel_add_operator_classes('citext', 'cceh');
"""

# What the two ways to a database with the extension must agree on.
OUR_METHODS = "SELECT oid FROM pg_am WHERE amname = ANY (%(methods)s)"
CATALOG = {
    "classes": f"""SELECT pg_describe_object(tableoid, oid, 0), opcintype::regtype::text,
            opcdefault, pg_describe_object('pg_opfamily'::regclass, opcfamily, 0)
        FROM pg_opclass WHERE opcmethod IN ({OUR_METHODS})""",
    "operators": f"""SELECT pg_describe_object(tableoid, oid, 0), amoppurpose, amopsortfamily
        FROM pg_amop WHERE amopmethod IN ({OUR_METHODS})""",
    # Versions differ in the functions that speed up a sort, and in the names of hash functions.
    "functions": f"""SELECT pg_describe_object(f.tableoid, f.oid, 0), amprocnum,
            amproclefttype::regtype::text, amprocrighttype::regtype::text
        FROM pg_amproc JOIN pg_opfamily f ON f.oid = amprocfamily
        WHERE opfmethod IN ({OUR_METHODS}) AND amproc::text NOT LIKE '%%sortsupport'""",
    "members": """SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
        JOIN pg_extension e ON e.oid = refobjid WHERE extname = 'pmaccel' AND deptype = 'e' """,
    "privileges": """SELECT oid::regprocedure::text, proacl::text
        FROM pg_proc WHERE proname ~ '^pmaccel'
        UNION ALL SELECT relname, relacl::text FROM pg_class WHERE relname ~ '^pmaccel'""",
}


@pytest.fixture(scope="module")
def old_installation():
    return Installation.build(OLD_PG_CONFIG)


@pytest.fixture
def old(make_cluster, old_installation):
    """Not yet started."""
    return new_server(functools.partial(make_cluster, installation=old_installation))


@pytest.fixture
def new(make_cluster):
    return make_cluster(SETTINGS, initdb_options=INITDB_OPTIONS)


def pg_upgrade(old, new, settings, *options):
    """The new server has only these settings meanwhile."""
    result = new.run(
        "pg_upgrade",
        *("--old-bindir", old.installation.bindir, "--old-datadir", old.datadir),
        *("--new-bindir", new.installation.bindir, "--new-datadir", new.datadir),
        *(f"--new-options=-c {name}={value}" for name, value in settings.items()),
        "--no-sync",
        *options,
        check=False,
    )
    if result.returncode != 0:
        logs = sorted(new.datadir.glob("pg_upgrade_output.d/*/log/*.log"))
        tails = [line for log in logs for line in log.read_text().splitlines()[-20:]]
        pytest.fail("\n".join([result.stdout, result.stderr, *tails]))


def create_every_kind(cluster, db):
    db.execute("CREATE EXTENSION pmaccel_cube CASCADE")
    db.execute(f"CREATE TABLESPACE far LOCATION '{cluster.make_directory('far')}'")
    tables = create_tables(db, [*SUBJECTS, CUBE])
    tables += create_tables(db, METHODS, prefix="unlogged", kind="UNLOGGED")
    db.execute("SET default_tablespace = far")
    tables += create_tables(db, METHODS, prefix="far", predicate="n > 9")
    churn(db, tables)
    return tables


def contents(db, tables):
    return {table: answer(db, f"TABLE {table.name}") for table in tables}


@pytest.mark.parametrize(
    ("mode", "is_outside", "is_preloaded"),
    [("copy", False, True), ("copy", True, True), ("link", False, False), ("link", True, True)],
    ids=["copy", "copy-outside", "link-not-preloaded", "link-outside"],
)
def test_indexes_come_back_unasked(old, new, mode, is_outside, is_preloaded):
    """With an outside pool directory, both clusters have the same one."""
    settings = {"pmaccel.pool_directory": old.make_directory("pools")} if is_outside else {}
    db = start_again(old, settings)
    tables = create_every_kind(old, db)
    expected = contents(db, tables)
    meanwhile = settings | ({"shared_preload_libraries": "pmaccel"} if is_preloaded else {})
    if is_outside:
        pg_upgrade(old, new, meanwhile, f"--{mode}", "--check")
        assert set(db.execute("SELECT state, opened_by FROM pmaccel_indexes")) == {
            ("ready", "build")
        }
    old.stop()
    pg_upgrade(old, new, meanwhile, f"--{mode}")

    new.configure(settings)
    new.start()
    if is_outside:
        wait_until(lambda: new.log().count("pmaccel recovered") == len(tables), "recoveries")
    else:
        await_rebuilds(new, tables, "the pool")
    db = new.connect()
    assert contents(db, tables) == expected
    expect_opened_by(db, tables, "recovery" if is_outside else "rebuild")
    assert scalar(db, "SELECT count(*) FROM pmaccel_indexes") == len(tables)
    for table in tables:
        if table.subject.unique:
            with pytest.raises(psycopg.errors.UniqueViolation):
                table.run(db, "INSERT INTO {table} SELECT * FROM {table} WHERE k IS NOT NULL")
    new.stop()

    if mode == "copy":
        db = old.start().connect()
        assert contents(db, tables) == expected
        expect_opened_by(db, tables, "recovery")


@pytest.mark.parametrize("is_preloaded", [True, False])
def test_a_live_view_comes_back_to_life(old, new, is_preloaded):
    db = old.start().connect()
    view = create_totals(db, partitioned=True)
    db.execute("DELETE FROM t WHERE v > 90")
    expected = view.verify(db)
    old.stop()
    pg_upgrade(old, new, {"shared_preload_libraries": "pmaccel"} if is_preloaded else {})

    db = new.start().connect()
    assert view.compare(db) == expected
    view.await_folded(db)
    db.execute("UPDATE high SET k = 1")
    assert view.verify(db) != expected
    db.execute("DROP VIEW totals")


def assert_same_catalog(db, fresh):
    parameters = {"methods": [subject.method for subject in METHODS]}
    for name, query in CATALOG.items():
        found, expected = (set(side.execute(query, parameters)) for side in (db, fresh))
        assert found == expected != set(), name
    valid = f"SELECT bool_and(amvalidate(oid)) FROM pg_opclass WHERE opcmethod IN ({OUR_METHODS})"
    assert scalar(db, valid, parameters)


# Each column has an index of its name. The conditions cross types, or use a class of citext.
EVENTS = """
    CREATE TABLE event AS
    SELECT n AS id, n % 50 AS kind, date '2020-01-01' + n AS day, n / 4.0::float4 AS size,
           ('Tag' || n)::citext AS tag, ('Label' || n)::citext AS label,
           ('Name' || n)::citext AS name, int4send(n) AS digest, n % 9 = 0 AS done
    FROM generate_series(1, 500) n;
    CREATE UNIQUE INDEX id ON event USING b3tree (id);
    CREATE INDEX kind ON event USING cceh (kind);
    CREATE INDEX day ON event USING buckethash (day);
    CREATE INDEX size ON event USING b3tree (size);
    CREATE INDEX tag ON event USING b3tree (tag);
    CREATE UNIQUE INDEX label ON event USING cceh (label);
    CREATE INDEX name ON event USING btree (name);
    CREATE INDEX digest ON event USING cceh (digest, done);
"""
CONDITIONS = {
    "id": "id < 70::bigint AND id >= 9::smallint",
    "kind": "kind = 7::bigint",
    "day": "day > timestamp '2021-01-01 12:00'",
    "size": "size <= 2.5::float4",
    "tag": "tag = 'TAG7'",
    "label": "label = 'LABEL7'",
    "digest": "digest = int4send(18) AND done = ANY ('{t}')",
}


def test_the_upgraded_catalog_serves_as_a_fresh_one(old, new):
    """The operator classes were generated from the built-in ones of the old version."""
    start_again(old).execute(CITEXT + EVENTS)
    old.stop()
    pg_upgrade(old, new, {"shared_preload_libraries": "pmaccel"})
    new.start().create_database("fresh")
    db, fresh = new.connect(), new.connect("fresh")
    fresh.execute(CITEXT)
    assert_same_catalog(db, fresh)

    db.execute("SELECT pmaccel_ensure_ready(index) FROM pmaccel_indexes; ANALYZE event")
    for index, condition in CONDITIONS.items():
        query = f"SELECT ctid FROM event WHERE {condition}"
        steer(db, "Seq Scan")
        expected = answer(db, query)
        steer(db, "Index Scan")
        require_index(db, query, index)
        assert answer(db, query) == expected != []

    # PostgreSQL 18 sorts by the oldest family that has the operator, and pg_upgrade made them anew.
    for index in ("id", "tag", "name"):
        query = f"SELECT * FROM event ORDER BY {index}"
        assert index_nodes(db, query, index), index
        assert "Sort" not in {node["Node Type"] for node in plan_nodes(db, query)}

    for key, value in (("id", "7"), ("label", "'LABEL8'")):
        upsert = f"""INSERT INTO event ({key}) VALUES ({value})
            ON CONFLICT ({key}) DO UPDATE SET kind = -1 RETURNING id"""
        assert scalar(db, upsert) == {"id": 7, "label": 8}[key]
    if db.info.server_version >= 180000:
        db.execute(
            "CREATE TABLE note (event bigint REFERENCES event (id)); INSERT INTO note VALUES (7)"
        )
        with pytest.raises(psycopg.errors.ForeignKeyViolation):
            db.execute("INSERT INTO note VALUES (501)")
    db.execute("SELECT pmaccel_check(index) FROM pmaccel_indexes")

    db.execute("DROP EXTENSION pmaccel CASCADE; CREATE EXTENSION pmaccel")
