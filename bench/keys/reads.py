"""Workload K's queries."""

import contextlib
from collections.abc import Callable

from bench.keys.data import Keys, play
from bench.keys.sides import Side, sides_of
from bench.method import Agreement
from bench.report import Report
from harness import Connection
from harness.plans import require_index

ROUNDS = 11
RANGE_ROWS = 100
# At the default size, 10,000 ranges.
PROBES_PER_RANGE = 20
# A single lookup is so short that it takes more turns to get a steady median.
LOOKUPS_PER_ROUND = 3


class Query:
    """The same query for all sides of a measure, with its plans and answers checked."""

    def __init__(
        self, keys: Keys, measure: str, text: Callable[[Side], str], node_type: str = "Index Scan"
    ) -> None:
        self._keys = keys
        self._text = text
        self._matches = keys.matches(measure)
        self._sides = sides_of(self._matches)
        keys.with_fresh_index(*self._sides)
        self._agreement = Agreement()
        with keys.connect() as connection:
            for side in self._sides:
                require_index(connection, text(side), side.index, node_type)

    def _time(self, side: Side, connection: Connection, divisor: int) -> float:
        return self._agreement.time(connection, self._text(side), side.method) / divisor

    def _play(self, report: Report, work: str, turn: Callable[[Side], float], rounds: int) -> None:
        # A first turn warms the caches, and does not count.
        for side in self._sides:
            turn(side)
        play(report, work, self._matches, turn, rounds)

    def warm(self, report: Report, work: str, rounds: int, divisor: int) -> None:
        with contextlib.ExitStack() as stack:
            connections = {side: stack.enter_context(self._keys.connect()) for side in self._sides}
            self._play(report, work, lambda s: self._time(s, connections[s], divisor), rounds)

    def in_new_connections(self, report: Report, work: str, rounds: int, divisor: int) -> None:
        def turn(side: Side) -> float:
            with self._keys.connect() as connection:
                return self._time(side, connection, divisor)

        self._play(report, f"new connection: {work}", turn, rounds)


def _joining(keys: Keys, aggregate: str) -> Callable[[Side], str]:
    probes = keys.probe_table()
    return lambda side: side.join(aggregate, probes)


def join(keys: Keys, report: Report, rounds: int | None) -> None:
    query = Query(keys, "join", _joining(keys, "sum(v)"))
    query.warm(report, "join, per key", rounds or ROUNDS, keys.probes)


def index_only(keys: Keys, report: Report, rounds: int | None) -> None:
    query = Query(keys, "index-only", _joining(keys, "count(*)"), "Index Only Scan")
    query.warm(report, "index-only join, per key", rounds or ROUNDS, keys.probes)


def ranges(keys: Keys, report: Report, rounds: int | None) -> None:
    ordered = keys.matches("range")[0].peer
    keys.with_fresh_index(ordered)
    count = keys.probes // PROBES_PER_RANGE
    bounds = keys.table(
        "ranges",
        f"low {keys.variant.column_type}, high {keys.variant.column_type}",
        f"SELECT p.k, last.k FROM {keys.probe_table()} p, LATERAL (SELECT k FROM {ordered.table}"
        f" WHERE k >= p.k ORDER BY k OFFSET {RANGE_ROWS - 1} LIMIT 1) last LIMIT {count}",
    )

    def text(side: Side) -> str:
        return (
            f"SELECT count(*), sum(v) FROM {bounds} r"
            f" JOIN {side.table} t ON t.k BETWEEN r.low AND r.high"
        )

    Query(keys, "range", text).warm(report, f"range of {RANGE_ROWS} rows", rounds or ROUNDS, count)


def first_query(keys: Keys, report: Report, rounds: int | None) -> None:
    rounds = rounds or ROUNDS
    query = Query(keys, "first-query", _joining(keys, "sum(v)"))
    query.in_new_connections(report, "join, per key", rounds, keys.probes)
    key = keys.key(str(keys.rows // 2))
    lookup = Query(
        keys, "first-query", lambda side: f"SELECT sum(v) FROM {side.table} WHERE k = {key}"
    )
    lookup.in_new_connections(report, "one lookup", rounds * LOOKUPS_PER_ROUND, 1)
