"""SQLsmith's random statements, on every kind of index and on live views, with our nodes forced.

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
from servers import offers_extension

from harness.build import REPOSITORY
from harness.process import run

pytestmark = pytest.mark.skipif(not shutil.which("sqlsmith"), reason="needs sqlsmith")

SCHEMA = Path(__file__).with_name("sqlsmith")
STATEMENTS_IN_A_ROUND = 1000
SOAK_SECONDS = 3600
NODES = {"CBT Aggregate", "Batched Index Join", "Nearest Search", "Live View"}
METHODS = {"b3tree", "cceh", "buckethash", "fbrtree", "sstree", "wbtree"}
# A scan that ran, with a condition or an ordering. The plans are read as text, because PostgreSQL
# writes invalid JSON for a MERGE into a partitioned table.
INDEX_SEARCH = re.compile(
    r"Index.* (?:using|on) (\w+_idx\d*) .*\(actual.*\n(?: +Output: .*\n)? +(?:Index Cond|Order By):"
)
WRITE = re.compile(r"\b(Insert|Update|Delete|Merge) on ")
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
    "pmaccel.batch_join": ["force", "auto"],
    "pmaccel.knn_recall": ["1", "0.9"],
    "pmaccel.knn_traversal": ["nearest_first", "psb"],
    # Ends the joins without a condition, and tries a cancel at whatever point they have reached.
    "statement_timeout": ["300ms"],
}
WITHOUT_OUR_PLANS = {
    "enable_seqscan": "on",
    "enable_indexscan": "off",
    "enable_bitmapscan": "off",
    "pmaccel.cbt": "off",
    "pmaccel.batch_join": "off",
}


def refill(db, step, remainder):
    for (name,) in db.execute("SELECT proname FROM pg_proc WHERE proname ~ '^refill'").fetchall():
        db.execute(f"CALL {name}({step}, {remainder})")


def create_template(cluster):
    """With half of the rows. It has PostGIS's types if the server does."""
    scripts = ["tables.sql"]
    cluster.create_database("tables")
    with cluster.connect("tables") as db:
        db.execute(f"CREATE ROLE {ROLE} LOGIN; CREATE EXTENSION pmaccel_cube CASCADE; {ROLE_SETUP}")
        if offers_extension(db, "postgis"):
            db.execute("CREATE EXTENSION pmaccel_postgis CASCADE")
            scripts.append("postgis.sql")
    with cluster.connect("tables", user=ROLE) as db:
        for script in scripts:
            db.execute((SCHEMA / script).read_text())
        refill(db, 2, 0)
    with cluster.connect() as db:
        # No worker may be connected while it is copied.
        db.execute("ALTER DATABASE tables ALLOW_CONNECTIONS false")


def create_database(cluster, name, *scripts):
    with cluster.connect() as db:
        db.execute(f"CREATE DATABASE {name} TEMPLATE tables STRATEGY file_copy")
    db = cluster.connect(name, user=ROLE)
    for script in scripts:
        db.execute((SCHEMA / script).read_text())
    refill(db, 2, 1)
    db.execute("ANALYZE")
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
        if WRITE.search(plan):
            db.execute("CALL check_live_views()")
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
    """Two databases with the same rows. In "stock" there is no index, live view or node of ours."""

    def __init__(self, cluster):
        create_template(cluster)
        self.db = create_database(cluster, "ours", "indexes.sql")
        self.stock = create_database(cluster, "stock")
        self.stock.execute("SET pmaccel.cbt = off; SET enable_seqscan = on")
        create_database(cluster, "vocabulary").close()
        with cluster.connect("vocabulary") as db:
            db.execute((SCHEMA / "vocabulary.sql").read_text())
        # No plan shows the indexes of live views.
        indexes = "SELECT index::text, method FROM pmaccel_indexes WHERE index::text !~ '^live'"
        self.methods = dict(self.db.execute(indexes))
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
        return indexes | methods | {node for node in NODES if f"({node}) (actual" in plan}

    def _is_our_fault(self, error, statement, settings):
        """PostgreSQL raises internal errors too: of its own accord, or over a bad plan of ours."""
        if is_raised_by_us(error):
            return True
        db, settings = self.stock, settings | {"statement_timeout": "10s"}
        if error.diag.source_file == "lwgeom_pg.c":
            return False  # PostGIS reports even a bad argument as an internal error
        if f"pg_catalog.{error.diag.source_function}(" in statement:
            # The stock database has other rows, and so may never reach this call.
            db, settings = self.db, settings | WITHOUT_OUR_PLANS
        return not is_internal(execute(db, statement, settings))

    def verify_and_change(self, remainder):
        self.db.execute("SELECT pmaccel_check(index) FROM pmaccel_indexes")
        for db in (self.db, self.stock):
            refill(db, 5, remainder)
            db.execute("VACUUM")
        self.db.execute("CALL check_live_views()")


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
    places = {index for index in trial.methods if index.startswith("places")}
    assert {*NODES, *METHODS, *(trial.methods if soak else places)} <= set(trial.uses)
