"""The recipe of docs/shards.md, on a coordinator and two shards, against one unsharded table."""

import contextlib
import json
import re
from dataclasses import dataclass

import pytest
from manual import examples
from psycopg import errors, sql

from harness import Cluster, wait_until
from harness.plans import walk

PAGE = "docs/shards.md"
K = 10
FETCH_SIZE = 100
NEAREST = f"SELECT author, product FROM reviews ORDER BY v <-> {{0}} LIMIT {K}"
UNION = f"""SELECT author, product
    FROM ((SELECT * FROM reviews_0 ORDER BY v <-> {{0}} LIMIT {K}) UNION ALL
          (SELECT * FROM reviews_1 ORDER BY v <-> {{0}} LIMIT {K})) AS shards
    ORDER BY v <-> {{0}} LIMIT {K}"""
FUNCTION = f"SELECT author, product FROM nearest_reviews({{0}}, {K})"
LITERAL = "'{0.1,0.7,0.2}'"
SETTINGS = {"fsync": False, "jit": False, "autovacuum": False}
LOGGING_PLANS = {
    "shared_preload_libraries": "pmaccel, auto_explain",
    "auto_explain.log_min_duration": 0,
    "auto_explain.log_analyze": True,
    "auto_explain.log_timing": False,
    "auto_explain.log_format": "json",
}


@dataclass
class RemotePlan:
    """One statement as a shard ran it."""

    query: str
    nodes: list[dict]

    @property
    def rows(self):
        return self.nodes[0]["Actual Rows"]

    def searches(self, index, by):
        return any(node.get("Index Name") == index and by in node for node in self.nodes)

    @property
    def uses_cbt(self):
        return any(node.get("Custom Plan Provider") == "CBT Aggregate" for node in self.nodes)


@dataclass
class Outcome:
    rows: list | None
    plans: list[list[RemotePlan]]  # for each shard

    @property
    def one_plan_each(self):
        assert [len(plans) for plans in self.plans] == [1, 1]
        return [plan for [plan] in self.plans]


def logged_plans(log):
    for start in re.finditer(r"plan:\s+(?=\{)", log):
        plan, _ = json.JSONDecoder().raw_decode(log, start.end())
        yield RemotePlan(plan["Query Text"], list(walk(plan["Plan"])))


class Site:
    def __init__(self, coordinator, shards):
        self.coordinator = coordinator
        self.shards = shards
        self.db = coordinator.connect()
        self.outcomes = {}
        for example in examples(PAGE):
            self._follow(example)

        # The oracle has no index, and groups by the stock plan.
        coordinator.create_database("whole")
        self.whole = coordinator.connect("whole", options="-c pmaccel.cbt=off")
        self.whole.execute(self.statement("CREATE TABLE reviews").partition("PARTITION")[0])
        self.whole.execute(self.statement("INSERT INTO reviews"))

    def _follow(self, example):
        place = example.sql.partition("\n")[0]
        assert place in ("-- On each shard", "-- On the coordinator"), example.place
        for statement in example.statements:
            if place == "-- On the coordinator":
                self.outcomes[statement] = self.run(self._with_variables(statement))
                continue
            for shard in self.shards:
                with shard.connect() as db:
                    db.execute(statement)

    def _with_variables(self, statement):
        values = {f"host_{n}": str(shard.directory) for n, shard in enumerate(self.shards)}
        values |= {"dbname": "postgres", "password": "unused"}
        return re.sub(r":'(\w+)'", lambda name: sql.quote(values[name[1]]), statement)

    def run(self, statement, parameters=None):
        starts = [len(shard.log()) for shard in self.shards]
        cursor = self.db.execute(statement, parameters)
        # A plan is logged when its cursor closes, which may be at the next statement.
        self.db.execute("SELECT")
        logs = (shard.log()[start:] for shard, start in zip(self.shards, starts, strict=True))
        rows = cursor.fetchall() if cursor.description else None
        return Outcome(rows, [list(logged_plans(log)) for log in logs])

    def statement(self, part):
        """The page's one statement for the coordinator that holds this text."""
        [found] = [statement for statement in self.outcomes if part in statement]
        return found

    def outcome(self, part):
        return self.outcomes[self.statement(part)]

    def expected(self, query, parameters=None):
        rows = self.whole.execute(query, parameters).fetchall()
        assert rows
        return rows


@pytest.fixture(scope="module")
def followed(installation):
    with contextlib.ExitStack() as stack:
        coordinator, *shards = (
            stack.enter_context(Cluster(installation, SETTINGS | more)).start()
            for more in [{}, LOGGING_PLANS, LOGGING_PLANS]
        )
        yield Site(coordinator, shards)


@pytest.fixture
def site(followed):
    """The servers as the page leaves them. What a test changes is rolled back."""
    with followed.db.transaction(force_rollback=True):
        yield followed


def assert_searched(outcome, rows):
    for plan in outcome.one_plan_each:
        assert plan.searches("reviews_v", "Order By"), plan.query
        assert plan.rows == rows


def assert_grouped(outcome):
    for plan in outcome.one_plan_each:
        assert "GROUP BY" in plan.query
        assert plan.uses_cbt


def assert_fetched_all(site, outcome):
    [(count,)] = site.expected("SELECT count(*) FROM reviews")
    assert sum(plan.rows for plan in outcome.one_plan_each) == count


def test_each_shard_has_its_own_rows_and_pools(site):
    counts = []
    for shard in site.shards:
        with shard.connect() as db:
            pools = db.execute("SELECT pool_path, pmaccel_check(index) FROM pmaccel_indexes")
            assert [path.startswith(f"{shard.datadir}/") for path, _ in pools] == [True, True]
            counts += db.execute("SELECT count(*) FROM reviews").fetchone()
    assert [(sum(counts),)] == site.expected("SELECT count(*) FROM reviews")
    assert min(counts) > 0.9 * max(counts)


def test_a_lookup_reaches_one_shard(site):
    def shard_of(outcome, author):
        [(shard, [plan])] = [(n, plans) for n, plans in enumerate(outcome.plans) if plans]
        assert plan.searches("reviews_author", "Index Cond")
        assert sorted(outcome.rows) == sorted(site.expected(query.replace("4711", str(author))))
        return shard

    query = site.statement("author = 4711")
    shard_of(site.outcomes[query], 4711)
    site.db.execute("SET plan_cache_mode = force_generic_plan")
    site.db.execute(f"PREPARE lookup(bigint) AS {query.replace('4711', '$1')}")
    assert {shard_of(site.run(f"EXECUTE lookup({n})"), n) for n in range(1, 9)} == {0, 1}


@pytest.mark.parametrize("key", ["author", "product"])
def test_the_shards_aggregate(site, key):
    outcome = site.outcome(f"GROUP BY {key}")
    assert_grouped(outcome)
    plain = f"SELECT {key}, count(*), avg(stars) FROM reviews GROUP BY {key}"
    assert sorted(outcome.rows) == sorted(site.expected(plain))


def test_the_usual_searches_use_the_indexes(site):
    outcome = site.outcome("FROM reviews ORDER BY v")
    assert_searched(outcome, FETCH_SIZE)
    assert outcome.rows == site.expected(NEAREST.format(LITERAL))

    ball = site.statement("WHERE v <->")
    outcome = site.outcomes[ball]
    assert all(plan.searches("reviews_v", "Index Cond") for plan in outcome.one_plan_each)
    assert sorted(outcome.rows) == sorted(site.expected(ball))


def test_the_function_takes_k_rows_from_each_shard(site):
    outcome = site.outcome("FROM nearest_reviews")
    assert_searched(outcome, K)
    assert outcome.rows == site.expected(NEAREST.format(LITERAL))


# The vector, the type of $1, and whether a generic plan sends the search.
# q and x are columns of an outer query.
FORMS = {
    "literal": (LITERAL, "int", True),
    "array": ("ARRAY[0.1,0.7,0.2]", "int", True),
    "float8 array": ("ARRAY[0.1,0.7,0.2]::float8[]", "int", True),
    "real parameter": ("$1", "real[]", True),
    "real column": ("q", "int", True),
    "real subquery": ("(SELECT q FROM queries)", "int", True),
    "float8 parameter": ("$1", "float8[]", False),
    "cast parameter": ("$1::real[]", "float8[]", False),
    "array of columns": ("ARRAY[x,0.7,0.2]", "int", False),
    "wrapped parameter": ("(SELECT $1::real[])", "float8[]", True),
    "wrapped columns": ("(SELECT ARRAY[x,0.7,0.2]::real[])", "int", True),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_forms_of_a_query_vector(site, form):
    def search(query):
        site.db.execute(f"""DEALLOCATE ALL; PREPARE search({parameter}) AS
            SELECT found.* FROM queries, LATERAL ({query.format(vector)}) AS found""")
        outcome = site.run(f"EXECUTE search({0 if parameter == 'int' else LITERAL})")
        assert outcome.rows == expected
        return outcome

    vector, parameter, is_sent = FORMS[form]
    expected = site.expected(NEAREST.format(LITERAL))
    site.db.execute(f"""SET plan_cache_mode = force_generic_plan;
        CREATE TABLE queries AS SELECT {LITERAL}::real[] AS q, 0.1 AS x; ANALYZE queries""")
    assert_searched(search(FUNCTION), K)
    if is_sent:
        assert_searched(search(UNION), K)
    else:
        assert_fetched_all(site, search(UNION))


def test_a_list_from_the_driver(site):
    for query in [UNION, FUNCTION]:
        outcome = site.run(query.format("%(q)s"), {"q": [0.1, 0.7, 0.2]})
        assert_searched(outcome, K)
        assert outcome.rows == site.expected(NEAREST.format(LITERAL))


@pytest.mark.parametrize(
    ("change", "query"),
    [
        ("RESET enable_partitionwise_aggregate", "SELECT count(*) FROM reviews GROUP BY author"),
        ("SET pmaccel.cbt = force", "SELECT count(*) FROM reviews GROUP BY author"),
        ("", "SELECT count(*) FROM reviews GROUP BY product"),
        ("", "SELECT DISTINCT author FROM reviews"),
        (
            """ALTER SERVER shard_0 OPTIONS (DROP extensions);
            ALTER SERVER shard_1 OPTIONS (DROP extensions)""",
            UNION.format(LITERAL),
        ),
    ],
    ids=["not partitionwise", "forced", "another key", "distinct", "no extensions"],
)
def test_what_the_page_warns_of_fetches_every_row(site, change, query):
    site.db.execute(change)
    assert_fetched_all(site, site.run(query))


def test_a_shard_crashes_and_comes_back(followed):
    site, shard = followed, followed.shards[0]
    lookup = site.statement("author = 4711")
    assert not site.outcomes[lookup].plans[0]
    shard.kill_postmaster()
    try:
        assert sorted(site.run(lookup).rows) == sorted(site.expected(lookup))
        with pytest.raises(errors.OperationalError, match="shard_0"):
            site.run(FUNCTION.format(LITERAL))
    finally:
        shard.start()
    with shard.connect() as db:
        waiting = "SELECT FROM pmaccel_indexes WHERE state <> 'ready'"
        wait_until(lambda: not db.execute(waiting).rowcount, "the shard's indexes")
    outcome = site.run(FUNCTION.format(LITERAL))
    assert_searched(outcome, K)
    assert outcome.rows == site.expected(NEAREST.format(LITERAL))
