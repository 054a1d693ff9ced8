"""The view pmaccel_advice: its statements run, and leave all but the method as it was."""

import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from servers import offers_extension
from subjects import choose_scans, one_snapshot, scalar

from harness import wait_until
from harness.plans import require_index

ODD = '"odd; 100% \'""name"""'
REPLACEABLE = f"""
    CREATE SCHEMA {ODD};
    CREATE COLLATION {ODD}.{ODD} FROM "C";
    CREATE DOMAIN label AS varchar(40);
    CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN $1 * 2;
    CREATE TABLE {ODD}.{ODD} ({ODD} text, "select" int);
    CREATE INDEX "{"é" * 31}" ON {ODD}.{ODD} ({ODD} COLLATE {ODD}.{ODD}, "select");
    COMMENT ON INDEX {ODD}."{"é" * 31}" IS E'it''s 100% \\\\ $$';

    CREATE TABLE t (id int NOT NULL, word text COLLATE "C", tag label, p point, b box, tags int[]);
    INSERT INTO t SELECT i, md5(i::text), i, point(i, i), box(point(i, i)), ARRAY[i]
    FROM generate_series(1, 300) i;
    CREATE INDEX orders ON t (id DESC, word NULLS FIRST, tag DESC NULLS LAST) INCLUDE (p, b)
        WITH (fillfactor = 55, deduplicate_items = off) TABLESPACE {ODD}
        WHERE word > ' USING ';
    CREATE INDEX classes ON t (tag varchar_pattern_ops, word COLLATE "default", tags);
    CREATE INDEX computed ON t (twice(id), (id + 1), (tag::text COLLATE "C"), lower(word));
    ALTER INDEX computed ALTER 2 SET STATISTICS 7;
    CREATE UNIQUE INDEX distinct_nulls ON t (word) NULLS NOT DISTINCT;
    CREATE INDEX clustered ON t (id);
    ALTER TABLE t CLUSTER ON clustered;
    CREATE INDEX hashed ON t USING hash (word) WITH (fillfactor = 60);
    CREATE INDEX by_gist ON t USING gist (b);
    CREATE INDEX by_spgist ON t USING spgist (p);
    CREATE MATERIALIZED VIEW summary AS SELECT id FROM t;
    CREATE INDEX ON summary (id);

    CREATE TABLE parted (id int, note text) PARTITION BY RANGE (id);
    CREATE TABLE {ODD}.low PARTITION OF parted FOR VALUES FROM (0) TO (10);
    CREATE TABLE high (note text, id int) PARTITION BY LIST (note);
    CREATE TABLE rest PARTITION OF high DEFAULT;
    ALTER TABLE parted ATTACH PARTITION high DEFAULT;
    INSERT INTO parted SELECT i, i FROM generate_series(1, 30) i;
    CREATE INDEX parted_note ON parted (lower(note), id) WHERE id > 1;
    COMMENT ON INDEX rest_lower_id_idx IS 'a leaf';
    ANALYZE"""
FACTS = """
    SELECT indexrelid::regclass::text,
           regexp_replace(pg_get_indexdef(indexrelid), 'USING \\w+', ''),
           indisvalid, indisclustered, indisreplident, reltablespace, relowner,
           obj_description(indexrelid), pg_partition_root(indexrelid)::text,
           ARRAY(SELECT attstattarget FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum),
           (SELECT count(*) FROM pg_statistic WHERE starelid = c.oid)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE c.oid >= 16384 AND relnamespace <> 'pg_toast'::regnamespace ORDER BY 1"""


@pytest.fixture
def version(db):
    return db.info.server_version // 10000


def advice(db, index, column="statements"):
    return scalar(db, f"SELECT {column} FROM pmaccel_advice WHERE index = %s::regclass", [index])


def follow_all_advice(db):
    for (statement,) in db.execute("SELECT unnest(statements) FROM pmaccel_advice").fetchall():
        db.execute(statement)


def methods(db):
    query = """SELECT relname, amname FROM pg_class c JOIN pg_am m ON m.oid = relam
        WHERE relkind = 'i' AND relnamespace = 'public'::regnamespace"""
    return dict(db.execute(query).fetchall())


def test_all_but_the_method_stays(make_cluster):
    cluster = make_cluster().start()
    cluster.create_database("db")
    with cluster.connect("db") as db:
        db.execute(f"CREATE TABLESPACE {ODD} LOCATION '{cluster.make_directory('space')}'")
        db.execute(f"""CREATE ROLE app LOGIN; GRANT CREATE ON DATABASE db TO app;
            GRANT CREATE ON SCHEMA public TO app; GRANT CREATE ON TABLESPACE {ODD} TO app""")
        with cluster.connect("db", user="app") as owner:
            owner.execute(REPLACEABLE)
            before = db.execute(FACTS).fetchall()
            statements = owner.execute("SELECT unnest(statements) FROM pmaccel_advice").fetchall()
            owner.execute("SET search_path = ''")
            for (statement,) in statements:
                owner.execute(statement)
        assert db.execute(FACTS).fetchall() == before
        assert db.execute("TABLE pmaccel_advice").fetchall() == []
        others = {name: method for name, method in methods(db).items() if method != "b3tree"}
        assert others == {"hashed": "cceh", "by_gist": "fbrtree", "by_spgist": "fbrtree"}
        db.execute("SELECT pmaccel_check(index) FROM pmaccel_indexes")


def test_wbtree_is_advised_for_scattered_keys_that_outgrow_memory(db):
    db.execute("""
        CREATE TABLE t AS SELECT n, md5(n::text)::uuid AS k FROM generate_series(1, 5000) n;
        CREATE INDEX hashed ON t USING hash (k) WITH (fillfactor = 60);
        CREATE INDEX scattered ON t (k); CREATE INDEX ascending ON t (n); ANALYZE t""")
    query = """SELECT index::text, replacement, strpos(caveat, 'wbtree') > 0
        FROM pmaccel_advice ORDER BY 1"""
    small = [("ascending", "b3tree", None), ("hashed", "cceh", None), ("scattered", "b3tree", None)]
    assert db.execute(query).fetchall() == small
    db.execute("SET effective_cache_size = '64kB'")
    large = [small[0], ("hashed", "wbtree", None), ("scattered", "b3tree", True)]
    assert db.execute(query).fetchall() == large
    follow_all_advice(db)
    assert methods(db) == {index: method for index, method, _ in large}
    db.execute("SELECT pmaccel_check('hashed')")


def test_writes_go_on_while_the_statements_wait_for_a_writer(db, connect):
    db.execute("CREATE TABLE t (id int); CREATE INDEX i ON t (id)")
    slow, other = connect(), connect(options="-c lock_timeout=30s")
    waits = "SELECT count(*) FROM pg_locks WHERE pid = %s AND NOT granted"
    for statement in advice(db, "i"):
        with ThreadPoolExecutor() as threads, slow.transaction():
            slow.execute("INSERT INTO t VALUES (1)")
            step = threads.submit(db.execute, statement)
            wait_until(
                lambda step=step: step.done() or scalar(other, waits, [db.info.backend_pid]),
                "the statement to wait or end",
            )
            other.execute("INSERT INTO t VALUES (2)")
        step.result()
    assert methods(db) == {"i": "b3tree"}
    db.execute("SELECT pmaccel_check('i')")


def test_a_replica_identity_moves_to_the_replacement(db, version):
    db.execute("""CREATE TABLE t (id int NOT NULL); CREATE UNIQUE INDEX i ON t (id);
        ALTER TABLE t REPLICA IDENTITY USING INDEX i""")
    before = db.execute(FACTS).fetchall()
    assert ("subscriber" if version == 17 else "lock") in advice(db, "i", "concat(reason, caveat)")
    follow_all_advice(db)
    assert methods(db) == {"i": "btree" if version == 17 else "b3tree"}
    assert db.execute(FACTS).fetchall() == before


def test_the_reasons_to_stay(db, version):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, a int UNIQUE, b int, p point, r int4range, j jsonb,
                        EXCLUDE USING gist (r WITH &&));
        CREATE UNIQUE INDEX referenced ON t (b);
        CREATE TABLE child (b int CONSTRAINT link REFERENCES t (b));
        CREATE INDEX by_gin ON t USING gin (j);
        CREATE INDEX two_points ON t USING gist (p, p);
        CREATE INDEX covering ON t USING gist (p) INCLUDE (a);
        CREATE INDEX ranges ON t USING gist (r);
        CREATE INDEX named ON t (a);
        CREATE VIEW watcher AS SELECT pg_relation_size('named'::regclass);
        CREATE TABLE member (id int); CREATE INDEX owned ON member (id);
        ALTER EXTENSION plpgsql ADD TABLE member;
        CREATE TABLE parted (id int) PARTITION BY LIST (id);
        CREATE UNIQUE INDEX whole ON parted (id);
        CREATE TABLE part PARTITION OF parted DEFAULT;
        CREATE INDEX invalid ON ONLY parted ((id + 1));
        CREATE TABLE keyed (id int) PARTITION BY LIST (id);
        CREATE TABLE keyed_part PARTITION OF keyed DEFAULT;
        CREATE INDEX above ON keyed (id);
        CREATE VIEW part_watcher AS SELECT 'keyed_part_id_idx'::regclass;
        CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
        CREATE TABLE spread (id int) PARTITION BY LIST (id);
        CREATE FOREIGN TABLE far PARTITION OF spread DEFAULT SERVER nowhere;
        CREATE INDEX abroad ON spread (id);
        CREATE MATERIALIZED VIEW summary AS SELECT 1 AS id;
        CREATE UNIQUE INDEX refreshing ON summary (id);
        CREATE TEMPORARY TABLE scratch (id int UNIQUE);
        SELECT pmaccel_create_live_view('live', 'SELECT b, count(*) FROM child GROUP BY b');
    """)
    expected = {
        "t_pkey": "primary key",
        "t_a_key": "UNIQUE constraint",
        "t_r_excl": "exclusion constraint",
        "referenced": "foreign key link of public.child",
        "by_gin": "no method like gin",
        "two_points": "only one column",
        "covering": "no INCLUDE",
        "ranges": "no operator class like range_ops$",
        "named": "view public.watcher depends",
        "owned": "extension plpgsql",
        "invalid": "invalid",
        "above": "^partition public.keyed_part_id_idx: .* depends",
        "keyed_part_id_idx": "part of public.above",
        "abroad": "foreign partition",
        "live_pmaccel_folded_hash_idx": "live view",
    }
    if version < 18:
        expected |= {"whole": "partitioned table", "part_id_idx": "whole", "refreshing": "REFRESH"}
    follow_all_advice(db)
    rows = db.execute("SELECT index::text, reason, replacement, statements FROM pmaccel_advice")
    reasons = {index: reason for index, reason, *rest in rows if rest == [None, None]}
    assert reasons.keys() == expected.keys()
    assert {
        name: text for name, text in reasons.items() if not re.search(expected[name], text)
    } == {}


@pytest.mark.parametrize(
    ("extension", "value", "index", "query"),
    [
        ("citext", "i::text::citext", "btree (k)", "WHERE k = '7'"),
        ("citext", "i::text::citext", "hash (k)", "WHERE k = '7'"),
        ("cube", "cube(i)", "gist (k)", "WHERE k && cube(7)"),
        ("postgis", "ST_Point(i, i)", "gist (k)", "WHERE ST_DWithin(k, ST_Point(7, 7), 1)"),
        ("postgis", "ST_Point(i, i)", "spgist (k)", "WHERE k && ST_Point(7, 7)"),
        ("postgis", "ST_Point(i, i)::geography", "gist (k)", "WHERE k && 'POINT(7 7)'::geography"),
        (
            "vector",
            "ARRAY[i]::vector(1)",
            "hnsw (k vector_l2_ops) WITH (m = 8)",
            "ORDER BY k <-> '[7]'",
        ),
        ("vector", "ARRAY[i]::vector(1)", "ivfflat (k)", "ORDER BY k <-> '[7]'"),
    ],
)
def test_a_missing_class_says_how_to_get_it(db, extension, value, index, query):
    if not offers_extension(db, extension):
        pytest.skip(f"this server lacks the extension {extension}")
    db.execute(f"""CREATE EXTENSION {extension};
        CREATE TABLE t AS SELECT i, {value} AS k FROM generate_series(1, 50) i;
        CREATE INDEX i ON t USING {index}""")
    remedy = re.search(r"runs (.*)|extension (\w+) may", advice(db, "i", "reason"))
    db.execute(f"SELECT {remedy[1]}" if remedy[1] else f"CREATE EXTENSION {remedy[2]}")
    assert (advice(db, "i", "caveat") is not None) == (extension == "vector")
    follow_all_advice(db)
    assert scalar(db, "SELECT index::text FROM pmaccel_indexes") == "i"
    with one_snapshot(db):
        choose_scans(db, indexed=True)
        require_index(db, f"SELECT i FROM t {query} LIMIT 1", "i")
        assert scalar(db, f"SELECT i FROM t {query} LIMIT 1") == 7


def test_a_failed_build_leaves_the_original(db):
    db.execute("""
        CREATE FUNCTION picky(int) RETURNS int IMMUTABLE RETURN $1;
        CREATE TABLE t AS SELECT 0 AS id;
        CREATE UNIQUE INDEX i ON t (picky(id));
        CREATE OR REPLACE FUNCTION picky(int) RETURNS int IMMUTABLE RETURN 1 / $1;
    """)
    build, swap, *_, drop = advice(db, "i")
    with pytest.raises(psycopg.errors.DivisionByZero):
        db.execute(build)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="new index is invalid"):
        db.execute(swap)
    db.execute(drop)
    assert methods(db) == {"i": "btree"}


@pytest.mark.parametrize("table", ["t", "part"])
def test_an_attempt_that_was_cut_short_can_be_made_again(db, table):
    for done in range(1, 5):
        db.execute(f"""DROP TABLE IF EXISTS t;
            CREATE TABLE t (id int) PARTITION BY LIST (id);
            CREATE TABLE part PARTITION OF t DEFAULT;
            CREATE INDEX i ON {table} (id)""")
        before = db.execute(FACTS).fetchall()
        for statement in advice(db, "i")[:done]:
            db.execute(statement)
        follow_all_advice(db)
        assert db.execute(FACTS).fetchall() == before
        assert set(methods(db).values()) == {"b3tree"}


def test_a_swap_checks_its_arguments_and_the_caller(db):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int);
        CREATE INDEX a ON t (id); CREATE INDEX b ON t (id); CREATE UNIQUE INDEX c ON t (id);
        CREATE INDEX d ON u (id)""")
    for arguments, fault in {
        "'a', NULL": "two indexes",
        "NULL, NULL": "two indexes",
        "'a', 'a'": "two indexes",
        "'a', 'd'": "two indexes",
        "'t', 'u'": "two indexes",
        "'c', 'a'": "unique",
        "'t_pkey', 'c'": "constraint",
    }.items():
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=fault):
            db.execute(f"SELECT pmaccel_swap_indexes({arguments})")
    db.execute("SET ROLE pg_monitor")
    assert advice(db, "a")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("SELECT pmaccel_swap_indexes('a', 'b')")
