"""Live views against their queries, under a random mix of writes, DDL, savepoints and folds."""

import psycopg
import pytest
from live_support import View, create_totals, stop_folder
from seeds import seeded_random

VIEWS = (
    View("sums", "SELECT k, count(*), sum(w), min(v), max(note) FROM t GROUP BY k"),
    View("shares", "SELECT f(v) AS k, max(k), sum(60 / (v - 13)) FROM t WHERE k < 6 GROUP BY 1"),
    View("overall", "SELECT count(*) AS k, avg(v), max(v) FILTER (WHERE k = 2) FROM t"),
)
FUNCTION = "CREATE OR REPLACE FUNCTION f(v int) RETURNS int IMMUTABLE RETURN v % ({k} + 2)"
SOURCE = "generate_series({v}, {v} + 40, 9) i"
WRITES = [
    f"INSERT INTO t (k, v) SELECT i % 7, i FROM {SOURCE} ON CONFLICT DO NOTHING",
    f"INSERT INTO t (k, v) SELECT {{k}}, i FROM {SOURCE} ON CONFLICT (v) DO UPDATE SET k = t.k + 1",
    "UPDATE t SET k = {k}, note = repeat('n', {v}) WHERE v % 9 = {k}",
    "UPDATE t SET v = {v} WHERE v = {v} + 30",
    "DELETE FROM t WHERE v % 11 = {k} OR v = 13",
    "UPDATE t SET above = (SELECT max(v) FROM t WHERE v < {v}) WHERE v BETWEEN {v} AND {v} + 2",
    f"""MERGE INTO t USING {SOURCE} ON v = i WHEN MATCHED AND k = {{k}} THEN DELETE
        WHEN MATCHED THEN UPDATE SET k = {{k}} WHEN NOT MATCHED THEN INSERT (k, v) VALUES (1, i)""",
    """WITH a AS (DELETE FROM t WHERE v = {v} + 1), b AS (UPDATE t SET k = 0 WHERE v = {v} + 2)
        MERGE INTO t USING (VALUES ({v})) s (i) ON v = i WHEN MATCHED AND k > 3 THEN DELETE
        WHEN MATCHED THEN UPDATE SET k = 5 WHEN NOT MATCHED THEN INSERT (k, v) VALUES (2, i)""",
    "UPDATE {leaf} SET k = (SELECT count FROM sums WHERE k = {k}) % 7 WHERE v % 13 = {k}",
    "DELETE FROM {leaf} WHERE k = {k} AND v > {v}",
    "INSERT INTO {leaf} (k, v) VALUES (NULL, {v})",
]
DDL = [
    FUNCTION,
    "TRUNCATE {leaf}",
    "ALTER TABLE {leaf} DISABLE TRIGGER ALL; DELETE FROM {leaf} WHERE k = {k}; "
    "ALTER TABLE {leaf} ENABLE TRIGGER ALL",
    "ALTER TABLE t ADD extra float8 DEFAULT random()",
    "ALTER TABLE t ADD extra int DEFAULT 1",
    "ALTER TABLE t DROP extra",
    "ALTER TABLE t ADD CONSTRAINT tree FOREIGN KEY (above) REFERENCES t (v) ON DELETE CASCADE",
    "ALTER TABLE t ADD CONSTRAINT tree FOREIGN KEY (above) REFERENCES t (v) ON DELETE SET NULL",
    "ALTER TABLE t DROP CONSTRAINT tree",
    "CREATE TRIGGER echo AFTER UPDATE ON {leaf} FOR EACH ROW EXECUTE FUNCTION echo()",
    "DROP TRIGGER echo ON {leaf}",
    "REINDEX TABLE sums_pmaccel_unfolded",
    "REFRESH MATERIALIZED VIEW sums_pmaccel_folded",
    "SET session_replication_role = replica",
    "RESET session_replication_role",
]
PARTITION_DDL = [
    "ALTER TABLE t DETACH PARTITION low",
    "ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (MINVALUE) TO (50)",
    "DROP TABLE high",
    "CREATE TABLE high PARTITION OF t FOR VALUES FROM (50) TO (1000)",
]
SETUP = """
    ALTER TABLE t ADD PRIMARY KEY (v), ADD above int, ADD w int GENERATED ALWAYS AS (k * v) STORED;
    CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO t (k, v) VALUES (NEW.k, NEW.v + 1);
        RETURN NULL;
    EXCEPTION WHEN integrity_constraint_violation THEN RETURN NULL;
    END $$"""
# PostgreSQL's own refusals of a statement that does not fit the moment.
MISFITS = (
    psycopg.IntegrityError,
    psycopg.ProgrammingError,
    psycopg.NotSupportedError,
    psycopg.errors.DependentObjectsStillExist,
)


def answer(db, source, where):
    """It is prepared, so its plan outlives what DDL does not invalidate."""
    query = f"SELECT r::text FROM {source} r WHERE {where}"
    try:
        with db.transaction():
            return sorted(db.execute(query, prepare=True))
    except psycopg.errors.DivisionByZero:
        return None


def compare(db, random):
    """Returns how many of the views used their states."""
    live = 0
    for view in VIEWS:
        where = random.choice(["true", "true", "k = 1", "k IN (0, 2)"])
        ours = answer(db, view.name, where)
        assert ours == answer(db, f"({view.query})", where), view.name
        live += view.status(db, "state = 'live'")
    return live


def try_statement(db, statement, is_kept):
    try:
        with db.transaction(force_rollback=not is_kept):
            db.execute(statement)
    except MISFITS:
        pass
    except psycopg.errors.DivisionByZero:
        assert "pmaccel_fold_live_view" in statement


@pytest.mark.parametrize("partitioned", [False, True])
def test_views_equal_their_queries_under_random_writes_and_ddl(db, connect, soak, partitioned):
    random = seeded_random()
    stop_folder(db)
    create_totals(db, partitioned=partitioned)
    db.execute(f"DELETE FROM t WHERE v = 13; {SETUP}; {FUNCTION.format(k=1)}")
    for view in VIEWS:
        view.create(db)
    sessions = [db, connect()]
    folds = [f"SELECT pmaccel_fold_live_view('{view.name}')" for view in VIEWS]
    kinds = [WRITES] * 5 + [folds] * 3 + [DDL + PARTITION_DDL * 2 * partitioned]
    rounds = 1500 if soak else 60
    live = 0
    for _ in range(rounds):
        random.shuffle(sessions)
        with sessions[0].transaction(force_rollback=random.random() < 0.1):
            for _ in range(random.randint(1, 5)):
                leaf = random.choice(["t", "low", "high"]) if partitioned else "t"
                statement = random.choice(random.choice(kinds))
                values = {"k": random.randrange(7), "v": random.randrange(100), "leaf": leaf}
                try_statement(sessions[0], statement.format(**values), random.random() < 0.9)
            compare(sessions[0], random)
        live += compare(sessions[1], random)
    assert live > rounds / 2
