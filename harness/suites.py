"""Run the test suites and count their results. Unknown arguments go to pytest.

--upgrade-from N, or the variable OLD_PG_CONFIG, gives the tests of pg_upgrade their old server.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from harness import Cluster, HarnessError, Installation
from harness.build import BUILD_ROOT, REPOSITORY
from harness.command import command_parser, exit_with
from harness.process import CORES, run
from harness.scratch import scratch

SUITES = ("unit", "regress", "isolation", "server")
# Outside a soak, a program or a server test that takes this long has hung.
HANG_TIMEOUT_S = 300
SHOWN_OUTPUT_LINES = 200
# For the C test programs, which take the time of day if they are given none.
FIXED_SEED = "1"
# Many server tests spend their time waiting for a background worker's next round.
PYTEST_PROCESSES = 2 * CORES

# The unit tests print TAP, as pg_regress does from PostgreSQL 16. Before, it printed "... ok".
PASS_LINE = re.compile(r"^ok\b|^test \S+ +\.\.\. ok\b", re.MULTILINE)
FAIL_LINE = re.compile(r"^not ok\b|^test \S+ +\.\.\. FAILED\b", re.MULTILINE)

# "make installcheck" stops at the first half that fails, so each half is run with the other's
# list emptied. The second item is where the half leaves its differences.
INSTALLCHECK_HALVES = {
    "regress": ("ISOLATION=", "regression.diffs"),
    "isolation": ("REGRESS=", "output_iso/regression.diffs"),
}


@dataclass(frozen=True)
class Outcome:
    passed: int
    failed: int
    details: str = ""

    @classmethod
    def judge(cls, passed: int, failed: int, status: int, details: str = "") -> "Outcome":
        """A run that died, or that found nothing to run, has failed whatever it printed."""
        if failed == 0 and status != 0:
            return cls(passed, 1, f"{details}\nexited with status {status}")
        if failed == 0 and passed == 0:
            return cls(0, 1, f"{details}\nran no tests")
        return cls(passed, failed, details)

    @classmethod
    def of_program(cls, result: "subprocess.CompletedProcess[str]", more: str = "") -> "Outcome":
        passed, failed = (len(line.findall(result.stdout)) for line in (PASS_LINE, FAIL_LINE))
        return cls.judge(passed, failed, result.returncode, result.stdout + result.stderr + more)


Job = Callable[[], Outcome]


def report(name: str, job: Job) -> Outcome:
    """Run a job, and print its result in one piece, as jobs run side by side."""
    started = time.monotonic()
    try:
        outcome = job()
    except (HarnessError, subprocess.TimeoutExpired) as error:
        outcome = Outcome(0, 1, str(error))
    lines = outcome.details.splitlines()[-SHOWN_OUTPUT_LINES:] if outcome.failed else []
    verdict = f"{outcome.failed} FAILED, {outcome.passed} ok" if outcome.failed else "ok"
    count = "" if outcome.failed else f" ({outcome.passed})"
    lines.append(f"{name}: {verdict}{count} in {time.monotonic() - started:.0f} s\n")
    print("\n".join(lines), end="", flush=True)
    return outcome


def unit_jobs(soak: bool) -> dict[str, Job]:
    """Build the C test programs, and make a job of each."""
    directory = REPOSITORY / "test/unit"
    make = ["make", "-s", "--no-print-directory", "-C", str(directory), f"BUILD={BUILD_ROOT}/unit"]
    try:
        run([*make, f"-j{CORES}"])
        programs = [directory / line for line in run([*make, "list"]).stdout.splitlines()]
    except HarnessError as error:
        return {"unit": partial(Outcome, 0, 1, str(error))}
    jobs: dict[str, Job] = {
        f"unit {os.path.relpath(path, BUILD_ROOT / 'unit')}": partial(run_unit, path, soak)
        for path in programs
    }
    return jobs or {"unit": partial(Outcome.judge, 0, 0, 0)}


def run_unit(program: Path, soak: bool) -> Outcome:
    directory = scratch().new_directory("unit-")
    environment = {**os.environ, "TMPDIR": str(directory)}
    if soak:
        environment["PMACCEL_SOAK"] = "1"
    elif not environment.get("PMACCEL_SEED"):
        environment["PMACCEL_SEED"] = FIXED_SEED
    timeout = None if soak else HANG_TIMEOUT_S
    result = run([program], check=False, cwd=directory, env=environment, timeout=timeout)
    return Outcome.of_program(result)


def run_installcheck(half: str) -> Outcome:
    without_other_half, diffs_name = INSTALLCHECK_HALVES[half]
    installation = Installation.build()
    diffs = installation.extension.directory / diffs_name
    diffs.unlink(missing_ok=True)
    with Cluster(installation, {"fsync": False, "autovacuum": False}).start() as cluster:
        result = installation.extension.make(
            "-s",
            "installcheck",
            without_other_half,
            check=False,
            env=cluster.environment(),
            timeout=HANG_TIMEOUT_S,
        )
        # The suite's output shows nothing of a background worker, nor of the shutdown.
        cluster.stop()
        if faults := cluster.faults():
            raise HarnessError("\n".join([result.stdout, cluster.log_tail(), *faults]))
    differences = f"{diffs.read_text(errors='replace')}\nsee {diffs}" if diffs.exists() else ""
    return Outcome.of_program(result, differences)


def run_pytest(soak: bool, arguments: list[str]) -> Outcome:
    # Here a compiler error is shown once, and not by every test.
    Installation.build()
    results = scratch().new_directory("pytest-") / "results.xml"
    command = [sys.executable, "-m", "pytest", "-q", "-ra", f"--junitxml={results}"]
    command += [f"--numprocesses={PYTEST_PROCESSES}", "--dist=worksteal"]
    command += ["--soak"] if soak else [f"--timeout={HANG_TIMEOUT_S}"]
    # A seed repeats a test only if Python's sets keep their order too.
    environment = {**os.environ, "PYTHONHASHSEED": "0"}
    status = subprocess.call([*command, *arguments], cwd=REPOSITORY, env=environment)
    cases = ElementTree.parse(results).iter("testcase") if results.exists() else []
    marks = [{child.tag for child in case} for case in cases]
    failed = sum(bool(tags & {"failure", "error"}) for tags in marks)
    passed = sum(not tags & {"failure", "error", "skipped"} for tags in marks)
    return Outcome.judge(passed, failed, status)


def main() -> int:
    parser = command_parser("test", __doc__)
    parser.add_argument("--suite", choices=SUITES, action="append", help="run only this suite")
    parser.add_argument("--soak", action="store_true", help="add long tests, rounds and new seeds")
    arguments, pytest_arguments = parser.parse_known_args()
    suites = arguments.suite or (["server"] if pytest_arguments else SUITES)
    if pytest_arguments and "server" not in suites:
        parser.error(f"unrecognized arguments: {' '.join(pytest_arguments)}")

    # Made before the threads start, so that they share one.
    scratch()
    jobs = unit_jobs(arguments.soak) if "unit" in suites else {}
    jobs |= {
        half: partial(run_installcheck, half) for half in INSTALLCHECK_HALVES if half in suites
    }
    with ThreadPoolExecutor(CORES) as pool:
        outcomes = list(pool.map(report, jobs.keys(), jobs.values()))
    if "server" in suites:
        outcomes.append(report("server", partial(run_pytest, arguments.soak, pytest_arguments)))

    failed = sum(outcome.failed for outcome in outcomes)
    print(f"{sum(outcome.passed for outcome in outcomes)} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    exit_with(main)
