"""CBT Aggregate reads the pages of a plain scan, and nothing shows it but the time."""

import psycopg
import pytest
from cbt_plans import SHARED, analyzed_nodes, compare, force, use_mode
from scans import plan_nodes
from seeds import seeded_random

# Every length and alignment. The last two get compressed or moved out of line.
COLUMNS = {
    "bool": "i % 3 = 0",
    "int2": "i % 50",
    "int4": "i % 60",
    "int8": "i % 70",
    "uuid": "md5((i % 9)::text)::uuid",
    "name": "(i % 9)::text",
    "macaddr": "format('0:0:0:0:0:%s', i % 9)::macaddr",
    "numeric": "i % 9 / 4.0",
    "int8[]": "array_fill(1, ARRAY[i % 20])",
    "text": "repeat('x', CASE WHEN i % 97 = 0 THEN 9000 ELSE i % 8 * 20 END)",
    "bytea": "repeat('y', CASE WHEN i % 89 = 0 THEN 3000 ELSE i % 3 END)::bytea",
}


def compare_pages(db, query):
    force(db, query)
    assert "Pages" in (node.get("Input") for node in plan_nodes(db, query, "VERBOSE")), query
    return compare(db, query)


@pytest.mark.parametrize("kind", ["", "TEMP"])
def test_cbt_deforms_every_layout(db, soak, kind):
    """Some tuples have nulls, lack later columns, hold dropped ones, or are dead."""
    rng = seeded_random()
    for _ in range(40 if soak else 2):
        types = rng.sample(sorted(COLUMNS), len(COLUMNS))
        columns = ", ".join(f"c{n} {name}" for n, name in enumerate(types))
        values = ", ".join(
            f"CASE WHEN i < 600 OR i % {rng.choice([2, 13, 9999])} > 0 THEN {COLUMNS[name]} END"
            for name in types
        )
        db.execute(f"""
            CREATE {kind} TABLE t (id int, {columns});
            ALTER TABLE t ALTER c{types.index("bytea")} SET STORAGE EXTERNAL;
            INSERT INTO t SELECT i, {values} FROM generate_series(1, 1200) AS i;
            ALTER TABLE t DROP c3, ADD blank int, ADD later text DEFAULT 'old';
            UPDATE t SET later = nullif(id % 3, 0), blank = id % 2 WHERE id % 5 = 0;
            DELETE FROM t WHERE id BETWEEN 100 AND 300""")
        names = [f"c{n}" for n in range(len(types)) if n != 3] + ["blank", "later"]
        for name in names:
            other = rng.choice(names)
            where = rng.choice(["", f"WHERE {other} IS NOT NULL", "WHERE id % 3 = 0 AND id > 500"])
            compare_pages(db, f"SELECT {name}, sum(id), count({other}) FROM t {where} GROUP BY 1")
        db.execute("DROP TABLE t")


@pytest.fixture
def t(db):
    db.execute("""
        CREATE TABLE t WITH (autovacuum_enabled = off) AS
            SELECT i AS id, i % 10 AS k, i % 2 = 0 AS even, 's' || i % 7 AS s
            FROM generate_series(1, 5000) AS i;
        ANALYZE t; SET jit = off""")


def test_cbt_applies_the_filters_of_the_scan_in_order(db, t):
    for condition in ("even", "k IN (1, 2) OR s LIKE '%3'", "k <> 0 AND id / k > 70", "id < 0"):
        compare_pages(db, f"SELECT s, count(*) FROM t WHERE {condition} GROUP BY s")
    compare_pages(
        db, "SELECT id / k, sum(9 / (k - 1)) FILTER (WHERE k > 1) FROM t WHERE k > 0 GROUP BY 1"
    )
    compare_pages(
        db,
        "SELECT p, (SELECT max(n) FROM (SELECT sum(id * p) AS n FROM t WHERE k > p"
        " AND id > (SELECT p * 9) GROUP BY s) AS g) FROM generate_series(5, 9) AS p",
    )


def test_cbt_shows_a_function_no_row_that_a_policy_hides(db, t):
    db.execute("""
        CREATE FUNCTION peek(k int) RETURNS bool IMMUTABLE COST 0.001 LANGUAGE plpgsql
            AS 'BEGIN ASSERT k >= 5; RETURN true; END';
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY upper_half ON t USING (k + 0 >= 5);
        GRANT SELECT ON t TO pg_monitor; SET ROLE pg_monitor""")
    query = "SELECT k, count(*) FROM t WHERE peek(k) AND 9 / k > 0 GROUP BY k"
    assert len(compare_pages(db, query)) == 5


@pytest.mark.parametrize("settings", ["SELECT", SHARED], ids=["serial", "parallel"])
def test_cbt_leaves_the_counts_of_the_scan_alone(db, t, settings):
    query = "SELECT k, count(*) FROM t WHERE id % 3 <> 0 GROUP BY k"
    db.execute(f"{settings}; SET max_parallel_workers = 0")
    compare_pages(db, query)
    counts = []
    for mode in ("force", "off"):
        use_mode(db, mode)
        with db.transaction():
            read = "SELECT seq_scan, seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 't'"
            before = db.execute(read).fetchone()
            [scan] = [n for n in plan_nodes(db, query, "ANALYZE, BUFFERS") if "Filter" in n]
            after = db.execute(read).fetchone()
        names = ("Actual Rows", "Actual Loops", "Rows Removed by Filter", "Shared Hit Blocks")
        counts.append([*(scan[name] for name in names), after[0] - before[0], after[1] - before[1]])
    assert counts[0] == counts[1]
    assert counts[0][-1] == 5000


def test_cbt_reads_serializably(db, t, connect):
    query = "SELECT k, count(*) FROM t GROUP BY k"
    compare_pages(db, query)
    sessions = db, connect()
    for session in sessions:
        use_mode(session, "force")
        session.execute(f"BEGIN ISOLATION LEVEL SERIALIZABLE; {query}")
    for session in sessions:
        session.execute("INSERT INTO t (k) VALUES (1)")
    db.execute("COMMIT")
    with pytest.raises(psycopg.errors.SerializationFailure):
        sessions[1].execute("COMMIT")


def test_cbt_asks_the_scan_for_what_pages_cannot_give(db, t):
    for query in (
        "SELECT tableoid, count(*) FROM t GROUP BY 1",
        "SELECT k, count(t) FROM t GROUP BY 1",
        "SELECT repeat(s, k), count(*) FROM t GROUP BY 1",
        "SELECT k, count(*) FROM t WHERE random() < 2 GROUP BY 1",
        "SELECT k, count(*) FROM t WHERE id NOT IN (SELECT k FROM t) GROUP BY 1",
    ):
        compare(db, query)
        assert analyzed_nodes(db, query)[0]["Input"] == "Rows"


# Offsets of half an hour, changes at midnight and of a whole day, and odd seconds before 1900.
ZONES = ["UTC", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Kathmandu"]


@pytest.mark.parametrize("zone", ZONES)
def test_cbt_cuts_times_down_as_the_calendar_does(db, zone):
    db.execute(f"""
        CREATE TABLE c AS SELECT i, start + i * step AS at FROM generate_series(-700, 700) AS i,
            (VALUES (timestamptz '2011-10-16 03:00+00', interval '7 min'),
                ('2011-12-30 10:00+00', '431 s'), ('2012-03-31 15:00+00', '7 min'),
                ('2000-01-01 00:00+00', '1111111 min')) AS v (start, step);
        INSERT INTO c VALUES (1, 'infinity'), (2, '-infinity'), (3, NULL), (4, '9000-01-01');
        ALTER TABLE c ADD local timestamp; UPDATE c SET local = at;
        SET timezone = '{zone}'""")
    for column in ("at", "local"):
        cuts = [f"date_trunc('{unit}', {column})" for unit in ("minute", "hour", "DAY", "week")]
        keys = ", ".join([*cuts, f"date_trunc('year', {column})", f"{column}::date"])
        compare_pages(db, f"SELECT {keys}, sum(i) FROM c GROUP BY {keys}")
