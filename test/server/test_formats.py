"""Indexes that an earlier build wrote. If a pool fails here after a change to a layout, raise
POOL_FORMAT_VERSION. A log must stay readable, with its keys as they are. Never store them again."""

import lzma
import shutil

import pytest
from pool_files import make_format_1
from servers import crash, new_server, rebuild_reasons

from harness.process import give_to_server
from harness.stored_pools import (
    FORMATS,
    SETTINGS,
    change_tables,
    create_tables,
    format_of,
    verify_indexes,
)

# A log's pages hold positions in the WAL of the cluster that wrote it. This file lies past them.
LATER_WAL_FILE = "000000010000000100000000"
WITH_LOGS = sorted(folder for folder in FORMATS.iterdir() if folder.name != "1")


def stopped_with_tables(make_cluster, folder):
    cluster = new_server(make_cluster, SETTINGS)
    cluster.run("pg_resetwal", "--next-wal-file", LATER_WAL_FILE, cluster.datadir)
    paths = create_tables(cluster.start(), folder)
    cluster.stop()
    return cluster, paths


def openers(db):
    db.execute("SELECT pmaccel_ensure_ready(index) FROM pmaccel_indexes")
    return dict(db.execute("SELECT index::text, opened_by FROM pmaccel_indexes"))


def expect_service(cluster, paths, opener):
    db = cluster.start().connect()
    assert openers(db) == dict.fromkeys(paths, opener), rebuild_reasons(cluster)
    assert {index for (index,) in db.execute("SELECT index FROM searches")} == set(paths)
    verify_indexes(db)
    change_tables(db)
    verify_indexes(db)
    assert openers(db) == dict.fromkeys(paths, opener)

    db = crash(cluster)
    assert openers(db) == dict.fromkeys(paths, "recovery")
    verify_indexes(db)


@pytest.mark.parametrize("kinds", [["log", "pool"], ["log"]], ids=" and ".join)
@pytest.mark.parametrize("folder", WITH_LOGS, ids=lambda folder: folder.name)
def test_stored_indexes_serve_searches_writes_and_recovery(make_cluster, folder, kinds):
    cluster, paths = stopped_with_tables(make_cluster, folder)
    [todays] = {format_of(files["pool"].read_bytes()) for files in paths.values()}
    assert (FORMATS / str(todays)).exists(), "a new format needs its pools: see scripts/store-pools"
    for index, files in paths.items():
        for kind in kinds:
            files[kind].write_bytes(lzma.decompress((folder / f"{index}.{kind}.xz").read_bytes()))

    # The pool was sealed at another cluster's shutdown, so it is compared with its log.
    keeps_pool = "pool" in kinds and folder.name == str(todays)
    expect_service(cluster, paths, "recovery" if keeps_pool else "rebuild")


@pytest.mark.parametrize("directory", ["default", "chosen"])
def test_indexes_of_format_1_get_logs(make_cluster, directory):
    cluster, paths = stopped_with_tables(make_cluster, WITH_LOGS[0])
    former = cluster.datadir / "pmaccel"
    shutil.move(next(iter(paths.values()))["pool"].parent, former)
    for files in paths.values():
        make_format_1(files["log"])
        (former / files["pool"].name).write_bytes(
            lzma.decompress((FORMATS / "1/pool.xz").read_bytes())
        )
    history = cluster.datadir / "pmaccel.runs"
    history.touch()
    give_to_server(history)
    if directory == "chosen":
        cluster.configure({"pmaccel.pool_directory": "pmaccel"})
    expect_service(cluster, paths, "rebuild")
    assert not history.exists()
    assert former.exists() == (directory == "chosen")
