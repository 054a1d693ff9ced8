"""SQLsmith's random statements, on tables with every kind of index and with CBT Aggregate forced.

SQLsmith only writes the statements. The test runs them itself, so that it can vary the planner's
settings, count the nodes that ran, and try a statement again without pmaccel's plans.
"""

import itertools
import re
import shutil
import time
from collections import Counter
from pathlib import Path

import psycopg
import pytest
from seeds import seeded_random

from harness.build import REPOSITORY
from harness.process import run

pytestmark = pytest.mark.skipif(not shutil.which("sqlsmith"), reason="needs sqlsmith")

SCHEMA = Path(__file__).with_name("sqlsmith")
STATEMENTS_IN_A_ROUND = 1000
SOAK_SECONDS = 3600
NODE = "CBT Aggregate"
METHODS = {"b3tree", "cceh", "buckethash", "fbrtree", "sstree", "wbtree"}
# A scan that ran, with a condition or an ordering. The plans are read as text, because PostgreSQL
# writes invalid JSON for a MERGE into a partitioned table.
INDEX_SEARCH = re.compile(
    r"Index.* (?:using|on) (\w+_idx\d*) .*\(actual.*\n(?: +Output: .*\n)? +(?:Index Cond|Order By):"
)
# SQLsmith calls any function. As a superuser it would write files and signal other processes.
ROLE = "smith"
ROLE_SETUP = f"""
    GRANT CREATE ON SCHEMA public TO {ROLE};
    REVOKE EXECUTE ON FUNCTION pg_terminate_backend, pg_cancel_backend FROM PUBLIC"""
SERVER_SETTINGS = {
    "jit": False,
    "enable_seqscan": False,
    "pmaccel.cbt": "force",
    "pmaccel.clean_after": "1s",
    "log_min_error_statement": "panic",
    "min_parallel_table_scan_size": 0,
    "min_parallel_index_scan_size": 0,
    "parallel_tuple_cost": 0,
}
# Each statement draws one value of each. Starting parallel workers is slow, so that is rare.
VARIED_SETTINGS = {
    "enable_indexscan": ["on", "on", "off"],
    "enable_bitmapscan": ["on", "on", "off"],
    "enable_hashjoin": ["off", "off", "on"],
    "enable_mergejoin": ["off", "on"],
    "enable_material": ["off", "on"],
    "enable_sort": ["off", "on"],
    "enable_partitionwise_aggregate": ["off", "on"],
    "parallel_setup_cost": [*["1e12"] * 19, "0"],
    "work_mem": ["64kB", "4MB"],
    "pmaccel.knn_traversal": ["nearest_first", "psb"],
    # Ends the joins without a condition, and tries a cancel at whatever point they have reached.
    "statement_timeout": ["300ms"],
}
WITHOUT_OUR_PLANS = {
    "enable_seqscan": "on",
    "enable_indexscan": "off",
    "enable_bitmapscan": "off",
    "pmaccel.cbt": "off",
}


def create_database(cluster, name, *scripts):
    cluster.create_database(name)
    with cluster.connect(name) as db:
        db.execute(f"CREATE EXTENSION pmaccel_cube CASCADE; {ROLE_SETUP}")
    db = cluster.connect(name, user=ROLE)
    db.execute((SCHEMA / "tables.sql").read_text())
    db.execute("CALL refill(2, 0)")
    for script in scripts:
        db.execute((SCHEMA / script).read_text())
    db.execute("CALL refill(2, 1); ANALYZE")
    return db


def write_statements(cluster, seed):
    target = f"--target={cluster.conninfo('vocabulary', user=ROLE)}"
    options = ["--dry-run", "--exclude-catalog", f"--max-queries={STATEMENTS_IN_A_ROUND}"]
    output = run(["sqlsmith", target, f"--seed={seed}", *options], env=cluster.environment()).stdout
    return output.split(";\n")[:-1]


def execute(db, statement, settings):
    """Returns the plan that ran, or the server's error. The statement's changes are undone."""
    setting = "".join(f"SET LOCAL {name} = '{value}';" for name, value in settings.items())
    explain = "EXPLAIN (ANALYZE, VERBOSE, COSTS OFF, TIMING OFF)"
    try:
        db.execute(f"BEGIN; {setting}")
        plan = "\n".join(line for (line,) in db.execute(f"{explain} {statement}"))
        # The timeout applies to this too.
        db.execute("ROLLBACK")
        return plan
    except psycopg.Error as error:
        assert not db.broken, f"{error}\nthe connection was lost in:\n{setting}\n{statement}"
        db.execute("ROLLBACK")
        return error


def is_internal(outcome):
    """Class XX holds the errors that cannot happen, and those of corrupted data."""
    return isinstance(outcome, psycopg.Error) and (outcome.sqlstate or "").startswith("XX")


def is_raised_by_us(error):
    """Some of our files share their names with PostgreSQL's, so the function must match too."""
    definition = re.compile(rf"^{error.diag.source_function}\(", re.MULTILINE)
    files = (REPOSITORY / "src").rglob(Path(error.diag.source_file).name)
    return any(definition.search(file.read_text()) for file in files)


class Trial:
    """Two databases with the same rows. In "stock" there is neither an index nor our node."""

    def __init__(self, cluster):
        with cluster.connect() as db:
            db.execute(f"CREATE ROLE {ROLE} LOGIN")
        self.db = create_database(cluster, "ours", "indexes.sql")
        self.stock = create_database(cluster, "stock")
        self.stock.execute("SET pmaccel.cbt = off; SET enable_seqscan = on")
        create_database(cluster, "vocabulary").close()
        with cluster.connect("vocabulary") as db:
            db.execute((SCHEMA / "vocabulary.sql").read_text())
        self.methods = dict(self.db.execute("SELECT index::text, method FROM pmaccel_indexes"))
        self.outcomes = Counter()
        self.uses = Counter()
        self.faults = []

    def try_statement(self, statement, settings):
        outcome = execute(self.db, statement, settings)
        if not isinstance(outcome, psycopg.Error):
            self.outcomes["completed"] += 1
            self.uses.update(self._parts_used(outcome))
            return
        self.outcomes["cancelled" if outcome.sqlstate == "57014" else "refused"] += 1
        if is_internal(outcome) and self._is_our_fault(outcome, statement, settings):
            place = f"{outcome.diag.source_function}, {outcome.diag.source_file}"
            self.faults.append(f"{outcome} ({place})\n{settings}\n{statement}")
            print(self.faults[-1], flush=True)

    def _parts_used(self, plan):
        indexes = set(INDEX_SEARCH.findall(plan)) & set(self.methods)
        methods = {self.methods[index] for index in indexes}
        return indexes | methods | ({NODE} if f"({NODE}) (actual" in plan else set())

    def _is_our_fault(self, error, statement, settings):
        """PostgreSQL raises internal errors too: of its own accord, or over a bad plan of ours."""
        if is_raised_by_us(error):
            return True
        db, settings = self.stock, settings | {"statement_timeout": "10s"}
        if f"pg_catalog.{error.diag.source_function}(" in statement:
            # The stock database has other rows, and so may never reach this call.
            db, settings = self.db, settings | WITHOUT_OUR_PLANS
        return not is_internal(execute(db, statement, settings))

    def verify_and_change(self, remainder):
        self.db.execute("SELECT pmaccel_check(index) FROM pmaccel_indexes")
        for db in (self.db, self.stock):
            db.execute(f"CALL refill(5, {remainder})")
            db.execute("VACUUM")


def test_random_statements_neither_crash_nor_meet_an_internal_error(make_cluster, soak):
    chance = seeded_random()
    cluster = make_cluster(SERVER_SETTINGS).start()
    trial = Trial(cluster)
    deadline = time.monotonic() + (SOAK_SECONDS if soak else 0)
    for number in itertools.count():
        for statement in write_statements(cluster, chance.getrandbits(31)):
            settings = {name: chance.choice(values) for name, values in VARIED_SETTINGS.items()}
            trial.try_statement(statement, settings)
        trial.verify_and_change(number % 5)
        print(f"statements: {dict(trial.outcomes)}", flush=True)
        if time.monotonic() > deadline:
            break
    print(f"statements that used each part: {dict(trial.uses.most_common())}")
    assert trial.faults == []
    assert "is damaged" not in cluster.log()
    assert {NODE, *METHODS, *(trial.methods if soak else [])} <= set(trial.uses)
