"""What a write costs: time, WAL, disk writes and memory; and how large it leaves the index."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.method import connect, take_turns, timed
from bench.report import Report
from harness import Cluster, Connection

MEMORY_POLL_INTERVAL_S = 0.005
PARALLEL_ROUNDS = 5


@dataclass(frozen=True)
class Cost:
    seconds: float
    index_bytes: int
    # None for a peer.
    log_bytes: int | None
    wal_bytes: int
    # None where the kernel does not tell.
    disk_bytes: int | None
    memory_bytes: int


def measure_write(cluster: Cluster, statement: str, index: str, *, always_flush: bool) -> Cost:
    """Run a statement in a backend of its own, right after a checkpoint."""
    with connect(cluster, always_flush=always_flush) as connection:
        write_everything_out(cluster, connection)
        disk_before, wal_before = _bytes_written(cluster), _wal_position(connection)
        with _watching_memory(connection.info.backend_pid) as memory:
            seconds, _ = timed(lambda: connection.execute(statement))
        wal_bytes = _wal_position(connection) - wal_before
        write_everything_out(cluster, connection)
        disk_after = _bytes_written(cluster)
        disk_bytes = None if disk_before is None or not disk_after else disk_after - disk_before
        return Cost(seconds, *_sizes(connection, index), wal_bytes, disk_bytes, max(memory))


def time_parallel_build(cluster: Cluster, statement: str, workers: int) -> float:
    """The planner may give the build up to so many workers. It follows a checkpoint."""
    with connect(cluster) as connection:
        connection.execute(f"SET max_parallel_maintenance_workers = {workers}")
        write_everything_out(cluster, connection)
        return timed(lambda: connection.execute(statement))[0]


def report_gain_from_a_worker(report: Report, work: str, build: Callable[[int], float]) -> None:
    """`build` is given the number of workers, and returns its seconds."""
    turns = {"one process": partial(build, 0), "two processes": partial(build, 1)}
    one, two = take_turns(turns, PARALLEL_ROUNDS).items()
    report.times(work, one, two)


def write_everything_out(cluster: Cluster, connection: Connection) -> None:
    """Make a checkpoint, and do for the pools what it does for shared buffers."""
    connection.execute("CHECKPOINT")
    for (path,) in connection.execute("SELECT pool_path FROM pmaccel_indexes").fetchall():
        with (cluster.datadir / path).open("rb") as pool:
            os.fsync(pool.fileno())


def _sizes(connection: Connection, index: str) -> tuple[int, int | None]:
    [(size, log_size)] = connection.execute(
        "SELECT coalesce(pool_bytes, pg_relation_size(index)), log_bytes"
        " FROM to_regclass(%s) AS wanted (index) LEFT JOIN pmaccel_indexes USING (index)",
        [index],
    ).fetchall()
    return size, log_size


def _wal_position(connection: Connection) -> int:
    [(position,)] = connection.execute("SELECT pg_current_wal_insert_lsn() - '0/0'").fetchall()
    return int(position)


def _proc_field(pid: int, file: str, name: str) -> int:
    """A number from /proc, or 0 if the process has gone."""
    try:
        text = Path(f"/proc/{pid}/{file}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    match = re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)
    return int(match[1]) if match else 0


def _bytes_written(cluster: Cluster) -> int | None:
    """Bytes that the server's processes have sent towards the disk, mapped pages included.

    The kernel adds an ended child's count to its parent's. A child that ended during the sum
    could be missed or counted twice, so then the sum is taken again.
    """
    while True:
        pids = [cluster.pid, *cluster.children()]
        try:
            total = sum(_proc_field(pid, "io", "write_bytes") for pid in pids)
        except PermissionError:
            return None
        if pids == [cluster.pid, *cluster.children()]:
            return total


@contextlib.contextmanager
def _watching_memory(pid: int) -> Iterator[list[int]]:
    """Sample a backend's private memory. The kernel's own peak would include shared pages."""
    samples: list[int] = []
    done = threading.Event()

    def sample() -> None:
        while not samples or not done.wait(MEMORY_POLL_INTERVAL_S):
            samples.append(_proc_field(pid, "status", "RssAnon") * 1024)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()
