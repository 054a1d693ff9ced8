"""A primary and two standbys under random writes, through random mishaps."""

import collections
import contextlib
import shutil
import time

import psycopg
from pool_files import POOL_DIRECTORY, make_pages_stale
from replicas import REPLICATION, base_backup, follow, rewind, start_standby
from seeds import seeded_random
from servers import start_server
from subjects import METHODS, SUBJECTS, create_tables, scalar
from traffic import Traffic, vacuum, write

from harness import wait_until
from harness.process import give_to_server
from harness.replication import await_replay, promote

CHOSEN = METHODS + [subject for subject in SUBJECTS if subject.name in ("text", "hashed_text")]
SETTINGS = REPLICATION | {
    "pmaccel.clean_after": 1,
    "pmaccel.scrub_interval": 1,
    "deadlock_timeout": "20ms",
    "wal_consistency_checking": "",
    "shared_buffers": "16MB",
    "wal_buffers": "1MB",
    "max_wal_size": "32MB",
    "jit": False,
}


def pools_of(cluster):
    pools = {}
    for path in (cluster.datadir / POOL_DIRECTORY).glob("*.pool"):
        with contextlib.suppress(FileNotFoundError):
            pools[path] = path.read_bytes()
    return pools


def read_when_ready(db, chance, table):
    table.ensure_ready(db)
    table.compare(db, chance.randrange(20_000))


class Servers:
    def __init__(self, make_cluster, chance):
        self.make_cluster = make_cluster
        self.chance = chance
        self.primary, db = start_server(make_cluster, SETTINGS)
        self.tables = create_tables(db, CHOSEN)
        self.standbys = [start_standby(make_cluster, self.primary, SETTINGS)[0] for _ in range(2)]

    @property
    def all(self):
        return [self.primary, *self.standbys]

    @contextlib.contextmanager
    def busy(self):
        durable = self.chance.choice(["on", "off"])

        def connect():
            return self.primary.connect(options=f"-c synchronous_commit={durable}")

        reading = self.chance.choice(self.standbys).connect
        with (
            Traffic(
                connect, self.chance, self.tables, [write, write, vacuum], doomed=True
            ) as writers,
            Traffic(reading, self.chance, self.tables, [read_when_ready], doomed=True),
        ):
            writers.await_actions(2)
            time.sleep(self.chance.uniform(0, 0.03))
            yield

    def kill(self):
        victim = self.chance.choice(self.all)
        with self.busy():
            victim.kill_postmaster()
        victim.start()

    def restart(self):
        victim = self.chance.choice(self.all)
        with self.busy():
            victim.stop()
        victim.start()

    def power_cut(self):
        victim = self.chance.choice(self.all)
        older = pools_of(victim)
        with self.busy():
            victim.kill_postmaster()
        for path, data in older.items():
            if path.exists():
                make_pages_stale(self.chance, path, data)
        victim.start()

    def failover(self):
        """Both others may be ahead of the new primary. They keep their pools through the rewind."""
        with self.primary.connect() as db:
            db.execute("CHECKPOINT")
        old, new = self.primary, self.standbys.pop(self.chance.randrange(2))
        self.standbys.append(new)
        with self.busy(), new.connect() as db:
            promote(db)
            old.kill_postmaster()
        self.primary, self.standbys = new, [self.standbys[0], old]
        for standby in self.standbys:
            standby.stop()
            pools = standby.datadir / POOL_DIRECTORY
            kept = pools.rename(standby.directory / "kept")
            rewind(standby, new)
            if self.chance.random() < 0.5:
                shutil.rmtree(pools, ignore_errors=True)
                kept.rename(pools)
            shutil.rmtree(kept, ignore_errors=True)
            follow(standby, new).close()

    def point_in_time(self):
        """The restored server finds the pools of a later moment."""
        restored = base_backup(self.make_cluster, self.primary, SETTINGS)
        with self.busy(), self.primary.connect() as db:
            target = scalar(db, "SELECT pg_create_restore_point('target')")
            time.sleep(self.chance.uniform(0, 0.03))
        with self.primary.connect() as db:
            db.execute("SELECT pg_switch_wal()")
        pools = restored.datadir / POOL_DIRECTORY
        pools.mkdir()
        for path, data in pools_of(self.primary).items():
            (pools / path.name).write_bytes(data)
        give_to_server(pools)
        (restored.datadir / "recovery.signal").touch()
        restored.configure(
            {
                "restore_command": f"cp {self.primary.datadir}/pg_wal/%f %p",
                "recovery_target_lsn": target,
                "recovery_target_action": "promote",
            }
        )
        with restored.start().connect() as db:
            wait_until(lambda: not scalar(db, "SELECT pg_is_in_recovery()"), "the restore")
            self.verify(db, may_be_damaged=True)
        assert not restored.faults()
        restored.destroy()

    def verify(self, db, *, may_be_damaged):
        """A stale page under a seal is found when it is read, and the error comes once."""
        for table in self.tables:
            if may_be_damaged:
                with contextlib.suppress(psycopg.errors.IndexCorrupted):
                    table.ensure_ready(db)
                    table.verify(db)
                    continue
            table.ensure_ready(db)
            table.verify(db)


MISHAPS = [
    Servers.kill,
    Servers.power_cut,
    Servers.restart,
    Servers.failover,
    Servers.point_in_time,
]
WEIGHTS = [8, 8, 2, 2, 1]


def test_every_index_agrees_with_its_table_on_every_server(make_cluster, soak):
    chance = seeded_random()
    servers = Servers(make_cluster, chance)
    mishaps = chance.choices(MISHAPS, WEIGHTS, k=2000) if soak else [*MISHAPS, Servers.failover]
    openers = collections.Counter()
    for number, mishap in enumerate(mishaps):
        print(f"round {number}: {mishap.__name__}", flush=True)
        starts = [server.log_path.stat().st_size for server in servers.all]
        watched = servers.all
        mishap(servers)
        with contextlib.ExitStack() as stack:
            connections = [stack.enter_context(server.connect()) for server in servers.all]
            await_replay(*connections)
            for db in connections:
                servers.verify(db, may_be_damaged=mishap is Servers.power_cut)
                openers.update(
                    name for (name,) in db.execute("SELECT opened_by FROM pmaccel_indexes")
                )

        # Only stale pages are a reason for the scrub, or for anyone else, to find damage.
        if mishap is not Servers.power_cut:
            for server, start in zip(watched, starts, strict=True):
                with server.log_path.open() as log:
                    log.seek(start)
                    assert "out of use" not in log.read()
    print(dict(collections.Counter(mishap.__name__ for mishap in mishaps)), dict(openers))
    assert openers["recovery"] > 0
