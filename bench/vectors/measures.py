"""sstree beside Faiss's flat index, and beside itself."""

from functools import partial

from bench.cost import Cost, measure_write, report_costs
from bench.method import FLUSH_SUFFIX, connect, take_turns, timed
from bench.vectors import tables
from bench.vectors.oracle import Found
from bench.vectors.workload import (
    CREATE_INDEX,
    INDEX,
    NEIGHBOURS,
    Side,
    Workload,
    by_query,
    run_join,
)
from harness import HarnessError
from harness.plans import require_index

# Through BLAS, Faiss subtracts large squares in float32, and so gets a few neighbours wrong.
BATCHED_FAISS_RECALL = 0.9
DEFAULT_MAINTENANCE_MEMORY = "64MB"
BINARY = 1


def join(workload: Workload, k: int) -> None:
    with workload.connect_to_index() as connection:
        ours = {f"Faiss flat: LATERAL join, k = {k}": workload.join_side(connection, k)}
        workload.compare(workload.flat_side(k), ours, k)


def first_query(workload: Workload) -> None:
    def search() -> tuple[float, Found]:
        with connect(workload.cluster) as connection:
            return run_join(connection, workload.join_query(NEIGHBOURS))

    with workload.connect_to_index() as connection:
        require_index(connection, workload.join_query(NEIGHBOURS), INDEX, "Index Scan")
    ours = {"Faiss flat: the join in a new connection": Side(search)}
    workload.compare(workload.flat_side(NEIGHBOURS), ours)


def prepared(workload: Workload) -> None:
    arrays = [tables.binary_array(query) for query in workload.dataset.queries]
    example = ",".join(map(str, workload.dataset.queries[0]))

    # Straight through libpq: Python's conversions would take longer than the search.
    def execute(array: bytes) -> list[int]:
        result = connection.pgconn.exec_prepared(b"nearest", [array], [BINARY])
        if result.error_message:
            raise HarnessError(result.error_message.decode())
        return [int(result.get_value(row, 0) or b"") for row in range(result.ntuples)]

    def search() -> tuple[float, Found]:
        timing = timed(lambda: [execute(array) for array in arrays])
        # Checked afterwards, when the server has settled on a custom or a generic plan.
        require_index(connection, f"EXECUTE nearest ('{{{example}}}')", INDEX, "Index Scan")
        return timing

    with workload.connect_to_index() as connection:
        connection.execute(f"PREPARE nearest (real[]) AS {workload.nearest('$1', NEIGHBOURS)}")
        ours = {"Faiss flat: a prepared statement for each query": Side(search)}
        workload.compare(workload.flat_side(NEIGHBOURS), ours)


def batch(workload: Workload) -> None:
    call = (
        f"SELECT query - 1, tid FROM pmaccel_knn('{INDEX}', ARRAY(SELECT v FROM queries),"
        f" {NEIGHBOURS}, '{workload.dataset.operator}')"
    )

    def search() -> tuple[float, Found]:
        seconds, cursor = timed(lambda: connection.execute(call))
        rows = cursor.fetchall()
        lookup = "SELECT ctid, id FROM vectors WHERE ctid = ANY (%s::tid[])"
        ids = {row[0]: row[1] for row in connection.execute(lookup, [[row[1] for row in rows]])}
        return seconds, by_query([(query, ids[tid]) for query, tid in rows])

    peer = Side(partial(workload.flat.batched, NEIGHBOURS), BATCHED_FAISS_RECALL, warms_up=False)
    with workload.connect_to_index() as connection:
        connection.execute("SET enable_seqscan = off")
        workload.compare(peer, {"Faiss batched: pmaccel_knn": Side(search)})


def filled(workload: Workload) -> None:
    with workload.connect_to_index() as built, workload.schema("filled") as later:
        later.execute(f"SET maintenance_work_mem = '{DEFAULT_MAINTENANCE_MEMORY}'")
        later.execute(f"CREATE TABLE vectors (LIKE public.vectors); {CREATE_INDEX}")
        later.execute("INSERT INTO vectors TABLE public.vectors")
        tables.settle(later, "vectors")
        ours = {"bulk-built: filled after CREATE INDEX": workload.join_side(later)}
        workload.compare(workload.join_side(built), ours)


def traversals(workload: Workload) -> None:
    with workload.connect_to_index() as nearest_first, connect(workload.cluster) as psb:
        psb.execute("SET pmaccel.knn_traversal = psb")
        ours = {"nearest_first: psb": workload.join_side(psb)}
        workload.compare(workload.join_side(nearest_first), ours)


def build(workload: Workload) -> None:
    """A flat index has nothing to build, so these figures have no peer."""

    def turn(always_flush: bool) -> Cost:
        with connect(workload.cluster) as connection:
            connection.execute(f"DROP INDEX IF EXISTS {INDEX}")
            cost = measure_write(workload.cluster, CREATE_INDEX, INDEX, always_flush=always_flush)
            workload.checked_turn("sstree", workload.join_side(connection))
        return cost

    turns = {"flushing": partial(turn, True), "plain": partial(turn, False)}
    flushing, plain = take_turns(turns, workload.rounds).values()
    report_costs(workload.report, "build", [], plain)
    workload.report.times("build" + FLUSH_SUFFIX, [], [cost.seconds for cost in flushing])
