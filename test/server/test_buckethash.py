"""buckethash against sequential scans, and the room and memory that it takes."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from b3tree_values import ORDINARY
from backend_memory import MEGABYTE, peak_growth
from pool_files import pool_bytes
from scans import index_nodes, steer
from seeds import choose_seed
from subjects import scalar
from value_pairs import (
    compare_across_types,
    compare_all_pairs,
    compare_around_changes_of_the_clocks,
    fill,
)

from harness.plans import require_index

SCANS = ("Index Scan", "Index Only Scan", "Bitmap Index Scan")

# Keys from a row's number, i, and a random bigint, r.
PATTERNS = {
    "random": "r",
    "ascending": "i",
    "descending through zero": "3000 - i",
    "dense": "r % 4000",
    "negative": "-1 - abs(r % 100000)",
    "high bits only": "r >> 50 << 50",
    "magnitudes": "r >> (i % 64)::int",
    "few": "r % 3 * 1000000007",
    "extremes": "(ARRAY[-9223372036854775808, -1, 0, 9223372036854775807])[1 + i % 4]",
}


def rows_of(pattern, first, last, seed):
    return f"""
        SELECT i, CASE WHEN i % 101 <> 0 THEN {pattern} END::bigint AS k
        FROM generate_series({first}::bigint, {last}) i, hashint8extended(i, {seed}) r
    """


def random_condition(generator, keys):
    def key():
        return f"({generator.choice(keys)}{generator.choice(['', '', '/ 2'])})::bigint"

    def comparison(operators=ORDINARY):
        operator = generator.choice(operators)
        if generator.random() < 0.3:
            return f"k {operator} ANY (ARRAY[{key()}, NULL, {key()}, {key()}])"
        return f"k {operator} {key()}"

    return generator.choice(
        [
            f"k = {key()}",
            comparison(),
            # The planner would answer two equalities without a scan.
            f"{comparison()} AND {comparison(['<', '<=', '>=', '>'])}",
            f"{comparison()} AND k IS NOT NULL",
            generator.choice(["k IS NULL", "k IS NOT NULL"]),
        ]
    )


def compare_scans(db, condition):
    def query(column):
        return f"SELECT count(*), sum(hashint8({column})) FROM t WHERE {condition}"

    for scan in SCANS:
        statement = query("k" if scan == "Index Only Scan" else "i")
        steer(db, "Seq Scan")
        expected = db.execute(statement).fetchall()
        steer(db, scan)
        require_index(db, statement, "t_k", scan)
        assert db.execute(statement).fetchall() == expected, f"{scan}: {condition}"


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_scans_match_the_table_through_inserts_and_vacuums(db, soak, pattern):
    seed = choose_seed()
    generator = random.Random(seed)
    step = 3000
    db.execute(f"""
        CREATE TABLE t WITH (autovacuum_enabled = off) AS {rows_of(pattern, 1, step, seed)};
        CREATE INDEX t_k ON t USING buckethash (k) WITH (fillfactor = {generator.randint(10, 100)});
    """)
    for turn in range(1, 40 if soak else 3):
        db.execute(f"INSERT INTO t {rows_of(pattern, turn * step + 1, (turn + 1) * step, seed)}")
        keys = [key for (key,) in db.execute("SELECT k FROM t WHERE k IS NOT NULL")]
        db.execute(f"DELETE FROM t WHERE hashint8(i + {turn}) & 7 < {generator.randint(1, 7)}")
        db.execute("UPDATE t SET k = ~k WHERE i % 17 = 0")
        if turn % 2:
            db.execute("VACUUM t")
        for _ in range(6):
            compare_scans(db, random_condition(generator, keys))
        db.execute("SELECT pmaccel_check('t_k')")


def test_integers_of_different_widths_at_their_limits(db):
    compare_across_types(db, ["int2", "int4", "int8"], [], "buckethash")


def test_dates_and_timestamps_of_different_types(db):
    compare_around_changes_of_the_clocks(db, "buckethash")


@pytest.mark.parametrize(
    ("type_name", "spellings"),
    [
        ("time", ["00:00", "12:00", "12:00:00.000", "12:00 PM", "23:59:59.999999", "24:00"]),
        ("timestamptz", ["2024-06-01 12:00+00", "2024-06-01 14:00+02", "infinity", "-infinity"]),
        ("positive", ["1", "01", "2147483647"]),
    ],
)
def test_equal_values_written_differently_are_one_key(db, type_name, spellings):
    db.execute("CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
    fill(db, "stored", type_name, spellings)
    fill(db, "argument", type_name, spellings)
    db.execute("CREATE INDEX stored_v ON stored USING buckethash (v)")
    for operator in ORDINARY:
        compare_all_pairs(db, operator)


def test_one_key_many_times_takes_linear_room(db, soak):
    """The unit tests always take it to a million."""
    quarter = 250_000 if soak else 50_000
    db.execute("CREATE UNLOGGED TABLE t (k bigint); CREATE INDEX t_k ON t USING buckethash (k)")
    for quarters in range(1, 5):
        db.execute(f"INSERT INTO t SELECT 7 FROM generate_series(1, {quarter})")
        # The file grows by doubling at first.
        assert pool_bytes(db, "t_k") < 42 * quarters * quarter
    db.execute("INSERT INTO t VALUES (6), (8)")
    steer(db, "Bitmap Index Scan")
    for key, count in [(6, 1), (7, 4 * quarter), (8, 1)]:
        query = f"SELECT count(*) FROM t WHERE k = {key}"
        require_index(db, query, "t_k")
        assert scalar(db, query) == count
    db.execute("REINDEX INDEX t_k")
    assert pool_bytes(db, "t_k") < 28 * 4 * quarter


def test_a_build_holds_to_maintenance_work_mem(db):
    """The entries alone take 8 MB."""
    db.execute(f"CREATE UNLOGGED TABLE t AS {rows_of('r', 1, 500_000, 1)}")
    db.execute("SET maintenance_work_mem = '1MB'")
    assert peak_growth(db, "CREATE INDEX t_k ON t USING buckethash (k)")[1] < 3 * MEGABYTE
    db.execute("RESET maintenance_work_mem; SELECT pmaccel_check('t_k')")


def test_memory_stays_flat_over_rescans(db):
    db.execute("""
        CREATE TABLE t AS SELECT date '2000-01-01' + i AS k FROM generate_series(0, 999) i;
        CREATE INDEX t_k ON t USING buckethash (k);
    """)
    steer(db, "Index Scan", "nestloop")
    query = """
        SELECT count(*) FROM (SELECT generate_series(1, 100000) AS j) probes, LATERAL (
            SELECT FROM t WHERE k = ANY (ARRAY[(date '2000-01-01' + j % 1000)::timestamp, NULL])
            OFFSET 0) found
    """
    assert "Index Cond" in index_nodes(db, query, "t_k")[0]
    result, growth = peak_growth(db, query)
    assert result.fetchone() == (100000,)
    assert growth < 2 * MEGABYTE


@pytest.mark.parametrize("scan", ["Index Scan", "Index Only Scan"])
def test_a_cursor_meets_each_row_once_while_buckets_split_and_merge(db, connect, scan):
    db.execute("""
        CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 3000) * 64 AS k;
        CREATE INDEX t_k ON t USING buckethash (k);
    """)
    db.execute("VACUUM t")
    reader = connect()
    steer(reader, scan)
    query = "SELECT k FROM t WHERE k > 0"
    require_index(reader, query, "t_k", scan)
    reader.execute(f"BEGIN; DECLARE keys NO SCROLL CURSOR FOR {query}")
    found = []
    while batch := reader.execute("FETCH 700 keys").fetchall():
        found += batch
        db.execute("BEGIN; INSERT INTO t SELECT generate_series(1, 192000, 11); ROLLBACK")
        found += reader.execute("FETCH 300 keys").fetchall()
        db.execute("VACUUM (TRUNCATE off) t")
    assert sorted(found) == [(key * 64,) for key in range(1, 3001)]


def test_concurrent_writers_of_few_and_of_ascending_keys_lose_nothing(db, connect):
    db.execute("""
        CREATE TABLE t (i bigserial, k bigint);
        CREATE INDEX t_k ON t USING buckethash (k);
        CREATE INDEX t_i ON t USING buckethash (i);
    """)

    def write(connection):
        for _ in range(10):
            connection.execute("INSERT INTO t (k) SELECT n % 3 FROM generate_series(1, 600) n")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, [connect() for _ in range(4)]))
    compare_scans(db, "k = 1")
    assert scalar(db, "SELECT count(*) FROM t WHERE k = 1") == 8000
    db.execute("SELECT pmaccel_check('t_k'), pmaccel_check('t_i')")
