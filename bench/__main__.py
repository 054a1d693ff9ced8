"""Measure pmaccel's indexes beside their peers, and print the ratios."""

import argparse
from collections.abc import Callable
from pathlib import Path

from bench import (
    application,
    everyday,
    groups,
    keys,
    live_views,
    places,
    postgis,
    scattered,
    tpch,
    vectors,
)
from bench.machine import describe_machine
from bench.method import DATABASE, SERVER_SETTINGS, Options, connect
from bench.report import Report
from bench.results import Results
from harness import Cluster, Installation
from harness.command import add_settings_option, command_parser, exit_with

WORKLOADS: dict[str, tuple[Callable[[Cluster, Report, Options], None], list[str]]] = {
    "K": (keys.run, keys.MEASURES),
    "A": (application.run, list(application.MEASURES)),
    "U": (scattered.run, list(scattered.MEASURES)),
    "S": (places.run, places.MEASURES),
    "P": (postgis.run, postgis.MEASURES),
    **vectors.WORKLOADS,
    "G": (groups.run, list(groups.MEASURES)),
    "D": (everyday.run, list(everyday.MEASURES)),
    "L": (live_views.run, list(live_views.MEASURES)),
    "TPC-H": (tpch.run, list(tpch.MEASURES)),
}
# With fewer rows the planner is right to ignore an index.
LEAST_ROWS = 5000
LEGEND = (
    "Figures are medians. 2x is twice as fast as the peer, with the range over the rounds in"
    " brackets; 50% is half its bytes."
)


def at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def names(text: str) -> list[str]:
    return text.split(",")


def parse_arguments() -> argparse.Namespace:
    parser = command_parser("bench", __doc__)
    add = parser.add_argument
    measure_help = "; ".join(f"{name}: {', '.join(WORKLOADS[name][1])}" for name in WORKLOADS)
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (default: all)")
    add("--all", action="store_true", help="add K's other variants and measures, and G tenfold")
    add("--variant", choices=keys.VARIANTS, action="append", default=[], help="K's kind of key")
    add("--measure", type=names, action="extend", default=[], help=f"only these. {measure_help}")
    add("--rows", type=at_least(LEAST_ROWS), help="default: the workload's own size")
    add("--dimensions", type=at_least(1), default=64, help="of V1's vectors (default: 64)")
    add("--seed", type=at_least(0), default=1)
    add("--rounds", type=at_least(1), help="turns for each side (default: 3 to 12, by the measure)")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    add(
        "--method",
        default="b3tree",
        help="K's methods, with commas, or A's one; btree or hash shows the noise",
    )
    add_settings_option(parser)
    arguments = parser.parse_args()

    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}; choose from {', '.join(WORKLOADS)}")
    chosen = arguments.workloads or (["K"] if arguments.variant else list(WORKLOADS))
    measures = set(arguments.measure)
    if unknown := measures.difference(*(WORKLOADS[name][1] for name in chosen)):
        parser.error(f"there is no measure {unknown.pop()} in {' or '.join(chosen)}")
    arguments.workloads = [
        name for name in chosen if not measures or measures.intersection(WORKLOADS[name][1])
    ]
    return arguments


def describe(cluster: Cluster) -> str:
    with connect(cluster) as connection, connection.transaction(force_rollback=True):
        connection.execute("CREATE TABLE probe (k int); CREATE INDEX ON probe USING b3tree (k)")
        [(medium,)] = connection.execute("SELECT medium FROM pmaccel_indexes").fetchall()
        version = connection.info.parameter_status("server_version")
    place = "persistent memory" if medium == "pmem" else f"'{medium}', not persistent memory"
    return f"PostgreSQL {version}; {describe_machine()}; pools on {place}"


def main() -> int:
    arguments = parse_arguments()
    options = Options(
        everything=arguments.all,
        variants=arguments.variant,
        measures=arguments.measure,
        method=arguments.method,
        rows=arguments.rows,
        dimensions=arguments.dimensions,
        seed=arguments.seed,
        rounds=arguments.rounds,
        settings=dict(arguments.settings),
    )
    settings = {**SERVER_SETTINGS, **dict(arguments.settings)}
    with Cluster(Installation.build(), settings).start() as cluster:
        cluster.create_database(DATABASE)
        results = Results(describe(cluster))
        print(f"{results.machine}. Seed {options.seed}.\n{LEGEND}", flush=True)
        report = Report(cluster, results)
        try:
            for name in arguments.workloads:
                run, _ = WORKLOADS[name]
                with report.attempt(name):
                    run(cluster, report, options)
        finally:
            if arguments.json:
                results.save(arguments.json)
        if results.failures:
            print(f"\n{len(results.failures)} failed. The server's log ends:\n{cluster.log_tail()}")
    return 1 if results.failures else 0


if __name__ == "__main__":
    exit_with(main)
