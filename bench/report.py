"""Collects the results of a run, and prints each as it comes."""

import contextlib
import textwrap
from collections.abc import Iterator

import psycopg

from bench.results import Comparison, Results, Samples, SideCosts, format_amount
from harness import Cluster, HarnessError

# A side's name, and its samples.
Series = tuple[str, Samples]
NO_PEER: Series = ("", ())


def _rounded(samples: Samples) -> list[float]:
    return [float(f"{sample:.5g}") for sample in samples]


class Report:
    def __init__(self, cluster: Cluster, results: Results) -> None:
        self._cluster = cluster
        self.results = results

    def heading(self, title: str) -> None:
        print(f"\n{title}", flush=True)

    def times(self, work: str, peer: Series, ours: Series, flushing: Samples = ()) -> None:
        sides = (peer[0], _rounded(peer[1]), ours[0], _rounded(ours[1]))
        self._add(Comparison(work, "seconds", *sides, _rounded(flushing)))

    def sizes(self, work: str, peer: Series, ours: Series) -> None:
        self._add(Comparison(work, "bytes", *peer, *ours))

    def _add(self, row: Comparison) -> None:
        self.results.comparisons.append(row)
        peer = f"{row.peer} {row.amount_text(row.peer_samples)}"
        ours = f"{row.ours} {row.amount_text(row.our_samples)}"
        flushing = f"; always_flush {row.flushing_text()}" if row.flushing else ""
        print(f"  {row.work:<34} {peer:>22} {ours:>22}   {row.ratio_text()}{flushing}", flush=True)

    def costs(self, costs: SideCosts) -> None:
        self.results.costs.append(costs)
        parts = (f"{name} {format_amount(count, 'bytes')}" for name, count in costs.bytes.items())
        print(f"    {costs.side}: {', '.join(parts)}", flush=True)

    def fact(self, what: str, finding: str) -> None:
        self.results.facts[what] = finding
        print(f"  {what}: {finding}", flush=True)

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """A wrong answer, a wrong plan or an error spoils one measure; the others still run."""
        try:
            yield
        except (HarnessError, psycopg.Error) as error:
            self.results.failures.setdefault(name, str(error))
            print(f"  {name}: FAILED\n{textwrap.indent(str(error), ' ' * 4)}", flush=True)
            # The error may have been a crash.
            self._cluster.wait_until_ready()
