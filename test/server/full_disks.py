"""Servers whose pools are on a small file system, and ballast to fill that with."""

import contextlib
import os

from servers import new_server, small_file_system

# A failed fallocate() gives its blocks back on tmpfs, and keeps them on ext4.
FILE_SYSTEMS = ["tmpfs", "ext4"]
BLOCK = 4096


@contextlib.contextmanager
def server_on_small_disk(make_cluster, kind, size):
    """Yields the running server, and the path of the file system."""
    cluster = new_server(make_cluster)
    with small_file_system(cluster, size, kind) as disk:
        cluster.configure({"pmaccel.pool_directory": disk / "pools"})
        yield cluster.start(), disk


def free_bytes(disk):
    facts = os.statvfs(disk)
    return facts.f_bavail * facts.f_frsize


@contextlib.contextmanager
def filled(disk, leaving=0):
    """Each piece is a file of its own, since ext4 may need a block to extend one that is large."""
    ballast = []
    while (room := free_bytes(disk) - leaving) > 0:
        ballast.append(disk / f"ballast-{len(ballast)}")
        with ballast[-1].open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, max(room // 2 // BLOCK, 1) * BLOCK)
    assert free_bytes(disk) == leaving
    yield
    for piece in ballast:
        piece.unlink()
