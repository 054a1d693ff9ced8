"""A cluster that release 1.0 wrote, and its standby, under this release. It builds that release
from the repository's history."""

import functools

import pytest
from replicas import REPLICATION, start_standby, verify_all
from servers import new_server, start_again
from subjects import (
    METHODS,
    SUBJECTS,
    answer,
    churn,
    create_tables,
    expect_opened_by,
    in_release_1,
    scalar,
)

from harness import Installation
from harness.build import BUILD_ROOT, REPOSITORY
from harness.process import run
from harness.replication import await_replay, promote

RELEASE = "5e557b0"

pytestmark = pytest.mark.soak


@pytest.fixture(scope="module")
def release_1():
    source = BUILD_ROOT / "release-1.0"
    source.mkdir(exist_ok=True)
    run(["git", "-C", REPOSITORY, "archive", "-o", source / "source.tar", RELEASE])
    run(["tar", "-C", source, "-xf", source / "source.tar"])
    return Installation.build(source=source)


@pytest.mark.parametrize("ending", ["fast", "immediate"])
def test_a_rolling_upgrade(make_cluster, installation, release_1, ending):
    make_old = functools.partial(make_cluster, installation=release_1)
    primary = new_server(make_old, REPLICATION).start()
    db = primary.connect()
    tables = create_tables(db, in_release_1(SUBJECTS))
    unlogged = create_tables(db, in_release_1(METHODS), prefix="unlogged", kind="UNLOGGED")
    standby, reader = start_standby(make_old, primary)
    assert scalar(db, "SELECT extversion FROM pg_extension WHERE extname = 'pmaccel'") == "1.0"

    standby.stop(ending)
    standby.installation = installation
    reader = start_again(standby)
    churn(db, tables)
    await_replay(db, reader)
    for table in tables:
        assert table.status(reader, "state") == "standby"
        for query in table.queries():
            assert answer(reader, query) == answer(db, query)

    primary.stop(ending)
    primary.installation = installation
    db = start_again(primary)
    churn(db, tables)
    for step in ("SELECT", "ALTER EXTENSION pmaccel UPDATE"):
        db.execute(step)
        expect_opened_by(db, tables + unlogged, "rebuild")
        await_replay(db, reader)
        verify_all(reader, tables)
    assert not list(primary.datadir.glob("pmaccel*")) + list(standby.datadir.glob("pmaccel*"))

    # This resets the unlogged indexes to the init forks that the old release wrote.
    promote(reader)
    expect_opened_by(reader, tables + unlogged, "rebuild")
