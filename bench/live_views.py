"""Workload L: a live view, beside a trigger that upserts a summary table and beside the query."""

import re
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from bench.cost import write_everything_out
from bench.group_plans import OURS, STOCK, STOCK_PLANS, open_session, require_in_plan
from bench.method import DATABASE, Agreement, Options, require_equal, take_turns, timed
from bench.report import NO_PEER, Report
from harness import Cluster, Connection, HarnessError, wait_until
from harness.process import CORES

__all__ = ["MEASURES", "run"]

DEFAULT_ROWS = 10_000_000
ROWS_PER_GROUP = 10
ROUNDS = 3
# The trigger's time grows with the square of a statement's rows for one group, so these are short.
STATEMENT_ROWS = 10_000
STATEMENTS = 10
CLIENTS = 8
TRANSACTION_ROWS = 10
TURN_SECONDS = 3
READ_SECONDS = 1
FOLD_TIMEOUT_S = 600

BARE, TRIGGER, LIVE = "bare", "with_trigger", "with_view"
QUERY = "SELECT k, count(*), sum(v), max(v) FROM {} GROUP BY k".format
DIGEST = "SELECT count(*), sum(count), bit_xor(k + sum::bigint + max) FROM ({}) g".format
SUMMARY = f"""
    CREATE TABLE summary AS {QUERY(TRIGGER)};
    ALTER TABLE summary ADD PRIMARY KEY (k);
    CREATE FUNCTION summarize() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO summary AS s VALUES (NEW.k, 1, NEW.v, NEW.v) ON CONFLICT (k) DO UPDATE
        SET count = s.count + 1, sum = s.sum + NEW.v, max = greatest(s.max, NEW.v);
        RETURN NULL;
    END $$;
    CREATE TRIGGER summarize AFTER INSERT ON {TRIGGER} FOR EACH ROW EXECUTE FUNCTION summarize()"""


@dataclass
class Workload:
    cluster: Cluster
    report: Report
    db: Connection
    rows: int
    rounds: int
    filled: set[str] = field(default_factory=set)

    def zipf(self, uniform: str = "random()") -> str:
        """A key, by Zipf's law with exponent 1."""
        return f"floor({self.rows // ROWS_PER_GROUP + 1}::float8 ^ {uniform})::bigint"

    def make_source(self, seed: int) -> None:
        """One row in ten sees to it that every group occurs."""
        uniform = f"((hashint8extended(i, {seed}) & (1::bigint << 52) - 1) / 2::float8 ^ 52)"
        self.db.execute(f"""
            CREATE UNLOGGED TABLE source AS
            SELECT CASE WHEN i % {ROWS_PER_GROUP} = 0 THEN i / {ROWS_PER_GROUP}
                        ELSE {self.zipf(uniform)} END AS k, hashint8(i) & 1048575 AS v
            FROM (SELECT generate_series(1, {self.rows}::bigint) AS i) numbers""")
        self.db.execute("VACUUM (FREEZE, ANALYZE) source")

    def create(self, table: str) -> None:
        self.db.execute(f"DROP TABLE IF EXISTS {table} CASCADE; CREATE TABLE {table} (LIKE source)")
        if table == LIVE:
            self.db.execute("SELECT pmaccel_create_live_view('live', %s)", [QUERY(LIVE)])

    def fill(self, *tables: str) -> None:
        for table in sorted(set(tables) - self.filled):
            self.create(table)
            self.db.execute(f"INSERT INTO {table} TABLE source")
            self.filled.add(table)
            if table == TRIGGER:
                self.db.execute(SUMMARY)
        self.await_fold()
        self.db.execute("VACUUM (ANALYZE)")

    def await_fold(self) -> None:
        unfolded = "SELECT FROM pmaccel_live_views WHERE unfolded_states > 0"
        wait_until(lambda: not self.db.execute(unfolded).rowcount, "a fold", FOLD_TIMEOUT_S)

    def settle(self) -> None:
        """No side's turn pays for another's."""
        self.await_fold()
        write_everything_out(self.cluster, self.db)

    def verify(self) -> None:
        require_in_plan(self.db, "TABLE live", "Live View")
        stale = self.db.execute("SELECT detail FROM pmaccel_live_views").fetchall()
        require_equal(stale, [(None,)], "the view's staleness")
        ours, expected = (
            self.db.execute(DIGEST(q)).fetchall() for q in ("TABLE live", QUERY(LIVE))
        )
        require_equal(ours, expected, "the live view")

    def start_clients(self, script: str, clients: int, seconds: int) -> "subprocess.Popen[str]":
        process = self.cluster.spawn(
            "pgbench",
            *("--no-vacuum", "--protocol=prepared", "--file=-", "--failures-detailed"),
            *(f"--client={clients}", f"--jobs={min(clients, CORES)}", f"--time={seconds}"),
            env=self.cluster.environment(DATABASE),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if process.stdin is not None:
            with process.stdin:
                process.stdin.write(script)
            process.stdin = None
        return process

    def adding(self, table: str, order: str = "") -> str:
        """Rows that are sorted by their keys cannot deadlock in the trigger."""
        return (
            f"INSERT INTO {table} SELECT {self.zipf()}, (random() * 1048575)::int"
            f" FROM generate_series(1, {TRANSACTION_ROWS}) {order}"
        )


def outcome_of(clients: "subprocess.Popen[str]") -> tuple[float, int]:
    """The seconds for each transaction that succeeded, and the number of deadlocks."""
    output, _ = clients.communicate()
    rate = re.search(r"^tps = ([\d.]+)", output, re.MULTILINE)
    deadlocks = re.search(r"deadlock failures: (\d+)", output)
    if clients.returncode != 0 or rate is None or deadlocks is None or float(rate[1]) == 0:
        raise HarnessError(f"pgbench gave no rate:\n{output}")
    return 1 / float(rate[1]), int(deadlocks[1])


def load(work: Workload) -> None:
    folds = []

    def turn(table: str) -> float:
        work.create(table)
        work.settle()
        seconds, _ = timed(partial(work.db.execute, f"INSERT INTO {table} TABLE source"))
        if table == LIVE:
            folds.append(
                timed(partial(work.db.execute, "SELECT pmaccel_fold_live_view('live')"))[0]
            )
        work.filled.add(table)
        return seconds

    times = take_turns({table: partial(turn, table) for table in (BARE, LIVE)}, work.rounds)
    work.verify()
    work.report.times("load, in one statement", ("bare table", times[BARE]), ("live", times[LIVE]))
    work.report.times("the fold after that", NO_PEER, ("live", folds))


def bulk(work: Workload) -> None:
    work.fill(BARE, TRIGGER, LIVE)
    batch = "SELECT k, v FROM batches WHERE number = {}".format
    work.db.execute(f"""
        CREATE TEMP TABLE batches AS SELECT i / {STATEMENT_ROWS} AS number, {work.zipf()} AS k,
            (random() * 1048575)::int AS v
        FROM generate_series(0, {STATEMENTS * STATEMENT_ROWS} - 1) i;
        CREATE INDEX ON batches (number); ANALYZE batches""")

    def turn(table: str) -> float:
        work.settle()
        inserts = [f"INSERT INTO {table} {batch(number)}" for number in range(STATEMENTS)]
        return timed(lambda: list(map(work.db.execute, inserts)))[0] / STATEMENTS

    times = take_turns({t: partial(turn, t) for t in (TRIGGER, BARE, LIVE)}, work.rounds)
    work.verify()
    for peer, table in (("trigger", TRIGGER), ("bare table", BARE)):
        name = f"insert {STATEMENT_ROWS:,} rows"
        work.report.times(name, (peer, times[table]), ("live", times[LIVE]))


def clients(work: Workload) -> None:
    work.fill(BARE, TRIGGER, LIVE)
    scripts = {
        "trigger": work.adding(TRIGGER),
        "trigger, rows sorted": work.adding(TRIGGER, "ORDER BY 1"),
        "bare table": work.adding(BARE),
        "live": work.adding(LIVE),
    }
    deadlocks = dict.fromkeys(scripts, 0)

    def turn(side: str) -> float:
        work.settle()
        seconds, failures = outcome_of(work.start_clients(scripts[side], CLIENTS, TURN_SECONDS))
        deadlocks[side] += failures
        return seconds

    times = take_turns({side: partial(turn, side) for side in scripts}, work.rounds)
    work.verify()
    require_equal(deadlocks["live"], 0, "the count of deadlocks")
    ours = ("live", times.pop("live"))
    for peer in times.items():
        work.report.times(f"{CLIENTS} clients adding {TRANSACTION_ROWS} rows", peer, ours)
    work.report.fact("Deadlocks", f"{deadlocks['trigger']} with the trigger, none with the view")


def lookups(work: Workload) -> None:
    work.fill(TRIGGER, LIVE)
    groups = work.rows // ROWS_PER_GROUP
    keys = {
        "any group": f"random(1, {groups})",
        "groups by Zipf's law": f"int(pow({groups}, random(0, 999999) / 1000000.0))",
    }
    sides = {"summary": work.adding(TRIGGER, "ORDER BY 1"), "live": work.adding(LIVE)}
    require_in_plan(work.db, "SELECT * FROM live WHERE k = 1", "Looked Up")

    def turn(side: str) -> list[float]:
        work.settle()
        writers = work.start_clients(sides[side], CLIENTS, (len(keys) + 2) * READ_SECONDS)
        # \gset makes pgbench fail unless one row comes back. The first read lets the load build up.
        scripts = [
            f"\\set k {k}\nSELECT * FROM {side} WHERE k = :k \\gset\n" for k in keys.values()
        ]
        reads = [outcome_of(work.start_clients(s, 1, READ_SECONDS)) for s in (scripts[0], *scripts)]
        outcome_of(writers)
        return [seconds for seconds, _ in reads[1:]]

    times = take_turns({side: partial(turn, side) for side in sides}, work.rounds)
    for number, name in enumerate(keys):
        peer, ours = ([samples[number] for samples in times[side]] for side in sides)
        work.report.times(f"read one under that load, {name}", ("summary", peer), ("live", ours))


def read_all(work: Workload) -> None:
    work.fill(LIVE)
    sides: Mapping[str, tuple[Mapping[str, str], str]] = {
        **{f"stock {name}": (plan, QUERY(LIVE)) for name, plan in STOCK_PLANS.items()},
        "CBT Aggregate": (OURS, QUERY(LIVE)),
        "live": (STOCK, "TABLE live"),
    }
    agreement = Agreement()

    def turn(side: str) -> float:
        settings, query = sides[side]
        with open_session(work.cluster, settings) as session:
            return agreement.time(session, DIGEST(query), side)

    times = take_turns({side: partial(turn, side) for side in sides}, work.rounds)
    ours = ("live", times.pop("live"))
    for peer in times.items():
        work.report.times("read all groups", peer, ours)


MEASURES: dict[str, Callable[[Workload], None]] = {
    "live-load": load,
    "live-read-all": read_all,
    "live-bulk": bulk,
    "live-clients": clients,
    "live-lookups": lookups,
}


def run(cluster: Cluster, report: Report, options: Options) -> None:
    with open_session(cluster) as db:
        work = Workload(cluster, report, db, options.rows or DEFAULT_ROWS, options.rounds or ROUNDS)
        report.heading(f"L: {work.rows:,} rows in {work.rows // ROWS_PER_GROUP:,} groups")
        work.make_source(options.seed)
        for name, measure in options.chosen(MEASURES).items():
            with report.attempt(name):
                measure(work)
        db.execute(f"DROP TABLE IF EXISTS source, summary, {BARE}, {TRIGGER}, {LIVE} CASCADE")
