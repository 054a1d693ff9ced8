"""PostgreSQL's isolation specs for SERIALIZABLE, with our indexes in place of the built-in ones."""

import re
from collections import Counter
from pathlib import Path

from harness import Cluster, Installation, Settings
from judge.source import fetch_source
from judge.suite import COMMON_SETTINGS, compile_shim, installed_path
from judge.swaps import methods_of, shim_settings
from judge.usage import Usage

SPECS_PATH = "src/test/isolation"
DATABASE = "isolation"
IS_SERIALIZABLE = re.compile(r"isolation\s+level\s+serializable", re.IGNORECASE)
FAILURE = "could not serialize access"
# The specs' tables are so small that the planner would use no index.
SETTINGS: Settings = {**COMMON_SETTINGS, "enable_seqscan": False, "max_prepared_transactions": 4}

# Whether each permutation, by its spec and its steps, had a serialization failure.
Outcomes = dict[tuple[str, str], bool]


class IsolationSuite:
    def __init__(self, installation: Installation) -> None:
        folder = fetch_source(installation.extension.server, SPECS_PATH) / SPECS_PATH / "specs"
        texts = {path.stem: path.read_text() for path in sorted(folder.glob("*.spec"))}
        self.specs = {name: text for name, text in texts.items() if IS_SERIALIZABLE.search(text)}
        self._installation = installation
        compile_shim(installation)

    def run_stock(self, results: Path) -> Outcomes:
        with Cluster(self._installation, {**SETTINGS, "shared_preload_libraries": None}) as cluster:
            cluster.start().connect().execute(f"CREATE DATABASE {DATABASE}")
            return self._run(cluster, results)

    def run_ours(self, results: Path, round_name: str) -> tuple[Outcomes, list[str]]:
        """Also returns the methods of the round that no spec scanned."""
        scripts = "".join(self.specs.values())
        ours: Settings = {
            "shared_preload_libraries": "pmaccel, judge",
            **shim_settings(round_name, scripts, self._installation.major),
            # Most of the specs' indexes are primary keys.
            "judge.unique_parity": True,
        }
        with Cluster(self._installation, {**SETTINGS, **ours}) as cluster:
            cluster.start().create_database(DATABASE)
            outcomes = self._run(cluster, results)
            usage = Usage(cluster.log(), [])
        locking = [name for name in methods_of(round_name) if name not in ("fbrtree", "sstree")]
        return outcomes, [name for name in locking if not usage.count("scanned", name)]

    def _run(self, cluster: Cluster, results: Path) -> Outcomes:
        pgxs = installed_path(self._installation, "--pgxs")
        tester = pgxs.parents[1] / "test/isolation/isolationtester"
        results.mkdir(parents=True, exist_ok=True)
        outcomes: Outcomes = {}
        for name, spec in self.specs.items():
            output = cluster.run(str(tester), cluster.conninfo(DATABASE), input=spec).stdout
            (results / f"{name}.out").write_text(output)
            for permutation in output.split("starting permutation: ")[1:]:
                outcomes[name, permutation.partition("\n")[0]] = FAILURE in permutation
        return outcomes


def count_by_spec(failing: Outcomes, passing: Outcomes) -> Counter[str]:
    """The permutations that fail in one run and not in the other."""
    return Counter(spec for (spec, steps), fails in failing.items() if fails > passing[spec, steps])
