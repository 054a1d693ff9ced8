"""Run PostgreSQL's own regression suite without pmaccel, then with its indexes and GROUP BY node in
place of the built-in ones. Fail on any difference that is not accounted for."""

import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from harness import Installation, Settings
from harness.command import add_settings_option, command_parser, exit_with
from judge.isolation import IsolationSuite, count_by_spec
from judge.outputs import differences
from judge.postgis import PostgisSuite
from judge.source import CACHE, fetch_suite, suite_in
from judge.suite import Suite
from judge.swaps import ROUNDS, methods_of
from judge.verdicts import Verdicts, digest_of

UNEXPLAINED = "unexplained"


def main() -> int:
    parser = command_parser("judge", __doc__)
    parser.add_argument(
        "--source", type=Path, metavar="FOLDER", help="the server's source; by default, Debian's"
    )
    parser.add_argument(
        "--round", choices=ROUNDS, action="append", help="which methods to use; by default, all"
    )
    parser.add_argument(
        "--postgis", action="store_true", help="run PostGIS's tests of its indexes instead"
    )
    parser.add_argument(
        "--isolation", action="store_true", help="run the isolation specs for SERIALIZABLE instead"
    )
    add_settings_option(parser)
    arguments = parser.parse_args()
    settings = dict(arguments.settings)
    if arguments.isolation:
        if arguments.source or arguments.postgis or settings:
            parser.error("--isolation takes only --round")
        return judge_isolation(arguments.round or list(ROUNDS))
    if arguments.postgis:
        if arguments.source or arguments.round:
            parser.error("--postgis takes neither --source nor --round")
        return judge_postgis(settings)
    given = arguments.source and suite_in(arguments.source)
    installation = Installation.build()
    suite = Suite(given or fetch_suite(installation.extension.server), installation)
    results = CACHE / f"results-{installation.major}"

    passed = suite.run_stock(results / "stock", settings)
    print(f"stock: {passed} of {len(suite.scripts)} tests give the output that the suite expects")
    # Two runs that fail alike would agree. Some tests do fail if the minor versions differ.
    faults = ["most tests fail without pmaccel"] if passed < len(suite.scripts) / 2 else []
    for name in arguments.round or ROUNDS:
        print(f"\nround {name}", flush=True)
        usage = suite.run_ours(results / name, settings, name)
        kinds = compare(suite.scripts, results / "stock", results / name)
        print(*usage.table(methods_of(name)), sep="\n")
        print_kinds(kinds)
        faults += [f"{name}: {gap}" for gap in usage.gaps(methods_of(name))]
        if kinds[UNEXPLAINED]:
            faults.append(f"{name}: {kinds[UNEXPLAINED]} differences are {UNEXPLAINED}")
    return conclude(results, faults)


def judge_postgis(settings: Settings) -> int:
    installation = Installation.build()
    results = CACHE / f"results-postgis-{installation.major}"
    suite = PostgisSuite(installation)
    faults = suite.run_stock(results / "stock", settings)
    faults += suite.run_ours(results / "ours", settings)
    kinds = compare(suite.scripts, results / "stock", results / "ours")
    print_kinds(kinds)
    if kinds[UNEXPLAINED]:
        faults.append(f"{kinds[UNEXPLAINED]} differences are {UNEXPLAINED}")
    return conclude(results, faults)


def judge_isolation(rounds: list[str]) -> int:
    installation = Installation.build()
    results = CACHE / f"results-isolation-{installation.major}"
    suite = IsolationSuite(installation)
    stock = suite.run_stock(results / "stock")
    print(f"{len(suite.specs)} specs have {len(stock)} permutations")
    print(f"stock: {sum(stock.values())} fail")
    faults = [] if any(stock.values()) else ["no permutation fails without pmaccel"]
    for name in rounds:
        ours, unused = suite.run_ours(results / name, name)
        more = count_by_spec(ours, stock)
        print(f"round {name}: {sum(ours.values())} fail; only here: {dict(more) or 'none'}")
        faults += [f"{name}: no {method} index was scanned" for method in unused]
        faults += [
            f"{name}: {count} permutations of {spec} fail only without pmaccel"
            for spec, count in count_by_spec(stock, ours).items()
        ]
    return conclude(results, faults)


def print_kinds(kinds: Counter[str]) -> None:
    print("differences:", ", ".join(f"{n} {kind}" for kind, n in sorted(kinds.items())))


def conclude(results: Path, faults: list[str]) -> int:
    print(f"\nThe outputs, the logs and every difference are in {results}", flush=True)
    for fault in faults:
        print(f"failed: {fault}", file=sys.stderr)
    return 1 if faults else 0


def compare(scripts: Mapping[str, str], stock: Path, ours: Path) -> Counter[str]:
    """Count the differences by kind, write them all to a file, and print the unexplained ones."""
    verdicts = Verdicts()
    kinds: Counter[str] = Counter()
    with (ours / "differences").open("w") as record:
        for test, script in scripts.items():
            outputs = [(run / f"{test}.out").read_text(errors="replace") for run in (stock, ours)]
            for difference in differences(test, script, *outputs):
                kind = verdicts.kind_of(difference) or UNEXPLAINED
                kinds[kind] += 1
                text = f"[{kind} {digest_of(difference)}] {difference}\n"
                print(text, file=record)
                if kind == UNEXPLAINED:
                    print(text)
    return kinds


if __name__ == "__main__":
    exit_with(main)
