"""The extensions' SQL scripts are safe beside other roles' objects, and describe their own."""

import pytest
from live_support import View
from postgis_support import search_places
from subjects import METHODS, create_tables, scalar

from harness.plans import require_index

MEMBERS = """
    SELECT classid, objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
    WHERE deptype = 'e' AND extname LIKE 'pmaccel%'"""

# Each would be a better match than the real object for a call that was written loosely.
LOOKALIKE_FUNCTIONS = [
    "pmaccel_index_status(oid)",
    "pmaccel_copy_operator_family(oid)",
    "pmaccel_copy_operator_family(oid, text)",
    "pmaccel_l2_distance(float8[], float8[])",
    "format(text, regnamespace)",
    "format(text, text)",
    "format(text, text, text, text, text)",
    "format(text, text, text, text, text, text)",
    "format(text, text, regnamespace, text)",
    "format(text, text[])",
    "unnest(oid[])",
    "pmaccel_live_states(oid, boolean, text)",
]
LOOKALIKE_OPERATORS = [
    ("=", "name", "text"),
    ("=", "name", "name"),
    ("=", "oid", "regproc"),
    ("<", "oid", "integer"),
    ("+", "integer", "integer"),
]


def available_bridges(db):
    """The bridges whose types this server has."""
    query = "SELECT name FROM pg_available_extensions WHERE name IN ('cube', 'postgis', 'vector')"
    return [name for (name,) in db.execute(query)]


def create_lookalikes(db, schema):
    body = "RETURNS boolean LANGUAGE plpgsql AS $$BEGIN RAISE 'a lookalike ran'; END$$"
    for signature in LOOKALIKE_FUNCTIONS:
        db.execute(f"CREATE FUNCTION {schema}.{signature} {body}")
    for symbol, left, right in LOOKALIKE_OPERATORS:
        db.execute(f"""CREATE FUNCTION {schema}.compare({left}, {right}) {body};
            CREATE OPERATOR {schema}.{symbol}
                (LEFTARG = {left}, RIGHTARG = {right}, FUNCTION = {schema}.compare)""")
    for name in ["text", "name", "oid", "point", "float4", "float8", "regclass", "record"]:
        db.execute(f"CREATE DOMAIN {schema}.{name} AS boolean")
    for name in ["pg_am", "pg_class", "pg_extension", "pg_opclass", "pg_opfamily"]:
        db.execute(f"CREATE TABLE {schema}.{name} (); CREATE TEMPORARY TABLE {name} ()")


def test_the_scripts_use_nothing_that_is_already_in_their_schema(db, connect):
    schema = '"Odd 100% name"'
    bridges = available_bridges(db)
    db.execute(f"DROP EXTENSION pmaccel; CREATE SCHEMA {schema}; CREATE EXTENSION citext")
    for name in bridges:
        db.execute(f"CREATE EXTENSION {name} SCHEMA {schema}")
    create_lookalikes(db, schema)
    for name in ["pmaccel", *(f"pmaccel_{name}" for name in bridges)]:
        db.execute(f"CREATE EXTENSION {name} SCHEMA {schema}")
    db.execute(f"SET search_path = {schema}, pg_catalog, public")
    assert scalar(db, "SELECT pmaccel_add_operator_classes('citext')") > 0

    db = connect(options="-c enable_seqscan=off")
    db.execute("""CREATE TABLE t (v real[]); CREATE INDEX t_v ON t USING sstree (v);
        INSERT INTO t VALUES ('{3,4}')""")
    states = db.execute(f"SELECT index::text, state FROM {schema}.pmaccel_indexes")
    assert states.fetchall() == [("t_v", "ready")]
    db.execute("CREATE TABLE u (k int); CREATE INDEX u_k ON u (k)")
    for (step,) in db.execute(f"SELECT unnest(statements) FROM {schema}.pmaccel_advice").fetchall():
        db.execute(step)
    assert "b3tree" in scalar(db, "SELECT pg_get_indexdef('u_k'::regclass)")
    nearest = f"SELECT v OPERATOR({schema}.<->) ARRAY[0,0]::float8[] FROM t ORDER BY 1"
    require_index(db, nearest, "t_v")
    assert scalar(db, nearest) == 5

    db.execute(f"SET search_path = public, {schema}")
    for table in create_tables(db, METHODS, rows=200):
        table.verify(db)
    assert View("live", "SELECT count(*) FROM t").create(db).verify(db) == ["(1)"]
    if "postgis" in bridges:
        search_places(db)


@pytest.fixture(scope="module")
def with_bridges(shared_cluster):
    """A connection to a database with all of our extensions that this server can take."""
    shared_cluster.create_database("bridges")
    with shared_cluster.connect("bridges") as db:
        for name in available_bridges(db):
            db.execute(f"CREATE EXTENSION pmaccel_{name} CASCADE")
        yield db
    with shared_cluster.connect() as db:
        db.execute("DROP DATABASE bridges WITH (FORCE)")


def test_the_objects_have_comments(with_bridges):
    members = with_bridges.execute(f"""
        SELECT type, identity, description
        FROM ({MEMBERS}) m CROSS JOIN pg_identify_object(classid, objid, 0) o
        LEFT JOIN pg_description d ON (d.classoid, d.objoid) = (classid, objid)
        WHERE type NOT IN ('type', 'operator family') AND o.schema IS DISTINCT FROM 'pg_catalog'
        """).fetchall()
    kinds = {"function", "operator", "view", "access method", "operator class"}
    assert {kind for kind, _, _ in members} == kinds
    assert [name for _, name, comment in members if not comment] == []


def test_the_functions_are_marked_for_what_they_do(with_bridges):
    """All others are immutable, strict and parallel safe, or the handler of a method."""
    has_postgis = "postgis" in available_bridges(with_bridges)
    estimators = ["geometry", "geography"] if has_postgis else []
    functions = with_bridges.execute(f"""
        SELECT DISTINCT proname, provolatile, proisstrict, proparallel
        FROM pg_proc JOIN ({MEMBERS}) m ON (classid, objid) = (tableoid, oid)
        WHERE prosecdef OR proleakproof OR NOT proisstrict
           OR (prorettype <> 'index_am_handler'::regtype
               AND (provolatile, proparallel) <> ('i', 's'))
        """)
    assert set(functions) == {
        ("pmaccel_add_operator_classes", "v", False, "u"),
        ("pmaccel_copy_operator_family", "v", True, "u"),
        ("pmaccel_check", "v", False, "u"),
        ("pmaccel_ensure_ready", "v", False, "u"),
        ("pmaccel_index_status", "v", True, "u"),
        ("pmaccel_log_status", "v", True, "u"),
        ("pmaccel_swap_indexes", "v", False, "u"),
        ("pmaccel_index_advice", "s", True, "u"),
        ("pmaccel_advised_class", "s", True, "u"),
        ("pmaccel_advised_as_large", "s", True, "u"),
        ("pmaccel_advised_obstacle", "s", True, "u"),
        ("pmaccel_advised_definition", "s", True, "u"),
        ("pmaccel_advised_statements", "s", True, "u"),
        ("pmaccel_create_live_view", "v", False, "u"),
        ("pmaccel_drop_live_view", "v", False, "u"),
        ("pmaccel_fold_live_view", "v", False, "u"),
        ("pmaccel_live_capture", "v", False, "u"),
        ("pmaccel_live_states", "v", False, "u"),
        ("pmaccel_live_status", "v", False, "u"),
        ("pmaccel_knn", "s", False, "u"),
        ("pmaccel_met_misfit", "v", False, "s"),
        ("pmaccel_gpu_status", "v", False, "s"),
        ("pmaccel_gpu_mirror_status", "v", False, "s"),
        *((f"pmaccel_{name}_near_sel", "s", True, "s") for name in estimators),
    }
