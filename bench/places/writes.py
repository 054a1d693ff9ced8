"""Workload S's builds and inserts."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from bench.cost import Cost, measure_write, report_costs, write_everything_out
from bench.method import Rows, connect, require_equal, take_turns, timed
from bench.places.data import OURS, PEERS, Places, Side
from bench.places.reads import answer
from bench.report import Report

ROUNDS = 3
WRITERS = (2, 8)
FLUSHING = replace(OURS, always_flush=True)


def _verify(places: Places, side: Side, answers: list[Rows]) -> None:
    """Every side of a measure must be left with an index that answers as the first one's did."""
    answers.append(answer(places, side))
    require_equal(answers[-1], answers[0], side.index)


def _build(places: Places, side: Side) -> Cost:
    places.without_index(side)
    places.mark_fresh(side)
    return measure_write(
        places.cluster, side.create_index, side.index, always_flush=side.always_flush
    )


def _insert(places: Places, side: Side) -> Cost:
    places.with_fresh_index(side)
    [statement] = places.insert_statements(side, 1)
    return measure_write(places.cluster, statement, side.index, always_flush=side.always_flush)


def _against_peers(
    name: str,
    write: Callable[[Places, Side], Cost],
    places: Places,
    report: Report,
    rounds: int | None,
) -> None:
    answers: list[Rows] = []

    def turn(side: Side) -> Cost:
        cost = write(places, side)
        _verify(places, side, answers)
        return cost

    turns = {repr(side): partial(turn, side) for side in (*PEERS.values(), FLUSHING, OURS)}
    *peers, flushing, ours = take_turns(turns, rounds or ROUNDS).values()
    for peer_name, peer in zip(PEERS, peers, strict=True):
        report_costs(report, f"{name}, against {peer_name}", peer, ours)
        seconds = ([cost.seconds for cost in costs] for costs in (peer, flushing))
        report.times(FLUSHING.label(f"{name}, against {peer_name}"), *seconds)


build = partial(_against_peers, "build", _build)
insert = partial(_against_peers, "insert", _insert)


def _insert_together(places: Places, writers: int, answers: list[Rows], side: Side) -> float:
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
    _verify(places, side, answers)
    return seconds


def writers(places: Places, report: Report, rounds: int | None) -> None:
    answers: list[Rows] = []
    for plain in (OURS, FLUSHING):
        for count in WRITERS:
            turns = {
                repr(side): partial(_insert_together, places, count, answers, side)
                for side in (plain, replace(plain, futures=True))
            }
            samples = take_turns(turns, rounds or ROUNDS).values()
            report.times(plain.label(f"{count} writers: futures on, against off"), *samples)
