"""Random tables of three columns of small numbers, and random conditions on them."""

COLUMNS = ("a", "b", "c")


def listed(values):
    return "ANY ('{" + ",".join(map(str, values)) + "}')"


class Grid:
    """Random queries on three columns of small numbers, which make ranges dense or sparse."""

    def __init__(self, chance, type_name):
        self.chance = chance
        self.type = type_name
        self.sizes = {column: chance.choice([2, 7, 60, 3000]) for column in COLUMNS}
        self.descending = {column: chance.random() < 0.4 for column in COLUMNS}
        self.nulls_first = {column: chance.random() < 0.5 for column in COLUMNS}

    def keys(self, backward=False):
        return ", ".join(
            f"{column} {'DESC' if self.descending[column] != backward else 'ASC'}"
            f" NULLS {'FIRST' if self.nulls_first[column] != backward else 'LAST'}"
            for column in COLUMNS
        )

    def create(self, db):
        values = ", ".join(
            f"nullif(abs(hashint4(n + {seed})) % {self.sizes[column] + 1}, 0)::{self.type} {column}"
            for column, seed in zip(COLUMNS, self.chance.sample(range(10**9), 3), strict=True)
        )
        db.execute(f"""
            DROP TABLE IF EXISTS t;
            CREATE TABLE t WITH (autovacuum_enabled = off, parallel_workers = 2) AS
                SELECT n, {values} FROM generate_series(1, 3000) n;
            CREATE INDEX t_key ON t USING b3tree ({self.keys()});
            INSERT INTO t SELECT n, {values} FROM generate_series(3001, 4000) n""")

    def value(self, column):
        number = "NULL" if self.chance.random() < 0.03 else self.number(column)
        return f"(SELECT {number}::{self.type})"

    def number(self, column):
        return self.chance.randint(0, self.sizes[column] + 1)

    def condition(self):
        chance, column = self.chance, self.chance.choice(COLUMNS)
        operator = chance.choice(["<", "<=", ">=", ">"])
        members = chance.choice(["ab", "abc", "abc", "bc", "ac", "ba", "acb"])
        numbers = [self.number(column) for _ in range(chance.choice([1, 2, 5, 200]))]
        return chance.choice(
            [
                f"{column} = {listed(numbers)}",
                f"{column} = {listed(numbers)}",
                f"{column} {operator} {self.value(column)}",
                f"{column} {operator} {self.value(column)}",
                f"({', '.join(members)}) {operator} ({', '.join(map(self.value, members))})",
                f"({', '.join(members)}) {operator} ({', '.join(map(self.value, members))})",
                f"{column} IS {chance.choice(['', 'NOT '])}NULL",
            ]
        )

    def query(self):
        where = " AND ".join(self.condition() for _ in range(self.chance.randint(1, 4)))
        return f"SELECT a, b, c FROM t WHERE {where}"
