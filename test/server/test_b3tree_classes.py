"""Operator classes for types and orders that were installed after the extension."""

import psycopg
import pytest
from scans import plan_nodes, steer

from harness.plans import require_index

# Integers ordered, and equal, by their magnitude.
MAGNITUDE_OPERATORS = {"|<": "<", "|<=": "<=", "|=": "=", "|>=": ">=", "|>": ">"}


def create_magnitude_class(db):
    members = []
    for strategy, (name, plain) in enumerate(MAGNITUDE_OPERATORS.items(), start=1):
        db.execute(f"""
            CREATE FUNCTION magnitude_{strategy}(a int, b int) RETURNS bool IMMUTABLE STRICT
            LANGUAGE plpgsql AS 'BEGIN RETURN abs(a) {plain} abs(b); END';
            CREATE OPERATOR {name} (LEFTARG = int, RIGHTARG = int, FUNCTION = magnitude_{strategy})
        """)
        members.append(f"OPERATOR {strategy} {name}")
    db.execute(f"""
        CREATE FUNCTION magnitude_order(a int, b int) RETURNS int IMMUTABLE STRICT
        RETURN btint4cmp(abs(a), abs(b));
        CREATE OPERATOR CLASS magnitude_ops FOR TYPE int USING btree
        AS {", ".join(members)}, FUNCTION 1 magnitude_order(int, int)
    """)


def search(db, query, index):
    steer(db, "Index Scan")
    require_index(db, query, index)
    return sorted(value for (value,) in db.execute(query))


def add_classes(db, argument=""):
    return db.execute(f"SELECT pmaccel_add_operator_classes({argument})").fetchone()[0]


def test_added_classes_survive_dump_and_restore(db, database, shared_cluster):
    db.execute("CREATE SCHEMA extras; CREATE EXTENSION citext; CREATE EXTENSION isn SCHEMA extras")
    create_magnitude_class(db)
    assert add_classes(db, "'citext'") == 2
    assert add_classes(db, "'citext'") == 0
    assert add_classes(db) > 1
    db.execute("""
        CREATE TABLE book (title citext, isbn extras.isbn13, shelf int);
        INSERT INTO book VALUES ('Emma', '978-0-14-143958-7', -1), ('Kim', '978-0-14-144237-2', 1);
        CREATE UNIQUE INDEX by_title ON book USING b3tree (title);
        CREATE INDEX by_isbn ON book USING b3tree (isbn);
        CREATE INDEX by_shelf ON book USING b3tree (shelf magnitude_ops);
        CREATE TABLE plain (shelf int);
        CREATE INDEX by_btree ON plain USING btree (shelf magnitude_ops);
    """)

    dump = shared_cluster.run("pg_dump", database).stdout
    db.execute("DROP SCHEMA public, extras CASCADE; CREATE SCHEMA public")
    assert db.execute("SELECT FROM pg_am WHERE amname = 'b3tree'").fetchall() == []
    shared_cluster.run("psql", "-X", "-v", "ON_ERROR_STOP=1", database, input=dump)

    assert add_classes(db) == 0
    assert search(db, "SELECT title FROM book WHERE title = 'EMMA'", "by_title") == ["Emma"]
    assert search(db, "SELECT shelf FROM book WHERE shelf |= 1", "by_shelf") == [-1, 1]
    across_types = "isbn OPERATOR(extras.=) '0-14-143958-0'::extras.isbn"
    assert search(db, f"SELECT title FROM book WHERE {across_types}", "by_isbn") == ["Emma"]
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.execute("INSERT INTO book VALUES ('KIM')")

    # PostgreSQL 18 would sort by the twin family if the dump had made it first.
    in_order = plan_nodes(db, "TABLE plain ORDER BY shelf USING |<")
    assert [node.get("Index Name") for node in in_order] == ["by_btree"]


def test_a_type_has_no_class_until_it_is_added(db):
    db.execute("CREATE EXTENSION ltree; CREATE TABLE node AS SELECT 'a.b'::ltree AS path")
    create_index = "CREATE INDEX by_path ON node USING b3tree (path)"
    with pytest.raises(psycopg.errors.UndefinedObject, match="no default operator class"):
        db.execute(create_index)
    assert add_classes(db, "'ltree'") == 1
    db.execute(create_index)
    assert search(db, "SELECT path FROM node WHERE path > 'a'", "by_path") == ["a.b"]


def test_the_extension_does_not_adopt_classes_that_were_there_before_it(db):
    db.execute("DROP EXTENSION pmaccel")
    create_magnitude_class(db)
    db.execute("CREATE EXTENSION pmaccel")
    assert add_classes(db, "'int'") == 1


def test_an_error_in_a_comparison_leaves_the_index_usable(db):
    create_magnitude_class(db)
    add_classes(db)
    db.execute("""
        CREATE TABLE number AS SELECT generate_series(1, 1000) AS n;
        CREATE UNIQUE INDEX by_n ON number USING b3tree (n magnitude_ops);
    """)
    steer(db, "Index Scan")
    for statement in ("INSERT INTO number VALUES (%s)", "SELECT FROM number WHERE n |= %s"):
        with pytest.raises(psycopg.errors.NumericValueOutOfRange):
            db.execute(statement, [-(2**31)])
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.execute("INSERT INTO number VALUES (-7)")
    db.execute("VACUUM number")
    db.execute("SELECT pmaccel_check('by_n')")
    assert search(db, "SELECT n FROM number WHERE n |< -3", "by_n") == [1, 2]
