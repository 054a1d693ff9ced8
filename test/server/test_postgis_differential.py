"""fbrtree against a sequential scan, for all of PostGIS's operators, functions and shapes."""

import pytest
from postgis_support import Geographies, Geometries, create_postgis
from scans import index_nodes
from seeds import seeded_random
from spatial_values import assert_as_scanned, searched
from subjects import choose_scans, one_snapshot, scalar

ROWS = 150
PROBES = 14
NULL_SHARE = 0.02
KINDS = {kind.type: kind for kind in (Geometries, Geographies)}

OPERATORS = """SELECT oprname FROM pg_amop JOIN pg_operator o ON o.oid = amopopr
    JOIN pg_opclass ON opcfamily = amopfamily AND opcdefault JOIN pg_am m ON m.oid = opcmethod
    WHERE amname = %s AND opcintype = %s::regtype AND amoppurpose = %s ORDER BY amopstrategy"""
# ST_LineCrossingDirection has the support function too, but a number is never an index condition.
FUNCTIONS = """SELECT proname, pronargs FROM pg_proc
    WHERE prosupport = 'postgis_index_supportfn'::regproc AND proargtypes[0] = %s::regtype
        AND prorettype = 'boolean'::regtype ORDER BY 1"""

# PostGIS refuses some pairs, such as those with an invalid polygon, so this scan goes pair by pair.
# For such shapes its answer also changes once it has cached an argument that comes twice running.
# So both arguments change at each step.
SCAN = """DO $$
    DECLARE
        id int; q {type}; d float8; n int; k {type};
        ids int[]; rows int[]; results {result}[]; refusing int[];
    BEGIN
        FOR id, q, d, n, k IN SELECT * FROM probes p, t ORDER BY t.n - p.id, p.id LOOP
            BEGIN
                IF {condition} THEN
                    results := results || ({result_of_pair}); ids := ids || id; rows := rows || n;
                END IF;
            EXCEPTION WHEN internal_error OR data_exception OR feature_not_supported THEN
                refusing := refusing || id;
            END;
        END LOOP;
        DELETE FROM answers;
        INSERT INTO answers SELECT p.id, coalesce(p.id = ANY (refusing), false),
            ARRAY(SELECT r FROM unnest(ids, rows) u (i, r) WHERE i = p.id ORDER BY r),
            ARRAY(SELECT r::text FROM unnest(ids, results) u (i, r) WHERE i = p.id ORDER BY u.r)
        FROM probes p;
    END $$"""
# PostGIS takes some edges to meet those at their antipodes. No index returns such pairs.
FAR_SIDE = """SELECT n FROM t, probes
    WHERE id = %s AND NOT ST_IsEmpty(k::geometry) AND NOT ST_IsEmpty(q::geometry)
        AND NOT k && _ST_Expand(q, d + 5e6)"""
SEARCHES = ("Index Scan", "Bitmap Index Scan")


class Trial:
    """A table t (n, k), filled by a build, inserts and VACUUM, and a table of operands."""

    def __init__(self, db, values):
        self.db = db
        self.values = values
        self.type = values.type
        chance = values.chance
        db.execute(f"""
            CREATE TABLE t (n serial, k {self.type}) WITH (autovacuum_enabled = off);
            CREATE TABLE probes (id serial, q {self.type}, d float8);
            CREATE UNLOGGED TABLE answers (id int, refused bool, rows int[], results text[])""")
        self.insert("t (k)", ROWS // 2)
        options = f"futures = {chance.random() < 0.3}, fillfactor = {chance.choice([10, 75])}"
        db.execute(f"CREATE INDEX t_k ON t USING fbrtree (k) WITH ({options})")
        db.execute("ALTER TABLE t ALTER k SET STORAGE EXTERNAL")
        self.insert("t (k)", ROWS // 2)
        db.execute(f"INSERT INTO t (k) VALUES ({values.value('large')})")
        db.execute("DELETE FROM t WHERE n % 17 = 0")
        db.execute("VACUUM t")
        self.insert("probes (q)", PROBES)
        db.execute("""INSERT INTO probes (q) SELECT k FROM t WHERE n % 40 = 1
            UNION ALL SELECT 'POLYGON EMPTY' UNION ALL SELECT NULL""")
        if self.type == "geometry":
            db.execute("""INSERT INTO probes (q)
                SELECT ST_CurveToLine(k) FROM t WHERE ST_HasArc(k) ORDER BY n LIMIT 2""")
        distances = chance.choices(values.distances, k=2 * PROBES)
        db.execute("UPDATE probes SET d = (%s::float8[])[id]", [list(map(float, distances))])

    def insert(self, target, count):
        chance = self.values.chance
        rows = (
            self.values.value() if chance.random() > NULL_SHARE else "NULL" for _ in range(count)
        )
        self.db.execute(f"INSERT INTO {target} VALUES ({'), ('.join(rows)})")

    def scan(self, condition, result_of_pair="true", result="boolean"):
        fields = {"condition": condition, "result_of_pair": result_of_pair, "result": result}
        self.db.execute(SCAN.format(type=self.type, **fields))

    def describe(self, probe, rows):
        text = "left(ST_AsEWKT({}::geometry), 300)".format
        operand = self.db.execute(
            f"SELECT {text('q')}, d FROM probes WHERE id = {probe}"
        ).fetchone()
        shapes = self.db.execute(f"SELECT n, {text('k')} FROM t WHERE n = ANY (%s)", [list(rows)])
        return f"with q, d = {operand}, for {shapes.fetchall()}"

    def check_condition(self, condition):
        """Returns how many pairs matched."""
        found = assert_as_scanned(self.db, rows_where(condition), *SEARCHES)
        return sum(len(rows) for _, rows in found)

    def check_candidates(self, call):
        """The function stays in the plan as a filter, and gets every row that it would accept."""
        with one_snapshot(self.db):
            choose_scans(self.db, indexed=True)
            self.db.execute("SET LOCAL enable_bitmapscan = off")
            [node] = index_nodes(self.db, rows_where(call), "t_k")
        assert node["Filter"].startswith(call.partition("(")[0])
        candidates = dict(assert_as_scanned(self.db, rows_where(node["Index Cond"]), *SEARCHES))
        self.scan(call)
        answers = self.db.execute("SELECT id, rows FROM answers").fetchall()
        for probe, rows in answers:
            missed = set(rows) - set(candidates[probe])
            if missed and self.type == "geography":
                missed -= {n for (n,) in self.db.execute(FAR_SIDE, [probe])}
            assert not missed, f"{call} {self.describe(probe, missed)}"
        return sum(len(rows) for _, rows in answers)

    def check_order(self, distance, condition, limit):
        self.scan(condition, distance, "float8")
        found = f"SELECT ({distance})::text FROM t WHERE {condition} ORDER BY {distance}"
        query = f"""SELECT id, results[:{limit}], ARRAY({found} LIMIT {limit})
            FROM probes JOIN answers USING (id) WHERE NOT refused"""
        answers = searched(self.db, query)
        for probe, expected, found in answers:
            assert found == expected, f"{distance} {self.describe(probe, [])}"
        return len(answers)


def rows_where(condition):
    return f"SELECT id, ARRAY(SELECT n FROM t WHERE {condition} ORDER BY n) FROM probes ORDER BY id"


def catalog(db, query, *parameters):
    rows = db.execute(query, parameters).fetchall()
    assert rows
    return rows


def run_trial(db, values):
    trial = Trial(db, values)
    matches = {}
    for (operator,) in catalog(db, OPERATORS, "gist", trial.type, "s"):
        matches[operator] = trial.check_condition(f"k {operator} q")
    for function, argument_count in catalog(db, FUNCTIONS, trial.type):
        distance = ", d" if argument_count > 2 else ""
        calls = (f"{function}({pair}{distance})" for pair in ("k, q", "q, k"))
        matches[function] = sum(map(trial.check_candidates, calls))
    trial.check_condition("k <->? ROW(q, d) AND k && q AND k IS NOT NULL")
    for (operator,) in catalog(db, OPERATORS, "gist", trial.type, "o"):
        for condition, limit in (("true", ROWS), ("true", 5), ("k && q", 20)):
            matches[operator] = trial.check_order(f"k {operator} q", condition, limit)
    db.execute("SELECT pmaccel_check('t_k')")
    return {name for name, count in matches.items() if count == 0}


@pytest.mark.parametrize("name", KINDS)
def test_every_operator_and_function_answers_as_a_scan_does(db, soak, name):
    create_postgis(db)
    values = KINDS[name](seeded_random())
    unmatched = []
    for number in range(20 if soak else 1):
        db.execute(f"CREATE SCHEMA s{number}; SET search_path = s{number}, public")
        unmatched.append(run_trial(db, values))
    assert set.intersection(*unmatched) == set(), "the operands miss the rows"
    toast = scalar(db, "SELECT reltoastrelid::regclass FROM pg_class WHERE oid = 't'::regclass")
    assert scalar(db, f"SELECT count(*) FROM {toast}") > 0


# Pairs of points from a micrometre to a degree apart, all over the globe. Each fifth has a twin.
SPREAD = """CREATE TABLE t AS SELECT n, ST_Point(x, y, 4326)::{type} AS k,
        ST_Point(x + step * (n % 3 - 1), y + step * (n % 2), 4326)::{type} AS q
    FROM generate_series(1, 3000) n, float8(n - (n % 5 = 0)::int) place, float8(179 * sin(place)) x,
        float8(89 * sin(place * sqrt(2))) y, power(10::float8, -(n % 12)) step;
    CREATE INDEX t_k ON t USING fbrtree (k)"""


@pytest.mark.parametrize("name", KINDS)
def test_points_at_the_very_distance_and_in_a_long_order(db, name):
    create_postgis(db)
    db.execute(SPREAD.format(type=name))
    for rest in ("", ", false") if name == "geography" else ("",):
        within = f"ST_DWithin({{}}.k, p.q, ST_Distance(p.k, p.q{rest}){rest})".format
        expected = db.execute(f"SELECT n FROM t p WHERE {within('p')} ORDER BY n").fetchall()
        near = f"ARRAY(SELECT t.n FROM t WHERE {within('t')})"
        assert searched(db, f"SELECT n FROM t p WHERE n = ANY ({near}) ORDER BY n") == expected
        assert len(expected) > 1500

    # So little memory that the order takes several batches, and overflows its queue.
    db.execute("SET work_mem = '64kB'")
    db.execute("""INSERT INTO t (k) SELECT shape FROM generate_series(1, 500),
        unnest('{"SRID=4326;POINT EMPTY"}'::geometry[] || NULL::geometry
            || 'SRID=4326;LINESTRING(-80 -60, 80 60)'::geometry) shape""")
    for (operator,) in catalog(db, OPERATORS, "gist", name, "o"):
        for target in ("POINT(9 -40)", "LINESTRING(0 0, 70 -50)"):
            distance = f"k {operator} 'SRID=4326;{target}'"
            assert_as_scanned(db, f"SELECT {distance} FROM t ORDER BY {distance}")


# Arcs with a bulge of 1 down to 1e-12 of their length, and points straight above and below them.
FLAT_ARCS = """CREATE TABLE t AS SELECT n, format('CIRCULARSTRING(0 0, %s %s, %s 0)',
            half, half * sin(n) / 10 ^ (n % 13), 2 * half)::geometry AS k
        FROM generate_series(1, 260) n, float8(1000 ^ (n % 2)) half;
    INSERT INTO t SELECT 0, ST_Point(x, y) FROM generate_series(0, 2) x, generate_series(-3, 3) y;
    CREATE INDEX t_k ON t USING fbrtree (k)"""


def test_an_order_of_nearly_straight_arcs(db):
    """PostGIS's distance to such an arc can be less than the distance to its box."""
    create_postgis(db)
    db.execute(FLAT_ARCS)
    for rows, operands in [("true", "n = 0"), ("n = 0", "n > 0")]:
        order = f"SELECT k <-> q FROM t WHERE {rows} ORDER BY k <-> q"
        probes = f"(SELECT k AS q FROM t WHERE {operands}) probes"
        assert_as_scanned(db, f"SELECT ARRAY({order}) FROM {probes}")
