"""Workload U: random uuids, under an index that is much larger than shared_buffers."""

from collections.abc import Callable

from bench.method import Options
from bench.report import Report
from bench.scattered import inserts, lookups
from bench.scattered.sides import Contest, start_contest
from harness import Cluster

__all__ = ["MEASURES", "run"]

# Those that empty the page cache come last.
MEASURES: dict[str, Callable[[Contest, Report], None]] = {
    "warm-insert": inserts.warm,
    "single-insert": inserts.singly,
    "warm-lookup": lookups.warm,
    "cold-insert": inserts.cold,
    "cold-lookup": lookups.cold,
}


def run(cluster: Cluster, report: Report, options: Options) -> None:
    with start_contest(cluster.installation, options) as contest:
        report.heading(f"U: {contest.ours.rows:,} uuids")
        for name, measure in options.chosen(MEASURES).items():
            with report.attempt(name):
                measure(contest, report)
