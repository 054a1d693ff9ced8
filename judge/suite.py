"""Running the regression suite on a private cluster, stock or with pmaccel in its place."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import psycopg

from harness import Cluster, HarnessError, Installation, Settings
from harness.build import REPOSITORY
from harness.process import CORES, give_to_server, run
from judge.swaps import shim_settings
from judge.usage import Usage

DATABASE = "regression"
# The suite takes about a minute; this long means a hang.
TIMEOUT_S = 1200
COMMON_SETTINGS: Settings = {
    "fsync": False,
    "max_prepared_transactions": 2,
    # Makes a statement that never ends one more difference.
    "statement_timeout": "2min",
    # Plans must not depend on timing. Turning autovacuum off would change some on PostgreSQL 18.
    "autovacuum_naptime": "1d",
}
PASSED_LINE = re.compile(r"^ok |\.\.\. ok ", re.MULTILINE)
# A damaged index is rebuilt unasked, so it might show in no answer.
FAULT_LINE = re.compile(
    r".*(?:was terminated by signal|PANIC:|index \S+ is damaged).*(?:\n.*DETAIL:.*)?"
)


def installed_path(installation: Installation, option: str) -> Path:
    return Path(run([installation.bindir / "pg_config", option]).stdout.strip())


def _compile(installation: Installation, name: str, sources: Iterable[Path]) -> None:
    server = installation.extension.server
    headers = [f"-I{server.directory(key)}" for key in ("INCLUDEDIR-SERVER", "INCLUDEDIR")]
    headers += ["-idirafter", str(REPOSITORY / "harness/include")]
    flags = ["-shared", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-D_GNU_SOURCE"]
    library = installed_path(installation, "--pkglibdir") / f"{name}.so"
    run(["gcc", *flags, *headers, *sources, "-o", library])
    library.chmod(0o755)


def compile_shim(installation: Installation) -> None:
    _compile(installation, "judge", (REPOSITORY / "judge/shim").glob("*.c"))


class Suite:
    """The suite in a source folder, with the libraries that it loads compiled and installed."""

    def __init__(self, source: Path, installation: Installation) -> None:
        self.source = source
        self.scripts = read_scripts(source)
        self._installation = installation
        self._libraries = installed_path(installation, "--pkglibdir")
        _compile(installation, "regress", [source / "regress.c"])
        compile_shim(installation)

    def run_stock(self, results: Path, settings: Settings) -> int:
        """Returns how many tests give the very output that the suite expects."""
        stock = {**COMMON_SETTINGS, **settings, "shared_preload_libraries": None}
        with Cluster(self._installation, stock) as cluster:
            return len(PASSED_LINE.findall(self._run(cluster.start(), results)))

    def run_ours(self, results: Path, settings: Settings, round_name: str) -> Usage:
        ours: Settings = {
            # The hooks of the library that comes last are called first.
            "shared_preload_libraries": "pmaccel, judge",
            "pmaccel.cbt": "force",
            "pmaccel.batch_join": "force",
            **shim_settings(round_name, "".join(self.scripts.values()), self._installation.major),
        }
        with Cluster(self._installation, {**COMMON_SETTINGS, **ours, **settings}) as cluster:
            self._run(cluster.start(), results, "--load-extension=pmaccel")
            return Usage(cluster.log(), _check_indexes(cluster))

    def _run(self, cluster: Cluster, results: Path, *options: str) -> str:
        # The server reads the suite's data and writes beside its results.
        folder = cluster.directory / "suite"
        shutil.copytree(self.source, folder)
        give_to_server(folder)
        driver = installed_path(self._installation, "--pgxs").parents[1] / "test/regress/pg_regress"
        outcome = cluster.run(
            str(driver),
            f"--bindir={self._installation.bindir}",
            f"--inputdir={folder}",
            f"--outputdir={folder}",
            f"--dlpath={self._libraries}",
            f"--schedule={folder / 'parallel_schedule'}",
            f"--dbname={DATABASE}",
            f"--max-connections={CORES}",
            *options,
            check=False,
            timeout=TIMEOUT_S,
        )
        # Status 1 means only that some output is not the expected one.
        if outcome.returncode not in (0, 1):
            raise HarnessError(f"{outcome.stdout}{outcome.stderr}{cluster.log_tail()}")
        shutil.rmtree(results, ignore_errors=True)
        shutil.copytree(folder / "results", results)
        shutil.copy(cluster.log_path, results)
        if fault := FAULT_LINE.search(cluster.log()):
            raise HarnessError(f"the server's log in {results} shows a fault:\n{fault[0]}")
        (results / "summary").write_text(outcome.stdout)
        return outcome.stdout


def read_scripts(source: Path) -> dict[str, str]:
    """The SQL of each test in the schedule."""
    schedule = (source / "parallel_schedule").read_text()
    tests = " ".join(re.findall(r"^test: (.+)", schedule, re.MULTILINE)).split()
    return {test: (source / f"sql/{test}.sql").read_text(errors="replace") for test in tests}


def _check_indexes(cluster: Cluster) -> list[str]:
    """Verify the indexes that the suite leaves behind, and return the method of each."""
    query = """SELECT method, pmaccel_check(index) FROM pmaccel_indexes
               JOIN pg_index ON indexrelid = index WHERE indisvalid"""
    try:
        with cluster.connect(DATABASE) as connection:
            return [method for method, _ in connection.execute(query)]
    except psycopg.Error as error:
        raise HarnessError(f"an index fails its check after the suite: {error}") from error
