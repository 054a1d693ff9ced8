"""A server whose GPU worker runs the kernels on the SIMT shim, and ways to watch and trouble it."""

import fcntl
import functools
import shutil
from collections import namedtuple

import numpy as np
import pytest
from servers import new_server
from sstree_support import assert_exact, clusters, literal, load

from harness import wait_until
from harness.build import BUILD_ROOT, REPOSITORY
from harness.process import CORES, run
from harness.scratch import scratch

# On a loaded machine the emulator must not be taken for a stalled worker.
SETTINGS = {"pmaccel.gpu_timeout": "100s", "pmaccel.knn_device": "gpu", "jit": False}


def _built(path, *make_arguments):
    """Runs make, and copies what it made to where the servers can read it."""
    with (BUILD_ROOT / f"{path.stem}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run(["make", "-s", f"-j{CORES}", *make_arguments])
    directory = scratch().new_directory("gpu-")
    shutil.copy(path, directory)
    run(["chmod", "-R", "a+rX", directory])
    return directory / path.name


@functools.cache
def emulated_library():
    path = BUILD_ROOT / "unit/gpu/pmaccel_emulated.so"
    return _built(path, "-C", REPOSITORY / "test/unit", "emulated-library")


@functools.cache
def cuda_library():
    return _built(BUILD_ROOT / "gpu-strict/pmaccel_cuda.so", "-C", REPOSITORY, "gpu-strict")


def status(db):
    cursor = db.execute("TABLE pmaccel_gpu")
    return namedtuple("Status", [column.name for column in cursor.description])(*cursor.fetchone())


class GpuServer:
    def __init__(self, make_cluster, settings=None, *, trouble=None):
        library = {"pmaccel.gpu_library": emulated_library()}
        self.cluster = new_server(make_cluster, SETTINGS | library | (settings or {}))
        self.troubles = self.cluster.make_directory("trouble")
        if trouble:
            self.trouble(trouble).touch()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SIMT_TROUBLE", str(self.troubles))
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            self.cluster.start()
        self.db = self.connect()
        self._watcher = self.cluster.connect()
        self.random = np.random.default_rng(1)

    def connect(self):
        return self.cluster.connect(options="-c enable_seqscan=off")

    def trouble(self, name):
        """The file that causes it; test/gpu/shim/runtime.cpp lists them."""
        return self.troubles / name

    @property
    def status(self):
        return status(self._watcher)

    def await_status(self, **wanted):
        def matching():
            now = self.status
            return now if all(getattr(now, name) == wanted[name] for name in wanted) else None

        return wait_until(matching, f"pmaccel_gpu to show {wanted}")

    def await_waiters(self, count):
        query = """SELECT count(*) FROM pg_stat_activity
            WHERE backend_type = 'client backend' AND wait_event = 'Extension'"""
        wait_until(lambda: self._watcher.execute(query).fetchone() == (count,), "waiting sessions")

    def mirrors(self):
        query = "SELECT index::text, operator, vectors FROM pmaccel_gpu_mirrors ORDER BY 1, 2, 3"
        return self._watcher.execute(query).fetchall()

    def vectors(self, count, dimensions=4):
        return [literal(vector) for vector in clusters(self.random, count, dimensions)]

    def fill(self, count=1000, dimensions=4, kind=""):
        """Makes t, and its index t_v of one tree. Returns one of the vectors."""
        vectors = self.vectors(count, dimensions)
        self.db.execute(f"CREATE {kind} TABLE t (id int, v real[])")
        load(self.db, vectors)
        self.db.execute("CREATE INDEX t_v ON t USING sstree (v)")
        return vectors[0]

    def search(self, query, db=None, **options):
        """Compares with a sequential scan, and returns how many rounds the device served."""
        before = self.status.queries
        assert_exact(db or self.db, query, **{"limit": 10, **options})
        return self.status.queries - before
