"""The tables of workload G, and the query on each."""

import gzip
import re
from dataclasses import dataclass
from pathlib import Path

from harness import Connection, HarnessError

DEFAULT_ROWS = 10_000_000
# Drawing n times from this many times n values gives about n / 2 distinct ones.
VALUES_PER_ROW = 0.6275
FEW_GROUPS = 1000
DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")

# The outer query only digests the groups, so that sending them to the client is not timed.
NUMBERS_QUERY = (
    "SELECT count(*), max(n), bit_xor(k % 1000003 * n + total)"
    " FROM (SELECT k, count(*) AS n, sum(v) AS total FROM {table} GROUP BY k) AS g"
)
WORDS_QUERY = (
    "SELECT count(*), max(n), bit_xor({hash}(k) + n)"
    " FROM (SELECT k, count(*) AS n FROM {table} GROUP BY k) AS g"
)


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    query: str
    # The same for DuckDB, and how many of its columns must agree.
    peer_query: str
    comparable_columns: int


def _exists(connection: Connection, name: str) -> bool:
    return connection.execute("SELECT to_regclass(%s)", [name]).fetchall() != [(None,)]


def _numbers(connection: Connection, name: str, rows: int, seed: int, rank: str) -> str:
    """Makes a table whose keys are random images of `rank`, which is SQL over a uniform u."""
    if not _exists(connection, name):
        connection.execute(
            f"CREATE UNLOGGED TABLE {name} AS"
            f" SELECT hashint8extended(floor({rank})::bigint, {seed}) AS k, v"
            f" FROM (SELECT v, hashint8extended(v, {seed} + 1) / 2 ^ 64 + 0.5 AS u"
            f" FROM (SELECT generate_series(1, {rows}) AS v) AS numbers) AS draws"
        )
        connection.execute(f"VACUUM (FREEZE, ANALYZE) {name}")
    return NUMBERS_QUERY.format(table=name)


def uniform(connection: Connection, rows: int, seed: int, values: float | None = None) -> Table:
    values = round(values or rows * VALUES_PER_ROW)
    name = f"uniform_{rows}_{values}"
    query = _numbers(connection, name, rows, seed, f"u * {values}")
    return Table(name, f"{rows:,} rows, bigint keys drawn from {values:,}", query, query, 3)


def zipf(connection: Connection, rows: int, seed: int) -> Table:
    name = f"zipf_{rows}"
    query = _numbers(connection, name, rows, seed, f"{rows} ^ u")
    return Table(name, f"{rows:,} rows, bigint keys by Zipf's law with exponent 1", query, query, 3)


def trigrams(connection: Connection, most_rows: int) -> Table:
    name = "trigrams"
    if not DICTIONARY.exists():
        raise HarnessError(f"{DICTIONARY} is missing: install Debian's dict-gcide")
    if not _exists(connection, name):
        words = re.findall(rb"[a-z]+", gzip.decompress(DICTIONARY.read_bytes()).lower())
        del words[most_rows + 2 :]
        connection.execute(f"CREATE UNLOGGED TABLE {name} (k text)")
        with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            copy.write(b"\n".join(map(b" ".join, zip(words, words[1:], words[2:], strict=False))))
        connection.execute(f"VACUUM (FREEZE, ANALYZE) {name}")
    return Table(
        name,
        "the word 3-grams of the GNU Collaborative International Dictionary of English",
        WORDS_QUERY.format(table=name, hash="hashtext"),
        WORDS_QUERY.format(table=name, hash="strlen"),
        2,
    )
