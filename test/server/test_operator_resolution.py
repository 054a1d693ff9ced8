"""Installing pmaccel changes the meaning of no operator call on another extension's types."""

import itertools

import psycopg
import pytest
from servers import offers_extension

from harness.plans import plan_text, require_index

OPERATORS = ("<->", "<=>", "<#>")
NEIGHBOURS = ("vector", "cube", "pg_trgm", "btree_gist", "intarray")
ARRAYS = ("real[]", "float8[]", "int[]", "bigint[]", "numeric[]")
TYPES = {
    None: ("point", "box", "tsquery", "text", "varchar", "int", "float8"),
    "cube": ("cube", "cube_domain"),
    "vector": ("vector", "halfvec", "sparsevec", "vector_domain"),
}
# The operator that a call resolves to, with the casts of its operands, or else the error's code.
RESOLVE = """
    CREATE FUNCTION resolve(call text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE
        line text;
    BEGIN
        FOR line IN EXECUTE format('EXPLAIN (VERBOSE, COSTS OFF) SELECT %s FROM t', call) LOOP
        END LOOP;
        RETURN line;
    EXCEPTION WHEN undefined_function OR ambiguous_function OR invalid_text_representation THEN
        RETURN SQLSTATE;
    END $$"""


def resolve_all(db, calls):
    query = "SELECT call, resolve(call) FROM unnest(%s::text[]) call"
    return dict(db.execute(query, [calls]).fetchall())


@pytest.mark.parametrize("neighbours", [("cube",), NEIGHBOURS], ids=["cube", "all"])
def test_calls_resolve_as_they_do_without_pmaccel(db, neighbours):
    db.execute("DROP EXTENSION pmaccel")
    present = [name for name in neighbours if offers_extension(db, name)]
    types = list(TYPES[None])
    for name in present:
        db.execute(f"CREATE EXTENSION {name}")
        if name in TYPES:
            db.execute(f"CREATE DOMAIN {name}_domain AS {name}")
            types += TYPES[name]
    columns = ", ".join(f'"{name}" {name}' for name in (*types, *ARRAYS))
    db.execute(f"CREATE TABLE t ({columns}); {RESOLVE}")
    others = [f't."{name}"' for name in types]
    operands = [*others, *(f't."{name}"' for name in ARRAYS), "'1'", "NULL", "ARRAY[0.5]"]
    pairs = {*itertools.product(others, operands), *itertools.product(operands, others)}
    calls = [f"{left} {operator} {right}" for left, right in pairs for operator in OPERATORS]

    before = resolve_all(db, calls)
    assert "cube" in before["""t."cube" <=> t."cube_domain\""""]
    for bridge in ("pmaccel", *(f"pmaccel_{name}" for name in present if name in TYPES)):
        db.execute(f"CREATE EXTENSION {bridge}")
        assert resolve_all(db, calls) == before


@pytest.fixture(params=["hnsw", "sstree"])
def documents(db, request):
    """pmaccel is installed before pgvector here, and after it in the test above."""
    if not offers_extension(db, "vector"):
        pytest.skip("this server has no pgvector; that of --postgres 18 has")
    db.execute(f"""
        CREATE EXTENSION {"vector" if request.param == "hnsw" else "pmaccel_vector CASCADE"};
        CREATE TABLE t AS SELECT n, v, v::vector(3) AS e
            FROM generate_series(1, 50) n, LATERAL (SELECT ARRAY[sin(n), cos(n), 1]::real[] v) s;
        CREATE INDEX t_e ON t USING {request.param} (e vector_cosine_ops);
        CREATE INDEX t_v ON t USING sstree (v);
        SET enable_seqscan = off""")


def test_an_array_beside_a_vector_column_gets_pgvectors_error(db, documents):
    nearest = "SELECT n FROM t ORDER BY e <=> ARRAY[0.1, 0.7, 0.2] LIMIT 3"
    for statement in (
        nearest,
        f"EXPLAIN {nearest}",
        f"PREPARE p AS {nearest}",
        f"CREATE VIEW w AS {nearest}",
        f"CREATE TABLE u AS {nearest}",
        f"DECLARE c CURSOR WITH HOLD FOR {nearest}",
        f"WITH c AS ({nearest}) TABLE c",
        f"DELETE FROM t WHERE n IN ({nearest})",
        f"CREATE FUNCTION f() RETURNS SETOF int LANGUAGE sql AS '{nearest}'",
        f"CREATE FUNCTION f() RETURNS SETOF int BEGIN ATOMIC {nearest}; END",
        "SELECT n FROM t WHERE e <=> ARRAY[0.1, 0.7, 0.2] < 0.1",
    ):
        with pytest.raises(psycopg.errors.UndefinedFunction) as caught:
            db.execute(statement)
        message = caught.value.diag.message_primary
        assert message == "operator does not exist: vector <=> numeric[]", statement
    with pytest.raises(psycopg.errors.UndefinedFunction):
        db.execute("SELECT n FROM t ORDER BY e <=> %s LIMIT 3", [[1, 7, 2]])


def test_vectors_are_not_captured_while_pgvector_is_off_the_path(db, documents):
    db.execute("CREATE SCHEMA elsewhere; ALTER EXTENSION vector SET SCHEMA elsewhere")
    with pytest.raises(psycopg.errors.UndefinedFunction):
        db.execute("SELECT n FROM t ORDER BY e <=> '[1,2,3]'::elsewhere.vector")


def test_each_column_keeps_its_index(db, documents):
    for index, order in (
        ("t_e", "e <=> '[1,7,2]'"),
        ("t_e", "e <=> ARRAY[0.1, 0.7, 0.2]::vector"),
        ("t_e", "e <=> (SELECT e FROM t WHERE n = 1)"),
        ("t_v", "v <=> ARRAY[0.1, 0.7, 0.2]"),
        ("t_v", "v <=> '[1,7,2]'::vector"),
        ("t_v", "v <=> (SELECT e FROM t WHERE n = 1)"),
    ):
        require_index(db, f"SELECT n FROM t ORDER BY {order} LIMIT 3", index)
    db.execute("PREPARE p AS SELECT n FROM t ORDER BY e <=> $1 LIMIT 3")
    assert "t_e" in plan_text(db, "EXECUTE p ('[1,7,2]')")

    db.execute("CREATE INDEX t_cast ON t USING sstree ((e::real[]))")
    require_index(db, "SELECT n FROM t ORDER BY e::real[] <=> ARRAY[1, 7, 2] LIMIT 3", "t_cast")
