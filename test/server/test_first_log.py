"""An index of release 1.0 gets its log from its table, beside writers."""

import psycopg
import pytest
from seeds import seeded_random
from servers import (
    CLOSE_GATE,
    GATE,
    GATED_ROW,
    NO_WORKERS,
    OPEN_GATE,
    await_waiter,
    crash,
    in_background,
    restart_without_logs,
    start_server,
)
from subjects import METHODS, create_tables, expect_opened_by, scalar, tables_of
from traffic import Traffic, create_busy_tables, vacuum, write

PREPARING = {"max_prepared_transactions": 2}
# It keeps the gate closed from the moment that the server starts again.
PREPARE_GATE = "BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'gate'"


def names(tables):
    return [table.index for table in tables]


@pytest.mark.parametrize("ending", ["finishes", "crashes"])
def test_writers_go_on_while_the_table_is_read(make_cluster, ending):
    """But for those of an sstree, which must first learn the length of its vectors."""
    cluster, db = start_server(make_cluster, PREPARING)
    subjects = [subject for subject in METHODS if subject.method != "sstree"]
    tables = create_tables(db, subjects, predicate=GATE)
    db.execute("BEGIN")
    for table in tables:
        table.insert(db, 1501, 1600)
    db.execute(f"PREPARE TRANSACTION 'old'; {PREPARE_GATE}")
    db = restart_without_logs(cluster, db, names(tables))
    await_waiter(db, "advisory")

    running = cluster.connect()
    running.execute("BEGIN")
    for table in tables:
        table.run(db, "UPDATE {table} SET note = 1 WHERE n % 20 = 1 AND n < 1000")
        table.insert(db, 2001, 2100)
        table.insert(running, 3001, 3100)
    if ending == "crashes":
        db = crash(cluster)
    db.execute("COMMIT PREPARED 'gate'")
    for table in tables:
        table.await_ready(db)
    if ending == "finishes":
        running.execute("COMMIT")
    db.execute("COMMIT PREPARED 'old'")
    expect_opened_by(db, tables, "rebuild")


def test_random_traffic_from_the_first_moment(make_cluster, soak):
    cluster, db = start_server(make_cluster)
    tables = create_busy_tables(db)
    chance = seeded_random()
    for _ in range(30 if soak else 2):
        db = restart_without_logs(cluster, db, names(tables))
        with Traffic(cluster.connect, chance, tables, [write, write, vacuum]) as traffic:
            traffic.await_actions(10)
        for table in tables:
            table.await_ready(db)
            table.verify(db)


def test_it_outlasts_the_toasted_values_of_deleted_rows(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    tables = create_tables(db, METHODS, predicate=f"{GATE} AND md5(tag) <> ''")
    for table in tables:
        table.run(db, "ALTER TABLE {table} ALTER tag SET STORAGE EXTERNAL")
        table.insert(db, 2001, 2500)
        table.run(db, "INSERT INTO {table} VALUES (0, NULL, repeat('x', 9000), 0)")
    db = restart_without_logs(cluster, db, names(tables))
    toast = "SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = %s"
    for table in tables:
        with cluster.connect() as old_reader:
            old_reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            table.run(db, "DELETE FROM {table} WHERE n = 0")
            db.execute(CLOSE_GATE)
            rebuild = in_background(table.ensure_ready, cluster.connect())
            await_waiter(db, "advisory")
        db.execute(f"VACUUM {scalar(db, toast, [table.name])}")
        db.execute(OPEN_GATE)
        rebuild.result()
        expect_opened_by(db, [table], "rebuild")


def test_it_passes_over_a_row_that_its_writer_cannot_index(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    tables = tables_of(METHODS, predicate="1 / (note + 1) >= 0")
    for table in tables:
        table.create(db, indexed=False)
        table.run(db, f"CREATE INDEX ON {{table}} (n) WHERE {GATE}; {{create_index}}")
    db = restart_without_logs(cluster, db, names(tables))
    for table in tables:
        db.execute(CLOSE_GATE)
        doomed = in_background(table.insert, cluster.connect(), GATED_ROW, GATED_ROW, -1)
        await_waiter(db, "advisory")
        table.insert(cluster.connect(), 2001, 2001)
        db.execute(OPEN_GATE)
        assert doomed.exception().sqlstate == "22012"
        expect_opened_by(db, [table], "rebuild")


UNFIT_ROWS = [
    # The index, the type of k, and values that it takes and refuses.
    ("b3tree (k)", "text", "n::text", "(SELECT string_agg(md5(i::text), '') FROM thousand i)"),
    ("buckethash ((1000 / k))", "int", "n", "0"),
    ("cceh ((k::positive))", "int", "n", "-1"),
    ("fbrtree (k) WHERE is_sound(k)", "point", "point(n, n)", "point(-1, 0)"),
    ("sstree (k)", "real[]", "ARRAY[n, 1]", "'{NaN,1}'"),
    ("b3tree (vetted(k))", "int", "n", "0"),
]


def test_it_passes_over_deleted_rows_that_cannot_be_indexed(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS | PREPARING)
    db.execute("""
        CREATE VIEW thousand AS SELECT generate_series(1, 1000) AS n;
        CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE FUNCTION is_sound(p point) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS
            'BEGIN ASSERT p[0] > 0; RETURN true; END';
        CREATE FUNCTION vetted(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            $$BEGIN IF k = 0 THEN RAISE SQLSTATE 'U0001'; END IF; RETURN k; END$$""")
    for index, type_name, fit, unfit in UNFIT_ROWS:
        # It holds no snapshot for the build to wait for, and still keeps deleted rows from dying.
        db.execute("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'old'")
        db.execute(f"""CREATE TABLE t (n int, k {type_name});
            INSERT INTO t SELECT n, CASE WHEN n % 100 < 2 THEN {unfit}::{type_name} ELSE {fit} END
            FROM thousand; DELETE FROM t WHERE n % 100 < 5""")
        db.execute(f"CREATE INDEX CONCURRENTLY t_k ON t USING {index}")
        db = restart_without_logs(cluster, db, ["t_k"])
        db.execute("SELECT pmaccel_check('t_k')")
        assert scalar(db, "SELECT opened_by FROM pmaccel_indexes") == "rebuild"

        # An older snapshot could use a new index, so that must hold every row or fail.
        with pytest.raises(psycopg.DatabaseError) as refusal:
            db.execute(f"CREATE INDEX ON t USING {index}")
        assert refusal.value.sqlstate in {"54000", "22012", "23514", "P0004", "22000", "U0001"}
        db.execute("DROP TABLE t")
        db.execute("ROLLBACK PREPARED 'old'")
