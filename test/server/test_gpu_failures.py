"""No GPU, a GPU that fails, and a worker that dies or stalls: no query is lost, and none hangs."""

import os
import shutil
import signal
from pathlib import Path

import psycopg
import pytest
from gpu_support import GpuServer, cuda_library
from servers import CLOSE_GATE, GATED_ROW, NO_WORKERS, OPEN_GATE, crash, in_background, stop_process
from sstree_support import assert_exact, load

from harness import process, wait_until
from harness.build import REPOSITORY
from harness.cluster import CRASH_RESTART_MESSAGE

SHORT_TIMEOUT = {"pmaccel.gpu_timeout": "1s"}
# More than the queue has slots.
MANY_TIMES = 70


def ready_server(make_cluster):
    """Returns the server and a query, for which the mirror is there."""
    server = GpuServer(make_cluster)
    query = server.fill()
    assert server.search(query) == 1
    return server, query


def supervisor_pid(server):
    query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pmaccel gpu supervisor'"
    return server.db.execute(query).fetchone()[0]


def search_that_hangs(server, query):
    """Returns once the device is in the middle of the search's work."""
    server.trouble("hang").touch()
    search = in_background(lambda: assert_exact(server.connect(), query, limit=10))
    wait_until(server.trouble("hanging").exists, "the kernel to start")
    return search


def assert_recovers(server, query):
    server.cluster.configure({"pmaccel.gpu_timeout": "100s"})
    wait_until(lambda: server.search(query), "a search on the device")
    assert server.status.restarts > 0
    assert CRASH_RESTART_MESSAGE not in server.cluster.log()


def assert_no_gpu(server, state, cause):
    query = server.fill()
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as error:
        server.search(query)
    assert "no GPU is available" in error.value.diag.message_primary
    assert cause in error.value.diag.message_detail
    assert '"auto"' in error.value.diag.message_hint
    assert server.status.state == state
    assert cause in server.status.detail
    server.db.execute("SET pmaccel.knn_device = auto; SET pmaccel.gpu_min_work = 0")
    assert server.search(query) == 0
    return query


@pytest.mark.parametrize(
    ("settings", "state", "cause"),
    [
        ({"pmaccel.gpu_library": None}, "off", 'could not access device library "pmaccel_cuda.so"'),
        ({"pmaccel.gpu_library": ""}, "off", "pmaccel.gpu_library is empty"),
        ({"pmaccel.gpu_library": "plpgsql.so"}, "unavailable", "pmaccel_gpu_library"),
        (NO_WORKERS | SHORT_TIMEOUT, "starting", "max_worker_processes"),
    ],
)
def test_without_a_worker_only_a_demand_for_the_gpu_fails(make_cluster, settings, state, cause):
    assert_no_gpu(GpuServer(make_cluster, settings), state, cause)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA library needs nvcc")
def test_the_cuda_library_loads_without_a_driver_or_a_device(make_cluster):
    server = GpuServer(make_cluster, {"pmaccel.gpu_library": cuda_library()})
    assert_no_gpu(server, "unavailable", "could not find a CUDA device")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the check needs nvcc")
def test_make_gpu_check_needs_no_server_and_fails_without_a_device():
    cuda_library()
    make = ["make", "-C", REPOSITORY, "gpu-check", "GPU_BUILD=build/gpu-strict", "PG_CONFIG=absent"]
    result = process.run(make, check=False, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode != 0
    assert result.stderr.startswith("no usable GPU: could not find a CUDA device")


def test_a_device_that_comes_late_is_used(make_cluster):
    server = GpuServer(make_cluster, trouble="absent")
    query = assert_no_gpu(server, "unavailable", "no device")
    server.trouble("absent").unlink()
    server.await_status(state="ready")
    assert server.cluster.log().count("pmaccel has no GPU to use") == 1
    assert server.search(query, server.connect()) == 1


@pytest.mark.parametrize("is_mirrored", [True, False])
@pytest.mark.parametrize("victim", ["worker", "supervisor"])
def test_a_kill_in_mid_query_loses_nothing(make_cluster, victim, is_mirrored):
    server = GpuServer(make_cluster)
    worker = server.await_status(state="ready").worker_pid
    query = server.fill()
    if is_mirrored:
        server.search(query)
    search = search_that_hangs(server, query)
    if victim == "worker":
        os.kill(worker, signal.SIGKILL)
    else:
        server.db.execute("SELECT pg_terminate_backend(%s)", [supervisor_pid(server)])
    search.result(60)
    server.trouble("hang").unlink()
    assert server.status.fallbacks == 1
    assert_recovers(server, query)


@pytest.mark.parametrize(("trouble", "cause"), [("fail", "launch failure"), ("crash", "signal 11")])
def test_a_device_that_fails_in_mid_query_loses_nothing(make_cluster, trouble, cause):
    server, query = ready_server(make_cluster)
    server.trouble(trouble).touch()
    assert server.search(query) == 0
    wait_until(lambda: cause in server.cluster.log(), "the cause in the log")
    server.trouble(trouble).unlink()
    server.await_status(state="ready")
    assert_recovers(server, query)


def test_a_statement_outlasts_a_device_that_is_gone_for_good(make_cluster):
    server, _ = ready_server(make_cluster)
    lateral = f"""SELECT sum(n.id) FROM generate_series(1, 9) i, LATERAL (SELECT id FROM t
        ORDER BY v <-> ARRAY[i * 999, 0, 0, gate({GATED_ROW} + i - 5)::int]::real[] LIMIT 3) n"""
    expected = server.db.execute(lateral).fetchone()
    server.db.execute(CLOSE_GATE)
    before = server.status.queries
    statement = in_background(lambda: server.connect().execute(lateral).fetchone())
    server.await_status(queries=before + 4)
    server.trouble("absent").touch()
    os.kill(server.status.worker_pid, signal.SIGKILL)
    server.await_status(state="unavailable")
    server.db.execute(OPEN_GATE)
    assert statement.result(60) == expected


@pytest.mark.parametrize("stall", ["stopped", "hung"])
def test_a_stalled_worker_is_replaced(make_cluster, stall):
    server, query = ready_server(make_cluster)
    worker = server.status.worker_pid
    if stall == "stopped":
        stop_process(worker)
    else:
        server.trouble("hang").touch()
    server.cluster.configure(SHORT_TIMEOUT)
    assert server.search(query) == 0
    wait_until(lambda: not process.is_alive(worker), "the worker to be killed")
    server.trouble("hang").unlink(missing_ok=True)
    assert_recovers(server, query)


def test_queries_and_upkeep_go_on_while_the_supervisor_is_stopped_too(make_cluster):
    server, query = ready_server(make_cluster)
    stopped = [supervisor_pid(server), server.status.worker_pid]
    for pid in stopped:
        stop_process(pid)
    try:
        server.cluster.configure(SHORT_TIMEOUT)
        server.await_status(state="stalled")
        server.db.execute("REINDEX INDEX t_v")
        for _ in range(5):
            assert server.search(query) == 0
    finally:
        for pid in reversed(stopped):
            os.kill(pid, signal.SIGCONT)


def test_a_waiting_query_can_be_cancelled_and_leaks_no_slot(make_cluster):
    server, query = ready_server(make_cluster)
    first = search_that_hangs(server, query)
    db = server.connect()
    for _ in range(MANY_TIMES):
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.execute(
                f"SET statement_timeout = 10; SELECT id FROM t ORDER BY v <-> '{query}' LIMIT 1"
            )
    waiter = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
    server.await_waiters(1)
    server.db.execute(
        f"{waiter} WHERE backend_type = 'client backend' AND wait_event = 'Extension'"
    )
    with pytest.raises(psycopg.errors.AdminShutdown):
        first.result(60)
    server.trouble("hang").unlink()
    assert server.search(query) == 1
    assert server.status.restarts == 0


def test_a_tree_that_is_rewritten_in_mid_query_is_searched_afresh(make_cluster):
    server, query = ready_server(make_cluster)
    server.db.execute("DELETE FROM t WHERE id % 2 = 0")
    search = search_that_hangs(server, query)
    server.db.execute("VACUUM t")
    # Far from the query, and written over the old tree.
    load(server.db, ["{-90000,0,0,0}"] * 2000)
    server.trouble("hang").unlink()
    search.result(60)
    assert server.status.fallbacks == 1
    server.db.execute("SELECT pmaccel_check('t_v')")


def test_the_worker_holds_nothing_of_the_servers(make_cluster):
    server = GpuServer(make_cluster)
    worker = Path(f"/proc/{server.await_status(state='ready').worker_pid}")
    assert sorted(file.name for file in worker.glob("fd/*")) == ["0", "1", "2"]
    assert "SYSV" in Path(f"/proc/{supervisor_pid(server)}/maps").read_text()
    assert "SYSV" not in (worker / "maps").read_text()


def test_a_stopped_worker_outlives_neither_a_crash_nor_a_shutdown(make_cluster):
    server, query = ready_server(make_cluster)
    worker = server.status.worker_pid
    stop_process(worker)
    db = crash(server.cluster)
    wait_until(lambda: not process.is_alive(worker), "the worker to end")
    db.execute("SET enable_seqscan = off; SELECT pmaccel_ensure_ready('t_v')")
    assert_exact(db, query, limit=10)
    [(worker, queries)] = db.execute("SELECT worker_pid, queries FROM pmaccel_gpu").fetchall()
    assert queries == 1
    stop_process(worker)
    server.cluster.stop()
    assert not process.is_alive(worker)
