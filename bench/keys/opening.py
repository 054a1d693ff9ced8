"""The time to open workload K's index: after a crash, without its pool, after a clean stop."""

import subprocess
from functools import partial

from bench.keys.data import Keys
from bench.keys.sides import Side
from bench.method import DATABASE, require_equal, take_turns
from bench.report import Report
from harness import HarnessError, wait_until

ROUNDS = 3
# The server is killed once the table has grown by this part of what the insert would add.
KILL_AT = 0.5


def _open_seconds(keys: Keys, side: Side, expected_way: str) -> float:
    """Start the server, and read from it how the index was opened and how long that took."""
    keys.cluster.start()
    index = f"'{side.index}'::regclass"
    with keys.connect() as connection:
        connection.execute(f"SELECT pmaccel_ensure_ready({index})")
        [(way, milliseconds)] = connection.execute(
            f"SELECT opened_by, open_ms FROM pmaccel_indexes WHERE index = {index}"
        ).fetchall()
    require_equal(way, expected_way, "pmaccel_indexes.opened_by")
    keys.verify(side)
    return float(milliseconds) / 1000


def _recovery(keys: Keys, side: Side) -> float:
    keys.with_fresh_index(side)
    # The checkpoint keeps the replay of WAL short. Replay is not part of the figure.
    statement = keys.insert_statement(side)
    keys.execute("CHECKPOINT")
    with keys.connect() as connection:

        def table_bytes() -> int:
            query = f"SELECT pg_relation_size('{side.table}')"
            return int(connection.execute(query).fetchall()[0][0])

        kill_at = table_bytes() * (1 + KILL_AT * keys.more_rows / keys.rows)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        writer = keys.cluster.spawn("psql", "-X", "-d", DATABASE, "-c", statement, **quiet)
        wait_until(lambda: writer.poll() is not None or table_bytes() > kill_at, "the insert")
    keys.cluster.kill_postmaster()
    was_cut_short = writer.wait() != 0
    seconds = _open_seconds(keys, side, "recovery")
    if not was_cut_short:
        raise HarnessError("the insert ended before the server was killed: use more rows")
    return seconds


def _rebuild(keys: Keys, side: Side) -> float:
    with keys.connect() as connection:
        query = f"SELECT pool_path FROM pmaccel_indexes WHERE index = '{side.index}'::regclass"
        [(path,)] = connection.execute(query).fetchall()
    keys.cluster.stop()
    (keys.cluster.datadir / path).unlink()
    return _open_seconds(keys, side, "rebuild")


def _clean_start(keys: Keys, side: Side) -> float:
    keys.cluster.stop()
    return _open_seconds(keys, side, "clean start")


def _drop_other_indexes(keys: Keys, side: Side) -> None:
    """Any other pool would be opened at the same moment, and compete for the machine."""
    with keys.connect() as connection:
        for (index,) in connection.execute("SELECT index::text FROM pmaccel_indexes").fetchall():
            if index != side.index:
                connection.execute(f"DROP INDEX {index}")


def opening(keys: Keys, report: Report, rounds: int | None) -> None:
    for match in keys.matches("open"):
        _drop_other_indexes(keys, match.ours)
        ways = (_recovery, _rebuild, _clean_start)
        turns = {way.__name__: partial(way, keys, match.ours) for way in ways}
        recovery, rebuild, clean_start = take_turns(turns, rounds or ROUNDS).values()
        work = f"open a {match.ours.method} index"
        report.times(work, ("rebuild", rebuild), ("recovery", recovery))
        report.times(work, ("rebuild", rebuild), ("clean start", clean_start))
