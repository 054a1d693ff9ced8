"""Workloads V1 to V4, text and T: exact nearest neighbours through SQL, beside their peers."""

import contextlib
from collections.abc import Callable
from functools import partial

from bench.method import Options
from bench.report import Report
from bench.vectors import data, measures, peers, retrieval
from bench.vectors.workload import Workload
from bench.writes import Lineup, measure_writes
from harness import Cluster

__all__ = ["WORKLOADS"]

QUERIES: dict[str, Callable[[Workload], None]] = {
    "k32": measures.paper_join,
    "batch": measures.batch,
    "traversals": measures.traversals,
    "filled": measures.filled,
    "parallel-build": measures.parallel_build,
    "standby": measures.standby,
}

# Each workload's data, and the peer inside the server that suits it.
CHOICES: dict[str, tuple[Callable[[Options], data.Dataset], list[Callable[[Workload], None]]]] = {
    "V1": (data.clustered, []),
    "V2": (data.fashion, [peers.hnsw]),
    "V3": (data.few_dimensions, [peers.cube]),
    "V4": (data.uniform, []),
    "text": (data.text, [peers.hnsw]),
}


def _peers(name: str) -> dict[str, Callable[[Workload], None]]:
    return {peer.__name__: peer for peer in CHOICES[name][1]}


def _run(name: str, cluster: Cluster, report: Report, options: Options) -> None:
    def run_queries() -> None:
        if ways := options.chosen(measures.WAYS):
            with report.attempt(", ".join(ways)):
                measures.beside_flat(workload, ways)
        for measure_name, measure in options.chosen(QUERIES | _peers(name)).items():
            with report.attempt(measure_name):
                measure(workload)

    dataset = CHOICES[name][0](options)
    size = f"{len(dataset.vectors):,} vectors of {dataset.dimensions} dimensions"
    report.heading(f"{name}: {size}, {dataset.description}. A search's time is for one query.")
    with contextlib.closing(Workload(cluster, report, options, dataset)) as workload:
        # A flat index has nothing to build, so the build has no peer.
        lineup = Lineup([], {measures.Builder(False): measures.Builder(True)})
        writes = options.chosen({"build": partial(measures.build, workload)})
        measure_writes(report, options, lineup, writes, run_queries)


WORKLOADS: dict[str, tuple[Callable[[Cluster, Report, Options], None], list[str]]] = {
    name: (partial(_run, name), ["build", *measures.WAYS, *QUERIES, *_peers(name)])
    for name in CHOICES
} | {"T": (retrieval.run_all, retrieval.MEASURE_NAMES)}
