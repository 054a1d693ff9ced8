"""A private copy of a server's install tree, with the extension installed in it."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.build import REPOSITORY, Build, Server
from harness.process import HarnessError, run
from harness.scratch import scratch

# Copied under their full paths: the server finds the other two relative to its executable.
SERVER_DIRECTORIES = ("BINDIR", "PKGLIBDIR", "SHAREDIR")
# Large, and of no use to a running server.
BULK = ("bitcode", "man", "doc", "terminfo", "*.a")
# What "make install" may have put into the server. The copy would load its device library, and
# CREATE EXTENSION would run the scripts of its version.
INSTALLED_PMACCEL = "pmaccel*"
NOT_COPIED = shutil.ignore_patterns(*BULK, INSTALLED_PMACCEL)


@dataclass(frozen=True)
class Installation:
    extension: Build
    bindir: Path

    @classmethod
    def build(cls, pg_config: str | None = None, source: Path = REPOSITORY) -> "Installation":
        """Build for the given pg_config, or else PG_CONFIG, or else the one on the PATH."""
        server = Server(pg_config)
        root = scratch().new_directory("install-")
        bindir = copy_server(server, root)
        extension = Build(server, strict=os.environ.get("PMACCEL_STRICT") == "1", source=source)
        extension.compile("install", f"DESTDIR={root}")
        run(["chmod", "-R", "a+rX", root])
        return cls(extension, bindir)

    @property
    def major(self) -> int:
        """The server's major version."""
        return self.extension.server.major


def copy_server(server: Server, root: Path) -> Path:
    """Copy the server, without any pmaccel, to below `root`. Returns the copy's bindir."""
    if not (server.directory("BINDIR") / "postgres").exists():
        raise HarnessError(f"{server.pg_config} names no server in {server.config['BINDIR']}")
    for source in map(server.directory, SERVER_DIRECTORIES):
        copy = root / source.relative_to("/")
        shutil.copytree(source, copy, symlinks=True, ignore=NOT_COPIED, dirs_exist_ok=True)
    bindir = root / server.directory("BINDIR").relative_to("/")
    if not _finds_its_files(bindir, root):
        _rewrite_paths(server, bindir, root)
    return bindir


def _finds_its_files(bindir: Path, root: Path) -> bool:
    libraries = run([bindir / "pg_config", "--pkglibdir"]).stdout.strip()
    return Path(libraries).is_relative_to(root)


def _rewrite_paths(server: Server, bindir: Path, root: Path) -> None:
    """Point the copied programs at the copied files, in the way that conda installs a package.

    conda builds with a long placeholder for the prefix, and later writes the real one over it,
    padded with NULs. That defeats the server's search relative to its executable, but it leaves
    room to put the copy's root in front of each path.
    """
    prefix = bytes(root)
    tail_and_room = rb"[^\0]*\0{%d}(?=\0)" % len(prefix)
    for program in bindir.iterdir():
        if program.is_symlink() or not program.is_file():
            continue
        image = original = program.read_bytes()
        for name in SERVER_DIRECTORIES:
            padded_path = re.escape(bytes(server.directory(name))) + tail_and_room
            image = re.sub(padded_path, lambda path: prefix + path[0][: -len(prefix)], image)
        if image != original:
            program.write_bytes(image)
    if not _finds_its_files(bindir, root):
        raise HarnessError(f"a copy of the server in {server.config['BINDIR']} cannot be relocated")
