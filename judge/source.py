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


def fetch_source(server: Server, part: str) -> Path:
    """A source tree that has only this folder."""
    tree = CACHE / f"{Path(part).name}-for-{server.major}.{server.minor}"
    if not tree.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as name:
            unpacked = Path(name) / "tree"
            unpacked.mkdir()
            try:
                unpack_source(server, unpacked, part)
            except HarnessError as error:
                advice = "unpack the server's source, and name the folder with --source"
                raise HarnessError(f"{error}\n{advice}") from error
            unpacked.rename(tree)
    return tree


def fetch_suite(server: Server) -> Path:
    return suite_in(fetch_source(server, SUITE_PATH))
