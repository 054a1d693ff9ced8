"""Steering the planner to one kind of scan, and looking at what it chose."""

import contextlib

from harness.plans import walk

SWITCHES = ("seqscan", "indexscan", "indexonlyscan", "bitmapscan", "sort", "incremental_sort")
JOIN_SWITCHES = ("nestloop", "mergejoin", "hashjoin", "material", "memoize")

# What to leave enabled to get each node.
NEEDS = {
    "Seq Scan": ("seqscan", "sort", *JOIN_SWITCHES),
    "Index Scan": ("indexscan",),
    "Index Only Scan": ("indexscan", "indexonlyscan"),
    "Bitmap Index Scan": ("bitmapscan",),
}


def steer(db, node_type, *also):
    enabled = (*NEEDS[node_type], *also)
    switches = (f"SET enable_{name} = {name in enabled}" for name in SWITCHES + JOIN_SWITCHES)
    # Disabled nodes cost so much that they would set off the compiler.
    db.execute("; ".join([*switches, "SET jit = off"]))


def plan_nodes(db, query, options="COSTS OFF"):
    [(explained,)] = db.execute(f"EXPLAIN (FORMAT JSON, {options}) {query}")
    return list(walk(explained[0]["Plan"]))


def index_nodes(db, query, index, options="COSTS OFF"):
    return [node for node in plan_nodes(db, query, options) if node.get("Index Name") == index]


@contextlib.contextmanager
def parallel_plans(db, *, leader_helps=True):
    with db.transaction():
        db.execute(f"""
            SET LOCAL max_parallel_workers_per_gather = 2;
            SET LOCAL parallel_leader_participation = {leader_helps};
            SET LOCAL parallel_setup_cost = 0;
            SET LOCAL parallel_tuple_cost = 0;
            SET LOCAL min_parallel_table_scan_size = 0;
            SET LOCAL min_parallel_index_scan_size = 0
        """)
        yield
