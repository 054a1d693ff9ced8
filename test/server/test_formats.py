"""Pools that an earlier build wrote. If this fails after a change to a layout, or to the encoding
of a key, raise POOL_FORMAT_VERSION: do not store the pools again."""

import lzma

import pytest
from pool_files import CONTROL, CONTROL_CHECKSUM, overwrite, sign_control
from servers import crash, new_server, rebuild_reasons

from harness.stored_pools import (
    FORMATS,
    SETTINGS,
    change_tables,
    create_tables,
    format_of,
    verify_indexes,
)

# A pool holds positions in the WAL of the cluster that wrote it, and this file lies past them all.
LATER_WAL_FILE = "000000010000000100000000"


def transplant(pool, path):
    """The stored pool takes the place and the control data of one that this cluster has sealed."""
    control = path.read_bytes()[CONTROL:CONTROL_CHECKSUM]
    path.write_bytes(pool)
    overwrite(path, CONTROL, control)
    sign_control(path)


def openers(db):
    db.execute("SELECT pmaccel_ensure_ready(index) FROM pmaccel_indexes")
    return dict(db.execute("SELECT index::text, opened_by FROM pmaccel_indexes"))


@pytest.mark.parametrize("folder", sorted(FORMATS.iterdir()), ids=lambda folder: folder.name)
def test_stored_pools_serve_searches_writes_and_recovery(make_cluster, folder):
    cluster = new_server(make_cluster, SETTINGS)
    cluster.run("pg_resetwal", "--next-wal-file", LATER_WAL_FILE, cluster.datadir)
    paths = create_tables(cluster.start(), folder)
    cluster.stop()
    [todays] = {format_of(path.read_bytes()) for path in paths.values()}
    assert (FORMATS / str(todays)).exists(), "a new format needs its pools: see scripts/store-pools"
    for index, path in paths.items():
        transplant(lzma.decompress((folder / f"{index}.xz").read_bytes()), path)

    db = cluster.start().connect()
    opener = "clean start" if folder.name == str(todays) else "rebuild"
    assert openers(db) == dict.fromkeys(paths, opener), rebuild_reasons(cluster)
    assert {index for (index,) in db.execute("SELECT index FROM searches")} == set(paths)
    verify_indexes(db)
    change_tables(db)
    verify_indexes(db)
    assert openers(db) == dict.fromkeys(paths, opener)

    db = crash(cluster)
    assert openers(db) == dict.fromkeys(paths, "recovery")
    verify_indexes(db)
