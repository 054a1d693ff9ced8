"""The built library on a CPU without AVX2, which QEMU emulates."""

import platform
import shutil

import numpy as np
import pytest
from sstree_support import OPERATORS, clusters, create, literal, load

from harness.plans import require_index

EMULATOR = shutil.which("qemu-x86_64")
# From 2008: it has SSE4.2, and any AVX instruction is illegal.
CPU = "Nehalem"

SEARCHES = [
    *(
        f"SELECT {number}, q.id, n.distance FROM t q,"
        f" LATERAL (SELECT v {operator} q.v AS distance FROM t ORDER BY 1 LIMIT 5) n WHERE q.id < 4"
        for number, operator in enumerate(OPERATORS)
    ),
    "SELECT 3, query, distance FROM pmaccel_knn('t_v', ARRAY(SELECT v FROM t WHERE id < 40), 5)",
]
ANSWERS = f"{' UNION ALL '.join(SEARCHES)} ORDER BY 1, 2, 3"


@pytest.mark.skipif(
    platform.machine() != "x86_64" or EMULATOR is None, reason="needs qemu-x86_64, on x86-64"
)
def test_a_cpu_without_avx2_gives_the_same_answers(make_cluster):
    cluster = make_cluster({"enable_sort": False, "jit": False}).start()
    cluster.create_database("d")
    with cluster.connect("d") as db:
        create(db)
        db.execute("RESET enable_seqscan")
        load(db, map(literal, clusters(np.random.default_rng(1), 2500, 200)))
        db.execute("REINDEX INDEX t_v")
        for search in SEARCHES[: len(OPERATORS)]:
            require_index(db, search, "t_v")
        native = db.execute(ANSWERS).fetchall()
    cluster.stop()

    # In single-user mode, because a postmaster does not survive the signal frames of QEMU 7.
    statements = [
        f"CREATE TABLE in_native_pool AS {ANSWERS}",
        "REINDEX INDEX t_v",
        f"CREATE TABLE in_emulated_pool AS {ANSWERS}",
    ]
    server = [cluster.installation.bindir / "postgres", "--single", "-c", "exit_on_error=on", "d"]
    cluster.run(EMULATOR, "-cpu", CPU, *server, input="\n".join(statements))

    with cluster.start().connect("d") as db:
        for table in ("in_native_pool", "in_emulated_pool"):
            assert db.execute(f"TABLE {table}").fetchall() == native
        db.execute("SELECT pmaccel_check('t_v')")
        assert db.execute(ANSWERS).fetchall() == native
