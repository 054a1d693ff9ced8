"""How much of pmaccel a run used, from the lines that shim/usage.c logs."""

import re
from collections import Counter
from collections.abc import Iterable

LOG_LINE = re.compile(r"LOG:  judge: (\w+) (\d+) (.+)")
NODES = ("CBT Aggregate", "Batched Index Join")
COLUMNS = ("swapped", "scanned", "scans", "checked")


class Usage:
    def __init__(self, log: str, checked_methods: Iterable[str]) -> None:
        notes: list[tuple[str, str, str]] = LOG_LINE.findall(log)
        self._counts = {
            "swapped": _by_name("swapped", notes),
            "scanned": _by_name("scanned", set(notes)),
            "scans": _by_name("scanned", notes),
            "checked": Counter(checked_methods),
        }
        self._nodes = _by_name("ran", notes)

    def count(self, column: str, method: str) -> int:
        return self._counts[column][method]

    def table(self, methods: Iterable[str]) -> list[str]:
        rows: list[tuple[object, ...]] = [("", *COLUMNS)]
        rows += [(name, *(self._counts[column][name] for column in COLUMNS)) for name in methods]
        lines = ["{:<12}{:>9}{:>9}{:>9}{:>9}".format(*row) for row in rows]
        return [*lines, *(f"{self._nodes[node]} {node} nodes ran" for node in NODES)]

    def gaps(self, methods: Iterable[str]) -> list[str]:
        """What went unused, so that equal answers say nothing about it."""
        found = [
            f"no {name} index was {verb}"
            for name in methods
            for verb in ("swapped", "scanned")
            if not self._counts[verb][name]
        ]
        if not self._counts["checked"]:
            found.append("no index was left to check")
        return found + [f"no {node} node ran" for node in NODES if not self._nodes[node]]


def _by_name(wanted: str, notes: Iterable[tuple[str, str, str]]) -> Counter[str]:
    return Counter(name for verb, _, name in notes if verb == wanted)
