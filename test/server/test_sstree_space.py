"""The room that an sstree takes after updates and deletes."""

from sstree_support import create, literal

from harness.plans import require_index
from harness.process import wait_until


def test_vacuum_gives_back_the_file_of_a_mostly_empty_index(db, connect):
    """A cursor and a writer go on across the change of pools."""
    create(db)
    db.execute("""
        INSERT INTO t SELECT i, ARRAY(SELECT sin(i * j)::real FROM generate_series(1, 64) j)
        FROM generate_series(1, 20000) i""")
    size = "SELECT pool_bytes FROM pmaccel_indexes WHERE state = 'ready'"
    [(full,)] = db.execute(size)
    db.execute("UPDATE t SET id = -id; DELETE FROM t WHERE id % 10 <> 0")
    centre = literal([0.1] * 64)
    query = f"SELECT id FROM t ORDER BY v <-> '{centre}'"
    expected = db.execute(f"SELECT id FROM t ORDER BY (v <-> '{centre}') + 0").fetchall()
    others = "SELECT FROM pg_stat_activity WHERE datname = current_database()"
    others += " AND backend_xmin IS NOT NULL AND pid <> pg_backend_pid()"
    wait_until(lambda: db.execute(others).rowcount == 0, "older snapshots to end")
    reader, writer = connect(), connect()
    reader.execute("SET enable_seqscan = off")
    require_index(reader, query, "t_v")
    reader.execute(f"BEGIN; DECLARE c CURSOR FOR {query}")
    found = reader.execute("FETCH 3 FROM c").fetchall()
    writer.execute(f"BEGIN; INSERT INTO t VALUES (0, '{centre}')")
    db.execute("VACUUM t")
    assert db.execute(size).fetchone()[0] < full / 4
    writer.execute(f"INSERT INTO t VALUES (1, '{centre}'); COMMIT")
    assert found + reader.execute("FETCH ALL FROM c").fetchall() == expected
    assert sorted(db.execute(f"{query} LIMIT 2")) == [(0,), (1,)]
    db.execute("SELECT pmaccel_check('t_v')")
