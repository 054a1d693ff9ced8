"""Inserts in cycles, each of ten batches and then a checkpoint and a sync; and single inserts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from bench.method import take_turns, timed
from bench.report import Report
from bench.results import SideCosts, format_amount
from bench.scattered.sides import INDEX, OURS, Contest, Table, load

BATCHES_IN_A_CYCLE = 10
# A peer's cycles are slow, and all alike. wbtree's differ by the spills that fall into them.
OUR_CYCLES_IN_A_TURN = 4
SINGLE_BATCHES = 50

SINGLE_INSERTS = """
    CREATE FUNCTION pg_temp.insert_singly() RETURNS SETOF float8 LANGUAGE plpgsql AS $$
    DECLARE
        began timestamptz;
    BEGIN
        FOR v IN {first}..{last} LOOP
            began := clock_timestamp();
            INSERT INTO uuids VALUES ({key}, v);
            RETURN NEXT date_part('epoch', clock_timestamp() - began);
        END LOOP;
    END $$"""
SLOW_INSERTS = """SELECT percentile_disc(0.9999) WITHIN GROUP (ORDER BY seconds), max(seconds)
    FROM pg_temp.insert_singly() seconds"""


@dataclass(frozen=True)
class Cycle:
    """For each key. The bytes are None where the kernel does not tell."""

    seconds: float
    wal_bytes: float
    read_bytes: float | None
    written_bytes: float | None


def _cycle(table: Table, batch_rows: int, *, is_cold: bool) -> Cycle:
    def work() -> None:
        for statement in statements:
            connection.execute(statement)
        table.write_everything_out()

    keys = batch_rows * BATCHES_IN_A_CYCLE
    statements = [table.insertion(batch_rows) for _ in range(BATCHES_IN_A_CYCLE)]
    table.write_everything_out()
    wal_before = table.wal_position()
    if is_cold:
        table.start_cold()
    else:
        load(table.index_files())
    with table.connect() as connection:
        before = table.device_traffic()
        seconds, _ = timed(work)

    # What a worker has written meanwhile counts too.
    table.write_everything_out()
    after = table.device_traffic()
    wal_bytes = (table.wal_position() - wal_before) / keys
    if before is None or after is None:
        return Cycle(seconds / keys, wal_bytes, None, None)
    read, written = ((last - first) / keys for first, last in zip(before, after, strict=True))
    return Cycle(seconds / keys, wal_bytes, read, written)


def _turn(table: Table, batch_rows: int, *, is_cold: bool) -> list[Cycle]:
    count = OUR_CYCLES_IN_A_TURN if table.method == OURS else 1
    return [_cycle(table, batch_rows, is_cold=is_cold) for _ in range(count)]


def _mean(turns: Sequence[Sequence[Cycle]], field: str) -> list[float]:
    """Not a median, which would leave out the cycles with large spills. Empty if unknown."""
    values = [getattr(cycle, field) for turn in turns for cycle in turn]
    return [] if None in values else [round(fmean(values), 1)]


def _measure(
    contest: Contest, report: Report, tables: Sequence[Table], *, is_cold: bool
) -> dict[Table, list[float]]:
    """Returns the bytes that each table wrote for a key."""
    work = "cold insert" if is_cold else "warm insert"
    turns = take_turns(
        {table: partial(_turn, table, contest.batch_rows, is_cold=is_cold) for table in tables},
        contest.turns,
    )
    seconds = {t: [fmean(cycle.seconds for cycle in turn) for turn in turns[t]] for t in tables}
    written = {table: _mean(turns[table], "written_bytes") for table in tables}
    for pair in contest.pairs(seconds):
        report.times(f"{work}, per key", *pair)
    for pair in contest.pairs(written):
        report.sizes(f"{work}: bytes to the device, per key", *pair)
    for table in contest.sides:
        counts = {
            "WAL, per key": _mean(turns[table], "wal_bytes"),
            "read from the device, per key": _mean(turns[table], "read_bytes"),
        }
        costs = {name: values[0] for name, values in counts.items() if values}
        size, log_size = table.sizes([INDEX])
        costs |= {"index size": size} | ({"log size": log_size} if log_size else {})
        report.costs(SideCosts(work, table.method, costs))
    return written


def warm(contest: Contest, report: Report) -> None:
    ours, smaller = contest.ours, contest.smaller
    written = _measure(contest, report, [*contest.sides, smaller], is_cold=False)
    if written[ours]:
        sizes = [(f"{OURS} of {table.rows:,}", written[table]) for table in (smaller, ours)]
        report.sizes("bytes to the device, per key, at ten times the size", *sizes)


def cold(contest: Contest, report: Report) -> None:
    _measure(contest, report, contest.sides, is_cold=True)


def singly(contest: Contest, report: Report) -> None:
    """Timed inside the server, in one transaction, so that commits do not hide the index's work."""
    count = contest.batch_rows * SINGLE_BATCHES
    for table in (contest.peers[0], contest.ours):
        first, last = table.take_numbers(count)
        function = SINGLE_INSERTS.format(first=first, last=last, key=table.key("v"))
        load(table.index_files())
        [times] = table.execute(function, SLOW_INSERTS)
        percentile, slowest = (format_amount(seconds, "seconds") for seconds in times)
        report.fact(
            f"{count:,} single inserts into {table.method}",
            f"the 99.99th percentile is {percentile}, and the slowest took {slowest}",
        )
        table.write_everything_out()
