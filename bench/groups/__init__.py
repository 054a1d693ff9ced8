"""Workload G: GROUP BY under pmaccel.cbt = auto, beside the best stock plan."""

from collections.abc import Callable

from bench.group_plans import NODE, open_session
from bench.groups import data, measures
from bench.groups.workload import Workload
from bench.method import Options
from bench.report import Report
from harness import Cluster

__all__ = ["MEASURES", "run"]

ROUNDS = 3
MEASURES: dict[str, Callable[[Workload], None]] = {
    "g1": lambda w: w.race_at_each_work_mem("G1", w.uniform(), NODE),
    "g2": lambda w: w.race_at_each_work_mem("G2", w.trigrams(), NODE),
    "g3": lambda w: w.race_at_each_work_mem("G3", w.uniform(data.FEW_GROUPS), NODE),
    "small": measures.small,
    "resources": measures.resources,
    "zipf": lambda w: w.race_at_each_work_mem("Zipf", data.zipf(w.loader, w.rows, w.seed)),
    "parallel": measures.parallel,
    "duckdb": measures.beside_duckdb,
    "tenfold": measures.tenfold,
}
ONLY_WITH_ALL = ("tenfold",)


def run(cluster: Cluster, report: Report, options: Options) -> None:
    with open_session(cluster) as loader:
        rows, rounds = options.rows or data.DEFAULT_ROWS, options.rounds or ROUNDS
        workload = Workload(cluster, report, loader, rows, options.seed, rounds)
        for name, measure in options.chosen(MEASURES).items():
            if options.measures or options.everything or name not in ONLY_WITH_ALL:
                with report.attempt(name):
                    measure(workload)
