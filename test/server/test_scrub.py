"""The scrub finds damage to a pool in use, and takes nothing else for damage."""

import pytest
from pool_files import HEADER_SIZE, change_key, overwrite, pool_path
from replicas import REPLICATION, start_standby
from seeds import seeded_random
from servers import await_rebuilds, start_server
from subjects import METHODS, churn, create_tables, scalar
from traffic import Traffic, create_busy_tables, vacuum, write

from harness import wait_until
from harness.replication import await_replay

EAGER = {"pmaccel.scrub_interval": 1, "pmaccel.clean_after": 2}


@pytest.mark.parametrize("role", ["primary", "standby"])
def test_lost_writes_are_found_and_mended_unasked(make_cluster, role):
    """The older pages are a sound structure, so only the log can tell."""
    cluster, writer = start_server(make_cluster, REPLICATION)
    tables = create_tables(writer, METHODS)
    cluster, db = (cluster, writer) if role == "primary" else start_standby(make_cluster, cluster)
    older = {}
    for table in tables:
        table.ensure_ready(db)
        older[table] = pool_path(db, table).read_bytes()
    churn(writer, tables)
    if role == "standby":
        await_replay(writer, db)
    since = len(cluster.log())
    for table in tables:
        table.ensure_ready(db)
        overwrite(pool_path(db, table), HEADER_SIZE, older[table][HEADER_SIZE:])
    cluster.configure(EAGER)
    await_rebuilds(cluster, tables, "damage", since)
    for table in tables:
        table.await_ready(db)
        table.verify(db)


def test_a_changed_key_is_found(make_cluster):
    cluster, db = start_server(make_cluster, EAGER)
    db.execute("""CREATE TABLE t AS SELECT generate_series(10::bigint, 20000, 10) AS k;
        CREATE INDEX t_k ON t USING b3tree (k) WITH (deduplicate_items = off)""")
    path = cluster.datadir / scalar(db, "SELECT pool_path FROM pmaccel_indexes")
    change_key(path, 5550, 5551)
    wait_until(lambda: "out of use: there is no entry for row" in cluster.log(), "the scrub")


def test_traffic_is_no_damage(make_cluster, soak):
    cluster, db = start_server(make_cluster, EAGER | REPLICATION)
    tables = create_busy_tables(db)
    standby, reader = start_standby(make_cluster, cluster, EAGER)

    def check(db, chance, table):
        table.run(db, "SELECT pmaccel_check('{index}')")

    chance = seeded_random()
    with (
        Traffic(cluster.connect, chance, tables, [write, write, vacuum]),
        Traffic(standby.connect, chance, tables, [check]),
    ):
        reader.execute("SELECT pg_sleep(%s)", [120 if soak else 3])
    assert "out of use" not in cluster.log() + standby.log()
