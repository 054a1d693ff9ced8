"""A private copy of a server's install tree, with the extension installed in it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.build import REPOSITORY, Build, Server
from harness.process import HarnessError, run
from harness.scratch import scratch

# Copied under their full paths: the server finds the other two relative to its executable.
SERVER_DIRECTORIES = ("BINDIR", "PKGLIBDIR", "SHAREDIR")
# Large, and of no use to a running server.
NOT_COPIED = shutil.ignore_patterns("bitcode", "man", "doc", "terminfo", "*.a")
HAS_SOURCES = (REPOSITORY / "src/module.c").exists()


@dataclass(frozen=True)
class Installation:
    extension: Build
    bindir: Path

    @classmethod
    def build(cls, pg_config: str | None = None) -> "Installation":
        """Build for the given pg_config, or else PG_CONFIG, or else the one on the PATH."""
        server = Server(pg_config)
        if not (server.directory("BINDIR") / "postgres").exists():
            raise HarnessError(f"{server.pg_config} names no server in {server.config['BINDIR']}")
        root = scratch().new_directory("install-")
        for source in map(server.directory, SERVER_DIRECTORIES):
            copy = root / source.relative_to("/")
            shutil.copytree(source, copy, symlinks=True, ignore=NOT_COPIED, dirs_exist_ok=True)
        extension = Build(server)
        if HAS_SOURCES:
            extension.compile("install", f"DESTDIR={root}")
        run(["chmod", "-R", "a+rX", root])
        return cls(extension, root / server.directory("BINDIR").relative_to("/"))

    @property
    def major(self) -> int:
        """The server's major version."""
        return self.extension.server.major
