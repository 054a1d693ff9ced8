"""What an index costs and gives on a standby, after a promotion and after a restore."""

import contextlib
import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from bench.cost import measure_write, write_everything_out
from bench.method import SERVER_SETTINGS, Agreement, connect, require_equal, timed, timed_query
from bench.report import NO_PEER, Report, Series
from harness import Cluster, Connection, wait_until
from harness.plans import require_index
from harness.replication import await_receipt, await_replay, promote

ROUNDS = 3
SEARCHES_IN_A_ROUND = 3
# Beside the searches, the primary inserts at the pace that would add all new rows in this time.
BUSY_SECONDS = 60
# Replay waits for the searches, so none is cancelled.
STANDBY_SETTINGS = {**SERVER_SETTINGS, "max_standby_streaming_delay": -1}
SLOT = "standby"


@dataclass(frozen=True)
class Setup:
    rows: str
    more_rows: str
    column: str
    # Index methods, by their names in the report. Ours is the last.
    methods: Mapping[str, str]
    search_name: str
    # Over {table}.
    search: str
    searches: int


@dataclass(frozen=True)
class Side:
    name: str
    method: str
    table: str

    @property
    def index(self) -> str:
        return f"{self.table}_index"


class Trial:
    """Each round has new tables, and new copies of the server."""

    def __init__(self, primary: Cluster, setup: Setup) -> None:
        self.primary = primary
        self.setup = setup
        self.sides = [
            Side(name, method, f"replicated_{number}")
            for number, (name, method) in enumerate(setup.methods.items())
        ]
        self.ours = self.sides[-1]
        self.samples: dict[tuple[str, Side], list[float]] = defaultdict(list)

    def series(self, work: str, side: Side) -> Series:
        return side.name, self.samples[work, side]

    def play_round(self) -> None:
        with connect(self.primary, only_loops=True) as writer:
            for side in self.sides:
                self._build(writer, side)
            with self._copy() as restored:
                self._restore(restored)
            with _slot(writer), self._copy() as standby:
                self._follow(writer, standby)
            writer.execute(f"DROP TABLE {', '.join(side.table for side in self.sides)}")

    def _build(self, writer: Connection, side: Side) -> None:
        writer.execute(f"CREATE TABLE {side.table} AS {self.setup.rows}")
        writer.execute(f"VACUUM (FREEZE) {side.table}")
        writer.execute(f"SET default_statistics_target = 1; ANALYZE {side.table}")
        writer.execute(f"SELECT pg_prewarm('{side.table}')")
        create = f"CREATE INDEX {side.index} ON {side.table} USING {side.method}"
        statement = f"{create} ({self.setup.column})"
        cost = measure_write(self.primary, statement, side.index, always_flush=False)
        self.samples["build", side].append(cost.seconds)
        self.samples["size", side].append(cost.log_bytes or cost.index_bytes)

    @contextlib.contextmanager
    def _copy(self) -> Iterator[Cluster]:
        with Cluster(self.primary.installation, STANDBY_SETTINGS, initdb=False) as copy:
            self.primary.run("pg_basebackup", "-D", copy.datadir, "--checkpoint=fast")
            yield copy

    def _first_write(self, cluster: Cluster, work: str) -> None:
        insert = f"INSERT INTO {self.ours.table} TABLE new_rows LIMIT 1"
        with connect(cluster) as connection:
            self.samples[work, self.ours].append(timed(lambda: connection.execute(insert))[0])

    def _restore(self, restored: Cluster) -> None:
        self._first_write(restored.start(), "restore")
        index = f"'{self.ours.index}'::regclass"
        with connect(restored) as connection:
            connection.execute(f"SELECT pmaccel_ensure_ready({index})")
            [(way, milliseconds)] = connection.execute(
                f"SELECT opened_by, open_ms FROM pmaccel_index_status({index})"
            ).fetchall()
        require_equal(way, "rebuild", "pmaccel_indexes.opened_by")
        self.samples["load", self.ours].append(milliseconds / 1000)

    def _follow(self, writer: Connection, standby: Cluster) -> None:
        (standby.datadir / "standby.signal").touch()
        standby.configure({"primary_conninfo": self.primary.conninfo(), "primary_slot_name": SLOT})
        with connect(standby.start(), only_loops=True) as reader:
            reader.execute(f"SELECT pmaccel_ensure_ready('{self.ours.index}')")
            self._search(writer, reader)
            for side in self.sides:
                self._replay(writer, standby, reader, side)
                agreement = Agreement()
                for connection in (writer, reader):
                    agreement.time(connection, self._query(side), side.index)
            promote(reader)
        self._first_write(standby, "promotion")

    def _query(self, side: Side) -> str:
        return self.setup.search.format(table=side.table)

    def _search(self, writer: Connection, reader: Connection) -> None:
        """One snapshot serves all searches, so each must give the primary's first answer."""
        agreement = Agreement()
        agreement.time(writer, self._query(self.sides[0]), "the primary")

        def search(work: str, side: Side) -> None:
            for _ in range(SEARCHES_IN_A_ROUND):
                seconds = agreement.time(reader, self._query(side), side.index)
                self.samples[work, side].append(seconds / self.setup.searches)

        for side in self.sides:
            reader.execute(f"SELECT pg_prewarm('{side.table}'), pg_prewarm('{side.index}')")
            require_index(reader, self._query(side), side.index, "Index Scan")
            timed_query(reader, self._query(side))
        with reader.transaction():
            reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            for side in self.sides:
                search("idle", side)
            for side in self.sides:
                with _inserting(writer, side):
                    search("busy", side)

    def _replay(self, writer: Connection, standby: Cluster, reader: Connection, side: Side) -> None:
        """The standby has received all the WAL before it may apply any."""
        await_replay(writer, reader)
        write_everything_out(standby, reader)
        reader.execute("SELECT pg_wal_replay_pause()")
        insert = f"INSERT INTO {side.table} TABLE new_rows"
        cost = measure_write(self.primary, insert, side.index, always_flush=False)
        self.samples["WAL", side].append(cost.wal_bytes)
        await_receipt(writer, reader)

        def apply() -> None:
            reader.execute("SELECT pg_wal_replay_resume()")
            await_replay(writer, reader)
            lagging = "SELECT FROM pmaccel_indexes WHERE lag_entries > 0"
            wait_until(lambda: not reader.execute(lagging).rowcount, "the pool to catch up")

        self.samples["replay", side].append(timed(apply)[0])


@contextlib.contextmanager
def _slot(writer: Connection) -> Iterator[None]:
    """Without one, the checkpoint after an insert may remove WAL that is still to be sent."""
    writer.execute("SELECT pg_create_physical_replication_slot(%s, true)", [SLOT])
    try:
        yield
    finally:
        in_use = "SELECT FROM pg_replication_slots WHERE active"
        wait_until(lambda: not writer.execute(in_use).rowcount, "the standby to leave")
        writer.execute("SELECT pg_drop_replication_slot(%s)", [SLOT])


@contextlib.contextmanager
def _inserting(writer: Connection, side: Side) -> Iterator[None]:
    """Each transaction adds the rows of one page of new_rows."""
    [(pages,)] = writer.execute("SELECT relpages FROM pg_class WHERE oid = 'new_rows'::regclass")
    done = threading.Event()

    def insert() -> None:
        for page in itertools.cycle(range(pages)):
            on_page = f"ctid > '({page},0)' AND ctid < '({page + 1},0)'"
            statement = f"INSERT INTO {side.table} SELECT * FROM new_rows WHERE {on_page}"
            seconds, _ = timed(partial(writer.execute, statement))
            if done.wait(max(BUSY_SECONDS / pages - seconds, 0)):
                return

    with ThreadPoolExecutor(1) as thread:
        inserts = thread.submit(insert)
        try:
            yield
        finally:
            done.set()
        inserts.result()


def _report(report: Report, trial: Trial) -> None:
    *peers, ours = trial.sides
    search = trial.setup.search_name
    rows = (
        (report.times, "idle", f"{search} on a standby"),
        (report.times, "busy", f"{search} on a standby, beside inserts"),
        (report.times, "replay", "a standby applies the insert"),
        (report.sizes, "WAL", "WAL of the insert"),
        (report.sizes, "size", "log after a build"),
    )
    for show, work, title in rows:
        for peer in [trial.series(work, peer) for peer in peers] or [NO_PEER]:
            show(title, peer, trial.series(work, ours))
    for work, title in (
        ("load", "load from the log"),
        ("promotion", "first write after a promotion"),
        ("restore", "first write after a restore"),
    ):
        report.times(title, ("build", trial.samples["build", ours]), trial.series(work, ours))


def measure_standby(cluster: Cluster, report: Report, setup: Setup, rounds: int | None) -> None:
    trial = Trial(cluster, setup)
    with connect(cluster) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
        connection.execute(f"CREATE TABLE new_rows AS {setup.more_rows}")
        try:
            connection.execute("VACUUM (FREEZE) new_rows")
            for _ in range(rounds or ROUNDS):
                trial.play_round()
        finally:
            connection.execute("DROP TABLE new_rows")
    _report(report, trial)
