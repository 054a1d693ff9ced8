"""Random and concurrent use: every indexed answer equals the sequential scan's."""

import pytest
from pool_files import MAGIC, flip_bits, pool_path
from seeds import seeded_random
from servers import crash, in_background, start_again, start_server
from subjects import METHODS, SUBJECTS, create_tables, expect_opened_by, scalar
from traffic import Traffic, create_busy_tables, read, vacuum, write

WRITERS = 8


def test_random_transactions_across_a_restart_and_a_kill(make_cluster, soak):
    cluster, db = start_server(make_cluster)
    chance = seeded_random()
    tables = create_busy_tables(db)
    roles = [write, write, write, vacuum, read]
    actions = 1000 if soak else 25

    with Traffic(cluster.connect, chance, tables, roles) as traffic:
        traffic.await_actions(actions)
    expect_opened_by(db, tables, "build")
    expect_opened_by(start_again(cluster), tables, "clean start")

    with Traffic(cluster.connect, chance, tables, roles, doomed=True) as traffic:
        traffic.await_actions(actions)
        db = crash(cluster)
    expect_opened_by(db, tables, "recovery")

    with Traffic(cluster.connect, chance, tables, roles) as traffic:
        traffic.await_actions(actions)
    expect_opened_by(db, tables, "recovery")


def test_a_ninth_backend_sees_what_eight_write(db, connect):
    batches, batch = 10, 40

    def fill(writer, table, start):
        for first in range(start, start + batches * batch, batch):
            table.insert(writer, first, first + batch - 1)

    writers = [connect() for _ in range(WRITERS)]
    for table in create_tables(db, SUBJECTS, rows=0):
        jobs = [
            in_background(fill, writer, table, 1 + number * batches * batch)
            for number, writer in enumerate(writers)
        ]
        while not all(job.done() for job in jobs):
            table.compare(db)
        for job in jobs:
            job.result()
        assert scalar(db, f"SELECT count(*) FROM {table.name}") == WRITERS * batches * batch
        table.verify(db)


@pytest.mark.parametrize("subject", METHODS, ids=lambda subject: subject.method)
def test_rebuilds_beside_hot_updates_lose_no_row(db, connect, subject, soak):
    [table] = create_tables(db, [subject], rows=2000)

    def update_hot(writer, chance, table):
        with writer.transaction(force_rollback=chance.random() < 0.3):
            table.run(writer, f"UPDATE {{table}} SET note = 1 WHERE n % 9 = {chance.randrange(9)}")

    def insert(writer, chance, table):
        first = chance.randrange(10**6)
        table.insert(writer, first, first)

    with Traffic(connect, seeded_random(), [table], [update_hot, insert, vacuum]) as traffic:
        for _ in range(200 if soak else 10):
            traffic.await_actions(1)
            flip_bits(pool_path(db, table), MAGIC)
            table.ensure_ready(db)
            table.compare(db)
    expect_opened_by(db, [table], "rebuild")
