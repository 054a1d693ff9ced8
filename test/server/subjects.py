"""The kinds of index that the tests of durability run over, and tables that hold them."""

import contextlib
from dataclasses import dataclass

from psycopg.pq import TransactionStatus

from harness import wait_until
from harness.plans import require_index

# A query's rows are compared in order if it has an ORDER BY.
ORDERED_QUERIES = (
    "SELECT n, k FROM {table} WHERE k = {key} AND {predicate}",
    "SELECT n FROM {table} WHERE k < {key} AND {predicate}",
    "SELECT k FROM {table} WHERE k >= {key} AND {predicate} ORDER BY k",
)
NEAREST_QUERIES = (
    "SELECT k <-> {key} FROM {table} WHERE {predicate} ORDER BY k <-> {key} LIMIT 10",
    "SELECT k <-> {key} FROM {table} WHERE {predicate} ORDER BY k <-> {key}",
)
EQUAL_QUERIES = (
    "SELECT n, k FROM {table} WHERE k = {key} AND {predicate}",
    "SELECT n FROM {table} WHERE k IS NULL AND {predicate}",
    "SELECT k FROM {table} WHERE k IS NOT NULL AND {predicate}",
)
SPATIAL_QUERIES = (
    "SELECT n FROM {table} WHERE k <@ circle({key}, 12) AND {predicate}",
    "SELECT k FROM {table} WHERE k >> {key} AND {predicate}",
    "SELECT n FROM {table} WHERE k IS NULL AND {predicate}",
    "SELECT k <-> {key} FROM {table} WHERE k IS NOT NULL AND {predicate} ORDER BY k <-> {key}",
)
PLACE = "point({n} * 7919 % 101, {n} % 37 + sin({n}))"
NULL_EVERY = 53


@dataclass(frozen=True)
class Subject:
    name: str
    method: str
    type: str
    value: str  # of column k, from the bigint {n}
    queries: tuple[str, ...]
    columns: str = "({k})"
    unique: bool = False


SUBJECTS = [
    Subject("bigint", "b3tree", "bigint", "{n} * 7919 % 1009", ORDERED_QUERIES),
    Subject("uuid", "b3tree", "uuid", "md5({n}::text)::uuid", ORDERED_QUERIES),
    Subject("text", "b3tree", "text", "'shared/prefix/' || md5({n}::text)", ORDERED_QUERIES),
    Subject("wide", "b3tree", "int", "{n} % 97", ORDERED_QUERIES, "({k}, tag) INCLUDE (n)"),
    Subject("unique", "b3tree", "bigint", "{n} * 7919 % 10000019", ORDERED_QUERIES, unique=True),
    Subject("bucket", "buckethash", "bigint", "{n} * 7919 % 1009 - 500", ORDERED_QUERIES),
    Subject("hashed", "cceh", "bigint", "{n} * 7919 % 1009", EQUAL_QUERIES),
    Subject("hashed_text", "cceh", "text", "md5({n}::text)", EQUAL_QUERIES, "({k}, tag)", True),
    Subject("buffered", "wbtree", "bigint", "{n} * 7919 % 47", EQUAL_QUERIES),
    Subject("buffered_uuid", "wbtree", "uuid", "md5({n}::text)", EQUAL_QUERIES, unique=True),
    Subject("point", "fbrtree", "point", PLACE, SPATIAL_QUERIES),
    Subject("futures", "fbrtree", "point", PLACE, SPATIAL_QUERIES, "({k}) WITH (futures = on)"),
    Subject("vector", "sstree", "real[]", "ARRAY[{n} % 101, {n} % 37, sin({n})]", NEAREST_QUERIES),
]
# The first subject of each method, for tests to which the form of the key makes no difference.
METHODS = list({subject.method: subject for subject in reversed(SUBJECTS)}.values())


def in_release_1(subjects):
    return [subject for subject in subjects if subject.method != "wbtree"]


def scalar(db, query, parameters=None):
    return db.execute(query, parameters).fetchone()[0]


@contextlib.contextmanager
def one_snapshot(db):
    """Runs in the open transaction if there is one. Settings made inside do not last."""
    is_outermost = db.info.transaction_status == TransactionStatus.IDLE
    with db.transaction(force_rollback=True):
        if is_outermost:
            db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def choose_scans(db, *, indexed):
    db.execute(
        f"""SET LOCAL jit = off; SET LOCAL enable_seqscan = {not indexed};
        SET LOCAL enable_indexscan = {indexed}; SET LOCAL enable_bitmapscan = {indexed}"""
    )


def answer(db, query):
    rows = db.execute(query).fetchall()
    return rows if "ORDER BY" in query else sorted(rows, key=repr)


@dataclass(frozen=True)
class Table:
    """Rows (n, k, tag, note), with one index. No index covers note, so its updates can be HOT."""

    subject: Subject
    name: str
    predicate: str = "true"
    expression: str = "k"

    @property
    def index(self):
        return f"{self.name}_index"

    def value(self, n):
        return f"({self.subject.value.format(n=f'({n})::bigint')})::{self.subject.type}"

    def key(self, n):
        return f"CASE WHEN ({n}) % {NULL_EVERY} <> 0 THEN {self.value(n)} END"

    def rows(self, first, last, note=0):
        return f"""SELECT n, {self.key("n")} AS k, 'tag' || n % 5 AS tag, {note} AS note
            FROM generate_series({first}::bigint, {last}) n"""

    def sql(self, template, **more):
        """Fills in {table}, {index}, {columns}, {create_index} and {concurrently}."""
        subject = self.subject
        keys = subject.columns.format(k=self.expression)
        where = "" if self.predicate == "true" else f"WHERE {self.predicate}"
        create = "CREATE UNIQUE INDEX" if subject.unique else "CREATE INDEX"
        definition = f"{self.index} ON {self.name} USING {subject.method} {keys} {where}"
        return template.format(
            table=self.name,
            index=self.index,
            columns=f"(n bigint, k {subject.type}, tag text, note int)",
            create_index=f"{create} {definition}",
            concurrently=f"{create} CONCURRENTLY {definition}",
            **more,
        )

    def run(self, db, template, **more):
        return db.execute(self.sql(template, **more))

    def create(self, db, rows=1000, *, kind="", indexed=True):
        """Half the rows are indexed by the build, and half by inserts."""
        options = "WITH (fillfactor = 80, autovacuum_enabled = off)"
        self.run(db, f"CREATE {kind} TABLE {{table}} {{columns}} {options}")
        self.insert(db, 1, rows // 2)
        if indexed:
            self.run(db, "{create_index}")
        self.insert(db, rows // 2 + 1, rows)
        return self

    def insertion(self, first, last, note=0):
        return f"INSERT INTO {self.name} {self.rows(first, last, note)}"

    def insert(self, db, first, last, note=0):
        db.execute(self.insertion(first, last, note))

    def rekeying(self, condition, step):
        return f"""UPDATE {self.name} SET n = n + {step}, k = {self.key(f"n + {step}")}
            WHERE {condition}"""

    def churn(self, db):
        """Inserts, updates of both kinds and deletes. It can be repeated."""
        top = scalar(db, f"SELECT coalesce(max(n), 0) FROM {self.name}")
        self.insert(db, top + 1, top + 100)
        db.execute(self.rekeying(f"n > {top + 80}", 20))
        db.execute(f"UPDATE {self.name} SET note = note + 1 WHERE n % 11 = 0")
        db.execute(f"DELETE FROM {self.name} WHERE n % 19 = {top % 19}")

    def queries(self, probe=7):
        for query in self.subject.queries:
            query = (
                query.replace(" k ", f" {self.expression} ") if self.expression != "k" else query
            )
            yield query.format(table=self.name, key=self.value(probe), predicate=self.predicate)

    def compare(self, db, probe=7):
        """The index is used, and answers as a sequential scan does."""
        with one_snapshot(db):
            choose_scans(db, indexed=False)
            expected = {query: answer(db, query) for query in self.queries(probe)}
            choose_scans(db, indexed=True)
            for query, rows in expected.items():
                require_index(db, query, self.index)
                found = answer(db, query)
                assert found == rows, f"{len(found)} rows differ from the {len(rows)} of {query}"

    def verify(self, db):
        self.compare(db)
        self.run(db, "SELECT pmaccel_check('{index}')")

    def status(self, db, column):
        query = f"SELECT {column} FROM pmaccel_index_status(%s::regclass)"
        return scalar(db, query, [self.index])

    def log_status(self, db, column):
        query = f"SELECT {column} FROM pmaccel_indexes WHERE index = %s::regclass"
        return scalar(db, query, [self.index])

    def ensure_ready(self, db):
        self.run(db, "SELECT pmaccel_ensure_ready('{index}')")

    def await_ready(self, db):
        wait_until(lambda: self.status(db, "state") == "ready", f"{self.index} to be ready")


def tables_of(subjects, prefix="t", **options):
    return [Table(subject, f"{prefix}_{subject.name}", **options) for subject in subjects]


def create_tables(db, subjects=SUBJECTS, rows=1000, *, kind="", **options):
    return [table.create(db, rows, kind=kind) for table in tables_of(subjects, **options)]


def churn(db, tables):
    for table in tables:
        table.churn(db)


def expect_opened_by(db, tables, opener):
    """Each index comes back in this way, is right, and stays so through more writes."""
    for table in tables:
        table.await_ready(db)
        found = table.status(db, "opened_by")
        assert found == opener, f"{table.index} was opened by {found}, not by {opener}"
        table.verify(db)
        table.churn(db)
        table.verify(db)
