"""Standbys: making them, and rewinding their old primaries."""

import shutil

from servers import SETTINGS, start_again

from harness.process import give_to_server

# Replay waits for readers, so that no query of a test is cancelled.
REPLICATION = {
    "wal_keep_size": "128MB",
    "max_standby_streaming_delay": -1,
    "wal_retrieve_retry_interval": "20ms",
    "wal_consistency_checking": "generic",
}


def base_backup(make_cluster, source, settings=None):
    copy = make_cluster({**SETTINGS, **REPLICATION, **(settings or {})}, initdb=False)
    source.run("pg_basebackup", "-D", copy.datadir, "--checkpoint=fast", "--no-sync")
    return copy


def follow(standby, source):
    """Starts a server, or starts it again, as a standby. Returns a connection to it."""
    standby.stop()
    (standby.datadir / "standby.signal").touch()
    return start_again(standby, {"primary_conninfo": source.conninfo()})


def start_standby(make_cluster, source, settings=None):
    standby = base_backup(make_cluster, source, settings)
    return standby, follow(standby, source)


def rewind(old, new):
    with new.connect() as db:
        db.execute("CHECKPOINT")
    old.run("pg_rewind", "-D", old.datadir, "--no-sync", "--source-server", new.conninfo())

    # PostgreSQL cannot stream across a fork that cut short a record at the end of a segment.
    history = max((new.datadir / "pg_wal").glob("*.history"))
    for path in (history, min(history.parent.glob(f"{history.stem}{'?' * 16}"))):
        give_to_server(shutil.copy(path, old.datadir / "pg_wal"))


def verify_all(db, tables):
    for table in tables:
        table.await_ready(db)
        table.verify(db)
