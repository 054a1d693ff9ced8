"""The two sides of workload A.

Each has a server of its own, so that all that a server does, in the background too, is the cost of
one side. btree's server does not load pmaccel.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.application.data import DEFAULT_ROWS, Data
from bench.method import DATABASE, SERVER_SETTINGS, Options, Rows, require_equal
from bench.report import Series
from harness import Cluster, Connection, Installation, Settings

PEER = "btree"
BUILT_IN = ("btree", "hash")
SECTOR_BYTES = 512
# In a block device's stat file: those read, and those written.
SECTOR_FIELDS = (2, 6)
# In /proc/PID/stat, counted after the name: utime, stime, cutime and cstime.
CPU_FIELDS = slice(11, 15)


class Side:
    def __init__(self, installation: Installation, method: str, settings: Settings) -> None:
        self.method = method
        self.has_pools = method not in BUILT_IN
        library = {} if self.has_pools else {"shared_preload_libraries": None}
        self.cluster = Cluster(installation, {**settings, **library})

    def start(self) -> None:
        with self.cluster.start().connect() as connection:
            connection.execute(f"CREATE DATABASE {DATABASE}")
        if self.has_pools:
            self.execute("CREATE EXTENSION pmaccel")

    def connect(self) -> Connection:
        return self.cluster.connect(DATABASE)

    def execute(self, *statements: str) -> Rows:
        """For work that is not timed. Returns the rows of the last statement."""
        with self.connect() as connection:
            cursor = connection.execute("SET maintenance_work_mem = '1GB'")
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def sizes(self, indexes: Sequence[str]) -> tuple[int, int]:
        """The bytes of the indexes or their pools, and those of the files of their logs."""
        wanted = f"ANY (ARRAY{list(indexes)}::regclass[])"
        [(relations,)] = self.execute(
            f"SELECT sum(pg_relation_size(oid))::bigint FROM pg_class WHERE oid = {wanted}"
        )
        if not self.has_pools:
            return relations, 0
        [(pools,)] = self.execute(
            f"SELECT sum(pool_bytes)::bigint FROM pmaccel_indexes WHERE index = {wanted}"
        )
        return pools, relations

    def check_indexes(self) -> None:
        if self.has_pools:
            self.execute("SELECT pmaccel_check(index) FROM pmaccel_indexes")

    def wal_position(self) -> int:
        [(position,)] = self.execute("SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint")
        return int(position)

    def cpu_seconds(self) -> float:
        """Of all the server's processes. The kernel adds an ended child's time to its parent's."""
        while True:
            pids = [self.cluster.pid, *self.cluster.children()]
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                stats = [Path(f"/proc/{pid}/stat").read_text() for pid in pids]
                if pids == [self.cluster.pid, *self.cluster.children()]:
                    fields = (stat.rpartition(")")[2].split()[CPU_FIELDS] for stat in stats)
                    return sum(sum(map(int, four)) for four in fields) / os.sysconf("SC_CLK_TCK")

    def write_everything_out(self) -> None:
        self.execute("CHECKPOINT")
        os.sync()

    def device_traffic(self) -> tuple[int, int] | None:
        """The bytes that the disk has read and written so far, if the kernel tells.

        A process's own count in /proc would not do: it charges a whole large folio for a write()
        of which only one block reaches the device.
        """
        device = self.cluster.datadir.stat().st_dev
        stat = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
        if not stat.exists():
            return None
        read, written = (int(stat.read_text().split()[field]) for field in SECTOR_FIELDS)
        return read * SECTOR_BYTES, written * SECTOR_BYTES

    def device_bytes(self, work: Callable[[], object]) -> list[int]:
        """What the disk is sent for the work and a checkpoint; empty if that is not known."""
        self.write_everything_out()
        before = self.device_traffic()
        work()
        self.write_everything_out()
        after = self.device_traffic()
        return [after[1] - before[1]] if before and after else []


class Contest:
    """Both sides, and the state of their tables."""

    def __init__(self, sides: Sequence[Side], options: Options) -> None:
        self.sides = sides
        self.rounds = options.rounds
        self.rows = options.rows or DEFAULT_ROWS
        self.data = Data(self.rows, options.seed)
        self._is_fresh = False

    def scaled(self, count: int) -> int:
        """An amount of work, made smaller along with the tables."""
        return max(1, count * min(self.rows, DEFAULT_ROWS) // DEFAULT_ROWS)

    def prepare(self, statements: Callable[[Side], Sequence[str]]) -> None:
        """Run statements on both sides at once, and let their writes end."""
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda side: side.execute(*statements(side)), self.sides))
        for side in self.sides:
            side.write_everything_out()

    def need_tables(self, *, will_change: bool = False) -> None:
        if not self._is_fresh:
            self.prepare(lambda side: self.data.statements(side.method))
        self._is_fresh = not will_change

    def require_same(self, answers: Mapping[Side, object]) -> None:
        peer, ours = self.sides
        require_equal(answers[ours], answers[peer], ours.method)

    def require_same_answer(self, query: str) -> None:
        self.require_same({side: side.execute(query) for side in self.sides})

    def series(self, samples: Mapping[Side, Sequence[float]]) -> tuple[Series, Series]:
        peer, ours = self.sides
        return (peer.method, samples[peer]), (ours.method, samples[ours])


@contextlib.contextmanager
def start_contest(installation: Installation, options: Options) -> Iterator[Contest]:
    settings = {"shared_buffers": SERVER_SETTINGS["shared_buffers"], **options.settings}
    with contextlib.ExitStack() as stack:
        sides = []
        for method in (PEER, options.method.split(",")[0]):
            sides.append(side := Side(installation, method, settings))
            stack.enter_context(side.cluster)
            side.start()
        yield Contest(sides, options)
