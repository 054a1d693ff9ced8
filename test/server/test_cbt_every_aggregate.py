"""Every aggregate in pg_aggregate through CBT Aggregate, against the stock plan."""

import itertools
import json
import math
from collections import namedtuple
from decimal import Decimal

import psycopg
import pytest
from cbt_plans import NODE, PARALLEL, force, use_mode
from scans import plan_nodes
from seeds import seeded_random

from harness.plans import plan_text

# A value of each type, made of the random integer r. Floats are multiples of an eighth, so that
# their sums are exact in any order. Values that are equal are also printed alike.
VALUES = {
    "smallint": "r % 30000 - 15000",
    "integer": "r - 500000",
    "bigint": "hashint8(r)::bigint * 4000000000",
    "real": "r % 512 / 8.0 - 30",
    "double precision": "r % 4096 / 8.0 - 200",
    "numeric": "round((r - 500000) / 7.0, 3)",
    "money": "r % 9999",
    "boolean": "r % 3 > 0",
    "bit": "r::bit(12)",
    "oid": "r::bigint * 4093",
    "xid8": "r::text",
    "tid": "format('(%s,%s)', r, r % 100)",
    "pg_lsn": "format('%s/%s', r % 9, r)",
    "inet": "inet '10.0.0.0' + r",
    "text": "repeat(U&'\\00A5' || r, r % 4)",
    "character": "(r % 999)::char(5)",
    "bytea": "int4send(r)",
    "xml": "format('<a>%s</a>', r)",
    "date": "date '2000-01-01' + (r % 9000 - 4000)",
    "time without time zone": "time '00:00' + r * interval '1 ms'",
    "time with time zone": "timetz '00:00+02' + r * interval '1 ms'",
    "timestamp without time zone": "timestamp '1999-12-25' + r * interval '1 s'",
    "timestamp with time zone": "to_timestamp(r)",
    "interval": "r % 80000 * interval '1 s'",
    "mood": "(enum_range(NULL::mood))[r % 3 + 1]",
    "positive": "r + 1",
    "pair": "ROW(r % 5, r::text)",
    "integer[]": "ARRAY[r % 9, r]",
    "text[]": "ARRAY[r::text, NULL]",
    "int4range": "int4range(r % 99, r % 99 + r % 7)",
    "daterange": "daterange(date '2000-01-01' + r % 99, NULL)",
    "int4multirange": "int4multirange(int4range(r % 9, 20), int4range(30, 31 + r % 50))",
    "datemultirange": "datemultirange(daterange(NULL, date '2000-01-01' + r % 99))",
}
# These cannot be stored with a modifier of their own, or the cast would cut them.
STORED_AS = {"bit": "bit(12)", "character": "char(5)"}

RECORD = 'ROW("smallint", "text")'
SCALARS = ['"integer"', '"text"', '"numeric"', '"mood"', '"positive"', '"pair"', RECORD]
ARRAYS = ['"integer[]"', '"text[]"', f"ARRAY[{RECORD}]", 'ARRAY["positive"]']
POLYMORPHIC = {
    '"any"': [*SCALARS, '"integer[]"'],
    "anyelement": SCALARS,
    "anynonarray": SCALARS,
    "anyarray": ARRAYS,
    "anyenum": ['"mood"'],
    "anyrange": ['"int4range"', '"daterange"'],
    "anymultirange": ['"int4multirange"', '"datemultirange"'],
    "record": ['"pair"', RECORD],
}
DIRECT_ARGUMENTS = {"double precision": "0.3", "double precision[]": "ARRAY[0.1, 0.9]"}

# The last column says whether a parallel plan may pass the aggregate's states between processes.
# It may not for array_agg of scalars, whose states would depend on client_encoding.
CATALOG = """
    SELECT p.oid, proname, aggkind, aggnumdirectargs, proargtypes::regtype[]::text[],
        aggcombinefn <> 0 AND proparallel = 's' AND aggserialfn::text <> 'array_agg_serialize'
            AND (aggtranstype <> 'internal'::regtype OR aggserialfn <> 0)
    FROM pg_aggregate JOIN pg_proc AS p ON p.oid = aggfnoid ORDER BY p.oid"""
Aggregate = namedtuple("Aggregate", "oid name kind direct types splits")
Call = namedtuple("Call", "aggregate sql")

# A node uses its fast paths only if every aggregate has one, so these get queries of their own.
SPREADS = {"var_pop", "var_samp", "variance", "stddev_pop", "stddev_samp", "stddev"}
FLOATS = {"real", "double precision"}
NUMBERS = {"smallint", "integer", "bigint", *FLOATS}
TIMES = {name for name in VALUES if name.startswith(("time", "date"))} - {"time with time zone"}
FAST_TYPES = {
    "count": {'"any"'},
    **dict.fromkeys(("sum", "avg"), NUMBERS | {"numeric"}),
    **dict.fromkeys(("min", "max"), NUMBERS | TIMES | {"numeric", "text"}),
    **dict.fromkeys(("bool_and", "bool_or", "every"), frozenset({"boolean"})),
    **dict.fromkeys(SPREADS, NUMBERS),
}


def create_rows(db, rng, rows):
    """A third of the rows are in a few large groups, one with a null key. The rest are in small."""

    def draw():
        return f"(hashint4(id # {rng.getrandbits(30)}) & 1048575)"

    values = dict(VALUES)
    try:
        db.execute("SELECT '<a/>'::xml")
    except psycopg.errors.FeatureNotSupported:
        values["xml"] = "NULL"
    columns = ", ".join(
        f"(SELECT CASE WHEN r % 11 > 0 THEN ({value})::{STORED_AS.get(name, name)} END"
        f' FROM (SELECT {draw()} AS r) AS draw) AS "{name}"'
        for name, value in values.items()
    )
    db.execute(f"""
        SET jit = off;
        CREATE TYPE mood AS ENUM ('low', 'fair', 'high');
        CREATE TYPE pair AS (a int, b text);
        CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE TABLE t AS SELECT id, {columns},
                nullif({draw()} % CASE WHEN id % 3 = 0 THEN 4 ELSE {rows * 2} END, 0) AS k
            FROM generate_series(1, {rows}) AS id;
        ALTER TABLE t ALTER k SET (n_distinct = 10);
        ANALYZE t (k)""")


def arguments_of(kind):
    assert kind in POLYMORPHIC or kind in VALUES, f"this test has no values of the type {kind}"
    return POLYMORPHIC.get(kind, [f'"{kind}"'])


def calls_of(aggregate):
    name, types = aggregate.name, aggregate.types
    if aggregate.kind == "h":
        return [
            f'{name}(0) WITHIN GROUP (ORDER BY "integer")',
            f'{name}(\'5\', 1.5) WITHIN GROUP (ORDER BY "text", "numeric" DESC)',
        ]
    if aggregate.kind == "o":
        direct = ", ".join(DIRECT_ARGUMENTS[kind] for kind in types[: aggregate.direct])
        return [f"{name}({direct}) WITHIN GROUP (ORDER BY {a})" for a in arguments_of(types[-1])]
    if name == "array_agg" and types == ["anyarray"]:
        return [f"{name}({array}) FILTER (WHERE {array} IS NOT NULL)" for array in ARRAYS]
    choices = [arguments_of(kind) for kind in types]
    if "object_agg" in name:
        choices[0] = ["id"]  # a key must be unique, and not null
    elif name == "string_agg":
        choices[1] = ["','"]
    elif types == ["double precision", "double precision"]:
        choices[1] = ['"real"::float8']
    return [f"{name}({', '.join(chosen) or '*'})" for chosen in itertools.product(*choices)]


def is_fast(aggregate):
    return aggregate.name in FAST_TYPES and FAST_TYPES[aggregate.name].issuperset(aggregate.types)


def batches_of_calls(db, rng, soak):
    """Deals the calls out to queries, each of which has calls that need the same kind of plan."""
    kinds = {}
    for aggregate in map(Aggregate._make, db.execute(CATALOG)):
        kind = (is_fast(aggregate), aggregate.kind == "n", aggregate.splits)
        kinds.setdefault(kind, []).extend(Call(aggregate, sql) for sql in calls_of(aggregate))
    for (fast, _, _), calls in kinds.items():
        size = 1 if soak else 5 if fast else 20
        rng.shuffle(calls)
        yield from (calls[start : start + size] for start in range(0, len(calls), size))


def results_by_key(db, query):
    return {row[0]: row[1:] for row in db.execute(query)}


def json_contents(text):
    """The members of an array or object, and its characters, both without their order.

    json_agg breaks the line before a record or an array unless it is the first element, so the
    number of breaks depends on the order. A newline within a value is escaped.
    """
    value = json.loads(text, parse_float=Decimal)
    members = value.items() if isinstance(value, dict) else value
    return sorted(map(repr, members)), sorted(text.replace(", \n ", ", "))


def agree_but_for_order(aggregate, ours, stock):
    """Parallel workers deliver a group's rows in any order, as they do to a stock plan."""
    if ours is None or stock is None:
        return False
    if aggregate.name == "any_value":
        return True
    if aggregate.name.startswith("json"):
        return json_contents(ours) == json_contents(stock)
    if aggregate.name.endswith("agg") and "range" not in aggregate.name:
        return sorted(ours) == sorted(stock)
    if FLOATS.intersection(aggregate.types[:1]) and aggregate.name not in ("sum", "avg"):
        return math.isclose(float(ours), float(stock), rel_tol=1e-9, abs_tol=1e-6)
    return False


def check_plan(db, query, aggregate, parallel):
    """Returns whether the plan spilled."""
    force(db, query)
    plan = list(plan_nodes(db, query, "ANALYZE"))
    nodes = [node for node in plan if node.get("Custom Plan Provider") == NODE]
    stages = ["Whole" if aggregate.kind == "n" else "Rows"]
    if parallel and is_fast(aggregate):
        stages = ["Shared"]
    elif parallel and aggregate.splits:
        stages = ["Finalize", "Partial"]
    assert [node["Stage"] for node in nodes] == stages, query
    assert (max(n.get("Workers Launched", 0) for n in plan) > 0) == parallel, query
    return any(node["Disk Usage"] > 0 for node in nodes)


@pytest.mark.parametrize("parallel", [False, True], ids=["serial", "parallel"])
def test_cbt_computes_every_aggregate(db, soak, parallel):
    rng = seeded_random()
    create_rows(db, rng, 30_000 if soak else 4500)
    db.execute("SET enable_sort = off; SET hash_mem_multiplier = 1")
    tried = set()
    spills = {"1GB": [], "64kB": []}
    for calls in batches_of_calls(db, rng, soak):
        query = f"SELECT k, {', '.join(f'({call.sql})::text' for call in calls)} FROM t GROUP BY k"

        # HashAggregate in one process gives each aggregate its rows in the table's order.
        db.execute("SET max_parallel_workers_per_gather = 0; SET work_mem = '1GB'")
        use_mode(db, "off")
        assert NODE not in plan_text(db, query)
        expected = results_by_key(db, query)

        if parallel:
            # Costly tuples make it pay to aggregate below the Gather, and free ones above it.
            tuple_cost = 0.1 if calls[0].aggregate.splits else 0
            db.execute(f"{PARALLEL}; SET parallel_tuple_cost = {tuple_cost}")
        for work_mem, spilled in spills.items():
            db.execute(f"SET work_mem = '{work_mem}'")
            spilled.append(check_plan(db, query, calls[0].aggregate, parallel))
            rows = db.execute(query).fetchall()
            assert len(rows) == len({row[0] for row in rows}) == len(expected)
            for key, *results in (row for row in rows if row[1:] != expected[row[0]]):
                for call, ours, stock in zip(calls, results, expected[key], strict=True):
                    may_reorder = parallel or call.aggregate.name in SPREADS
                    assert ours == stock or (
                        may_reorder and agree_but_for_order(call.aggregate, ours, stock)
                    ), f"{call.sql} of group {key} at {work_mem}"
        tried |= {call.aggregate.oid for call in calls}
    assert tried == {oid for (oid,) in db.execute("SELECT aggfnoid::oid FROM pg_aggregate")}

    # The smallest states may fit, depending on how the workers happen to share the rows.
    assert not any(spills["1GB"])
    assert sum(spills["64kB"]) >= len(spills["64kB"]) * (0.75 if parallel else 1)
