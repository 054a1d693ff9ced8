"""A b3tree's pool beside a btree of the same rows."""

import pytest
from pool_files import pool_bytes
from subjects import scalar

ROWS = 60000
KEYS = {
    "status": "(ARRAY['new', 'paid', 'sent', 'done', 'void'])[n % 5 + 1]",
    "repeated email": "'user' || hashint4(n / 5) || '@example.com'",
    "thousand values": "hashint4(n) % 1000",
    "uuid": "md5(n::text)::uuid",
    "url": "'https://shop.example.com/catalog/items/' || md5(n::text)",
    "time": "timestamp '2024-01-01' + n * interval '1.37 s'",
}


def create(db, key, options=""):
    db.execute(f"""CREATE TABLE t AS SELECT {key} AS k FROM generate_series(1, {ROWS}) n;
        CREATE INDEX ours ON t USING b3tree (k) {options}""")


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_a_pool_is_about_as_small_as_a_btree(db, key):
    create(db, key)
    db.execute("CREATE INDEX theirs ON t (k)")

    # A pool has a header, and keeps 64 kB spare.
    assert (
        pool_bytes(db, "ours") < 1.1 * scalar(db, "SELECT pg_relation_size('theirs')") + 72 * 1024
    )


def test_without_deduplication_every_entry_is_stored_whole(db):
    create(db, KEYS["status"], "WITH (deduplicate_items = off)")
    whole = pool_bytes(db, "ours")
    assert whole > ROWS * 30
    db.execute("INSERT INTO t TABLE t")
    assert pool_bytes(db, "ours") > whole + ROWS * 20
    db.execute("SELECT pmaccel_check('ours')")
    db.execute("ALTER INDEX ours RESET (deduplicate_items); REINDEX INDEX ours")
    assert pool_bytes(db, "ours") < whole / 2
