"""Workload S's queries."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from bench.method import Agreement, Rows, connect, take_turns
from bench.places.data import OURS, PEERS, QUERIES, Places, Side
from bench.report import Report, Series
from harness import Connection
from harness.plans import require_index

ROUNDS = 7
IN_BOX = "t.p <@ box(q.p - point(0.05, 0.05), q.p + point(0.05, 0.05))"


@dataclass(frozen=True)
class Search:
    name: str
    text: str
    node_type: str

    def prepare(self, connection: Connection, side: Side) -> str:
        query = self.text.format(table=side.table)
        require_index(connection, query, side.index, self.node_type)
        return query


BOX = Search("box", f"SELECT sum(t.v) FROM queries q JOIN {{table}} t ON {IN_BOX}", "Index Scan")
INDEX_ONLY = Search(
    "index-only", f"SELECT count(*) FROM queries q JOIN {{table}} t ON {IN_BOX}", "Index Only Scan"
)
NEAREST = Search(
    "nearest 10",
    "SELECT sum(t.v) FROM queries q, LATERAL (SELECT v FROM {table} ORDER BY p <-> q.p LIMIT 10) t",
    "Index Scan",
)


def answer(places: Places, side: Side) -> Rows:
    with connect(places.cluster) as connection:
        return connection.execute(INDEX_ONLY.prepare(connection, side)).fetchall()


def _race(
    places: Places, search: Search, sides: Sequence[Side], rounds: int | None, *, warm: bool = True
) -> list[Series]:
    """Seconds per query, for each side. Every answer must be the first side's."""
    agreement = Agreement()

    def turn(side: Side, connection: Connection | None) -> float:
        with contextlib.ExitStack() as stack:
            connection = connection or stack.enter_context(connect(places.cluster))
            query = search.text.format(table=side.table)
            return agreement.time(connection, query, side.index) / QUERIES

    with contextlib.ExitStack() as connections:
        turns = {}
        for side in sides:
            places.with_fresh_index(side)
            connection = connections.enter_context(connect(places.cluster))
            search.prepare(connection, side)
            turn(side, connection)
            turns[side.name] = partial(turn, side, connection if warm else None)
        return list(take_turns(turns, rounds or ROUNDS).items())


def _against_peers(
    search: Search, places: Places, report: Report, rounds: int | None, *, warm: bool = True
) -> None:
    *peers, ours = _race(places, search, [*PEERS, OURS], rounds, warm=warm)
    for peer in peers:
        report.times("new connection: " * (not warm) + search.name, peer, ours)


box = partial(_against_peers, BOX)
index_only = partial(_against_peers, INDEX_ONLY)
nearest = partial(_against_peers, NEAREST)
first_query = partial(_against_peers, BOX, warm=False)


def grown(places: Places, report: Report, rounds: int | None) -> None:
    sides = [OURS, replace(OURS, name="grown by inserts", grown=True)]
    for search in (BOX, INDEX_ONLY, NEAREST):
        packed, by_inserts = _race(places, search, sides, rounds)
        report.times(search.name, ("packed", packed[1]), by_inserts)
