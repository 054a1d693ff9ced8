"""Faiss's flat index, in a process of its own and on one thread."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import faiss

from bench.method import timed
from bench.vectors.data import Dataset, Vectors
from bench.vectors.oracle import Found

# Each reads every vector, so a few tell the time of all.
SINGLE_QUERIES = 100
# Faiss uses BLAS above a threshold of work. That is several times faster for a batch, and slower
# for a single query, and its default does not always choose well.
BLAS_ALWAYS = 20
BLAS_NEVER = 2**30

# In the other process.
_indexes: list[faiss.Index] = []


def _build(dataset: Dataset) -> None:
    faiss.omp_set_num_threads(1)
    # Vectors that are compared by cosine have a length of one here.
    index = (faiss.IndexFlatIP if dataset.by_cosine else faiss.IndexFlatL2)(dataset.dimensions)
    index.add(dataset.vectors)
    _indexes.append(index)


def _search(batches: list[Vectors], k: int, blas_threshold: int) -> tuple[float, Found]:
    faiss.cvar.distance_compute_blas_threshold = blas_threshold
    seconds, found = timed(lambda: [_indexes[0].search(batch, k)[1] for batch in batches])
    return seconds, [ids for batch in found for ids in batch.tolist()]


class Flat:
    def __init__(self, dataset: Dataset) -> None:
        self._queries = dataset.queries
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._process.submit(_build, dataset).result()

    def one_by_one(self, k: int) -> tuple[float, Found]:
        singles = [query[None] for query in self._queries[:SINGLE_QUERIES]]
        return self._process.submit(_search, singles, k, BLAS_NEVER).result()

    def batched(self, k: int) -> tuple[float, Found]:
        return self._process.submit(_search, [self._queries], k, BLAS_ALWAYS).result()

    def close(self) -> None:
        self._process.shutdown()
