"""Random batched joins and long lists give the answers of plans that use no index."""

from dataclasses import dataclass

import pytest
from batch_joins import FORCE, METHODS, join_nodes, parts, require_stock_answer
from replicas import REPLICATION, start_standby
from scans import index_nodes
from seeds import seeded_random
from servers import NO_WORKERS, start_server
from subjects import one_snapshot
from traffic import Traffic

from harness.replication import await_replay

ITEMS = 2400
PROBES = 600


@dataclass(frozen=True)
class Key:
    """A column whose value is a function of the number x, and the outer values that may meet it."""

    name: str
    type: str
    value: str
    outer: tuple[str, ...] = ()
    methods: tuple[str, ...] = ("b3tree", "cceh", "wbtree")


EXTREMES = "CASE x WHEN 7 THEN 9223372036854775807 WHEN 8 THEN -9223372036854775808"
FLOATS = "CASE x WHEN 7 THEN 'NaN' WHEN 8 THEN '-0' WHEN 9 THEN '0' ELSE x / 4::float8 END"
KEYS = [
    Key("big", "bigint", f"{EXTREMES} ELSE x * 1000003::bigint END", (), METHODS),
    Key("small", "int", "x", ("p.small::bigint", "p.small::smallint", "p.small + 1"), METHODS),
    Key("fraction", "float8", FLOATS, ("p.fraction::real",)),
    Key("day", "date", "date '2000-01-01' + x", ("p.day::timestamp",), ("b3tree", "buckethash")),
    Key("id", "uuid", "md5(x::text)::uuid"),
    Key("word", "text", "repeat('w', x % 40) || x", ("p.word || ''",)),
    Key("bytes", 'text COLLATE "C"', "x || 'b'"),
    Key("amount", "numeric", "x / 8.0"),
]
# One key has more rows than a window holds, some have a few, and some rows have none.
NUMBER = """CASE WHEN r % 50 = 0 THEN NULL WHEN r % 7 = 0 AND {is_inner} THEN 1
    WHEN r % 3 = 0 THEN r / 3 % 90 ELSE r % 3000 END"""
B3TREE_ORDERS = ("", " DESC", " NULLS FIRST")


def rows(first, last, salt, *, is_inner=True):
    values = ", ".join(f"({key.value})::{key.type}" for key in KEYS)
    number = NUMBER.format(is_inner=is_inner)
    return f"""SELECT n, r % 10, {values} FROM generate_series({first}, {last}) n,
        abs(hashint4(n + {salt}) / 2) r, LATERAL (SELECT {number}) k (x)"""


def write(db, chance, _table=None):
    first = chance.randrange(ITEMS)
    some = f"n BETWEEN {first} AND {first + chance.randrange(100)}"
    with db.transaction(force_rollback=chance.random() < 0.2):
        db.execute(f"""
            DELETE FROM items WHERE {some};
            INSERT INTO items {rows(first, first + 50, chance.randrange(1 << 20))};
            UPDATE items SET tag = tag + 1 WHERE n % 97 = {chance.randrange(97)}""")


def vacuum(db, _chance=None, _table=None):
    db.execute("VACUUM (INDEX_CLEANUP on, TRUNCATE off) items")


def create_tables(db, chance, method):
    """Half of the entries are built, and half inserted."""
    columns = "n int, tag int, " + ", ".join(f"{key.name} {key.type}" for key in KEYS)
    db.execute(f"""
        CREATE TABLE items ({columns}) WITH (fillfactor = 90);
        CREATE TABLE probes ({columns}, pair int GENERATED ALWAYS AS (small) STORED);
        INSERT INTO probes {rows(1, PROBES, chance.randrange(1 << 20), is_inner=False)};
        INSERT INTO items {rows(1, ITEMS // 2, chance.randrange(1 << 20))}""")
    for key in KEYS:
        if method in key.methods:
            order = chance.choice(B3TREE_ORDERS) if method == "b3tree" else ""
            db.execute(f"CREATE INDEX ON items USING {method} ({key.name}{order})")
    if method != "buckethash":
        db.execute(f"CREATE INDEX ON items USING {method} ((small + 0), (n % 3))")
    db.execute(f"INSERT INTO items {rows(ITEMS // 2 + 1, ITEMS, chance.randrange(1 << 20))}")
    db.execute("VACUUM ANALYZE items, probes")
    write(db, chance)


def random_condition(chance, method):
    """Also gives the inner column that an index-only scan can return."""
    key = chance.choice([key for key in KEYS if method in key.methods])
    shape = chance.random()
    if shape < 0.12 and method != "buckethash":
        return "i.small + 0 = p.pair AND i.n % 3 = p.n % 3", "i.n"
    if shape < 0.2 and method == "b3tree":
        return "i.small + 0 = p.pair", "i.n"
    if shape < 0.3 and method not in ("cceh", "wbtree"):
        return (
            "i.small = ANY (ARRAY[p.small, p.small + 2, p.n]) AND i.small = i.small + 0",
            "i.small",
        )
    return f"i.{key.name} = {chance.choice([f'p.{key.name}', *key.outer])}", f"i.{key.name}"


def random_join(chance, method):
    condition, column = random_condition(chance, method)
    outer = "probes p"
    if "ANY" in condition:
        outer = "(SELECT * FROM probes WHERE n < 60 OFFSET 0) p"
    if chance.random() < 0.6:
        condition += chance.choice(["", " AND i.tag < 7", " AND i.tag <> p.tag", " AND p.tag > 2"])
        column = "i.n, i.word, i.ctid"
    kind = chance.choice(["JOIN", "LEFT JOIN", "EXISTS", "NOT EXISTS"])
    if "EXISTS" in kind:
        return (
            f"SELECT p.n, p.word FROM {outer} WHERE {kind} (SELECT FROM items i WHERE {condition})"
        )
    later = " WHERE coalesce(i.tag, 0) <> 3" if chance.random() < 0.2 else ""
    return f"SELECT p.n, p.word, {column} FROM {outer} {kind} items i ON {condition}{later}"


def check_join(db, chance, method):
    """Returns what kinds of join and of scan it has seen."""
    query = random_join(chance, method)
    with one_snapshot(db):
        [node] = join_nodes(db, query)
        loop, outer, inner = parts(node)
        answer = require_stock_answer(db, query)
        if outer["Node Type"] == "Seq Scan":
            place = {n: at for at, (n,) in enumerate(db.execute("SELECT n FROM probes"))}
            places = [place[row[0]] for row in answer]
            assert places == sorted(places), query
        limit = chance.randrange(len(answer) + 1)
        with db.cursor("some") as cursor:
            cursor.execute(query)
            fetched = cursor.fetchmany(limit + 1) + cursor.fetchall()
        assert sorted(map(repr, fetched)) == sorted(map(repr, answer)), query
    return {loop["Join Type"], inner["Node Type"]}


def check_count(db, chance, method):
    """Such a join has no columns, and counts its matches without going through its outer rows."""
    key = chance.choice([key for key in KEYS if method in key.methods])
    condition = f"i.{key.name} = p.{key.name}"
    rest = chance.choice(["JOIN items i ON {}", "WHERE EXISTS (SELECT FROM items i WHERE {})"])
    query = f"SELECT count(*) FROM probes p {rest.format(condition)}"
    with one_snapshot(db):
        assert join_nodes(db, query)
        require_stock_answer(db, query)


def check_list(db, chance, method):
    key = chance.choice([key for key in KEYS if method in key.methods])
    values = f"ARRAY(SELECT {key.name} FROM probes WHERE n % {chance.randrange(1, 20)} = 0)"
    column = chance.choice([key.name, f"{key.name}, n"])
    order = ""
    if method == "b3tree":
        order = chance.choice(["", f" ORDER BY {key.name}", f" ORDER BY {key.name} DESC"])
    query = f"SELECT {column} FROM items WHERE {key.name} = ANY ({values}){order}"
    with one_snapshot(db):
        bitmaps = chance.random() < 0.3
        db.execute(f"""SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = {bitmaps};
            SET LOCAL enable_indexscan = {not bitmaps}""")
        assert index_nodes(db, query, f"items_{key.name}_idx"), query
        answer = require_stock_answer(db, query)
    if order and key.name in ("big", "small", "day"):
        found = [row[0] for row in answer]
        assert found == sorted(found, reverse="DESC" in order), query


@pytest.mark.parametrize("method", METHODS)
def test_joins_and_lists_beside_writers(db, connect, method, soak):
    chance = seeded_random()
    create_tables(db, chance, method)
    db.execute(FORCE)
    seen = set()
    for _ in range(2000 if soak else 30):
        seen |= check_join(db, chance, method)
        check_count(db, chance, method)
        check_list(db, chance, method)
    assert seen >= {"Inner", "Left", "Semi", "Anti", "Index Scan", "Index Only Scan"}
    with Traffic(connect, chance, [None], [write, vacuum]) as traffic:
        for _ in range(500 if soak else 8):
            check_join(db, chance, method)
            check_list(db, chance, method)
        traffic.await_actions(1)


@pytest.mark.parametrize("method", METHODS)
def test_joins_on_a_standby_beside_replay(make_cluster, method, soak):
    primary, db = start_server(make_cluster, REPLICATION | NO_WORKERS)
    chance = seeded_random()
    create_tables(db, chance, method)
    _, reader = start_standby(make_cluster, primary, NO_WORKERS)
    await_replay(db, reader)
    reader.execute(
        "SELECT pmaccel_ensure_ready(indexrelid) FROM pg_index WHERE indrelid = 'items'::regclass"
    )
    reader.execute(FORCE)
    with Traffic(primary.connect, chance, [None], [write, vacuum]) as traffic:
        for _ in range(500 if soak else 8):
            check_join(reader, chance, method)
            check_count(reader, chance, method)
            check_list(reader, chance, method)
        traffic.await_actions(1)
