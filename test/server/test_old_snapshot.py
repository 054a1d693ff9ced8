"""old_snapshot_threshold, which lets VACUUM remove rows that a long transaction can still see."""

import time
from types import SimpleNamespace

import psycopg
import pytest
from scans import steer
from subjects import METHODS, Table, scalar

from harness import wait_until
from harness.build import Server
from harness.plans import require_index

pytestmark = pytest.mark.skipif(Server().major >= 17, reason="PostgreSQL 17 dropped the setting")

TOO_OLD = "snapshot too old"
VICTIM = 7
CONDITIONS = {"fbrtree": "k ~= {key}", "sstree": "k <-> {key} < 0.001"}
# What happens to each table after the snapshot is taken.
FATES = {
    "vacuumed": "VACUUM (INDEX_CLEANUP on) {table}",
    "pruned": "VACUUM (INDEX_CLEANUP off) {table}",
    "untouched": None,
}
# Each row has a page to itself.
CIRCLES = """
    CREATE TABLE circles (n int, k circle, padding char(1500) DEFAULT '') WITH (fillfactor = 10);
    INSERT INTO circles SELECT n, circle(point(n * 9, 0), 1) FROM generate_series(1, 3) n;
    CREATE INDEX circles_k ON circles USING fbrtree (k)"""


def lookups(table):
    """Each way to find the row, as the plan node that it needs and a query that gives one row."""
    method = table.subject.method
    condition = CONDITIONS.get(method, "k = {key}").format(key=table.value(VICTIM))
    yield "Index Scan", f"SELECT n FROM {table.name} WHERE {condition}"
    yield "Bitmap Index Scan", f"SELECT n FROM {table.name} WHERE {condition}"
    if method != "sstree":
        yield "Index Only Scan", f"SELECT k FROM {table.name} WHERE {condition}"
    if method in CONDITIONS:
        yield (
            "Index Scan",
            f"SELECT n FROM {table.name} ORDER BY k <-> {table.value(VICTIM)} LIMIT 1",
        )
    if method == "sstree":
        yield None, f"SELECT * FROM pmaccel_knn('{table.index}', {table.value(VICTIM)}, 1)"


def outcome(db, table, node_type, query):
    try:
        with db.transaction():
            if node_type is not None:
                steer(db, node_type)
                require_index(db, query, table.index, node_type)
            return db.execute(query).fetchall()
    except psycopg.Error as error:
        return error.diag.message_primary


class Scene:
    """A table for each method and fate, and a reader that has looked the row up in each."""

    def __init__(self, cluster, deleted_first):
        cluster.create_database("old")
        self.db = cluster.connect("old")
        self.tables = {
            Table(subject, f"{fate}_{subject.method}").create(self.db, 40): fate
            for subject in METHODS
            for fate in FATES
        }
        self.db.execute("CREATE TABLE clock AS SELECT 0 AS ticks")
        self.db.execute(CIRCLES)
        self.db.execute("VACUUM")
        self.db.execute("DELETE FROM circles WHERE n = 1")
        self.change(f"DELETE FROM {{table}} WHERE n = {deleted_first}")
        self.reader = cluster.connect("old")
        self.reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        self.first = self.look()
        assert {len(rows) for rows in self.first.values()} == {1}

    def change(self, statement=None):
        for table, fate in self.tables.items():
            if fate != "untouched":
                table.run(self.db, statement or FATES[fate])

    def look(self):
        return {
            (self.tables[table], *lookup): outcome(self.reader, table, *lookup)
            for table in self.tables
            for lookup in lookups(table)
        }

    def await_expiry(self):
        """Until a sequential scan of a changed table fails."""

        def has_expired():
            self.db.execute("UPDATE clock SET ticks = ticks + 1")
            self.db.execute("VACUUM clock")
            time.sleep(0.2)
            return outcome(self.reader, None, None, "TABLE clock") == TOO_OLD

        wait_until(has_expired, "the snapshot to expire", timeout=280)

    def expect_errors_where_rows_were_removed(self):
        expected = {
            key: rows if key[0] == "untouched" else TOO_OLD for key, rows in self.first.items()
        }
        assert self.look() == expected


def test_an_expired_snapshot_fails_where_vacuum_has_been(make_cluster):
    """A threshold of zero expires snapshots after five seconds, but removes no row early."""
    settings = {"old_snapshot_threshold": 0, "autovacuum": False}
    scene = Scene(make_cluster(settings).start(), deleted_first=VICTIM + 1)
    scene.await_expiry()
    scene.change()
    scene.expect_errors_where_rows_were_removed()

    # fbrtree fetches the nearest circles itself, and the executor never sees the pruned one.
    nearest = "SELECT n FROM circles ORDER BY k <-> point '(0,0)' LIMIT 1"
    circles = SimpleNamespace(index="circles_k")
    scene.db.execute("VACUUM (INDEX_CLEANUP off) circles")
    assert outcome(scene.reader, circles, "Index Scan", nearest) == TOO_OLD


@pytest.mark.soak
def test_a_row_that_is_removed_early_is_never_just_missing(make_cluster):
    settings = {"old_snapshot_threshold": "1min", "autovacuum": False}
    scene = Scene(make_cluster(settings).start(), deleted_first=VICTIM + 1)
    scene.change(f"DELETE FROM {{table}} WHERE n = {VICTIM}")
    scene.await_expiry()
    scene.db.execute("CREATE EXTENSION pageinspect")
    victim = (
        f"SELECT lp_len FROM heap_page_items(get_raw_page('pruned_cceh', 0)) WHERE lp = {VICTIM}"
    )

    def is_removed():
        scene.change()
        time.sleep(1)
        return scalar(scene.db, victim) == 0

    wait_until(is_removed, "VACUUM to remove the row", timeout=280)
    scene.change()
    scene.expect_errors_where_rows_were_removed()
