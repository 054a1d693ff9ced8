"""Forcing Batched Index Join, and looking at what it did."""

from scans import plan_nodes

NODE = "Batched Index Join"
METHODS = ("b3tree", "cceh", "buckethash", "wbtree")
FORCE = "SET pmaccel.batch_join = force; SET jit = off; SET max_parallel_workers_per_gather = 0"


def join_nodes(db, query, options="COSTS OFF"):
    nodes = plan_nodes(db, query, options)
    return [node for node in nodes if node.get("Custom Plan Provider") == NODE]


def parts(node):
    """The nested loop below the node, and that loop's outer and inner side."""
    [loop] = [plan for plan in node["Plans"] if plan["Parent Relationship"] == "Outer"]
    sides = {plan["Parent Relationship"]: plan for plan in loop["Plans"]}
    return loop, sides["Outer"], sides["Inner"]


def analyzed(db, query):
    """Runs a query that has the node once, and gives that."""
    [node] = join_nodes(db, query, "ANALYZE, TIMING OFF")
    return node


def stock_answer(db, query):
    """Without the node, and without any index."""
    with db.transaction(force_rollback=True):
        db.execute("""SET LOCAL pmaccel.batch_join = off; SET LOCAL enable_indexscan = off;
            SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = on""")
        return db.execute(query, prepare=False).fetchall()


def require_stock_answer(db, query):
    rows = db.execute(query, prepare=False).fetchall()
    assert sorted(map(repr, rows)) == sorted(map(repr, stock_answer(db, query))), query
    return rows


def create_pair(db, method, inner_rows=4000, outer_rows=1000):
    """Row n of the probes has the key 3 * n. Only the items have an index, and each has its key."""
    db.execute(f"""
        CREATE TABLE items AS
            SELECT n::bigint AS k, n AS v FROM generate_series(1, {inner_rows}) n;
        CREATE TABLE probes AS SELECT n, 3::bigint * n AS k FROM generate_series(1, {outer_rows}) n;
        CREATE INDEX items_k ON items USING {method} (k)""")
    db.execute("VACUUM (FREEZE, ANALYZE) items, probes")
    db.execute(FORCE)
