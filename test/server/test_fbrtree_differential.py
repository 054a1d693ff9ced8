"""fbrtree against a sequential scan, over every type and operator."""

import pytest
from seeds import seeded_random
from spatial_values import KINDS, Values, assert_as_scanned, scanned, searched

ROWS = 900
PROBES = 16
NULL_SHARE = 0.02


class Trial:
    """A table t (n, k), filled by a build, inserts, updates and VACUUM, and tables of operands."""

    def __init__(self, db, kind, futures, chance):
        self.db = db
        self.kind = kind
        self.chance = chance
        self.values = Values(chance)
        db.execute(f"CREATE TABLE t (n serial, k {kind.type}) WITH (autovacuum_enabled = off)")
        self.insert("t (k)", kind.type, ROWS // 2)
        options = f"futures = {futures}, fillfactor = {chance.choice([20, 75, 100])}"
        db.execute(
            f"CREATE INDEX t_k ON t USING fbrtree (k {kind.operator_class}) WITH ({options})"
        )
        self.insert("t (k)", kind.type, ROWS // 2)
        db.execute("DELETE FROM t WHERE n % 7 = 0")
        db.execute("VACUUM t")
        self.insert("t (k)", kind.type, ROWS // 10)
        db.execute("UPDATE t SET k = other.k FROM t other WHERE t.n < 40 AND other.n = t.n + 1")
        for operand in {*kind.conditions, *kind.orders}:
            db.execute(f"CREATE TABLE {operand}_probes (id serial, q {operand})")
            self.insert(f"{operand}_probes (q)", operand, PROBES)
        db.execute(f"INSERT INTO {kind.type}_probes (q) SELECT k FROM t WHERE n % 150 = 1")

    def insert(self, target, type_name, count):
        make = getattr(self.values, type_name)
        rows = (
            f"({'NULL' if self.chance.random() < NULL_SHARE else make()})" for _ in range(count)
        )
        self.db.execute(f"INSERT INTO {target} VALUES {', '.join(rows)}")

    def random_condition(self):
        operand = self.chance.choice(sorted(self.kind.conditions))
        operator = self.chance.choice(self.kind.conditions[operand])
        return f"k {operator} {getattr(self.values, operand)()}"

    def check_condition(self, operand, condition):
        """Returns how many rows matched."""

        def query(column):
            rows = f"SELECT {column} FROM t WHERE {condition} ORDER BY 1"
            return f"SELECT ARRAY({rows})::text FROM {operand}_probes ORDER BY id"

        found = assert_as_scanned(self.db, query("n"), "Index Scan", "Bitmap Index Scan")
        if self.kind.is_returned:
            assert_as_scanned(self.db, query(f"{self.kind.type}_send(k)"), "Index Only Scan")
        return sum(rows != "{}" for (rows,) in found)

    def check_order(self, operand, distance, condition, limit):
        def query(columns, order=distance):
            rows = f"SELECT {columns} FROM t WHERE {condition} ORDER BY {order} LIMIT {limit}"
            return f"SELECT ARRAY({rows}) FROM {operand}_probes ORDER BY id"

        # The distances bit for bit, but for the sign of zero, which no order tells apart.
        node_types = ["Index Scan"] + ["Index Only Scan"] * self.kind.is_returned
        assert_as_scanned(self.db, query(f"(({distance}) + 0)::text"), *node_types)
        if limit == "ALL":
            found, expected = searched(self.db, query("n")), scanned(self.db, query("n", "n"))
            assert [(sorted(rows),) for (rows,) in found] == expected


def run_trial(db, kind, futures, chance):
    trial = Trial(db, kind, futures, chance)
    matches = 0
    for operand, operators in kind.conditions.items():
        for operator in operators:
            matches += trial.check_condition(operand, f"k {operator} q")
        both = f"k {chance.choice(operators)} q AND {trial.random_condition()}"
        trial.check_condition(operand, both)
    assert matches > PROBES, "the operands miss the rows"
    for condition in ("k IS NULL", "k IS NOT NULL", f"k IS NULL AND {trial.random_condition()}"):
        assert_as_scanned(db, f"SELECT n FROM t WHERE {condition} ORDER BY n")
    for operand, operators in kind.orders.items():
        for operator in operators:
            for condition, limit in (("true", "ALL"), ("true", 7), (trial.random_condition(), 40)):
                trial.check_order(operand, f"k {operator} q", condition, limit)
    db.execute("SELECT pmaccel_check('t_k')")


@pytest.mark.parametrize("futures", ["off", "on"])
@pytest.mark.parametrize("name", KINDS)
def test_every_operator_answers_as_a_scan_does(db, soak, name, futures):
    chance = seeded_random()
    db.execute("CREATE EXTENSION pmaccel_cube CASCADE")
    for number in range(25 if soak else 1):
        db.execute(f"CREATE SCHEMA s{number}; SET search_path = s{number}, public")
        run_trial(db, KINDS[name], futures, chance)


def test_the_operators_are_those_of_gist_and_all_are_tested(db):
    db.execute("CREATE EXTENSION pmaccel_cube CASCADE")
    query = """SELECT amoplefttype::regtype::text, oprname, amoprighttype::regtype::text,
            amoppurpose = 'o', amopstrategy
        FROM pg_amop JOIN pg_am ON pg_am.oid = amopmethod JOIN pg_operator o ON o.oid = amopopr
        WHERE amname = %s AND amoplefttype::regtype::text = ANY (%s)"""
    types = [kind.type for kind in KINDS.values()]
    ours, gist = (set(db.execute(query, [method, types])) for method in ("fbrtree", "gist"))
    assert ours == gist
    assert {member[:4] for member in ours} == {
        (kind.type, operator, operand, orders)
        for kind in KINDS.values()
        for orders, table in ((False, kind.conditions), (True, kind.orders))
        for operand, operators in table.items()
        for operator in operators
    }
