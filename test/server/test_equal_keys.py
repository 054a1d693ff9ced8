"""Keys that are equal in an index but hash differently in PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from cceh_support import check, compare
from collations import CREATE_COLLATIONS, needs_icu

pytestmark = needs_icu

CASELESS_OPERATORS = "".join(
    f"""CREATE FUNCTION caseless_{number}(a text, b text) RETURNS bool IMMUTABLE STRICT
    RETURN lower(a) {plain} lower(b);
    CREATE OPERATOR #{plain} (LEFTARG = text, RIGHTARG = text, FUNCTION = caseless_{number});"""
    for number, plain in enumerate(["<", "<=", "=", ">=", ">"])
)
SETUP = f"""
    SET client_min_messages = error;
    {CREATE_COLLATIONS}
    CREATE EXTENSION citext;
    CREATE FUNCTION caseless_order(a text, b text) RETURNS int IMMUTABLE STRICT
    RETURN bttextcmp(lower(a), lower(b));
    {CASELESS_OPERATORS}
    CREATE OPERATOR CLASS caseless_ops FOR TYPE text USING btree AS
    OPERATOR 1 #<, OPERATOR 2 #<=, OPERATOR 3 #=, OPERATOR 4 #>=, OPERATOR 5 #>,
    FUNCTION 1 caseless_order(text, text);
    CREATE OPERATOR CLASS borrowed_equality_ops FOR TYPE text USING btree AS
    OPERATOR 1 #<, OPERATOR 2 #<=, OPERATOR 3 =, OPERATOR 4 #>=, OPERATOR 5 #>,
    FUNCTION 1 caseless_order(text, text);

    CREATE DOMAIN login AS name COLLATE loose;
    CREATE TYPE account AS (gone int, site int, login name COLLATE loose);
    ALTER TYPE account DROP ATTRIBUTE gone;
    CREATE TYPE name_range AS RANGE (subtype = name, collation = loose);
    CREATE TYPE citext_range AS RANGE (subtype = citext, collation = loose);
    CREATE TYPE caseless_range AS RANGE (subtype = text, subtype_opclass = caseless_ops);
"""
# A column's type, a value of it made from the text {}, and two texts that make equal values.
KEYS = [
    ("name COLLATE loose", "{}", "key", "KEY"),
    ("login", "{}", "key", "KEY"),
    ("name[] COLLATE loose", "ARRAY[{}, NULL]", "key", "KEY"),
    ("login[]", "ARRAY[{}]", "key", "KEY"),
    ("account", "ROW(1, {})", "key", "KEY"),
    ("account[]", "ARRAY[ROW(1, {})::account]", "key", "KEY"),
    ("name_range", "name_range({}, NULL)", "key", "KEY"),
    ("name_multirange", "name_multirange(name_range(NULL, {}))", "key", "KEY"),
    ("citext_range", "citext_range({}, NULL)", "key", "kéy"),
    ("caseless_range", "caseless_range({}, NULL)", "key", "KEY"),
]
# These are equal only by an index's comparison function. The last item is the operator class.
ORDERED_KEYS = [
    *((*key, "") for key in KEYS),
    ("citext COLLATE loose", "{}", "key", "kéy", ""),
    ("citext[] COLLATE loose", "ARRAY[{}]", "key", "kéy", ""),
    ("citext", "{}", "key", "KEY", ""),
    ("text", "{}", "key", "KEY", "caseless_ops"),
    ("text", "{}", "key", "KEY", "borrowed_equality_ops"),
]


def value(column, template, text):
    return f"({template.format(repr(text))})::{column}"


def test_racing_inserts_of_equal_keys_exclude_each_other(db, connect):
    """The first column compares slowly, so both writers search before either has inserted."""
    db.execute(f"""{SETUP}
        CREATE FUNCTION slow_order(a int, b int) RETURNS int IMMUTABLE STRICT LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.02); RETURN btint4cmp(a, b); END';
        CREATE OPERATOR CLASS slow_ops FOR TYPE int USING btree AS
        OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
        FUNCTION 1 slow_order(int, int);
        SELECT pmaccel_add_operator_classes()""")
    writers = [connect(), connect()]

    def is_accepted(writer, statement):
        try:
            writer.execute(statement)
        except psycopg.errors.UniqueViolation:
            return False
        return True

    accepted = {}
    for column, template, one, other, operator_class in ORDERED_KEYS:
        db.execute(f"""DROP TABLE IF EXISTS t; CREATE TABLE t (gate int, k {column});
            INSERT INTO t VALUES (0, NULL);
            CREATE UNIQUE INDEX ON t USING b3tree (gate slow_ops, k {operator_class})""")
        inserts = [f"INSERT INTO t VALUES (1, {value(column, template, t)})" for t in (one, other)]
        with ThreadPoolExecutor(len(writers)) as threads:
            accepted[column, operator_class] = sum(threads.map(is_accepted, writers, inserts))
    assert accepted == dict.fromkeys(accepted, 1)


def test_cceh_takes_equal_keys_for_one(db):
    db.execute(SETUP)
    for column, template, *texts in KEYS:
        print(column)
        one, other, unequal = (value(column, template, text) for text in (*texts, "lock"))
        db.execute(f"""DROP TABLE IF EXISTS t; CREATE TABLE t (k {column}, n int);
            INSERT INTO t VALUES ({one}, 1), ({other}, 2), ({unequal}, 3)""")
        with pytest.raises(psycopg.errors.UniqueViolation, match="is duplicated"):
            db.execute("CREATE UNIQUE INDEX ON t USING cceh (k)")
        db.execute("CREATE INDEX t_k ON t USING cceh (k)")
        assert compare(db, [f"SELECT n FROM t WHERE k = {key}" for key in (one, other)], "t_k") == 4
        check(db, "t_k")
        db.execute("DELETE FROM t WHERE n = 2; CREATE UNIQUE INDEX ON t USING cceh (k)")
        with pytest.raises(psycopg.errors.UniqueViolation, match="already exists"):
            db.execute(f"INSERT INTO t VALUES ({other})")
