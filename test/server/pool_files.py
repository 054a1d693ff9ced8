"""Looking at pool files, and tampering with them. The offsets are those of PoolHeader."""

import struct
from pathlib import Path

from harness import wait_until

HEADER_SIZE = 4096
MAGIC = 0
VERSION = 8
CONTROL = 16
TOKEN = 24
SYSTEM = 48
TIMELINE = 56
BOOT = 64
UNSAFE_SHUTDOWNS = 72
CONTROL_CHECKSUM = 96
ROOTS = 128
RING = 160
SPACE_USED = 200
STRUCTURE_WORDS = 1280

WORD = struct.Struct("<Q")
WORD_MASK = 2**64 - 1


def pool_path(db, table):
    return Path(table.status(db, "pool_path"))


def pool_bytes(db, index):
    query = "SELECT pool_bytes FROM pmaccel_indexes WHERE index = %s::regclass"
    return db.execute(query, [index]).fetchone()[0]


def read_word(path, offset):
    with path.open("rb") as file:
        file.seek(offset)
        return WORD.unpack(file.read(WORD.size))[0]


def overwrite(path, offset, data):
    """In place, so that the file keeps its identity."""
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def flip_bits(path, offset, mask=1):
    overwrite(path, offset, WORD.pack(read_word(path, offset) ^ mask))


def _mix(word):
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & WORD_MASK
    word = (word ^ word >> 27) * 0x94D049BB133111EB & WORD_MASK
    return word ^ word >> 31


def forge_control(path, offset):
    """Changes a field of the control data, and gives that a right checksum."""
    flip_bits(path, offset)
    sign_control(path)


def sign_control(path):
    checksum = CONTROL_CHECKSUM
    for at in range(0, CONTROL_CHECKSUM, WORD.size):
        checksum = _mix(checksum ^ read_word(path, at))
    overwrite(path, CONTROL_CHECKSUM, WORD.pack(checksum))


def sstree_sizes(db, index):
    """The bytes of vectors in each of an sstree's trees, from its Manifest."""
    [(path,)] = db.execute("SELECT pool_path FROM pmaccel_index_status(%s::regclass)", [index])
    manifest = read_word(Path(path), ROOTS) % 2**48
    count = read_word(Path(path), manifest + 24) % 2**32
    return [read_word(Path(path), manifest + 48 + 80 * tree + 48) for tree in range(count)]


def files_of_database(cluster, oid):
    return set((cluster.datadir / "pmaccel").glob(f"{oid}_*"))


def stray_files(cluster, db):
    """The files of this database in the pool directory that belong to none of its indexes."""
    [(oid,)] = db.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
    paths = db.execute("SELECT pool_path FROM pmaccel_indexes WHERE pool_path IS NOT NULL")
    return files_of_database(cluster, oid) - {Path(path) for (path,) in paths}


def await_no_stray_files(cluster, db):
    wait_until(lambda: not stray_files(cluster, db), "stray pool files to go", timeout=60)
