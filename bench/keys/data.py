"""The tables of workload K. A row's key is a function of its number and the seed."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from bench.keys.sides import Match, Side, matches_for, sides_of
from bench.method import Rows, connect, require_equal, take_turns
from bench.report import Report
from harness import Cluster, Connection
from harness.plans import require_index

DEFAULT_ROWS = 5_000_000
# At the default size: 200,000 keys are joined, and 1,000,000 rows inserted.
ROWS_PER_PROBE = 25
ROWS_PER_INSERT = 5
DISTINCT_VALUES = 1000
# Each of so few values matches thousands of rows.
DUPLICATE_PROBES = 100
CHECK_KEYS = 2000


@dataclass(frozen=True)
class Variant:
    description: str
    column_type: str
    # SQL over {row}, the row's number, and {hash}, a seeded random bigint made from it.
    expression: str
    is_unique: bool = True


URL = "'https://www.example.com/catalog/products/item-' || to_hex({hash})"
VARIANTS = {
    "random": Variant("random bigint", "bigint", "{hash}"),
    "ascending": Variant("ascending bigint", "bigint", "{row}::bigint"),
    "uuid": Variant("random uuid", "uuid", "md5({hash}::text)::uuid"),
    "url": Variant("URLs with a shared prefix", "text", URL),
    "url-c": Variant('URLs with a shared prefix, COLLATE "C"', 'text COLLATE "C"', URL),
    "duplicates": Variant(
        f"{DISTINCT_VALUES:,} distinct bigint values",
        "bigint",
        f"abs(mod({{hash}}, {DISTINCT_VALUES}))",
        is_unique=False,
    ),
}


class Keys:
    """Makes each table when it is first needed, and restores it after a measure has changed it."""

    def __init__(
        self, cluster: Cluster, variant: Variant, methods: list[str], rows: int, seed: int
    ):
        self.cluster = cluster
        self.variant = variant
        self.rows = rows
        self.seed = seed
        self.more_rows = rows // ROWS_PER_INSERT
        self.probes = rows // ROWS_PER_PROBE if variant.is_unique else DUPLICATE_PROBES
        self.methods = methods
        self._tables: set[str] = set()
        self._changed: set[Side] = set()
        # What a full scan answered, by the number of rows that the table had.
        self._scanned: dict[int, Rows] = {}

    def matches(self, measure: str) -> list[Match]:
        return matches_for(measure, self.methods)

    def key(self, row: str) -> str:
        """SQL for the key of a row, given SQL for its number."""
        return self.variant.expression.format(row=row, hash=f"hashint8extended({row}, {self.seed})")

    def connect(self, side: Side | None = None) -> Connection:
        always_flush = side is not None and side.always_flush
        return connect(self.cluster, always_flush=always_flush, only_loops=True)

    def execute(self, *statements: str) -> None:
        with self.connect() as connection:
            for statement in statements:
                connection.execute(statement)

    def table(self, name: str, definition: str, query: str) -> str:
        if name not in self._tables:
            create = f"CREATE TABLE {name} ({definition})"
            self.execute(create, f"INSERT INTO {name} {query}", f"VACUUM (FREEZE, ANALYZE) {name}")
            self._tables.add(name)
        return name

    def _numbered_rows(self, first: int, last: int) -> str:
        return f"SELECT {self.key('i')}, i FROM (SELECT generate_series({first}, {last}) i) s"

    @property
    def _columns(self) -> str:
        return f"k {self.variant.column_type}, v int"

    @cached_property
    def _original_rows(self) -> Path:
        """A file that each side's table is copied from; synced now, and not in someone's turn."""
        path = self.cluster.directory / f"keys-{self.rows}"
        rows = f"SELECT k, i::int FROM ({self._numbered_rows(1, self.rows)}) AS numbered (k, i)"
        self.execute(f"COPY ({rows}) TO '{path}' (FORMAT binary)")
        with path.open("rb") as file:
            os.fsync(file.fileno())
        return path

    def load(self, side: Side) -> None:
        """Make the side's table, frozen and in shared buffers, unless it exists."""
        if side.table not in self._tables:
            self.execute(
                f"CREATE TABLE {side.table} ({self._columns});"
                f" COPY {side.table} FROM '{self._original_rows}' (FORMAT binary, FREEZE)",
                f"VACUUM (FREEZE, ANALYZE) {side.table}",
                f"CREATE EXTENSION IF NOT EXISTS pg_prewarm; SELECT pg_prewarm('{side.table}')",
            )
            self._tables.add(side.table)

    def _sampled_keys(self, name: str, count: int, among_rows: int) -> str:
        row = f"1 + abs(mod(hashint8extended(n, {self.seed + 1}), {among_rows}))"
        query = f"SELECT {self.key('i')} FROM (SELECT {row} i FROM generate_series(1, {count}) n) s"
        return self.table(name, f"k {self.variant.column_type}", query)

    def probe_table(self, count: int | None = None) -> str:
        """Keys that are present, in random order."""
        return self._sampled_keys(f"probes{count or ''}", count or self.probes, self.rows)

    def original_table(self) -> str:
        return self.table("original", self._columns, self._numbered_rows(1, self.rows))

    def more_table(self) -> str:
        rows = self._numbered_rows(self.rows + 1, self.rows + self.more_rows)
        return self.table("more", self._columns, rows)

    def insert_statement(self, side: Side) -> str:
        """The side's table counts as changed from here on."""
        self.mark_changed(side)
        return f"INSERT INTO {side.table} SELECT * FROM {self.more_table()}"

    def mark_changed(self, side: Side) -> None:
        self._changed.add(side)

    def without_index(self, side: Side) -> None:
        """Leave the side with just its original rows, frozen."""
        self.load(side)
        self.execute(f"DROP INDEX IF EXISTS {side.index}")
        if side in self._changed:
            delete = f"DELETE FROM {side.table} WHERE v > {self.rows}"
            self.execute(delete, f"VACUUM (FREEZE, ANALYZE) {side.table}")
            self._changed.remove(side)

    def with_fresh_index(self, *sides: Side) -> None:
        """Leave each side with its original rows, and an index just as CREATE INDEX made it."""
        for side in sides:
            with self.connect(side) as connection:
                [(index,)] = connection.execute("SELECT to_regclass(%s)", [side.index]).fetchall()
                if index is None or side in self._changed:
                    self.without_index(side)
                    connection.execute(side.create_index)

    def verify(self, side: Side, rows: int | None = None) -> None:
        """Look up a sample of the original and inserted keys, and compare with a full scan.

        Tables that are known to hold the same first so many rows share one scan.
        """
        count = min(CHECK_KEYS, self.probes // 10)
        sample = self._sampled_keys("check_keys", count, self.rows + self.more_rows)
        query = side.join("count(*), sum(v)", sample)
        with self.connect() as connection:
            connection.execute("SET enable_seqscan = off")
            require_index(connection, query, side.index, "Index Scan")
            answer = connection.execute(query).fetchall()
            connection.execute("SET enable_seqscan = on; SET enable_hashjoin = on")
            connection.execute("SET enable_indexscan = off")
            expected = self._scanned.get(rows or 0) or connection.execute(query).fetchall()
        if rows:
            self._scanned[rows] = expected
        require_equal(answer, expected, side.method)

    def drop(self) -> None:
        self.execute(*(f"DROP TABLE {name}" for name in self._tables))
        self._tables.clear()
        self._changed.clear()
        if path := self.__dict__.pop("_original_rows", None):
            path.unlink()


def play(
    report: Report,
    work: str,
    matches: list[Match],
    turn: Callable[[Side], float],
    rounds: int,
    twins: Iterable[Side] = (),
) -> None:
    """All sides take turns, so a side that is in several matches is measured only once."""
    samples = take_turns({s: partial(turn, s) for s in (*sides_of(matches), *twins)}, rounds)
    for match in matches:
        peer, ours = ((side.name, samples[side]) for side in (match.peer, match.ours))
        report.times(work, peer, ours, samples.get(match.ours.flushing, ()))
