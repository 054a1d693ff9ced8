"""Seeded random transactions from several connections."""

import contextlib
import random
import threading

import psycopg
from psycopg import errors
from servers import in_background
from subjects import create_tables

# Inserts and deletes balance at about two thousand rows to a table.
KEY_SPACE = 20_000
LONGEST_INSERT = 40
WIDEST_RANGE = 400
# What random writers do to each other.
CONFLICTS = (errors.UniqueViolation, errors.DeadlockDetected)


def random_statement(chance, table):
    first = chance.randrange(1, KEY_SPACE)
    some = f"n BETWEEN {first} AND {first + chance.randrange(WIDEST_RANGE)}"
    return chance.choice(
        [
            table.insertion(first, first + chance.randrange(LONGEST_INSERT)),
            table.rekeying(some, chance.randrange(1, KEY_SPACE) - first),
            f"UPDATE {table.name} SET note = note + 1 WHERE {some}",
            f"DELETE FROM {table.name} WHERE {some}",
        ]
    )


def write(db, chance, table):
    with contextlib.suppress(*CONFLICTS), db.transaction(force_rollback=chance.random() < 0.2):
        for _ in range(chance.randrange(1, 5)):
            with db.transaction(force_rollback=chance.random() < 0.1):
                db.execute(random_statement(chance, table))


def vacuum(db, chance, table):
    table.run(db, "VACUUM (INDEX_CLEANUP on, TRUNCATE off) {table}")


def read(db, chance, table):
    table.compare(db, chance.randrange(KEY_SPACE))


def create_busy_tables(db):
    db.execute("ALTER DATABASE postgres SET deadlock_timeout = '50ms'")
    return create_tables(db)


class Traffic:
    """One connection for each role, which acts on random tables until the block ends.

    With `doomed`, a connection may be lost. Any other error fails the test.
    """

    def __init__(self, connect, chance, tables, roles, *, doomed=False):
        self.connections = [connect() for _ in roles]
        self.pids = [db.info.backend_pid for db in self.connections]
        self.actions = [0] * len(roles)
        self._ending = threading.Event()
        self._doomed = doomed
        self._threads = [
            in_background(self._act, number, role, random.Random(chance.random()), tables)
            for number, role in enumerate(roles)
        ]

    def _act(self, number, role, chance, tables):
        with contextlib.closing(self.connections[number]) as db:
            try:
                while not self._ending.is_set():
                    role(db, chance, chance.choice(tables))
                    self.actions[number] += 1
            except psycopg.Error as error:
                is_lost = db.broken and error.sqlstate in (None, "57P01", "57P02")
                if not (self._doomed and is_lost):
                    raise

    def await_actions(self, count):
        """Until each connection has acted so many more times, or one has failed."""
        goals = [done + count for done in self.actions]
        while any(done < goal for done, goal in zip(self.actions, goals, strict=True)):
            if any(thread.done() for thread in self._threads):
                self.__exit__()
                raise AssertionError("a connection was lost too early")
            self._ending.wait(0.005)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._ending.set()
        for thread in self._threads:
            thread.result()
