"""Random searches through an sstree index, beside writers, against a sequential scan.

The data is full of ties, duplicates, multiples of one another, zero vectors and NULLs. Each search
is compared with the stock plan under one snapshot, with distances as text, bit for bit.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from seeds import choose_seed
from sstree_support import literal

from harness.plans import plan_text, require_index

DIMENSIONS = (2, 3, 9, 33, 130, 300)
FILTERS = ("true", "true", "tag < 3", "id % 97 = 0", "false OR tag = 7 AND id % 2 = 0")
LIMITS = (1, 2, 10, 10, 32, 150)
# Each falls as the distance rises.
SIMILARITIES = ("1 - ({})", "-({})", "({}) * -1", "1 - ({}) / 2", "0.3 + -3 * ({})")
LARGEST_HALF = 65504
BATCH_QUERIES = 4
INDEX_PLANS = ("enable_indexscan", "enable_bitmapscan")


class Source:
    """Vectors of one length. Those from different streams collide often."""

    def __init__(self, seed, stream, column_type):
        shared = np.random.default_rng(seed)
        self.dimensions = shared.choice(DIMENSIONS)
        self.centres = shared.normal(0, 10, (8, self.dimensions))
        self.random = np.random.default_rng([seed, stream])
        self.column_type = column_type

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def vector(self):
        random, centre = self.random, self.pick(self.centres)
        kind = random.random()
        if kind < 0.02:
            vector = 0 * centre
        elif kind < 0.04:
            vector = random.normal(0, 1, self.dimensions) * 10 ** random.uniform(-30, 30)
        elif kind < 0.14:
            vector = centre * self.pick([1, 1, 2, 3, -1, 0.1])
        elif kind < 0.24:
            vector = centre * (1 + random.integers(-2, 3, self.dimensions) * 2.0**-23)
        elif kind < 0.5:
            vector = random.integers(-2, 3, self.dimensions) * (np.arange(self.dimensions) < 4)
        else:
            vector = centre + random.normal(0, 1, self.dimensions)
        if self.column_type == "halfvec":
            return np.clip(vector, -LARGEST_HALF, LARGEST_HALF).astype(np.float16)
        if self.column_type == "varbit":
            return (vector > 0).astype(np.float32)
        return vector.astype(np.float32)

    def constant(self, vector):
        return f"'{literal(vector, self.column_type)}'::{self.column_type}"

    def insert(self, db, count):
        with db.cursor().copy("COPY t (tag, v) FROM STDIN") as copy:
            for _ in range(count):
                is_null = self.random.random() < 0.01
                value = None if is_null else literal(self.vector(), self.column_type)
                copy.write_row((int(self.random.integers(10)), value))


def write(db, source, rows, share):
    """A few changes. Each writer keeps to its share of the rows, so that none deadlock."""
    some = f"id % 2 = {share} AND id / 2 % 23 = {source.random.integers(23)}"
    with db.transaction(force_rollback=source.random.random() < 0.2):
        source.insert(db, rows // 12)
    for statement in source.random.permutation(
        [
            f"UPDATE t SET v = {source.constant(source.vector())} WHERE {some} AND tag < 3",
            f"UPDATE t SET tag = (tag + 1) % 10 WHERE {some}",
            f"DELETE FROM t WHERE {some} AND tag > 2",
            "VACUUM (INDEX_CLEANUP ON, SKIP_LOCKED, TRUNCATE OFF) t",
        ]
    )[:3]:
        db.execute(str(statement))


class Reader:
    def __init__(self, db, source, operator):
        self.db, self.source, self.operator = db, source, operator

    def _allow(self, *plans):
        names = (*INDEX_PLANS, "enable_seqscan", "enable_sort")
        self.db.execute("; ".join(f"SET {name} = {name in plans}" for name in names))

    def _scanned(self, query):
        self._allow("enable_seqscan", "enable_sort")
        assert "t_v" not in plan_text(self.db, query)
        return self.db.execute(query).fetchall()

    def _indexed(self, query, plan="enable_indexscan", needs=""):
        self._allow(plan)
        require_index(self.db, query, "t_v")
        assert needs in plan_text(self.db, query)
        return self.db.execute(query).fetchall()

    def _distance(self, vector):
        sides = ["v", self.source.constant(vector)]
        return f" {self.operator} ".join(sides[:: self.source.pick([1, 1, -1])])

    @staticmethod
    def _select(distance):
        # Adding zero turns -0 into 0, with which it ties.
        return f"SELECT id, (({distance}) + 0)::text FROM t"

    @staticmethod
    def _assert_same_order(found, expected, query):
        assert [row[1:] for row in found] == [row[1:] for row in expected], query
        assert len({row[0] for row in found}) == len(found), query

    def nearest(self):
        distance = self._distance(self.source.vector())
        where, limit = self.source.pick(FILTERS), self.source.pick(LIMITS)
        query = f"{self._select(distance)} WHERE {where} ORDER BY {distance} LIMIT {limit}"
        self._assert_same_order(self._indexed(query), self._scanned(query), query)

    def _least_similarity(self, distance, radius):
        form = self.source.pick(SIMILARITIES)
        [(least,)] = self.db.execute(f"SELECT ({form.format('%s::float8')})::text", [radius])
        comparison = self.source.pick(["{} > '{}'", "{} >= '{}'", "'{1}' < {0}", "'{1}' <= {0}"])
        return comparison.format(form.format(distance), least)

    def raced(self):
        """The planner takes half of the rows to pass, and may choose between index and sort."""
        distance = self._distance(self.source.vector())
        where = f"coalesce(id > 0 AND ({self.source.pick(FILTERS)}), false)"
        query = f"{self._select(distance)} WHERE {where} ORDER BY {distance}"
        expected = self._scanned(query)
        self._allow(*INDEX_PLANS, "enable_seqscan", "enable_sort")
        limit = self.source.pick(LIMITS[:4])
        for statement in (f"{query} LIMIT {limit}", f"DECLARE raced CURSOR FOR {query}"):
            assert "Nearest Search" in plan_text(self.db, statement)
        found = self.db.execute(f"{query} LIMIT {limit}").fetchall()
        self._assert_same_order(found, expected[:limit], query)
        self.db.execute(f"DECLARE raced CURSOR FOR {query}")
        found = []
        while rows := self.db.execute(f"FETCH {1 + len(found)} FROM raced").fetchall():
            found += rows
        self.db.execute("CLOSE raced")
        self._assert_same_order(found, expected, query)
        assert sorted(found) == sorted(expected), query

    def within(self):
        """The radius is the distance of some row, so there are rows on the ball's surface."""
        distance = self._distance(self.source.vector())
        select = self._select(distance)
        radius = self._scanned(f"{select} ORDER BY {distance} LIMIT {self.source.pick(LIMITS)}")
        limit = f"{distance} {self.source.pick(['<', '<='])} '{radius[-1][1]}'"
        if radius[-1][1] is not None and self.source.pick([False, True]):
            limit = self._least_similarity(distance, radius[-1][1])
        query = f"{select} WHERE {limit} AND ({self.source.pick(FILTERS)})"
        expected = self._scanned(f"{query} ORDER BY {distance}")
        found = self._indexed(query, self.source.pick(INDEX_PLANS), "Index Cond")
        assert sorted(found) == sorted(expected), query
        found = self._indexed(f"{query} ORDER BY {distance}", needs="Index Cond")
        self._assert_same_order(found, expected, query)

    def batch(self):
        vectors = [self.source.vector() for _ in range(BATCH_QUERIES)]
        k = self.source.pick(LIMITS)
        # Under this snapshot the tids name the same rows in the next statement.
        found = self.db.execute(
            "SELECT query, tid, (distance + 0)::text FROM pmaccel_knn('t_v', %s, %s, %s)"
            " ORDER BY query, rank",
            [[vector.tolist() for vector in vectors], k, self.operator],
        ).fetchall()
        for number, vector in enumerate(vectors, 1):
            distance = self._distance(vector)
            own = [row[1:] for row in found if row[0] == number]
            select = self._select(distance).replace("SELECT id", "SELECT ctid")
            self._assert_same_order(
                own, self._scanned(f"{select} ORDER BY {distance} LIMIT {k}"), distance
            )
            named = self.db.execute(
                f"{select.replace('%', '%%')} WHERE ctid = ANY (%s::tid[])",
                [[tid for tid, _ in own]],
            )
            assert set(named) == set(own), distance

    def search(self):
        self.db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        self.db.execute(f"SET pmaccel.knn_traversal = {self.source.pick(['nearest_first', 'psb'])}")
        self.db.execute(f"SET pmaccel.knn_simd = {self.source.pick(['on', 'on', 'avx2', 'off'])}")
        for check in (self.nearest, self.raced, self.within, self.nearest, self.batch):
            check()
        self.db.execute("COMMIT")


def run(connect, operator, rounds, *, settings=None, rows=3000, column_type="real[]"):
    """Creates table t with so many rows, builds its index, and searches it while it changes.

    `connect` opens a connection to a database that has the extension, and the settings apply to the
    one that searches. A round runs ten searches, and adds a sixth of `rows`.
    """
    seed = choose_seed()
    db, *writers = (connect() for _ in range(3))
    own, *sources = (Source(seed, stream, column_type) for stream in range(3))
    db.execute(
        f"CREATE TABLE t (id serial, tag int, v {column_type})"
        " WITH (autovacuum_enabled = off, fillfactor = 80)"
    )
    own.insert(db, rows)
    operator_class = f"{column_type}_l1_ops" if operator == "<+>" else ""
    db.execute(f"CREATE INDEX t_v ON t USING sstree (v {operator_class}); ANALYZE t")
    db.execute("SET jit = off; SET cursor_tuple_fraction = 0.0001; SET random_page_cost = 1")
    for name, value in (settings or {}).items():
        db.execute("SELECT set_config(%s, %s, false)", [name, str(value)])
    reader = Reader(db, own, operator)
    with ThreadPoolExecutor() as threads:
        for _ in range(rounds):
            writes = [
                threads.submit(write, writer, source, rows, share)
                for share, (writer, source) in enumerate(zip(writers, sources, strict=True))
            ]
            reader.search()
            for done in writes:
                done.result()
    db.execute("SELECT pmaccel_check('t_v')")
