"""SERIALIZABLE locks keys, not whole indexes, and misses no insert among those keys."""

import psycopg
import pytest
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
]


def create(db, method, columns, value):
    db.execute(f"""
        CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT 'one'::text AS tenant,
            {value.format(f"(n * {STEP})")} AS k FROM generate_series(1, {ROWS}) n;
        CREATE INDEX t_key ON t USING {method} ({columns});
        CREATE TABLE marks (n int)""")


def skews(reader, writer, query, value):
    """Does a write skew over this read and this insert fail? Nothing stays of it."""
    steer(reader, "Index Scan")
    assert index_nodes(reader, query, "t_key")
    try:
        reader.execute(f"{BEGIN}; {query}")
        writer.execute(f"{BEGIN}; TABLE marks; INSERT INTO t VALUES ('one', {value}); COMMIT")
        reader.execute("INSERT INTO marks VALUES (1); COMMIT")
    except psycopg.errors.SerializationFailure:
        return True
    finally:
        reader.rollback()
        writer.execute(f"DELETE FROM t WHERE k = {value}")
    return False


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
