"""What a few scattered inserts write, after something has read a cold index from end to end."""

import os
import subprocess
from collections.abc import Callable
from functools import partial

from bench.application.servers import Contest, Side
from bench.method import timed
from bench.report import Report
from harness import HarnessError

INSERTS = 300
READ_BYTES = 128 << 10


def _empty_page_cache(side: Side) -> None:
    side.cluster.stop()
    os.sync()
    for path in filter(os.path.isfile, side.cluster.datadir.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _base_backup(side: Side) -> None:
    side.cluster.start()
    options = ("--pgdata=-", "--format=tar", "--wal-method=none", "--checkpoint=fast")
    if side.cluster.spawn("pg_basebackup", *options, stdout=subprocess.DEVNULL).wait() != 0:
        raise HarnessError("pg_basebackup failed")


def _copy_of_files(side: Side) -> None:
    for path in filter(os.path.isfile, (side.cluster.datadir / "base").rglob("*")):
        with path.open("rb", buffering=0) as file:
            while file.read(READ_BYTES):
                pass
    side.cluster.start()


def _scan(side: Side) -> None:
    side.cluster.start()
    side.execute("SET enable_seqscan = off", "SELECT count(k) FROM uuids")


READERS: dict[str, Callable[[Side], None]] = {
    "a base backup": _base_backup,
    "a copy of the files": _copy_of_files,
    "a scan": _scan,
}


def cold_writes(contest: Contest, report: Report) -> None:
    def keys(first: int, count: int) -> str:
        key = contest.data.reference_sql("i")
        return f"SELECT {key} AS k FROM generate_series({first}, {first + count - 1}) i"

    contest.prepare(
        lambda side: [
            f"CREATE TABLE uuids AS {keys(0, contest.rows)}",
            "VACUUM (FREEZE, ANALYZE) uuids",
            f"CREATE INDEX ON uuids USING {side.method} (k)",
        ]
    )
    for number, (name, read) in enumerate(READERS.items()):
        insert = f"INSERT INTO uuids {keys(contest.rows + number * INSERTS, INSERTS)}"
        written, seconds = {}, {}
        for side in contest.sides:
            _empty_page_cache(side)
            seconds[side] = [timed(partial(read, side))[0]]
            written[side] = side.device_bytes(partial(side.execute, insert))
        if all(written.values()):
            report.sizes(f"{INSERTS} inserts after {name}", *contest.series(written))
        if read is _scan:
            report.times("a cold start and a whole scan", *contest.series(seconds))
    contest.require_same_answer("SELECT count(*) FROM uuids WHERE k < md5('0')::uuid")
    contest.prepare(lambda _: ["DROP TABLE uuids"])
