"""The true nearest neighbours, by brute force in float64."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from bench.vectors.data import Dataset, Vectors
from harness import HarnessError
from harness.build import BUILD_ROOT

# Faiss and pgvector sum in float32, so they may swap neighbours whose distances agree this closely.
DISTANCE_TOLERANCE = 1e-5
BLOCK_ROWS = 10_000
# The first pass rounds, by far less than the gap that this many more neighbours span.
SHORTLIST_MARGIN = 32
CACHE = BUILD_ROOT / "neighbours"

Doubles = NDArray[np.float64]
Ids = NDArray[np.int64]
# For each of the first so many queries, the ids of its neighbours in order.
Found = list[list[int]]


class Oracle:
    def __init__(self, dataset: Dataset, most_neighbours: int) -> None:
        self._dataset = dataset
        self._queries = self._widen(dataset.queries)
        shortlists = self._cached_shortlists(most_neighbours + SHORTLIST_MARGIN)
        self._nearest = np.sort(self._distances(shortlists))

    def _widen(self, vectors: Vectors) -> Doubles:
        """Between vectors of length one, the Euclidean distance orders as the cosine does."""
        wide = vectors.astype(np.float64)
        if self._dataset.by_cosine:
            wide /= np.linalg.norm(wide, axis=1, keepdims=True)
        return wide

    def _cached_shortlists(self, length: int) -> Ids:
        """The file is named after all that its contents depend on."""
        dataset = self._dataset
        digest = hashlib.sha256(repr((dataset.vectors.shape, dataset.by_cosine, length)).encode())
        for vectors in (dataset.vectors, dataset.queries):
            digest.update(np.ascontiguousarray(vectors).data)
        path = CACHE / f"{digest.hexdigest()}.npy"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            np.save(draft := path.with_suffix(".draft.npy"), self._shortlists(length))
            draft.rename(path)
        return np.asarray(np.load(path), np.int64)

    def _shortlists(self, length: int) -> Ids:
        """A score is the squared distance, less the query's own norm, which orders nothing."""
        best_scores = np.full((len(self._queries), length), np.inf)
        best_ids = np.zeros(best_scores.shape, np.int64)
        for first in range(0, len(self._dataset.vectors), BLOCK_ROWS):
            block = self._widen(self._dataset.vectors[first : first + BLOCK_ROWS])
            scores = (-2 * self._queries) @ block.T
            scores += (block * block).sum(axis=1)
            for query, better in enumerate(scores < best_scores.max(axis=1, keepdims=True)):
                ids = np.flatnonzero(better)
                candidates = np.concatenate([best_scores[query], scores[query, ids]])
                kept = np.argpartition(candidates, length - 1)[:length]
                best_scores[query] = candidates[kept]
                best_ids[query] = np.concatenate([best_ids[query], first + ids])[kept]
        return best_ids

    def _distances(self, ids: Ids) -> Doubles:
        return np.array(
            [
                np.linalg.norm(self._widen(self._dataset.vectors[row]) - query, axis=1)
                for row, query in zip(ids, self._queries[: len(ids)], strict=True)
            ]
        )

    def _found_distances(self, found: Found, k: int, who: str) -> Doubles:
        if not found or any(len(ids) != k or len(set(ids)) != k for ids in found):
            raise HarnessError(f"{who} did not give {k} different rows for each query")
        return self._distances(np.array(found))

    def recall(self, found: Found, k: int, who: str) -> float:
        """The share of the rows found that are as near as the true k-th."""
        limits = self._nearest[: len(found), k - 1 : k] * (1 + DISTANCE_TOLERANCE)
        return float(np.mean(self._found_distances(found, k, who) <= limits))

    def check(self, found: Found, k: int, who: str) -> None:
        """Require k different rows for each query, at the true distances and in their order."""
        distances, expected = self._found_distances(found, k, who), self._nearest[: len(found), :k]
        wrong = ~np.isclose(distances, expected, rtol=DISTANCE_TOLERANCE, atol=0)
        if wrong.any():
            query, rank = np.argwhere(wrong)[0]
            raise HarnessError(
                f"{who} gave {wrong.sum()} wrong neighbours; number {rank + 1} of query {query} is"
                f" at distance {distances[query, rank]}, but should be at {expected[query, rank]}"
            )
