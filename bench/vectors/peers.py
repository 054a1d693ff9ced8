"""sstree beside other indexes in the same server: cube with GiST, and pgvector's HNSW."""

from bench.method import connect, timed
from bench.vectors import tables
from bench.vectors.workload import CREATE_INDEX, INDEX, NEIGHBOURS, Side, Workload
from harness import Connection, HarnessError

HNSW_RECALL = 0.99
MOST_EF_SEARCH = 1000


def _has_extension(connection: Connection, name: str) -> bool:
    query = "SELECT FROM pg_available_extensions WHERE name = %s"
    return connection.execute(query, [name]).rowcount > 0


def _copy_tables(connection: Connection, column_type: str, conversion: str) -> None:
    """The values stay in their rows, which spares the peer the TOAST table."""
    for table in ("vectors", "queries"):
        connection.execute(f"CREATE TABLE {table} (id int, v {column_type})")
        connection.execute(f"ALTER TABLE {table} ALTER v SET STORAGE PLAIN")
        connection.execute(f"INSERT INTO {table} SELECT id, {conversion} FROM public.{table}")
        tables.settle(connection, table)


def _time_build(connection: Connection, statement: str) -> list[float]:
    """Once only: a peer's build takes too long to repeat."""
    connection.execute("CHECKPOINT")
    return [timed(lambda: connection.execute(statement))[0]]


def _time_own_build(connection: Connection) -> list[float]:
    connection.execute(f"DROP INDEX IF EXISTS public.{INDEX}")
    return _time_build(connection, CREATE_INDEX)


def cube(workload: Workload) -> None:
    with connect(workload.cluster) as ours, workload.schema("cubes") as peer:
        ours.execute("CREATE EXTENSION IF NOT EXISTS cube")
        _copy_tables(peer, "cube", "cube(v::float8[])")
        gist = _time_build(peer, f"CREATE INDEX {INDEX} ON vectors USING gist (v)")
        workload.report.times("cube with GiST: build", gist, _time_own_build(ours))
        sides = {"cube with GiST: LATERAL join": workload.join_side(ours)}
        workload.compare(workload.join_side(peer), sides)


def _tune_hnsw(workload: Workload, connection: Connection, side: Side) -> str:
    """Sets the least hnsw.ef_search that reaches the recall, and describes it."""

    def recall(ef_search: int) -> float:
        connection.execute(f"SET hnsw.ef_search = {ef_search}")
        return workload.oracle.recall(side.search()[1], NEIGHBOURS, "HNSW")

    too_few, enough = NEIGHBOURS - 1, 2 * NEIGHBOURS
    while recall(enough) < HNSW_RECALL:
        if enough == MOST_EF_SEARCH:
            raise HarnessError(f"HNSW does not reach a recall of {HNSW_RECALL}")
        too_few, enough = enough, min(2 * enough, MOST_EF_SEARCH)
    # To within a twentieth.
    while enough - too_few > max(1, enough // 20):
        middle = (too_few + enough) // 2
        too_few, enough = (middle, enough) if recall(middle) < HNSW_RECALL else (too_few, middle)
    return f"HNSW, ef_search {enough}, recall {recall(enough):.3f}"


def hnsw(workload: Workload) -> None:
    """With pgvector's default m and ef_construction."""
    with connect(workload.cluster) as ours:
        if not _has_extension(ours, "vector"):
            print("  HNSW: left out, as this server has no pgvector; that of --postgres 18 has")
            return
        ours.execute("CREATE EXTENSION IF NOT EXISTS pmaccel_vector CASCADE")
        operator_class = "vector_cosine_ops" if workload.dataset.by_cosine else "vector_l2_ops"
        create = f"CREATE INDEX {INDEX} ON vectors USING {{}} (v {operator_class})"
        with workload.schema("graph") as peer, workload.schema("bridge") as bridge:
            for connection in (peer, bridge):
                _copy_tables(connection, f"vector({workload.dataset.dimensions})", "v")
            graph = _time_build(peer, create.format("hnsw"))
            workload.report.times("HNSW: build, on real[]", graph, _time_own_build(ours))
            bridged = _time_build(bridge, create.format("sstree"))
            workload.report.times("HNSW: build, on vector", graph, bridged)
            peer.execute("SET enable_seqscan = off")
            side = workload.join_side(peer, least_recall=HNSW_RECALL)
            name = _tune_hnsw(workload, peer, side)
            sides = {"real[]": workload.join_side(ours), "vector": workload.join_side(bridge)}
            workload.compare(side, {f"{name}: {column}": sides[column] for column in sides})
