"""A free planner takes Batched Index Join where it wins, and prices what is not in memory."""

import os
import subprocess
from pathlib import Path

import pytest
from batch_joins import METHODS, create_pair, join_nodes
from servers import NO_WORKERS, start_again, start_server
from subjects import scalar

JOIN = "SELECT sum(v) FROM probes p JOIN items i USING (k)"


@pytest.mark.parametrize("method", METHODS)
def test_the_choice_by_cost(db, method):
    create_pair(db, method, inner_rows=60_000, outer_rows=500)
    db.execute("UPDATE probes SET k = k * 39 % 59999; ANALYZE probes; RESET pmaccel.batch_join")
    assert join_nodes(db, JOIN)
    assert not join_nodes(db, JOIN.replace("probes", "(SELECT * FROM probes LIMIT 3)"))
    for setting in ("pmaccel.batch_join", "enable_nestloop", "enable_indexscan"):
        with db.transaction():
            db.execute(f"SET LOCAL {setting} = off")
            assert not join_nodes(db, JOIN)

    # A few inner rows are better hashed than looked up again and again.
    db.execute(f"DROP INDEX items_k; CREATE INDEX ON probes USING {method} (k)")
    assert not join_nodes(db, JOIN)


def evict(path):
    """Skips the test where the file system keeps its pages, as tmpfs does."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    listing = ["fincore", "--bytes", "--noheadings", "--output=RES", path]
    try:
        cached = int(subprocess.run(listing, capture_output=True, check=True).stdout)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("fincore cannot tell what the kernel has cached")
    if cached > path.stat().st_size / 3:
        pytest.skip("this file system does not give up cached pages")


def test_what_is_on_disk_costs_more(make_cluster):
    cluster, db = start_server(make_cluster, NO_WORKERS)
    create_pair(db, "cceh", inner_rows=400_000, outer_rows=2000)
    table = cluster.datadir / scalar(db, "SELECT pg_relation_filepath('items')")
    pool = Path(scalar(db, "SELECT pool_path FROM pmaccel_indexes"))
    lookups = JOIN.replace("sum(v)", "count(*)")
    db = start_again(cluster)
    db.execute("SET pmaccel.batch_join = force; SET max_parallel_workers_per_gather = 0")

    def loop_cost(query):
        return join_nodes(db, query, "COSTS ON")[0]["Plans"][0]["Total Cost"]

    table.read_bytes()
    pool.read_bytes()
    in_kernel, pool_in_memory = loop_cost(JOIN), loop_cost(lookups)
    evict(table)
    assert loop_cost(JOIN) > 1.5 * in_kernel
    assert scalar(db, JOIN) == 3 * sum(range(2001))
    db = start_again(cluster)
    db.execute("SET pmaccel.batch_join = force; SET max_parallel_workers_per_gather = 0")
    loop_cost(lookups)
    evict(pool)
    # A connection that has just found a pool in memory takes that for granted a while.
    db = cluster.connect(db.info.dbname)
    db.execute("SET pmaccel.batch_join = force; SET max_parallel_workers_per_gather = 0")
    assert loop_cost(lookups) > 2 * pool_in_memory
