"""Dumps, backups and logical replicas."""

from pool_files import POOL_DIRECTORY
from replicas import base_backup
from seeds import seeded_random
from servers import await_rebuilds, new_server, start_again, start_server
from subjects import (
    METHODS,
    SUBJECTS,
    answer,
    churn,
    create_tables,
    expect_opened_by,
    scalar,
    tables_of,
)
from traffic import Traffic, create_busy_tables, vacuum, write

from harness import wait_until

MISSING = "the pool file is missing"


def test_dump_and_restore(db, database, shared_cluster):
    tables = create_tables(db) + create_tables(db, METHODS, prefix="partial", predicate="n > 9")
    dump = shared_cluster.run("pg_dump", database).stdout
    db.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    shared_cluster.run("psql", "-X", "-v", "ON_ERROR_STOP=1", database, input=dump)
    expect_opened_by(db, tables, "build")


def test_base_backup_under_load_with_checksums(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_busy_tables(db)
    with Traffic(cluster.connect, seeded_random(), tables, [write, vacuum]) as traffic:
        traffic.await_actions(5)
        backup = base_backup(make_cluster, cluster)
    assert not (backup.datadir / POOL_DIRECTORY).exists()
    assert backup.run("pg_verifybackup", backup.datadir).stderr == ""
    await_rebuilds(backup.start(), tables, MISSING)
    expect_opened_by(backup.connect(), tables, "rebuild")
    for server in (cluster, backup):
        server.stop()
        report = server.run("pg_checksums", "--check", "-D", server.datadir)
        assert "Bad checksums:  0" in report.stdout
        assert report.stderr == ""
        assert "checksum verification failed" not in server.log()


def test_point_in_time_recovery(make_cluster):
    cluster = new_server(make_cluster)
    archive = cluster.make_directory("archive")
    cluster.configure({"archive_mode": True, "archive_command": f"cp %p {archive}/%f"})
    db = cluster.start().connect()
    tables = create_tables(db)
    backup = base_backup(make_cluster, cluster)
    churn(db, tables)
    db.execute("SELECT pg_create_restore_point('before the mistake')")
    expected = {table: answer(db, f"TABLE {table.name}") for table in tables}
    for table in tables:
        table.run(db, "DELETE FROM {table}")
        vacuum(db, None, table)
    last = scalar(db, "SELECT pg_walfile_name(pg_switch_wal())")
    archived = "SELECT last_archived_wal >= %s FROM pg_stat_archiver"
    wait_until(lambda: scalar(db, archived, [last]), "the WAL to be archived")

    (backup.datadir / "recovery.signal").touch()
    backup.configure(
        {
            "restore_command": f"cp {archive}/%f %p",
            "recovery_target_name": "before the mistake",
            "recovery_target_action": "promote",
        }
    )
    await_rebuilds(backup.start(), tables, MISSING)
    db = backup.connect()
    assert {table: answer(db, f"TABLE {table.name}") for table in tables} == expected
    expect_opened_by(db, tables, "rebuild")


def test_logical_replication(make_cluster):
    publisher, source = start_server(make_cluster, {"wal_level": "logical"})
    subscriber, target = start_server(make_cluster, {"wal_retrieve_retry_interval": "100ms"})
    tables = create_tables(source, rows=300)
    for table in tables_of([table.subject for table in tables]):
        table.create(target, 0)
        for db in (source, target):
            table.run(db, "ALTER TABLE {table} ADD PRIMARY KEY (n)")
    source.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    target.execute(
        f"CREATE SUBSCRIPTION s CONNECTION $${publisher.conninfo()}$$ PUBLICATION everything"
    )

    def await_equal_tables():
        for table in tables:
            query = f"TABLE {table.name}"
            wait_until(lambda query=query: answer(target, query) == answer(source, query), query)
            table.await_ready(target)
            table.verify(target)

    await_equal_tables()
    copied = "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"
    wait_until(lambda: scalar(target, copied), "the initial copies to end")
    target.execute("CHECKPOINT")
    subscriber.kill_postmaster()
    churn(source, tables)
    target = start_again(subscriber)
    await_equal_tables()
    assert {table.status(target, "opened_by") for table in tables} == {"recovery"}


def test_a_subscriber_finds_whole_rows(make_cluster):
    """From version 18 it looks for them in any index that has an equality, NULL keys included."""
    publisher, source = start_server(make_cluster, {"wal_level": "logical"})
    _, target = start_server(make_cluster)
    subjects = [subject for subject in SUBJECTS if subject.method not in ("fbrtree", "sstree")]
    for db in (source, target):
        tables = create_tables(db, subjects, rows=300)
        for table in tables:
            table.run(db, "ALTER TABLE {table} REPLICA IDENTITY FULL")
    source.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    target.execute(f"""CREATE SUBSCRIPTION s CONNECTION $${publisher.conninfo()}$$
        PUBLICATION everything WITH (copy_data = false)""")
    for table in tables:
        table.churn(source)
        table.run(source, "UPDATE {table} SET note = -1 WHERE k IS NULL")

    for table in tables:
        query = f"TABLE {table.name}"
        wait_until(lambda query=query: answer(target, query) == answer(source, query), query)
    if target.info.server_version >= 180000:
        searched = "SELECT bool_and(idx_scan > 0) FROM pg_stat_user_indexes"
        target.execute("ALTER SUBSCRIPTION s DISABLE")
        wait_until(lambda: scalar(target, searched), "the searches to be counted")
    for table in tables:
        table.verify(target)
