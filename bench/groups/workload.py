"""Workload G's tables, and the race of our plan against the stock ones."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench.group_plans import NODE, OURS, STOCK_PLANS, open_session, require_in_plan
from bench.groups import data
from bench.groups.data import Table
from bench.method import Agreement, take_turns
from bench.report import Report
from harness import Cluster, Connection
from harness.plans import plan_text

WORK_MEMS = ("4MB", "64MB")
# A stock plan that takes this many times another's time in the first round is not the best.
OUTRUN = 1.25


@dataclass(frozen=True)
class Workload:
    cluster: Cluster
    report: Report
    loader: Connection
    rows: int
    seed: int
    rounds: int

    def uniform(self, values: int | None = None) -> Table:
        return data.uniform(self.loader, self.rows, self.seed, values)

    def trigrams(self) -> Table:
        return data.trigrams(self.loader, self.rows)

    def heading(self, name: str, table: Table) -> None:
        self.report.heading(f"{name}: {table.description}")

    def race(
        self, name: str, table: Table, settings: Mapping[str, str], expected_in_plan: str = ""
    ) -> None:
        """Times our plan and each stock one, and reports ours beside the best."""
        agreement = Agreement()
        with contextlib.ExitStack() as stack:
            sessions = {
                side: stack.enter_context(open_session(self.cluster, settings, plan))
                for side, plan in {**STOCK_PLANS, "ours": OURS}.items()
            }
            require_in_plan(sessions["ours"], table.query, expected_in_plan)
            ours = "CBT" if NODE in plan_text(sessions["ours"], table.query) else "a stock plan"
            for session in sessions.values():
                session.execute(f"SELECT FROM {table.name} LIMIT 1")
            self.loader.execute(f"SELECT count(*) FROM {table.name}")
            turns = {
                side: partial(agreement.time, session, table.query, side)
                for side, session in sessions.items()
            }
            times = take_turns(turns, 1)
            limit = OUTRUN * min(times[side][0] for side in STOCK_PLANS)
            rivals = [side for side in STOCK_PLANS if times[side][0] <= limit]
            later = take_turns({side: turns[side] for side in (*rivals, "ours")}, self.rounds - 1)
        times = {side: times[side] + later[side] for side in later}
        best = min(rivals, key=lambda side: median(times[side]))
        work = f"{name}, {settings['work_mem']}"
        self.report.times(work, (best, times[best]), (ours, times["ours"]))

    def race_at_each_work_mem(self, name: str, table: Table, expected_in_plan: str = "") -> None:
        self.heading(name, table)
        for work_mem in WORK_MEMS:
            self.race(name, table, {"work_mem": work_mem}, expected_in_plan)
