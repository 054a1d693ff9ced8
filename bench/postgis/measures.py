"""Workload P's builds, inserts and queries."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from bench.cost import Cost, measure_write
from bench.method import Agreement, connect, take_turns
from bench.places.data import QUERIES
from bench.postgis.data import GIST, OURS, PEERS, Side, Tables
from bench.report import Report
from harness import Connection
from harness.plans import require_index

ROUNDS = 5
# So many searches follow each write.
CHECKS = 20
# The same distance at the equator.
NEAR = {"geometry": 0.045, "geography": 5000}


@dataclass(frozen=True)
class Search:
    name: str
    text: str
    peers: Sequence[Side] = PEERS
    # The time is divided by this.
    count: int = QUERIES

    def prepare(self, connection: Connection, side: Side) -> str:
        query = self.text.format(table=side.table)
        require_index(connection, query, side.index)
        return query


def _join(name: str, condition: str, peers: Sequence[Side] = PEERS) -> Search:
    text = f"SELECT sum(t.v) FROM source.queries q JOIN {{table}} t ON {condition}"
    return Search(name, text, peers)


def _within(kind: str) -> Search:
    """SP-GiST reads most of its index for each geography, and would take hours."""
    peers = [GIST] if kind == "geography" else PEERS
    return _join("ST_DWithin", f"ST_DWithin(t.g, q.{kind}, {NEAR[kind]})", peers)


def _nearest(kind: str, total: str = "sum(v)") -> Search:
    """PostGIS's classes for SP-GiST cannot order."""
    nearest = f"SELECT v, g <-> q.{kind} AS distance FROM {{table}} ORDER BY distance LIMIT 10"
    return Search(
        "nearest 10", f"SELECT {total} FROM source.queries q, LATERAL ({nearest}) t", [GIST]
    )


TILE = _join("tile", "ST_Intersects(t.g, q.tile)")
# Shapes that share a vertex are often equally near, so only the distances must agree.
NEAREST_SHAPES = _nearest("geometry", "sum(distance)")
POINTS_IN_POLYGONS = Search(
    "join to all polygons",
    "SELECT sum(t.v) FROM source.polygons p JOIN {table} t ON ST_Contains(p.g, t.g)",
    count=1,
)

# By measure, and then by layer.
SEARCHES = {
    "tile": {"geometry": TILE, "lines": TILE, "polygons": TILE},
    "within": {
        "geometry": _within("geometry"),
        "geography": _within("geography"),
        "lines": _within("geometry"),
    },
    "nearest": {
        "geometry": _nearest("geometry"),
        "geography": _nearest("geography"),
        "lines": NEAREST_SHAPES,
    },
    "join": {
        "geometry": POINTS_IN_POLYGONS,
        "polygons": _join("join, per point", "ST_Contains(t.g, q.geometry)"),
    },
}


def race(tables: Tables, report: Report, search: Search, rounds: int | None) -> None:
    """Every answer must be the first peer's."""
    agreement = Agreement()

    def turn(side: Side, connection: Connection, query: str) -> float:
        return agreement.time(connection, query, side.index) / search.count

    with contextlib.ExitStack() as connections:
        turns = {}
        for side in (*search.peers, OURS):
            tables.with_fresh_index(side)
            connection = connections.enter_context(connect(tables.cluster))
            turns[side.name] = partial(turn, side, connection, search.prepare(connection, side))
            turns[side.name]()
        *peers, ours = take_turns(turns, rounds or ROUNDS).items()
    for peer in peers:
        report.times(f"{tables.layer.name}: {search.name}", peer, ours)


def _write(tables: Tables, agreement: Agreement, side: Side, statement: str) -> Cost:
    """Every side must be left with an index that answers as the first one's did."""
    cost = measure_write(tables.cluster, statement, side.index, always_flush=side.always_flush)
    with connect(tables.cluster) as connection:
        kind = tables.layer.type
        query = f"""SELECT sum(t.v) FROM (TABLE source.more_{tables.layer.name} LIMIT {CHECKS}) q
            JOIN {side.table} t ON ST_DWithin(t.g, q.g, {NEAR[kind]})"""
        require_index(connection, query, side.index)
        agreement.check(connection.execute(query).fetchall(), side.index)
    return cost


def build(tables: Tables, agreement: Agreement, side: Side) -> Cost:
    tables.without_index(side)
    cost = _write(tables, agreement, side, side.create_index)
    tables.fresh.add(side)
    return cost


def insert(tables: Tables, agreement: Agreement, side: Side) -> Cost:
    tables.with_fresh_index(side)
    tables.fresh.remove(side)
    statement = f"INSERT INTO {side.table} TABLE source.more_{tables.layer.name}"
    return _write(tables, agreement, side, statement)
