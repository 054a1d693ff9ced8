"""CBT Aggregate assumes nothing of an aggregate that the stock planner does not."""

import pytest
from cbt_plans import NODE, PARALLEL, compare, printed_rows, stock_rows, use_mode

from harness.plans import plan_text

# Few groups and many, so that a group's rows meet both in the group table and in the tree.
KEYS = ["id % 7", "id / 20", "id % 600"]


@pytest.fixture
def t(db):
    db.execute("""
        CREATE TABLE t AS SELECT id, U&'\\00A5\\20AC' || id AS s
            FROM generate_series(1, 6000) AS id;
        CREATE STATISTICS sevenths ON (id % 7) FROM t;
        ANALYZE t;
        SET work_mem = '64kB'; SET jit = off; SET enable_sort = off""")


def test_cbt_collects_anonymous_records_by_default(db):
    db.execute("""
        CREATE TABLE r AS SELECT i / 10 AS k, i AS a, i % 3 AS b FROM generate_series(0, 399999) i;
        ANALYZE r; SET jit = off""")
    query = """SELECT count(*), sum(hashtext(x::text))
        FROM (SELECT k, array_agg((a, b)) AS x FROM r GROUP BY k) AS g"""
    assert NODE in plan_text(db, query)
    assert printed_rows(db, query) == stock_rows(db, query)


def test_cbt_collects_values_that_cannot_be_sent(db, t):
    db.execute("""
        CREATE DOMAIN once AS int;
        CREATE TYPE holder AS (privilege aclitem);
        CREATE TABLE d AS SELECT id, id::once AS v, makeaclitem(10, 10, 'SELECT', false) AS a
            FROM t;
        ALTER DOMAIN once ADD CHECK (VALUE < 0) NOT VALID""")
    collected = "array_agg((id, v)), array_agg(v), array_agg(a), array_agg(ROW(a)::holder)"
    for key in KEYS:
        compare(db, f"SELECT {collected} FROM d GROUP BY {key}")


@pytest.mark.parametrize("encoding", ["SJIS", "LATIN1"])
@pytest.mark.parametrize("parallel", [False, True], ids=["serial", "parallel"])
def test_cbt_results_do_not_depend_on_the_client_encoding(db, t, encoding, parallel):
    """The oracle runs in one process, because a stock parallel plan has this fault itself."""
    for key in KEYS:
        query = f"""SELECT k, count(*), sum(hashtext(s)) FROM (SELECT {key} AS k,
            unnest(array_agg(s)) AS s FROM t GROUP BY 1) AS g GROUP BY k"""
        db.execute("SET max_parallel_workers_per_gather = 0")
        expected = stock_rows(db, query)
        db.execute(f"SET client_encoding = {encoding}")
        if parallel:
            db.execute(f"{PARALLEL}; SET parallel_tuple_cost = 0.1; SET cpu_operator_cost = 0.1")
        use_mode(db, "force")
        assert plan_text(db, query).count(NODE) >= 2
        assert printed_rows(db, query) == expected


# The stock planner calls none of these in a plan that has one stage.
UNRELIABLE = {
    "lossy": "COMBINEFUNC = int8larger, PARALLEL = SAFE",
    "failing": "COMBINEFUNC = refuse, PARALLEL = SAFE",
    "unsafe": "COMBINEFUNC = refuse, PARALLEL = UNSAFE",
    "restricted": "COMBINEFUNC = refuse, PARALLEL = RESTRICTED",
}


def test_cbt_combines_no_states_in_one_stage(db, t):
    db.execute("""
        CREATE FUNCTION mix(total bigint, v int) RETURNS bigint
            IMMUTABLE STRICT PARALLEL SAFE RETURN (total * 31 + v) % 1000003;
        CREATE FUNCTION refuse(bigint, bigint) RETURNS bigint LANGUAGE plpgsql VOLATILE
            AS 'BEGIN RAISE ''combined''; END';
        CREATE AGGREGATE unserializable(numeric) (
            STYPE = internal, SFUNC = numeric_avg_accum, FINALFUNC = numeric_sum,
            COMBINEFUNC = numeric_avg_combine, SERIALFUNC = numeric_avg_serialize,
            DESERIALFUNC = numeric_deserialize, PARALLEL = SAFE)""")
    for name, options in UNRELIABLE.items():
        db.execute(
            f"CREATE AGGREGATE {name}(int) (STYPE = int8, SFUNC = mix, INITCOND = 0, {options})"
        )
    for call in [*(f"{name}(id)" for name in UNRELIABLE), "unserializable(id)"]:
        for key in KEYS:
            compare(db, f"SELECT {key}, count(*), {call} FROM t GROUP BY 1")

    db.execute(PARALLEL)
    for name in ("unsafe", "restricted"):
        use_mode(db, "force")
        assert "Stage" not in plan_text(db, f"SELECT {name}(id) FROM t GROUP BY id % 7")


def test_cbt_combines_no_null_state_that_cannot_be_deserialized(db, t):
    """The combine function only counts its calls, and the final one says if there were any."""
    db.execute(f"""
        CREATE FUNCTION counted(internal, internal) RETURNS internal
            LANGUAGE internal PARALLEL SAFE AS 'int8inc';
        CREATE FUNCTION is_made(internal) RETURNS bool
            LANGUAGE internal STRICT PARALLEL SAFE AS 'int4_bool';
        CREATE AGGREGATE has_state(numeric) (
            STYPE = internal, SFUNC = numeric_avg_accum, FINALFUNC = is_made,
            COMBINEFUNC = counted, SERIALFUNC = numeric_avg_serialize,
            DESERIALFUNC = numeric_avg_deserialize, PARALLEL = SAFE);
        {PARALLEL}; SET parallel_tuple_cost = 0.1; SET cpu_operator_cost = 0.1""")
    query = "SELECT id % 7, has_state(id) FILTER (WHERE id < 4) FROM t GROUP BY 1"
    assert len(compare(db, query, "Stage: Finalize")) == 7


def test_cbt_takes_a_row_whose_arguments_pass_a_gigabyte(db):
    """Each argument is the same 12 MB, so the test needs little memory."""
    arguments = ", ".join(f"measured(s) FILTER (WHERE k IN (0, {n}))" for n in range(1, 91))
    db.execute("""
        CREATE FUNCTION measure(bigint, text) RETURNS bigint RETURN octet_length($2);
        CREATE AGGREGATE measured(text) (STYPE = bigint, SFUNC = measure);
        SET jit = off""")
    rows = "(SELECT k, repeat('123456', 2000000 + k) AS s FROM generate_series(0, 1) k OFFSET 0) r"
    assert len(compare(db, f"SELECT k, {arguments} FROM {rows} GROUP BY k")) == 2


def test_cbt_lets_no_expression_change_a_result(db, t):
    """PL/pgSQL returns an expanded array, which array_append would extend in place."""
    db.execute("""
        CREATE FUNCTION listed(total int) RETURNS int[] LANGUAGE plpgsql
            AS 'DECLARE a int[]; BEGIN a[1] := total; RETURN a; END';
        CREATE AGGREGATE sum_list(int) (STYPE = int, SFUNC = int4pl, FINALFUNC = listed)""")
    for key in KEYS:
        compare(db, f"SELECT sum_list(id) || 1, sum_list(id) || 2 FROM t GROUP BY {key}")
