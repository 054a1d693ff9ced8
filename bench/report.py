"""The table of results, printed a row at a time."""

import contextlib
import textwrap
from collections.abc import Callable, Iterator, Sequence
from statistics import median

import psycopg

from harness import Cluster, HarnessError

ROW = "  {:<52}{:>11}{:>11}   {}"
TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
BYTE_UNITS = ((1e6, "MB"), (1e3, "kB"), (1.0, "B"))

Samples = Sequence[float]


def _in_units(value: float, units: Sequence[tuple[float, str]]) -> str:
    size, name = next((unit for unit in units if value >= unit[0]), units[-1])
    scaled = value / size
    return f"{scaled:.{0 if scaled >= 100 else 1 if scaled >= 10 else 2}f} {name}"


def format_time(seconds: float) -> str:
    return _in_units(seconds, TIME_UNITS)


def format_bytes(count: float) -> str:
    return _in_units(count, BYTE_UNITS)


def _ratio(above: Samples, below: Samples, meaning: str) -> str:
    """The ratio of the medians, and the least and greatest ratio within one round."""
    if not above or not below or min(below) <= 0:
        return ""
    rounds = [a / b for a, b in zip(above, below, strict=True)]
    low, high = f"{min(rounds):.2f}", f"{max(rounds):.2f}"
    spread = f" ({low} to {high})" if low != high else ""
    return f"{median(above) / median(below):6.2f}x {meaning}{spread}"


class Report:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.failures = 0

    def heading(self, title: str, peer: str, ours: str) -> None:
        print(f"\n{title}\n{ROW.format('', peer, ours, '').rstrip()}", flush=True)

    def times(self, name: str, peer: Samples, ours: Samples) -> None:
        self._row(name, peer, ours, format_time, _ratio(peer, ours, "as fast"))

    def sizes(self, name: str, peer: Samples, ours: Samples) -> None:
        self._row(name, peer, ours, format_bytes, _ratio(ours, peer, "as much"))

    def _row(
        self, name: str, peer: Samples, ours: Samples, show: Callable[[float], str], ratio: str
    ) -> None:
        cells = [show(median(samples)) if samples else "-" for samples in (peer, ours)]
        print(ROW.format(name, *cells, ratio).rstrip(), flush=True)

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """A wrong answer, a wrong plan or an error spoils one measure; the others still run."""
        try:
            yield
        except (HarnessError, psycopg.Error) as error:
            self.failures += 1
            print(f"  {name}: FAILED\n{textwrap.indent(str(error), ' ' * 4)}", flush=True)
            # The error may have been a crash.
            self._cluster.wait_until_ready()
