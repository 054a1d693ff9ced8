"""sstree beside Faiss's flat index, and beside itself."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from bench.cost import Cost, measure_write, report_gain_from_a_worker, time_parallel_build
from bench.method import connect, timed
from bench.standby import Setup, measure_standby
from bench.vectors import tables
from bench.vectors.oracle import Found
from bench.vectors.workload import (
    CREATE_INDEX,
    INDEX,
    JOIN,
    NEIGHBOURS,
    OURS,
    PAPER_NEIGHBOURS,
    Side,
    Workload,
    by_query,
    run_join,
)
from harness import Connection, HarnessError
from harness.plans import require_index

FLAT = "Faiss flat"
# Through BLAS, Faiss subtracts large squares in float32, and so gets a few neighbours wrong.
BATCHED_FAISS_RECALL = 0.9
DEFAULT_MAINTENANCE_MEMORY = "64MB"
BINARY = 1

# A way to ask for the nearest ten: its name in the report, and how to set it up on a connection.
Way = tuple[str, Callable[[Workload, Connection], Side]]


def _in_new_connections(workload: Workload, connection: Connection) -> Side:
    def search() -> tuple[float, Found]:
        with connect(workload.cluster) as new:
            return run_join(new, workload.join_query(NEIGHBOURS))

    require_index(connection, workload.join_query(NEIGHBOURS), INDEX, "Index Scan")
    return Side(search)


def _prepared(workload: Workload, connection: Connection) -> Side:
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

    connection.execute(f"PREPARE nearest (real[]) AS {workload.nearest('$1', NEIGHBOURS)}")
    return Side(search)


WAYS: dict[str, Way] = {
    "join": (JOIN, Workload.join_side),
    "prepared": ("prepared statement", _prepared),
    "first-query": ("new connection: join", _in_new_connections),
}


def beside_flat(workload: Workload, ways: Mapping[str, Way]) -> None:
    """The ways share Faiss's turns, which are by far the longest."""
    with contextlib.ExitStack() as stack:
        ours = {
            (work, OURS): set_up(workload, stack.enter_context(workload.connect_to_index()))
            for work, set_up in ways.values()
        }
        workload.compare(FLAT, workload.flat_side(NEIGHBOURS), ours)


def paper_join(workload: Workload) -> None:
    k = PAPER_NEIGHBOURS
    with workload.connect_to_index() as connection:
        ours = {(f"{JOIN}, k = {k}", OURS): workload.join_side(connection, k)}
        workload.compare(FLAT, workload.flat_side(k), ours, k)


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
        workload.compare("Faiss batched", peer, {("pmaccel_knn", OURS): Side(search)})


def filled(workload: Workload) -> None:
    with workload.connect_to_index() as built, workload.schema("filled") as later:
        later.execute(f"SET maintenance_work_mem = '{DEFAULT_MAINTENANCE_MEMORY}'")
        later.execute(f"CREATE TABLE vectors (LIKE public.vectors); {CREATE_INDEX}")
        later.execute("INSERT INTO vectors TABLE public.vectors")
        tables.settle(later, "vectors")
        ours = {(JOIN, "filled by inserts"): workload.join_side(later)}
        workload.compare("bulk-built", workload.join_side(built), ours)


def traversals(workload: Workload) -> None:
    with workload.connect_to_index() as nearest_first, connect(workload.cluster) as psb:
        psb.execute("SET pmaccel.knn_traversal = psb")
        ours = {(JOIN, "psb"): workload.join_side(psb)}
        workload.compare("nearest_first", workload.join_side(nearest_first), ours)


@dataclass(frozen=True)
class Builder:
    always_flush: bool
    name: str = OURS


def build(workload: Workload, builder: Builder) -> Cost:
    with connect(workload.cluster) as connection:
        connection.execute(f"DROP INDEX IF EXISTS {INDEX}")
        flushes = builder.always_flush
        cost = measure_write(workload.cluster, CREATE_INDEX, INDEX, always_flush=flushes)
        workload.checked_turn(OURS, workload.join_side(connection))
    return cost


def parallel_build(workload: Workload) -> None:
    def turn(workers: int) -> float:
        with connect(workload.cluster) as connection:
            connection.execute(f"DROP INDEX IF EXISTS {INDEX}")
            seconds = time_parallel_build(workload.cluster, CREATE_INDEX, workers)
            workload.checked_turn(OURS, workload.join_side(connection))
        return seconds

    report_gain_from_a_worker(workload.report, "sstree build", turn)


def standby(workload: Workload) -> None:
    """The new rows are copies of a fifth of the old, so answers are compared by distance."""
    distance = f"v {workload.dataset.operator} q.v"
    nearest = f"SELECT {distance} AS d FROM {{table}} ORDER BY {distance} LIMIT {NEIGHBOURS}"
    setup = Setup(
        rows="TABLE vectors",
        more_rows="SELECT * FROM vectors WHERE id % 5 = 0",
        column="v",
        methods={OURS: "sstree"},
        search_name=JOIN,
        search=f"SELECT sum(d) FROM queries q, LATERAL ({nearest}) n",
        searches=len(workload.dataset.queries),
    )
    measure_standby(workload.cluster, workload.report, setup, workload.rounds)
