"""Every kind of b3tree scan, over random schemas and conditions, against a sequential scan."""

import random
from collections import Counter

import pytest
from b3tree_schemas import Schema
from b3tree_values import KINDS, SETUP
from scans import parallel_plans, plan_nodes, steer

SHARDS = 4
QUERIES_PER_SCHEMA = 10
SOAK_ROUNDS = 20
CURSOR_MOVES = 12

# A filter so dear that sharing it out among workers always pays.
DEAR_FILTER = """
    CREATE FUNCTION dear(bool) RETURNS bool LANGUAGE plpgsql PARALLEL SAFE STABLE COST 1e6
    AS 'BEGIN RETURN true; END'
"""


class Trial:
    """The checks on one schema. Leaves the latest query in `query`, for the report."""

    def __init__(self, db, schema):
        self.db = db
        self.schema = schema
        self.random = schema.random
        self.query = None
        self.rows_compared = 0

    def fetch(self, query):
        self.query = query
        return self.db.execute(query).fetchall()

    def index_node(self, query, node_type):
        """The scan of the index, which must be all that reads the table and all that orders it."""
        self.query = query
        nodes = plan_nodes(self.db, query)
        assert not [node for node in nodes if node["Node Type"] in ("Seq Scan", "Materialize")]
        assert not [node for node in nodes if "Sort" in node["Node Type"]]
        *_, node = (node for node in nodes if node.get("Index Name") == "t_key")
        assert node["Node Type"] == node_type
        return node

    def expect(self, output, where, ordering):
        """Rows, each with its rank: those of one rank may come in any order."""
        steer(self.db, "Seq Scan")
        window = f"ORDER BY {ordering}" if ordering else ""
        return self.fetch(f"SELECT {output}, dense_rank() OVER ({window}) FROM t WHERE {where}")

    def compare(self, found, expected):
        assert Counter(row for (row,) in found) == Counter(row for row, _ in expected)
        rank_of = dict(expected)
        ranks = [rank_of[row] for (row,) in found]
        assert ranks == sorted(ranks)
        self.rows_compared += len(found)

    def scan(self, node_type, conditions, ordering):
        """Returns the query, its rows and its node."""
        output = self.schema.entry_text() if node_type == "Index Only Scan" else "id"
        where = " AND ".join(conditions or ["true"])
        expected = self.expect(output, where, ordering)
        steer(self.db, node_type)
        query = f"SELECT {output} FROM t WHERE {where}" + (ordering and f" ORDER BY {ordering}")
        node = self.index_node(query, node_type)
        # To keep an order, PostgreSQL 15 filters by an array on any column but the first.
        assert "Index Cond" in node or ordering
        found = self.fetch(query)
        self.compare(found, expected)
        return query, found, node

    def ordered_scan_type(self):
        return self.random.choice(["Index Scan", "Index Only Scan"])

    def plain_scans(self):
        conditions = self.schema.conditions()
        self.scan(self.ordered_scan_type(), conditions, self.schema.ordering())
        node_type = self.random.choice(["Bitmap Index Scan", self.ordered_scan_type()])
        self.scan(node_type, conditions, "")

    def parallel_scan(self):
        conditions = [self.schema.keys[0].condition(), "dear(c0 IS NULL)"]
        ordering = self.random.choice(["", self.schema.ordering()])
        with parallel_plans(self.db, leader_helps=self.random.random() < 0.5):
            *_, node = self.scan(self.ordered_scan_type(), conditions, ordering)
        assert node["Parallel Aware"]

    def cursor(self):
        conditions = self.random.choice([[], [self.schema.keys[0].condition()]])
        query, rows, node = self.scan(self.ordered_scan_type(), conditions, self.schema.ordering())
        declaration = f"DECLARE c SCROLL CURSOR FOR {query}"
        self.index_node(declaration, node["Node Type"])
        with self.db.transaction():
            self.db.execute(declaration)
            position = -1
            for _ in range(CURSOR_MOVES):
                step = self.random.choice([1, 1, -1])
                count = self.random.choice([1, 2, 31, 32, 33, 300, 2000])
                passed = range(position + step, position + step * (count + 1), step)
                moved = self.db.execute(f"FETCH FORWARD {step * count} c").fetchall()
                assert moved == [rows[at] for at in passed if 0 <= at < len(rows)]
                position = min(max(passed[-1], -1), len(rows))
            self.db.execute("CLOSE c")

    def join(self, method, inner):
        """Returns the plan."""
        query = f"""
            SELECT count(*), sum(a.id::int8 * b.id) FROM t a LEFT JOIN {inner} WHERE a.id % 59 = 9
        """
        steer(self.db, "Seq Scan")
        expected = self.fetch(query)
        steer(self.db, "Index Scan", method)
        assert self.fetch(query) == expected
        return plan_nodes(self.db, query)

    def merge_join(self):
        """It marks and restores its inner scan."""
        first = self.schema.keys[0]
        inner = f"(SELECT * FROM t WHERE {first.inequality()}) b"
        plan = self.join("mergejoin", f"{inner} ON b.c0 {first.kind.operators[2]} a.c0")
        steps = [node["Node Type"] for node in plan if node["Node Type"] != "Result"]
        assert steps == ["Aggregate", "Merge Join", "Index Scan", "Index Scan"]

    def nested_loops(self):
        """They rescan with arguments from the table, which may be compressed or NULL."""
        operators = self.schema.keys[0].kind.operators
        other = self.random.choice(self.schema.keys).inequality()
        for test in (f"{operators[2]} a.c0", f"{self.random.choice(operators)} a.c0 AND {other}"):
            inner = f"LATERAL (SELECT id FROM t WHERE c0 {test} OFFSET 0) b ON true"
            assert any(
                "a.c0" in node.get("Index Cond", "") for node in self.join("nestloop", inner)
            )

    def run(self):
        self.schema.create(self.db)
        for _ in range(QUERIES_PER_SCHEMA):
            self.plain_scans()
        self.cursor()
        self.parallel_scan()
        self.merge_join()
        self.nested_loops()
        self.db.execute("SELECT pmaccel_check('t_key')")


def try_schema(db, kind, number):
    """Even numbers index the kind alone, and odd ones put other columns after it."""
    seed = f"{kind.name}/{number}"
    trial = Trial(db, Schema(random.Random(seed), kind, lone=number % 2 == 0))
    try:
        trial.run()
    except Exception as error:
        error.add_note(f"seed: {seed}\n{trial.schema.table_definition()}")
        error.add_note(f"{trial.schema.index_definition()}\n{trial.query}")
        raise
    return trial.rows_compared


def try_shard(db, shard, numbers):
    db.execute(SETUP)
    db.execute(DEAR_FILTER)
    db.execute("SET max_parallel_workers_per_gather = 0")
    for kind in KINDS[shard::SHARDS]:
        assert sum(try_schema(db, kind, number) for number in numbers) > 0


@pytest.mark.parametrize("shard", range(SHARDS))
def test_scans_agree_with_the_table(db, shard):
    try_shard(db, shard, [0, 1])


@pytest.mark.soak
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("round_number", range(1, SOAK_ROUNDS + 1))
def test_scans_agree_for_more_seeds(db, shard, round_number):
    try_shard(db, shard, [2 * round_number, 2 * round_number + 1])


def test_the_kinds_cover_every_btree_class(db):
    db.execute(SETUP)
    columns = ", ".join(f"c{i} {kind.type}" for i, kind in enumerate(KINDS))
    db.execute(f"CREATE TABLE t ({columns})")
    for i, kind in enumerate(KINDS):
        db.execute(f"CREATE INDEX ON t USING btree (c{i} {kind.opclass})")
    forgotten = db.execute("""
        SELECT opcname FROM pg_opclass c JOIN pg_am m ON m.oid = opcmethod
        WHERE amname = 'btree'
          AND c.oid NOT IN (SELECT indclass[0] FROM pg_index WHERE indrelid = 't'::regclass)
    """)
    assert forgotten.fetchall() == []
