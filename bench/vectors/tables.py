"""Vectors in PostgreSQL's binary format, and tables of them."""

import numpy as np

from bench.loading import load_frozen
from bench.vectors.data import Vectors
from harness import Connection

# Bounds the memory of a load.
BLOCK_ROWS = 20_000

FLOAT4_OID = 700
ROW_HEADER = [("fields", ">i2"), ("id_size", ">i4"), ("id", ">i4"), ("array_size", ">i4")]


def load(connection: Connection, table: str, vectors: Vectors) -> None:
    """Create a frozen table (id, v) in which id is the vector's position."""
    firsts = range(0, len(vectors), BLOCK_ROWS)
    blocks = (_binary_rows(first, vectors[first : first + BLOCK_ROWS]) for first in firsts)
    load_frozen(connection, table, "id int, v real[]", blocks)
    settle(connection, table)


def settle(connection: Connection, table: str) -> None:
    """No plan here needs statistics on the vectors, and they are slow to gather."""
    connection.execute(f"VACUUM (FREEZE, ANALYZE) {table} (id)")


def binary_array(vector: Vectors) -> bytes:
    return _binary_rows(0, vector[None])[np.dtype(ROW_HEADER).itemsize :]


def _binary_rows(first_id: int, vectors: Vectors) -> bytes:
    count, dimensions = vectors.shape
    # Number of dimensions, has NULLs, element type, length, lower bound.
    array_header = (1, 0, FLOAT4_OID, dimensions, 1)
    element = np.dtype([("size", ">i4"), ("value", ">f4")])
    array_layout = [("header", ">i4", len(array_header)), ("elements", element, dimensions)]
    rows = np.empty(count, np.dtype([*ROW_HEADER, *array_layout]))
    rows["fields"] = 2
    rows["id_size"] = rows["elements"]["size"] = 4
    rows["id"] = np.arange(first_id, first_id + count)
    rows["array_size"] = np.dtype(array_layout).itemsize
    rows["header"] = array_header
    rows["elements"]["value"] = vectors
    return rows.tobytes()
