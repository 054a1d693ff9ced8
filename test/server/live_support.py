"""Making live views, and holding them against their queries."""

from dataclasses import dataclass

from subjects import scalar

from harness import wait_until
from harness.plans import walk

REASON = "Ran Query Because"
TOTALS = "SELECT k, count(*), sum(v), min(v), max(v) FROM t GROUP BY k"
ROWS = "SELECT i % 7, i FROM generate_series({}, {}) i".format


def stop_folder(db):
    """Only pmaccel_fold_live_view() then folds in this database."""
    db.execute(f'ALTER DATABASE "{db.info.dbname}" SET pmaccel.fold_interval = 0')


def live_nodes(db, query, parameters=None):
    plan = scalar(db, f"EXPLAIN (ANALYZE, FORMAT JSON) {query}", parameters)[0]["Plan"]
    return [node for node in walk(plan) if node.get("Custom Plan Provider") == "Live View"]


def live_node(db, query, parameters=None):
    [node] = live_nodes(db, query, parameters)
    return node


def both_answers(db, first, second):
    """In one statement, and so one snapshot. Rows are text, so 1.0 is not 1.00."""
    rows = 'ARRAY(SELECT r::text COLLATE "C" FROM ({}) r ORDER BY 1)'.format
    return db.execute(f"SELECT {rows(first)}, {rows(second)}").fetchone()


@dataclass(frozen=True)
class View:
    name: str
    query: str

    def create(self, db):
        db.execute("SELECT pmaccel_create_live_view(%s, %s)", [self.name, self.query])
        return self

    def fold(self, db):
        db.execute("SELECT pmaccel_fold_live_view(%s)", [self.name])

    def compare(self, db, where="true"):
        ours, expected = both_answers(
            db,
            f"SELECT * FROM {self.name} WHERE {where}",
            f"SELECT * FROM ({self.query}) q WHERE {where}",
        )
        assert ours == expected
        return ours

    def reason(self, db):
        """Why a read runs the query, or None if it uses the states."""
        return live_node(db, f"TABLE {self.name}").get(REASON)

    def verify(self, db, where="true"):
        """The states give the query's answer."""
        assert self.reason(db) is None
        return self.compare(db, where)

    def verify_stale(self, db, reason=""):
        assert reason in (self.reason(db) or "") and self.reason(db)
        return self.compare(db)

    def status(self, db, column):
        query = f"SELECT {column} FROM pmaccel_live_views WHERE view = %s::regclass"
        return scalar(db, query, [self.name])

    def await_folded(self, db):
        condition = "state = 'live' AND unfolded_states = 0"
        wait_until(lambda: self.status(db, condition), f"a fold of {self.name}")


def create_totals(db, *, partitioned=False):
    """The table t (k, v) with 100 rows. Its partitions are low and high, whose columns differ."""
    if partitioned:
        db.execute("""
            CREATE TABLE t (k int, v int, note text) PARTITION BY RANGE (v);
            CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (50);
            CREATE TABLE high (gone int, note text, v int, k int);
            ALTER TABLE high DROP gone;
            ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (50) TO (1000)""")
    else:
        db.execute("CREATE TABLE t (k int, v int, note text)")
    db.execute(f"INSERT INTO t {ROWS(1, 100)}")
    return View("totals", TOTALS).create(db)


def catalog_size(db):
    catalogs = ("pg_class", "pg_trigger", "pg_rewrite", "pg_type", "pg_depend")
    return [scalar(db, f"SELECT count(*) FROM {catalog}") for catalog in catalogs]
