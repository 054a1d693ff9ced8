"""Lists, skipped columns and row comparisons: their rows, and the work that they take."""

import itertools

import pytest
from b3tree_grids import COLUMNS, Grid, listed
from scans import index_nodes, parallel_plans, steer
from seeds import seeded_random
from servers import await_waiter, in_background
from subjects import scalar

QUERIES = 150

# A class whose comparisons we can count. It has no prefixes, so every step of a search calls it.
COUNTED_CLASS = """
    CREATE FUNCTION counted_order(int, int) RETURNS int IMMUTABLE LANGUAGE internal AS 'btint4cmp';
    CREATE OPERATOR CLASS counted_ops FOR TYPE int USING b3tree AS OPERATOR 1 <, OPERATOR 2 <=,
        OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 counted_order(int, int)"""
START_COUNTING = """CREATE SEQUENCE comparisons;
    CREATE OR REPLACE FUNCTION counted_order(int, int) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS $$BEGIN PERFORM nextval('comparisons'); RETURN btint4cmp($1, $2); END$$"""
COMPARISONS = "SELECT last_value FROM comparisons"
SEARCHES = "SELECT pg_stat_get_xact_numscans('t_key'::regclass)"


def by_index(db, query):
    steer(db, "Index Scan")
    assert index_nodes(db, query, "t_key"), query
    return db.execute(query).fetchall()


def by_table(db, query):
    steer(db, "Seq Scan")
    return db.execute(query).fetchall()


def wander(db, chance, query, rows):
    """A cursor that keeps turning round."""
    with db.transaction():
        db.execute(f"DECLARE c SCROLL CURSOR FOR {query}")
        position = -1
        for _ in range(8):
            step, count = chance.choice([1, 1, -1]), chance.choice([1, 3, 40, 600])
            passed = range(position + step, position + step * (count + 1), step)
            moved = db.execute(f"FETCH FORWARD {step * count} c").fetchall()
            assert moved == [rows[at] for at in passed if 0 <= at < len(rows)], query
            position = min(max(passed[-1], -1), len(rows))


@pytest.mark.parametrize("type_name", ["int", "numeric"])
def test_any_mix_of_conditions_gives_the_rows_of_the_table(db, type_name, soak):
    chance = seeded_random()
    found = 0
    for number in range(QUERIES * (50 if soak else 1)):
        if number % 15 == 0:
            grid = Grid(chance, type_name)
            grid.create(db)
        unordered = grid.query()
        query = f"{unordered} ORDER BY {grid.keys(backward=chance.random() < 0.5)}"
        rows = by_table(db, query)
        assert by_index(db, query) == rows, query
        if number % 5 == 0:
            wander(db, chance, query, rows)

        # Before PostgreSQL 17, an ordered scan gets no list on a later column.
        assert sorted(by_index(db, unordered), key=repr) == sorted(rows, key=repr), unordered
        if number % 15 == 1:
            with parallel_plans(db):
                assert sorted(db.execute(unordered), key=repr) == sorted(rows, key=repr), unordered
        found += len(rows)
    assert found > 0


def create_cube(db, keys):
    """All 40,000 combinations of 4 values of a, 100 of b and 100 of c."""
    db.execute("""CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT a, b, c
        FROM generate_series(1, 4) a, generate_series(1, 100) b, generate_series(1, 100) c""")
    db.execute(f"CREATE INDEX t_key ON t USING b3tree ({keys})")
    db.execute("VACUUM ANALYZE t")


def create_counted_cube(connect, directions):
    """Returns a new connection, which looks the function up again."""
    db = connect()
    db.execute(COUNTED_CLASS)
    pairs = zip(COLUMNS, directions, strict=True)
    create_cube(db, ", ".join(f"{column} counted_ops {direction}" for column, direction in pairs))
    db.execute(START_COUNTING)
    return connect()


def work_of(db, query, counter):
    expected = by_table(db, query)
    steer(db, "Index Scan")
    [node] = index_nodes(db, query, "t_key")
    assert "Filter" not in node
    with db.transaction():
        before = scalar(db, counter)
        assert sorted(db.execute(query)) == sorted(expected) != []
        work = scalar(db, counter) - before
    assert work > 0
    return work


@pytest.mark.parametrize("directions", [("ASC", "ASC", "ASC"), ("ASC", "DESC", "ASC")])
def test_a_page_after_a_row_is_found_without_reading_its_ties(connect, directions):
    db = create_counted_cube(connect, directions)
    narrow = [
        "(a, b, c) > (4, 100, 90)",
        "(a, b, c) <= (1, 1, 10)",
        "a = 2 AND (b, c) >= (100, 95)",
        "(a, b, c) > (2, 100, 95) AND (a, b, c) < (3, 1, 5)",
    ]
    for condition in narrow:
        assert work_of(db, f"SELECT * FROM t WHERE {condition}", COMPARISONS) < 600, condition


def test_skips_and_lists_cost_what_their_matches_do(connect):
    db = create_counted_cube(connect, ["ASC", "DESC", "ASC"])
    assert work_of(db, "SELECT * FROM t WHERE b = 7 AND c < 4", COMPARISONS) < 1500
    assert work_of(db, "SELECT * FROM t WHERE a > 1 AND b = 7 AND c < 4", COMPARISONS) < 1500

    # Of 8,000,000 combinations, the table has eight.
    a, b, c = (listed([1, 3, *range(1000, 1198)]) for _ in COLUMNS)
    query = f"SELECT * FROM t WHERE a = {a} AND b = {b} AND c = {c}"
    assert work_of(db, query, SEARCHES) < 20


def test_a_scan_reads_on_where_skipping_would_not_pay(db):
    create_cube(db, "b, c, a")
    assert work_of(db, "SELECT * FROM t WHERE a = 2", SEARCHES) < 100, "there are 10,000 ranges"


def test_a_free_planner_skips_and_pages(db):
    create_cube(db, "a, b, c")
    db.execute("ALTER TABLE t ADD COLUMN other int")
    for query in (
        "SELECT * FROM t WHERE b = 7 AND c < 4",
        "SELECT * FROM t WHERE a = 1 AND (b, c) < (50, 7) ORDER BY b DESC, c DESC LIMIT 20",
    ):
        [node] = index_nodes(db, query, "t_key")
        assert "Filter" not in node


def test_a_join_can_compare_rows(db):
    create_cube(db, "a, b, c")
    query = """SELECT next.* FROM t, LATERAL (SELECT * FROM t n
        WHERE (n.a, n.b, n.c) > (t.a, t.b, t.c) ORDER BY a, b, c LIMIT 1) next
        WHERE t.b = 100 AND t.c = 100 ORDER BY 1"""
    assert any("ROW(" in node["Index Cond"] for node in index_nodes(db, query, "t_key"))
    assert db.execute(query).fetchall() == list(itertools.product([2, 3, 4], [1], [1]))


def test_a_join_by_equality_can_compare_rows_too(db):
    create_cube(db, "a, b, c")
    db.execute("CREATE TABLE marks AS SELECT 2 AS a, 100 AS b, 97 AS c; ANALYZE marks")
    query = """SELECT t.c FROM marks m JOIN t ON t.a = m.a AND (t.b, t.c) > (m.b, m.c)"""
    [node] = index_nodes(db, query, "t_key")
    assert "a = m.a" in node["Index Cond"]
    assert "ROW(b, c) > ROW(m.b, m.c)" in node["Index Cond"]
    assert sorted(db.execute(query)) == [(98,), (99,), (100,)]


def test_a_row_comparison_is_rechecked_whole_after_a_concurrent_update(db, connect):
    create_cube(db, "a, b, c")
    query = "SELECT * FROM t WHERE (a, b, c) > (4, 100, 98) FOR UPDATE"
    assert "Filter" not in index_nodes(db, query, "t_key")[0]
    with connect() as writer, writer.transaction():
        writer.execute("UPDATE t SET a = 5, b = 1, c = 1 WHERE (a, b, c) = (4, 100, 99)")
        writer.execute("UPDATE t SET c = 1 WHERE (a, b, c) = (4, 100, 100)")
        locking = in_background(db.execute, query)
        await_waiter(connect(), "transactionid")
    assert locking.result().fetchall() == [(5, 1, 1)]


def test_explain_shows_a_row_whole_and_leaves_a_cached_plan_usable(db):
    create_cube(db, "a, b, c")
    db.execute("ALTER TABLE t SET (parallel_workers = 2)")
    steer(db, "Index Only Scan")
    db.execute("PREPARE page AS SELECT * FROM t WHERE (a, b) > (1, 90) AND sqrt(c) < 2")
    with parallel_plans(db, leader_helps=False):
        for options in ("COSTS", "ANALYZE"):
            [node] = index_nodes(db, "EXECUTE page", "t_key", options)
            assert (node["Node Type"], node["Parallel Aware"]) == ("Index Only Scan", True)
            assert node["Index Cond"] == "(ROW(a, b) > ROW(1, 90))"
            assert db.execute("EXECUTE page").rowcount == 930
