"""Workload K as single statements from several clients."""

import re
from functools import partial

from bench.cost import write_everything_out
from bench.keys.data import Keys, play
from bench.keys.sides import Side, sides_of
from bench.method import DATABASE, require_equal, session_options
from bench.report import Report
from harness import HarnessError
from harness.plans import require_index
from harness.process import CORES

LOOKUP_ROUNDS = 11
INSERT_ROUNDS = 5
CLIENTS = (1, 2, 8)
# Statements in one turn, over all clients: about a second of each. Every insert waits for a commit.
LOOKUPS = 12_000
INSERTS = 4_000
INDEXES = 6


def _seconds_per_statement(keys: Keys, side: Side, script: str, clients: int, count: int) -> float:
    environment = keys.cluster.environment(DATABASE)
    environment["PGOPTIONS"] = session_options(always_flush=side.always_flush)
    output = keys.cluster.run(
        "pgbench",
        *("--no-vacuum", "--protocol=prepared", "--file=-", f"--client={clients}"),
        *(f"--jobs={min(clients, CORES)}", f"--transactions={count // clients}"),
        input=script,
        env=environment,
    ).stdout
    rate = re.search(r"^tps = ([\d.]+)", output, re.MULTILINE)
    if rate is None:
        raise HarnessError(f"pgbench gave no rate:\n{output}")
    return 1 / float(rate[1])


def _lookup(keys: Keys, side: Side, row: str) -> str:
    return f"SELECT v FROM {side.table} WHERE k = {keys.key(row)}"


def _lookups(keys: Keys, clients: int, side: Side) -> float:
    # \gset makes pgbench fail unless exactly one row comes back.
    script = f"\\set row random(1, {keys.rows})\n{_lookup(keys, side, ':row')} \\gset\n"
    return _seconds_per_statement(keys, side, script, clients, LOOKUPS)


def _inserts(keys: Keys, clients: int, side: Side) -> float:
    script = (
        f"INSERT INTO {side.table} SELECT {keys.key('i')}, i FROM nextval('{side.table}_row') i"
    )
    with keys.connect() as connection:
        write_everything_out(keys.cluster, connection)
    return _seconds_per_statement(keys, side, script, clients, INSERTS)


def _name(statement: str, clients: int) -> str:
    return f"pgbench {statement}, {clients} client{'s' if clients > 1 else ''}"


def lookup(keys: Keys, report: Report, rounds: int | None) -> None:
    matches = keys.matches("pgbench-lookup")
    sides = sides_of(matches)
    keys.with_fresh_index(*sides)
    with keys.connect() as connection:
        for side in sides:
            connection.execute(f"PREPARE {side.table} AS {_lookup(keys, side, '$1')}")
            require_index(connection, f"EXECUTE {side.table} (1)", side.index, "Index Scan")
            answer = connection.execute(f"EXECUTE {side.table} (1)").fetchall()
            require_equal(answer, [(1,)], side.method)
            # Brings the whole table into shared buffers, as a plain scan would not.
            connection.execute(side.join("sum(v)", keys.probe_table()))
    for clients in CLIENTS:
        turn = partial(_lookups, keys, clients)
        play(report, _name("lookup", clients), matches, turn, rounds or LOOKUP_ROUNDS)


def insert(keys: Keys, report: Report, rounds: int | None) -> None:
    matches = keys.matches("pgbench-insert")
    twins = [match.ours.flushing for match in matches]
    sides = [*sides_of(matches), *twins]
    keys.with_fresh_index(*sides)
    for side in sides:
        keys.mark_changed(side)
        keys.execute(
            f"CREATE SEQUENCE IF NOT EXISTS {side.table}_row OWNED BY {side.table}.v",
            f"SELECT setval('{side.table}_row', {keys.rows})",
        )
    for clients in CLIENTS:
        turn = partial(_inserts, keys, clients)
        play(report, _name("insert", clients), matches, turn, rounds or INSERT_ROUNDS, twins)
    for side in sides:
        keys.verify(side)


def _six_keys(keys: Keys) -> str:
    return ", ".join(keys.key(f"(i * {INDEXES} + {column})") for column in range(INDEXES))


def _six_inserts(keys: Keys, clients: int, side: Side) -> float:
    table = f"six_{side.table}"
    script = f"INSERT INTO {table} SELECT {_six_keys(keys)} FROM nextval('{table}_row') i"
    with keys.connect() as connection:
        write_everything_out(keys.cluster, connection)
    return _seconds_per_statement(keys, side, script, clients, INSERTS)


def six_indexes(keys: Keys, report: Report, rounds: int | None) -> None:
    matches = keys.matches("pgbench-six")
    columns = ", ".join(f"k{column} {keys.variant.column_type}" for column in range(INDEXES))
    rows = f"SELECT {_six_keys(keys)} FROM generate_series(1, {keys.rows}::bigint) i"
    for side in sides_of(matches):
        table = keys.table(f"six_{side.table}", columns, rows)
        keys.execute(
            f"CREATE SEQUENCE {table}_row START {keys.rows + 1} OWNED BY {table}.k0",
            *(f"CREATE INDEX ON {table} USING {side.method} (k{n})" for n in range(INDEXES)),
        )
    for clients in CLIENTS:
        turn = partial(_six_inserts, keys, clients)
        work = _name("insert into six indexes", clients)
        play(report, work, matches, turn, rounds or INSERT_ROUNDS)
    keys.execute("SELECT pmaccel_check(index) FROM pmaccel_indexes WHERE index::text ~ '^six_'")
    keys.drop()
