"""Searches on the emulated GPU, from SQL to the answer."""

import os
import signal

import numpy as np
import pytest
import sstree_differential
from gpu_support import SETTINGS, GpuServer, emulated_library, status
from replicas import start_standby
from servers import in_background, offers_extension, stop_process
from sstree_support import OPERATORS, assert_exact, literal, load

from harness import wait_until
from harness.replication import await_replay

KNN = "SELECT query, rank, tid, distance FROM pmaccel_knn('t_v', %s, %s) ORDER BY 1, 2"


@pytest.fixture
def server(make_cluster):
    server = GpuServer(make_cluster)
    server.await_status(state="ready", device="SIMT emulator")
    return server


def run_differential(server, soak, operator, **options):
    rounds = 60 if soak else 4
    sstree_differential.run(server.cluster.connect, operator, rounds, rows=1200, **options)
    after = server.status
    assert after.queries > after.fallbacks / 10
    assert after.restarts == 0


@pytest.mark.parametrize("operator", OPERATORS)
def test_searches_beside_writers_match_a_scan(server, soak, operator):
    run_differential(server, soak, operator)


@pytest.mark.parametrize("operator", OPERATORS)
def test_searches_match_pgvector(server, soak, operator):
    if not offers_extension(server.db, "vector"):
        pytest.skip("this server has no pgvector; that of --postgres 18 has")
    server.db.execute("CREATE EXTENSION pmaccel_vector CASCADE")
    run_differential(server, soak, operator, column_type="vector")


def test_each_kernel_serves_each_distance(server):
    """In so many dimensions nothing prunes, so only the setting brings PSB in."""
    vectors = [literal(vector) for vector in server.random.normal(0, 1, (1000, 24))]
    server.db.execute("CREATE TABLE t (id int, v real[])")
    load(server.db, vectors)
    server.db.execute("CREATE INDEX t_v ON t USING sstree (v)")
    for traversal, searches in ("nearest_first", (3, 0)), ("psb", (3, 3)):
        server.db.execute(f"SET pmaccel.knn_traversal = {traversal}")
        for operator in OPERATORS:
            assert server.search(vectors[0], operator=operator) == 1
        assert (server.status.brute_force_searches, server.status.psb_searches) == searches
    assert server.mirrors() == [("t_v", operator, 1000) for operator in sorted(OPERATORS)]


def test_long_scans_resume_on_the_device_and_end_on_the_cpu(server):
    query = server.fill(3000)
    server.db.execute("INSERT INTO t VALUES (-1, NULL), (-2, '{0,0,0,0}')")
    for operator in OPERATORS:
        assert server.search(query, server.connect(), operator=operator, limit="ALL") > 1
    assert server.search(query, server.connect(), where="id % 200 = 0") > 1


def test_more_ties_than_candidates_go_to_the_cpu(server):
    server.db.execute("CREATE TABLE t (id int, v real[])")
    load(server.db, ["{30,30}"] * 700 + [f"{{{i},0}}" for i in range(300)])
    server.db.execute("CREATE INDEX t_v ON t USING sstree (v)")
    assert server.search("{0,1}", limit="ALL") > 0
    assert server.status.fallbacks > 0


def test_points_keep_their_double_precision(server):
    """Floats cannot tell the first half apart, nor hold the last few at all."""
    near = 1000 + server.random.uniform(0, 1e-9, (300, 2))
    points = [*near, *server.random.uniform(0, 2000, (300, 2)), (1e100, 0), (0, -1e100)]
    server.db.execute("CREATE TABLE t (id int, v point)")
    load(server.db, [f"({x:.17g},{y:.17g})" for x, y in points] + ["(NaN,0)", "(Infinity,0)"])
    server.db.execute("CREATE INDEX t_v ON t USING sstree (v)")
    assert server.search("(10,10)") > 0
    for query in "(10,10)", "(1000,1000)", "(1e100,1)", "(NaN,1)":
        server.search(query, limit="ALL")


def test_the_longest_vectors_fit(server):
    assert server.search(server.fill(40, 8192)) > 0


def test_a_thousand_queries_take_one_pass(server):
    server.fill(300)
    queries = server.random.uniform(0, 10000, (1000, 4)).astype(np.float32).tolist()
    found = server.db.execute(KNN, [queries, 3]).fetchall()
    after = server.status
    assert (after.queries, after.requests, after.batches) == (1000, 1, 1)
    server.db.execute("SET pmaccel.knn_device = cpu")
    assert found == server.db.execute(KNN, [queries, 3]).fetchall()
    assert server.status.queries == 1000
    for number in 1, 1000:
        distance = f"v <-> '{literal(queries[number - 1])}'"
        scanned = server.db.execute(f"SELECT ctid, {distance} FROM t ORDER BY ({distance}) + 0")
        assert [row[2:] for row in found if row[0] == number] == scanned.fetchmany(3)


def test_a_batch_larger_than_a_request_is_split(server):
    server.fill(20, 2048)
    queries = server.random.uniform(0, 10000, (130, 2048)).tolist()
    found = server.db.execute(KNN, [queries, 2]).fetchall()
    assert (server.status.queries, server.status.requests) == (130, 2)
    server.db.execute("SET pmaccel.knn_device = cpu")
    assert found == server.db.execute(KNN, [queries, 2]).fetchall()


def test_sessions_that_wait_together_share_a_batch(server):
    query = server.fill()
    for operator in OPERATORS:
        server.search(query, operator=operator)
    before = server.status
    stop_process(before.worker_pid)
    searches = [
        in_background(
            lambda operator=operator: assert_exact(
                server.connect(), query, limit=1, operator=operator
            )
        )
        for operator in OPERATORS
    ]
    server.await_waiters(len(searches))
    os.kill(before.worker_pid, signal.SIGCONT)
    for search in searches:
        search.result(60)
    after = server.status
    assert (after.requests - before.requests, after.batches - before.batches) == (3, 1)


def test_changes_since_the_mirror_are_seen(server):
    query = server.fill()
    server.search(query)
    nearest = f"SELECT id FROM t ORDER BY v <-> '{query}' LIMIT 5"
    server.db.execute(f"DELETE FROM t WHERE id IN ({nearest})")
    server.db.execute("VACUUM (INDEX_CLEANUP ON) t")
    # These take the places in the table that the mirror's nearest vectors had.
    load(server.db, ["{-9000,0,0,0}"] * 5 + [query])
    assert server.search(query) > 0
    assert server.status.mirrors_built == 1


def test_a_standby_searches_on_its_own_device(server, make_cluster):
    query = server.fill()
    settings = SETTINGS | {"pmaccel.gpu_library": emulated_library()}
    _, reader = start_standby(make_cluster, server.cluster, settings)
    wait_until(lambda: status(reader).state == "ready", "the standby's device")
    reader.execute("SELECT pmaccel_ensure_ready('t_v'); SET enable_seqscan = off")
    for _ in range(3):
        before = status(reader).queries
        assert_exact(reader, query, limit=10)
        assert status(reader).queries > before
        nearest = f"SELECT id FROM t ORDER BY v <-> '{query}' LIMIT 5"
        server.db.execute(f"DELETE FROM t WHERE id IN ({nearest})")
        server.db.execute("VACUUM (INDEX_CLEANUP ON) t")
        load(server.db, ["{-9000,0,0,0}"] * 5 + [query])
        await_replay(server.db, reader)


def test_mirrors_follow_their_index(server):
    query = server.fill()
    server.search(query)
    server.db.execute("DELETE FROM t WHERE id % 2 = 0")
    server.db.execute("VACUUM t")
    assert server.search(query) > 0
    wait_until(lambda: server.mirrors() == [("t_v", "<->", 500)], "the old tree's mirror to go")
    server.db.execute("DROP TABLE t")
    server.await_status(mirrors=0, memory_used=0)


@pytest.mark.parametrize("kind", ["", "TEMPORARY"])
def test_a_new_pool_under_an_old_name_gets_a_new_mirror(server, kind):
    server.db.execute("BEGIN")
    assert server.search(server.fill(kind=kind)) > 0
    server.db.execute("TRUNCATE t")
    vectors = server.vectors(1000)
    load(server.db, vectors)
    server.db.execute("REINDEX INDEX t_v")
    assert server.search(vectors[0]) > 0
    assert server.status.mirrors_built > 1


def test_the_least_recently_used_mirror_is_evicted(server):
    query = server.fill(4000, 16)
    server.search(query, operator="<->")
    one = server.status.memory_used
    # Making a mirror takes a little over twice what it keeps.
    server.cluster.configure({"pmaccel.gpu_memory": f"{one * 4 // 1024}kB"})
    server.await_status(memory_limit=one * 4 // 1024 * 1024)
    for operator in "<=>", "<->", "<#>":
        assert server.search(query, operator=operator) > 0
    assert [operator for _, operator, _ in server.mirrors()] == ["<#>", "<->"]
    assert server.status.evictions == 1

    server.cluster.configure({"pmaccel.gpu_memory": "16kB"})
    server.await_status(mirrors=0)
    assert server.search(query) == 0


def test_a_device_that_others_have_filled_evicts_too(server):
    query = server.fill(4000, 16)
    server.trouble("full").touch()
    for operator in OPERATORS:
        assert server.search(query, operator=operator) > 0
    assert server.status.evictions > 0
    server.db.execute("DROP TABLE t")
    assert server.search(server.fill(600, 512)) == 0
    assert server.status.restarts == 0


def test_auto_leaves_a_small_search_to_the_cpu(server):
    query = server.fill()
    server.db.execute("SET pmaccel.knn_device = auto")
    assert server.search(query) == 0
    assert server.status.fallbacks == 0


def test_auto_mirrors_in_the_background_and_rests_after_a_loss(server):
    query = server.fill()

    def new_session():
        db = server.connect()
        db.execute("SET pmaccel.knn_device = auto; SET pmaccel.gpu_min_work = 0")
        return db

    assert server.search(query, new_session()) == 0
    server.await_status(mirrors=1)
    wait_until(lambda: server.search(query, new_session()), "a search on the device")

    # The session gives up on the device, and then does not ask it again for a second or more.
    db, before = new_session(), server.status.fallbacks
    server.trouble("hang").touch()
    lateral = """SELECT count(*) FROM generate_series(1, 50) i,
        LATERAL (SELECT FROM t ORDER BY v <-> ARRAY[i, i, i, i]::real[] LIMIT 2) n"""
    assert db.execute(lateral).fetchone() == (100,)
    assert 1 <= server.status.fallbacks - before < 10
    assert server.search(query, db) == 0


def test_anyone_reads_the_views_but_only_of_this_database(server):
    server.search(server.fill())
    server.db.execute("CREATE ROLE reader; SET ROLE reader")
    assert server.db.execute("SELECT mirrors FROM pmaccel_gpu").fetchone() == (1,)
    mirror = "SELECT dimensions, queries, bytes > 1000 * 4 * 4 FROM pmaccel_gpu_mirrors"
    assert server.db.execute(mirror).fetchall() == [(4, 1, True)]
    server.cluster.create_database("other")
    assert server.cluster.connect("other").execute(mirror).fetchall() == []
