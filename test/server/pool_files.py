"""Looking at pool files, and tampering with them. The offsets are those of PoolHeader."""

import lzma
import struct
from pathlib import Path

from harness import wait_until
from harness.stored_pools import FORMATS

HEADER_SIZE = 4096
MAGIC = 0
VERSION = 8
SEAL = 16
ROOTS = 64
SPACE_USED = 136
STRUCTURE_WORDS = 3520
B3_PAGE_SIZE = 1024
POOL_DIRECTORY = "base/pgsql_tmp_pmaccel"

WORD = struct.Struct("<Q")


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


def change_key(path, old, new):
    """In a b3tree on bigint as its build left it, with deduplicate_items off. See RunHead."""
    for leaf in range(HEADER_SIZE, read_word(path, SPACE_USED), B3_PAGE_SIZE):
        is_leaf = read_word(path, leaf + 8) >> 48 == 0
        least, count = read_word(path, leaf + 16), read_word(path, leaf + 32) % 2**16
        prefixes = leaf + 48 + (count + 63) // 64 * 8
        for place in range(prefixes, prefixes + 8 * count * is_leaf, 8):
            if least + read_word(path, place) == 2**63 + old:
                overwrite(path, place, WORD.pack((2**63 + new - least) % 2**64))
                return
    raise AssertionError(f"the pool has no key {old}")


def make_pages_stale(chance, path, older):
    """What a power cut leaves: a random part of the pages are as they were in older bytes."""
    share = chance.choice([0.02, 0.3, 0.9, 1])
    size = path.stat().st_size
    older = older.ljust(size, b"\0")
    for offset in range(0, size, HEADER_SIZE):
        if chance.random() < share:
            overwrite(path, offset, older[offset : min(offset + HEADER_SIZE, size)])


def log_path(cluster, db, index):
    [(path,)] = db.execute("SELECT pg_relation_filepath(%s)", [index])
    return cluster.datadir / path


def make_format_1(path):
    """Gives an index of a stopped server the file that release 1.0 wrote, which has no log."""
    path.write_bytes(lzma.decompress((FORMATS / "1/metapage.xz").read_bytes()))


def sstree_sizes(db, index):
    """The bytes of vectors in each of an sstree's trees, from its Manifest."""
    [(path,)] = db.execute("SELECT pool_path FROM pmaccel_index_status(%s::regclass)", [index])
    manifest = read_word(Path(path), ROOTS) % 2**48
    count = read_word(Path(path), manifest + 24) % 2**32
    return [read_word(Path(path), manifest + 48 + 112 * tree + 48) for tree in range(count)]


def files_of_database(cluster, oid):
    return set((cluster.datadir / POOL_DIRECTORY).glob(f"{oid}_*"))


def stray_files(cluster, db):
    """The files of this database in the pool directory that belong to none of its indexes."""
    [(oid,)] = db.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
    paths = db.execute("SELECT pool_path FROM pmaccel_indexes WHERE pool_path IS NOT NULL")
    return files_of_database(cluster, oid) - {Path(path) for (path,) in paths}


def await_no_stray_files(cluster, db):
    wait_until(lambda: not stray_files(cluster, db), "stray pool files to go", timeout=60)
