"""Upserts with our unique indexes, which before PostgreSQL 18 need the hook in src/am/hooks."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from seeds import seeded_random
from servers import offers_extension
from subjects import scalar

from harness import wait_until

by_method = pytest.mark.parametrize("method", ["b3tree", "cceh", "wbtree"])
# More rows than a backend scouts for before it looks whether the database needs that.
PAST_THE_CENSUS = 1100

PLAIN = """
    CREATE TABLE t (id int PRIMARY KEY, code text, n int);
    CREATE UNIQUE INDEX t_code ON t USING {method} (code);
    CREATE UNIQUE INDEX t_n ON t USING {method} (abs(n)) WHERE n < 0"""
# Two levels, with columns in another order, and a partition without an index of ours.
PARTITIONED = """
    CREATE TABLE t (id int PRIMARY KEY, code text, n int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (10);
    CREATE TABLE high (n int, gone int, code text, id int NOT NULL) PARTITION BY HASH (id);
    ALTER TABLE high DROP gone;
    CREATE TABLE even PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE odd PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (38);
    CREATE UNIQUE INDEX low_code ON low USING {method} (code);
    CREATE UNIQUE INDEX odd_code ON odd USING {method} (code)"""
ACTIONS = (
    "DO NOTHING",
    "(id) DO NOTHING",
    "(id) DO UPDATE SET n = t.n + 1",
    "(id) DO UPDATE SET code = excluded.code WHERE t.n < excluded.n",
    "ON CONSTRAINT t_pkey DO UPDATE SET n = excluded.n",
    "(code) DO NOTHING",
    "(code) DO UPDATE SET n = excluded.n",
    "(abs(n)) WHERE n < 0 DO UPDATE SET n = 0",
)
FORMS = (
    "{upsert}",
    "WITH done AS ({upsert}) TABLE done",
    "WITH unread AS ({upsert}) SELECT",
    # Stops the executor before the input has ended.
    "DO $$ DECLARE first record; BEGIN {upsert} INTO first; END $$",
)


def outcome(db, statement):
    try:
        cursor = db.execute(statement)
    except psycopg.Error as error:
        assert not isinstance(error, psycopg.InternalError), statement
        return error.sqlstate, error.diag.constraint_name
    return cursor.fetchall() if cursor.description else None


def random_statement(chance):
    def row():
        code = chance.choice(["NULL", *(f"'c{n}'" for n in range(25))])
        return f"({chance.randrange(40)}, {code}, {chance.randrange(-5, 20)})"

    if chance.random() < 0.1:
        return f"DELETE FROM t WHERE id % 3 = {chance.randrange(3)}"
    rows = ", ".join(row() for _ in range(chance.choice([1, 1, 3])))
    upsert = f"INSERT INTO t VALUES {rows} ON CONFLICT {chance.choice(ACTIONS)} RETURNING *"
    return chance.choice(FORMS).format(upsert=upsert)


@by_method
@pytest.mark.parametrize("schema", [PLAIN, PARTITIONED], ids=["plain", "partitioned"])
def test_upserts_do_as_with_btree(connect, method, schema):
    chance = seeded_random()
    ours, peer = connect(), connect()
    notices = []
    ours.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    for db, name in ((ours, method), (peer, "btree")):
        db.execute(f"CREATE SCHEMA {name}; SET search_path = {name}, public")
        db.execute(schema.format(method=name))
    for _ in range(400):
        statement = random_statement(chance)
        assert outcome(ours, statement) == outcome(peer, statement), statement
    rows = "SELECT * FROM t ORDER BY id"
    assert ours.execute(rows).fetchall() == peer.execute(rows).fetchall() != []
    # Such as the warning of a relation that was left open.
    assert notices == []
    ours.execute("SELECT pmaccel_check(index) FROM pmaccel_indexes")


def test_a_partition_s_triggers_fire_once_and_its_index_keeps_its_method(db):
    db.execute(PARTITIONED.format(method="b3tree"))
    db.execute("""
        CREATE TABLE fired (id int);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO fired VALUES (NEW.id);
            INSERT INTO t SELECT 2, 'a', 0 WHERE NEW.id = 1 ON CONFLICT DO NOTHING;
            RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note();
    """)
    upsert = "INSERT INTO t VALUES (1, 'a', 0), (3, 'b', 0) ON CONFLICT (id) DO NOTHING"
    [explained] = scalar(db, f"EXPLAIN (ANALYZE, FORMAT JSON) {upsert}")
    assert [trigger["Calls"] for trigger in explained["Triggers"]] == [2]
    assert db.execute("TABLE fired").fetchall() == [(1,), (3,)]
    # For a btree, CLUSTER would sort with btree's support functions and state.
    db.execute("CLUSTER low USING low_code")
    db.execute("SELECT pmaccel_check('low_code')")


def test_an_upsert_that_waits_for_the_first_index_of_the_database(db, connect):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, code int) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF t DEFAULT;
    """)
    many = f"INSERT INTO t SELECT i, i FROM generate_series(1, {PAST_THE_CENSUS}) i"
    db.execute(f"{many} ON CONFLICT DO NOTHING")
    builder, watcher = connect(), connect()
    waits = "SELECT count(*) FROM pg_locks WHERE pid = %s AND NOT granted"
    with ThreadPoolExecutor() as threads, builder.transaction():
        builder.execute("CREATE UNIQUE INDEX ON part USING b3tree (code)")
        upsert = threads.submit(db.execute, "INSERT INTO t VALUES (0, 1) ON CONFLICT DO NOTHING")
        wait_until(lambda: scalar(watcher, waits, [db.info.backend_pid]), "the upsert to wait")
    assert upsert.result().rowcount == 0
    assert db.execute(f"{many} ON CONFLICT DO NOTHING").rowcount == 0
    assert db.execute("INSERT INTO t VALUES (0, 1) ON CONFLICT DO NOTHING").rowcount == 0


def test_a_foreign_partition_beside_ours(db, shared_cluster, database):
    if not offers_extension(db, "postgres_fdw"):
        pytest.skip("this server lacks postgres_fdw")
    db.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{shared_cluster.directory}', port '{db.info.port}', dbname '{database}');
        CREATE USER MAPPING FOR CURRENT_USER SERVER self;
        CREATE TABLE t (id int) PARTITION BY LIST (id);
        CREATE TABLE near PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE remote (id int);
        CREATE FOREIGN TABLE far PARTITION OF t DEFAULT SERVER self OPTIONS (table_name 'remote');
        CREATE UNIQUE INDEX ON near USING b3tree (id);
        CREATE UNIQUE INDEX ON remote USING b3tree (id);
    """)
    assert (
        db.execute("INSERT INTO t VALUES (1), (2), (1), (2) ON CONFLICT DO NOTHING").rowcount == 2
    )
    assert db.execute("TABLE t ORDER BY id").fetchall() == [(1,), (2,)]
