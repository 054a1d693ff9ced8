"""Who competes in workload K, and against whom."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

HASH_METHODS = ("hash", "cceh", "buckethash")
# The peers in the measures where these methods do not meet PostgreSQL's hash index alone.
OTHER_PEERS: dict[str, dict[str, tuple[str, ...]]] = {
    "join": {"cceh": ("hash", "b3tree")},
    "index-only": {"hash": (), "cceh": ("b3tree",), "buckethash": ("b3tree",)},
    "range": {"hash": (), "cceh": (), "buckethash": ("b3tree",)},
}


@dataclass(frozen=True)
class Side:
    """One competitor, with a table of its own."""

    role: str
    method: str
    always_flush: bool = False
    # Where copies would be too large, the sides take turns at one table.
    shares_table: bool = False

    @property
    def name(self) -> str:
        return self.method

    @property
    def table(self) -> str:
        return "shared" if self.shares_table else f"{self.role}_{self.method}"

    @property
    def index(self) -> str:
        return f"{self.role}_{self.method}_k"

    @property
    def flushing(self) -> "Side":
        return replace(self, role="flushing", always_flush=True)

    @property
    def create_index(self) -> str:
        return f"CREATE INDEX {self.index} ON {self.table} USING {self.method} (k)"

    def join(self, aggregate: str, keys: str) -> str:
        return f"SELECT {aggregate} FROM {keys} p JOIN {self.table} t ON t.k = p.k"


@dataclass(frozen=True)
class Match:
    """Two sides whose figures share a row of the report."""

    peer: Side
    ours: Side


def usual_peer(method: str) -> str:
    return "hash" if method in HASH_METHODS else "btree"


def matches_for(measure: str, methods: list[str]) -> list[Match]:
    return [
        Match(Side("peer", peer), Side("ours", method))
        for method in methods
        for peer in OTHER_PEERS.get(measure, {}).get(method, (usual_peer(method),))
    ]


def sides_of(matches: Iterable[Match]) -> list[Side]:
    return list(dict.fromkeys(side for match in matches for side in (match.peer, match.ours)))
