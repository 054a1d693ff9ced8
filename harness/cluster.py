"""A private cluster, reachable only through a socket in its own directory."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo

from harness import process
from harness.installation import Installation
from harness.process import Argument, HarnessError, wait_until
from harness.scratch import scratch

Connection = psycopg.Connection[tuple[Any, ...]]
Settings = Mapping[str, Argument | float | bool | None]
ShutdownMode = Literal["smart", "fast", "immediate"]

SUPERUSER = "postgres"
# Only names the socket file, so all clusters can share it.
PORT = 5432
SETTINGS_FILE = "harness.conf"
DEFAULT_SETTINGS: Settings = {"shared_preload_libraries": "pmaccel"}
SHUTDOWN_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}
CRASH_RESTART_MESSAGE = "all server processes terminated; reinitializing"
# Waiting for a server fills its log with these.
REFUSED_PING = re.compile(r"FATAL:  the database system is |DETAIL:  Consistent recovery state")
TAIL_LINES = 60
# A child that died of anything but the SIGKILL that tests send, a failed assertion, or what a
# server with assertions finds wrong in a memory context.
FAULT_LINE = re.compile(
    r"^.*(?:was terminated by signal (?!9\b)|TRAP: |WARNING:  (?:problem in|detected write)).*",
    re.MULTILINE,
)


class Cluster:
    """As a context manager, it is stopped and removed on exit.

    With initdb=False the data directory is left for the caller to fill: pass `datadir` to
    pg_basebackup, or call `adopt`.
    """

    def __init__(
        self,
        installation: Installation,
        settings: Settings | None = None,
        *,
        initdb: bool = True,
        initdb_options: Sequence[str] = (),
    ) -> None:
        self.installation = installation
        self.directory = scratch().new_directory("cluster-")
        self.datadir = self.directory / "data"
        self.log_path = self.directory / "server.log"
        self._settings = {**DEFAULT_SETTINGS, **(settings or {})}
        self._postmaster: subprocess.Popen[bytes] | None = None
        self.log_path.touch()
        process.give_to_server(self.directory)
        if initdb:
            options = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8"]
            self.run("initdb", "-D", self.datadir, "-U", SUPERUSER, *options, *initdb_options)

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def adopt(self, datadir: Path) -> "Cluster":
        """Take a copy of an existing data directory, in place of any that this cluster has."""
        shutil.rmtree(self.datadir, ignore_errors=True)
        process.run(["cp", "-a", datadir.resolve(), self.datadir])
        (self.datadir / "postmaster.pid").unlink(missing_ok=True)
        process.give_to_server(self.datadir)
        return self

    def make_directory(self, name: str) -> Path:
        """A directory that the server owns, for a tablespace, a WAL archive or a backup."""
        path = self.directory / name
        path.mkdir(mode=0o700)
        process.give_to_server(path)
        return path

    def destroy(self) -> None:
        self.stop("immediate")
        shutil.rmtree(self.directory, ignore_errors=True)

    def configure(self, settings: Settings) -> None:
        """Change settings (None removes one). A running server is told to reload them."""
        self._settings.update(settings)
        if self.is_running:
            self._write_settings()
            os.kill(self.pid, signal.SIGHUP)

    def _write_settings(self) -> None:
        address = {"listen_addresses": "", "unix_socket_directories": self.directory, "port": PORT}
        lines = [
            "{} = '{}'\n".format(name, str(value).replace("\\", "\\\\").replace("'", "''"))
            for name, value in {**self._settings, **address}.items()
            if value is not None
        ]
        (self.datadir / SETTINGS_FILE).write_text("".join(lines))
        process.give_to_server(self.datadir / SETTINGS_FILE)
        main_file = self.datadir / "postgresql.conf"
        include = f"include '{SETTINGS_FILE}'\n"
        if include not in (text := main_file.read_text()):
            main_file.write_text(text + include)

    # Starting and stopping

    @property
    def is_running(self) -> bool:
        return self._postmaster is not None and self._postmaster.poll() is None

    @property
    def pid(self) -> int:
        """The postmaster's process id."""
        if self._postmaster is None:
            raise HarnessError("the server is not running")
        return self._postmaster.pid

    def start(self, *, wait: bool = True) -> "Cluster":
        """Raises HarnessError, with the log, if the server exits instead of coming up."""
        if self.is_running:
            raise HarnessError("the server is already running")
        self._reap()
        self._write_settings()
        # Our own child rather than pg_ctl's orphan: a killed postmaster that nobody reaps would
        # keep its lock file valid.
        with self.log_path.open("ab") as log:
            self._postmaster = self.spawn(
                "postgres", "-D", self.datadir, stdout=log, stderr=log, start_new_session=True
            )
        scratch().watch(self.pid)
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self) -> None:
        wait_until(self._accepts_connections, "the server to accept connections")

    def _accepts_connections(self) -> bool:
        if not self.is_running:
            self._reap()
            raise HarnessError(f"the server exited:\n{self.log_tail()}")
        return pq.PGconn.ping(self.conninfo().encode()) == pq.Ping.OK

    def stop(self, mode: ShutdownMode = "fast") -> None:
        if self.is_running:
            os.kill(self.pid, SHUTDOWN_SIGNALS[mode])
        self._reap()

    def restart(self, mode: ShutdownMode = "fast") -> None:
        self.stop(mode)
        self.start()

    def _reap(self) -> None:
        if self._postmaster is not None:
            wait_until(lambda: not self.is_running, "the postmaster to exit")
            scratch().forget(self.pid)
            self._postmaster = None

    # Crashing

    def children(self) -> dict[int, str]:
        """The postmaster's children, each with its title, such as "postgres: checkpointer"."""
        titles = {}
        for pid in process.children_of(self.pid):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                title = Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
                titles[pid] = title.replace("\0", " ").strip()
        return titles

    def kill_postmaster(self, *, with_children: bool = True) -> None:
        """SIGKILL, and wait until all processes are gone; `start` then runs crash recovery.

        Without with_children, the orphans work on until they notice by themselves.
        """
        # Stopped, it can neither fork nor reap, so the list stays true.
        os.kill(self.pid, signal.SIGSTOP)
        children = process.children_of(self.pid)
        for pid in [*(children if with_children else []), self.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._reap()
        wait_until(lambda: not any(map(process.is_alive, children)), "the backends to exit")

    def kill_child(self, pid: int) -> None:
        """SIGKILL a backend or worker, and wait until the server is back from the crash."""
        if pid not in process.children_of(self.pid):
            raise HarnessError(f"process {pid} is not a child of this postmaster")
        log_start = len(self.log())
        os.kill(pid, signal.SIGKILL)
        wait_until(
            lambda: not self.is_running or CRASH_RESTART_MESSAGE in self.log()[log_start:],
            "the postmaster to restart its children",
        )
        # The postmaster gives up when it is the startup process that dies.
        if not self.is_running:
            self.start(wait=False)
        self.wait_until_ready()

    # Talking to it

    def conninfo(self, dbname: str = "postgres", **parameters: Any) -> str:
        # The empty hostaddr keeps a PGHOSTADDR in the environment from redirecting us.
        address = {"host": str(self.directory), "hostaddr": "", "port": PORT, "user": SUPERUSER}
        return make_conninfo(dbname=dbname, **{**address, **parameters})

    def connect(self, dbname: str = "postgres", **parameters: Any) -> Connection:
        """Connect in autocommit mode.

        Statements are prepared only on request, so that a repeated query is planned afresh under
        the settings of the moment.
        """
        connection = psycopg.connect(self.conninfo(dbname, **parameters), autocommit=True)
        connection.prepare_threshold = 2**31
        return connection

    def create_database(self, name: str) -> None:
        """Create a database that has the extension."""
        with self.connect() as connection:
            connection.execute(f'CREATE DATABASE "{name}"')
        with self.connect(name) as connection:
            connection.execute("CREATE EXTENSION pmaccel")

    def environment(self, dbname: str = "postgres") -> dict[str, str]:
        """An environment in which PostgreSQL's programs reach this cluster and no other."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("PG") or name == "PG_CONFIG"
        }
        return inherited | {
            "PATH": f"{self.installation.bindir}:{os.environ.get('PATH', os.defpath)}",
            "PGHOST": str(self.directory),
            "PGPORT": str(PORT),
            "PGUSER": SUPERUSER,
            "PGDATABASE": dbname,
            "PGDATA": str(self.datadir),
        }

    def run(
        self, program: str, *arguments: Argument, **options: Any
    ) -> "subprocess.CompletedProcess[str]":
        """Run one of the server's programs as its user. A failure raises unless check=False."""
        command = [self.installation.bindir / program, *arguments]
        return process.run(command, **{**self._program_options(), **options})

    def spawn(self, program: str, *arguments: Argument, **options: Any) -> "subprocess.Popen[Any]":
        """As `run`, but in the background. Options go to subprocess.Popen."""
        command = [str(word) for word in (self.installation.bindir / program, *arguments)]
        defaults = {**self._program_options(), "stdin": subprocess.DEVNULL}
        return subprocess.Popen(command, **{**defaults, **options})

    def _program_options(self) -> dict[str, Any]:
        environment = self.environment() | {"HOME": str(self.directory), "LC_ALL": "C.UTF-8"}
        return {"cwd": self.directory, "env": environment, **process.server_identity()}

    def log(self) -> str:
        """All that the server has logged, over all its starts."""
        return self.log_path.read_text(errors="replace")

    def faults(self, start: int = 0) -> list[str]:
        """The lines of log()[start:] that no correct program causes."""
        return FAULT_LINE.findall(self.log()[start:])

    def log_tail(self, start: int = 0) -> str:
        """The end of log()[start:], for a person to read."""
        lines = [line for line in self.log()[start:].splitlines() if not REFUSED_PING.search(line)]
        return "\n".join(lines[-TAIL_LINES:])
