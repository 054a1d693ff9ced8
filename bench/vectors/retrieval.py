"""Workload T: text embeddings in pgvector's type, with filters, beside HNSW and beside no index."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from bench.method import DATABASE, Options, take_turns, timed
from bench.report import Report
from bench.vectors import data, passages
from bench.vectors.graph import FILTERED_SHARES, UNFILTERED, Graph, open_graph
from bench.vectors.oracle import Found, Oracle
from bench.vectors.passages import CONDITIONS, INDEX, SHARES, Filter
from bench.vectors.peers import HNSW_RECALL, has_extension
from bench.vectors.workload import NEIGHBOURS, OURS, run_join
from harness import Cluster, Connection, HarnessError
from harness.plans import require_index

ROUNDS = 3
# A timed join takes so many of the queries. Recall is measured on them all.
TIMED_QUERIES = 250
# Each may read the whole table.
FILTERED_QUERIES = 8
HNSW_FILTERED_QUERIES = 30
LEAST_MEASURED_RECALL = HNSW_RECALL - 0.005
LEAST_SIMILARITY = 0.8
STOCK = "no vector index"

Search = Callable[[], tuple[float, Found]]


@dataclass
class Retrieval:
    """Unlike the other workloads, this one leaves the planner all its choices."""

    cluster: Cluster
    report: Report
    dataset: data.Dataset
    rounds: int
    connection: Connection
    cleanup: contextlib.ExitStack

    @cached_property
    def graph(self) -> Graph:
        return self.cleanup.enter_context(open_graph(self.cluster.installation, self.dataset))

    @cached_property
    def oracle(self) -> Oracle:
        return Oracle(self.dataset, NEIGHBOURS)

    def compare(self, work: str, peer: str, sides: Mapping[str, Search]) -> None:
        """The first side is the peer. A time is for one query."""

        def turn(search: Search) -> float:
            seconds, found = search()
            return seconds / len(found)

        turns = {name: partial(turn, search) for name, search in sides.items()}
        samples = take_turns(turns, self.rounds)
        for name in list(sides)[1:]:
            self.report.times(work, (peer, samples[peer]), (name, samples[name]))

    @contextlib.contextmanager
    def after(self, statement: str) -> Iterator[None]:
        with self.connection.transaction(force_rollback=True):
            self.connection.execute(statement)
            yield


def _timed_join(connection: Connection) -> tuple[float, Found]:
    seconds, found = run_join(connection, f"{passages.JOIN_QUERY} WHERE q.id < {TIMED_QUERIES}")
    return seconds, found[:TIMED_QUERIES]


def join(run: Retrieval) -> None:
    def at_recall(search: Callable[[Connection], tuple[float, Found]]) -> tuple[float, Found]:
        with run.after(f"SET pmaccel.knn_recall = {HNSW_RECALL}"):
            return search(run.connection)

    peer = run.graph.tune_for(UNFILTERED)
    for connection in (run.connection, run.graph.connection):
        require_index(connection, passages.JOIN_QUERY, INDEX)
        _timed_join(connection)
    run.oracle.check(_timed_join(run.connection)[1], NEIGHBOURS, OURS)
    recall = run.oracle.recall(at_recall(passages.join)[1], NEIGHBOURS, OURS)
    if recall < LEAST_MEASURED_RECALL:
        raise HarnessError(f"{OURS} has a recall of only {recall:.3f}")
    sides: dict[str, Search] = {
        peer: partial(_timed_join, run.graph.connection),
        f"{OURS}, exact": partial(_timed_join, run.connection),
        f"{OURS} (knn_recall {HNSW_RECALL}, recall {recall:.3f})": partial(at_recall, _timed_join),
    }
    run.compare("join", peer, sides)


def touched(run: Retrieval) -> None:
    """Linux marks each page of 4 kB that a process uses, and can be told to clear the marks."""
    process = Path(f"/proc/{run.connection.info.backend_pid}")
    (process / "clear_refs").write_text("1")
    passages.join(run.connection)
    mappings = re.split(r"\n(?=[0-9a-f]+-)", (process / "smaps").read_text())
    pools = "".join(text for text in mappings if "pgsql_tmp_pmaccel" in text.partition("\n")[0])
    used = 1024 * sum(map(int, re.findall(r"Referenced: +(\d+) kB", pools)))
    [(size,)] = run.connection.execute("SELECT pool_bytes FROM pmaccel_indexes").fetchall()
    peer = ("HNSW's index", [run.graph.size])
    run.report.sizes("bytes that 1,000 searches touch", peer, (OURS, [used]))
    run.report.sizes("size", peer, (OURS, [size]))


def _beside_stock(run: Retrieval, work: str, filtered: Filter) -> None:
    def stock() -> tuple[float, Found]:
        with run.after(f"DROP INDEX {INDEX}"):
            filtered.search(run.connection, 1)
            return filtered.search(run.connection, FILTERED_QUERIES)

    def ours() -> tuple[float, Found]:
        filtered.search(run.connection, 1)
        return filtered.search(run.connection, FILTERED_QUERIES)

    if list(map(sorted, ours()[1])) != list(map(sorted, stock()[1])):
        raise HarnessError(f"{OURS} gave other rows than a sort for {work}")
    run.compare(work, STOCK, {STOCK: stock, OURS: ours})


def filters(run: Retrieval) -> None:
    for share in SHARES:
        for name, condition in CONDITIONS.items():
            _beside_stock(run, f"filter {share}, {name}", Filter(run.dataset, share, condition))


def iterative(run: Retrieval) -> None:
    for share in FILTERED_SHARES:
        filtered, peer = Filter(run.dataset, share), run.graph.tune_for(share)
        require_index(run.graph.connection, filtered.statements[0], INDEX)
        connections = {peer: run.graph.connection, OURS: run.connection}
        sides = {
            name: partial(filtered.search, connection, HNSW_FILTERED_QUERIES)
            for name, connection in connections.items()
        }
        sides[peer]()
        if filtered.recall(sides[OURS]()[1], OURS) < 1:
            raise HarnessError(f"{OURS} missed a neighbour under a filter")
        run.compare(f"filter {share}, iterative scan", peer, sides)


def similarity(run: Retrieval) -> None:
    """The queries are rows of the table, so at least one row passes."""

    def search(condition: str) -> tuple[float, Found]:
        statements = [
            f"SELECT id FROM passages WHERE {condition.format(key)} ORDER BY {key} LIMIT 10"
            for key in keys
        ]
        return timed(lambda: [[i for (i,) in run.connection.execute(one)] for one in statements])

    rows = run.dataset.vectors[:HNSW_FILTERED_QUERIES]
    keys = [f"v <=> '[{','.join(map(str, row))}]'" for row in rows]
    forms = {
        "distance": f"{{}} < {1 - LEAST_SIMILARITY:g}",
        "similarity": f"1 - ({{}}) > {LEAST_SIMILARITY}",
    }
    sides = {f"as a {name}": partial(search, condition) for name, condition in forms.items()}
    first, second = (side()[1] for side in sides.values())
    if first != second:
        raise HarnessError("the two forms of a threshold gave different rows")
    run.compare("threshold", "as a distance", sides)


MEASURES = {
    measure.__name__: measure for measure in (join, touched, filters, iterative, similarity)
}
MEASURE_NAMES = ["build", *MEASURES]


def run_all(cluster: Cluster, report: Report, options: Options) -> None:
    with cluster.connect(DATABASE) as connection, contextlib.ExitStack() as cleanup:
        if not has_extension(connection, "vector"):
            report.fact("T", "left out for lack of pgvector; use --postgres 18")
            return
        dataset = data.text(options)
        report.heading(
            f"T: {len(dataset.vectors):,} {dataset.description}. Times are for one query."
        )
        run = Retrieval(cluster, report, dataset, options.rounds or ROUNDS, connection, cleanup)
        connection.execute("CREATE EXTENSION IF NOT EXISTS pmaccel_vector CASCADE")
        passages.load(connection, dataset)
        cleanup.callback(connection.execute, "DROP TABLE passages, questions")
        seconds = passages.build_index(connection, OURS)
        connection.execute("CHECKPOINT")
        if options.chosen({"build": None}):
            report.times("build, CPU time", ("HNSW", [run.graph.build_seconds]), (OURS, [seconds]))
        for name, measure in options.chosen(MEASURES).items():
            with report.attempt(name):
                measure(run)
