"""The plans that take turns at a query."""

import re
from collections.abc import Mapping
from typing import Any

from bench.method import DATABASE
from harness import Cluster, Connection, HarnessError
from harness.plans import plan_text

NODE = "CBT Aggregate"
OURS = {"pmaccel.cbt": "auto"}
STOCK = {"pmaccel.cbt": "off"}
STOCK_PLANS = {
    "hash": {**STOCK, "enable_sort": "off"},
    "sort": {**STOCK, "enable_hashagg": "off"},
}


def open_session(cluster: Cluster, *settings: Mapping[str, str]) -> Connection:
    options = (f"-c {name}={value}" for group in settings for name, value in group.items())
    return cluster.connect(DATABASE, options=" ".join(options))


def require_in_plan(connection: Connection, query: str, pattern: str) -> None:
    if not re.search(pattern, plan := plan_text(connection, query)):
        raise HarnessError(f"the plan has no {pattern}:\n{plan}")


def analyzed_grouping(connection: Connection, query: str) -> dict[str, Any]:
    """Runs the query, and returns what EXPLAIN says of its grouping node."""
    explain = f"EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) {query}"
    [(explained,)] = connection.execute(explain).fetchall()
    node: dict[str, Any] = explained[0]["Plan"]
    while "Group Key" not in node:
        node = node["Plans"][0]
    return node
