"""The recipes of docs/moving.md, played as they are shown, with the real frameworks.

A Python block is the file that its first line names, and a shell block is run.
"""

import os
import re
import sys
from pathlib import Path

import pytest
from manual import read
from subjects import scalar

from harness.process import run

PAGE = "docs/moving.md"
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
METHODS = """SELECT relname, amname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    JOIN pg_am m ON m.oid = relam WHERE indrelid = %s::regclass AND NOT indisprimary"""

MANAGE = """
import os
from django.conf import settings
from django.core.management import execute_from_command_line

settings.configure(
    INSTALLED_APPS=["django.contrib.postgres", "shop"],
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    DATABASES={
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}
    },
)
execute_from_command_line()
"""
DJANGO_QUERIES = """
from django.db import connection
from shop.models import Order

Order.objects.bulk_create(Order(email=f"{n % 100}@example.com", total=n) for n in range(2000))
connection.cursor().execute("ANALYZE")
newest = Order.objects.filter(email="7@example.com").order_by("-id")[:2]
assert "order_by_email" in newest.explain()
assert [order.total for order in newest] == [1907, 1807]
"""


class Project:
    def __init__(self, directory, environment):
        self.directory = directory
        programs = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
        # A file may be rewritten within the second by which Python judges its cached code.
        self.environment = environment | {"PATH": programs, "PYTHONDONTWRITEBYTECODE": "1"}

    def write(self, name, text):
        (path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def edit(self, name, pattern, text):
        self.write(name, re.sub(pattern, text, (self.directory / name).read_text()))

    def run(self, command, **options):
        run(["bash", "-ec", command], cwd=self.directory, env=self.environment, **options)

    def play(self, title):
        """Yields after each shell block."""
        text = read(PAGE).partition(f"\n## {title}\n")[2].partition("\n## ")[0]
        for language, code in BLOCK.findall(text):
            if language == "python":
                self.write(code.splitlines()[0].removeprefix("# "), code)
            else:
                yield self.run(code)


@pytest.fixture
def project(tmp_path, shared_cluster, database):
    return Project(tmp_path, shared_cluster.environment(database))


def methods(db, table):
    return dict(db.execute(METHODS, [table]).fetchall())


def test_psql_replaces_all_without_a_caveat(db, project):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, a int, b text);
        CREATE INDEX a ON t (a); CREATE INDEX b ON t USING hash (b)""")
    states = [methods(db, "t") for _ in project.play("Replacing an index")]
    assert states == [{"a": "b3tree", "b": "cceh"}]


def test_django(db, project):
    db.execute("DROP EXTENSION pmaccel")
    project.write("manage.py", MANAGE)
    project.write("shop/__init__.py", "")
    assert [methods(db, "shop_order") for _ in project.play("Django")] == [
        {"order_email": "btree"},
        {"order_by_email": "b3tree"},
        dict.fromkeys(["order_by_email", "order_follows", "order_large"], "b3tree"),
    ]
    project.write("queries.py", DJANGO_QUERIES)
    project.run("python manage.py shell --command 'import queries'")
    project.run("python manage.py migrate shop 0001")
    assert methods(db, "shop_order") == {"order_email": "btree"}
    assert scalar(db, "SELECT count(*) FROM shop_order") == 2000


def test_alembic(db, project):
    db.execute("DROP EXTENSION pmaccel")
    project.run("alembic init migrations")
    project.edit("alembic.ini", r"sqlalchemy\.url = .*", "sqlalchemy.url = postgresql+psycopg://")
    project.edit(
        "migrations/env.py",
        "target_metadata = None",
        "from models import metadata as target_metadata",
    )
    assert [methods(db, "orders") for _ in project.play("SQLAlchemy and Alembic")] == [
        {"orders_email": "btree"},
        {"orders_email": "b3tree"},
        dict.fromkeys(["orders_email", "orders_code", "orders_newest"], "b3tree"),
    ]
    project.run("alembic downgrade first")
    assert methods(db, "orders") == {"orders_email": "btree"}


def test_the_page_names_the_versions_that_are_tested():
    named = re.findall(r"(\w+) (\d+\.\d+\.\d+)", read(PAGE).lower())
    pinned = read("requirements/test.txt").splitlines()
    assert len(named) == 3 and [pair for pair in named if "==".join(pair) not in pinned] == []
