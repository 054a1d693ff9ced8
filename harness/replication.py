"""Waiting for standbys, and promoting them."""

from functools import partial
from typing import Any

from harness.cluster import Connection
from harness.process import wait_until


def _ask(connection: Connection, query: str, *parameters: Any) -> Any:
    return connection.execute(query, parameters).fetchall()[0][0]


def _await_position(function: str, primary: Connection, *standbys: Connection) -> None:
    """The position is past all that the primary has logged, which a commit flushes."""
    primary.execute("SELECT pg_logical_emit_message(true, '', '')")
    position = _ask(primary, "SELECT pg_current_wal_flush_lsn()")
    for standby in standbys:
        has_reached = partial(_ask, standby, f"SELECT {function}() >= %s::pg_lsn", position)
        wait_until(has_reached, "a standby to catch up")


await_receipt = partial(_await_position, "pg_last_wal_receive_lsn")
await_replay = partial(_await_position, "pg_last_wal_replay_lsn")


def promote(standby: Connection) -> None:
    standby.execute("SELECT pg_promote(wait => false)")
    wait_until(lambda: not _ask(standby, "SELECT pg_is_in_recovery()"), "the promotion")
