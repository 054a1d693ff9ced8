"""What workload A's mix of transactions costs the server."""

import contextlib
import gc
from collections.abc import Mapping
from functools import partial
from statistics import quantiles

from bench.application.servers import Contest, Side
from bench.application.traffic import Clients, Script
from bench.report import Report

ROUNDS = 9
# A turn must be long beside the 10 ms in which the kernel reports CPU time.
TURN_TRANSACTIONS = 8000
LEAST_TURN_TRANSACTIONS = 400
WARMING_TURNS = 2
DEVICE_TURNS = 5
COMPARED_TRANSACTIONS = 1000
# The percentile is taken for each of so many parts of the run, which shows its noise.
PERCENTILE_PARTS = 3


def _percentiles(latencies: list[float]) -> list[float]:
    each = len(latencies) // PERCENTILE_PARTS
    parts = (latencies[part * each : (part + 1) * each] for part in range(PERCENTILE_PARTS))
    return [quantiles(part, n=1000)[-1] for part in parts]


class Mix:
    def __init__(self, contest: Contest, clients: Mapping[Side, Clients]) -> None:
        self._contest = contest
        self._clients = clients
        self._script = Script(contest.data)
        self._turn_length = max(contest.scaled(TURN_TRANSACTIONS), LEAST_TURN_TRANSACTIONS)

    def compare_answers(self, *, is_prepared: bool) -> None:
        turn = self._script.turn(COMPARED_TRANSACTIONS)
        answers = {side: own.answers(turn, is_prepared) for side, own in self._clients.items()}
        for pair in zip(*answers.values(), strict=True):
            self._contest.require_same(dict(zip(answers, pair, strict=True)))

    def warm(self) -> None:
        """A connection chooses between custom and generic plans by its first parameters.

        Both sides get the same ones, or else chance would decide a few percent of the CPU time.
        """
        self.compare_answers(is_prepared=True)
        for _ in range(WARMING_TURNS):
            turn = self._script.turn(self._turn_length)
            for own in self._clients.values():
                own.latencies(turn, is_prepared=True)

    def measure_turns(self, report: Report, name: str, *, is_prepared: bool) -> None:
        """A server's CPU time runs on during the other's turn, so background work counts."""
        contest, sides = self._contest, self._contest.sides
        for side in sides:
            side.write_everything_out()
        wal_before = {side: side.wal_position() for side in sides}
        cpu: dict[Side, list[float]] = {side: [] for side in sides}
        latencies: dict[Side, list[float]] = {side: [] for side in sides}
        clocks = {side: side.cpu_seconds() for side in sides}
        for _ in range(contest.rounds or ROUNDS):
            turn = self._script.turn(self._turn_length)
            for side in sides:
                latencies[side] += self._clients[side].latencies(turn, is_prepared)
            for side in sides:
                before, clocks[side] = clocks[side], side.cpu_seconds()
                cpu[side].append((clocks[side] - before) / len(turn))
        count = len(latencies[sides[0]])
        wal = {side: [(side.wal_position() - wal_before[side]) // count] for side in sides}
        slowest = {side: _percentiles(latencies[side]) for side in sides}
        report.times(f"{name}: server CPU", *contest.series(cpu))
        report.times(f"{name}: 99.9th percentile", *contest.series(slowest))
        report.sizes(f"{name}: WAL", *contest.series(wal))

    def measure_device(self, report: Report) -> None:
        """The device cannot tell the sides apart, so each has one long turn."""
        turns = [self._script.turn(self._turn_length) for _ in range(DEVICE_TURNS)]

        def play(own: Clients) -> None:
            for turn in turns:
                own.latencies(turn, is_prepared=True)

        count = sum(map(len, turns))
        written = {
            side: [total // count for total in side.device_bytes(partial(play, own))]
            for side, own in self._clients.items()
        }
        if all(written.values()):
            report.sizes("mix: bytes to the device", *self._contest.series(written))


def mix(contest: Contest, report: Report) -> None:
    contest.need_tables(will_change=True)
    with contextlib.ExitStack() as stack:
        # A collection would stop all clients, and show in the percentile.
        gc.disable()
        stack.callback(gc.enable)
        clients = {s: stack.enter_context(contextlib.closing(Clients(s))) for s in contest.sides}
        game = Mix(contest, clients)
        game.warm()
        for name, is_prepared in (("mix", True), ("mix, unprepared", False)):
            game.measure_turns(report, name, is_prepared=is_prepared)
            game.compare_answers(is_prepared=is_prepared)
        game.measure_device(report)
    contest.require_same_answer("SELECT count(*) FROM jobs WHERE state = 'queued'")
    for side in contest.sides:
        side.check_indexes()
