"""With default settings, b3tree is chosen where btree would be, and disturbs nothing else."""

import pytest
from scans import plan_nodes

# Small enough for ANALYZE to read every row, so that plans do not depend on its sample.
ORDERS = """
    CREATE TABLE orders WITH (autovacuum_enabled = off) AS
    SELECT i AS id, i * 7919::int8 % 30000 AS scattered, i % 2 AS parity, i % 300 AS customer,
           md5(i::text) AS code, date '2020-01-01' + i / 30 AS day, repeat('x', 100) AS padding
    FROM generate_series(1, 30000) i;
    CREATE TABLE wanted AS SELECT i * 1000 AS id FROM generate_series(1, 10) i;
"""
INDEXES = {
    "by_id": "id",
    "by_scattered": "scattered",
    "by_parity": "parity",
    "by_customer": "customer, day",
    "by_code": "code text_pattern_ops",
}

# Each query, with how it should read the orders.
CHOICES = {
    "SELECT * FROM orders WHERE id = 7": "Index Scan by_id",
    "SELECT * FROM orders WHERE id BETWEEN 1000 AND 3000": "Index Scan by_id",
    "SELECT * FROM orders WHERE id IN (1, 10000, 20000)": "Index Scan by_id",
    "SELECT * FROM orders WHERE scattered IS NULL": "Index Scan by_scattered",
    "SELECT * FROM orders WHERE scattered < 300": "Bitmap Index Scan by_scattered",
    "SELECT * FROM orders WHERE parity = 1 AND id = 7": "Index Scan by_id",
    "SELECT * FROM orders WHERE customer = 7 AND day = '2020-01-01'": "Index Scan by_customer",
    "SELECT code FROM orders WHERE code LIKE 'abc%'": "Index Only Scan by_code",
    "SELECT * FROM orders ORDER BY scattered DESC LIMIT 10": "Index Scan by_scattered",
    "SELECT min(scattered), max(scattered) FROM orders": "Index Only Scan by_scattered",
    "SELECT max(day) FROM orders WHERE customer = 7": "Index Only Scan by_customer",
    "SELECT * FROM wanted JOIN orders USING (id)": "Index Scan by_id",
    "SELECT * FROM orders WHERE parity >= 0": "Seq Scan",
    "SELECT * FROM orders WHERE id > 100": "Seq Scan",
    "SELECT * FROM orders WHERE scattered > 3000": "Seq Scan",
    "SELECT * FROM orders WHERE code LIKE '%a%'": "Seq Scan",
}

# Queries that make the planner consult operator families.
BTREE_QUERIES = [
    *CHOICES,
    "SELECT * FROM orders a JOIN orders b ON a.scattered = b.id",
    "SELECT count(*) FROM orders a JOIN orders b ON a.id = b.scattered WHERE a.id = 7::int2",
    "SELECT count(*) FROM orders a FULL JOIN orders b ON a.id = b.scattered AND a.code = b.code",
    "SELECT count(*) FROM orders a JOIN orders b ON a.code = b.code::name WHERE b.id < 9",
    "SELECT count(*) FROM orders a JOIN orders b ON a.day = b.day::timestamp WHERE a.id < 9",
    "SELECT w.id FROM wanted w LEFT JOIN orders o USING (id)",
    "SELECT id FROM orders WHERE (customer, day) > (299, '2022-01-01') ORDER BY customer, day",
    "SELECT id FROM orders WHERE id = 1 OR id = 2 OR id = 3::int8",
    "SELECT id FROM orders WHERE day = '2020-01-02' AND id < 50::int8",
    "SELECT id FROM orders WHERE code ~ '^abc' ORDER BY code USING ~>~",
    "SELECT count(*) FROM orders WHERE id <> 7 AND id NOT IN (SELECT id FROM wanted)",
    "SELECT DISTINCT ON (customer) customer, day FROM orders ORDER BY customer DESC, day DESC",
    "SELECT sum(id) OVER (ORDER BY id RANGE 1500::int8 PRECEDING) FROM wanted",
    "SELECT * FROM (SELECT id, rank() OVER (ORDER BY id) AS r FROM orders) ranked WHERE r <= 3",
    "SELECT id FROM wanted INTERSECT SELECT scattered FROM orders ORDER BY 1",
    "SELECT * FROM part WHERE id BETWEEN 3::int8 AND 5 ORDER BY id",
    "SELECT * FROM part a JOIN part b USING (id)",
    "SELECT * FROM wanted WHERE id < -1",
]


def create_orders(db, method):
    db.execute(ORDERS)
    for name, columns in INDEXES.items():
        db.execute(f"CREATE INDEX {name} ON orders USING {method} ({columns})")
    db.execute("VACUUM ANALYZE orders, wanted")


def ways_of_reading_orders(db, query):
    return {
        f"{node['Node Type']} {node.get('Index Name', '')}".strip()
        for node in plan_nodes(db, query)
        if "Index Name" in node
        or (node["Node Type"], node.get("Relation Name")) == ("Seq Scan", "orders")
    }


@pytest.mark.parametrize("method", ["b3tree", "btree"])
def test_the_index_is_chosen_only_where_it_helps(db, method):
    create_orders(db, method)
    chosen = {query: ways_of_reading_orders(db, query) for query in CHOICES}
    assert chosen == {query: {way} for query, way in CHOICES.items()}
    many_for_each = "SELECT * FROM orders a JOIN orders b USING (customer)"
    assert ways_of_reading_orders(db, many_for_each) == {"Seq Scan"}


def plans_and_answers(db):
    outcomes = {}
    for without in ("", "hashjoin", "mergejoin"):
        db.execute("RESET ALL; SET constraint_exclusion = on; SET enable_partitionwise_join = on")
        db.execute(f"SET enable_{without} = off" if without else "")
        for query in BTREE_QUERIES:
            if without == "mergejoin" and "FULL" in query:
                continue
            digest = f"SELECT count(*), sum(hashtext(answer::text)) FROM ({query}) answer"
            plan = db.execute(f"EXPLAIN {query}").fetchall()
            is_run = "JOIN" in query or not without
            outcomes[without, query] = plan, is_run and db.execute(digest).fetchall()
    return outcomes


def test_other_queries_run_where_the_library_is_not_preloaded(make_cluster):
    """PostgreSQL 18 calls b3tree's handler to plan any equality or ordering."""
    cluster = make_cluster().start()
    cluster.create_database("shop")
    cluster.configure({"shared_preload_libraries": ""})
    cluster.restart()
    with cluster.connect("shop") as db:
        db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
        joined = db.execute("SELECT id FROM t JOIN t other USING (id) ORDER BY id DESC")
        assert joined.fetchall() == [(2,), (1,)]


def test_creating_the_extension_changes_no_plan_or_answer(db, connect):
    db.execute("DROP EXTENSION pmaccel")
    create_orders(db, "btree")
    db.execute("""
        CREATE UNIQUE INDEX ON orders (id);
        CREATE INDEX ON orders (day) WHERE id < 100;
        ALTER TABLE wanted ADD CHECK (id > 0);
        CREATE TABLE part (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF part FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF part FOR VALUES FROM (10) TO (100);
        INSERT INTO part SELECT generate_series(0, 99);
        ANALYZE part;
    """)
    before = plans_and_answers(db)
    db.execute("CREATE EXTENSION pmaccel")
    assert plans_and_answers(connect()) == before
