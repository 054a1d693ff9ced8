"""Damage that comes to a pool while sessions have it mapped."""

import os
from pathlib import Path

import psycopg
import pytest
from pool_files import HEADER_SIZE, change_key, pool_path
from subjects import METHODS, choose_scans, create_tables, expect_opened_by

from harness.plans import require_index


@pytest.mark.parametrize("size", [0, HEADER_SIZE])
@pytest.mark.parametrize("work", ["compare", "churn"])
def test_a_truncated_pool_gives_an_error_and_a_rebuild(db, size, work):
    tables = create_tables(db, METHODS)
    for table in tables:
        table.compare(db)
        refusal = pytest.raises(
            psycopg.errors.IoError, match="could not access a page of pool file"
        )
        with refusal, db.transaction():
            # Else a worker may find the damage first, and rebuild the pool.
            table.run(db, "LOCK TABLE {table}")
            os.truncate(pool_path(db, table), size)
            getattr(table, work)(db)
    expect_opened_by(db, tables, "rebuild")


def test_a_key_out_of_order_cannot_make_a_scan_loop(db):
    db.execute("CREATE TABLE t AS SELECT generate_series(1::bigint, 2000) AS k")
    db.execute("CREATE INDEX t_k ON t USING b3tree (k) WITH (deduplicate_items = off)")
    [(path,)] = db.execute("SELECT pool_path FROM pmaccel_indexes")
    query = "SELECT count(*) FROM t WHERE k > 0"

    # The third batch ends at 1248, and the scan would resume after 224 again.
    change_key(Path(path), 1248, 224)
    with db.transaction(force_rollback=True):
        choose_scans(db, indexed=True)
        db.execute("SET LOCAL statement_timeout = '60s'")
        require_index(db, query, "t_k")
        with pytest.raises(psycopg.errors.IndexCorrupted, match="out of order"):
            db.execute(query)
