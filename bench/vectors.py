"""Workload V1: exact nearest neighbours through SQL, beside Faiss's flat index outside it."""

from collections.abc import Callable
from functools import partial

import faiss

from bench import vector_data
from bench.cost import Cost, measure_write, report_costs
from bench.method import FLUSH_SUFFIX, Options, connect, take_turns, timed, timed_query
from bench.report import Report
from harness import Cluster, Connection, HarnessError
from harness.plans import require_index

DEFAULT_ROWS = 1_000_000
QUERIES = 200
ROUNDS = 3
NEIGHBOURS = 10
PAPER_NEIGHBOURS = 32
INDEX = "vectors_v"
CREATE_INDEX = f"CREATE INDEX IF NOT EXISTS {INDEX} ON vectors USING sstree (v)"

# Seconds for all queries, and each query's neighbours.
Search = Callable[[], tuple[float, list[list[int]]]]


def _nearest(query: str, k: int) -> str:
    return f"SELECT id FROM vectors ORDER BY v <-> {query} LIMIT {k}"


class Workload:
    def __init__(self, cluster: Cluster, report: Report, options: Options, rows: int) -> None:
        self._cluster = cluster
        self._report = report
        self._rounds = options.rounds or ROUNDS
        vectors, self._queries = vector_data.generate(
            rows, QUERIES, options.dimensions, options.seed
        )
        with connect(cluster) as connection:
            vector_data.load(connection, "vectors", vectors)
            vector_data.load(connection, "queries", self._queries)
        self._oracle = vector_data.Oracle(vectors, self._queries, PAPER_NEIGHBOURS)
        faiss.omp_set_num_threads(1)
        self._flat = faiss.IndexFlatL2(options.dimensions)
        self._flat.add(vectors)

    def _search_flat(self, k: int) -> tuple[float, list[list[int]]]:
        seconds, found = timed(lambda: [self._flat.search(q[None], k)[1] for q in self._queries])
        return seconds, [ids[0].tolist() for ids in found]

    def _compare(self, k: int, searches: dict[str, Search]) -> None:
        def turn(who: str, search: Search) -> float:
            seconds, found = search()
            self._oracle.check(found, k, who)
            return seconds / QUERIES

        turns = {name: partial(turn, "sstree", search) for name, search in searches.items()}
        for warm_up in turns.values():
            warm_up()
        flat = partial(turn, "Faiss", partial(self._search_flat, k))
        samples = take_turns({"Faiss": flat, **turns}, self._rounds)
        for name in searches:
            self._report.times(name, samples["Faiss"], samples[name])

    def _connect_to_index(self) -> Connection:
        connection = connect(self._cluster)
        connection.execute(CREATE_INDEX)
        return connection

    @staticmethod
    def _join_query(k: int) -> str:
        return f"SELECT q.id, n.id FROM queries q, LATERAL ({_nearest('q.v', k)}) n"

    def _search_by_join(self, connection: Connection, k: int) -> tuple[float, list[list[int]]]:
        seconds, rows = timed_query(connection, self._join_query(k))
        found: list[list[int]] = [[] for _ in self._queries]
        for query, neighbour in rows:
            found[query].append(neighbour)
        return seconds, found

    def join(self, k: int) -> None:
        with self._connect_to_index() as connection:
            require_index(connection, self._join_query(k), INDEX, "Index Scan")
            search = partial(self._search_by_join, connection, k)
            self._compare(k, {f"LATERAL join, k = {k}, per query": search})

    def first_query(self) -> None:
        def search() -> tuple[float, list[list[int]]]:
            with connect(self._cluster) as connection:
                return self._search_by_join(connection, NEIGHBOURS)

        with self._connect_to_index() as connection:
            require_index(connection, self._join_query(NEIGHBOURS), INDEX, "Index Scan")
        self._compare(NEIGHBOURS, {f"new connection: join, k = {NEIGHBOURS}, per query": search})

    def prepared(self) -> None:
        literals = [b"{%b}" % b",".join(b"%.9g" % x for x in query) for query in self._queries]

        # Straight through libpq: Python's conversions would take longer than the search.
        def execute(literal: bytes) -> list[int]:
            result = connection.pgconn.exec_prepared(b"nearest", [literal])
            if result.error_message:
                raise HarnessError(result.error_message.decode())
            return [int(result.get_value(row, 0) or b"") for row in range(result.ntuples)]

        def search() -> tuple[float, list[list[int]]]:
            timing = timed(lambda: [execute(literal) for literal in literals])
            # Checked afterwards, when the server has settled on a custom or a generic plan.
            statement = f"EXECUTE nearest ('{literals[0].decode()}')"
            require_index(connection, statement, INDEX, "Index Scan")
            return timing

        with self._connect_to_index() as connection:
            connection.execute(f"PREPARE nearest (real[]) AS {_nearest('$1', NEIGHBOURS)}")
            self._compare(NEIGHBOURS, {f"prepared statement, k = {NEIGHBOURS}": search})

    def traversals(self) -> None:
        def search(schema: str, traversal: str) -> tuple[float, list[list[int]]]:
            connection.execute(f"SET search_path = {schema}, public")
            connection.execute(f"SET pmaccel.knn_traversal = {traversal}")
            require_index(connection, self._join_query(NEIGHBOURS), INDEX, "Index Scan")
            return self._search_by_join(connection, NEIGHBOURS)

        with self._connect_to_index() as connection:
            connection.execute("CREATE SCHEMA filled CREATE TABLE vectors (LIKE public.vectors)")
            connection.execute("SET search_path = filled, public")
            connection.execute("SET maintenance_work_mem = '64MB'")
            connection.execute(CREATE_INDEX)
            connection.execute("INSERT INTO vectors TABLE public.vectors")
            connection.execute("VACUUM (FREEZE, ANALYZE) vectors")
            searches: dict[str, Search] = {
                f"{origin}: join by {traversal}": partial(search, schema, traversal)
                for origin, schema in (("built", "public"), ("filled later", "filled"))
                for traversal in ("nearest_first", "psb")
            }
            self._compare(NEIGHBOURS, searches)
            connection.execute("DROP SCHEMA filled CASCADE")

    def build(self) -> None:
        """A flat index has nothing to build, so these figures have no peer."""

        def turn(always_flush: bool) -> Cost:
            with connect(self._cluster) as connection:
                connection.execute(f"DROP INDEX IF EXISTS {INDEX}")
                cost = measure_write(self._cluster, CREATE_INDEX, INDEX, always_flush=always_flush)
                require_index(connection, self._join_query(NEIGHBOURS), INDEX, "Index Scan")
                _, found = self._search_by_join(connection, NEIGHBOURS)
            self._oracle.check(found, NEIGHBOURS, "sstree")
            return cost

        turns = {"flushing": partial(turn, True), "plain": partial(turn, False)}
        flushing, plain = take_turns(turns, self._rounds).values()
        report_costs(self._report, "build", [], plain)
        self._report.times("build" + FLUSH_SUFFIX, [], [cost.seconds for cost in flushing])


MEASURES: dict[str, Callable[[Workload], None]] = {
    "build": Workload.build,
    "join": lambda workload: workload.join(NEIGHBOURS),
    "prepared": Workload.prepared,
    "k32": lambda workload: workload.join(PAPER_NEIGHBOURS),
    "first-query": Workload.first_query,
    "traversals": Workload.traversals,
}


def run(cluster: Cluster, report: Report, options: Options) -> None:
    rows = options.rows or DEFAULT_ROWS
    title = f"V1: {rows:,} vectors of {options.dimensions} dimensions, in Gaussian clusters"
    report.heading(title, "Faiss flat", "sstree")
    workload = Workload(cluster, report, options, rows)
    for name, measure in MEASURES.items():
        if name in (options.measures or MEASURES):
            with report.attempt(name):
                measure(workload)
    with connect(cluster) as connection:
        connection.execute("DROP TABLE vectors, queries")
