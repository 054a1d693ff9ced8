"""TPC-H with its foreign keys indexed by b3tree, beside btree.

Both sides use the same tables. Each turn first marks the other side's indexes as invalid.
"""

from collections.abc import Callable
from functools import partial
from statistics import geometric_mean

from bench.method import Agreement, Rows, take_turns, timed_query
from bench.report import Report
from bench.tpch import data
from harness import Connection

METHODS = ("btree", "b3tree")
ROUNDS = 3
# The index on lineitem's two columns serves its key to part as well.
FOREIGN_KEYS = (
    "nation (n_regionkey)",
    "supplier (s_nationkey)",
    "customer (c_nationkey)",
    "partsupp (ps_partkey)",
    "partsupp (ps_suppkey)",
    "orders (o_custkey)",
    "lineitem (l_orderkey)",
    "lineitem (l_suppkey)",
    "lineitem (l_partkey, l_suppkey)",
)
CHOOSE_METHOD = """
    UPDATE pg_index SET indisvalid = (amname = '{method}') FROM pg_class c, pg_am a
    WHERE c.oid = indexrelid AND a.oid = relam AND NOT indisprimary
        AND relnamespace = current_schema()::regnamespace"""


def _create_indexes(session: Connection) -> None:
    for key in FOREIGN_KEYS:
        table, columns = key.split(" ", 1)
        for method in METHODS:
            if (method, key) != ("btree", data.INDEXED_FOREIGN_KEY):
                session.execute(f"CREATE INDEX ON {table} USING {method} {columns}")
    session.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm SCHEMA public")
    session.execute("""SELECT public.pg_prewarm(oid) FROM pg_class
        WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'""")


def compare(
    session: Connection, report: Report, rounds: int | None, comparable: Callable[[Rows], object]
) -> None:
    """It leaves the schema unfit for other measures."""
    _create_indexes(session)
    times: dict[str, list[list[float]]] = {method: [] for method in METHODS}

    def turn(method: str, query: str, agreement: Agreement) -> float:
        session.execute(CHOOSE_METHOD.format(method=method))
        session.execute(f"EXPLAIN {query}")
        seconds, rows = timed_query(session, query)
        agreement.check(comparable(rows), method)
        return seconds

    for number, query in data.queries().items():
        agreement = Agreement()
        turns = {method: partial(turn, method, query, agreement) for method in METHODS}
        samples = take_turns(turns, rounds or ROUNDS)
        peer, ours = samples.items()
        report.times(f"query {number}", peer, ours)
        for method in METHODS:
            times[method].append(samples[method])
    peer, ours = (
        (method, [geometric_mean(one_round) for one_round in zip(*times[method], strict=True)])
        for method in METHODS
    )
    report.times("geometric mean", peer, ours)
