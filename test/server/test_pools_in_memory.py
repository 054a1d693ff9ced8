"""Pools on tmpfs. The kernel may have no huge page to give, so this tests that we ask for them."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest
from pool_files import pool_path
from servers import start_again, start_server
from subjects import METHODS, Table, expect_opened_by

from harness.process import give_to_server

HUGE_PAGE = 2 << 20
MEMORY = Path("/dev/shm")


@pytest.fixture
def directory():
    is_tmpfs = re.search(rf"^\S+ {MEMORY} tmpfs ", Path("/proc/mounts").read_text(), re.M)
    if not is_tmpfs or shutil.disk_usage(MEMORY).free < 64 * HUGE_PAGE:
        pytest.skip(f"{MEMORY} is no tmpfs with room")
    with tempfile.TemporaryDirectory(prefix="pmaccel-", dir=MEMORY) as name:
        give_to_server(Path(name))
        yield Path(name)


def mapping_of(db, path):
    """Its address, and what the kernel says of it."""
    areas = Path(f"/proc/{db.info.backend_pid}/smaps").read_text()
    found = re.search(rf"^(\w+)-[^\n]*{path.name}\n.*?^VmFlags:([^\n]*)", areas, re.M | re.S)
    return int(found[1], 16), found[2].split()


def test_a_pool_on_tmpfs_is_laid_out_for_huge_pages(make_cluster, directory):
    cluster, db = start_server(make_cluster, {"pmaccel.pool_directory": str(directory / "pools")})
    tables = [Table(subject, f"t_{subject.name}").create(db) for subject in METHODS]
    [large] = [table for table in tables if table.subject.method == "buckethash"]
    large.insert(db, 1001, 150_000)
    path = pool_path(db, large)
    assert path.stat().st_size >= HUGE_PAGE
    assert path.stat().st_size % HUGE_PAGE == 0

    reader = cluster.connect()
    large.compare(reader)
    address, flags = mapping_of(reader, path)
    assert address % HUGE_PAGE == 0
    assert "hg" in flags or not Path("/sys/kernel/mm/transparent_hugepage").exists()

    # As a reboot does.
    cluster.stop()
    shutil.rmtree(directory / "pools")
    expect_opened_by(start_again(cluster), tables, "rebuild")
    cluster.stop()
