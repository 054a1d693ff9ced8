"""The sides of workload U.  As in workload A, each has a server of its own."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.application.servers import Side
from bench.method import SERVER_SETTINGS, Options
from bench.report import Series
from harness import Installation

DEFAULT_ROWS = 20_000_000
BATCHES_TO_FILL = 2000
PEERS = ("btree", "hash", "b3tree")
OURS = "wbtree"
TURNS = 5
SMALLER_BY = 10
INDEX = "uuids_k"
READ_BYTES = 4 << 20


def evict(paths: Sequence[Path]) -> None:
    """Drop from the page cache all clean pages of these files that no process has mapped."""
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def load(paths: Sequence[Path]) -> None:
    """Some hosts drop idle pages from the cache. Without read-ahead, these come back singly."""
    room = bytearray(READ_BYTES)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
            while file.readinto(room):
                pass


class Table(Side):
    """A table uuids (k, v), whose row v has a key that follows from v and the seed."""

    def __init__(self, installation: Installation, method: str, rows: int, options: Options):
        settings = {**SERVER_SETTINGS, "shared_buffers": "128MB", **options.settings}
        super().__init__(installation, method, settings)
        self.rows = rows
        self._next_row = 1
        self._seed = options.seed

    def key(self, number: str) -> str:
        return f"md5(int8send({number} + ({self._seed}::bigint << 40)))::uuid"

    def take_numbers(self, count: int) -> tuple[int, int]:
        """The first and the last v of so many new rows."""
        self._next_row += count
        return self._next_row - count, self._next_row - 1

    def insertion(self, count: int) -> str:
        numbers = self.take_numbers(count)
        return f"INSERT INTO uuids SELECT {self.key('v')}, v FROM generate_series{numbers} v"

    def fill(self) -> None:
        """A wbtree grows by inserts: a build leaves its inner nodes empty, which flatters it."""
        create_index = f"CREATE INDEX {INDEX} ON uuids USING {self.method} (k)"
        steps = [self.insertion(self.rows // SMALLER_BY) for _ in range(SMALLER_BY)]
        steps.insert(0 if self.method == OURS else len(steps), create_index)
        self.rows = self._next_row - 1
        self.execute("CREATE TABLE uuids (k uuid, v int)", *steps, "VACUUM (FREEZE, ANALYZE) uuids")
        self.write_everything_out()

    def files_of(self, relation: str) -> list[Path]:
        [(name,)] = self.execute(f"SELECT pg_relation_filepath('{relation}')")
        first = self.cluster.datadir / name
        return [first, *first.parent.glob(f"{first.name}.*")]

    def index_files(self) -> list[Path]:
        """Any pool comes first."""
        pools = self.execute("SELECT pool_path FROM pmaccel_indexes") if self.has_pools else []
        return [*(self.cluster.datadir / path for (path,) in pools), *self.files_of(INDEX)]

    def start_cold(self) -> None:
        files = self.index_files()
        self.cluster.stop()
        os.sync()
        evict(files)
        self.cluster.start()


@dataclass(frozen=True)
class Contest:
    peers: Sequence[Table]
    ours: Table
    # Ours again, with fewer rows.
    smaller: Table
    turns: int

    @property
    def sides(self) -> list[Table]:
        return [*self.peers, self.ours]

    @property
    def batch_rows(self) -> int:
        return self.ours.rows // BATCHES_TO_FILL

    def pairs(self, samples: Mapping[Table, Sequence[float]]) -> Iterator[tuple[Series, Series]]:
        """Each peer that has samples, beside ours."""
        for peer in self.peers:
            if samples.get(peer):
                yield (peer.method, samples[peer]), (OURS, samples[self.ours])


@contextlib.contextmanager
def start_contest(installation: Installation, options: Options) -> Iterator[Contest]:
    rows = options.rows or DEFAULT_ROWS
    sizes = [*((method, rows) for method in (*PEERS, OURS)), (OURS, rows // SMALLER_BY)]
    with contextlib.ExitStack() as stack:
        tables = []
        for method, size in sizes:
            tables.append(table := Table(installation, method, size, options))
            stack.enter_context(table.cluster)
            table.start()
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(Table.fill, tables))
        *peers, ours, smaller = tables
        yield Contest(peers, ours, smaller, options.rounds or TURNS)
