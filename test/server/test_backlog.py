"""A bulk statement puts its entries off. Whoever should see their rows still does."""

import psycopg
import pytest
from pool_files import pool_path
from servers import (
    CLOSE_GATE,
    GATE_FUNCTION,
    GATED_ROW,
    OPEN_GATE,
    await_waiter,
    crash,
    in_background,
    start_server,
)
from subjects import SUBJECTS, create_tables, expect_opened_by, scalar

from harness.plans import require_index

DEFERRING = [s for s in SUBJECTS if s.method in ("b3tree", "cceh", "buckethash") and not s.unique]
METHODS = ["b3tree", "cceh", "buckethash"]
BY_INDEX = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off"
# Well past the rows that are added singly, and in the middle of a backlog.
ROWS = 300
# Makes a comparison of this key fail while the setting is on.
FRAGILE_CLASS = """
    CREATE FUNCTION fragile_order(a bigint, b bigint) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        ASSERT 100 NOT IN (a, b) OR current_setting('test.fails') <> 'on', 'cannot compare';
        RETURN btint8cmp(a, b);
    END $$;
    CREATE OPERATOR CLASS fragile_ops FOR TYPE bigint USING b3tree AS OPERATOR 1 <, OPERATOR 2 <=,
        OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 fragile_order(bigint, bigint);
    CREATE TABLE t (k bigint);
    CREATE INDEX t_k ON t USING b3tree (k fragile_ops);
    SET test.fails = on"""


def create_table(db, method, options=""):
    db.execute(f"CREATE TABLE t (k bigint, v int) {options}")
    db.execute(f"CREATE INDEX t_k ON t USING {method} (k); {BY_INDEX}")


def copy_keys(db, keys):
    with db.cursor().copy("COPY t (k) FROM STDIN") as copy:
        for key in keys:
            copy.write_row([key])


def expect_keys(db, keys, candidates=range(2 * ROWS)):
    query = f"SELECT k FROM t WHERE k = ANY (ARRAY{list(candidates)}::bigint[])"
    require_index(db, query, "t_k")
    assert sorted(k for (k,) in db.execute(query)) == sorted(keys)
    db.execute("SELECT pmaccel_check('t_k')")


def test_every_kind_of_key_reaches_the_pool_and_the_log(db):
    tables = create_tables(db, DEFERRING, rows=100)
    for table in tables:
        with db.cursor().copy(f"COPY ({table.rows(101, 2000)}) TO STDOUT") as copy:
            rows = b"".join(copy)
        with db.cursor().copy(f"COPY {table.name} FROM STDIN") as copy:
            copy.write(rows)
        db.execute(table.rekeying("n > 1000", 5000))
        table.verify(db)
        pool_path(db, table).unlink()
        table.ensure_ready(db)
    expect_opened_by(db, tables, "rebuild")


def test_long_and_short_keys_mix(db):
    db.execute("CREATE TABLE t (k text); CREATE INDEX t_k ON t USING b3tree (k)")
    db.execute("""INSERT INTO t SELECT (SELECT string_agg(md5(i || '/' || j), '')
        FROM generate_series(0, i * 37 % 80) j) FROM generate_series(1, 400) i""")
    db.execute("SELECT pmaccel_check('t_k')")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("timing", ["BEFORE", "AFTER"])
def test_a_trigger_sees_the_earlier_rows(db, method, timing):
    create_table(db, method)
    db.execute(f"""CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            ASSERT NEW.k % 50 <> 0 OR EXISTS (SELECT FROM t WHERE k = NEW.k - 1), NEW.k;
            RETURN NEW;
        END $$;
        CREATE TRIGGER look {timing} INSERT ON t FOR EACH ROW EXECUTE FUNCTION look()""")
    require_index(db, "SELECT FROM t WHERE k = 1", "t_k")
    db.execute(f"INSERT INTO t SELECT generate_series(1, {ROWS})")
    copy_keys(db, range(ROWS + 1, 2 * ROWS))
    expect_keys(db, range(1, 2 * ROWS))


@pytest.mark.parametrize("method", METHODS)
def test_a_function_sees_the_earlier_rows_and_a_subquery_does_not(db, method):
    create_table(db, method)
    db.execute("""CREATE FUNCTION seen(key bigint) RETURNS int VOLATILE LANGUAGE sql
        AS 'SELECT count(*)::int FROM t WHERE k = key'""")
    db.execute(f"""INSERT INTO t SELECT i, CASE WHEN i % 50 = 0 THEN
        seen(i - 1) + 10 * (SELECT count(*) FROM t WHERE k = i - 2) END
        FROM generate_series(1, {ROWS}) i""")
    assert scalar(db, "SELECT array_agg(DISTINCT v) FROM t WHERE v IS NOT NULL") == [1]


def test_a_functions_parallel_worker_sees_the_earlier_rows(db):
    """If no worker can be had, the leader runs the query."""
    create_table(db, "b3tree")
    forcing = "debug_parallel_query" if db.info.server_version >= 160000 else "force_parallel_mode"
    db.execute(f"""CREATE FUNCTION seen(key bigint) RETURNS int VOLATILE LANGUAGE plpgsql
        SET {forcing} = on AS $$
        BEGIN
            PERFORM FROM t WHERE k = key;
            RETURN FOUND::int;
        END $$""")
    db.execute(f"""INSERT INTO t SELECT i, CASE WHEN i % 100 = 0 THEN seen(i - 1) END
        FROM generate_series(1, {ROWS}) i""")
    assert scalar(db, "SELECT sum(v) FROM t") == ROWS // 100


def test_a_trigger_may_insert_check_and_roll_back(db):
    create_table(db, "b3tree")
    db.execute(f"""CREATE FUNCTION nest() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO t SELECT generate_series({ROWS} + NEW.k, {ROWS} + NEW.k + 39);
            IF NEW.k = 200 THEN RAISE division_by_zero; END IF;
            PERFORM pmaccel_check('t_k');
            RETURN NEW;
        EXCEPTION WHEN division_by_zero THEN
            RETURN NEW;
        END $$;
        CREATE TRIGGER nest BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.k IN (100, 200))
        EXECUTE FUNCTION nest()""")
    db.execute(f"INSERT INTO t SELECT generate_series(1, {ROWS})")
    expect_keys(db, [*range(1, ROWS + 1), *range(ROWS + 100, ROWS + 140)])


@pytest.mark.parametrize("method", METHODS)
def test_a_failed_statement_leaves_nothing_for_later_rows(db, method):
    create_table(db, method)
    with db.transaction():
        db.execute("INSERT INTO t SELECT generate_series(1, 50)")
        with pytest.raises(psycopg.errors.DivisionByZero), db.transaction():
            db.execute("INSERT INTO t SELECT i, 1 / (200 - i) FROM generate_series(51, 200) i")
        with pytest.raises(psycopg.errors.InvalidTextRepresentation), db.transaction():
            copy_keys(db, [*range(5000), "bad"])
        copy_keys(db, range(201, ROWS))
    db.execute("VACUUM (INDEX_CLEANUP ON) t")
    copy_keys(db, range(ROWS, 2 * ROWS))
    expect_keys(db, [*range(1, 51), *range(201, 2 * ROWS)])


def test_the_statement_itself_raises_an_error_of_its_last_entries(db):
    db.execute(FRAGILE_CLASS)
    with db.transaction():
        with pytest.raises(psycopg.errors.AssertFailure), db.transaction():
            copy_keys(db, range(101))
        with pytest.raises(psycopg.errors.AssertFailure), db.transaction():
            db.execute("INSERT INTO t SELECT generate_series(0, 100)")
    assert scalar(db, "SELECT count(*) FROM t") == 0


def test_a_function_cannot_swallow_an_error_of_its_callers_entries(db):
    """That this is raised at all also shows that the entry of key 100 was put off."""
    db.execute(f"""{FRAGILE_CLASS}; {BY_INDEX};
        CREATE FUNCTION look(key bigint) RETURNS bigint VOLATILE LANGUAGE plpgsql AS $$
        BEGIN
            IF key = 101 THEN PERFORM FROM t WHERE k = 1; END IF;
            RETURN key;
        EXCEPTION WHEN assert_failure THEN
            SET test.fails = off;
            RETURN key;
        END $$""")
    with pytest.raises(psycopg.errors.InvalidTransactionState, match="could not add the rows"):
        db.execute(f"INSERT INTO t SELECT look(i) FROM generate_series(1, {ROWS}) i")
    db.execute(f"SET test.fails = off; INSERT INTO t SELECT generate_series(1, {ROWS})")
    expect_keys(db, range(1, ROWS + 1))


@pytest.mark.parametrize(
    ("statement", "is_put_off"),
    [
        ("{insert}", True),
        ("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; {insert}", False),
        ("{insert} ON CONFLICT DO NOTHING", False),
        ("WITH w AS ({insert} ON CONFLICT DO NOTHING RETURNING k) INSERT INTO u TABLE w", False),
        ("CREATE UNIQUE INDEX ON t USING b3tree (k fragile_ops); {insert}", False),
        (
            "ALTER TABLE t ADD EXCLUDE USING b3tree (k fragile_ops WITH =); {insert}",
            False,
        ),
    ],
)
def test_entries_that_other_sessions_need_are_not_put_off(db, statement, is_put_off):
    """The sequence tells how far the statement had got when it compared key 100."""
    db.execute(f"{FRAGILE_CLASS}; CREATE TABLE u (k bigint); CREATE SEQUENCE s")
    insert = f"INSERT INTO t SELECT nextval('s') FROM generate_series(1, {ROWS})"
    with pytest.raises(psycopg.errors.AssertFailure):
        db.execute(statement.format(insert=insert))
    assert (scalar(db, "SELECT currval('s')") > 100) == is_put_off


def test_upkeep_passes_a_statement_by(db, connect):
    db.execute(GATE_FUNCTION)
    for table in create_tables(db, DEFERRING[-2:] + DEFERRING[:1], rows=100):
        table.run(db, f"DELETE FROM {{table}} WHERE n % 2 = 0; {CLOSE_GATE}")
        rows = table.rows(GATED_ROW - ROWS, GATED_ROW + 5, "gate(n)::int")
        writer = in_background(table.run, connect(), f"INSERT INTO {{table}} {rows}")
        await_waiter(db, "advisory")
        table.run(db, "VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) {table}")
        pool_path(db, table).unlink()
        table.compare(db)
        db.execute(OPEN_GATE)
        writer.result()
        table.verify(db)


def test_each_partition_has_its_own(db):
    create_table(db, "b3tree", "PARTITION BY HASH (k)")
    for part in range(4):
        db.execute(
            f"CREATE TABLE p{part} PARTITION OF t FOR VALUES WITH (MODULUS 4, REMAINDER {part})"
        )
    copy_keys(db, range(ROWS))
    db.execute(f"INSERT INTO t SELECT generate_series({ROWS}, {2 * ROWS})")
    db.execute("UPDATE t SET k = k + 1")
    assert scalar(db, "SELECT count(pmaccel_check(index)::text) FROM pmaccel_indexes") == 4


def test_a_prepared_transaction_keeps_its_last_entries(make_cluster):
    cluster, db = start_server(make_cluster, {"max_prepared_transactions": 1})
    create_table(db, "b3tree")
    db.execute("BEGIN")
    copy_keys(db, range(ROWS))
    db.execute("PREPARE TRANSACTION 'load'")
    db = crash(cluster)
    db.execute("COMMIT PREPARED 'load'")
    db.execute("SELECT pmaccel_ensure_ready('t_k')")
    db.execute(BY_INDEX)
    expect_keys(db, range(ROWS))
