"""sstree beside other indexes in the same server: cube with GiST, and pgvector's HNSW."""

from collections.abc import Callable

from bench.method import connect, timed
from bench.vectors import tables
from bench.vectors.workload import CREATE_INDEX, INDEX, JOIN, NEIGHBOURS, OURS, Side, Workload
from harness import Connection

HNSW_RECALL = 0.99
MOST_EF_SEARCH = 1000
# A peer's build takes too long to repeat.
PEER_BUILDS = 1


def has_extension(connection: Connection, name: str) -> bool:
    query = "SELECT FROM pg_available_extensions WHERE name = %s"
    return connection.execute(query, [name]).rowcount > 0


def _copy_tables(connection: Connection, column_type: str, conversion: str) -> None:
    """The values stay in their rows, which spares the peer the TOAST table."""
    for table in ("vectors", "queries"):
        connection.execute(f"CREATE TABLE {table} (id int, v {column_type})")
        connection.execute(f"ALTER TABLE {table} ALTER v SET STORAGE PLAIN")
        connection.execute(f"INSERT INTO {table} SELECT id, {conversion} FROM public.{table}")
        tables.settle(connection, table)


def _time_builds(connection: Connection, statement: str, index: str, turns: int) -> list[float]:
    def turn() -> float:
        connection.execute(f"DROP INDEX IF EXISTS {index}")
        connection.execute("CHECKPOINT")
        return timed(lambda: connection.execute(statement))[0]

    return [turn() for _ in range(turns)]


def _time_own_builds(workload: Workload, connection: Connection) -> list[float]:
    return _time_builds(connection, CREATE_INDEX, f"public.{INDEX}", workload.rounds)


def cube(workload: Workload) -> None:
    name = "cube with GiST"
    with connect(workload.cluster) as ours, workload.schema("cubes") as peer:
        ours.execute("CREATE EXTENSION IF NOT EXISTS cube")
        _copy_tables(peer, "cube", "cube(v::float8[])")
        create = f"CREATE INDEX {INDEX} ON vectors USING gist (v)"
        gist = _time_builds(peer, create, f"cubes.{INDEX}", PEER_BUILDS)
        workload.report.times("build", (name, gist), (OURS, _time_own_builds(workload, ours)))
        workload.compare(name, workload.join_side(peer), {(JOIN, OURS): workload.join_side(ours)})


def least_ef_search(connection: Connection, measure: Callable[[], float]) -> tuple[int, float]:
    """Sets the least hnsw.ef_search at which the measured recall is enough, or else the most."""

    def recall(ef_search: int) -> float:
        connection.execute(f"SET hnsw.ef_search = {ef_search}")
        return measure()

    too_few, enough = NEIGHBOURS - 1, 2 * NEIGHBOURS
    while (reached := recall(enough)) < HNSW_RECALL:
        if enough == MOST_EF_SEARCH:
            return enough, reached
        too_few, enough = enough, min(2 * enough, MOST_EF_SEARCH)
    # To within a twentieth.
    while enough - too_few > max(1, enough // 20):
        middle = (too_few + enough) // 2
        too_few, enough = (middle, enough) if recall(middle) < HNSW_RECALL else (too_few, middle)
    return enough, recall(enough)


def _tune_hnsw(workload: Workload, connection: Connection, side: Side) -> str:
    ef_search, recall = least_ef_search(
        connection, lambda: workload.oracle.recall(side.search()[1], NEIGHBOURS, "HNSW")
    )
    return f"HNSW (ef_search {ef_search}, recall {recall:.3f})"


def hnsw(workload: Workload) -> None:
    """With pgvector's default m and ef_construction."""
    with connect(workload.cluster) as ours:
        if not has_extension(ours, "vector"):
            workload.report.fact("HNSW", "left out for lack of pgvector; use --postgres 18")
            return
        ours.execute("CREATE EXTENSION IF NOT EXISTS pmaccel_vector CASCADE")
        operator_class = "vector_cosine_ops" if workload.dataset.by_cosine else "vector_l2_ops"
        create = f"CREATE INDEX {INDEX} ON vectors USING {{}} (v {operator_class})"
        with workload.schema("graph") as peer, workload.schema("bridge") as bridge:
            for connection in (peer, bridge):
                _copy_tables(connection, f"vector({workload.dataset.dimensions})", "v")
            graph = _time_builds(peer, create.format("hnsw"), f"graph.{INDEX}", PEER_BUILDS)
            builds = {
                f"{OURS} on real[]": _time_own_builds(workload, ours),
                f"{OURS} on vector": _time_builds(
                    bridge, create.format(OURS), f"bridge.{INDEX}", workload.rounds
                ),
            }
            for series in builds.items():
                workload.report.times("build", ("HNSW", graph), series)
            peer.execute("SET enable_seqscan = off")
            side = workload.join_side(peer, least_recall=HNSW_RECALL)
            connections = zip(builds, (ours, bridge), strict=True)
            sides = {(JOIN, name): workload.join_side(session) for name, session in connections}
            workload.compare(_tune_hnsw(workload, peer, side), side, sides)
