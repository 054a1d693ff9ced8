"""A section of the page: one run of a benchmark, and what its figures are held against."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from bench.results import Comparison, Results


@dataclass(frozen=True)
class Row:
    """Rows that a run must give, by shell patterns for their work and their sides."""

    work: str
    # The least ratio of speed, or the greatest of bytes. None if the row is only reported.
    target: float | None = None
    peer: str = "*"
    ours: str = "*"
    may_be_absent: bool = False

    def matches(self, row: Comparison) -> bool:
        texts, patterns = (row.work, row.peer, row.ours), (self.work, self.peer, self.ours)
        return all(map(fnmatchcase, texts, patterns))


@dataclass(frozen=True)
class Claim:
    """A line of scripts/bench-core, and what the paper or our target says of the same."""

    line: str
    claim: str = ""


@dataclass(frozen=True)
class Section:
    name: str
    command: str
    # For --trial, which only shows that the section runs.
    trial_rows: int
    rows: Sequence[Row] = ()
    claims: Sequence[Claim] = ()
    # Tells its rows from those of the sections that share its table.
    label: str = ""

    @property
    def is_core(self) -> bool:
        return self.command.startswith("scripts/bench-core")

    def named(self, work: str) -> str:
        return f"{self.label}: {work}" if self.label else work

    def target(self, row: Comparison) -> float | None:
        return next((wanted.target for wanted in self.rows if wanted.matches(row)), None)

    def problems(self, results: Results) -> list[str]:
        """The run's failures; or else the rows that it should have given, and did not."""
        if results.failures:
            return [f"{name}: {text.splitlines()[0]}" for name, text in results.failures.items()]
        absent = [
            f"{wanted.work} ({wanted.peer} beside {wanted.ours})"
            for wanted in self.rows
            if not wanted.may_be_absent and not any(map(wanted.matches, results.comparisons))
        ]
        absent += [claim.line for claim in self.claims if claim.line not in results.facts]
        return [f"no figure for {name}" for name in absent]


@dataclass(frozen=True)
class Figure:
    """A comparison as the page shows it."""

    name: str
    row: Comparison
    target: float | None

    @property
    def is_missed(self) -> bool:
        if self.target is None or self.row.ratio is None:
            return False
        is_time = self.row.unit == "seconds"
        return self.row.ratio < self.target if is_time else self.row.ratio > self.target
