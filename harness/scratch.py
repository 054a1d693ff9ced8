"""One scratch directory for each Python process, removed however the process ends.

The cleaning is done by a janitor: a child that runs this file and waits for end of file on a
pipe from its parent. So it happens even when the parent is killed.
"""

import atexit
import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# An immediate shutdown kills children that linger after five seconds.
SHUTDOWN_PATIENCE_S = 10.0


class Scratch:
    """Lives under TMPDIR, as the servers' user may be unable to enter the checkout."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="pmaccel-")).resolve()
        self.path.chmod(0o755)
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", __file__, self.path],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        atexit.register(self._janitor.communicate)

    def new_directory(self, prefix: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=prefix, dir=self.path))

    def watch(self, postmaster: int) -> None:
        """Have this postmaster shut down when the process ends."""
        self._tell(f"watch {postmaster}\n")

    def forget(self, postmaster: int) -> None:
        self._tell(f"forget {postmaster}\n")

    def _tell(self, line: str) -> None:
        assert self._janitor.stdin is not None
        self._janitor.stdin.write(line.encode())


@functools.cache
def scratch() -> Scratch:
    return Scratch()


def _clean_up_after_parent(directory: Path) -> None:
    postmasters: set[int] = set()
    for verb, pid in map(str.split, sys.stdin):
        (postmasters.add if verb == "watch" else postmasters.discard)(int(pid))
    for postmaster in postmasters:
        with contextlib.suppress(ProcessLookupError):
            os.kill(postmaster, signal.SIGQUIT)
    deadline = time.monotonic() + SHUTDOWN_PATIENCE_S
    # A postmaster removes the lock file of its socket when its last child has gone.
    while postmasters and any(directory.glob("*/.s.PGSQL.*.lock")) and time.monotonic() < deadline:
        time.sleep(0.02)
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    _clean_up_after_parent(Path(sys.argv[1]))
