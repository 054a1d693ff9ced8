"""Running a query through CBT Aggregate and through the stock plan."""

from scans import plan_nodes

from harness.plans import plan_text

NODE = "CBT Aggregate"
PARALLEL = (
    "SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;"
    " SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0"
)
# Rows cost so much that they are grouped below the Gather.
SHARED = f"{PARALLEL}; SET parallel_tuple_cost = 0.1; SET cpu_tuple_cost = 1"


def use_mode(db, mode):
    db.execute(f"SET pmaccel.cbt = {mode}")


def force(db, query, *wanted):
    """Choose the node, and check that the plan has it and whatever else is wanted."""
    use_mode(db, "force")
    plan = plan_text(db, query)
    for text in (NODE, *wanted):
        assert text in plan, f"{query}\n{plan}"
    db.execute(f"EXPLAIN (VERBOSE) {query}")


def printed_rows(db, query):
    """The rows as the server prints them, so that 1.0 and 1.00 differ. Their order is dropped."""
    result = db.execute(query).pgresult
    columns = range(result.nfields)
    return sorted(
        repr([result.get_value(row, column) for column in columns]) for row in range(result.ntuples)
    )


def stock_rows(db, query):
    use_mode(db, "off")
    assert NODE not in plan_text(db, query)
    return printed_rows(db, query)


def compare(db, query, *wanted):
    """Returns the rows, having checked them against the stock plan's."""
    force(db, query, *wanted)
    rows = printed_rows(db, query)
    assert rows == stock_rows(db, query), query
    return rows


def require_fast_paths(db, query):
    """Only a node that uses them says where its input comes from."""
    force(db, query)
    assert any("Input" in node for node in plan_nodes(db, query, "VERBOSE")), query


def compare_fast(db, query):
    require_fast_paths(db, query)
    return compare(db, query)


def compare_everywhere(db, query):
    """Checks the fast paths in memory and past it, in one process and in several."""
    serial = "SET max_parallel_workers_per_gather = 0"
    db.execute(f"{serial}; SET work_mem = '64MB'")
    expected = stock_rows(db, query)
    for settings in (serial, "SET work_mem = '64kB'", SHARED):
        with_workers = settings is SHARED
        db.execute(settings)
        require_fast_paths(db, query)
        assert ("Stage: Shared" in plan_text(db, query)) == with_workers, query
        assert printed_rows(db, query) == expected, f"{query}; {settings}"
    db.execute(f"{serial}; RESET work_mem; RESET cpu_tuple_cost")
    return expected


def analyzed_nodes(db, query):
    """Run the query under force, and return what EXPLAIN says of each of our nodes."""
    force(db, query)
    nodes = plan_nodes(db, query, "ANALYZE, VERBOSE, BUFFERS")
    return [node for node in nodes if node.get("Custom Plan Provider") == NODE]


def create_colliding_type(db, hashes):
    """The type "clash": an integer that has only so many different hashes."""
    db.execute(f"""
        SET client_min_messages = warning;
        CREATE TYPE clash;
        CREATE FUNCTION clash_in(cstring) RETURNS clash
            LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'int4in';
        CREATE FUNCTION clash_out(clash) RETURNS cstring
            LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'int4out';
        CREATE TYPE clash (INPUT = clash_in, OUTPUT = clash_out, LIKE = int);
        CREATE CAST (int AS clash) WITHOUT FUNCTION;
        CREATE CAST (clash AS int) WITHOUT FUNCTION;
        CREATE FUNCTION clash_eq(clash, clash) RETURNS bool
            LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'int4eq';
        CREATE FUNCTION clash_lt(clash, clash) RETURNS bool
            LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'int4lt';
        CREATE FUNCTION clash_cmp(clash, clash) RETURNS int
            LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'btint4cmp';
        CREATE FUNCTION clash_hash(clash) RETURNS int
            LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN hashint4($1::int % {hashes});
        CREATE OPERATOR = (LEFTARG = clash, RIGHTARG = clash, FUNCTION = clash_eq, HASHES);
        CREATE OPERATOR < (LEFTARG = clash, RIGHTARG = clash, FUNCTION = clash_lt);
        CREATE OPERATOR CLASS clash_ops DEFAULT FOR TYPE clash USING hash
            AS OPERATOR 1 =, FUNCTION 1 clash_hash(clash);
        CREATE OPERATOR CLASS clash_ops DEFAULT FOR TYPE clash USING btree
            AS OPERATOR 1 <, OPERATOR 3 =, FUNCTION 1 clash_cmp(clash, clash)""")
