"""Random tables with a b3tree index, and random conditions that the index can answer."""

import re

from b3tree_values import CLOCK_CHANGES, KINDS, Source, kind_of_type

# What all the columns of an entry may take together, a little under the limit.
ENTRY_ROOM = 2400


def quote(value):
    return "NULL" if value is None else "'" + value.replace("'", "''") + "'"


def array_of(values):
    elements = ("NULL" if v is None else '"' + re.sub(r'(["\\])', r"\\\1", v) + '"' for v in values)
    return "{" + ",".join(elements) + "}"


class Column:
    def __init__(self, name, kind, source):
        self.name = name
        self.kind = kind
        self.source = source
        self.random = source.random
        self.descending = self.random.random() < 0.4
        self.nulls_first = self.random.random() < 0.5
        self.values = [kind.value(source) for _ in range(self.random.choice([3, 30, 600]))]
        self.values += [None] * self.random.choice([0, 1, len(self.values) // 3])
        self.collate = f"COLLATE {kind.collation}" if kind.collation else ""

    def definition(self):
        return f"{self.name} {self.kind.type} {self.collate}"

    def index_element(self):
        direction = "DESC" if self.descending else "ASC"
        nulls = "FIRST" if self.nulls_first else "LAST"
        return f"{self.name} {self.kind.opclass} {direction} NULLS {nulls}"

    def sort_key(self, backward):
        operator = self.kind.operators[-1 if self.descending != backward else 0]
        nulls = "FIRST" if self.nulls_first != backward else "LAST"
        return f"{self.name} USING {operator} NULLS {nulls}"

    def argument_value(self, other_type=None):
        if other_type:
            return kind_of_type(other_type).value(self.source)
        if self.random.random() < 0.8:
            return self.random.choice(self.values)
        return self.kind.value(self.source)

    def argument(self, value, type_name, hidden=False):
        """A subquery hides its value from the planner, which would fold NULLs and booleans."""
        literal = f"{quote(value)}::{type_name} {self.collate}"
        if hidden or value is None or type_name == "bool" or self.random.random() < 0.3:
            return f"((SELECT {literal})::{type_name} {self.collate})"
        return literal

    def comparison(self, operator, *, with_array):
        other = self.random.choice([None, *self.kind.other_types])
        type_name = other or self.kind.argument_type or self.kind.type
        # Around a change of the clocks two local times equal one instant, yet the planner takes a
        # column under a plain "=" to be constant, and drops it from any ordering.
        if (with_array or (operator, other) == ("=", "timestamptz")) and "[" not in type_name:
            values = [self.argument_value(other) for _ in range(self.random.choice([0, 1, 3, 12]))]
            values += self.random.choice([[], [None], values[:2]])
            array = self.argument(array_of(values), f"{type_name}[]", hidden=not values)
            return f"{self.name} {operator} ANY ({array})"
        # Were two constants both equal to the column, the planner would compare them itself.
        argument = self.argument(self.argument_value(other), type_name, hidden="=" in operator[-2:])
        return f"{self.name} {operator} {argument}"

    def row_member(self):
        other = self.random.choice([None, None, *self.kind.other_types])
        type_name = other or self.kind.argument_type or self.kind.type
        return self.argument(self.argument_value(other), type_name)

    def pattern_match(self):
        operator = self.random.choice(self.kind.pattern_operators)
        prefix = (self.argument_value() or "a")[: self.random.choice([1, 2, 3, 9, 27])]
        if operator == "LIKE":
            endings = ["%", "%", "", "_", "_%", "%a", " %"]
            pattern = re.sub(r"([%_\\])", r"\\\1", prefix) + self.random.choice(endings)
            pattern = self.random.choice(["", "", "", "%"]) + pattern
        elif operator == "~":
            endings = ["", ".*b", "$", "?", "*", "|z", " *$"]
            pattern = re.sub(r"([.\\])", r"\\\1", prefix) + self.random.choice(endings)
            pattern = self.random.choice(["^", "^", "^", "", "(?i)^"]) + pattern
        else:
            pattern = prefix
        if self.random.random() < 0.1:
            patterns = self.argument(array_of([pattern, None, "z"]), "text[]")
            return f"{self.name} {operator} ANY ({patterns})"
        return f"{self.name} {operator} {self.argument(pattern, 'text')}"

    def null_test(self, negated):
        # IS NULL on a composite value asks about its fields, which no index answers.
        if self.kind.type == "pair":
            return self.inequality()
        return f"{self.name} IS {'NOT ' if negated else ''}NULL"

    def equality(self):
        if self.random.random() < 0.1:
            return self.null_test(negated=False)
        return self.comparison(self.kind.operators[2], with_array=self.random.random() < 0.5)

    def inequality(self):
        operator = self.kind.operators[self.random.choice([0, 1, 3, 4])]
        return self.comparison(operator, with_array=self.random.random() < 0.2)

    def condition(self):
        form = self.random.random()
        if form < 0.5 and self.kind.pattern_operators:
            return self.pattern_match()
        if form < 0.7:
            return self.inequality()
        return self.equality() if form < 0.9 else self.null_test(negated=True)


class Schema:
    """The table t, with the index t_key."""

    def __init__(self, random, first_kind, *, lone):
        self.random = random
        self.zone = random.choice(list(CLOCK_CHANGES))
        key_count, included = (1, 0) if lone else random.choice([(1, 1), (2, 0), (2, 1), (4, 2)])
        kinds = [first_kind, *random.choices(KINDS, k=key_count + included - 1)]
        source = Source(random, self.zone, ENTRY_ROOM // len(kinds))
        self.columns = [Column(f"c{i}", kind, source) for i, kind in enumerate(kinds)]
        self.keys = self.columns[:key_count]
        self.row_count = 0

    def table_definition(self):
        columns = ", ".join(column.definition() for column in self.columns)
        options = "autovacuum_enabled = off, parallel_workers = 2"
        return f"CREATE TABLE t (id int, {columns}) WITH ({options})"

    def index_definition(self):
        keys = ", ".join(column.index_element() for column in self.keys)
        included = ", ".join(column.name for column in self.columns[len(self.keys) :])
        include = f"INCLUDE ({included})" if included else ""
        return f"CREATE INDEX t_key ON t USING b3tree ({keys}) {include}"

    def add_rows(self, db, count):
        with db.cursor().copy("COPY t FROM STDIN") as copy:
            for number in range(self.row_count, self.row_count + count):
                copy.write_row([number, *(self.random.choice(c.values) for c in self.columns)])
        self.row_count += count

    def create(self, db):
        """Part of the index is built and part inserted, and some of its entries are dead."""
        random = self.random
        db.execute(f"SET timezone = '{self.zone}'")
        db.execute("DROP TABLE IF EXISTS t")
        db.execute(self.table_definition())
        self.add_rows(db, random.choice([0, 1, 800]))
        options = f"fillfactor = {random.choice([10, 72, 100])}"
        options += f", deduplicate_items = {random.random() < 0.8}"
        db.execute(f"{self.index_definition()} WITH ({options})")
        self.add_rows(db, random.choice([40, 800]))
        db.execute(f"DELETE FROM t WHERE id % 10 < {random.choice([1, 5, 9])}")
        db.execute("VACUUM t")
        self.add_rows(db, random.choice([0, 200]))
        db.execute("UPDATE t SET c0 = (SELECT c0 FROM t LIMIT 1) WHERE id % 97 = 9")
        db.execute(random.choice(["VACUUM ANALYZE t", "VACUUM t", "ANALYZE t"]))

    def row_comparisons(self, columns):
        """Perhaps some, mostly on columns in the index's order."""
        columns = [column for column in columns if column.kind.operators[0] == "<"]
        comparisons = []
        for _ in range(self.random.choice([0, 0, 1, 1, 2]) if columns else 0):
            members = [c for c in columns if self.random.random() < 0.8] or columns[:1]
            if len(members) == 1 or self.random.random() < 0.2:
                members.append(self.random.choice(columns))
            names = ", ".join(column.name for column in members)
            values = ", ".join(column.row_member() for column in members)
            operator = self.random.choice(["<", "<=", ">=", ">"])
            comparisons.append(f"({names}) {operator} ({values})")
        return comparisons

    def conditions(self):
        """Equalities on most leading columns, which bound a scan, and others anywhere."""
        leading = self.keys[: self.random.randint(0, len(self.keys))]
        following = self.keys[len(leading) : len(leading) + 1]
        others = self.random.choices(self.keys + following * 3, k=self.random.choice([0, 1, 1, 3]))
        equal = [column for column in leading if self.random.random() < 0.8]
        conditions = [c.equality() for c in equal] + [c.condition() for c in others]
        conditions += self.row_comparisons(self.keys[max(len(leading) - 1, 0) :])
        self.random.shuffle(conditions)
        return conditions or [self.keys[0].condition()]

    def ordering(self):
        backward = self.random.random() < 0.5
        leading = self.keys[: self.random.randint(1, len(self.keys))]
        return ", ".join(column.sort_key(backward) for column in leading)

    def entry_text(self):
        """An expression for the exact bytes of all that an entry holds, as far as text shows."""
        return f"md5(ROW({', '.join(column.name for column in self.columns)})::text)"
