"""Building the extension outside the source tree, in one folder for each server."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness.process import CORES, Argument, HarnessError, locked, run

REPOSITORY = Path(__file__).resolve().parent.parent
BUILD_ROOT = REPOSITORY / "build"
SOURCE_PATTERNS = ("%.c", "%.h", "%.control", "control/%.sql")


def minor_version(version: str) -> int:
    """0 for a beta or a release candidate."""
    found = re.search(r"\d+\.(\d+)", version)
    return int(found[1]) if found else 0


class Server:
    """An installed PostgreSQL, as its pg_config describes it."""

    def __init__(self, pg_config: str | None = None) -> None:
        name = pg_config or os.environ.get("PG_CONFIG") or "pg_config"
        found = shutil.which(name)
        if found is None:
            raise HarnessError(f"{name} not found: set PG_CONFIG to a server's pg_config")
        self.pg_config = Path(found).absolute()
        lines = (line.partition(" = ") for line in run([found]).stdout.splitlines())
        self.config = {key: value for key, _, value in lines}

    @property
    def major(self) -> int:
        return int(re.findall(r"\d+", self.config["VERSION"])[0])

    @property
    def minor(self) -> int:
        return minor_version(self.config["VERSION"])

    def directory(self, name: str) -> Path:
        return Path(self.config[name])


class Build:
    """An incremental build. In a strict one, more warnings are on, and each is an error."""

    def __init__(self, server: Server, *, strict: bool = False, source: Path = REPOSITORY) -> None:
        self.server = server
        self.source = source
        # -Wextra spares the server's headers only as system headers.
        strict_flags = f"-Wall -Wextra -Werror -isystem {server.directory('INCLUDEDIR-SERVER')}"
        variant, self._flags = ("strict", strict_flags) if strict else ("default", "")
        # Two installations of one major version must not share object files.
        identity = f"{server.config['BINDIR']} {server.config['VERSION']} {self._flags} {source}"
        digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
        self.directory = BUILD_ROOT / f"pg{server.major}-{variant}-{digest}"
        self.directory.mkdir(parents=True, exist_ok=True)

    def make(self, *arguments: Argument, **options: Any) -> "subprocess.CompletedProcess[str]":
        return run([*self._make_command, *arguments], cwd=self.directory, **options)

    def compile(self, *more_arguments: Argument) -> None:
        """Bring the build up to date; parallel test processes take turns at it."""
        with locked(self.directory / "lock"):
            self.make("-s", f"-j{CORES}", "all", *more_arguments)

    @property
    def _make_command(self) -> list[Argument]:
        # PGXS's own VPATH would also pick up objects from a "make" in the source tree, which may
        # be for another server. Look there for sources only.
        search = [f"--eval=vpath {pattern} {self.source}" for pattern in SOURCE_PATTERNS]
        command: list[Argument] = ["make", "-f", self.source / "Makefile", "VPATH=", *search]
        # Without the device library, a private cluster never takes the machine's GPU unasked.
        return [*command, f"PG_CONFIG={self.server.pg_config}", "NVCC=", f"COPT={self._flags}"]
