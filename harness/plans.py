"""Proving that a query is answered through a given index."""

from collections.abc import Iterator
from typing import Any

from harness.cluster import Connection
from harness.process import HarnessError


def walk(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A node of EXPLAIN (FORMAT JSON), and all below it."""
    yield plan
    for child in plan.get("Plans", []):
        yield from walk(child)


def plan_text(connection: Connection, query: str) -> str:
    return "\n".join(line for (line,) in connection.execute(f"EXPLAIN (COSTS OFF) {query}"))


def require_index(
    connection: Connection, query: str, index: str, node_type: str | None = None
) -> None:
    """Raise unless the plan searches the index, and in a node of this type if one is given.

    A scan of the whole index, with neither a condition nor an ordering, does not count.
    """
    [(explained,)] = connection.execute(f"EXPLAIN (FORMAT JSON) {query}").fetchall()
    for node in walk(explained[0]["Plan"]):
        searches = "Index Cond" in node or "Order By" in node
        if searches and node.get("Index Name") == index and node_type in (None, node["Node Type"]):
            return
    plan = plan_text(connection, query)
    raise HarnessError(f"the plan has no {node_type or 'search'} on {index}:\n{plan}")
