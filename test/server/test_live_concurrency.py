"""Live views beside concurrent writers, folds and crashes, at each isolation level."""

import contextlib
import random
import threading

import psycopg
import pytest
from live_support import ROWS, TOTALS, View, create_totals, stop_folder
from seeds import choose_seed
from servers import await_waiter, in_background, start_server
from subjects import scalar

from harness import wait_until

LEVELS = ("READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE")
VIEWS = (
    View(
        "by_key",
        """SELECT k, count(*), sum(v), min(v), max(v), avg(x),
        sum(v * 0.5) FILTER (WHERE v > 9) AS s FROM t GROUP BY k""",
    ),
    View("overall", "SELECT count(v), max(v), sum(x) FROM t WHERE k IS DISTINCT FROM 1"),
)
# Waits of writers for each other's rows end in these.
CONFLICTS = (psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected)
CLIENTS = 4
MODULO = "CREATE OR REPLACE FUNCTION f(v int) RETURNS int IMMUTABLE RETURN v % {}".format


class Client:
    """It writes only its own rows, so that a prepared transaction holds nobody up."""

    def __init__(self, cluster, number, seed):
        self.db = cluster.connect()
        self.number = number
        self.random = random.Random(f"{seed} {number}")
        self.transactions = 0

    def key(self):
        return self.random.choice(["NULL::int", *map(str, range(6))])

    def row(self):
        value = self.random.choice(["NULL", *map(str, range(20))])
        x = self.random.choice(["0.5", "-3", "8", "1", "2", "'NaN'", "'Infinity'"])
        return f"({self.number}, {self.key()}, {value}, {x})"

    def write(self):
        own = f"client = {self.number} AND k IS NOT DISTINCT FROM {self.key()}"
        rows = ", ".join(self.row() for _ in range(self.random.randint(1, 3)))
        statements = [
            f"INSERT INTO t VALUES {rows}",
            f"DELETE FROM t WHERE {own}",
            f"DELETE FROM t WHERE client = {self.number} AND v >= {self.random.randrange(20)}",
            f"UPDATE t SET k = {self.key()}, v = 19 - v WHERE {own}",
        ]
        self.db.execute(self.random.choice(statements))

    def check(self):
        VIEWS[0].compare(self.db, self.random.choice(["true", f"k = {self.key()}", "k IS NULL"]))
        VIEWS[1].compare(self.db)

    def transact(self):
        self.db.execute(f"BEGIN ISOLATION LEVEL {self.random.choice(LEVELS)}")
        for _ in range(self.random.randint(1, 3)):
            self.db.execute("SAVEPOINT step")
            self.write()
            if self.random.random() < 0.25:
                self.db.execute("ROLLBACK TO step")
            self.check()
        ending = self.random.choice(["COMMIT", "COMMIT", "COMMIT", "ROLLBACK"])
        if self.random.random() < 0.3:
            self.db.execute(f"PREPARE TRANSACTION 'c{self.number}'")
            self.check()
            ending += f" PREPARED 'c{self.number}'"
        self.db.execute(ending)

    def step(self):
        try:
            self.transact()
        except CONFLICTS:
            self.db.execute("ROLLBACK")
        if self.random.random() < 0.2:
            view, rebuilds = self.random.choice(VIEWS), self.random.random() < 0.2
            self.db.execute("SELECT pmaccel_fold_live_view(%s, %s)", [view.name, rebuilds])
        self.transactions += 1

    def run(self, is_crashing):
        with contextlib.closing(self.db):
            try:
                while True:
                    self.step()
            except psycopg.OperationalError:
                if not is_crashing.is_set():
                    raise


def run_until_a_crash(cluster, seed, transactions):
    is_crashing = threading.Event()
    clients = [Client(cluster, number, seed) for number in range(CLIENTS)]
    runs = [in_background(client.run, is_crashing) for client in clients]
    wait_until(
        lambda: (
            any(run.done() for run in runs)
            or min(client.transactions for client in clients) >= transactions
        ),
        "the clients' transactions",
        timeout=3000,
    )
    is_crashing.set()
    cluster.kill_postmaster()
    for run in runs:
        run.result()


def test_every_snapshot_sees_the_view_equal_its_query(make_cluster, soak):
    seed = choose_seed()
    settings = {"max_prepared_transactions": CLIENTS, "pmaccel.fold_interval": 5}
    cluster, db = start_server(make_cluster, settings)
    db.execute("""
        CREATE TABLE t (client int, k int, v int, x float8) PARTITION BY HASH (k);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)""")
    for view in VIEWS:
        view.create(db)
    for crash in range(20 if soak else 2):
        db.close()
        run_until_a_crash(cluster, f"{seed} {crash}", 500 if soak else 40)
        db = cluster.start().connect()
        for (name,) in db.execute("SELECT gid FROM pg_prepared_xacts").fetchall():
            for view in VIEWS:
                view.fold(db)
                view.verify(db)
            db.execute(f"COMMIT PREPARED '{name}'")
        for view in VIEWS:
            view.verify(db)
    db.execute("DELETE FROM t")
    VIEWS[0].await_folded(db)
    assert VIEWS[0].verify(db) == []
    assert VIEWS[0].status(db, "groups") == 0


@pytest.mark.parametrize("level", LEVELS[:2])
def test_creation_beside_a_running_writer_and_older_snapshots(db, connect, level):
    stop_folder(db)
    writer, creator, old = connect(), connect(), connect()
    db.execute(f"CREATE TABLE t (k, v) AS {ROWS(1, 20)}")
    for session in (creator, old):
        session.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
    writer.execute(f"BEGIN; INSERT INTO t {ROWS(21, 30)}")
    view = View("totals", TOTALS)
    creation = in_background(view.create, creator)
    await_waiter(db, "relation")
    writer.execute("COMMIT")
    creation.result()
    view.compare(creator)
    creator.execute("COMMIT")
    old.execute("DELETE FROM t WHERE v = 20")
    view.compare(old)
    assert (view.reason(old) is None) == (level == "READ COMMITTED")
    old.execute("COMMIT")
    view.verify(db)


def test_an_old_snapshot_outlives_folds_and_vacuums(db, connect):
    stop_folder(db)
    view = create_totals(db)
    db.execute("DELETE FROM t WHERE v > 95")
    old = connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    expected = view.verify(old)
    for rebuilds in (False, True):
        db.execute("UPDATE t SET v = v - 1")
        db.execute("SELECT pmaccel_fold_live_view('totals', %s)", [rebuilds])
        db.execute("VACUUM totals_pmaccel_folded, totals_pmaccel_unfolded")
        assert view.verify(old) == expected
    db.execute("UPDATE t SET v = v - 1")
    view.fold(old)
    assert view.verify_stale(old) == expected


def test_a_writer_that_overlaps_a_rebuild_or_an_attachment_is_counted_once(db, connect):
    stop_folder(db)
    view = create_totals(db, partitioned=True)
    writer = connect()
    db.execute("TRUNCATE low; CREATE TABLE new (LIKE t)")
    writer.execute(f"BEGIN; INSERT INTO t {ROWS(1, 60)}; DELETE FROM t WHERE v > 90")
    view.fold(db)
    db.execute("ALTER TABLE t ATTACH PARTITION new FOR VALUES FROM (1000) TO (2000)")
    writer.execute("INSERT INTO new VALUES (1, 1000); COMMIT")
    view.verify(db)


def test_a_rebuild_waits_for_writers_that_used_a_replaced_function(db, connect):
    stop_folder(db)
    db.execute(f"{MODULO(2)}; CREATE TABLE t (k int, v int)")
    view = View("v", "SELECT f(v), count(*) FROM t GROUP BY 1").create(db)
    writer = connect()
    writer.execute(f"BEGIN; INSERT INTO t {ROWS(1, 9)}")
    db.execute(MODULO(3))
    rebuild = in_background(view.fold, connect())
    await_waiter(db, "virtualxid")
    writer.execute("COMMIT")
    rebuild.result()
    assert len(view.verify(db)) == 3


def test_a_rebuild_does_not_wait_for_writers_that_came_after_its_first_attempt(make_cluster):
    cluster, db = start_server(make_cluster, {"pmaccel.fold_interval": 0})
    db.execute(f"{MODULO(2)}; CREATE TABLE t (k int, v int)")
    view = View("v", "SELECT f(v), count(*) FROM t GROUP BY 1").create(db)
    earlier, later = cluster.connect(), cluster.connect()
    earlier.execute(f"BEGIN; INSERT INTO t {ROWS(1, 9)}")
    db.execute(f"{MODULO(3)}; SET lock_timeout = 10")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        view.fold(db)
    later.execute(f"BEGIN; INSERT INTO t {ROWS(1, 9)}")
    earlier.execute("COMMIT")
    db.execute("SET lock_timeout = '1min'")
    view.fold(db)
    later.execute("COMMIT")
    assert len(view.verify(db)) == 3


@pytest.mark.parametrize("function", ["f", "through"])
def test_a_function_that_is_replaced_in_the_transaction_of_a_rebuild(db, connect, function):
    stop_folder(db)
    db.execute(f"""{MODULO(2)}; CREATE TABLE t (k int, v int);
        CREATE FUNCTION through(v int) RETURNS int IMMUTABLE RETURN f(v)""")
    view = View("v", f"SELECT {function}(v), count(*) FROM t GROUP BY 1").create(db)
    with db.transaction():
        db.execute(f"{MODULO(3)}; SELECT pmaccel_fold_live_view('v', rebuild => true)")
        connect().execute(f"INSERT INTO t {ROWS(1, 9)}")
    view.compare(db)
    view.fold(db)
    assert len(view.verify(db)) == 3


def test_an_update_that_waited_for_its_row_reads_the_view_again(db, connect):
    create_totals(db)
    db.execute("CREATE TABLE wanted AS SELECT 1 AS k, 0::bigint AS n")
    first = connect()
    first.execute("BEGIN; UPDATE wanted SET k = 3")
    update = "UPDATE wanted w SET n = (SELECT max FROM totals WHERE k = w.k) RETURNING n"
    second = in_background(scalar, connect(), update)
    await_waiter(db, "transactionid")
    first.execute("COMMIT")
    assert second.result() == 94


def test_a_partition_that_comes_during_a_rebuild_and_goes_again_leaves_no_state(db, connect):
    stop_folder(db)
    create_totals(db, partitioned=True)
    db.execute(MODULO(2))
    view = View("v", "SELECT f(v), count(*) FROM t GROUP BY 1").create(db)
    writer = connect()
    writer.execute("CREATE TABLE new (LIKE t)")
    writer.execute(f"BEGIN; INSERT INTO t {ROWS(1, 9)}")
    rebuild = in_background(connect().execute, "SELECT pmaccel_fold_live_view('v', true)")
    await_waiter(db, "virtualxid")
    db.execute("ALTER TABLE t ATTACH PARTITION new FOR VALUES FROM (1000) TO (2000)")
    writer.execute("COMMIT")
    rebuild.result()
    db.execute("INSERT INTO t VALUES (1, 1000); DROP TABLE new")
    view.verify_stale(db)


@pytest.mark.parametrize("where", ["k = {}", "k + 0 = {}"], ids=["lookup", "all"])
@pytest.mark.parametrize("order", ["r1 r2 w1 w2", "w1 w2 r1 r2", "r1 w1 w2 c1 fold r2"])
def test_write_skew_through_the_view_is_caught(db, connect, order, where):
    """Each transaction reads the group that the other writes."""
    stop_folder(db)
    view = create_totals(db)
    sessions = {"1": connect(), "2": connect()}
    for session in sessions.values():
        session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1")

    def take(step):
        if step == "fold":
            return view.fold(db)
        own = int(step[1])
        read = f"SELECT count FROM totals WHERE {where.format(3 - own)}"
        statements = {"r": read, "w": f"INSERT INTO t VALUES ({own}, 5)", "c": "COMMIT"}
        return sessions[step[1]].execute(statements[step[0]])

    with pytest.raises(psycopg.errors.SerializationFailure):
        for step in [*order.split(), *["c1"] * ("c1" not in order), "c2"]:
            take(step)


def test_no_trigger_is_made_for_a_view_that_has_just_lost_its_extension(db, connect):
    stop_folder(db)
    view = create_totals(db)
    db.execute("ALTER TABLE t ENABLE TRIGGER ALL")
    dropper = connect()
    dropper.execute("BEGIN; DROP EXTENSION pmaccel CASCADE")
    fold = in_background(view.fold, connect())
    await_waiter(db, "relation")
    dropper.execute("COMMIT")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="has been dropped"):
        fold.result()


def test_dropping_a_view_does_not_deadlock_with_a_writer(db, connect):
    stop_folder(db)
    create_totals(db)
    writer = connect()
    writer.execute("BEGIN; LOCK t IN ROW EXCLUSIVE MODE")
    drop = in_background(connect().execute, "DROP VIEW totals")
    await_waiter(db, "relation")
    writer.execute("INSERT INTO t VALUES (1, 1); COMMIT")
    drop.result()
    assert scalar(db, "SELECT count(*) FROM pg_trigger") == 0
