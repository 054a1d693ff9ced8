"""Running programs, watching processes and waiting for things to happen."""

import contextlib
import fcntl
import os
import pwd
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

# Long enough for a loaded two-core machine, short enough that a hang fails the run.
DEFAULT_TIMEOUT_S = 120.0
POLL_INTERVAL_S = 0.01
CORES = len(os.sched_getaffinity(0))
# PostgreSQL refuses to run as root. Not "postgres": that account may own real clusters.
UNPRIVILEGED_USER = "nobody"

Argument = str | int | Path
Result = TypeVar("Result")


class HarnessError(Exception):
    """A build, a program or a server failed; the message holds its output."""


def run(
    command: Sequence[Argument], *, check: bool = True, **options: Any
) -> "subprocess.CompletedProcess[str]":
    """Run a program to its end and capture its output. Options go to subprocess.run."""
    words = [str(word) for word in command]
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    try:
        result = subprocess.run(
            words, capture_output=True, text=True, errors="replace", check=False, **options
        )
    except FileNotFoundError as error:
        raise HarnessError(f"cannot run {words[0]}: {error}") from error
    if check and result.returncode != 0:
        raise HarnessError(
            f"{shlex.join(words)} exited with status {result.returncode}\n"
            f"{result.stdout}{result.stderr}"
        )
    return result


def run_in_foreground(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Hand the terminal to a program. Ctrl-C is its to handle: in psql it cancels a query."""
    previous_handler = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call(command, env=environment)
    except FileNotFoundError as error:
        raise HarnessError(f"cannot run {command[0]}: {error}") from error
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns with the other processes that name this lock file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def wait_until(
    condition: Callable[[], Result | None], what: str, timeout: float = DEFAULT_TIMEOUT_S
) -> Result:
    """Poll until the condition returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise HarnessError(f"waited {timeout:g} s for {what}")
        time.sleep(POLL_INTERVAL_S)
    return result


def server_identity() -> dict[str, Any]:
    """The subprocess options that run a program as the servers' user."""
    if os.geteuid() != 0:
        return {}
    account = pwd.getpwnam(UNPRIVILEGED_USER)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def give_to_server(path: Path) -> None:
    """Make the servers' user the owner of a file, or of a directory and all below it."""
    if identity := server_identity():
        run(["chown", "-R", f"{identity['user']}:{identity['group']}", path])


def _state_and_parent(pid: int) -> tuple[str, int] | None:
    try:
        stat = Path(f"/proc/{pid}/stat").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return None
    # The command name before these fields may itself hold spaces and parentheses.
    state, parent = stat.rpartition(b")")[2].split()[:2]
    return state.decode(), int(parent)


def is_alive(pid: int) -> bool:
    """A zombie counts as dead: in a container nobody may ever reap it."""
    found = _state_and_parent(pid)
    return found is not None and found[0] not in "ZX"


def children_of(parent: int) -> list[int]:
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return [pid for pid in pids if (found := _state_and_parent(pid)) and found[1] == parent]
