"""Lookups of random keys, of which half are absent."""

import mmap
import random
import re
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench.method import require_equal, take_turns, timed_query
from bench.report import Report
from bench.results import format_amount
from bench.scattered.sides import INDEX, OURS, Contest, Table, evict, load
from harness import Connection, wait_until
from harness.plans import require_index

# Each join looks up as many keys as a batch inserts.
WARM_UP_JOINS = 30
WARM_JOINS_IN_A_TURN = 4
FILTER_BATCHES = 10
# Pages that were read but not used are dropped again after so many lookups, before they can spare
# later ones their reads.
LOOKUPS_BETWEEN_EVICTIONS = 500

JOIN = "SELECT count(*), coalesce(sum(v), 0) FROM probes JOIN uuids USING (k)"


def _numbers(table: Table, chance: random.Random, present: int, absent: int) -> list[int]:
    """Rows' numbers. No row has a negative one."""
    numbers = [chance.randint(1, table.rows) for _ in range(present + absent)]
    numbers[:absent] = [-number for number in numbers[:absent]]
    chance.shuffle(numbers)
    return numbers


def _answer(numbers: Sequence[int]) -> list[tuple[int, int]]:
    present = [number for number in numbers if number > 0]
    return [(len(present), sum(present))]


def _join(table: Table, connection: Connection, chance: random.Random, count: int) -> float:
    """Seconds for each key. The planner is free."""
    numbers = _numbers(table, chance, count // 2, count // 2)
    keys = f"SELECT {table.key('n')} AS k FROM unnest(%s::int[]) n"
    connection.execute(f"CREATE TEMP TABLE probes AS {keys}", [numbers])
    connection.execute("ANALYZE probes")
    require_index(connection, JOIN, INDEX)
    seconds, answer = timed_query(connection, JOIN)
    require_equal(answer, _answer(numbers), table.method)
    connection.execute("DROP TABLE probes")
    return seconds / len(numbers)


def warm(contest: Contest, report: Report) -> None:
    connections = {table: table.connect() for table in contest.sides}
    turns = {
        table: partial(_join, table, connection, random.Random(1), contest.batch_rows)
        for table, connection in connections.items()
    }
    for table in contest.sides:
        load([*table.files_of("uuids"), *table.index_files()])
    take_turns(turns, WARM_UP_JOINS)
    for pair in contest.pairs(take_turns(turns, contest.turns * WARM_JOINS_IN_A_TURN)):
        report.times("warm lookup, per key", *pair)
    for connection in connections.values():
        connection.close()


def cold(contest: Contest, report: Report) -> None:
    def turn(table: Table, chance: random.Random) -> float:
        load(table.files_of("uuids"))
        table.start_cold()
        with table.connect() as connection:
            seconds = _join(table, connection, chance, contest.batch_rows)
        if table.has_pools:
            _await_unmapped(table)
        return seconds

    turns = {table: partial(turn, table, random.Random(2)) for table in contest.sides}
    for pair in contest.pairs(take_turns(turns, contest.turns)):
        report.times("cold lookup, per key", *pair)
    _count_reads(contest, report)


def _await_unmapped(table: Table) -> None:
    """After a start, a worker reads the whole pool to test its checksums."""

    def is_idle() -> bool:
        return not any(
            re.search("pmaccel (?!launcher)", t) for t in table.cluster.children().values()
        )

    time.sleep(0.1)
    wait_until(is_idle, "the workers to leave", timeout=120)


def _pages_read(connection: Connection) -> float:
    counts = Path(f"/proc/{connection.info.backend_pid}/io").read_text()
    return int(counts.partition("\nread_bytes:")[2].split()[0]) / mmap.PAGESIZE


def _mapped_bytes(connection: Connection, pool: Path) -> int:
    maps = Path(f"/proc/{connection.info.backend_pid}/smaps").read_text()
    sizes = re.findall(rf"{re.escape(pool.name)}\n.*?^Rss: +(\d+)", maps, re.DOTALL | re.MULTILINE)
    return sum(map(int, sizes)) * 1024


def _count_reads(contest: Contest, report: Report) -> None:
    """The table is in the page cache. Of the pool, only what the session has used stays there."""
    table, chance, count = contest.ours, random.Random(3), contest.batch_rows // 2
    pool = table.index_files()[0]
    load(table.files_of("uuids"))
    keys = f"ARRAY(SELECT {table.key('n')} FROM unnest(%s::int[]) n)"
    query = f"SELECT count(*), coalesce(sum(v), 0) FROM uuids WHERE k = ANY ({keys})"

    def reads(numbers: Sequence[int]) -> float:
        before = _pages_read(connection)
        for first in range(0, len(numbers), LOOKUPS_BETWEEN_EVICTIONS):
            some = list(set(numbers[first : first + LOOKUPS_BETWEEN_EVICTIONS]))
            evict([pool])
            require_equal(connection.execute(query, [some]).fetchall(), _answer(some), OURS)
        return (_pages_read(connection) - before) / len(numbers)

    with table.connect() as connection:
        require_index(connection, query % "'{1}'", INDEX)
        reads(_numbers(table, chance, 0, contest.batch_rows * FILTER_BATCHES))
        in_memory = _mapped_bytes(connection, pool)
        absent = reads(_numbers(table, chance, 0, count))
        present = reads(_numbers(table, chance, count, 0))
    part, whole = (format_amount(size, "bytes") for size in (in_memory, pool.stat().st_size))
    report.fact(
        f"Pages that {OURS} reads, once absent keys have brought {part} of its {whole} into memory",
        f"{present:.2f} for a present key, and {absent:.2f} for an absent one",
    )
