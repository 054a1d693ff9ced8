"""The extension pmaccel_vector, against the real pgvector."""

import numpy as np
import psycopg
import pytest
import sstree_differential
from servers import offers_extension
from sstree_support import OPERATORS, assert_exact, create, literal, load

from harness.plans import plan_text, require_index

CLASSES = {"<->": "vector_l2_ops", "<=>": "vector_cosine_ops", "<#>": "vector_ip_ops"}


@pytest.fixture(autouse=True)
def bridge(db):
    if not offers_extension(db, "vector"):
        pytest.skip("this server has no pgvector; that of --postgres 18 has")
    db.execute("CREATE EXTENSION pmaccel_vector CASCADE")


@pytest.mark.parametrize("operator", OPERATORS)
def test_searches_beside_writers_match_pgvector(connect, soak, operator):
    sstree_differential.run(connect, operator, 100 if soak else 4, column_type="vector")


@pytest.mark.parametrize(
    ("column_type", "operator"),
    [
        ("vector", "<+>"),
        *(("halfvec", operator) for operator in (*OPERATORS, "<+>")),
        ("varbit", "<~>"),
        ("varbit", "<%>"),
    ],
)
def test_the_other_types_and_distances_match_pgvector(connect, soak, column_type, operator):
    rounds = 100 if soak else 3
    sstree_differential.run(connect, operator, rounds, rows=2000, column_type=column_type)


@pytest.mark.parametrize(
    ("column_type", "name", "operator"),
    [
        *(("halfvec(2)", name.replace("vector", "halfvec"), key) for key, name in CLASSES.items()),
        ("bit(2)", "bit_hamming_ops", "<~>"),
        ("bit(2)", "bit_jaccard_ops", "<%>"),
    ],
)
def test_the_other_classes_have_the_names_of_pgvector(db, column_type, name, operator):
    is_bit = column_type.startswith("bit")
    values = [literal(v, "varbit" if is_bit else "halfvec") for v in ((1, 0), (0, 0), (9, 1))]
    db.execute(f"CREATE TABLE t (id int, v {column_type}); SET enable_seqscan = off")
    load(db, [*values, None])
    db.execute(f"CREATE INDEX t_v ON t USING sstree (v {name})")
    assert_exact(db, values[2], operator=operator)
    batch = "SELECT tid, distance::text FROM pmaccel_knn('t_v', '{{1,1}}', 4)"
    direct = db.execute(batch).fetchall()
    db.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY everyone ON t USING (true)")
    db.execute("SET ROLE pg_read_all_data")
    assert db.execute(batch).fetchall() == direct


def test_halves_take_half_the_log_and_may_be_projected(db):
    """A cast is how pgvector's manual indexes long vectors."""
    random = np.random.default_rng(5)
    vectors = random.normal(0, 1, (2000, 8)) @ random.normal(0, 1, (8, 400))
    db.execute("CREATE TABLE t (id int, v vector(400)); SET enable_seqscan = off")
    load(db, [literal(vector, "vector") for vector in vectors])
    db.execute("CREATE INDEX t_v ON t USING sstree (v)")
    db.execute("CREATE INDEX t_half ON t USING sstree ((v::halfvec(400)) halfvec_cosine_ops)")
    logs = dict(db.execute("SELECT index::text, log_bytes FROM pmaccel_indexes"))
    assert logs["t_half"] < 0.55 * logs["t_v"]
    distance = f"v::halfvec(400) <=> '{literal(vectors[0] + vectors[1], 'halfvec')}'"
    indexed = f"SELECT {distance} FROM t ORDER BY 1 LIMIT 20"
    require_index(db, indexed, "t_half")
    scanned = f"SELECT ({distance}) + 0 FROM t ORDER BY 1 LIMIT 20"
    assert db.execute(indexed).fetchall() == db.execute(scanned).fetchall()
    db.execute("SELECT pmaccel_check('t_half')")


def test_bits_of_another_length_are_refused(db):
    """Nine bits and ten take the same bytes."""
    create(db, "varbit")
    load(db, ["101010101"])
    with pytest.raises(psycopg.errors.DataException, match="expected 9 dimensions, not 10"):
        db.execute("INSERT INTO t VALUES (0, '1010101010')")
    with pytest.raises(psycopg.errors.DataException, match="must not be empty"):
        db.execute("INSERT INTO t VALUES (0, '')")
    with pytest.raises(psycopg.errors.DataException, match="only 0 and 1"):
        db.execute("SELECT pmaccel_knn('t_v', '{0,1,2}', 1)")
    for tail in ("ORDER BY v <~> '1010101010' LIMIT 1", "WHERE v <%> '1010101010' < 1"):
        require_index(db, f"SELECT id FROM t {tail}", "t_v")
        with pytest.raises(psycopg.errors.DataException, match="different bit lengths"):
            db.execute(f"SELECT id FROM t {tail}")


@pytest.mark.parametrize("name", ["", "sparsevec_cosine_ops"])
def test_sparse_vectors_are_refused_with_a_hint(db, name):
    db.execute("CREATE TABLE t (v sparsevec(5))")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=r"(?s)sparsevec.*Index a cast"):
        db.execute(f"CREATE INDEX ON t USING sstree (v {name})")


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_order_is_that_of_single_precision(db, operator):
    """These vectors are so nearly as far as each other that rounding decides their order."""
    random = np.random.default_rng(1)
    vectors = random.normal(0, 1, 200) * (1 + random.normal(0, 3e-7, (1500, 200)))
    query = literal(random.normal(0, 1, 200), "vector")
    create(db, "vector(200)")
    load(db, [literal(vector, "vector") for vector in vectors])
    db.execute("REINDEX INDEX t_v")
    rough = f"v {operator} '{query}'"
    exact = f"v::real[] {operator} '{query}'::vector::real[]"
    in_exact_order = db.execute(f"SELECT {rough} FROM t ORDER BY {exact}").fetchall()
    assert in_exact_order != sorted(in_exact_order)
    assert_exact(db, query, operator=operator, limit=10)
    assert_exact(db, query, operator=operator)


@pytest.mark.parametrize("operator", OPERATORS)
def test_overflow_and_underflow_order_as_in_pgvector(db, operator):
    random = np.random.default_rng(2)
    vectors = random.normal(0, 1, (2000, 3)) * 10 ** random.uniform(-40, 37, (2000, 1))
    create(db, "vector")
    load(db, [literal(vector, "vector") for vector in vectors])
    db.execute("REINDEX INDEX t_v")
    for query in ("[1,2,3]", "[1e-30,0,-1e-31]", "[3e30,1e30,-2e30]", "[0,0,0]"):
        for limit in (10, 1000):
            select = f"SELECT ((v {operator} '{query}') + 0)::text FROM t ORDER BY"
            indexed = f"{select} v {operator} '{query}' LIMIT {limit}"
            require_index(db, indexed, "t_v")
            scanned = f"{select} (v {operator} '{query}') + 0 LIMIT {limit}"
            assert db.execute(indexed).fetchall() == db.execute(scanned).fetchall()


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_class_named_as_in_pgvector_serves_its_distance(db, operator):
    db.execute("CREATE TABLE t (id int, v vector(2)); SET enable_seqscan = off")
    db.execute("INSERT INTO t VALUES (1, '[0.9,0]'), (2, '[0.1,0.1]'), (3, '[9,1]')")
    db.execute(f"CREATE INDEX t_v ON t USING sstree (v {CLASSES[operator]})")
    assert_exact(db, "[1,1]", operator=operator)
    for other in set(OPERATORS) - {operator}:
        assert "t_v" not in plan_text(db, f"SELECT id FROM t ORDER BY v {other} '[1,1]'")
    nearest = "SELECT id FROM pmaccel_knn('t_v', '{{1,1}}', 1) JOIN t ON ctid = tid"
    expected = [(OPERATORS.index(operator) + 1,)]
    assert db.execute(nearest).fetchall() == expected
    db.execute("GRANT SELECT ON t TO pg_monitor; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    db.execute("CREATE POLICY everyone ON t USING (true); SET ROLE pg_monitor")
    assert db.execute(nearest).fetchall() == expected


def test_long_vectors_and_wrong_lengths(db):
    vectors = np.random.default_rng(3).normal(0, 1, (30, 4096))
    create(db, "vector")
    load(db, [literal(vector, "vector") for vector in vectors])
    assert_exact(db, literal(vectors[0], "vector"), operator="<=>")
    with pytest.raises(psycopg.errors.DataException, match="expected 4096 dimensions, not 2"):
        db.execute("INSERT INTO t VALUES (0, '[1,2]')")
    for tail in ("ORDER BY v <-> '[1,2]' LIMIT 1", "WHERE v <-> '[1,2]' < 1"):
        require_index(db, f"SELECT id FROM t {tail}", "t_v")
        with pytest.raises(psycopg.errors.DataException, match="different vector dimensions"):
            db.execute(f"SELECT id FROM t {tail}")


def test_a_dump_restores_with_the_extensions_in_other_schemas(db, database, shared_cluster):
    db.execute("DROP EXTENSION pmaccel_vector, vector; CREATE SCHEMA theirs; CREATE SCHEMA bridge")
    db.execute("CREATE EXTENSION vector SCHEMA theirs")
    db.execute("CREATE EXTENSION pmaccel_vector SCHEMA bridge; SET search_path = public, theirs")
    create(db, "vector(2)")
    load(db, ["[1,2]", "[3,4]", None])
    dump = shared_cluster.run("pg_dump", "--clean", database).stdout
    shared_cluster.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", database, input=dump)
    assert_exact(db, "[3,3]")
    require_index(db, "SELECT id FROM t WHERE v <=> '[3,3]' < 0.1", "t_v")
    classes = """
        SELECT amvalidate(oid) FROM pg_opclass WHERE opcnamespace = 'bridge'::regnamespace"""
    assert db.execute(classes).fetchall() == [(True,)] * 18


def test_a_batch_under_row_security_uses_no_approximate_index(db):
    create(db, "vector(32)")
    load(db, [literal(v, "vector") for v in np.random.default_rng(4).random((2000, 32))])
    db.execute("CREATE INDEX rough ON t USING ivfflat (v) WITH (lists = 60); ANALYZE t")
    # All of sstree's cost is CPU time, so it now loses however far a worker has merged its trees.
    db.execute("SET cpu_operator_cost = 1")
    require_index(db, f"SELECT id FROM t ORDER BY v <-> '{[0.5] * 32}' LIMIT 100", "rough")
    batch = "SELECT tid, distance FROM pmaccel_knn('t_v', array_fill(0.5, '{32}'), 100)"
    exact = db.execute(batch).fetchall()
    db.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY everyone ON t USING (true)")
    db.execute("SET ROLE pg_read_all_data")
    assert db.execute(batch).fetchall() == exact
