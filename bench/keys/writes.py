"""Workload K's builds and bulk inserts."""

from dataclasses import replace
from functools import partial

from bench.cost import PARALLEL_ROUNDS, Cost, measure_write, time_parallel_build
from bench.keys.data import Keys, play
from bench.keys.sides import Side, sides_of
from bench.method import take_turns
from bench.report import Report, Series

# At the default size, 50 million rows.
SCALING_FACTOR = 10
BUILD_WORKERS = 2


def _write(keys: Keys, side: Side, statement: str, rows_after: int) -> Cost:
    cost = measure_write(keys.cluster, statement, side.index, always_flush=side.always_flush)
    keys.verify(side, rows_after)
    return cost


def build(keys: Keys, side: Side) -> Cost:
    keys.without_index(side)
    return _write(keys, side, side.create_index, keys.rows)


def insert(keys: Keys, side: Side) -> Cost:
    keys.with_fresh_index(side)
    return _write(keys, side, keys.insert_statement(side), keys.rows + keys.more_rows)


def parallel_build(keys: Keys, report: Report, rounds: int | None) -> None:
    def turn(side: Side) -> float:
        keys.without_index(side)
        seconds = time_parallel_build(keys.cluster, side.create_index, BUILD_WORKERS)
        keys.verify(side, keys.rows)
        return seconds

    work = f"build, {BUILD_WORKERS} workers"
    play(report, work, keys.matches("parallel-build"), turn, rounds or PARALLEL_ROUNDS)


def _builds_on(keys: Keys, rows: int, rounds: int) -> dict[Side, list[Cost]]:
    sized = Keys(keys.cluster, keys.variant, keys.methods, rows, keys.seed)

    def turn(side: Side) -> Cost:
        cost = build(sized, side)
        sized.without_index(side)
        return cost

    sides = sides_of(keys.matches("scaling"))
    try:
        return take_turns({s: partial(turn, replace(s, shares_table=True)) for s in sides}, rounds)
    finally:
        sized.drop()


def scaling(keys: Keys, report: Report, rounds: int | None) -> None:
    """Time and size are given per row, so that growth in proportion shows as equal figures."""
    keys.drop()
    sizes = (keys.rows, keys.rows * SCALING_FACTOR)
    costs = {rows: _builds_on(keys, rows, rounds or 1) for rows in sizes}

    def per_row(side: Side, field: str) -> list[Series]:
        return [
            (f"{rows:,} rows", [getattr(cost, field) / rows for cost in costs[rows][side]])
            for rows in sizes
        ]

    for side in sides_of(keys.matches("scaling")):
        smaller, larger = per_row(side, "seconds")
        report.times(f"{side.name} build, per row", smaller, larger)
        report.sizes(f"{side.name} size, per row", *per_row(side, "index_bytes"))
