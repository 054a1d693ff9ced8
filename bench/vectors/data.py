"""The vectors of each workload, and queries drawn like them."""

import gzip
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.method import Options
from harness import HarnessError
from harness.build import BUILD_ROOT, REPOSITORY
from harness.process import run

QUERIES = 1000

CLUSTERED_ROWS = 1_000_000
CLUSTERS = 100
CLUSTER_SIGMA = 160.0
CENTRE_RANGE = 10_000.0
FEW_DIMENSIONS = 8

UNIFORM_ROWS = 200_000
UNIFORM_DIMENSIONS = 128

FASHION = Path("/usr/share/datasets/fashion-mnist")
IMAGE_PIXELS = 28 * 28
IMAGE_FILE_HEADER = 16

PASSAGES = 50_000
EMBEDDINGS = BUILD_ROOT / "embeddings"
# One core embeds a piece in several seconds.
PIECE = 3000

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Dataset:
    description: str
    vectors: Vectors
    queries: Vectors
    by_cosine: bool = False

    @property
    def operator(self) -> str:
        return "<=>" if self.by_cosine else "<->"

    @property
    def dimensions(self) -> int:
        return int(self.vectors.shape[1])


def _split(description: str, vectors: Vectors, *, by_cosine: bool = False) -> Dataset:
    return Dataset(description, vectors[:-QUERIES], vectors[-QUERIES:], by_cosine)


def _clusters(options: Options, dimensions: int) -> Dataset:
    random = np.random.default_rng(options.seed)
    count = (options.rows or CLUSTERED_ROWS) + QUERIES
    centres = random.uniform(0, CENTRE_RANGE, (CLUSTERS, dimensions)).astype(np.float32)
    vectors = random.standard_normal((count, dimensions), dtype=np.float32)
    vectors *= CLUSTER_SIGMA
    vectors += centres[random.integers(CLUSTERS, size=count)]
    return _split("in Gaussian clusters", vectors)


def clustered(options: Options) -> Dataset:
    return _clusters(options, options.dimensions)


def few_dimensions(options: Options) -> Dataset:
    return _clusters(options, FEW_DIMENSIONS)


def uniform(options: Options) -> Dataset:
    shape = ((options.rows or UNIFORM_ROWS) + QUERIES, UNIFORM_DIMENSIONS)
    return _split("uniform", np.random.default_rng(options.seed).random(shape, np.float32))


def _images(name: str) -> Vectors:
    path = FASHION / f"{name}-images-idx3-ubyte.gz"
    if not path.exists():
        raise HarnessError(f"{path} is missing: install Debian's dataset-fashion-mnist")
    pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=IMAGE_FILE_HEADER)
    return pixels.reshape(-1, IMAGE_PIXELS).astype(np.float32)


def fashion(options: Options) -> Dataset:
    """Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research."""
    queries = np.random.default_rng(options.seed).permutation(_images("t10k"))[:QUERIES]
    return Dataset("Fashion-MNIST", _images("train")[: options.rows], queries)


def _embedded(count: int) -> Vectors:
    """The model needs packages that nothing else does, so they are installed only now."""
    paths = [EMBEDDINGS / f"passages-{first}.npy" for first in range(0, count, PIECE)]
    if not all(path.exists() for path in paths):
        print(f"  Embedding {count:,} passages, which are then kept in {EMBEDDINGS}", flush=True)
        EMBEDDINGS.mkdir(parents=True, exist_ok=True)
        requirements = REPOSITORY / "requirements/embeddings.txt"
        run([sys.executable, "-m", "pip", "install", "-q", "-r", requirements])
        run([sys.executable, "-P", Path(__file__).with_name("embeddings.py"), str(PIECE), *paths])
    return np.vstack([np.load(path) for path in paths])[:count]


def text(options: Options) -> Dataset:
    vectors = _embedded((options.rows or PASSAGES) + QUERIES)
    shuffled = np.random.default_rng(options.seed).permutation(vectors)
    return _split("passages through all-MiniLM-L6-v2, by cosine", shuffled, by_cosine=True)
