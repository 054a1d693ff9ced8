"""Workload S's builds and inserts."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from bench.cost import (
    Cost,
    measure_write,
    report_gain_from_a_worker,
    time_parallel_build,
    write_everything_out,
)
from bench.method import Agreement, connect, take_turns, timed
from bench.places.data import FLUSHING, OURS, Places, Side
from bench.places.reads import answer
from bench.report import Report

ROUNDS = 3
WRITERS = (2, 8)


def _write(places: Places, agreement: Agreement, side: Side, statement: str) -> Cost:
    """Every side must be left with an index that answers as the first one's did."""
    cost = measure_write(places.cluster, statement, side.index, always_flush=side.always_flush)
    agreement.check(answer(places, side), side.index)
    return cost


def build(places: Places, agreement: Agreement, side: Side) -> Cost:
    places.without_index(side)
    cost = _write(places, agreement, side, side.create_index)
    places.mark_fresh(side)
    return cost


def parallel_build(places: Places, report: Report, _rounds: int | None) -> None:
    agreement = Agreement()

    def turn(workers: int) -> float:
        places.without_index(OURS)
        seconds = time_parallel_build(places.cluster, OURS.create_index, workers)
        places.mark_fresh(OURS)
        agreement.check(answer(places, OURS), OURS.index)
        return seconds

    report_gain_from_a_worker(report, "fbrtree build", turn)


def insert(places: Places, agreement: Agreement, side: Side) -> Cost:
    places.with_fresh_index(side)
    [statement] = places.insert_statements(side, 1)
    return _write(places, agreement, side, statement)


def _insert_together(places: Places, writers: int, agreement: Agreement, side: Side) -> float:
    places.with_fresh_index(side)
    statements = places.insert_statements(side, writers)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(writers) as threads:
        connections = [
            stack.enter_context(connect(places.cluster, always_flush=side.always_flush))
            for _ in statements
        ]
        write_everything_out(places.cluster, connections[0])
        seconds, _ = timed(
            lambda: list(threads.map(lambda c, sql: c.execute(sql), connections, statements))
        )
    agreement.check(answer(places, side), side.index)
    return seconds


def writers(places: Places, report: Report, rounds: int | None) -> None:
    agreement = Agreement()
    for plain in (OURS, FLUSHING):
        sides = {"futures off": plain, "futures on": replace(plain, futures=True)}
        for count in WRITERS:
            turn = partial(_insert_together, places, count, agreement)
            turns = {name: partial(turn, side) for name, side in sides.items()}
            off, on = take_turns(turns, rounds or ROUNDS).items()
            report.times(f"{count} writers" + ", always_flush" * plain.always_flush, off, on)
