"""Compile a server with assertions, once, and print the path of its pg_config.

scripts/setup.sh calls this for --cassert. The version is that of the server in PG_CONFIG.
"""

import os
import sys
import tempfile
from pathlib import Path

from harness.build import BUILD_ROOT, Server
from harness.command import exit_with
from harness.process import CORES, locked, run
from harness.server_source import unpack_source

# -O1 compiles in much less time than -O2, and the assertions cost more than the difference.
CONFIGURE_OPTIONS = (
    "CFLAGS=-O1 -pipe",
    "--enable-cassert",
    "--with-icu",
    "--with-libxml",
    "--with-lz4",
    "--with-system-tzdata=/usr/share/zoneinfo",
    "--without-readline",
    "--disable-rpath",
)
# The private copies of the server must find their own libpq: their user may be unable to enter
# the checkout.
LINKER_ENVIRONMENT = {"LD_RUN_PATH": "$ORIGIN/../lib"}


def compile_server(like: Server, prefix: Path) -> None:
    """The prefix appears only when the server and all of contrib are complete."""
    # A make that calls us would pass its own variables and job slots down.
    environment = {**os.environ, **LINKER_ENVIRONMENT, "MAKEFLAGS": "", "MAKELEVEL": "0"}
    with tempfile.TemporaryDirectory(dir=BUILD_ROOT, prefix="cassert-") as name:
        tree = Path(name)
        staging = tree / "staging"
        unpack_source(like, tree)
        run(["./configure", f"--prefix={prefix}", *CONFIGURE_OPTIONS], cwd=tree, env=environment)
        make = ["make", "-s", f"-j{CORES}"]
        run([*make, "world-bin"], cwd=tree, env=environment)
        run([*make, "install-world-bin", f"DESTDIR={staging}"], cwd=tree, env=environment)
        (staging / prefix.relative_to("/")).rename(prefix)


def main() -> int:
    server = Server()
    prefix = BUILD_ROOT / f"postgresql-{server.major}-cassert"
    with locked(BUILD_ROOT / "cassert.lock"):
        if not prefix.exists():
            print(f"Compiling PostgreSQL {server.major} in {prefix}", file=sys.stderr)
            compile_server(server, prefix)
    print(prefix.resolve() / "bin/pg_config")
    return 0


if __name__ == "__main__":
    exit_with(main)
