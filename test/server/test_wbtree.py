"""wbtree beside its spills: who does them, and what readers and unique checks see meanwhile.

Its keys and conditions are cceh's, and are tested with those.
"""

import threading
from pathlib import Path

import psycopg
import pytest
from cceh_support import ALL_SCANS, check, compare
from pool_files import ROOTS, pool_bytes, pool_path, read_word
from psycopg.errors import UniqueViolation
from scans import index_nodes, plan_nodes, steer
from servers import (
    CLOSE_GATE,
    NO_WORKERS,
    OPEN_GATE,
    await_waiter,
    crash,
    create_gated,
    in_background,
    start_server,
)
from subjects import scalar

from harness import wait_until

# Each spill or split replaces the top node, to which this root leads.
TOP_ROOT = ROOTS
# From about this size, root buffers are at their largest, and writers leave spills to a worker.
LARGE = 600_000
ROOT_BUFFER_KEYS = 65_536

# A column's type, and its value for the number n. Only the first is known by its hash alone.
KEY_FORMS = {"packed": ("bigint", "{}"), "hashed": ("uuid", "md5(({})::text)::uuid")}


def top_node(db):
    return read_word(Path(scalar(db, "SELECT pool_path FROM pmaccel_indexes")), TOP_ROOT)


def create(db, kind="", unique="", column="bigint"):
    db.execute(f"""CREATE {kind} TABLE t (k {column}, n int) WITH (autovacuum_enabled = off);
        CREATE {unique} INDEX t_k ON t USING wbtree (k)""")


def insertion(first, last, key="{}"):
    return f"INSERT INTO t SELECT {key.format('n')}, n FROM generate_series({first}, {last}) n"


def assert_finds(db, last):
    """Keys from all over the tree, and some that it lacks. The table has those from 1 to last."""
    keys = f"ARRAY(SELECT generate_series({last + 970}::bigint, 1, -97))"
    queries = [f"SELECT count(*), sum(k) FROM t WHERE k = ANY ({keys})"]
    queries.append("SELECT count(*), sum(k) FROM t WHERE k IS NOT NULL")
    for node_type in ALL_SCANS:
        steer(db, node_type)
        for query, found in zip(queries, (range(last, 0, -97), range(1, last + 1)), strict=True):
            assert [node["Node Type"] for node in index_nodes(db, query, "t_k")] == [node_type]
            assert db.execute(query).fetchone() == (len(found), sum(found))


def test_a_worker_spills_a_large_tree(make_cluster):
    cluster, db = start_server(make_cluster, {"pmaccel.scrub_interval": 0})
    db.execute(f"""CREATE TABLE t (k bigint, n int); {insertion(1, LARGE)};
        CREATE INDEX t_k ON t USING wbtree (k)""")
    built = top_node(db)

    # That fills one buffer, which is too few for the writer to spill it.
    last = LARGE + ROOT_BUFFER_KEYS
    db.execute(insertion(LARGE + 1, last))
    wait_until(lambda: top_node(db) != built, "a spill")
    assert_finds(db, last)

    db = crash(cluster)
    check(db, "t_k")


@pytest.mark.parametrize("kind", ["", "TEMPORARY"])
def test_without_a_worker_the_writer_spills(make_cluster, kind):
    _, db = start_server(make_cluster, NO_WORKERS)
    create(db, kind)
    rows = 100_000
    db.execute(insertion(1, rows))
    assert_finds(db, rows)
    check(db, "t_k")
    if not kind:
        before = top_node(db)
        db.execute(insertion(rows + 1, 2 * rows))
        assert top_node(db) != before


@pytest.mark.parametrize("form", KEY_FORMS)
@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_a_unique_race_across_a_spill_lets_one_insert_through(make_cluster, form, ending):
    """The first key has left the root buffer before its rival looks, and moves on as that waits."""
    cluster, db = start_server(make_cluster, NO_WORKERS)
    column, key = KEY_FORMS[form]
    create(db, unique="UNIQUE", column=column)
    first, second = cluster.connect(), cluster.connect()

    def spill(start):
        before = top_node(db)
        db.execute(insertion(start, start + 4999, key))
        assert top_node(db) != before

    first.execute(f"BEGIN; INSERT INTO t VALUES ({key.format(0)}, -1)")
    spill(1)
    rival = in_background(second.execute, f"INSERT INTO t VALUES ({key.format(0)}, -2)")
    await_waiter(db, "transactionid")
    spill(5001)
    first.execute(ending)
    assert isinstance(rival.exception(60), UniqueViolation if ending == "COMMIT" else type(None))
    steer(db, "Seq Scan")
    winners = db.execute("SELECT n FROM t WHERE n < 0").fetchall()
    assert winners == [(-1 if ending == "COMMIT" else -2,)]
    check(db, "t_k")


@pytest.mark.parametrize("form", KEY_FORMS)
def test_writers_that_race_for_every_key_insert_each_once(db, connect, form, soak):
    """The tree spills all the while. Each statement has one row, so that none can deadlock."""
    column, key = KEY_FORMS[form]
    create(db, "UNLOGGED", "UNIQUE", column)
    rows = 2 * LARGE if soak else 4000
    loop = f"""DO $$BEGIN FOR i IN 1..{rows} LOOP
        INSERT INTO t VALUES ({key.format("i")}, i) ON CONFLICT DO NOTHING;
        COMMIT; END LOOP; END$$"""
    empty = top_node(db)
    for writer in [in_background(connect().execute, loop) for _ in range(3)]:
        writer.result()
    assert top_node(db) != empty
    steer(db, "Seq Scan")
    assert db.execute("SELECT count(*), count(DISTINCT k) FROM t").fetchone() == (rows, rows)
    check(db, "t_k")


def test_a_reader_finds_every_committed_key_while_others_spill_and_vacuum(db, connect, soak):
    create(db, "UNLOGGED")
    step, rows = (20_000, 5 * LARGE) if soak else (1000, 60_000)
    committed, is_over = [0], threading.Event()

    def write(session):
        try:
            for last in range(step, rows + 1, step):
                session.execute(insertion(last - step + 1, last))
                session.execute(insertion(-step // 4, -1))
                committed[0] = last
                if last % (10 * step) == 0:
                    session.execute("DELETE FROM t WHERE k < 0")
                    session.execute("VACUUM (INDEX_CLEANUP on) t")
        finally:
            is_over.set()

    query = (
        "SELECT count(*) FROM t WHERE k = ANY (ARRAY(SELECT generate_series({}::bigint, 1, -{})))"
    )
    steer(db, "Index Scan")
    assert index_nodes(db, query.format(1, 1), "t_k")
    writer = in_background(write, connect())
    while not is_over.is_set():
        last = committed[0]
        stride = last // 500 + 1
        assert scalar(db, query.format(last, stride)) == len(range(last, 0, -stride))
    writer.result()
    check(db, "t_k")


def test_one_key_a_million_times_takes_room_and_time_in_proportion(db):
    """Work that grew with the square of the rows would take hours, and so meet the timeout."""
    rows = 1_000_000
    create(db, "UNLOGGED")
    db.execute("SET statement_timeout = '4min'")
    for part in range(1, 5):
        db.execute(insertion(1, rows // 4, "42"))
        assert pool_bytes(db, "t_k") < 24 * part * rows // 4 + 10_000_000
    db.execute(insertion(1, 100))
    query = "SELECT count(*), sum(n) FROM t WHERE k = 42"
    steer(db, "Bitmap Index Scan")
    assert index_nodes(db, query, "t_k")
    assert db.execute(query).fetchone() == (rows + 1, 4 * sum(range(rows // 4 + 1)) + 42)

    # Its neighbours do not suffer from it, and neither does a scan that stops early.
    steer(db, "Index Scan")
    for condition in ("k = 41", "k = 42 LIMIT 1"):
        [node] = index_nodes(db, f"SELECT n FROM t WHERE {condition}", "t_k", "ANALYZE")
        assert node["Actual Rows"] == 1


def test_a_new_pool_gets_the_entries_that_a_waiting_statement_has_not_logged(make_cluster):
    """The database's one worker waits at the gate, so the statement begins without a pool."""
    cluster, db = start_server(make_cluster)
    create(db)
    db.execute(insertion(1, 3000, "n % 2"))
    path = Path(scalar(db, "SELECT pool_path FROM pmaccel_indexes"))
    gated = create_gated(db)
    db.execute(f"{CLOSE_GATE}; SELECT pg_advisory_lock(2)")
    pool_path(db, gated).unlink()
    assert gated.status(db, "state") == "needs rebuild"
    await_waiter(db, "advisory")
    path.unlink()

    waits = "WHERE CASE WHEN n = 3500 THEN pg_advisory_xact_lock(2) IS NOT NULL ELSE true END"
    writer = in_background(cluster.connect().execute, f"{insertion(3001, 4000, 'n % 2')} {waits}")
    waiting = "SELECT count(*) FROM pg_locks WHERE objid = 2 AND NOT granted"
    wait_until(lambda: scalar(db, waiting), "the writer to wait")
    db.execute(OPEN_GATE)
    db.execute("SELECT pmaccel_ensure_ready('t_k')")
    db.execute("SELECT pg_advisory_unlock(2)")
    writer.result()
    query = "SELECT count(*), sum(n) FROM t WHERE k = 0"
    steer(db, "Index Scan")
    assert index_nodes(db, query, "t_k")
    assert db.execute(query).fetchone() == (2000, sum(range(0, 4001, 2)))
    check(db, "t_k")


def test_a_cursor_passes_over_the_rows_that_vacuum_has_taken_from_its_batch(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    create(db)
    db.execute(insertion(1, 5000, "42"))
    db.execute("DELETE FROM t WHERE n > 2000 AND n % 3 <> 0")
    reader = cluster.connect()
    query = "SELECT k FROM t WHERE k = 42"
    steer(reader, "Index Only Scan")
    assert [node["Node Type"] for node in index_nodes(reader, query, "t_k")] == ["Index Only Scan"]
    reader.execute(f"BEGIN; DECLARE c CURSOR FOR {query}")
    assert reader.execute("FETCH 1500 c").rowcount == 1500
    db.execute("VACUUM (INDEX_CLEANUP on, TRUNCATE off) t")
    assert reader.execute("FETCH ALL c").rowcount == 1500


def test_the_planner_prices_a_lookup_above_that_of_cceh_and_below_a_pass(db):
    db.execute("""CREATE TABLE t AS SELECT n AS a, n AS b FROM generate_series(1, 20000) n;
        CREATE INDEX t_k ON t USING wbtree (a, b); ANALYZE t""")
    lookup = "SELECT * FROM t WHERE a = 5 AND b = 5"

    def cost(query):
        return index_nodes(db, query, "t_k", "COSTS")[0]["Total Cost"]

    assert 10 * cost(lookup) < cost("SELECT * FROM t WHERE a = 5")
    assert compare(db, [lookup], "t_k") == 1
    db.execute("RESET ALL; CREATE INDEX faster ON t USING cceh (a, b)")
    assert plan_nodes(db, lookup)[0]["Index Name"] == "faster"


def test_it_takes_no_option(db):
    db.execute("CREATE TABLE t (k int); CREATE INDEX t_k ON t USING wbtree (k)")
    for statement in (
        "CREATE INDEX ON t USING wbtree (k) WITH (fillfactor = 50)",
        "ALTER INDEX t_k SET (fillfactor = 50)",
    ):
        with pytest.raises(psycopg.errors.InvalidParameterValue, match='parameter "fillfactor"'):
            db.execute(statement)
