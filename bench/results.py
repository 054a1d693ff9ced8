"""What a run measured, as data that can be stored and shown again."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path
from statistics import median
from typing import Literal

Unit = Literal["seconds", "bytes"]
Samples = Sequence[float]

PREFIXES: dict[Unit, Sequence[tuple[float, str]]] = {
    "seconds": ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
}


def format_amount(value: float, unit: Unit) -> str:
    size, name = next((p for p in PREFIXES[unit] if value >= p[0]), PREFIXES[unit][-1])
    return f"{_three_digits(value / size)} {name}" if value else "0"


def _three_digits(number: float) -> str:
    return f"{number:.{0 if number >= 100 else 1 if number >= 10 else 2}f}"


@dataclass(frozen=True)
class Comparison:
    """Two sides' samples, one for each turn. Where there is no peer, it has none."""

    work: str
    unit: Unit
    peer: str
    peer_samples: Samples
    ours: str
    our_samples: Samples
    # Our times with pmaccel.always_flush.
    flushing: Samples = ()

    def _divide(self, peer: float, ours: float) -> float:
        return peer / ours if self.unit == "seconds" else ours / peer

    @property
    def ratio(self) -> float | None:
        """Of the medians. For a time, how many times as fast; for bytes, our share of theirs."""
        if not self.peer_samples or min(self.peer_samples) <= 0:
            return None
        return self._divide(median(self.peer_samples), median(self.our_samples))

    @property
    def ratio_range(self) -> tuple[float, float]:
        """Within one round; or over all pairs of turns, if one side had fewer."""
        sides = (self.peer_samples, self.our_samples)
        pairs = zip(*sides, strict=True) if len(sides[0]) == len(sides[1]) else product(*sides)
        ratios = [self._divide(peer, ours) for peer, ours in pairs]
        return min(ratios), max(ratios)

    def amount_text(self, samples: Samples) -> str:
        return format_amount(median(samples), self.unit) if samples else ""

    def ratio_text(self) -> str:
        if self.ratio is None:
            return ""
        if self.unit == "bytes":
            return f"{self.ratio:.0%}"
        low, high = map(_three_digits, self.ratio_range)
        return f"{_three_digits(self.ratio)}x" + f" ({low} to {high})" * (low != high)

    def flushing_text(self) -> str:
        if not self.flushing or not self.peer_samples:
            return self.amount_text(self.flushing)
        ratio = median(self.peer_samples) / median(self.flushing)
        return f"{_three_digits(ratio)}x"


@dataclass(frozen=True)
class SideCosts:
    """What a write cost one side besides time."""

    work: str
    side: str
    bytes: dict[str, float]


@dataclass
class Results:
    machine: str = ""
    comparisons: list[Comparison] = field(default_factory=list)
    costs: list[SideCosts] = field(default_factory=list)
    # Findings that are no pair of samples, by what was measured.
    facts: dict[str, str] = field(default_factory=dict)
    # Messages, by the measure that failed.
    failures: dict[str, str] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """A line for each row, so that a change of the file can be read."""
        parts = []
        for name, value in asdict(self).items():
            if isinstance(value, list) and value:
                text = "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n]"
            else:
                text = json.dumps(value, indent=2)
            parts.append(f'"{name}": {text}')
        path.write_text("{\n" + ",\n".join(parts) + "\n}\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        data = json.loads(path.read_text())
        data["comparisons"] = [Comparison(**row) for row in data["comparisons"]]
        data["costs"] = [SideCosts(**row) for row in data["costs"]]
        return cls(**data)
