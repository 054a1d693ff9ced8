"""Workload K's queries."""

import contextlib
from collections.abc import Callable
from functools import partial

from bench.keys.data import Keys, Side
from bench.method import require_equal, take_turns, timed_query
from bench.report import Report
from harness import Connection
from harness.plans import require_index

ROUNDS = 5
RANGE_ROWS = 100
# At the default size, 10,000 ranges.
PROBES_PER_RANGE = 20
# A single lookup is so short that it takes more turns to get a steady median.
LOOKUPS_PER_ROUND = 5


class Query:
    """The same query for both sides, with its plans and answers checked."""

    def __init__(self, keys: Keys, text: Callable[[Side], str], node_type: str) -> None:
        self._keys = keys
        self._text = text
        self._sides = (keys.peer, keys.ours)
        answers = []
        for side in self._sides:
            with keys.connect() as connection:
                require_index(connection, text(side), side.index, node_type)
                answers.append(connection.execute(text(side)).fetchall())
        self._expected = answers[0]
        require_equal(answers[1], self._expected, keys.ours.method)

    def _time(self, side: Side, connection: Connection, divisor: int) -> float:
        seconds, answer = timed_query(connection, self._text(side))
        require_equal(answer, self._expected, side.method)
        return seconds / divisor

    def warm(self, rounds: int, divisor: int) -> list[list[float]]:
        with contextlib.ExitStack() as stack:
            turns = {}
            for side in self._sides:
                connection = stack.enter_context(self._keys.connect())
                turns[side.table] = partial(self._time, side, connection, divisor)
            take_turns(turns, 1)
            return list(take_turns(turns, rounds).values())

    def in_new_connections(self, rounds: int, divisor: int) -> list[list[float]]:
        def turn(side: Side) -> float:
            with self._keys.connect() as connection:
                return self._time(side, connection, divisor)

        turns = {side.table: partial(turn, side) for side in self._sides}
        return list(take_turns(turns, rounds).values())


def _join(keys: Keys, aggregate: str, node_type: str) -> Query:
    keys.with_fresh_index(keys.peer, keys.ours)
    probes = keys.probe_table()
    return Query(keys, lambda side: side.join(aggregate, probes), node_type)


def join(keys: Keys, report: Report, rounds: int | None) -> None:
    query = _join(keys, "sum(v)", "Index Scan")
    report.times("join, per key", *query.warm(rounds or ROUNDS, keys.probes))


def index_only(keys: Keys, report: Report, rounds: int | None) -> None:
    query = _join(keys, "count(*)", "Index Only Scan")
    report.times("index-only join, per key", *query.warm(rounds or ROUNDS, keys.probes))


def ranges(keys: Keys, report: Report, rounds: int | None) -> None:
    keys.with_fresh_index(keys.peer, keys.ours)
    count = keys.probes // PROBES_PER_RANGE
    bounds = keys.table(
        "ranges",
        f"low {keys.variant.column_type}, high {keys.variant.column_type}",
        f"SELECT p.k, last.k FROM {keys.probe_table()} p, LATERAL (SELECT k FROM {keys.peer.table}"
        f" WHERE k >= p.k ORDER BY k OFFSET {RANGE_ROWS - 1} LIMIT 1) last LIMIT {count}",
    )

    def text(side: Side) -> str:
        return (
            f"SELECT count(*), sum(v) FROM {bounds} r"
            f" JOIN {side.table} t ON t.k BETWEEN r.low AND r.high"
        )

    samples = Query(keys, text, "Index Scan").warm(rounds or ROUNDS, count)
    report.times(f"range of {RANGE_ROWS} rows", *samples)


def first_query(keys: Keys, report: Report, rounds: int | None) -> None:
    rounds = rounds or ROUNDS
    samples = _join(keys, "sum(v)", "Index Scan").in_new_connections(rounds, keys.probes)
    report.times("new connection: join, per key", *samples)
    key = keys.key(str(keys.rows // 2))
    lookup = Query(
        keys, lambda side: f"SELECT sum(v) FROM {side.table} WHERE k = {key}", "Index Scan"
    )
    samples = lookup.in_new_connections(rounds * LOOKUPS_PER_ROUND, 1)
    report.times("new connection: one lookup", *samples)
