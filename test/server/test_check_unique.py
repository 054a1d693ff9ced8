"""pmaccel_check on a unique index whose table holds a duplicate."""

import psycopg
import pytest
from backend_memory import MEGABYTE, peak_growth
from subjects import scalar

pytestmark = pytest.mark.parametrize("method", ["b3tree", "cceh", "wbtree"])


def make_unique(db, definition, flags=""):
    """Uniqueness is declared after the build, which would have refused the duplicates."""
    db.execute(f"""DROP INDEX IF EXISTS t_k; CREATE INDEX t_k ON t USING {definition};
        UPDATE pg_index SET indisunique = true {flags} WHERE indexrelid = 't_k'::regclass""")


def check(db):
    db.execute("SELECT pmaccel_check('t_k')")


def duplicate_found(db):
    with pytest.raises(psycopg.errors.UniqueViolation, match='unique index "t_k"') as caught:
        check(db)
    return caught.value.diag.message_detail


@pytest.mark.parametrize(
    ("key_type", "twin", "shown"),
    [("int", "7", "7"), ("numeric", "7.00", "7"), ("float8", "'-0'", "0"), ("text", "'7'", "7")],
)
def test_a_duplicate_is_named_and_the_pool_is_kept(db, method, key_type, twin, shown):
    db.execute(f"""CREATE TABLE t AS SELECT n::{key_type} AS k FROM generate_series(0, 99) n;
        INSERT INTO t VALUES ({twin})""")
    make_unique(db, f"{method} (k)")
    rows = f"(0,{int(shown) + 1}) and (0,101)"
    assert duplicate_found(db) == f"Key (k)=({shown}) is in rows {rows}."
    status = "SELECT state || ', ' || opened_by FROM pmaccel_index_status('t_k')"
    assert scalar(db, status) == "ready, build"
    db.execute("DELETE FROM t WHERE ctid = '(0,101)'")
    check(db)


def test_only_rows_that_the_index_constrains_count(db, method):
    db.execute("""CREATE TABLE t (k int, j text, active bool);
        INSERT INTO t VALUES (1, NULL, true), (1, NULL, true), (2, 'a', true), (2, 'A', false)""")
    make_unique(db, f"{method} (k, j)")
    check(db)
    make_unique(db, f"{method} (k, j)", ", indnullsnotdistinct = true")
    assert "(1, null)" in duplicate_found(db)
    make_unique(db, f"{method} (k, lower(j)) WHERE active")
    check(db)
    make_unique(db, f"{method} (k, lower(j))")
    assert "(2, a)" in duplicate_found(db)


def test_old_versions_of_a_row_are_no_duplicates(db, connect, method):
    db.execute("CREATE TABLE t AS SELECT 1 AS k, 0 AS hot, 0 AS cold; CREATE INDEX ON t (cold)")
    make_unique(db, f"{method} (k)")
    reader = connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t")
    with db.transaction():
        for column in ("hot", "cold", "hot"):
            db.execute(f"UPDATE t SET {column} = {column} + 1")
            check(db)
    check(db)


def test_a_deferred_check_may_still_be_pending(db, method):
    db.execute("CREATE TABLE t AS SELECT 1 AS k")
    make_unique(db, f"{method} (k)", ", indimmediate = false")
    with db.transaction():
        db.execute("INSERT INTO t VALUES (1)")
        check(db)
    assert "(k)=(1)" in duplicate_found(db)


def test_the_search_holds_to_maintenance_work_mem(db, method):
    db.execute("CREATE UNLOGGED TABLE t AS SELECT md5(n::text) k FROM generate_series(1, 60000) n")
    make_unique(db, f"{method} (upper(k))")
    db.execute("SET maintenance_work_mem = '1MB'")
    _, growth = peak_growth(db, "SELECT pmaccel_check('t_k')")
    assert growth < 2 * MEGABYTE
