"""A pool that cannot grow leaves the disk's last space alone, and uses what VACUUM frees."""

import psycopg
import pytest
from full_disks import FILE_SYSTEMS, filled, free_bytes, server_on_small_disk
from pool_files import pool_path
from servers import crash
from subjects import NEAREST_QUERIES, SUBJECTS, Subject, Table, scalar
from traffic import vacuum

from harness import wait_until

MB = 1 << 20
LONG_VECTORS = Subject(
    "long_vector",
    "sstree",
    "real[]",
    "ARRAY(SELECT sin({n} * i) FROM generate_series(1, 300) i)",
    NEAREST_QUERIES,
)

on_each_file_system = pytest.mark.parametrize("kind", FILE_SYSTEMS)


def insert_until_refused(db, table, first):
    """Returns the number after that of the last row that went in."""
    batch = 50 if table.subject is LONG_VECTORS else 250
    with pytest.raises(psycopg.errors.DiskFull, match="pool file"):
        while first < 1_000_000:
            table.insert(db, first, first + batch - 1)
            first += batch
    return first


def await_older_snapshots(db):
    """A worker that recovers or tidies any index has a snapshot, for which VACUUM keeps rows."""
    older = """SELECT count(*) FROM pg_stat_activity
        WHERE pid <> pg_backend_pid() AND age(backend_xmin) >= age(%s::xid)"""
    newest = scalar(db, "SELECT pg_current_xact_id()::xid::text")
    wait_until(lambda: scalar(db, older, [newest]) == 0, "older snapshots to end")


@on_each_file_system
def test_growth_leaves_the_last_space_free(make_cluster, kind):
    """The pool's usual step, an eighth of 28 MB, is more than the 3 MB that are free."""
    with server_on_small_disk(make_cluster, kind, "48m") as (cluster, disk):
        db = cluster.connect()
        db.execute("CREATE TABLE t (k int, wide text); ALTER TABLE t ALTER wide SET STORAGE PLAIN")
        insert = "INSERT INTO t SELECT n, md5(n::text) || repeat(' ', 400) FROM generate_series"
        db.execute(f"{insert}(1, 45000) n")
        db.execute("""CREATE INDEX t_index ON t USING b3tree (k) INCLUDE (wide)
            WITH (deduplicate_items = off)""")
        path = pool_path(db, Table(SUBJECTS[0], "t"))
        built = path.stat().st_size
        assert built > 24 * MB

        with filled(disk, leaving=3 * MB):
            with pytest.raises(psycopg.errors.DiskFull, match="pool file"):
                db.execute("REINDEX INDEX t_index")
            assert free_bytes(disk) >= 3 * MB - 65536

            rows = 45000
            while path.stat().st_size == built:
                db.execute(f"{insert}({rows + 1}, {rows + 20}) n")
                rows += 20
            assert free_bytes(disk) > 2 * MB

            with pytest.raises(psycopg.errors.DiskFull, match="pool file"):
                db.execute(f"{insert}({rows + 1}, {rows + 10000}) n")
            assert MB < free_bytes(disk) < 2 * MB
            db.execute("SELECT pmaccel_check('t_index')")


@on_each_file_system
@pytest.mark.parametrize("crashes", [True, pytest.param(False, marks=pytest.mark.soak)])
def test_inserts_use_the_room_that_vacuum_frees(make_cluster, kind, crashes, soak):
    with server_on_small_disk(make_cluster, kind, "48m") as (cluster, disk):
        db = cluster.connect()
        rows = 8000 if soak else 3000
        tables = [Table(subject, f"t_{subject.name}").create(db, rows) for subject in SUBJECTS]
        tables.append(Table(LONG_VECTORS, "t_long").create(db, 1500))
        with filled(disk):
            tops = dict.fromkeys(tables, 10_000)
            refused = []
            for round_number in range(3 if soak else 1):
                for table in tables:
                    tops[table] = insert_until_refused(db, table, tops[table])
                if crashes:
                    db = crash(cluster)
                for table in tables:
                    table.await_ready(db)
                    assert table.status(db, "opened_by") != "rebuild"
                    doomed = f"abs(hashint8(n + {round_number})) % 10 < 7"
                    deleted = table.run(db, f"DELETE FROM {{table}} WHERE {doomed}").rowcount
                    await_older_snapshots(db)
                    vacuum(db, None, table)

                    first = tops[table]
                    tops[table] = insert_until_refused(db, table, first)
                    if tops[table] - first < deleted // 3:
                        refused.append(f"{table.index} took {tops[table] - first} for {deleted}")
                    table.verify(db)
            assert refused == []
            assert scalar(db, "SELECT count(*) FROM pmaccel_indexes WHERE state <> 'ready'") == 0


def test_a_merge_waits_for_room_and_is_then_made_unasked(make_cluster):
    with server_on_small_disk(make_cluster, "tmpfs", "48m") as (cluster, disk):
        db = cluster.connect()
        table = Table(LONG_VECTORS, "t").create(db, 2400, indexed=False)
        table.run(db, "{create_index}")
        path = pool_path(db, table)
        with filled(disk, leaving=13 * MB):
            table.insert(db, 2401, 5000)
            vacuum(db, None, table)
            size = path.stat().st_size
        wait_until(lambda: path.stat().st_size > size + 2 * MB, "a worker to merge the trees")
        table.verify(db)
