"""Limits on a distance, where the executor tests the index condition itself or hands it on."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from sstree_support import analyze, create, rows_read

from harness.plans import plan_text, require_index
from harness.process import wait_until


@pytest.mark.parametrize("bitmap", [True, False])
def test_a_row_that_moves_out_of_the_ball_is_not_updated(db, connect, bitmap):
    create(db)
    db.execute(f"SET enable_bitmapscan = {bitmap}; SET enable_indexscan = {not bitmap}")
    db.execute("INSERT INTO t VALUES (1, '{1}'), (2, '{2}'), (3, '{9}')")
    update = "UPDATE t SET id = -id WHERE v <-> '{0}' < 3 RETURNING id"
    require_index(db, update, "t_v")
    other = connect()
    other.execute("BEGIN; UPDATE t SET v = ARRAY[id * 2] WHERE id < 3")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(db.execute, update)
        blockers = "SELECT pg_blocking_pids(%s)"
        wait_until(lambda: other.execute(blockers, [db.info.backend_pid]).fetchone()[0], "the lock")
        other.execute("COMMIT")
        assert waiting.result().fetchall() == [(-1,)]


def test_parallel_workers_search_balls(db):
    create(db)
    db.execute("INSERT INTO t SELECT i, ARRAY[i, 0] FROM generate_series(1, 3000) i")
    db.execute("""
        ANALYZE t; RESET enable_seqscan;
        SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
        SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off""")
    join = "SELECT count(*) FROM t a JOIN t b ON a.v <-> b.v <= 1"
    require_index(db, join, "t_v")
    assert "Gather" in plan_text(db, join)
    assert db.execute(join).fetchall() == [(3 * 3000 - 2,)]


@pytest.fixture
def circle(db):
    """Row i points i / 1000 radians away from (1, 0), and row -1 is the zero vector."""
    create(db)
    db.execute("""
        INSERT INTO t SELECT i, ARRAY[cos(i / 1000.0), sin(i / 1000.0)]
        FROM generate_series(0, 2999) i;
        INSERT INTO t VALUES (-1, '{0,0}'), (-2, NULL);
        REINDEX INDEX t_v; ANALYZE t; RESET enable_seqscan""")


@pytest.mark.usefixtures("circle")
@pytest.mark.parametrize(
    ("condition", "has_zero"),
    [
        ("1 - (v <=> '{1,0}') > 0.99999", True),
        ("0.99999 <= 1 - ('{1,0}' <=> v)", True),
        ("1 - (v <=> '{1,0}') BETWEEN 0.99999 AND 1", False),
        ("-(v <#> '{1,0}') > 0.99999", False),
        ("0.99999::real < (v <#> '{1,0}') * -1", False),
    ],
)
def test_a_least_similarity_stops_the_scan(db, condition, has_zero):
    """NaN is greater than any number, so the zero vector passes as it does without an index."""
    query = f"SELECT id FROM t WHERE {condition} ORDER BY v <=> '{{1,0}}' LIMIT 10"
    assert [row for (row,) in db.execute(query)] == [0, 1, 2, 3, 4] + [-1] * has_zero
    nodes = analyze(db, query)
    assert "Seq Scan" not in nodes or nodes["Seq Scan"]["Actual Loops"] == 0
    assert rows_read(nodes.get("Bitmap Heap Scan") or nodes["Index Scan"]) <= 6


@pytest.mark.usefixtures("circle")
def test_odd_similarities_in_a_generic_plan(db):
    db.execute("SET plan_cache_mode = force_generic_plan")
    query = "SELECT count(*) FROM t WHERE $3 - (v <=> $1) >= $2"
    db.execute(f"PREPARE indexed (real[], float8, int) AS {query}")
    db.execute(f"PREPARE scanned (real[], float8, int) AS {query} IS TRUE")
    require_index(db, "EXECUTE indexed ('{1,0}', 1, 1)", "t_v")
    assert "t_v" not in plan_text(db, "EXECUTE scanned ('{1,0}', 1, 1)")
    for centre in ("'{1,0}'", "'{0,0}'", "NULL"):
        for least in ("1", "0.5", "'NaN'", "'Infinity'", "'-Infinity'", "1e308", "NULL"):
            arguments = f"({centre}, {least}, 1)"
            found = db.execute(f"EXECUTE indexed {arguments}").fetchall()
            assert found == db.execute(f"EXECUTE scanned {arguments}").fetchall(), arguments


@pytest.mark.usefixtures("circle")
@pytest.mark.parametrize(("radius", "rows"), [(0.002, 2), (0.1, 100), (1, 1047), (3, 3001)])
def test_the_rows_within_a_radius_are_estimated_from_the_data(db, radius, rows):
    query = f"EXPLAIN (FORMAT JSON) SELECT id FROM t WHERE v <-> '{{1,0}}' < {radius}"
    [(explained,)] = db.execute(query)
    assert rows / 3 - 10 <= explained[0]["Plan"]["Plan Rows"] <= rows * 3 + 10


@pytest.fixture
def guarded(db, circle):
    db.execute(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON t USING (id % 2 = 0)"
    )
    db.execute("""
        CREATE FUNCTION tell(id int, distance float8) RETURNS bool LANGUAGE plpgsql COST 0.0001
        IMMUTABLE AS 'BEGIN RAISE NOTICE ''%'', id; RETURN true; END'""")


@pytest.mark.usefixtures("guarded")
@pytest.mark.parametrize("limit", ["v <=> '{1,0}' < 0.00001", "1 - (v <=> '{1,0}') > 0.99999"])
@pytest.mark.parametrize("order", ["", "ORDER BY v <=> '{1,0}' LIMIT 10"])
def test_row_security_shows_no_hidden_row_to_a_function(db, limit, order):
    told = set()
    db.add_notice_handler(lambda notice: told.add(int(notice.message_primary)))
    db.execute("SET ROLE pg_read_all_data")
    query = f"SELECT id FROM t WHERE tell(id, v <=> '{{1,0}}') AND {limit} {order}"
    assert sorted(db.execute(query)) == [(0,), (2,), (4,)]
    assert told >= {0, 2, 4}
    assert all(row % 2 == 0 for row in told)
    assert rows_read(analyze(db, query)["Index Scan"]) <= 6


@pytest.mark.usefixtures("guarded")
def test_row_security_raises_no_error_for_a_hidden_row(db):
    """One error would tell the hidden vectors' length, and the other that a point is far out."""
    db.execute("ALTER POLICY even ON t USING (id = -2); ALTER TABLE t ADD p point")
    db.execute("INSERT INTO t VALUES (1, NULL, '(1.7e308,1.7e308)'), (3, NULL, '(0,0)')")
    db.execute("CREATE INDEX t_p ON t USING sstree (p); SET enable_seqscan = off")
    conditions = {
        "v <-> '{1,2,3}' < 1": "t_v",
        "1 - (v <=> '{1,2,3}') > 0.5": "t_v",
        "p <-> '(0,0)' <= 'Infinity'": "t_p",
    }
    for condition, index in conditions.items():
        query = f"SELECT id FROM t WHERE {condition}"
        with pytest.raises(psycopg.DataError):
            db.execute(query)
        db.execute("SET ROLE pg_read_all_data")
        require_index(db, query, index)
        assert db.execute(query).fetchall() == []
        db.execute("RESET ROLE")


@pytest.mark.usefixtures("guarded")
def test_row_security_keeps_the_data_out_of_estimates(db):
    db.execute("SET ROLE pg_read_all_data")
    query = "EXPLAIN SELECT id FROM t WHERE v <-> '{{1,0}}' < {}"
    assert len({db.execute(query.format(radius)).fetchone() for radius in (0.002, 1, 3)}) == 1
