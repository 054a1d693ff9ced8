"""Running PostGIS's tests of its indexes, stock or with fbrtree in place of GiST and SP-GiST."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import Cluster, HarnessError, Installation, Settings
from harness.postgis import postgis_version
from harness.server_source import unpack_postgis_source
from judge.suite import COMMON_SETTINGS, FAULT_LINE, TIMEOUT_S, compile_shim
from judge.usage import Usage

SUITE_PATH = "regress/core"
# The tests that make an index of a default class, and whether a query must then read it. Left out
# is "legacy", which repeats "wmsservers" under the functions' old names.
TESTS = {
    "computed_columns": True,
    "estimatedextent": False,
    "knn_recheck": True,
    "regress_index": True,
    "regress_index_nulls": False,
    "regress_spgist_index_2d": True,
    "tickets": True,
    "wmsservers": True,
}
TEMPLATE = "with_postgis"
# Some lines differ with the versions of GEOS and PROJ, or are rewritten by PostGIS's own driver.
LEAST_SHARE_EXPECTED = 0.9
PLACE_IN_SCRIPT = re.compile(r"^psql:\S+ ", re.MULTILINE)


class PostgisSuite:
    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._version = postgis_version(installation)
        self.scripts: dict[str, str] = {}
        compile_shim(installation)

    def run_stock(self, results: Path, settings: Settings) -> list[str]:
        """Returns the faults. Two runs that fail alike would agree, so this one must succeed."""
        faults = []
        stock = {**settings, "shared_preload_libraries": None}
        for test, source, output, _ in self._run(results, stock, "postgis"):
            expected = (source / f"{test}_expected").read_text(errors="replace").splitlines()
            lines = set(output.splitlines())
            found = sum(line in lines for line in expected)
            print(f"stock {test}: {found} of the {len(expected)} lines that PostGIS expects")
            if found < LEAST_SHARE_EXPECTED * len(expected):
                faults.append(f"{test} fails without pmaccel")
        return faults

    def run_ours(self, results: Path, settings: Settings) -> list[str]:
        faults = []
        ours = {
            "shared_preload_libraries": "pmaccel, judge",
            "judge.swaps": "gist:fbrtree,spgist:fbrtree",
            **settings,
        }
        for test, _, _, log in self._run(results, ours, "pmaccel_postgis"):
            swapped, scans = (Usage(log, []).count(c, "fbrtree") for c in ("swapped", "scans"))
            print(f"fbrtree {test}: {swapped} swapped, {scans} scans")
            if not swapped or (TESTS[test] and not scans):
                faults.append(f"{test} did not use fbrtree")
        return faults

    def _run(
        self, results: Path, settings: Settings, extension: str
    ) -> Iterator[tuple[str, Path, str, str]]:
        """Yields each test's name, folder, output and part of the server's log."""
        shutil.rmtree(results, ignore_errors=True)
        results.mkdir(parents=True)
        with Cluster(self._installation, {**COMMON_SETTINGS, **settings}).start() as cluster:
            tree = cluster.make_directory("postgis")
            server = self._installation.extension.server
            unpack_postgis_source(server, self._version, tree, SUITE_PATH)
            source = tree / SUITE_PATH
            _execute(cluster, "postgres", f"CREATE DATABASE {TEMPLATE}")
            _execute(cluster, TEMPLATE, f"CREATE EXTENSION {extension} CASCADE")
            for test in TESTS:
                self.scripts[test] = (source / f"{test}.sql").read_text("utf-8-sig", "replace")
                start = len(cluster.log())
                output = _run_script(cluster, source, test, self.scripts[test])
                (results / f"{test}.out").write_text(output)
                shutil.copy(cluster.log_path, results)
                if fault := FAULT_LINE.search(log := cluster.log()[start:]):
                    raise HarnessError(f"the server's log in {results} shows a fault:\n{fault[0]}")
                yield test, source, output, log


def _execute(cluster: Cluster, database: str, statement: str) -> None:
    with cluster.connect(database) as connection:
        connection.execute(statement)


def _run_script(cluster: Cluster, source: Path, test: str, script: str) -> str:
    """With the options of PostGIS's own driver, and an echo by which outputs can be lined up."""
    _execute(cluster, "postgres", f"CREATE DATABASE {test} TEMPLATE {TEMPLATE}")
    variables = ["VERBOSITY=terse", f"regdir={source.parent}", "schema=public."]
    session = cluster.spawn(
        "psql",
        "-XAatq",
        *(f"--set={variable}" for variable in variables),
        test,
        cwd=source,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    output, _ = session.communicate(script, timeout=TIMEOUT_S)
    if session.returncode != 0:
        raise HarnessError(f"psql failed in {test}:\n{output[-2000:]}{cluster.log_tail()}")
    return PLACE_IN_SCRIPT.sub("", output)
