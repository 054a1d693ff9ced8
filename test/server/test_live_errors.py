"""A live view whose expressions fail on some rows fails only where an ordinary view would."""

import psycopg
import pytest
from live_support import ROWS, View, create_totals, live_node, stop_folder
from subjects import scalar


@pytest.fixture(autouse=True)
def _no_folder(db):
    stop_folder(db)


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_row_that_fails_can_be_written_and_taken_away(db, partitioned):
    totals = create_totals(db, partitioned=partitioned)
    view = View("v", "SELECT k, count(*), sum(1000 / v) FROM t GROUP BY k").create(db)
    for removal in ("DELETE FROM t WHERE v = 0", "UPDATE t SET v = 70 WHERE v = 0"):
        db.execute("INSERT INTO t VALUES (1, 5), (1, 0), (2, 60)")
        for statement in ("TABLE v", "SELECT pmaccel_fold_live_view('v')"):
            with pytest.raises(psycopg.errors.DivisionByZero):
                db.execute(statement)
        assert scalar(db, "SELECT sum(count) FROM v") == scalar(db, "SELECT count(*) FROM t")
        assert db.execute("SELECT sum FROM v WHERE k = 2").rowcount == 1
        db.execute(removal)
        view.verify_stale(db)
        view.fold(db)
        view.verify(db)
        totals.verify(db)
    with db.transaction(force_rollback=True):
        db.execute("INSERT INTO t VALUES (1, 0)")
    view.verify(db)


def test_a_square_that_overflows_fails_no_writer(db):
    db.execute("CREATE TABLE t (x numeric)")
    view = View("v", "SELECT variance(x) FROM t").create(db)
    db.execute("INSERT INTO t VALUES (1), (2), (1e100000); DELETE FROM t WHERE x > 2")
    view.verify_stale(db)


def test_a_cancel_is_not_taken_for_the_fault_of_a_row(db):
    db.execute("""
        CREATE TABLE t (v int);
        CREATE FUNCTION f(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(600);
        END $$""")
    view = View("v", "SELECT sum(f(v)) FROM t").create(db)
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute("INSERT INTO t VALUES (1)")
    view.verify(db)


def test_states_that_spill_to_a_file_leave_none_open_whether_or_not_a_row_fails(db):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.execute("CREATE TABLE t (k int, v int); SET work_mem = 64")
    view = View("v", "SELECT md5(v::text), sum(1 / v) FROM t GROUP BY 1").create(db)
    with db.transaction():
        db.execute(f"INSERT INTO t {ROWS(1, 30000)}")
        assert scalar(db, "SELECT sum(sum) + count(*) FROM v") == 30001
        assert view.reason(db) is None
        db.execute(f"INSERT INTO t {ROWS(-30000, 0)}")
    assert notices == []


@pytest.mark.parametrize("is_parallel", [False, True])
@pytest.mark.parametrize("where", ["is_number(s)", "is_number(s) AND s::int > 0"])
def test_a_recount_computes_nothing_for_a_row_that_the_view_leaves_out(db, where, is_parallel):
    db.execute("""
        CREATE FUNCTION is_number(s text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
            AS $$ BEGIN RETURN s ~ '^[0-9]+$'; END $$;
        CREATE TABLE t (s, v) AS VALUES ('none', 0), ('1', 1), ('1', 2), ('2', 3)""")
    view = View("v", f"SELECT s::int, max(v) FROM t WHERE {where} GROUP BY 1").create(db)
    db.execute("DELETE FROM t WHERE v = 2")
    if is_parallel:
        db.execute("""SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
            SET min_parallel_table_scan_size = 0""")
    query = "SELECT *, (SELECT count(*) FROM t) FROM v ORDER BY 1"
    assert live_node(db, query)["Groups Recounted"] == 1
    assert db.execute(query).fetchall() == [(1, 1, 3), (2, 3, 3)]
    view.fold(db)
    assert live_node(db, query)["Groups Recounted"] == 0
    assert db.execute(query).fetchall() == [(1, 1, 3), (2, 3, 3)]
