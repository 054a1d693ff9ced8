"""Pools that are missing, short or damaged, and indexes that differ from their tables."""

import contextlib
import os

import pool_files
import psycopg
import pytest
from pool_files import HEADER_SIZE, flip_bits, overwrite, pool_path, read_word
from seeds import seeded_random
from servers import NO_WORKERS, await_rebuilds, start_again, start_server
from subjects import METHODS, SUBJECTS, choose_scans, create_tables, expect_opened_by, scalar
from traffic import vacuum

HEADER_DAMAGE = {
    "missing": (os.unlink, "the pool file is missing"),
    "empty": (lambda path: os.truncate(path, 0), "shorter than a header"),
    "short": (lambda path: os.truncate(path, 2 * HEADER_SIZE), "shorter than its header says"),
    "magic": (lambda path: flip_bits(path, pool_files.MAGIC), "wrong magic number"),
    "version": (lambda path: flip_bits(path, pool_files.VERSION, 64), "another format version"),
    "root": (lambda path: flip_bits(path, pool_files.ROOTS, 1024), "header is damaged"),
}


@pytest.mark.parametrize("ending", ["fast", "immediate"])
def test_a_pool_without_a_sound_header_is_rebuilt(make_cluster, ending):
    cluster, db = start_server(make_cluster)
    tables = {name: create_tables(db, METHODS, prefix=name) for name in HEADER_DAMAGE}
    paths = {name: [pool_path(db, table) for table in tables[name]] for name in HEADER_DAMAGE}
    cluster.stop(ending)
    for name, (damage, _) in HEADER_DAMAGE.items():
        for path in paths[name]:
            damage(path)
    db = start_again(cluster)
    for name, (_, reason) in HEADER_DAMAGE.items():
        await_rebuilds(cluster, tables[name], reason)
        expect_opened_by(db, tables[name], "rebuild")


@contextlib.contextmanager
def index_out_of_sight(db, table):
    """The server neither inserts into the index nor vacuums it, and all updates can be HOT."""
    update = "UPDATE pg_index SET indisvalid = {on}, indisready = {on}, indislive = {on}"
    where = "WHERE indexrelid = '{index}'::regclass"
    # VACUUM clears this flag. Setting it also makes the table's cached list of indexes stale.
    refresh = "UPDATE pg_class SET relhasindex = true WHERE oid = '{table}'::regclass"
    table.run(db, f"{update} {where}; {refresh}", on=False)
    yield
    table.run(db, f"{update} {where}; {refresh}", on=True)


def remove_row(db, table, n):
    table.run(db, "DELETE FROM {table} WHERE n = {n}", n=n)

    # Another session's snapshot may keep the row for a moment.
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    while not any(" 0 are dead but not yet removable" in notice for notice in notices):
        table.run(db, "VACUUM (VERBOSE, PROCESS_TOAST false) {table}")


def add_row(db, table, n):
    table.insert(db, -n, -n)


def change_key(db, table, n):
    db.execute(table.rekeying(f"n = {n}", 10**6))


def leave_predicate(db, table, n):
    table.run(db, "UPDATE {table} SET note = -1 WHERE n = {n}", n=n)


def expect_fault(db, table, fault):
    with pytest.raises(psycopg.errors.IndexCorrupted) as raised:
        table.run(db, "SELECT pmaccel_check('{index}')")
    message = f'index "{table.index}" does not match its table: {fault}'
    assert raised.value.diag.message_primary == message
    assert raised.value.diag.message_hint == "Use REINDEX."
    table.run(db, "REINDEX INDEX {index}")


# The smaller is too little for all entries, so that the table is compared in parts.
@pytest.mark.parametrize(("memory", "rows"), [("64MB", 1000), ("1MB", 70_000)])
def test_check_names_each_difference_from_the_table(db, memory, rows):
    db.execute(f"SET maintenance_work_mem = '{memory}'")
    subjects = SUBJECTS if rows == 1000 else METHODS[-1:]
    faults = {
        remove_row: "there is an entry for missing row {}",
        change_key: "there is an entry with the wrong key for row {}",
        leave_predicate: "there is an entry outside the index's predicate, for row {}",
        add_row: "there is no entry for row {}",
    }
    for table in create_tables(db, subjects, rows, predicate="note >= 0"):
        for victim, (tamper, fault) in enumerate(faults.items(), rows - 200):
            place = tamper_with(db, table, tamper, victim)
            expect_fault(db, table, fault.format(place))
            table.run(db, "SELECT pmaccel_check('{index}')")


def tamper_with(db, table, tamper, victim):
    """Returns the place of the row in question."""
    find = f"SELECT ctid FROM {table.name} WHERE n = %s"
    place = scalar(db, find, [victim])
    with index_out_of_sight(db, table):
        tamper(db, table, victim)
    return scalar(db, find, [-victim]) if tamper is add_row else place


def test_check_finds_two_entries_for_a_row(db):
    for table in create_tables(db, rows=10):
        place = tamper_with(db, table, remove_row, 5)
        table.insert(db, 11, 11)
        expect_fault(db, table, f"there are two entries for row {place}")
        expect_opened_by(db, [table], "build")


def test_a_scan_that_meets_damage_fails_once(db):
    tables = create_tables(db)
    for table in tables:
        path = pool_path(db, table)
        overwrite(path, HEADER_SIZE, b"\xff" * (path.stat().st_size - HEADER_SIZE))
        with pytest.raises(psycopg.errors.IndexCorrupted, match=table.index):
            table.compare(db)
    expect_opened_by(db, tables, "rebuild")


def test_recovery_that_meets_damage_rebuilds(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    paths = [pool_path(db, table) for table in tables]
    cluster.kill_postmaster()
    for path in paths:
        overwrite(path, HEADER_SIZE, b"\xff" * (path.stat().st_size - HEADER_SIZE))
    expect_opened_by(start_again(cluster), tables, "rebuild")
    assert "ERROR" not in cluster.log()


def scribble(chance, path):
    end = read_word(path, pool_files.SPACE_USED)
    for _ in range(chance.choice([1, 10, 100])):
        offset = chance.randrange(HEADER_SIZE, end - 64)
        if chance.random() < 0.5:
            flip_bits(path, offset, 1 << chance.randrange(8))
        else:
            overwrite(
                path, offset, chance.choice([chance.randbytes, bytes])(chance.choice([2, 8, 64]))
            )


def use_whatever_happens(db, table):
    """Any answer and any error will do, so long as the connection lives."""

    def scan():
        for query in table.queries():
            with db.transaction():
                choose_scans(db, indexed=True)
                db.execute(f"SELECT count(q::text) FROM ({query}) q")

    for action in [scan, lambda: table.churn(db), lambda: vacuum(db, None, table)]:
        with contextlib.suppress(psycopg.Error):
            action()
        assert not db.broken


def check_and_compare(db, table):
    """Whether the check found damage. If it passes, the index must be right."""
    try:
        table.run(db, "SELECT pmaccel_check('{index}')")
    except psycopg.errors.IndexCorrupted:
        table.ensure_ready(db)
        table.verify(db)
        return True
    table.compare(db)
    return False


def test_random_damage_is_found_and_crashes_nothing(make_cluster, soak):
    cluster, db = start_server(make_cluster, {**NO_WORKERS, "statement_timeout": "60s"})
    chance = seeded_random()
    tables = create_tables(db, rows=600)
    found = 0
    for number in range(600 if soak else 12):
        paths = [pool_path(db, table) for table in tables]
        is_crash = number % 6 == 0
        if is_crash:
            cluster.kill_postmaster()
        for path in paths:
            scribble(chance, path)
        if is_crash:
            db = start_again(cluster)
        for table in tables:
            # Recovery compares keys, and a comparison that meets damage raises it.
            with contextlib.suppress(psycopg.errors.IndexCorrupted):
                table.ensure_ready(db)
            table.ensure_ready(db)
            if chance.random() < 0.5:
                use_whatever_happens(db, table)
            found += check_and_compare(db, table)
            table.run(db, "TRUNCATE {table}")
            table.insert(db, 1, 600)
            if chance.random() < 0.5:
                table.run(db, "REINDEX INDEX {index}")
    assert found > 0
