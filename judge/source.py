"""Finding PostgreSQL's regression suite: in a source tree that the user names, or in Debian's."""

import tempfile
from pathlib import Path

from harness.build import BUILD_ROOT, Server
from harness.process import HarnessError
from harness.server_source import unpack_source

SUITE_PATH = "src/test/regress"
CACHE = BUILD_ROOT / "judge"


def suite_in(tree: Path) -> Path:
    suite = tree.resolve() / SUITE_PATH
    if not (suite / "parallel_schedule").exists():
        raise HarnessError(f"{tree} is not PostgreSQL's source: it has no {SUITE_PATH}")
    return suite


def fetch_suite(server: Server) -> Path:
    tree = CACHE / f"source-for-{server.major}.{server.minor}"
    if not tree.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as name:
            unpacked = Path(name) / "tree"
            unpacked.mkdir()
            try:
                unpack_source(server, unpacked, SUITE_PATH)
            except HarnessError as error:
                advice = "unpack the server's source, and name the folder with --source"
                raise HarnessError(f"{error}\n{advice}") from error
            unpacked.rename(tree)
    return suite_in(tree)
