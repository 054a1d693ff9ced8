"""Every way in which a live view's table can change: its rows, its definition, and its rights."""

import psycopg
import pytest
from live_support import (
    ROWS,
    TOTALS,
    View,
    catalog_size,
    create_totals,
    live_nodes,
    stop_folder,
)
from subjects import scalar


@pytest.fixture(autouse=True)
def _no_folder(db):
    stop_folder(db)


WRITES = [
    f"INSERT INTO t {ROWS(101, 120)}",
    "INSERT INTO t VALUES (NULL, 500), (NULL, -77)",
    "UPDATE t SET k = k + 1 WHERE v % 3 = 0",
    "UPDATE t SET v = 600 - v WHERE v BETWEEN 40 AND 60",
    "DELETE FROM t WHERE k = 7",
    """INSERT INTO t VALUES (1, 1), (2, 130), (3, 99)
        ON CONFLICT (v) DO UPDATE SET k = t.k + excluded.k""",
    "INSERT INTO t VALUES (1, 1), (2, 131) ON CONFLICT DO NOTHING",
    """MERGE INTO t USING generate_series(20, 140, 3) i ON v = i
        WHEN MATCHED AND i % 2 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = i + 700, k = 2
        WHEN NOT MATCHED THEN INSERT VALUES (9, i)""",
    """WITH gone AS (DELETE FROM t WHERE v < 10 RETURNING *),
        moved AS (UPDATE t SET k = 0 WHERE v BETWEEN 10 AND 15),
        also AS (DELETE FROM t WHERE v = 16)
        INSERT INTO t SELECT k, -v FROM gone""",
    """WITH also AS (INSERT INTO t VALUES (4, 150))
        MERGE INTO t USING (VALUES (151)) s (i) ON v = i
        WHEN NOT MATCHED THEN INSERT VALUES (5, i)""",
    "INSERT INTO t SELECT k, 900 + k FROM totals WHERE k IS NOT NULL",
    "COPY t (k, v) FROM PROGRAM 'printf \"1\\t-200\\n2\\t200\\n\"'",
    "UPDATE keys SET k = k + 100 WHERE k IN (1, 2)",
    "DELETE FROM keys WHERE k = 3",
    "UPDATE front SET k = 4 WHERE v > 100",
]
PARTITION_WRITES = [
    "INSERT INTO low VALUES (5, -300)",
    "INSERT INTO high (k, v) VALUES (5, 300)",
    "WITH a AS (UPDATE high SET k = 6 WHERE k = 5) DELETE FROM t WHERE k = 0",
    "DELETE FROM high WHERE k = 4",
    "MERGE INTO t USING (VALUES (300)) s (i) ON v = i WHEN MATCHED THEN UPDATE SET v = -999",
]


@pytest.mark.parametrize("role", ["origin", "replica"])
@pytest.mark.parametrize("partitioned", [False, True])
def test_each_kind_of_write_is_followed_at_once(db, partitioned, role):
    view = create_totals(db, partitioned=partitioned)
    db.execute(f"""
        CREATE TABLE keys AS SELECT generate_series(0, 20) AS k;
        ALTER TABLE keys ADD PRIMARY KEY (k);
        ALTER TABLE t ADD UNIQUE (v),
            ADD FOREIGN KEY (k) REFERENCES keys ON UPDATE CASCADE ON DELETE CASCADE;
        CREATE VIEW front AS TABLE t;
        SET session_replication_role = {role}""")
    before = view.verify(db)
    for statement in WRITES + PARTITION_WRITES * partitioned:
        with db.transaction():
            with db.transaction(force_rollback=True):
                db.execute(statement)
            assert view.verify(db) == before
            db.execute(statement)
            after = view.verify(db)
        assert after != before or (role == "replica" and "keys" in statement), statement
        before = after


def test_an_update_of_other_columns_leaves_no_state(db):
    view = create_totals(db)
    db.execute("UPDATE t SET note = 'seen', v = v; DELETE FROM t WHERE false")
    assert view.status(db, "unfolded_states") == 0
    db.execute("UPDATE t SET v = v + 1")
    assert view.status(db, "unfolded_states") == 7


def test_rows_that_the_transition_tables_of_a_partitioned_table_get_wrong(db):
    create_totals(db, partitioned=True)
    db.execute("ALTER TABLE t ADD w int GENERATED ALWAYS AS (v * 2) STORED, ADD old int DEFAULT 5")
    view = View("wide", "SELECT k, sum(w) AS w, sum(old) AS old FROM t GROUP BY k").create(db)
    merge = "MERGE INTO t USING unnest(ARRAY[{}]) i ON v = i WHEN MATCHED THEN UPDATE SET {}".format
    db.execute("SET enable_hashjoin = off; SET enable_mergejoin = off")
    for statement in (
        "INSERT INTO t VALUES (1, 177)",
        "COPY t (k, v) FROM PROGRAM 'printf \"1\\t-200\\n2\\t200\\n\"'",
        merge("1, 2, 3", "k = 8, v = v + 500"),
        merge("300, 4, 301, 70", "k = 33 WHEN NOT MATCHED THEN INSERT VALUES (9, i)"),
    ):
        db.execute(statement)
        view.verify(db)


def test_the_rows_of_partitions_are_grouped_once_whatever_their_triggers_do(db):
    view = create_totals(db, partitioned=True)
    rows = View("rows", "SELECT count(*) FROM t").create(db)
    db.execute(f"SET work_mem = 64; INSERT INTO t {ROWS(-20000, 0)}")
    assert (view.status(db, "unfolded_states"), rows.status(db, "unfolded_states")) == (7, 1)
    db.execute("""
        CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO low VALUES (NEW.k, 0);
            BEGIN
                INSERT INTO t VALUES (NEW.k, 1), (NEW.k, 2);
                IF NEW.v % 2 = 0 THEN INSERT INTO t VALUES (NEW.k, 3), (NEW.k, 4); END IF;
            EXCEPTION WHEN raise_exception THEN END;
            RETURN NULL;
        END $$;
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
        CREATE TRIGGER echo AFTER INSERT ON high FOR EACH ROW EXECUTE FUNCTION echo();
        CREATE TRIGGER fail AFTER INSERT ON low FOR EACH ROW WHEN (NEW.v = 4)
            EXECUTE FUNCTION fail()""")
    db.execute(f"INSERT INTO t {ROWS(101, 110)}")
    view.verify(db)
    assert rows.verify(db) == [f"({100 + 20001 + 10 + 10 + 5 * 2})"]


def test_a_statement_that_leaves_no_state_does_not_slow_its_transaction_down(db):
    view = create_totals(db)
    db.execute("CREATE TABLE notes (note text PRIMARY KEY); INSERT INTO notes VALUES ('seen')")
    db.execute("ALTER TABLE t ADD FOREIGN KEY (note) REFERENCES notes")
    with db.transaction():
        db.execute("UPDATE t SET note = 'seen' WHERE v = 1")
        view.verify(db)
        view.fold(db)


def test_a_stale_view_counts_the_children_that_its_table_got_meanwhile(db):
    view = create_totals(db)
    db.execute("""DO $$ DECLARE name text; BEGIN
        FOR name IN SELECT tgname FROM pg_trigger WHERE tgrelid = 't'::regclass LOOP
            EXECUTE format('DROP TRIGGER %I ON t', name);
        END LOOP; END $$""")
    db.execute("CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (8, 8)")
    assert len(view.verify_stale(db, "inheritance")) == 8


@pytest.mark.parametrize("key", ["f::text", "textin(float8out(f))", "b::text", "quote_ident(s)"])
def test_a_writers_settings_do_not_change_its_groups(db, key):
    db.execute("CREATE TABLE t AS SELECT 1 / 3::float8 AS f, 'x'::bytea AS b, 'a' AS s")
    view = View("v", f"SELECT {key}, count(*) FROM t GROUP BY 1").create(db)
    db.execute("""
        SET extra_float_digits = -3; SET bytea_output = escape; SET quote_all_identifiers = on;
        INSERT INTO t TABLE t; RESET ALL""")
    assert len(view.verify(db)) == 1


@pytest.mark.parametrize(
    ("condition", "construct"),
    [
        ("pair IS NULL", "composite"),
        ("pair = ROW(1, 1)::pair", "composite"),
        ("xmlelement(name a, at) IS DOCUMENT", "xmlelement|XML feature"),
    ],
)
def test_what_could_change_under_counted_rows_is_refused(db, condition, construct):
    db.execute("CREATE TYPE pair AS (a int, b int); CREATE TABLE t (pair pair, at timestamptz)")
    View("fields", "SELECT count(pair) FROM t WHERE ((pair).a, (pair).b) IS NULL").create(db)
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=construct):
        View("v", f"SELECT count(*) FROM t WHERE {condition}").create(db)


def test_the_parts_follow_the_view_to_another_schema(db):
    create_totals(db)
    db.execute("CREATE SCHEMA old; CREATE SCHEMA new")
    View("old.v", TOTALS).create(db)
    db.execute("ALTER VIEW old.v SET SCHEMA new; DROP SCHEMA old; DELETE FROM t WHERE v > 90")
    View("new.v", TOTALS).verify(db)


def test_cascades_within_one_table(db):
    db.execute("""
        CREATE TABLE t (k int, v int PRIMARY KEY, above int REFERENCES t ON DELETE CASCADE);
        INSERT INTO t SELECT i % 7, i, nullif(i / 2, 0) FROM generate_series(1, 100) i""")
    view = View("totals", TOTALS).create(db)
    with db.transaction():
        assert db.execute("DELETE FROM t WHERE v = 3").rowcount == 1
        view.verify(db)
        db.execute("MERGE INTO t USING (VALUES (4)) s (i) ON v = i WHEN MATCHED THEN DELETE")
        view.verify(db)


CHECK = f"""
    CREATE SEQUENCE checks;
    CREATE FUNCTION agrees() RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM nextval('checks');
        ASSERT NOT EXISTS ((TABLE totals EXCEPT {TOTALS}) UNION ({TOTALS} EXCEPT TABLE totals));
        RETURN true;
    END $$;
    CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM agrees();
        IF TG_LEVEL = 'ROW' AND TG_OP = 'INSERT' AND NEW.v > 0 THEN
            BEGIN
                INSERT INTO t VALUES (NEW.k, -NEW.v), (1, 1 / (NEW.v % 2) - 2 * NEW.v - 9);
            EXCEPTION WHEN division_by_zero THEN
                PERFORM agrees();
            END;
        END IF;
        RETURN coalesce(NEW, OLD);
    END $$"""


@pytest.mark.parametrize("partitioned", [False, True])
def test_triggers_and_functions_see_the_view_agree_in_mid_statement(db, partitioned):
    view = create_totals(db, partitioned=partitioned)
    db.execute(CHECK)
    for name in ("A", "z"):
        for when in ("BEFORE", "AFTER"):
            for level in ("ROW", "STATEMENT"):
                db.execute(f"""CREATE TRIGGER "{name} {when} {level}" {when} INSERT OR UPDATE OR
                    DELETE ON t FOR EACH {level} EXECUTE FUNCTION watch()""")
    with db.transaction():
        db.execute(f"INSERT INTO t {ROWS(101, 102)} RETURNING agrees()")
        db.execute("UPDATE t SET v = v + 1 WHERE v IN (3, 60) AND agrees()")
        db.execute("WITH d AS (DELETE FROM t WHERE v > 98 RETURNING v) SELECT agrees() FROM d")
        view.verify(db)
    assert scalar(db, "SELECT last_value FROM checks") > 100


def test_a_cursor_keeps_its_answer(db):
    view = create_totals(db)
    db.execute("""
        CREATE FUNCTION total() RETURNS numeric STABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN (SELECT sum(sum) FROM totals); END';
        CREATE FUNCTION opens() RETURNS trigger LANGUAGE plpgsql AS $$
        DECLARE midway refcursor := 'midway';
        BEGIN OPEN midway FOR SELECT total() = sum(v) FROM t; RETURN NULL; END $$;
        CREATE TRIGGER opens AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION opens()""")
    with db.transaction():
        db.execute("DELETE FROM t WHERE v > 95")
        expected = view.verify(db)
        db.execute("DECLARE early CURSOR FOR SELECT r::text FROM totals r")
        db.execute("INSERT INTO t VALUES (1, 1000); DELETE FROM t WHERE v < 50")
        view.fold(db)
        with pytest.raises(psycopg.errors.ObjectInUse), db.transaction():
            db.execute("TRUNCATE t")
        assert sorted(row for (row,) in db.execute("FETCH ALL early")) == expected
        assert scalar(db, "FETCH midway")


def test_a_statement_cannot_create_or_fold_a_view_of_the_table_that_it_changes(db):
    view = create_totals(db)
    for call in (f"pmaccel_create_live_view('v', '{TOTALS}')", "pmaccel_fold_live_view('totals')"):
        with pytest.raises(psycopg.errors.ObjectInUse):
            db.execute(f"INSERT INTO t VALUES (1, 1), (2, length({call}::text))")
    view.verify(db)


NEW = "CREATE TABLE new (LIKE t)"
ATTACH = "ALTER TABLE t ATTACH PARTITION new FOR VALUES FROM (1000) TO (2000)"
WRITE = "INSERT INTO t VALUES (1, 60)"
# After each, the states cannot be trusted until they have been built again.
DISRUPTIONS = [
    ["TRUNCATE t", WRITE],
    ["TRUNCATE low"],
    ["VACUUM FULL high"],
    ["ALTER TABLE t ALTER note TYPE bytea USING NULL"],
    ["DROP TABLE low"],
    ["ALTER TABLE t DETACH PARTITION low", "INSERT INTO low VALUES (1, 1)"],
    ["ALTER TABLE t DETACH PARTITION low CONCURRENTLY", "DELETE FROM low"],
    [NEW, "INSERT INTO new VALUES (1, 1001)", ATTACH, "INSERT INTO new VALUES (2, 1002)"],
    [
        f"{NEW}; INSERT INTO new VALUES (1, 1001); {ATTACH}",
        "DELETE FROM t WHERE v > 1000",
        "ALTER TABLE t DETACH PARTITION new",
    ],
    [
        "ALTER TABLE t DETACH PARTITION low",
        "DELETE FROM low",
        "ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (50)",
    ],
    ["ALTER TABLE t DISABLE TRIGGER ALL", WRITE, "ALTER TABLE t ENABLE TRIGGER ALL"],
    ["ALTER TABLE low DISABLE TRIGGER ALL; DELETE FROM low; ALTER TABLE low ENABLE TRIGGER ALL"],
    ["ALTER TABLE low SET UNLOGGED", "DELETE FROM low", "ALTER TABLE low SET LOGGED"],
    [WRITE, "REFRESH MATERIALIZED VIEW totals_pmaccel_unfolded"],
    ["REFRESH MATERIALIZED VIEW totals_pmaccel_folded"],
    [
        """DO $$ BEGIN EXECUTE format('DROP TRIGGER %I ON low',
            (SELECT min(tgname) FROM pg_trigger WHERE tgrelid = 'low'::regclass AND tgtype = 8));
        END $$""",
        "DELETE FROM low",
    ],
]


def test_ddl_that_makes_a_view_stale_never_makes_it_wrong(db, connect):
    other = connect()
    for statements in DISRUPTIONS:
        view = create_totals(db, partitioned=True)
        view.verify(other)
        for statement in statements:
            db.execute(statement)
            view.compare(other)
        view.verify_stale(other)
        assert view.status(db, "state") == "stale", statements
        view.fold(db)
        db.execute(f"{WRITE}; UPDATE high SET k = 3 WHERE v < 70")
        view.verify(other)
        db.execute("DROP TABLE t CASCADE")
        assert scalar(db, "SELECT count(*) FROM pg_trigger") == 0
        db.execute("DROP TABLE IF EXISTS low, new")


def test_old_and_new_sessions_agree_after_pg_trigger_is_rewritten(db, connect):
    db.execute("CREATE TABLE first (k int PRIMARY KEY REFERENCES first)")
    view = create_totals(db)
    db.execute("DROP TABLE first")
    view.verify(db)
    db.execute("VACUUM FULL pg_trigger")
    view.fold(db)
    view.verify(connect())


def test_truncating_a_table_of_the_same_transaction(db):
    with db.transaction():
        view = create_totals(db)
        db.execute(f"TRUNCATE t; {WRITE}")
        assert len(view.verify_stale(db)) == 1


def test_ddl_that_a_view_follows_without_a_rebuild(db, connect):
    other = connect()
    view = create_totals(db, partitioned=True)
    for statement in (
        f"{NEW}; {ATTACH}; INSERT INTO new VALUES (1, 1001)",
        """CREATE TABLE deep PARTITION OF t DEFAULT PARTITION BY LIST (k);
        CREATE TABLE deeper PARTITION OF deep DEFAULT;
        INSERT INTO deep VALUES (1, 5000); INSERT INTO deeper VALUES (2, 5000)""",
        "ALTER TABLE t ADD extra int DEFAULT 5, DROP note",
        "ALTER TABLE t RENAME k TO old; UPDATE high SET old = 1; ALTER TABLE t RENAME old TO k",
        "ALTER TABLE t DISABLE TRIGGER USER",
        "CREATE INDEX ON t (k); ANALYZE t",
        "VACUUM (FREEZE)",
        "REINDEX TABLE CONCURRENTLY totals_pmaccel_unfolded",
        "ALTER VIEW totals RENAME max TO most",
    ):
        db.execute(statement)
        db.execute(WRITE)
        view.verify(other)


def test_ddl_that_is_refused(db):
    view = create_totals(db)
    db.execute("CREATE TABLE other (LIKE t); CREATE TABLE whole (LIKE t) PARTITION BY LIST (k)")
    View("wholes", "SELECT count(*) FROM whole").create(db)
    for statement, message in {
        "ALTER TABLE t DROP v": "other objects depend",
        "ALTER TABLE t ALTER v TYPE bigint": "used by a view",
        "DROP TABLE t": "other objects depend",
        f"CREATE OR REPLACE VIEW totals AS {TOTALS} HAVING true": "cannot replace the query",
        "CREATE TABLE child () INHERITS (t)": '"t" has inheritance children',
        "ALTER TABLE t INHERIT other": '"t" (is|from becoming) an inheritance child',
        "ALTER TABLE whole ATTACH PARTITION t DEFAULT": '"t" (is|from becoming) a partition',
        "CREATE UNLOGGED TABLE part PARTITION OF whole DEFAULT": '"part" is unlogged',
        "DELETE FROM totals_pmaccel_folded": "materialized view",
        "TABLE totals_pmaccel_folded": "has not been populated",
        "SELECT pmaccel_drop_live_view('t')": '"t" is not a live view',
        "SELECT pmaccel_fold_live_view(NULL)": "must not be null",
        """CREATE TRIGGER mine AFTER INSERT ON other EXECUTE FUNCTION pmaccel_live_capture('1');
        INSERT INTO other VALUES (1)""": "only a live view's own triggers",
    }.items():
        with pytest.raises(psycopg.Error, match=message):
            db.execute(statement)
    view.verify(db)


@pytest.mark.parametrize(
    "statement",
    ["SELECT pmaccel_drop_live_view('totals')", "DROP VIEW totals", "ALTER TABLE t DROP v CASCADE"],
)
def test_dropping_a_view_removes_all_its_parts(db, statement):
    db.execute("""CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
        CREATE TABLE part PARTITION OF t DEFAULT""")
    kept = View("kept", "SELECT count(*) FROM t").create(db)
    before = catalog_size(db)
    View("totals", TOTALS).create(db)
    db.execute(statement)
    assert catalog_size(db) == before
    db.execute("INSERT INTO t VALUES (1)")
    assert kept.verify(db) == ["(1)"]


def test_a_replaced_function_makes_the_view_stale(db, connect):
    define = "CREATE OR REPLACE FUNCTION f(v int) RETURNS int {} LANGUAGE sql AS 'SELECT v % {}'"
    db.execute(define.format("IMMUTABLE", 2))
    db.execute(f"CREATE TABLE t (k, v) AS {ROWS(1, 20)}")
    view = View("v", "SELECT f(v), count(*) FROM t GROUP BY 1").create(db)
    writer = connect()
    writer.execute(WRITE)
    db.execute(define.format("IMMUTABLE", 3))
    view.verify_stale(writer)
    view.fold(db)
    writer.execute("INSERT INTO t VALUES (1, 5)")
    assert len(view.verify(db)) == 3
    db.execute(define.format("VOLATILE", 3))
    writer.execute(WRITE)
    view.compare(db)
    assert "not immutable" in view.status(db, "detail")


@pytest.fixture
def roles(db, connect):
    """Connections of the table's owner and of another role."""
    names = [f"{db.info.dbname}_{name}" for name in ("owner", "other")]
    for name in names:
        db.execute(f"CREATE ROLE {name} LOGIN; GRANT CREATE ON SCHEMA public TO {name}")
    return [connect(user=name) for name in names]


def test_rights_are_an_ordinary_views(db, roles):
    owner, other = roles
    view = create_totals(owner)
    owner.execute(f"GRANT INSERT ON t TO {other.info.user}")
    other.execute(WRITE)
    for statement in (
        "TABLE totals",
        "SELECT pmaccel_fold_live_view('totals')",
        "SELECT pmaccel_drop_live_view('totals')",
        f"SELECT pmaccel_create_live_view('mine', '{TOTALS}')",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            other.execute(statement)
    assert view.status(other, "groups") is None
    owner.execute(f"GRANT SELECT ON totals TO {other.info.user}; DELETE FROM t WHERE v > 95")
    assert view.reason(other) is None
    assert sorted(row for (row,) in other.execute("SELECT r::text FROM totals r")) == view.verify(
        db
    )
    assert view.status(other, "groups") == 7
    owner.execute("ALTER VIEW totals SET (security_invoker)")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="table t"):
        other.execute("TABLE totals")


def test_row_security_that_comes_later_is_obeyed(db, roles):
    owner, _ = roles
    view = create_totals(owner)
    owner.execute("""CREATE POLICY few ON t USING (v < 4);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    assert not live_nodes(owner, "TABLE totals")
    assert len(view.compare(owner)) == 3
    owner.execute("DELETE FROM t")
    view.fold(owner)
    owner.execute("ALTER TABLE t DISABLE ROW LEVEL SECURITY")
    assert len(view.verify(owner)) == 7


def test_expressions_run_as_the_tables_owner_on_the_creators_path(db, roles):
    owner, other = roles
    db.execute(f"""CREATE SCHEMA own AUTHORIZATION {owner.info.user};
        CREATE SCHEMA theirs AUTHORIZATION {other.info.user}""")
    owner.execute(f"""
        CREATE TABLE t (k int, v int); GRANT ALL ON t TO {other.info.user};
        CREATE FUNCTION own.helper() RETURNS text LANGUAGE sql AS 'SELECT current_user::text';
        CREATE FUNCTION who(v int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            IF v < 0 THEN PERFORM set_config('role', 'none', false); END IF;
            RETURN helper();
        END $$""")
    db.execute("SET search_path = public, own")
    view = View("v", "SELECT who(v), count(*) FROM t GROUP BY 1").create(db)
    other.execute("""SET search_path = theirs, public;
        CREATE FUNCTION helper() RETURNS text LANGUAGE sql AS $$SELECT 'theirs'$$""")
    other.execute(WRITE)
    assert view.reason(db) is None
    assert db.execute("TABLE v").fetchall() == [(owner.info.user, 1)]
    other.execute("INSERT INTO t VALUES (1, -1)")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("TABLE v")
    assert scalar(other, "SELECT helper() || current_user") == f"theirs{other.info.user}"


def test_the_parts_follow_the_views_owner(db, roles):
    owner, other = roles
    view = create_totals(owner)
    db.execute(
        f"GRANT SELECT ON t TO {other.info.user}; ALTER VIEW totals OWNER TO {other.info.user}"
    )
    assert db.execute("SELECT DISTINCT matviewowner FROM pg_matviews").fetchall() == [
        (other.info.user,)
    ]
    owner.execute(WRITE)
    view.verify(other)


def test_a_reader_of_a_table_cannot_get_triggers_put_on_it(db, roles):
    owner, other = roles
    owner.execute(f"CREATE TABLE t (k, v) AS {ROWS(1, 9)}; GRANT SELECT ON t TO PUBLIC")
    other.execute(f"CREATE VIEW totals AS {TOTALS}")
    for name, is_folded in (("a", "true"), ("b", "false")):
        other.execute(f"""CREATE MATERIALIZED VIEW {name} AS
            SELECT * FROM pmaccel_live_states('totals', {is_folded}, 'public') WITH NO DATA;
            CREATE INDEX ON {name} (hash)""")
    view = View("totals", TOTALS)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        view.fold(other)
    assert scalar(db, "SELECT count(*) FROM pg_trigger") == 0
    view.verify_stale(other)


def test_other_uses_of_the_marking_function_make_no_state_table(db):
    db.execute(f"CREATE TABLE t (k, v) AS {ROWS(1, 9)}; CREATE VIEW totals AS {TOTALS}")
    call = "pmaccel_live_states('totals', {}, 'public')".format
    db.execute(f"CREATE MATERIALIZED VIEW folded AS SELECT * FROM {call('true')}")
    for query in (
        f"SELECT {call('false')}::text",
        f"SELECT * FROM {call('NULL')}",
        f"SELECT states, hash FROM {call('false')}",
        f"SELECT * FROM {call('false')} UNION ALL SELECT 1, 'x'",
        f"SELECT * FROM {call('false')} GROUP BY ROLLUP (1, 2)",
    ):
        db.execute(f"CREATE MATERIALIZED VIEW unfolded AS {query}")
        assert db.execute("TABLE pmaccel_live_views").fetchall() == []
        db.execute("DROP MATERIALIZED VIEW unfolded")
