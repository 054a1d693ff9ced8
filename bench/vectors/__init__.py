"""Workloads V1 to V4 and text: exact nearest neighbours through SQL, beside their peers."""

import contextlib
from collections.abc import Callable
from functools import partial

from bench.method import Options
from bench.report import Report
from bench.vectors import data, measures, peers
from bench.vectors.workload import NEIGHBOURS, PAPER_NEIGHBOURS, Workload
from harness import Cluster

__all__ = ["WORKLOADS"]

MEASURES: dict[str, Callable[[Workload], None]] = {
    "build": measures.build,
    "join": partial(measures.join, k=NEIGHBOURS),
    "k32": partial(measures.join, k=PAPER_NEIGHBOURS),
    "prepared": measures.prepared,
    "first-query": measures.first_query,
    "batch": measures.batch,
    "traversals": measures.traversals,
    "filled": measures.filled,
}

# Each workload's data, and the peer inside the server that suits it.
CHOICES: dict[str, tuple[Callable[[Options], data.Dataset], list[Callable[[Workload], None]]]] = {
    "V1": (data.clustered, []),
    "V2": (data.fashion, [peers.hnsw]),
    "V3": (data.few_dimensions, [peers.cube]),
    "V4": (data.uniform, []),
    "text": (data.text, [peers.hnsw]),
}


def _measures(name: str) -> dict[str, Callable[[Workload], None]]:
    return MEASURES | {peer.__name__: peer for peer in CHOICES[name][1]}


def _run(name: str, cluster: Cluster, report: Report, options: Options) -> None:
    dataset = CHOICES[name][0](options)
    size = f"{len(dataset.vectors):,} vectors of {dataset.dimensions} dimensions"
    title = f"{name}: {size}, {dataset.description}. A search's time is for one query."
    report.heading(title, "peer", "sstree")
    with contextlib.closing(Workload(cluster, report, options, dataset)) as workload:
        for measure_name, measure in _measures(name).items():
            if not options.measures or measure_name in options.measures:
                with report.attempt(measure_name):
                    measure(workload)


WORKLOADS: dict[str, tuple[Callable[[Cluster, Report, Options], None], list[str]]] = {
    name: (partial(_run, name), list(_measures(name))) for name in CHOICES
}
