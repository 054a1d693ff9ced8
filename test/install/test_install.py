"""Each way to install, into a private copy of the server. These compile, so they run only when
named: scripts/test test/install -n0"""

import contextlib
import functools
import getpass
import json
import os
import re
import shutil
import zipfile

import pytest

from harness import Cluster, Installation, wait_until
from harness.build import REPOSITORY, Server
from harness.process import CORES, run
from harness.scratch import scratch
from harness.stored_pools import FORMATS, SETTINGS, change_tables, create_tables, verify_indexes

RELEASE = json.loads((REPOSITORY / "META.json").read_text())["version"]
# The compilers' optimizers, and the list of GPUs, make no difference to what is installed where.
QUICK_BUILD = {
    "COPT": "-O0",
    "GPU_CODE": "-arch=sm_75",
    "NVCCFLAGS": "-Xptxas -O0",
    "MAKEFLAGS": f"-j{CORES}",
}
BRIDGES = {
    "cube": ("fbrtree", "cube(ARRAY[n, n % 7])", "cube(ARRAY[40, 5])"),
    "vector": ("sstree", "ARRAY[n, n % 7]::vector", "'[40,5]'"),
}

with_and_without_nvcc = pytest.mark.parametrize(
    "nvcc",
    [
        pytest.param("", id="without_nvcc"),
        pytest.param(
            shutil.which("nvcc"),
            id="with_nvcc",
            marks=pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc"),
        ),
    ],
)


def make(source, *arguments, nvcc=""):
    command = ["make", f"PG_CONFIG={Server().pg_config}", *arguments]
    run(command, cwd=source, env=os.environ | QUICK_BUILD | {"NVCC": nvcc})


class Target:
    """A copy of the server without pmaccel, under a root that stands for /."""

    def __init__(self):
        self.installation = Installation.build()
        self.server = self.installation.extension.server
        depth = len(self.server.directory("BINDIR").parts) - 2
        self.root = self.installation.bindir.parents[depth]
        for path in list(self.root.rglob("pmaccel*")):
            path.unlink()
        self._before = self._files()

    def _files(self):
        return {path for path in self.root.rglob("*") if not path.is_dir()}

    def added_files(self):
        assert self._before <= self._files(), "files of the server are gone"
        return self._files() - self._before

    def make(self, source, goal):
        """Without nvcc, as under sudo."""
        make(source, goal, f"DESTDIR={self.root}")

    @contextlib.contextmanager
    def cluster(self, settings):
        with Cluster(self.installation, settings).start() as cluster:
            with cluster.connect() as db:
                db.execute("CREATE EXTENSION pmaccel")
            yield cluster


@pytest.fixture
def target():
    target = Target()
    yield target
    shutil.rmtree(target.root)


@pytest.fixture(scope="module")
def origin():
    """A repository whose one commit holds the working tree, changes and new files included."""
    directory = scratch().new_directory("origin-")
    if not (REPOSITORY / ".git").exists():
        pytest.skip("these tests start from a git clone")
    listing = run(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=REPOSITORY).stdout
    for name in listing.split("\0"):
        if (REPOSITORY / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, directory / name)
    nobody = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run(["git", *nobody, *command], cwd=directory)
    return directory


def clone(origin):
    source = scratch().new_directory("clone-")
    run(["git", "clone", origin, source])
    return source


def unpack_archive(origin):
    source, directory = clone(origin), scratch().new_directory("archive-")
    run(["make", "dist", "PG_CONFIG=absent"], cwd=source)
    with zipfile.ZipFile(source / f"build/pmaccel-{RELEASE}.zip") as archive:
        archive.extractall(directory)
    shutil.rmtree(source)
    return directory / f"pmaccel-{RELEASE}"


@functools.cache
def compiled_once(origin, fetch):
    """Moved afterwards, so that no path that the compiler saw leads anywhere."""
    source = fetch(origin)
    make(source)
    return source.rename(scratch().new_directory("compiled-"))


def compiled(origin, fetch):
    copy = scratch().new_directory("source-")
    return shutil.copytree(compiled_once(origin, fetch), copy, dirs_exist_ok=True)


def try_bridges(db):
    available = {name for (name,) in db.execute("SELECT name FROM pg_available_extensions")}
    assert {"cube", *(f"pmaccel_{name}" for name in BRIDGES)} <= available
    for name in available & set(BRIDGES):
        method, value, probe = BRIDGES[name]
        db.execute(
            f"""CREATE EXTENSION pmaccel_{name} CASCADE;
            CREATE TABLE {name}s AS SELECT {value} AS k FROM generate_series(1, 100) n;
            CREATE INDEX {name}s_k ON {name}s USING {method} (k)"""
        )
        query = f"SELECT k <-> {probe} FROM {name}s ORDER BY 1 LIMIT 5"
        db.execute("INSERT INTO searches VALUES (%s, %s)", [f"{name}s_k", query])


def assert_works(target, nvcc):
    settings = {"fsync": False, "jit": False}
    with target.cluster(settings) as cluster, cluster.connect() as db:
        pools = [files["pool"] for files in create_tables(cluster, FORMATS / "2").values()]
        try_bridges(db)
        verify_indexes(db)

        query = "SELECT state, detail FROM pmaccel_gpu WHERE state <> 'starting'"
        state, detail = wait_until(lambda: db.execute(query).fetchone(), "the GPU worker")
        if nvcc:
            assert state == "ready" or "could not find a CUDA device" in detail
        else:
            assert "could not access device library" in detail

        db.execute("DROP EXTENSION pmaccel CASCADE")
        wait_until(lambda: not any(path.exists() for path in pools), "the pools to go")
        assert db.execute("SELECT count(*) FROM small").fetchone() == (80,)


@with_and_without_nvcc
@pytest.mark.parametrize("fetch", [clone, unpack_archive])
def test_make_installs_and_uninstalls(origin, target, fetch, nvcc):
    source = compiled(origin, fetch)
    make(source, nvcc=nvcc)
    target.make(source, "install")
    if fetch is clone:
        assert run(["git", "status", "--porcelain"], cwd=source).stdout == ""
    shutil.rmtree(source)
    assert_works(target, nvcc)
    target.make(fetch(origin), "uninstall")
    assert target.added_files() == set()


@with_and_without_nvcc
def test_the_debian_package(origin, target, nvcc):
    major = target.server.major
    if str(target.server.directory("BINDIR")) != f"/usr/lib/postgresql/{major}/bin":
        pytest.skip("this server is not Debian's")
    source = clone(origin)
    builder = {"DEBEMAIL": f"{getpass.getuser()}@localhost", "NVCC": nvcc}
    package = run([source / "scripts/deb"], env=os.environ | QUICK_BUILD | builder).stdout.strip()

    def field(name):
        return run(["dpkg-deb", "--field", package, name]).stdout.strip()

    assert (field("Package"), field("Version")) == (f"postgresql-{major}-pmaccel", f"{RELEASE}-1")
    depends = {dependency.split()[0] for dependency in field("Depends").split(",")}
    needed = {f"postgresql-{major}", "libc6", "liblz4-1"}
    assert needed <= depends <= needed | ({"libgcc-s1", "libstdc++6"} if nvcc else set())
    # With neither maintainer scripts nor conffiles, dpkg removes just what it unpacked.
    run(["dpkg-deb", "--control", package, source / "DEBIAN"])
    assert {path.name for path in (source / "DEBIAN").iterdir()} == {"control", "md5sums"}
    run(["dpkg-deb", "--extract", package, target.root])
    shutil.rmtree(source)
    manual = target.root / f"usr/share/doc/postgresql-{major}-pmaccel"
    assert {"copyright", "README.md", "CHANGELOG.md", "docs"} <= set(os.listdir(manual))
    assert_works(target, nvcc)


def add_next_version(source, name):
    """Adds an update script that makes one function, and gives the new version."""
    control = source / f"control/{name}.control"
    text = control.read_text()
    [(major, minor)] = re.findall(r"default_version = '(\d+)\.(\d+)'", text)
    old, new = f"{major}.{minor}", f"{major}.{int(minor) + 1}"
    control.write_text(text.replace(f"'{old}'", f"'{new}'"))
    script = f"CREATE FUNCTION {name}_novelty() RETURNS text LANGUAGE sql RETURN '{new}';"
    (source / f"control/{name}--{old}--{new}.sql").write_text(script)
    return new


def test_an_update_script_is_installed_and_applied(origin, target):
    source = compiled(origin, clone)
    target.make(source, "install")
    with target.cluster(SETTINGS) as cluster:
        create_tables(cluster, FORMATS / "2")
        with cluster.connect() as db:
            try_bridges(db)
            query = "SELECT extname FROM pg_extension WHERE extname LIKE 'pmaccel%' ORDER BY 1"
            versions = {name: add_next_version(source, name) for (name,) in db.execute(query)}
        target.make(source, "install")
        cluster.restart()
        cluster.create_database("fresh")

        with cluster.connect() as db, cluster.connect("fresh") as fresh:
            verify_indexes(db)
            for name, version in versions.items():
                db.execute(f"ALTER EXTENSION {name} UPDATE")
                assert db.execute(f"SELECT {name}_novelty()").fetchone() == (version,)
            assert fresh.execute("SELECT pmaccel_novelty()").fetchone() == (versions["pmaccel"],)
            change_tables(db)
            verify_indexes(db)
            openers = db.execute("SELECT DISTINCT opened_by FROM pmaccel_indexes").fetchall()
            assert openers == [("clean start",)]
    target.make(source, "uninstall")
    assert target.added_files() == set()


def test_what_cannot_be_built_is_refused_with_its_cause(origin):
    source = clone(origin)
    with (source / "README.md").open("a") as readme:
        readme.write("A change.\n")
    no_address = {"DEBEMAIL": "", "EMAIL": "", "GIT_CONFIG_GLOBAL": os.devnull}
    for command, cause in [
        (["make", "PG_CONFIG=absent"], "leads to no PGXS"),
        (["make", "dist"], "commit your changes"),
        (["scripts/deb"], "set DEBEMAIL"),
    ]:
        result = run(command, cwd=source, env=os.environ | no_address, check=False)
        assert result.returncode != 0
        assert cause in result.stderr
