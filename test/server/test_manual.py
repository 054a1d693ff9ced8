"""The manual's examples run as shown, and its links lead somewhere."""

import re
import subprocess

import pytest
from gpu_support import GpuServer
from manual import PAGES, broken_links, examples, missing_paths, parse_examples, read
from servers import offers_extension

from harness.build import REPOSITORY

END_OF_STEP = "-- end of step --"
CREATES_EXTENSION = re.compile(r"CREATE EXTENSION (IF NOT EXISTS )?pmaccel\b")
ERROR = re.compile(r"^ERROR:", re.MULTILINE)
COMPLAINT = re.compile(r"^(ERROR|FATAL|WARNING):", re.MULTILINE)
QUERY = re.compile(r"(SELECT|WITH)\b")
SOURCE_PAGES = sorted(
    str(path.relative_to(REPOSITORY))
    for pattern in ("src/**/*.md", "judge/*.md")
    for path in REPOSITORY.glob(pattern)
)


def runs():
    """A page's examples by what they need, which is None for most."""
    found = {}
    for page in PAGES:
        for example in examples(page):
            if "tested by" not in example.notes:
                found.setdefault((page, example.notes.get("needs")), []).append(example)
    return found


RUNS = runs()


def psql(cluster, database, steps):
    """What one session prints for each step, errors included."""
    script = "".join(f"{step}\n\\echo {END_OF_STEP}\n" for step in steps)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    session = cluster.spawn("psql", "-Xq", "-P", "footer=off", database, text=True, **pipes)
    output, _ = session.communicate(script)
    assert session.returncode == 0, output
    return output.split(f"{END_OF_STEP}\n")[:-1]


def steps_of(example):
    """Pairs of SQL and whether it only asks for a plan."""
    for statement in example.statements:
        if "plan" in example.notes and QUERY.match(statement):
            yield f"EXPLAIN (COSTS OFF) {statement}", True
        yield statement, False


def check_example(example, plans, output):
    if example.shown is None:
        assert not COMPLAINT.search(output), f"{example.place} failed:\n{output}"
    else:
        assert example.shows(output), f"{example.place} shows another output than:\n{output}"
        assert ERROR.findall(output) == ERROR.findall(example.shown), output
    assert plans or "plan" not in example.notes, f"{example.place} has no query to plan"
    for plan in plans:
        assert re.search(example.notes["plan"], plan), f"{example.place} has the plan:\n{plan}"


def check_examples(cluster, database, chosen):
    """The database has the extension, unless the examples create it."""
    text = "".join(example.sql for example in chosen)
    assert "ALTER SYSTEM" not in text, "an example that changes the server needs a test of its own"
    if CREATES_EXTENSION.search(text):
        with cluster.connect(database) as db:
            db.execute("DROP EXTENSION pmaccel")
    steps = [(example, *step) for example in chosen for step in steps_of(example)]
    outputs = list(zip(steps, psql(cluster, database, [sql for _, sql, _ in steps]), strict=True))
    for example in chosen:
        own = [(is_plan, text) for (owner, _, is_plan), text in outputs if owner is example]
        plans = [text for is_plan, text in own if is_plan]
        check_example(example, plans, "".join(text for is_plan, text in own if not is_plan))


@pytest.mark.parametrize(("page", "need"), [run for run in RUNS if run[1] != "gpu"])
def test_the_examples_run_as_shown(shared_cluster, database, db, page, need):
    if need and not offers_extension(db, need):
        pytest.skip(f"this server lacks the extension {need}")
    check_examples(shared_cluster, database, RUNS[page, need])


@pytest.mark.parametrize("page", [page for page, need in RUNS if need == "gpu"])
def test_the_examples_for_a_gpu_run_on_the_emulator(make_cluster, page):
    server = GpuServer(make_cluster, {"pmaccel.knn_device": None})
    server.await_status(state="ready")
    check_examples(server.cluster, "postgres", RUNS[page, "gpu"])


@pytest.mark.parametrize("page", PAGES)
def test_an_example_that_is_not_run_here_names_its_test(page):
    for example in examples(page):
        if test := example.notes.get("tested by"):
            assert page in read(test), f"{test} does not read {example.place}"


@pytest.mark.parametrize("page", PAGES + SOURCE_PAGES)
def test_links_lead_to_files_and_headings(page):
    assert list(broken_links(page)) == []


@pytest.mark.parametrize("page", PAGES + SOURCE_PAGES)
def test_the_files_that_a_page_names_exist(page):
    assert missing_paths(page) == []


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in read("README.md")] == []


def test_a_false_example_is_caught(shared_cluster, database):
    for text, fault in [
        ("```sql\nSELECT 1 / 0;\n```\n", "failed"),
        ("```sql\nSELECT 1 AS a;\n```\n\n```text\n a\n---\n 2\n```\n", "another output"),
        ("<!-- plan: Index Scan -->\n```sql\nSELECT 1;\n```\n", "has the plan"),
    ]:
        with pytest.raises(AssertionError, match=fault):
            check_examples(shared_cluster, database, parse_examples(text, "page"))
