"""The vectors of workload V1, and their true nearest neighbours."""

import struct

import numpy as np
from numpy.typing import NDArray

from harness import Connection, HarnessError

CLUSTERS = 100
CLUSTER_SIGMA = 160.0
CENTRE_RANGE = 10_000.0
# Faiss sums in float32, so it may swap neighbours whose distances agree this closely.
DISTANCE_TOLERANCE = 1e-5
# Bounds the memory of the steps that work on a block of rows at a time.
BLOCK_ROWS = 50_000
# The oracle's first pass rounds, by far less than the gap that this many more neighbours span.
SHORTLIST_MARGIN = 32

FLOAT4_OID = 700
COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + struct.pack("!ii", 0, 0)
COPY_TRAILER = struct.pack("!h", -1)

Vectors = NDArray[np.float32]
Ids = NDArray[np.int64]


def generate(rows: int, queries: int, dimensions: int, seed: int) -> tuple[Vectors, Vectors]:
    """Data and queries, drawn from the same Gaussian clusters."""
    random = np.random.default_rng(seed)
    centres = random.uniform(0, CENTRE_RANGE, (CLUSTERS, dimensions)).astype(np.float32)
    vectors = random.standard_normal((rows + queries, dimensions), dtype=np.float32)
    vectors *= CLUSTER_SIGMA
    vectors += centres[random.integers(CLUSTERS, size=len(vectors))]
    return vectors[:rows], vectors[rows:]


def load(connection: Connection, table: str, vectors: Vectors) -> None:
    """Create a frozen table (id, v) in which id is the vector's position."""
    connection.execute(f"CREATE TABLE {table} (id int, v real[])")
    with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
        copy.write(COPY_HEADER)
        for first in range(0, len(vectors), BLOCK_ROWS):
            copy.write(_binary_rows(first, vectors[first : first + BLOCK_ROWS]))
        copy.write(COPY_TRAILER)
    connection.execute(f"VACUUM (FREEZE, ANALYZE) {table}")


def _binary_rows(first_id: int, vectors: Vectors) -> bytes:
    count, dimensions = vectors.shape
    # Number of dimensions, has NULLs, element type, length, lower bound.
    array_header = (1, 0, FLOAT4_OID, dimensions, 1)
    element = np.dtype([("size", ">i4"), ("value", ">f4")])
    layout = [("fields", ">i2"), ("id_size", ">i4"), ("id", ">i4"), ("array_size", ">i4")]
    array_layout = [("header", ">i4", len(array_header)), ("elements", element, dimensions)]
    rows = np.empty(count, np.dtype([*layout, *array_layout]))
    rows["fields"] = 2
    rows["id_size"] = rows["elements"]["size"] = 4
    rows["id"] = np.arange(first_id, first_id + count)
    rows["array_size"] = np.dtype(array_layout).itemsize
    rows["header"] = array_header
    rows["elements"]["value"] = vectors
    return rows.tobytes()


class Oracle:
    """Brute force in float64."""

    def __init__(self, vectors: Vectors, queries: Vectors, most_neighbours: int) -> None:
        self._vectors = vectors
        self._queries = queries.astype(np.float64)
        shortlists = []
        for first in range(0, len(vectors), BLOCK_ROWS):
            block = vectors[first : first + BLOCK_ROWS].astype(np.float64)
            # The squared distance, less the query's own norm, which does not affect the order.
            scores = (block * block).sum(axis=1) - 2 * self._queries @ block.T
            keep = min(most_neighbours + SHORTLIST_MARGIN, len(block))
            shortlists.append(first + np.argpartition(scores, keep - 1)[:, :keep])
        self._nearest = np.sort(self._distances(np.hstack(shortlists)))

    def _distances(self, ids: Ids) -> NDArray[np.float64]:
        pairs = zip(ids, self._queries, strict=True)
        return np.array(
            [np.linalg.norm(self._vectors[row] - query, axis=1) for row, query in pairs]
        )

    def check(self, found: list[list[int]], k: int, who: str) -> None:
        """Require k different rows for each query, at the true distances and in their order."""
        if len(found) != len(self._queries) or any(
            len(ids) != k or len(set(ids)) != k for ids in found
        ):
            raise HarnessError(f"{who} did not give {k} different rows for each query")
        distances, expected = self._distances(np.array(found)), self._nearest[:, :k]
        wrong = ~np.isclose(distances, expected, rtol=DISTANCE_TOLERANCE, atol=0)
        if wrong.any():
            query, rank = np.argwhere(wrong)[0]
            raise HarnessError(
                f"{who} gave {wrong.sum()} wrong neighbours; number {rank + 1} of query {query} is"
                f" at distance {distances[query, rank]}, but should be at {expected[query, rank]}"
            )
