"""What PostgreSQL keeps for btree, and what it allows other methods from version 18."""

import contextlib

import psycopg
import pytest
from scans import index_nodes, plan_nodes, steer

from harness import wait_until

ACCOUNTS = """
    CREATE TABLE account (id int NOT NULL, owner text);
    INSERT INTO account SELECT i, 'first' FROM generate_series(1, 100) i;
    CREATE UNIQUE INDEX account_id ON account USING b3tree (id);
"""


@pytest.fixture
def version(db):
    return db.info.server_version // 10000


def refused(message, when=True):
    return pytest.raises(psycopg.Error, match=message) if when else contextlib.nullcontext()


def scan_condition(db, table, where):
    """What the index is searched for, once the answer is known to be right."""
    query = f"SELECT ctid FROM {table} WHERE {where} ORDER BY 1"
    steer(db, "Seq Scan")
    expected = db.execute(query).fetchall()
    steer(db, "Index Scan")
    assert db.execute(query).fetchall() == expected != []
    nodes = index_nodes(db, query, f"{table}_key")
    return nodes[0].get("Index Cond") if nodes else None


def test_no_constraint_takes_the_index(db):
    db.execute(ACCOUNTS)
    for constraint in ("PRIMARY KEY", "UNIQUE"):
        with refused('index "account_id" is not a btree'):
            db.execute(f"ALTER TABLE account ADD {constraint} USING INDEX account_id")


def test_foreign_key_target(db, version):
    db.execute(ACCOUNTS)
    with refused("only b-tree indexes are supported for foreign keys", version < 18):
        db.execute("CREATE TABLE payment (payer int8 REFERENCES account (id) ON DELETE CASCADE)")
        db.execute("INSERT INTO payment VALUES (1), (2)")
        with pytest.raises(psycopg.errors.ForeignKeyViolation):
            db.execute("INSERT INTO payment VALUES (101)")
        db.execute("DELETE FROM account WHERE id = 1")
        assert db.execute("TABLE payment").fetchall() == [(2,)]


def test_foreign_key_to_a_younger_primary_key_on_the_same_column(db, version):
    db.execute(ACCOUNTS)
    db.execute("ALTER TABLE account ADD PRIMARY KEY (id)")
    db.execute("CREATE TABLE payment (payer int REFERENCES account)")
    with refused("only b-tree indexes are supported for foreign keys", version < 18):
        db.execute("CREATE TABLE refund (payee int REFERENCES account (id))")


def test_partitioned_indexes(db, version):
    db.execute("""
        CREATE TABLE event (id int) PARTITION BY RANGE (id);
        CREATE TABLE early PARTITION OF event FOR VALUES FROM (0) TO (10);
        CREATE INDEX ON event USING b3tree (id);
        CREATE TABLE late PARTITION OF event DEFAULT;
        INSERT INTO event VALUES (1), (11);
    """)
    steer(db, "Index Scan")
    query = "SELECT id FROM event WHERE id > 0 ORDER BY id DESC"
    assert index_nodes(db, query, "early_id_idx") and index_nodes(db, query, "late_id_idx")
    assert db.execute(query).fetchall() == [(11,), (1,)]

    with refused("cannot match partition key to .*access method", version < 18):
        db.execute("CREATE UNIQUE INDEX ON event USING b3tree (id)")
        with pytest.raises(psycopg.errors.UniqueViolation):
            db.execute("INSERT INTO event VALUES (11)")


def test_refresh_concurrently(db, version):
    db.execute(ACCOUNTS)
    db.execute("""
        CREATE MATERIALIZED VIEW summary AS TABLE account;
        CREATE UNIQUE INDEX ON summary USING b3tree (id);
        UPDATE account SET owner = 'second' WHERE id = 7;
    """)
    with refused("cannot refresh materialized view .* concurrently", version < 18):
        db.execute("REFRESH MATERIALIZED VIEW CONCURRENTLY summary")
        assert db.execute("SELECT id FROM summary WHERE owner = 'second'").fetchall() == [(7,)]


def test_join_removal(db, version):
    db.execute(ACCOUNTS)
    query = "SELECT i FROM generate_series(1, 200) i LEFT JOIN account ON id = i"
    is_joined = any("Join Type" in node for node in plan_nodes(db, query))
    assert is_joined == (version < 18)
    assert len(db.execute(query).fetchall()) == 200


@pytest.mark.parametrize("method", ["b3tree", "cceh"])
def test_boolean_conditions(db, method):
    db.execute(f"""
        CREATE TABLE task AS SELECT nullif(i % 9, 1) = 0 AS done FROM generate_series(1, 100) i;
        CREATE INDEX task_key ON task USING {method} (done);
    """)
    for where in ("done", "done = true", "done IS TRUE"):
        assert scan_condition(db, "task", where) == "(done = true)"
    for where in ("NOT done", "done IS FALSE"):
        assert scan_condition(db, "task", where) == "(done = false)"
    assert scan_condition(db, "task", "done IS NULL") == "(done IS NULL)"
    assert (scan_condition(db, "task", "done > false") is None) == (method == "cceh")


def test_a_fixed_boolean_column_leaves_the_order_of_the_next(db):
    db.execute("""
        CREATE TABLE task AS SELECT i % 9 = 0 AS done, -i AS due FROM generate_series(1, 100) i;
        CREATE INDEX task_key ON task USING b3tree (done, due);
    """)
    steer(db, "Index Scan")
    query = "SELECT ctid, due FROM task WHERE done ORDER BY due LIMIT 2"
    assert [node["Node Type"] for node in plan_nodes(db, query)] == ["Limit", "Index Scan"]
    assert [due for _, due in db.execute(query)] == [-99, -90]


def test_subnet_conditions(db, version):
    db.execute("""
        CREATE TABLE host AS SELECT '10.0.0.0'::inet + i AS address FROM generate_series(1, 999) i;
        CREATE INDEX host_key ON host USING b3tree (address);
    """)
    assert (scan_condition(db, "host", "address << '10.0.1.0/24'") is None) == (version < 18)


def test_prefixes_with_the_default_class_in_collation_c(db):
    db.execute("""
        CREATE TABLE word AS SELECT md5(i::text) COLLATE "C" AS w FROM generate_series(1, 999) i;
        CREATE INDEX word_key ON word USING b3tree (w);
    """)
    for where in ("w LIKE 'a1%'", "w ~ '^a1'", "starts_with(w, 'a1')"):
        assert scan_condition(db, "word", where) == "((w >= 'a1'::text) AND (w < 'a2'::text))"


def test_prefixes_that_only_btree_derives_for_a_pattern_class(db):
    db.execute("""
        CREATE TABLE word AS SELECT i::text AS w FROM generate_series(1, 999) i;
        CREATE INDEX word_key ON word USING b3tree (w text_pattern_ops);
    """)
    for where in ("w ILIKE '12%'", "w ~* '^12'", "starts_with(w, '12')"):
        assert scan_condition(db, "word", where) is None
    assert scan_condition(db, "word", "w ^@ '12'") == "(w ^@ '12'::text)"


def test_estimates_beyond_the_last_analyze(db, version):
    db.execute("""
        CREATE TABLE event WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 1000) AS id;
        CREATE INDEX ON event USING b3tree (id);
        ALTER TABLE event ALTER id SET STATISTICS 4;
        ANALYZE event;
        INSERT INTO event SELECT generate_series(1001, 5000);
    """)
    [scan, *_] = plan_nodes(db, "SELECT * FROM event WHERE id > 2000", "COSTS")
    assert (scan["Plan Rows"] > 100) == (version >= 18)


def test_replica_identity(make_cluster):
    """On 17 the subscriber stops, and loses nothing, until its identity is a btree."""
    cluster = make_cluster({"wal_level": "logical", "wal_retrieve_retry_interval": "100ms"}).start()
    for name in ("source", "replica"):
        cluster.create_database(name)
    with cluster.connect("source") as source, cluster.connect("replica") as replica:
        for side in (source, replica):
            side.execute(ACCOUNTS)
            side.execute("ALTER TABLE account REPLICA IDENTITY USING INDEX account_id")
        source.execute("CREATE PUBLICATION accounts FOR TABLE account")
        source.execute("SELECT pg_create_logical_replication_slot('accounts', 'pgoutput')")
        address = psycopg.sql.quote(cluster.conninfo("source"))
        replica.execute(f"""
            CREATE SUBSCRIPTION accounts CONNECTION {address} PUBLICATION accounts
            WITH (create_slot = false, copy_data = false)
        """)
        source.execute("""
            UPDATE account SET id = -id, owner = 'second' WHERE id % 3 = 0;
            DELETE FROM account WHERE id % 5 = 0;
        """)
        if replica.info.server_version // 10000 == 17:
            wait_until(lambda: "missing operator 0" in cluster.log(), "the subscriber's error")
            replica.execute("""
                CREATE UNIQUE INDEX by_btree ON account (id);
                ALTER TABLE account REPLICA IDENTITY USING INDEX by_btree;
            """)
        rows = "SELECT * FROM account ORDER BY id + 0"
        expected = source.execute(rows).fetchall()
        wait_until(lambda: replica.execute(rows).fetchall() == expected, "the replica to catch up")
        replica.execute("SELECT pmaccel_check('account_id')")
