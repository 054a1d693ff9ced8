"""Fixtures that give the server tests private clusters."""

import contextlib
import itertools
import os

import pytest

from harness import Cluster, Installation

# A killed server loses nothing that it wrote, so only a test of power loss would need fsync.
TEST_SETTINGS = {"fsync": False}

# Copying it is quicker than CREATE EXTENSION.
TEMPLATE = "with_pmaccel"

database_numbers = itertools.count(1)


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="run the long tests, and more rounds")


def pytest_configure(config):
    # For choose_seed(), which has no access to pytest's options.
    os.environ["PMACCEL_SOAK"] = "1" if config.getoption("--soak") else "0"
    # At a moment that no seed fixes, it would change plans and keep dead rows with its snapshots.
    TEST_SETTINGS["autovacuum"] = config.getoption("--soak")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--soak"):
        return
    long_tests = [item for item in items if item.get_closest_marker("soak")]
    config.hook.pytest_deselected(items=long_tests)
    items[:] = [item for item in items if item not in long_tests]


@contextlib.contextmanager
def watching_log(cluster):
    """Show what the server logs meanwhile if the test fails, and fail it if a process crashed."""
    start = len(cluster.log())
    yield
    if cluster.log_path.exists():
        print(f"log of {cluster.directory}:\n{cluster.log_tail(start)}")
        assert not cluster.faults(start), "a server process crashed or failed an assertion"


@pytest.fixture(scope="session")
def soak(request):
    """Whether --soak was given, for tests that scale their rounds by it."""
    return request.config.getoption("--soak")


@pytest.fixture(scope="session")
def installation():
    return Installation.build()


@pytest.fixture(scope="session")
def shared_cluster(installation):
    """One cluster for all tests that neither stop it nor change its settings."""
    with Cluster(installation, TEST_SETTINGS).start() as cluster:
        cluster.create_database(TEMPLATE)
        with cluster.connect() as connection:
            connection.execute(f"ALTER DATABASE {TEMPLATE} ALLOW_CONNECTIONS false")
        yield cluster


@pytest.fixture
def database(shared_cluster):
    """The name of a fresh database in the shared cluster, with the extension created."""
    name = f"test_{next(database_numbers)}"
    with watching_log(shared_cluster):
        with shared_cluster.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {TEMPLATE} STRATEGY file_copy")
        yield name
        shared_cluster.wait_until_ready()
        with shared_cluster.connect() as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture
def connect(shared_cluster, database):
    """Opens connections to the fresh database, and closes them after the test."""
    with contextlib.ExitStack() as connections:

        def open_connection(**parameters):
            connection = shared_cluster.connect(database, **parameters)
            connections.callback(connection.close)
            return connection

        yield open_connection


@pytest.fixture
def db(connect):
    """One connection to the fresh database."""
    return connect()


@pytest.fixture
def make_cluster(installation):
    """Makes clusters of the test's own, not yet started, from Cluster's arguments."""
    with contextlib.ExitStack() as clusters:

        def make(settings=None, *, installation=installation, **options):
            cluster = Cluster(installation, {**TEST_SETTINGS, **(settings or {})}, **options)
            clusters.enter_context(cluster)
            clusters.enter_context(watching_log(cluster))
            return cluster

        yield make
