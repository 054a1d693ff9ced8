"""The page of benchmarks, drawn from made-up results; and workloads K, A and U at a tiny size."""

import shutil
from xml.etree import ElementTree

import pytest

from bench import application, keys, scattered
from bench.method import DATABASE, Options
from bench.page.__main__ import BY_NAME, PAGE
from bench.page.drawing import draw, results_path
from bench.page.measuring import measure, read_core_output
from bench.page.section import Claim, Row, Section
from bench.report import Report
from bench.results import Comparison, Results, SideCosts
from harness import HarnessError

SECTION = Section("one", "scripts/bench K", 1, [Row("join*", 2), Row("size", 1.1)])
PROSE = "Before.\n\n<!-- figures: one -->\n{}<!-- end -->\n\nAfter.\n"


def drawn(folder, results, section=SECTION):
    page = folder / "page.md"
    page.write_text(PROSE.format("stale\n"))
    page.with_suffix("").mkdir(exist_ok=True)
    if results:
        results.save(results_path(page, section))
    draw(page, {"one": section})
    return page.read_text()


def test_figures_stand_beside_their_targets(tmp_path):
    results = Results(
        "A machine",
        [
            Comparison("join <a>", "seconds", "btree", [6, 9, 4], "b3tree", [2, 2, 2], [3, 3, 3]),
            Comparison("join b", "seconds", "btree", [3e-6], "b3tree", [1e-6, 2e-6, 3e-6]),
            Comparison("join c", "seconds", "btree", [400], "b3tree", [1]),
            Comparison("size", "bytes", "btree", [100e6], "b3tree", [120e6]),
        ],
        [SideCosts("build", "btree", {"WAL": 2500})],
    )
    text = drawn(tmp_path, results)
    before, after = PROSE.split("{}")
    assert text.startswith(before) and text.endswith(after) and "stale" not in text
    for line in (
        "| join <a> | btree: 6.00 s | b3tree: 2.00 s | 3.00x (2.00 to 4.50) | ≥ 2x | 2.00x | 3 |",
        "| 1.50x (1.00 to 3.00) | **≥ 2x, missed** |  | 1, 3 |",
        "| size | btree: 100 MB | b3tree: 120 MB | 120% | **≤ 110%, missed** |",
        "| build, btree | 2.50 kB |",
        "](page/one.svg)",
    ):
        assert line in text
    assert "FAILED" not in text
    words = list(ElementTree.parse(tmp_path / "page/one.svg").getroot().itertext())
    assert {"join <a>: b3tree / btree", "3.00x", "400x"} <= set(words)


def test_the_page_says_once_what_sections_share(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "<!-- machine -->\n<!-- end -->\n<!-- figures: a b c -->\n<!-- end -->\n"
    )
    page.with_suffix("").mkdir()
    sections = {name: Section(name, "scripts/bench A", 1, label=name) for name in "abc"}
    for name, version, log in (("a", 15, 1000), ("b", 18, 1000), ("c", 15, 2000)):
        size = Comparison("size", "bytes", "btree", [700], "b3tree", [500])
        costs = SideCosts("build", "b3tree", {"index size": 500, "log": log})
        results = Results(f"PostgreSQL {version}; two cores", [size], [costs])
        results.save(results_path(page, sections[name]))
    draw(page, sections)
    text = page.read_text()
    assert text.startswith("<!-- machine -->\n\nPostgreSQL 15; two cores.\n")
    assert text.count("two cores") == 1 and "Measured on PostgreSQL 18: b." in text
    assert "| a and b: build, b3tree | 500 B | 1.00 kB |\n| c: build, b3tree | 500 B |" in text
    assert "Ratio" not in text


def test_what_failed_or_is_missing_shows(tmp_path):
    assert "Not measured: one." in drawn(tmp_path, None)
    assert "**FAILED** (one): no figure for join*" in drawn(tmp_path, Results("A machine"))
    failed = Results(failures={"join": "b3tree gave 1\nand more"})
    assert "**FAILED** (one): join: b3tree gave 1\n" in drawn(tmp_path, failed)
    crashed = measure(Section("one", "false", 1), trial=False)
    assert SECTION.problems(crashed) == ["false: ended with status 1"]


def test_a_core_figure_stands_beside_its_claim(tmp_path):
    section = Section("one", "scripts/bench-core x", 1, claims=[Claim("lines", "about 2")])
    output = ["  lines, in all   9\n", "  lines     2.43 each\n", "ok flushes\n"]
    assert "| lines | 2.43 each | about 2 |" in drawn(tmp_path, read_core_output(output), section)
    assert section.problems(read_core_output([*output, "not ok ranges\n"]))


def test_every_section_needs_its_place_on_the_page(tmp_path):
    (page := tmp_path / "page.md").write_text(PROSE.format(""))
    with pytest.raises(HarnessError, match="two"):
        draw(page, {"one": SECTION, "two": SECTION})


def test_the_page_shows_the_stored_results(tmp_path):
    def contents(page):
        return {path.name: path.read_text() for path in [page, *page.with_suffix("").glob("*")]}

    copy = tmp_path / PAGE.name
    copy.with_suffix("").mkdir()
    shutil.copy(PAGE, copy)
    for path in PAGE.with_suffix("").glob("*.json"):
        shutil.copy(path, copy.with_suffix(""))
    draw(copy, BY_NAME)
    assert contents(copy) == contents(PAGE), "run scripts/bench-page --draw"


def test_workload_k_gives_the_rows_that_the_page_expects(make_cluster):
    cluster = make_cluster().start()
    cluster.create_database(DATABASE)
    options = Options(
        everything=False,
        variants=[],
        measures=["build", "insert", "join", "range"],
        method="cceh,buckethash",
        rows=50_000,
        dimensions=1,
        seed=1,
        rounds=2,
    )
    results = Results()
    keys.run(cluster, Report(cluster, results), options)
    assert BY_NAME["hash"].problems(results) == []


@pytest.mark.soak
def test_workload_a_gives_the_rows_that_the_page_expects(shared_cluster):
    options = Options(
        everything=False,
        variants=[],
        measures=[],
        method="b3tree",
        rows=20_000,
        dimensions=1,
        seed=1,
        rounds=1,
        settings={"shared_buffers": "64MB"},
    )
    results = Results()
    application.run(shared_cluster, Report(shared_cluster, results), options)
    for name in ("application-15", "statements-15"):
        assert BY_NAME[name].problems(results) == []


@pytest.mark.soak
def test_workload_u_gives_the_rows_that_the_page_expects(shared_cluster):
    options = Options(
        everything=False,
        variants=[],
        measures=[],
        method="wbtree",
        rows=100_000,
        dimensions=1,
        seed=1,
        rounds=1,
    )
    results = Results()
    scattered.run(shared_cluster, Report(shared_cluster, results), options)
    assert BY_NAME["scattered"].problems(results) == []
