"""Every kind of key that hash indexes, alone and together, against a sequential scan."""

import itertools
from dataclasses import replace

import psycopg
import pytest
from b3tree_values import KINDS, SETUP, Kind, Source, kind_of_type, natural
from cceh_support import ALL_SCANS, COLLIDING_CLASS, SCANS, by_method, check, compare
from collations import HAS_ICU, available
from pool_files import pool_bytes
from psycopg.sql import Literal
from scans import index_nodes, steer
from seeds import seeded_random

PACKED_TYPES = {
    *("int2", "int4", "int8", "counter", "float4", "float8", "bool", '"char"', "oid", "xid8"),
    *("pg_lsn", "tid", "date", "timestamp", "timestamptz", "time", "macaddr", "macaddr8", "mood"),
    *("xid", "cid"),
}
UNHASHED_TYPES = {"money", "bit(9)", "varbit", "tsvector", "tsquery"}
UNHASHED_CLASSES = {"record_image_ops", "citext_pattern_ops"}
# In hash, each of these has a family of its own.
LONE_TYPES = {"date", "timestamp", "timestamptz"}
HASHED_KINDS = [
    *(k for k in KINDS if k.type not in UNHASHED_TYPES and k.opclass not in UNHASHED_CLASSES),
    replace(kind_of_type("name"), collation=available("loose")),
    Kind("xid", ("0", "4294967295"), lambda source: str(natural(source))),
    Kind("cid", ("0", "4294967295"), lambda source: str(natural(source))),
    Kind("aclitem", ("=r/pg_monitor", "pg_monitor=r/pg_monitor", "=w/pg_monitor")),
]
# The bits that stand for NULL in each width.
NULL_TWINS = {"int2": "-23131", "int4": "-1515870811", "int8": "-6510615555426900571"}


@pytest.fixture
def source(db):
    db.execute(f"{SETUP}; SELECT pmaccel_add_operator_classes('citext', 'cceh')")
    db.execute("SELECT pmaccel_add_operator_classes('citext', 'wbtree')")
    db.execute("SET client_min_messages = error")
    return Source(seeded_random(), "America/New_York", room=20_000)


def literal(value):
    return Literal(value).as_string()


def edges(kind):
    return [*kind.edges, *filter(None, [NULL_TWINS.get(kind.type)]), None]


def some_values(kind, source, count):
    return edges(kind) + [kind.value(source) for _ in range(count)]


def collate(kind):
    return f"COLLATE {kind.collation}" if kind.collation else ""


def fill(db, method, kinds, make_rows):
    """Makes table t with columns k0, k1 and so on. Half is built, half inserted, some vacuumed."""
    columns = ", ".join(f"k{i} {kind.type} {collate(kind)}" for i, kind in enumerate(kinds))
    keys = ", ".join(f"k{i} {kind.opclass}" for i, kind in enumerate(kinds))
    db.execute(f"DROP TABLE IF EXISTS t; CREATE UNLOGGED TABLE t ({columns}, n serial)")
    for then in (f"CREATE INDEX t_k ON t USING {method} ({keys})", "DELETE FROM t WHERE n % 9 = 0"):
        rows = ", ".join(f"({', '.join(map(literal, row))})" for row in make_rows())
        db.execute(f"INSERT INTO t VALUES {rows}; {then}")
    db.execute("VACUUM t")
    check(db, "t_k")


def conditions_on(column, kind, source, of_type=None):
    values = some_values(of_type or kind, source, 10)
    cast = of_type.type if of_type else kind.argument_type or kind.type
    quoted = [f"{literal(value)}::{cast}" for value in values]
    yield from (f"{column} = {value} {collate(kind)}" for value in source.random.sample(quoted, 3)
                if not value.startswith("NULL"))  # fmt: skip
    if not cast.endswith("]") and cast not in ("pair", "oidvector"):
        yield f"{column} = ANY (ARRAY[{', '.join(quoted)}] {collate(kind)})"


def shown(column, kind):
    """Down to the sign of a zero or a NaN."""
    return f"{kind.type}send({column})" if kind.type.startswith("float") else f"{column}::text"


@by_method
def test_each_type_alone(db, source, method):
    for kind in HASHED_KINDS:
        print(kind.name)
        fill(
            db,
            method,
            [kind],
            lambda kind=kind: [[value] for value in some_values(kind, source, 60)],
        )
        conditions = ["k0 IS NOT NULL", "k0 IS NULL"] if kind.type != "pair" else []
        if kind.type != "bool":
            conditions += conditions_on("k0", kind, source)
        else:
            conditions.append("k0 = ANY ('{t, NULL}')")
        for other in () if kind.type in LONE_TYPES else kind.other_types:
            conditions += conditions_on("k0", kind, source, kind_of_type(other))
        queries = [f"SELECT {shown('k0', kind)} FROM t WHERE {c}" for c in conditions]
        queries.append(f"SELECT {shown('t.k0', kind)} FROM t u JOIN t ON t.k0 = u.k0 AND u.n < 40")
        assert compare(db, queries, "t_k", ALL_SCANS if kind.type in PACKED_TYPES else SCANS) > 0


@pytest.mark.parametrize(
    ("method", "types", "is_packed"),
    [
        ("cceh", ("int4", "int4"), True),
        ("cceh", ("int2", "float4", '"char"'), True),
        ("cceh", ('"char"', "macaddr"), True),
        ("cceh", ("int8", "float8"), False),
        ("cceh", ("text", "numeric", "int2"), False),
        ("wbtree", ("int2", "float4"), True),
        ("wbtree", ("text", "uuid", "int2"), False),
    ],
)
def test_conditions_on_any_of_several_columns(db, source, method, types, is_packed):
    kinds = [kind_of_type(name) for name in types]
    fill(
        db,
        method,
        kinds,
        lambda: itertools.product(*(edges(kind)[:5] + edges(kind)[-2:] for kind in kinds)),
    )
    choices = [
        [*conditions_on(f"k{i}", kind, source), f"k{i} IS NULL", f"k{i} IS NOT NULL"]
        for i, kind in enumerate(kinds)
    ]
    columns = ", ".join(shown(f"k{i}", kind) for i, kind in enumerate(kinds))
    queries = [f"SELECT {columns} FROM t WHERE {condition}" for condition in choices[0]]
    for _ in range(40):
        chosen = [source.random.choice(options) for options in choices]
        # A parameter, so that the planner does not see two conditions contradict each other.
        if source.random.random() < 0.3:
            chosen.append(f"k0 = (SELECT k0 FROM t WHERE n = {source.random.randint(1, 50)})")
        chosen = chosen[:1] + [c for c in chosen[1:] if source.random.random() < 0.8]
        queries.append(f"SELECT {columns} FROM t WHERE {' AND '.join(chosen)}")
    assert compare(db, queries, "t_k", ALL_SCANS if is_packed else SCANS) > 0


EQUAL_SPELLINGS = {
    "numeric": ("1.0", "1.00"),
    "float8": ("0", "-0"),
    "float4": ("NaN", "-NaN"),
    "interval": ("1 day", "24 hours"),
    "bpchar": ("a", "a  "),
    "citext": ("Kim", "KIM"),
    "jsonb": ("[1.0]", "[1.00]"),
}
if HAS_ICU:
    EQUAL_SPELLINGS |= {
        "text COLLATE loose": ("Äpple", "apple"),
        "varchar COLLATE loose": ("A", "a"),
    }


def test_equal_keys_in_different_bytes_are_one_key(db, source):
    for column, (first, second) in EQUAL_SPELLINGS.items():
        db.execute(f"DROP TABLE IF EXISTS t; CREATE UNLOGGED TABLE t (k {column})")
        db.execute(f"INSERT INTO t VALUES ('{first}'), ('{second}')")
        with pytest.raises(psycopg.errors.UniqueViolation, match="is duplicated"):
            db.execute("CREATE UNIQUE INDEX ON t USING cceh (k)")
        db.execute("CREATE INDEX t_k ON t USING cceh (k)")
        queries = [f"SELECT k::text FROM t WHERE k = '{value}'" for value in (first, second)]
        assert compare(db, queries, "t_k") == 4
        db.execute("TRUNCATE t; CREATE UNIQUE INDEX ON t USING cceh (k)")
        for one, other in ((first, second), (second, first)):
            with pytest.raises(psycopg.errors.UniqueViolation, match="already exists"):
                db.execute(f"INSERT INTO t VALUES ('{one}'), ('{other}')")


@pytest.mark.parametrize("key", ["n", "-n", "n << 47", "n << 32 | n", "n / 20"])
def test_patterned_keys_spread_like_random_ones(db, key):
    rows = 60_000
    numbered = f"SELECT {key} AS k FROM generate_series(%s::bigint, %s) n"
    db.execute(f"CREATE UNLOGGED TABLE t AS {numbered % (1, rows // 3)}")
    db.execute("CREATE INDEX t_k ON t USING cceh (k)")
    db.execute(f"INSERT INTO t {numbered % (rows // 3 + 1, rows)}")
    db.execute("VACUUM t")
    query = f"SELECT count(*), sum(t.k) FROM ({numbered % (rows // 3 - 300, rows // 3 + 300)}) p"
    compare(db, [f"{query} JOIN t USING (k)"], "t_k", ALL_SCANS)
    check(db, "t_k")
    assert pool_bytes(db, "t_k") < rows * 40


def test_one_key_many_times_takes_room_in_proportion(db, soak):
    rows = 1_000_000 if soak else 100_000
    db.execute("CREATE UNLOGGED TABLE t (k int, n int); CREATE INDEX t_k ON t USING cceh (k)")
    for part in (1, 2):
        db.execute(f"INSERT INTO t SELECT 42, n FROM generate_series(1, {rows // 2}) n")
        assert 2 * rows * part < pool_bytes(db, "t_k") < 6 * rows * part
    query = "SELECT count(*), sum(n) FROM t WHERE k = 42"
    compare(db, [query], "t_k")
    db.execute("REINDEX INDEX t_k; DELETE FROM t WHERE n % 3 = 0")
    db.execute("VACUUM t")
    compare(db, [query], "t_k")
    check(db, "t_k")
    assert pool_bytes(db, "t_k") < 20 * rows


@by_method
def test_colliding_hashes_give_no_wrong_row(db, method):
    db.execute(f"""{COLLIDING_CLASS};
        CREATE TABLE t AS SELECT n::text AS k, n % 3 AS j FROM generate_series(1, 1500) n;
        CREATE INDEX t_k ON t USING {method} (k colliding_ops, j);
        INSERT INTO t SELECT n, 0 FROM generate_series(1, 1500) n""")
    conditions = [
        "k = '123' AND j = 0",
        "k IN ('5', '6', '77', '1234', 'none') AND j IN (0, 1)",
        "k = '999'",
        # The class has no hash function for this type.
        "k = '77'::name COLLATE \"default\" AND j = 2",
    ]
    assert compare(db, [f"SELECT * FROM t WHERE {c}" for c in conditions], "t_k") == 11
    steer(db, "Index Scan")
    [node] = index_nodes(db, f"SELECT * FROM t WHERE {conditions[0]}", "t_k", "ANALYZE")
    assert node["Rows Removed by Index Recheck"] == 1198


def test_lists_too_long_to_multiply_become_a_filter(db):
    db.execute("""
        CREATE TABLE t AS SELECT n::bigint AS a, n % 500 AS b FROM generate_series(1, 3000) n;
        CREATE INDEX t_k ON t USING cceh (a, b); SET work_mem = '64kB'""")
    many = "ANY (ARRAY(SELECT generate_series(1, 100000, 7)))"
    assert compare(db, [f"SELECT * FROM t WHERE a = {many} AND b = {many}"], "t_k") > 0


def test_elements_need_only_the_hash_function_that_hash_needs(db):
    db.execute("""
        CREATE EXTENSION seg;
        CREATE FUNCTION seg_hash(seg) RETURNS int IMMUTABLE STRICT RETURN hashfloat4(seg_lower($1));
        CREATE OPERATOR CLASS seg_hash_ops DEFAULT FOR TYPE seg USING hash
        AS OPERATOR 1 =, FUNCTION 1 seg_hash(seg);
        CREATE TABLE t AS SELECT n::text::seg AS k, ARRAY[n::text::seg] AS a
        FROM generate_series(1, 50) n;
        CREATE INDEX t_a ON t USING cceh (a)""")
    assert compare(db, ["SELECT k::text FROM t WHERE a = '{7}'"], "t_a") == 1
    with pytest.raises(psycopg.errors.UndefinedObject, match="no default operator class"):
        db.execute("CREATE INDEX t_k ON t USING cceh (k)")

    # A 64-bit function that comes after the index must not change its hashes.
    db.execute("""
        SELECT pmaccel_add_operator_classes('seg', 'cceh');
        CREATE INDEX t_k ON t USING cceh (k);
        CREATE FUNCTION seg_hash(seg, bigint) RETURNS bigint IMMUTABLE STRICT
        RETURN hashfloat4extended(seg_lower($1), $2);
        ALTER OPERATOR FAMILY seg_hash_ops USING hash ADD FUNCTION 2 seg_hash(seg, bigint);
        SELECT pmaccel_add_operator_classes('seg', 'cceh')""")
    functions = """SELECT amname, count(*) FROM pg_amproc JOIN pg_opfamily f ON f.oid = amprocfamily
        JOIN pg_am m ON m.oid = opfmethod WHERE opfname = 'seg_hash_ops' GROUP BY 1 ORDER BY 1"""
    assert db.execute(functions).fetchall() == [("cceh", 1), ("hash", 2)]
    assert compare(db, ["SELECT k::text FROM t WHERE k = '7'"], "t_k") == 1
