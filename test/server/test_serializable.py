"""SERIALIZABLE locks keys, not whole indexes, and misses no insert among those keys."""

import psycopg
import pytest
from b3tree_grids import Grid
from scans import index_nodes, steer
from seeds import seeded_random
from servers import start_again, start_server

BEGIN = "BEGIN ISOLATION LEVEL SERIALIZABLE"
STEP = 1000
ROWS = 5000

# A method, its columns, and the value of k for the number n.
ORDERED = [
    ("b3tree", "k", "{}::bigint"),
    ("b3tree", "k DESC", "({} - 2000000)::float8"),
    ("b3tree", "k", "{}::numeric"),
    ("b3tree", 'k COLLATE "C"', "(lpad({}::text, 8, '0') COLLATE \"C\")"),
    ("b3tree", "tenant, k", "{}::int"),
    ("buckethash", "k", "{}::bigint"),
]
UNORDERED = [
    ("b3tree", "k", "ARRAY[{}]"),
    ("cceh", "k", "{}::bigint"),
    ("cceh", "tenant, k", "md5({}::text)"),
    ("wbtree", "k", "md5({}::text)::uuid"),
]


def create(db, method, columns, value):
    db.execute(f"""
        CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT 'one'::text AS tenant,
            {value.format(f"(n * {STEP})")} AS k FROM generate_series(1, {ROWS}) n;
        CREATE INDEX t_key ON t USING {method} ({columns});
        CREATE TABLE marks (n int)""")


def skew_fails(reader, writer, query, row, finding_it):
    """Does a write skew over this read and this insert fail? Nothing stays of it."""
    steer(reader, "Index Scan")
    assert index_nodes(reader, query, "t_key")
    try:
        reader.execute(f"{BEGIN}; {query}")
        writer.execute(f"{BEGIN}; TABLE marks; INSERT INTO t VALUES {row}; COMMIT")
        reader.execute("INSERT INTO marks VALUES (1); COMMIT")
    except psycopg.errors.SerializationFailure:
        return True
    finally:
        reader.rollback()
        writer.execute(f"DELETE FROM t WHERE {finding_it}")
    return False


def skews(reader, writer, query, value):
    return skew_fails(reader, writer, query, f"('one', {value})", f"k = {value}")


@pytest.mark.parametrize(("method", "columns", "value"), ORDERED + UNORDERED)
def test_a_lookup_conflicts_with_its_own_key_alone(db, connect, method, columns, value):
    create(db, method, columns, value)
    writer = connect()
    for number in (7, 2_000_001):
        query = f"SELECT * FROM t WHERE tenant = 'one' AND k = {value.format(number)}"
        assert skews(db, writer, query, value.format(number))
        assert not skews(db, writer, query, value.format(number + 1))


@pytest.mark.parametrize(("method", "columns", "value"), ORDERED)
def test_a_range_conflicts_with_keys_in_it_and_not_with_distant_ones(
    db, connect, method, columns, value
):
    create(db, method, columns, value)
    writer, chance = connect(), seeded_random()
    distant_conflicts = 0
    for _ in range(10):
        low = chance.randrange(STEP, ROWS * STEP // 4)
        high = low + chance.choice([2, 50, 5 * STEP, 40 * STEP])
        inside = chance.choice(
            [n for n in (low, chance.randint(low, high), high - 1, high) if n % STEP]
        )
        where = f"tenant = 'one' AND k BETWEEN {value.format(low)} AND {value.format(high)}"
        assert skews(db, writer, f"SELECT * FROM t WHERE {where}", value.format(inside))
        distant = value.format(ROWS * STEP - 1)
        distant_conflicts += skews(db, writer, f"SELECT * FROM t WHERE {where}", distant)
    assert distant_conflicts <= 3


def test_a_limit_locks_only_as_far_as_the_scan_went(db, connect):
    create(db, "b3tree", "k", "{}::bigint")
    writer = connect()
    query = "SELECT * FROM t WHERE k > 100500 ORDER BY k LIMIT 3"
    assert skews(db, writer, query, 100501)
    assert skews(db, writer, query, 102999)
    assert not skews(db, writer, query, 4_000_001)
    assert skews(db, writer, "SELECT * FROM t WHERE k > 9000000 ORDER BY k LIMIT 3", 2**62)


@pytest.mark.parametrize("order", ["ASC", "DESC"])
def test_a_scan_from_one_end_leaves_the_other_free(make_cluster, order):
    """On a server of its own, since indexes may share the counter of how far an end reaches."""
    cluster, db = start_server(make_cluster)
    create(db, "b3tree", "k", "{}::bigint")
    writer = cluster.connect()
    query = f"SELECT * FROM t ORDER BY k {order} LIMIT 1"
    for low in (-(2**60), 999):
        assert skews(db, writer, query, low) == (order == "ASC")
    for high in (ROWS * STEP + 1, 2**60):
        assert skews(db, writer, query, high) == (order == "DESC")


def test_a_list_locks_its_own_keys(db, connect):
    create(db, "b3tree", "k", "{}::text")
    writer = connect()
    query = "SELECT * FROM t WHERE k IN ('15', '16', '9999999')"
    for key in ("15", "16", "9999999"):
        assert skews(db, writer, query, f"'{key}'")
    assert not skews(db, writer, query, "'155'")


def test_any_scan_conflicts_with_an_insert_that_it_would_have_returned(db, connect, soak):
    chance, writer = seeded_random(), connect()
    db.execute("CREATE TABLE marks (n int)")
    tried = 0
    for number in range(3000 if soak else 120):
        if number % 20 == 0:
            grid = Grid(chance, chance.choice(["int", "numeric"]))
            grid.create(db)
            db.execute("DROP TABLE IF EXISTS absent; CREATE TABLE absent AS TABLE t")
            db.execute(f"DELETE FROM t WHERE n % {chance.choice([2, 20, 400])} <> 0")
        keys = grid.keys(backward=chance.random() < 0.5)
        query = f"{grid.query()} ORDER BY {keys} LIMIT {chance.choice([1, 50, 5000])}"
        rows = db.execute(query.replace("FROM t", "FROM absent")).fetchall()
        if not rows:
            continue
        values = ", ".join("NULL" if value is None else str(value) for value in chance.choice(rows))
        seen = db.execute(query).fetchall()
        with db.transaction(force_rollback=True):
            db.execute(f"INSERT INTO t VALUES (0, {values})")
            if db.execute(query).fetchall() == seen:
                continue
        assert skew_fails(db, writer, query, f"(0, {values})", "n = 0"), (query, values)
        tried += 1
    assert tried > 20


def test_a_skip_locks_the_values_that_it_found_absent(db, connect):
    create(db, "b3tree", "k, tenant", "{}::bigint")
    query = "SELECT * FROM t WHERE k < 9000 AND tenant IN ('one', 'two')"
    assert skews(db, connect(), query, 4321)


def test_the_locks_of_a_prepared_transaction_outlast_a_restart(make_cluster):
    cluster, db = start_server(make_cluster, {"max_prepared_transactions": 1})
    create(db, "b3tree", "k", "{}::bigint")
    steer(db, "Index Scan")
    query = "SELECT * FROM t WHERE k BETWEEN 1100 AND 1900"
    assert index_nodes(db, query, "t_key")
    db.execute(f"{BEGIN}; {query}; INSERT INTO marks VALUES (1); PREPARE TRANSACTION 'reader'")
    writer, third = start_again(cluster), cluster.connect()
    third.execute("CREATE TABLE more (n int)")

    def insert_after_stale_read(key):
        writer.execute(f"{BEGIN}; TABLE more")
        third.execute(f"{BEGIN}; INSERT INTO more VALUES (1); COMMIT")
        writer.execute(f"INSERT INTO t VALUES ('one', {key}); COMMIT")

    insert_after_stale_read(4_000_001)
    with pytest.raises(psycopg.errors.SerializationFailure):
        insert_after_stale_read(1500)
