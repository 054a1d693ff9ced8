"""A database with the extensions at 1.0 works with this library, and updates to a fresh install."""

from servers import offers_extension
from subjects import SUBJECTS, churn, create_tables, in_release_1, scalar

# Each catalog's rows for the members of our extensions, with names in place of OIDs. An operator
# family's operators and support functions are not members themselves.
DEFINITIONS = """
    WITH members AS (
        SELECT extname, classid, objid
        FROM pg_depend JOIN pg_extension e ON refobjid = e.oid
        WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e' AND extname LIKE 'pmaccel%')
    SELECT extname::text, pg_describe_object(classid, objid, 0), concat_ws(' | ',
        (SELECT description FROM pg_description WHERE (classoid, objoid) = (classid, objid)),
        CASE classid
        WHEN 'pg_proc'::regclass THEN
            (SELECT (pg_get_functiondef(oid), proacl)::text FROM pg_proc WHERE oid = objid)
        WHEN 'pg_class'::regclass THEN
            (SELECT (pg_get_viewdef(oid), relacl, reloptions)::text FROM pg_class WHERE oid = objid)
        WHEN 'pg_operator'::regclass THEN
            (SELECT (oprcode, oprcom::regoperator, oprnegate::regoperator, oprrest, oprjoin)::text
            FROM pg_operator WHERE oid = objid)
        WHEN 'pg_opclass'::regclass THEN
            (SELECT (opcintype::regtype, opcdefault, opckeytype::regtype)::text
            FROM pg_opclass WHERE oid = objid)
        WHEN 'pg_opfamily'::regclass THEN
            (SELECT string_agg(member, ', ' ORDER BY member) FROM (
                SELECT pg_describe_object(tableoid, oid, 0) FROM pg_amop WHERE amopfamily = objid
                UNION ALL
                SELECT pg_describe_object(tableoid, oid, 0) FROM pg_amproc
                WHERE amprocfamily = objid
            ) AS family (member))
        END)
    FROM members
    UNION ALL
    SELECT extname, 'version', extversion FROM pg_extension WHERE extname LIKE 'pmaccel%'
    ORDER BY 1, 2"""


def install(db, version=""):
    """Returns the names of our extensions that this server can have."""
    names = ["pmaccel"]
    for neighbour in ("cube", "vector"):
        if offers_extension(db, neighbour):
            db.execute(f"CREATE EXTENSION IF NOT EXISTS {neighbour}")
            names.append(f"pmaccel_{neighbour}")
    db.execute("DROP EXTENSION pmaccel CASCADE")
    for name in names:
        db.execute(f"CREATE EXTENSION {name} {version}")
    return names


def update(db, names):
    for name in names:
        db.execute(f"ALTER EXTENSION {name} UPDATE")


def test_an_updated_database_equals_a_fresh_one(db):
    install(db)
    fresh = db.execute(DEFINITIONS).fetchall()
    assert len(fresh) > 100
    names = install(db, "VERSION '1.0'")
    assert db.execute(DEFINITIONS).fetchall() != fresh
    update(db, names)
    assert db.execute(DEFINITIONS).fetchall() == fresh


def test_the_library_works_before_and_after_the_update(db):
    names = install(db, "VERSION '1.0'")
    tables = create_tables(db, in_release_1(SUBJECTS), rows=300)
    db.execute("""
        CREATE TABLE items AS SELECT ARRAY[n, 0]::real[] AS v FROM generate_series(1, 9) n;
        CREATE INDEX items_v ON items USING sstree (v);
        CREATE VIEW watching AS SELECT * FROM pmaccel_indexes""")
    for step in (lambda: churn(db, tables), lambda: update(db, names)):
        step()
        for table in tables:
            table.verify(db)
            table.ensure_ready(db)
        assert scalar(db, "SELECT count(*) FROM watching WHERE state = 'ready'") == len(tables) + 1
        assert scalar(db, "SELECT max(distance) FROM pmaccel_knn('items_v', '{{0,0}}', 3)") == 3
        assert db.execute("TABLE pmaccel_gpu").rowcount == 1
        assert db.execute("TABLE pmaccel_gpu_mirrors").rowcount == 0
        assert scalar(db, "SELECT pmaccel_add_operator_classes()") is not None
