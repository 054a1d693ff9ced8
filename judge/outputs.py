"""Lining up two outputs of one script, and finding the statements whose answers differ."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass

Lines = tuple[str, ...]


@dataclass(frozen=True)
class Difference:
    test: str
    statement: str
    stock: Lines
    ours: Lines

    def __str__(self) -> str:
        changes = difflib.unified_diff(self.stock, self.ours, "stock", "pmaccel", lineterm="")
        return "\n".join([f"{self.test}: {self.statement}", *changes])


def differences(test: str, script: str, stock: str, ours: str) -> Iterator[Difference]:
    """psql echoes each line of the script, and prints answers between them.

    Every line of either output is either matched with an equal one, or part of a difference.
    """
    if stock == ours:
        return
    inputs = set(script.split("\n")) - {""}
    left, right = stock.split("\n"), ours.split("\n")
    echo: list[str] = []
    left_start = right_start = 0
    for left_end, right_end in _common_echo(inputs, left, right):
        answers = tuple(left[left_start:left_end]), tuple(right[right_start:right_end])
        if answers[0] != answers[1]:
            yield Difference(test, _last_statement(echo), *answers)
        echo += left[left_end : left_end + 1]
        left_start, right_start = left_end + 1, right_end + 1


def _common_echo(inputs: set[str], left: list[str], right: list[str]) -> Iterator[tuple[int, int]]:
    """The positions of each echoed line in both outputs, and then of their ends."""
    in_left, in_right = (
        [position for position, line in enumerate(lines) if line in inputs]
        for lines in (left, right)
    )
    # The two differ if an answer, such as that of COPY TO, has lines that the script has too.
    matcher = difflib.SequenceMatcher(
        None, [left[i] for i in in_left], [right[i] for i in in_right]
    )
    for i, j, size in matcher.get_matching_blocks():
        yield from zip(in_left[i : i + size], in_right[j : j + size], strict=True)
    yield len(left), len(right)


def _last_statement(echo: list[str]) -> str:
    """On one line, and without comments."""
    words: list[str] = []
    for line in reversed(echo):
        code = line.split("--")[0].strip()
        if words and (code.endswith(";") or code.startswith("\\")):
            break
        words[:0] = code.split()
    return " ".join(words)
