"""Workload K's joins with a free planner, beside the fastest of all the plans that could be had."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from bench.group_plans import open_session
from bench.keys.data import Keys
from bench.keys.sides import Side, usual_peer
from bench.method import Agreement, take_turns
from bench.report import Report, Series
from harness import Connection
from harness.plans import plan_text

ROUNDS = 7
SWEEP_ROUNDS = 3
# Of the table's rows. At the default size: from 10 outer rows to 5,000,000.
SWEEP_SHARES = (2e-6, 2e-5, 2e-4, 2e-3, 0.02, 0.2, 1)
# A turn repeats a short join until it has had about so many outer rows, or so many runs.
ROWS_PER_TURN = 20_000
MOST_RUNS_PER_TURN = 50
# By the first of these that a plan has.
PLAN_NAMES = {
    "Batched Index Join": "batched join",
    "Hash Join": "hash join",
    "Merge Join": "merge join",
    "Nested Loop": "nested loop",
}


def _only(kind: str, *off: str) -> dict[str, str]:
    others = [other for other in ("hashjoin", "mergejoin", "nestloop") if other != kind]
    return {"pmaccel.batch_join": "off"} | {f"enable_{name}": "off" for name in (*others, *off)}


FREE: dict[str, str] = {}
STOCK_PLANS = (FREE, _only("nestloop", "bitmapscan"), _only("hashjoin"), _only("mergejoin"))
ALL_PLANS = (*STOCK_PLANS, {"pmaccel.batch_join": "force"})


@dataclass(frozen=True)
class Plan:
    name: str
    session: Connection
    query: str


@contextlib.contextmanager
def _distinct_plans(
    keys: Keys, side: Side, query: str, choices: Iterable[dict[str, str]]
) -> Iterator[list[Plan]]:
    """The first is that of the first settings."""
    with contextlib.ExitStack() as stack:
        plans: dict[str, Plan] = {}
        for settings in choices:
            session = stack.enter_context(open_session(keys.cluster, settings))
            text = plan_text(session, query)
            kind = next(name for node, name in PLAN_NAMES.items() if node in text)
            plans.setdefault(text, Plan(f"{side.name}, {kind}", session, query))
        yield list(plans.values())


class Race:
    """Times plans of one join, which must all give the same answer."""

    def __init__(self, outer_rows: int) -> None:
        self._agreement = Agreement()
        self._runs = min(max(ROWS_PER_TURN // outer_rows, 1), MOST_RUNS_PER_TURN)

    def _once(self, plan: Plan) -> float:
        return self._agreement.time(plan.session, plan.query, plan.name)

    def _turn(self, plan: Plan) -> float:
        return sum(self._once(plan) for _ in range(self._runs)) / self._runs

    def fastest(self, plans: list[Plan]) -> Plan:
        """Those that come near the best in a first run, which also warms them, get a turn more."""
        first = [self._once(plan) for plan in plans]
        near = [plan for plan, time in zip(plans, first, strict=True) if time < 3 * min(first)]
        return min(near, key=self._turn) if len(near) > 1 else near[0]

    def play(self, peer: Plan, ours: Plan, rounds: int, divisor: int = 1) -> tuple[Series, Series]:
        self._once(ours)
        turns = {role: partial(self._turn, plan) for role, plan in enumerate((peer, ours))}
        samples = take_turns(turns, rounds)
        peer_times, our_times = ([time / divisor for time in side] for side in samples.values())
        return (peer.name, peer_times), (ours.name, our_times)


def free_join(keys: Keys, report: Report, rounds: int | None) -> None:
    """A hash index cannot serve an index-only join, so there the peer is always btree."""
    probes = keys.probe_table()
    for work, aggregate in (("join", "sum(v)"), ("index-only join", "count(*)")):
        for method in keys.methods:
            ours = Side("ours", method)
            peer = Side("peer", usual_peer(method) if work == "join" else "btree")
            keys.with_fresh_index(peer, ours)
            race = Race(keys.probes)
            with (
                _distinct_plans(keys, peer, peer.join(aggregate, probes), STOCK_PLANS) as stock,
                _distinct_plans(keys, ours, ours.join(aggregate, probes), [FREE]) as [chosen],
            ):
                series = race.play(race.fastest(stock), chosen, rounds or ROUNDS, keys.probes)
            report.times(f"free {work}, per key", *series)


def sweep(keys: Keys, report: Report, rounds: int | None) -> None:
    """The peer is the fastest other plan over our own index."""
    ours = Side("ours", keys.methods[0])
    keys.with_fresh_index(ours)
    for rows in dict.fromkeys(max(round(share * keys.rows), 1) for share in SWEEP_SHARES):
        query = ours.join("sum(v)", keys.probe_table(rows))
        race = Race(rows)
        with _distinct_plans(keys, ours, query, ALL_PLANS) as [chosen, *others]:
            series = race.play(race.fastest(others), chosen, rounds or SWEEP_ROUNDS)
        report.times(f"join of {rows:,} outer rows", *series)
