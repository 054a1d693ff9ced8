"""Workload P: fbrtree on PostGIS's types, beside GiST and SP-GiST, with the planner left free."""

from functools import partial

from bench.method import Agreement, Options
from bench.places.data import DEFAULT_ROWS
from bench.postgis import measures
from bench.postgis.data import FLUSHING, LAYERS, OURS, PEERS, Layer, Tables, drop_sources, load
from bench.report import Report
from bench.writes import Lineup, measure_writes
from harness import Cluster

WRITES = {"build": measures.build, "insert": measures.insert}
MEASURES = [*WRITES, *measures.SEARCHES]


def run(cluster: Cluster, report: Report, options: Options) -> None:
    report.fact("PostGIS", load(cluster, options.rows or DEFAULT_ROWS, options.seed))
    for layer in LAYERS:
        _run_layer(Tables(cluster, layer), layer, report, options)
    drop_sources(cluster)


def _run_layer(tables: Tables, layer: Layer, report: Report, options: Options) -> None:
    def queries() -> None:
        for name, searches in options.chosen(measures.SEARCHES).items():
            if layer.name in searches:
                with report.attempt(f"{layer.name}: {name}"):
                    measures.race(tables, report, searches[layer.name], options.rounds)

    report.heading(f"P: {layer.name}, {tables.count_rows():,} rows")
    turns = {
        name: partial(write, tables, Agreement()) for name, write in options.chosen(WRITES).items()
    }
    lineup = Lineup(PEERS, {OURS: FLUSHING}, label=f"{layer.name}: ")
    measure_writes(report, options, lineup, turns, queries)
    tables.drop()
