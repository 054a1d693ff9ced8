"""Queries on PostGIS's types get an fbrtree index wherever they would get GiST."""

import psycopg
import pytest
from postgis_support import create_postgis, require_postgis
from scans import index_nodes, parallel_plans, plan_nodes
from spatial_values import assert_as_scanned, scanned, searched
from subjects import scalar

from harness.plans import plan_text, require_index

ROWS = 5000
HERE = "ST_Point(8, 46, 4326)"
TILE = "ST_MakeEnvelope(7.8, 45.8, 8.2, 46.2, 4326)"
FAR_TILE = "ST_MakeEnvelope(9.8, 46.8, 10, 47, 4326)"
# The same rows twice: t has fbrtree indexes, and t_gist has GiST's.
TABLES = f"""
    CREATE TABLE t AS SELECT n, k, k::geography AS place
        FROM generate_series(1, {ROWS}) n, ST_Point(8 + 2 * sin(n), 46 + sin(n * sqrt(2)), 4326) k;
    CREATE TABLE t_gist AS TABLE t;
    CREATE TABLE probes AS SELECT n AS id, k AS q, place, ST_Expand(k, 0.1) AS area, n / 1e3 AS d
        FROM t WHERE n <= 20;
    CREATE INDEX t_k ON t USING fbrtree (k);
    CREATE INDEX t_place ON t USING fbrtree (place);
    CREATE INDEX t_gist_k ON t_gist USING gist (k);
    CREATE INDEX t_gist_place ON t_gist USING gist (place);
    ANALYZE t, t_gist, probes"""

CONDITIONS = {
    f"ST_Intersects(k, {TILE})": "k",
    f"ST_Contains({TILE}, k)": "k",
    f"ST_Within(k, {TILE}) AND n % 2 = 0": "k",
    f"ST_DWithin({HERE}, k, 0.2)": "k",
    f"ST_Intersects(k, {TILE}) OR (ST_Covers({FAR_TILE}, k) AND n > 9)": "k",
    "ST_Intersects(k, (SELECT area FROM probes WHERE id = 3))": "k",
    f"k && {TILE}::box2d": "k",
    f"ST_DWithin(place, {HERE}::geography, 20000)": "place",
    f"ST_DWithin({HERE}::geography, place, 20000, use_spheroid => false)": "place",
    f"ST_Covers({TILE}::geography, place)": "place",
}
JOINS = {
    "probes p JOIN {t} t ON ST_Contains(p.area, t.k)": "k",
    "probes p JOIN {t} t ON ST_DWithin(t.k, p.q, p.d)": "k",
    "probes p LEFT JOIN {t} t ON ST_DWithin(p.place, t.place, 3000) AND t.n > p.id": "place",
    "probes p JOIN {t} t ON ST_Equals(t.k, p.q) OR ST_Touches(t.k, p.area)": "k",
    "probes p, LATERAL (SELECT n FROM {t} ORDER BY p.q <-> k LIMIT 3) t": "k",
    "probes p, LATERAL (SELECT n FROM {t} ORDER BY place <-> p.place LIMIT 3) t": "place",
}
# Each gives an id and an n. A condition must not reach the index from the wrong side of a join.
OUTER_JOINS = (
    "SELECT id, n FROM t RIGHT JOIN probes ON ST_DWithin(k, q, d) AND n > 4000",
    """SELECT id, 0 FROM probes
        WHERE NOT EXISTS (SELECT FROM t WHERE ST_DWithin(k, q, d) AND n > 20)""",
    "SELECT id, 0 FROM probes WHERE EXISTS (SELECT FROM t WHERE ST_DWithin(k, q, d) AND n > 20)",
    f"""SELECT id, n FROM t LEFT JOIN probes ON ST_Within(k, {TILE}) AND ST_Covers(area, k)
        WHERE ST_DWithin(k, {HERE}, 0.5)""",
    """SELECT p.id, n FROM probes p LEFT JOIN probes o ON o.id = p.id + 10
        LEFT JOIN t ON ST_Intersects(k, o.area)""",
    f"""SELECT p.id, n FROM probes p
        LEFT JOIN (SELECT id, coalesce(area, {TILE}) AS area FROM probes) o ON o.id = p.id + 10
        LEFT JOIN t ON ST_Intersects(k, o.area)""",
    f"""SELECT p.id, n FROM probes p LEFT JOIN probes o ON o.id = p.id + 10
        LEFT JOIN t ON ST_Intersects(k, coalesce(o.area, {TILE}))""",
    f"""SELECT id, n FROM probes LEFT JOIN t ON ST_DWithin(k, q, d) AND n > 20
        WHERE ST_Within(k, ST_Expand({TILE}, 1)) OR n IS NULL""",
    """SELECT id, n FROM probes
        LEFT JOIN (SELECT n, k FROM t UNION ALL SELECT -n, k FROM t) u ON ST_DWithin(q, k, d)""",
)


@pytest.fixture(scope="module")
def whole(shared_cluster):
    with shared_cluster.connect() as db:
        require_postgis(db)
    shared_cluster.create_database("postgis_planner")
    with shared_cluster.connect("postgis_planner", options="-c jit=off") as db:
        create_postgis(db)
        db.execute(TABLES)
        yield db
    with shared_cluster.connect() as db:
        db.execute("DROP DATABASE postgis_planner WITH (FORCE)")


@pytest.fixture
def db(whole):
    with whole.transaction(force_rollback=True):
        yield whole


def assert_index_is_chosen(db, query, index):
    """By a planner that is left free. The answer must be a scan's, and not empty."""
    require_index(db, query, index)
    assert "pmaccel_postgis_call" not in plan_text(db, query)
    assert db.execute(query).fetchall() == scanned(db, query) != []


def estimated_rows(db, query):
    return plan_nodes(db, query, "COSTS ON")[0]["Plan Rows"]


def assert_like_gist(db, query, column):
    ours, theirs = (query.format(t=table) for table in ("t", "t_gist"))
    require_index(db, theirs, f"t_gist_{column}")
    assert_index_is_chosen(db, ours, f"t_{column}")
    assert estimated_rows(db, ours) == estimated_rows(db, theirs)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_condition_gets_the_index_and_the_estimate_of_postgis(db, condition):
    assert_like_gist(db, f"SELECT n FROM {{t}} WHERE {condition} ORDER BY n", CONDITIONS[condition])


@pytest.mark.parametrize("join", JOINS)
def test_so_does_a_join(db, join):
    assert_like_gist(db, f"SELECT p.id, t.n FROM {join} ORDER BY 1, 2", JOINS[join])


def test_outer_joins_keep_their_unmatched_rows(db):
    db.execute("SET LOCAL enable_seqscan = off")
    for join in OUTER_JOINS:
        assert_index_is_chosen(db, f"{join} ORDER BY 1, 2", "t_k")


@pytest.mark.parametrize(
    ("condition", "column"),
    [
        (f"ST_Intersects(k, {TILE})", "k"),
        (f"ST_DWithin(k, {HERE}, 0.3)", "k"),
        (f"ST_DWithin(place, {HERE}::geography, 30000)", "place"),
    ],
)
def test_the_index_condition_has_the_selectivity_of_postgis(db, condition, column):
    db.execute("SET LOCAL enable_indexscan = off; SET LOCAL enable_seqscan = off")
    [ours], [theirs] = (
        index_nodes(db, f"SELECT n FROM {table} WHERE {condition}", f"{table}_{column}", "COSTS ON")
        for table in ("t", "t_gist")
    )
    assert ours["Plan Rows"] == theirs["Plan Rows"] > 1


def test_parameters_of_a_generic_plan(db):
    query = "SELECT n FROM t WHERE ST_DWithin(k, {}, {}) ORDER BY n".format
    db.execute("SET LOCAL plan_cache_mode = force_generic_plan")
    db.execute(f"PREPARE near (geometry, float8) AS {query('$1', '$2')}")
    assert "Index Cond: (k <->? ROW($1, $2))" in plan_text(db, f"EXECUTE near({HERE}, 1)")
    counts = []
    for pair in [(HERE, 0.1), (TILE, 0.1), ("NULL::geometry", 1), (HERE, "NULL")]:
        rows = db.execute("EXECUTE near({}, {})".format(*pair)).fetchall()
        assert rows == scanned(db, query(*pair))
        counts.append(len(rows))
    assert 0 < counts[0] < counts[1] and counts[2:] == [0, 0]
    db.execute("DEALLOCATE near")


def test_expressions_partial_indexes_and_domains(db):
    db.execute("""
        CREATE DOMAIN site AS geometry;
        CREATE TABLE u AS SELECT n, k, k::site AS s FROM t;
        CREATE INDEX u_cast ON u USING fbrtree ((k::geography));
        CREATE INDEX u_moved ON u USING fbrtree (ST_Translate(k, 1, 0)) WHERE n > 100;
        CREATE INDEX u_site ON u USING fbrtree (s);
        ANALYZE u""")
    for index, rest in [
        ("u_cast", f"WHERE ST_DWithin(k::geography, {HERE}, 9000) ORDER BY n"),
        ("u_cast", f"ORDER BY k::geography <-> {HERE}::geography LIMIT 9"),
        ("u_moved", f"WHERE ST_Within(ST_Translate(k, 1, 0), {TILE}) AND n > 200 ORDER BY n"),
        ("u_site", f"WHERE ST_Intersects({TILE}, s) ORDER BY n"),
        ("u_site", f"ORDER BY s <-> {HERE} LIMIT 9"),
    ]:
        assert_index_is_chosen(db, f"SELECT n FROM u {rest}", index)


def test_each_partition_gets_its_own_kind_of_index(db):
    db.execute("""
        CREATE TABLE u (n int, k geometry) PARTITION BY HASH (n);
        CREATE TABLE u0 PARTITION OF u FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE u1 (k geometry, n int);
        ALTER TABLE u ATTACH PARTITION u1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO u SELECT n, k FROM t;
        CREATE INDEX u0_k_idx ON u0 USING gist (k);
        CREATE INDEX u1_k_idx ON u1 USING fbrtree (k);
        ANALYZE u""")
    for step in ("SELECT", "DROP INDEX u0_k_idx; CREATE INDEX ON u USING fbrtree (k)"):
        db.execute(step)
        for query in (
            f"SELECT n FROM u WHERE ST_Intersects(k, {TILE}) ORDER BY n",
            "SELECT id, n FROM probes JOIN u ON ST_DWithin(q, k, d) ORDER BY 1, 2",
            f"SELECT n FROM u ORDER BY k <-> {HERE} LIMIT 9",
        ):
            require_index(db, query, "u0_k_idx")
            assert_index_is_chosen(db, query, "u1_k_idx")


def test_a_gist_index_on_the_same_table_keeps_its_conditions(db):
    db.execute("DROP INDEX t_place; CREATE INDEX t_place ON t USING gist (place)")
    either = f"ST_Within(k, {FAR_TILE}) OR ST_DWithin(place, {HERE}::geography, 9000)"
    for index in ("t_k", "t_place"):
        assert_index_is_chosen(db, f"SELECT n FROM t WHERE {either} ORDER BY n", index)
    db.execute("CREATE INDEX t_some ON t USING gist (k) WHERE n % 2 = 0; ANALYZE t")
    either = f"ST_Within(k, {TILE}) AND n % 2 = 0 OR ST_Within(k, {FAR_TILE})"
    assert_index_is_chosen(db, f"SELECT n FROM t WHERE {either} ORDER BY n", "t_k")


def test_a_parallel_bitmap_scan(db):
    query = f"SELECT count(*) FROM t WHERE ST_DWithin(k, {HERE}, 0.5)"
    expected = scanned(db, query)
    with parallel_plans(db):
        db.execute("SET LOCAL enable_seqscan = off")
        assert "Parallel Bitmap Heap Scan" in plan_text(db, query)
        assert db.execute(query).fetchall() == expected


def test_what_implies_no_index_condition_gets_none(db):
    db.execute("""
        CREATE SCHEMA mine;
        CREATE FUNCTION mine.st_intersects(geometry, geometry) RETURNS boolean
            LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN true; END';
        SET LOCAL enable_seqscan = off""")
    for condition in (
        f"mine.st_intersects(k, {TILE})",
        f"NOT ST_Intersects(k, {TILE})",
        f"ST_Intersects(k, {TILE}) OR n > 9",
        f"ST_DWithin(k, {HERE}, n / 1e3)",
        f"ST_DWithin(k, {HERE}, 9 + random())",
        "ST_Intersects(k, k)",
        f"pmaccel_postgis_call(k, {TILE}, ST_Intersects(k, {FAR_TILE}) OR n > 0)",
    ):
        query = f"SELECT count(*) FROM t WHERE {condition}"
        assert "Index Cond" not in plan_text(db, query), condition
        assert scalar(db, query) > ROWS / 2


def test_row_security_hides_rows_from_the_functions_as_under_gist(db):
    db.execute("CREATE ROLE postgis_reader; GRANT SELECT ON t, t_gist TO postgis_reader")
    for table in ("t", "t_gist"):
        db.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
        db.execute(f"CREATE POLICY even ON {table} USING (n % 2 = 0)")
    db.execute("SET LOCAL ROLE postgis_reader; SET LOCAL enable_seqscan = off")
    for rest in (f"WHERE ST_Intersects(k, {TILE}) ORDER BY n", f"ORDER BY k <-> {HERE} LIMIT 9"):
        queries = [f"SELECT n FROM {table} {rest}" for table in ("t", "t_gist")]
        assert {"Index" in plan_text(db, query) for query in queries} == {"LIMIT" in rest}
        ours, theirs = (db.execute(query).fetchall() for query in queries)
        assert ours == theirs and {n % 2 for (n,) in ours} == {0}


def test_a_policy_that_calls_postgis_gets_the_index(db):
    near = f"ST_DWithin(k, {HERE}, 0.25)"
    expected = scanned(db, f"SELECT n FROM t WHERE ST_Within(k, {TILE}) AND {near} ORDER BY n")
    db.execute(f"""
        CREATE ROLE postgis_tenant; GRANT SELECT ON t TO postgis_tenant;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY tile ON t USING (ST_Within(k, {TILE}));
        SET LOCAL ROLE postgis_tenant""")
    query = f"SELECT n FROM t WHERE {near} ORDER BY n"
    [node] = index_nodes(db, query, "t_k")
    assert "<@?" in node["Index Cond"] and "<->?" not in node["Index Cond"]
    assert db.execute(query).fetchall() == expected != []


@pytest.mark.parametrize(
    ("rest", "column"),
    [
        (f"WHERE ST_Intersects(k, {TILE})", "k"),
        (f"WHERE ST_Contains({TILE}, k)", "k"),
        # The foreign row lies in a corner of the box that GiST searches, and outside the circle.
        ("WHERE ST_DWithin(k, ST_Point(8.09, 46.09, 4326), 0.1)", "k"),
        ("WHERE ST_DWithin(place, ST_Point(8.1, 46, 4326)::geography, 8000)", "place"),
        (f"ORDER BY k <-> {HERE} LIMIT 3", "k"),
        (f"ORDER BY place <-> {HERE}::geography LIMIT 3", "place"),
    ],
)
def test_mixed_srids_get_the_error_of_postgis(db, rest, column):
    for table in ("t_gist", "t"):
        query = f"SELECT n FROM {table} {rest}"
        require_index(db, query, f"{table}_{column}")
        db.execute(query)
        db.execute(f"INSERT INTO {table} SELECT 0, k, k FROM ST_Point(8, 46, 4269) k")
        with pytest.raises(psycopg.InternalError, match="mixed SRID"), db.transaction():
            db.execute(query)


@pytest.mark.parametrize(
    ("condition", "index", "message"),
    [
        (f"ST_DWithin(k, {HERE}, -1)", "t_k", "cannot be less than zero"),
        ("k <->? ROW(1, 2)", "t_k", "must be a row of geometry and double precision"),
        (f"place <->? ROW({HERE}, 2::float8)", "t_place", "must be a row of geography and"),
    ],
)
def test_a_bad_operand_is_refused(db, condition, index, message):
    with pytest.raises(psycopg.Error, match=message):
        searched(db, f"SELECT n FROM t WHERE {condition}", index=index)


def test_a_collection_with_an_empty_part(db):
    shape = "'SRID=4326;GEOMETRYCOLLECTION(POLYGON EMPTY, POINT(1 2), LINESTRING EMPTY)'::geometry"
    db.execute(f"INSERT INTO t VALUES (0, {shape})")
    for rest in (
        f"WHERE k ~= {shape}",
        "WHERE k <->? ROW(ST_Point(1, 3, 4326), 1::float8)",
        f"ORDER BY k <#> {shape} LIMIT 1",
    ):
        assert assert_as_scanned(db, f"SELECT n FROM t {rest}") == [(0,)], rest
