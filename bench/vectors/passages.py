"""Workload T's table and its queries, which are the same for sstree, for HNSW and for no index."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.method import timed
from bench.vectors import tables
from bench.vectors.data import Dataset
from bench.vectors.oracle import Found, Oracle
from bench.vectors.workload import NEIGHBOURS, run_join
from harness import Connection

INDEX = "passages_v"
JOIN_QUERY = (
    "SELECT q.id, n.id FROM questions q,"
    f" LATERAL (SELECT id FROM passages ORDER BY v <=> q.v LIMIT {NEIGHBOURS}) n"
)

# Each row has one of so many lots, and its neighbours in the table have distant ones.
LOTS = 10_000
LOT_STEP = 7919
# A share of the rows: the tenant that it belongs to, and that tenant's lots.
SHARES = {"50%": (1, range(5000)), "1%": (2, range(5000, 5100)), "0.01%": (3, range(5100, 5101))}
CONDITIONS = {"btree": "indexed = {}", "no index": "plain = {}", "jsonb": "meta->>'tenant' = '{}'"}
# Enough to tell a recall of 0.99, and few because HNSW is slow under a filter.
FILTERED_QUERIES = 100


def load(connection: Connection, dataset: Dataset) -> None:
    """Creates the tables passages and questions, with a btree but no vector index."""
    vector = f"v::vector({dataset.dimensions})"
    lot = f"id::bigint * {LOT_STEP} % {LOTS}"
    arms = " ".join(f"WHEN {lot} < {lots.stop} THEN {tenant}" for tenant, lots in SHARES.values())
    tables.load(connection, "staged", dataset.vectors)
    connection.execute(f"""
        CREATE TABLE passages AS
        SELECT id, tenant AS indexed, tenant AS plain,
               jsonb_build_object('tenant', tenant::text) AS meta, {vector}
        FROM staged, LATERAL (SELECT CASE {arms} ELSE ({lot})::int / 10 END) t (tenant);
        CREATE INDEX ON passages (indexed);
        DROP TABLE staged""")
    connection.execute("VACUUM (FREEZE, ANALYZE) passages (id, indexed, plain, meta)")
    tables.load(connection, "staged", dataset.queries)
    connection.execute(f"CREATE TABLE questions AS SELECT id, {vector} FROM staged")
    connection.execute("DROP TABLE staged; ANALYZE questions (id)")


def join(connection: Connection) -> tuple[float, Found]:
    return run_join(connection, JOIN_QUERY)


def build_index(connection: Connection, method: str) -> float:
    """Gives the CPU time, which stays comparable with that of an index kept from another run."""

    def used() -> float:
        fields = Path(f"/proc/{connection.info.backend_pid}/stat").read_text().split(")")[-1]
        return sum(map(int, fields.split()[11:13])) / os.sysconf("SC_CLK_TCK")

    before = used()
    connection.execute(f"CREATE INDEX {INDEX} ON passages USING {method} (v vector_cosine_ops)")
    return used() - before


@dataclass(frozen=True)
class Filter:
    """The first queries of the workload under a filter, each a statement that is planned anew."""

    dataset: Dataset
    share: str
    condition: str = CONDITIONS["no index"]

    @cached_property
    def statements(self) -> list[str]:
        where = self.condition.format(SHARES[self.share][0])
        return [
            f"SELECT id FROM passages WHERE {where}"
            f" ORDER BY v <=> '[{','.join(map(str, query))}]' LIMIT {NEIGHBOURS}"
            for query in self.dataset.queries[:FILTERED_QUERIES]
        ]

    def search(self, connection: Connection, count: int = FILTERED_QUERIES) -> tuple[float, Found]:
        statements = self.statements[:count]
        return timed(lambda: [[row[0] for row in connection.execute(one)] for one in statements])

    @cached_property
    def _ids(self) -> np.ndarray[tuple[int], np.dtype[np.intp]]:
        lots = np.arange(len(self.dataset.vectors)) * LOT_STEP % LOTS
        return np.flatnonzero(np.isin(lots, SHARES[self.share][1]))

    @cached_property
    def _oracle(self) -> Oracle:
        vectors, queries = self.dataset.vectors, self.dataset.queries
        passing = replace(
            self.dataset, vectors=vectors[self._ids], queries=queries[:FILTERED_QUERIES]
        )
        return Oracle(passing, NEIGHBOURS)

    def recall(self, found: Found, who: str) -> float:
        places = [np.searchsorted(self._ids, ids).tolist() for ids in found]
        return self._oracle.recall(places, NEIGHBOURS, who)
