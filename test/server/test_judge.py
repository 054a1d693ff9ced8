"""The judge's rules accept what they name, and no wrong answer."""

import pytest

from judge.outputs import Difference, differences
from judge.usage import Usage
from judge.verdicts import Verdicts, digest_of


def table(heading, *rows):
    return (f" {heading} ", "-" * (len(heading) + 2), *rows, f"({len(rows)} rows)", "")


@pytest.mark.parametrize(
    ("statement", "stock", "ours", "kind"),
    [
        ("EXPLAIN TABLE t;", table("QUERY PLAN", "Sort"), table("QUERY PLAN", "Limit"), "plan"),
        ("EXPLAIN TABLE t;", table("QUERY PLAN", "Sort"), ("ERROR:  no",), None),
        ("\\d i", ("btree, for t",), ("b3tree, for t",), "name"),
        ("\\d i", ("btree, for t",), ("b3tree, for u",), None),
        ("SELECT k FROM t;", table("k", "1", "2"), table("k", "2", "1"), "unordered"),
        ("SELECT k FROM t;", table("k", "1", "1", "2"), table("k", "2", "2", "1"), None),
        ("SELECT k FROM t ORDER BY k;", table("k", "1", "2"), table("k", "2", "1"), None),
        ("FETCH ALL c;", table("k", "1", "2"), table("k", "2", "1"), None),
        ("TABLE pg_am;", table("n", "gin"), table("n", "cceh", "gin"), "catalog"),
        ("TABLE pg_am;", table("n", "brin", "gin"), table("n", "cceh", "gin"), None),
        ("TABLE t;", table("n", "gin"), table("n", "cceh", "gin"), None),
    ],
)
def test_rules(statement, stock, ours, kind):
    assert Verdicts().kind_of(Difference("mine", statement, stock, ours)) == kind


def test_a_digest_stands_for_one_pair_of_answers():
    sums = [Difference("mine", "SELECT sum(k) FROM t;", ("1",), (n,)) for n in ("50000", "50001")]
    assert digest_of(sums[0]) != digest_of(sums[1])


def test_each_changed_answer_is_found_with_its_statement():
    script = "SELECT 1;\nSELECT k -- all\n  FROM t;\nSELECT 3;\n"
    stock = "SELECT 1;\n1\nSELECT k -- all\n  FROM t;\n2\nSELECT 3;\n3\n"
    ours = "SELECT 1;\n1\nSELECT k -- all\n  FROM t;\n5\n6\nSELECT 3;\n"
    assert list(differences("mine", script, stock, ours)) == [
        Difference("mine", "SELECT k FROM t;", ("2",), ("5", "6")),
        Difference("mine", "SELECT 3;", ("3", ""), ("",)),
    ]


def test_a_run_that_uses_too_little_fails():
    notes = ("swapped 1 cceh", "swapped 1 b3tree", "scanned 2 b3tree")
    log = "".join(f"LOG:  judge: {note}\n" for note in notes)
    assert Usage(log, ["b3tree"]).gaps(["b3tree", "cceh"]) == [
        "no cceh index was scanned",
        "no CBT Aggregate node ran",
        "no Batched Index Join node ran",
    ]
