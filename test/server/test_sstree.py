"""sstree through SQL, against a sequential scan."""

from decimal import Decimal

import numpy as np
import psycopg
import pytest
from sstree_support import assert_exact, clusters, create, literal, load

from harness.plans import plan_text, require_index

SEED = 5


def any_magnitude(random, shape, least, greatest):
    return random.choice([-1, 1], shape) * 10 ** random.uniform(least, greatest, (shape[0], 1))


DATA = {
    "clusters": lambda random: clusters(random, 12000, 33),
    "one dimension": lambda random: random.normal(0, 1, (12000, 1)),
    "ties": lambda random: random.integers(-3, 4, (12000, 4)),
    "huge": lambda random: random.uniform(-3.4e38, 3.4e38, (6000, 5)),
    "subnormal": lambda random: random.integers(-200, 200, (6000, 3)) * 1.401298464e-45,
    "all magnitudes": lambda random: any_magnitude(random, (6000, 3), -44, 38),
    "a rounding error apart": lambda random: 1e7 + random.integers(0, 12, (6000, 6)),
    "3072 dimensions": lambda random: clusters(random, 100, 3072),
    "4096 dimensions": lambda random: clusters(random, 200, 4096),
}


@pytest.mark.parametrize("name", DATA)
def test_vectors_come_in_exact_order(db, name):
    vectors = DATA[name](np.random.default_rng(SEED))
    queries = [literal(v) for v in (vectors[0], vectors[7], np.full_like(vectors[0], -1e30, float))]
    create(db)
    load(db, [None if i % 97 == 0 else literal(v) for i, v in enumerate(vectors[1:])])
    for change, traversal, simd in [
        ("ANALYZE t", "nearest_first", "on"),
        ("DELETE FROM t WHERE id % 11 = 1", "psb", "off"),
        ("VACUUM (INDEX_CLEANUP ON) t", "nearest_first", "avx2"),
        ("REINDEX INDEX t_v", "psb", "on"),
    ]:
        db.execute(change)
        db.execute(f"SET pmaccel.knn_traversal = {traversal}; SET pmaccel.knn_simd = {simd}")
        for query in queries:
            assert_exact(db, query, limit=10)
        for operator in ("<=>", "<#>"):
            assert_exact(db, queries[0], limit=10, operator=operator)
        assert_exact(db, queries[0], where="id % 100 = 3", limit=10)
        assert_exact(db, queries[1], queries[0], limit=150)
        assert_exact(db, queries[1])
        db.execute("SELECT pmaccel_check('t_v')")
    radius = f"('{queries[1]}'::real[] <-> '{queries[0]}')"
    assert_exact(db, queries[1], queries[0], where=f"v <-> '{queries[1]}' <= {radius}")


@pytest.mark.parametrize("exponents", [(0, 2), (-323, -300), (-320, 300), (145, 155)])
def test_points_come_in_exact_order(db, exponents):
    random = np.random.default_rng(SEED)
    coordinates = any_magnitude(random, (6000, 2), *exponents) * random.uniform(1, 2, (6000, 2))
    points = [f"({x!r},{y!r})" for x, y in coordinates.tolist()]
    odd = ["(NaN,0)", "(Infinity,NaN)", "(1,-Infinity)"]
    create(db, "point")
    load(db, [*odd, None] * 50 + points)
    for change in ("ANALYZE t", "REINDEX INDEX t_v"):
        db.execute(change)
        for query in [points[0], "(0,0)", "(1e200,1)", *odd]:
            assert_exact(db, query, limit=10)
            assert_exact(db, query)
        db.execute("SELECT pmaccel_check('t_v')")
    for query in (points[0], odd[2]):
        radius = f"(point '{points[1]}' <-> '{query}')"
        assert_exact(db, query, where=f"v <-> '{query}' <= {radius}")


def test_all_instruction_sets_give_the_same_bits(db):
    random = np.random.default_rng(SEED)
    create(db)
    db.execute("DROP INDEX t_v")
    load(db, [literal(random.normal(0, 1, length)) for length in [*range(1, 40), 784] * 2])
    query = """
        SELECT a.v <-> b.v, a.v <=> b.v, a.v <#> b.v
        FROM t a JOIN t b ON cardinality(a.v) = cardinality(b.v) ORDER BY 1, 2, 3"""
    with_simd = db.execute(query).fetchall()
    for limit in ("avx2", "off"):
        db.execute(f"SET pmaccel.knn_simd = {limit}")
        assert db.execute(query).fetchall() == with_simd


def test_many_copies_of_one_vector(db):
    create(db)
    db.execute("INSERT INTO t SELECT i, '{1,2,3}' FROM generate_series(1, 100000) i")
    db.execute("INSERT INTO t VALUES (0, '{1,2,4}')")
    for change in ("ANALYZE t", "REINDEX INDEX t_v"):
        db.execute(change)
        assert_exact(db, "{1,2,3}", limit=10)
        assert_exact(db, "{1,2,5}")


def backend_bytes(db):
    return db.execute("SELECT sum(total_bytes) FROM pg_backend_memory_contexts").fetchone()[0]


def test_memory_stays_flat_over_rescans(db):
    create(db)
    load(db, map(literal, clusters(np.random.default_rng(SEED), 2000, 4)))
    query = """
        SELECT n.id FROM generate_series(1, 200000) i,
        LATERAL (SELECT id FROM t ORDER BY v <-> ARRAY[i % 10000, 0, 0, 0]::real[] LIMIT 1) n"""
    require_index(db, query, "t_v")
    with db.transaction():
        db.execute(f"DECLARE c CURSOR FOR {query}")
        db.execute("MOVE 1000 IN c")
        early = backend_bytes(db)
        assert db.execute("MOVE 198000 IN c").rowcount == 198000
        assert backend_bytes(db) - early < 100_000


def test_a_cursor_outlasts_packing_and_vacuum(db, connect):
    vectors = [literal(v) for v in clusters(np.random.default_rng(SEED), 5000, 8)]
    create(db)
    load(db, vectors)
    db.execute("DELETE FROM t WHERE id % 2 = 0")
    query = f"SELECT id FROM t ORDER BY v <-> '{vectors[0]}'"
    require_index(db, query, "t_v")
    expected = db.execute(f"SELECT id FROM t ORDER BY (v <-> '{vectors[0]}') + 0").fetchall()
    other = connect()
    found = []
    with db.transaction():
        db.execute(f"DECLARE c CURSOR FOR {query}")
        for count in (1, 30, 300, "ALL"):
            found += db.execute(f"FETCH {count} FROM c").fetchall()
            other.execute("VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) t")
            load(other, vectors)
    assert found == expected


def test_a_scan_without_keys_returns_no_vacuumed_row(db, connect):
    create(db)
    db.execute("INSERT INTO t SELECT i, ARRAY[i] FROM generate_series(1, 1000) i")
    db.execute("DELETE FROM t WHERE id > 2")
    assert "Index Only Scan using t_v" in plan_text(db, "SELECT FROM t")
    with db.transaction():
        db.execute("DECLARE c CURSOR FOR SELECT FROM t")
        db.execute("MOVE 1 IN c")
        connect().execute("VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) t")
        assert db.execute("MOVE ALL IN c").rowcount == 1


@pytest.mark.parametrize("rows", [1, 3000])
def test_an_emptied_index_takes_any_dimensions(db, rows):
    create(db)
    db.execute(f"INSERT INTO t SELECT i, ARRAY[i, 0] FROM generate_series(1, {rows}) i")
    db.execute("INSERT INTO t VALUES (0, NULL); DELETE FROM t WHERE id > 0")
    with pytest.raises(psycopg.errors.DataException, match="expected 2 dimensions, not 3"):
        db.execute("INSERT INTO t VALUES (1, '{1,2,3}')")
    db.execute("VACUUM (INDEX_CLEANUP ON) t")
    db.execute("INSERT INTO t VALUES (1, '{1,2,3}')")
    assert_exact(db, "{0,0,0}")


def test_declared_dimensions_outlast_the_last_vector(db):
    create(db, options="WITH (dimensions = 2)")
    db.execute("INSERT INTO t VALUES (1, '{1,2}'); DELETE FROM t")
    db.execute("VACUUM (INDEX_CLEANUP ON) t")
    with pytest.raises(psycopg.errors.DataException, match="expected 2 dimensions, not 3"):
        db.execute("INSERT INTO t VALUES (1, '{1,2,3}')")


def test_deleted_rows_of_other_dimensions_do_no_harm(make_cluster):
    cluster = make_cluster({"max_prepared_transactions": 1}).start()
    cluster.create_database("d")
    with cluster.connect("d") as db, cluster.connect("d") as old:
        create(db)
        db.execute("DROP INDEX t_v")
        load(db, [literal([i] * length) for length in (2, 3, 4, 3) for i in range(300)])

        # Keeps the deleted rows from dying, also over the restart.
        old.execute("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'old'")
        db.execute("DELETE FROM t WHERE cardinality(v) <> 3")
        db.execute("CREATE INDEX t_v ON t USING sstree (v)")
        assert_exact(db, "{7,7,7}")
        [(pool,)] = db.execute("SELECT pool_path FROM pmaccel_indexes")
    cluster.stop()
    (cluster.datadir / pool).unlink()
    with cluster.start().connect("d") as db:
        db.execute("SET enable_seqscan = off; SELECT pmaccel_ensure_ready('t_v')")
        assert db.execute("SELECT opened_by FROM pmaccel_indexes").fetchall() == [("rebuild",)]
        db.execute("INSERT INTO t VALUES (-1, '{7,7,8}')")
        with pytest.raises(psycopg.errors.DataException, match="expected 3 dimensions, not 2"):
            db.execute("INSERT INTO t VALUES (-2, '{1,2}')")
        assert_exact(db, "{7,7,7}")
        db.execute("SELECT pmaccel_check('t_v')")
        db.execute("ROLLBACK PREPARED 'old'")
        db.execute("VACUUM t")
        assert_exact(db, "{7,7,7}")


def test_a_rebuild_passes_over_deleted_rows_that_are_no_vectors(make_cluster):
    cluster = make_cluster({"max_prepared_transactions": 1}).start()
    cluster.create_database("d")
    with cluster.connect("d") as db:
        create(db)
        db.execute("DROP INDEX t_v")
        load(db, ["{1,2}", "{}", "{NaN,1}", "{NULL,1}", "{{1,2}}", literal([1] * 9000)])
        db.execute("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'old'")
        db.execute("DELETE FROM t WHERE id > 0")
        db.execute("CREATE INDEX CONCURRENTLY t_v ON t USING sstree (v)")
        [(pool,)] = db.execute("SELECT pool_path FROM pmaccel_indexes")
    cluster.stop()
    (cluster.datadir / pool).unlink()
    with cluster.start().connect("d") as db:
        db.execute("SET enable_seqscan = off; INSERT INTO t VALUES (9, '{1,3}')")
        with pytest.raises(psycopg.errors.DataException, match="must not be empty"):
            db.execute("INSERT INTO t VALUES (10, '{}')")
        db.execute("SELECT pmaccel_ensure_ready('t_v')")
        assert_exact(db, "{0,0}")
        db.execute("SELECT pmaccel_check('t_v')")


def test_disk_use_levels_off(db):
    create(db)
    load(db, map(literal, clusters(np.random.default_rng(SEED), 10000, 16)))
    sizes = []
    for turn in range(40):
        db.execute(f"UPDATE t SET v[1] = v[1] + 1 WHERE hashint4(id * 41 + {turn}) % 4 = 0")
        db.execute("VACUUM (INDEX_CLEANUP ON) t")
        sizes += db.execute("SELECT pool_bytes FROM pmaccel_indexes").fetchone()
    assert sizes[-1] <= sizes[15] * 1.15, sizes
    assert_exact(db, literal([5000] * 16))


@pytest.mark.parametrize("operator", ["<->", "<=>", "<#>"])
def test_a_python_list_is_a_query(db, operator):
    create(db)
    load(db, map(literal, clusters(np.random.default_rng(SEED), 500, 2)))
    for query in ([1.5, 0.1], [3, 4], [70000, 1], [2**40, 1], [Decimal("1.5"), Decimal(2)]):
        cast = f"SELECT id FROM t ORDER BY (v {operator} '{literal(query)}') + 0 LIMIT 5"
        for key in (f"v {operator} %s", f"%s {operator} v", f"v {operator} %b"):
            select = f"SELECT id FROM t ORDER BY {key} LIMIT 5"
            assert "Order By: (v " in str(db.execute(f"EXPLAIN {select}", [query]).fetchall())
            assert db.execute(select, [query]).fetchall() == db.execute(cast).fetchall()


def test_a_long_vector_is_not_fetched_only_to_be_ordered_by(db):
    create(db)
    load(db, map(literal, clusters(np.random.default_rng(SEED), 50, 1000)))
    order = f"ORDER BY v <-> '{literal([0] * 1000)}' LIMIT 10"
    count = """
        SELECT pg_stat_get_xact_blocks_fetched(reltoastrelid) FROM pg_class WHERE relname = 't'"""

    def toast_reads(query):
        require_index(db, query, "t_v")
        with db.transaction():
            [(before,)] = db.execute(count)
            db.execute(query)
            return db.execute(count).fetchone()[0] - before

    assert toast_reads(f"SELECT id FROM t {order}") == 0
    assert toast_reads(f"SELECT id, v[1] FROM t {order}") > 0


def test_the_planner_picks_the_index_where_it_helps(db):
    create(db)
    load(db, map(literal, clusters(np.random.default_rng(SEED), 30000, 16)))
    db.execute("CREATE INDEX t_id ON t (id); ANALYZE t; RESET enable_seqscan")
    order = f"ORDER BY v <-> '{literal([0] * 16)}'"
    require_index(db, f"SELECT id FROM t {order} LIMIT 10", "t_v")
    require_index(db, f"SELECT id FROM t WHERE id > 15000 {order} LIMIT 10", "t_v")
    require_index(db, f"SELECT id FROM t WHERE v <-> '{literal([0] * 16)}' < 500", "t_v")
    require_index(db, "SELECT b.id FROM t a JOIN t b ON a.v <-> b.v < 500", "t_v")
    for query in (
        f"SELECT id FROM t {order}",
        f"SELECT id FROM t WHERE id < 50 {order} LIMIT 10",
        f"SELECT id FROM t {order} DESC LIMIT 10",
        "SELECT count(*) FROM t",
    ):
        assert "t_v" not in plan_text(db, query), query


def test_the_planner_picks_the_index_for_vectors_that_are_toasted(db):
    create(db)
    db.execute("ALTER TABLE t ALTER v SET STORAGE EXTERNAL; DROP INDEX t_v")
    db.execute("SELECT setseed(0)")
    db.execute(
        "INSERT INTO t SELECT i, ARRAY(SELECT random() + 0 * i FROM generate_series(1, 4096))"
        " FROM generate_series(1, 500) i"
    )
    db.execute("CREATE INDEX t_v ON t USING sstree (v); ANALYZE t; RESET enable_seqscan")
    require_index(db, f"SELECT id FROM t ORDER BY v <=> '{literal([1] * 4096)}' LIMIT 1", "t_v")


def test_another_key_can_break_the_ties_of_an_index_scan(db):
    create(db)
    load(db, map(literal, np.random.default_rng(SEED).integers(0, 30, (10000, 2))))
    db.execute("ANALYZE t; RESET enable_seqscan")
    query = "SELECT id FROM t ORDER BY {}, id DESC LIMIT 40"
    indexed, scanned = query.format("v <-> '{7,7}'"), query.format("(v <-> '{7,7}') + 0")
    require_index(db, indexed, "t_v")
    assert db.execute(indexed).fetchall() == db.execute(scanned).fetchall()
