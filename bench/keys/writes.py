"""Workload K's builds and bulk inserts."""

from collections.abc import Callable
from functools import partial

from bench.cost import Cost, measure_write, report_costs
from bench.keys.data import Keys, Side
from bench.method import take_turns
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
    turns = {
        side.table: partial(turn, keys, side) for side in (keys.peer, keys.ours, keys.flushing)
    }
    peer, ours, flushing = take_turns(turns, rounds or ROUNDS).values()
    report_costs(report, name, peer, ours)
    seconds = ([cost.seconds for cost in costs] for costs in (peer, flushing))
    report.times(keys.flushing.label(name), *seconds)


build = partial(_compare, "build", _build)
insert = partial(_compare, "insert", _insert)


def scaling(keys: Keys, report: Report, rounds: int | None) -> None:
    """Time and size are given per row, so that growth in proportion shows as equal figures."""
    keys.drop()
    for factor in SCALING_FACTORS:
        larger = Keys(keys.cluster, keys.variant, keys.ours.method, keys.rows * factor, keys.seed)
        turns = {side.table: partial(_build, larger, side) for side in (keys.peer, keys.ours)}
        try:
            sides = take_turns(turns, rounds or 1).values()
        finally:
            larger.drop()
        seconds = ([cost.seconds / larger.rows for cost in costs] for costs in sides)
        report.times(f"build of {larger.rows:,} rows, per row", *seconds)
        sizes = ([cost.index_bytes / larger.rows for cost in costs] for costs in sides)
        report.sizes("  index size, per row", *sizes)
