"""Workload K's builds and bulk inserts."""

from collections.abc import Callable
from functools import partial

from bench.cost import Cost, measure_write, report_costs
from bench.keys.data import Keys, play
from bench.keys.sides import Side, with_flushing
from bench.report import Report

ROUNDS = 3
# At the default size, 5 to 50 million rows.
SCALING_FACTORS = (1, 2, 4, 10)


def _write(keys: Keys, side: Side, statement: str) -> Cost:
    cost = measure_write(keys.cluster, statement, side.index, always_flush=side.always_flush)
    keys.verify(side)
    return cost


def _build(keys: Keys, side: Side) -> Cost:
    keys.without_index(side)
    return _write(keys, side, side.create_index)


def _insert(keys: Keys, side: Side) -> Cost:
    keys.with_fresh_index(side)
    return _write(keys, side, keys.insert_statement(side))


def _compare(
    name: str, turn: Callable[[Keys, Side], Cost], keys: Keys, report: Report, rounds: int | None
) -> None:
    matches = with_flushing(keys.matches(name))
    for match, peer, ours in play(matches, partial(turn, keys), rounds or ROUNDS):
        if match.ours.always_flush:
            seconds = ([cost.seconds for cost in costs] for costs in (peer, ours))
            report.times(match.label(name), *seconds)
        else:
            report_costs(report, match.label(name), peer, ours)


build = partial(_compare, "build", _build)
insert = partial(_compare, "insert", _insert)


def scaling(keys: Keys, report: Report, rounds: int | None) -> None:
    """Time and size are given per row, so that growth in proportion shows as equal figures."""
    keys.drop()
    for factor in SCALING_FACTORS:
        larger = Keys(keys.cluster, keys.variant, keys.methods, keys.rows * factor, keys.seed)
        try:
            results = play(keys.matches("scaling"), partial(_build, larger), rounds or 1)
        finally:
            larger.drop()
        for match, *sides in results:
            seconds = ([cost.seconds / larger.rows for cost in costs] for costs in sides)
            report.times(match.label(f"build of {larger.rows:,} rows, per row"), *seconds)
            sizes = ([cost.index_bytes / larger.rows for cost in costs] for costs in sides)
            report.sizes("  index size, per row", *sizes)
