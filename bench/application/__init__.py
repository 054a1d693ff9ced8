"""Workload A: an application's tables, with b3tree in place of every btree but the primary keys."""

from collections.abc import Callable

from bench.application import bulk, cold, mix, statements
from bench.application.servers import Contest, start_contest
from bench.method import Options
from bench.report import Report
from harness import Cluster

__all__ = ["MEASURES", "run"]

MEASURES: dict[str, Callable[[Contest, Report], None]] = {
    "size": bulk.fresh_sizes,
    "paging": statements.paging,
    "skip": statements.skip,
    "count": statements.count,
    "lists": statements.lists,
    "serializable": statements.serializable,
    "repeats": bulk.repeated_keys,
    "cold-writes": cold.cold_writes,
    # These change the application's tables, which are then made anew for the next.
    "queue": statements.queue,
    "mix": mix.mix,
    "load": bulk.load,
    "turnover": bulk.turnover,
}


def run(cluster: Cluster, report: Report, options: Options) -> None:
    with start_contest(cluster.installation, options) as contest:
        report.heading(f"A: {contest.rows:,} orders")
        for name, measure in options.chosen(MEASURES).items():
            with report.attempt(name):
                measure(contest, report)
