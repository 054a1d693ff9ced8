"""pgvector's HNSW on workload T, in a cluster of its own.

A large one takes many minutes to build and to tune, so its cluster is kept for later runs.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.method import SERVER_SETTINGS
from bench.vectors import passages
from bench.vectors.data import EMBEDDINGS, Dataset
from bench.vectors.oracle import Oracle
from bench.vectors.peers import least_ef_search
from bench.vectors.workload import NEIGHBOURS
from harness import Cluster, Connection, Installation
from harness.process import run

UNFILTERED = "all"
FILTERED_SHARES = ("50%", "1%")
SETTINGS = {
    **SERVER_SETTINGS,
    "shared_preload_libraries": None,
    "min_wal_size": None,
    "max_wal_size": "256MB",
    # pgvector builds far more slowly once its graph outgrows this.
    "maintenance_work_mem": "2GB",
    "enable_seqscan": False,
}
# Lets a filtered scan go on until it has its rows.
ITERATIVE = (
    "SET hnsw.iterative_scan = relaxed_order; SET hnsw.max_scan_tuples = 1000000;"
    " SET hnsw.scan_mem_multiplier = 100"
)


@dataclass(frozen=True)
class Graph:
    connection: Connection
    build_seconds: float
    size: int
    # For each share of the rows: the least ef_search that reaches the recall, and its recall.
    tunings: dict[str, tuple[int, float]]

    def tune_for(self, share: str) -> str:
        """Returns the peer's name."""
        ef_search, recall = self.tunings[share]
        _choose_scan(self.connection, share)
        self.connection.execute(f"SET hnsw.ef_search = {ef_search}")
        return f"HNSW (ef_search {ef_search}, recall {recall:.3f})"


def _choose_scan(connection: Connection, share: str) -> None:
    connection.execute("RESET ALL" if share == UNFILTERED else ITERATIVE)


def _recall_of(connection: Connection, dataset: Dataset, share: str) -> Callable[[], float]:
    if share == UNFILTERED:
        oracle = Oracle(dataset, NEIGHBOURS)
        return lambda: oracle.recall(passages.join(connection)[1], NEIGHBOURS, "HNSW")
    filtered = passages.Filter(dataset, share)
    return lambda: filtered.recall(filtered.search(connection)[1], "HNSW")


def _make(installation: Installation, dataset: Dataset, folder: Path) -> None:
    print(f"  Building HNSW, which is then kept in {folder}", flush=True)
    with Cluster(installation, SETTINGS).start() as cluster, cluster.connect() as connection:
        connection.execute("CREATE EXTENSION vector")
        passages.load(connection, dataset)
        seconds = passages.build_index(connection, "hnsw")
        [(size,)] = connection.execute(f"SELECT pg_relation_size('{passages.INDEX}')").fetchall()
        tunings = {}
        for share in (UNFILTERED, *FILTERED_SHARES):
            _choose_scan(connection, share)
            tunings[share] = least_ef_search(connection, _recall_of(connection, dataset, share))
        connection.execute("CHECKPOINT")
        cluster.stop()
        folder.mkdir(parents=True, exist_ok=True)
        run(["cp", "-aT", cluster.datadir, folder / "data"])
    facts = {"build_seconds": seconds, "size": size, "tunings": tunings}
    (folder / "facts.json").write_text(json.dumps(facts))


def keep_graph(installation: Installation, dataset: Dataset) -> Path:
    """The folder is named after the vectors and the server."""
    digest = hashlib.sha256(run([installation.bindir / "postgres", "-V"]).stdout.encode())
    digest.update(dataset.vectors.data)
    folder = EMBEDDINGS / f"hnsw-{len(dataset.vectors)}-{digest.hexdigest()[:16]}"
    if not (folder / "facts.json").exists():
        _make(installation, dataset, folder)
    return folder


@contextlib.contextmanager
def open_graph(installation: Installation, dataset: Dataset) -> Iterator[Graph]:
    folder = keep_graph(installation, dataset)
    with (
        Cluster(installation, SETTINGS, initdb=False).adopt(folder / "data").start() as cluster,
        cluster.connect() as connection,
    ):
        yield Graph(connection, **json.loads((folder / "facts.json").read_text()))
