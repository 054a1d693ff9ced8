"""Damage that comes to a pool while the server is down gives no wrong answer, and then heals."""

import collections
import contextlib
import struct

import psycopg
import pytest
from pool_files import HEADER_SIZE, SPACE_USED, flip_bits, overwrite, pool_path, read_word
from seeds import seeded_random
from servers import NO_WORKERS, WORKERS, await_rebuilds, start_again, start_server
from subjects import METHODS, create_tables, expect_opened_by, scalar
from traffic import vacuum

from harness.plans import require_index

PAGE = HEADER_SIZE
# Each restart damages so many pools of each method.
COPIES = 5


def page_of(data, number):
    return data[number * PAGE : (number + 1) * PAGE].ljust(PAGE, b"\0")


def flip(chance, path, pages, older):
    flip_bits(path, chance.randrange(pages * PAGE - 8), 1 << chance.randrange(8))


def zero(chance, path, pages, older):
    overwrite(path, chance.randrange(pages) * PAGE, bytes(PAGE))


def make_stale(chance, path, pages, older):
    data = path.read_bytes()
    changed = [number for number in range(pages) if page_of(data, number) != page_of(older, number)]
    number = chance.choice(changed)
    overwrite(path, number * PAGE, page_of(older, number))


def swap(chance, path, pages, older):
    data = path.read_bytes()
    first, second = chance.sample(range(pages), 2)
    overwrite(path, first * PAGE, page_of(data, second))
    overwrite(path, second * PAGE, page_of(data, first))


def use(db, chance, table):
    """A wrong answer fails the test. Returns whether an error named the damage."""
    try:
        table.ensure_ready(db)
        if chance.random() < 0.5:
            table.churn(db)
        table.compare(db, chance.randrange(1000))
        table.verify(db)
    except psycopg.errors.IndexCorrupted as error:
        assert f'index "{table.index}" is damaged' in str(error)
        table.ensure_ready(db)
        table.verify(db)
        return True
    return False


@pytest.mark.parametrize("ending", ["fast", "immediate"])
def test_random_damage(make_cluster, ending, soak):
    """No worker gets to the damage before the queries do."""
    cluster, db = start_server(make_cluster, NO_WORKERS)
    chance = seeded_random()
    tables = [t for copy in range(COPIES) for t in create_tables(db, METHODS, prefix=f"t{copy}")]
    outcomes = collections.Counter()
    for _ in range(1000 // COPIES if soak else 2):
        paths = [pool_path(db, table) for table in tables]
        older = [path.read_bytes() for path in paths]
        for table in tables:
            table.churn(db)
            table.run(db, "DELETE FROM {table} WHERE n < (SELECT max(n) FROM {table}) - 1000")
            if chance.random() < 0.5:
                vacuum(db, None, table)
        cluster.stop(ending)
        for path, data in zip(paths, older, strict=True):
            pages = read_word(path, SPACE_USED) // PAGE
            chance.choice([flip, zero, make_stale, swap])(chance, path, pages, data)
        db = start_again(cluster)
        for table in tables:
            outcome = "error" if use(db, chance, table) else table.status(db, "opened_by")
            outcomes[table.subject.method, outcome] += 1
    print(sorted(outcomes.items()))
    seen = {outcome for _, outcome in outcomes}
    assert ("error" in seen) == (ending == "fast")
    assert ending == "fast" or "rebuild" in seen


def test_recovery_finds_an_entry_that_is_there_twice(make_cluster):
    """An fbrtree has no order that would forbid it, and its ordered search passes over the copy."""
    cluster, db = start_server(make_cluster, NO_WORKERS)
    db.execute("""CREATE TABLE t (p point); CREATE INDEX t_p ON t USING fbrtree (p);
        INSERT INTO t SELECT point(i, -i) FROM generate_series(1, 10) i""")
    path = cluster.datadir / scalar(db, "SELECT pool_path FROM pmaccel_indexes")
    cluster.stop("immediate")
    data = path.read_bytes()
    copied, lost = (data.index(struct.pack("<dd", i, -i)) for i in (3, 4))
    overwrite(path, lost, data[copied:lost])
    with contextlib.closing(start_again(cluster)) as db:
        db.execute("SELECT pmaccel_ensure_ready('t_p')")
        db.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
        query = "SELECT p[0] FROM t WHERE p <@ box '(0,0),(20,-20)' ORDER BY 1"
        require_index(db, query, "t_p")
        assert [x for (x,) in db.execute(query)] == list(range(1, 11))


def test_a_worker_finds_the_damage_that_no_query_meets(make_cluster):
    cluster, db = start_server(make_cluster)
    tables = create_tables(db, METHODS)
    paths = [pool_path(db, table) for table in tables]
    cluster.stop()
    for path in paths:
        flip_bits(path, read_word(path, SPACE_USED) - 8)
    with contextlib.closing(start_again(cluster, WORKERS)) as db:
        await_rebuilds(cluster, tables, "damage")
        assert cluster.log().count("wrong checksum") == len(tables)
        expect_opened_by(db, tables, "rebuild")
