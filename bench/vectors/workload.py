"""One workload's tables, its oracle and its flat index, and taking turns at searching."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from bench.method import Options, connect, take_turns, timed
from bench.report import Report
from bench.vectors import tables
from bench.vectors.data import QUERIES, Dataset
from bench.vectors.flat import Flat
from bench.vectors.oracle import Found, Oracle
from harness import Cluster, Connection, HarnessError
from harness.plans import require_index

ROUNDS = 3
NEIGHBOURS = 10
PAPER_NEIGHBOURS = 32
OURS = "sstree"
JOIN = "join"
INDEX = "vectors_v"
CREATE_INDEX = f"CREATE INDEX IF NOT EXISTS {INDEX} ON vectors USING sstree (v)"


@dataclass(frozen=True)
class Side:
    """One way to search. It gives the seconds for all of its queries, and their neighbours."""

    search: Callable[[], tuple[float, Found]]
    # None for a side that must be exact.
    least_recall: float | None = None
    warms_up: bool = True


def by_query(pairs: list[tuple[int, int]]) -> Found:
    found: Found = [[] for _ in range(QUERIES)]
    for query, neighbour in pairs:
        found[query].append(neighbour)
    return found


def run_join(connection: Connection, query: str) -> tuple[float, Found]:
    """The time ends when libpq has the rows; making Python objects of them is no search."""
    seconds, cursor = timed(lambda: connection.execute(query))
    return seconds, by_query([(row[0], row[1]) for row in cursor.fetchall()])


class Workload:
    def __init__(
        self, cluster: Cluster, report: Report, options: Options, dataset: Dataset
    ) -> None:
        self.cluster = cluster
        self.report = report
        self.dataset = dataset
        self.rounds = options.rounds or ROUNDS
        self.oracle = Oracle(dataset, PAPER_NEIGHBOURS)
        self._cleanup = contextlib.ExitStack()
        with connect(cluster) as connection:
            tables.load(connection, "vectors", dataset.vectors)
            tables.load(connection, "queries", dataset.queries)

    def close(self) -> None:
        self._cleanup.close()
        with connect(self.cluster) as connection:
            connection.execute("DROP TABLE vectors, queries")

    @cached_property
    def flat(self) -> Flat:
        return self._cleanup.enter_context(contextlib.closing(Flat(self.dataset)))

    def flat_side(self, k: int) -> Side:
        return Side(partial(self.flat.one_by_one, k), warms_up=False)

    def connect_to_index(self) -> Connection:
        connection = connect(self.cluster)
        connection.execute(CREATE_INDEX)
        return connection

    @contextlib.contextmanager
    def schema(self, name: str) -> Iterator[Connection]:
        """A connection whose new tables hide the workload's own, until the schema is dropped."""
        with connect(self.cluster) as connection:
            connection.execute(f"CREATE SCHEMA {name}; SET search_path = {name}, public")
            try:
                yield connection
            finally:
                connection.execute(f"DROP SCHEMA {name} CASCADE")

    def nearest(self, query: str, k: int) -> str:
        return f"SELECT id FROM vectors ORDER BY v {self.dataset.operator} {query} LIMIT {k}"

    def join_query(self, k: int) -> str:
        return f"SELECT q.id, n.id FROM queries q, LATERAL ({self.nearest('q.v', k)}) n"

    def join_side(
        self, connection: Connection, k: int = NEIGHBOURS, least_recall: float | None = None
    ) -> Side:
        require_index(connection, self.join_query(k), INDEX, "Index Scan")
        return Side(partial(run_join, connection, self.join_query(k)), least_recall)

    def checked_turn(self, who: str, side: Side, k: int = NEIGHBOURS) -> float:
        """Seconds for one query."""
        seconds, found = side.search()
        if side.least_recall is None:
            self.oracle.check(found, k, who)
        elif (recall := self.oracle.recall(found, k, who)) < side.least_recall:
            raise HarnessError(f"{who} has a recall of only {recall:.3f}")
        return seconds / len(found)

    def compare(
        self,
        peer_name: str,
        peer: Side,
        ours: Mapping[tuple[str, str], Side],
        k: int = NEIGHBOURS,
    ) -> None:
        """Each of our sides is known by its work and its name, and gets a row beside the peer."""
        sides = {("", peer_name): peer, **ours}
        turns = {key: partial(self.checked_turn, key[1], side, k) for key, side in sides.items()}
        for key, side in sides.items():
            if side.warms_up:
                turns[key]()
        samples = take_turns(turns, self.rounds)
        for work, name in ours:
            self.report.times(
                work, (peer_name, samples["", peer_name]), (name, samples[work, name])
            )
