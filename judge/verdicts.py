"""Deciding why two answers differ."""

import hashlib
import re
import tomllib
from pathlib import Path

from judge.outputs import Difference, Lines

KNOWN_FILE = Path(__file__).with_name("known.toml")
OUR_METHOD = re.compile(r"\b(b3tree|cceh|buckethash|fbrtree|sstree|wbtree)\b")
ANY_METHOD = re.compile(rf"{OUR_METHOD.pattern}|\b(btree|hash|spgist|gist)\b")
MESSAGE = re.compile(r"(ERROR|FATAL|PANIC|WARNING):")
PLAN_HEADING = re.compile(r"\s*(QUERY PLAN|\w*explain\w*)\s*")
ROW_COUNT = re.compile(r"\(\d+ rows?\)")
# Not FETCH or EXECUTE, whose ORDER BY would be in an earlier statement.
WHOLE_QUERY = re.compile(r"(select|with|table|values|insert|update|delete|merge)\b", re.I)
CATALOG_QUERY = re.compile(r"\\dA|.*\bpg_", re.I)
USER_OID = re.compile(r"\b\d{5,}\b")
DIGEST_LENGTH = 10


def is_plan(difference: Difference) -> bool:
    """Both answers are the table of an EXPLAIN, or of a function of the suite that wraps one."""
    answers = difference.stock, difference.ours
    return all(
        any(map(PLAN_HEADING.fullmatch, answer[:1])) and not any(map(MESSAGE.match, answer))
        for answer in answers
    )


def is_name(difference: Difference) -> bool:
    """The answers differ only in the names of access methods."""
    return _without_names(difference.stock) == _without_names(difference.ours)


def is_unordered(difference: Difference) -> bool:
    """The same rows, from a query that asks for no order."""
    if not WHOLE_QUERY.match(difference.statement):
        return False
    if "order by" in _outermost(difference.statement):
        return False
    return sorted(difference.stock) == sorted(difference.ours)


def is_catalog(difference: Difference) -> bool:
    """A listing of the catalogs has more rows, each of which names one of our methods."""
    stock = [line for line in difference.stock if not ROW_COUNT.fullmatch(line)]
    ours = [
        line
        for line in difference.ours
        if not ROW_COUNT.fullmatch(line) and not OUR_METHOD.search(line)
    ]
    return (
        CATALOG_QUERY.match(difference.statement) is not None
        and any(map(OUR_METHOD.search, difference.ours))
        and not any(map(MESSAGE.match, difference.ours))
        and list(map(_squeezed, stock)) == list(map(_squeezed, ours))
    )


RULES = {"plan": is_plan, "name": is_name, "unordered": is_unordered, "catalog": is_catalog}


class Verdicts:
    def __init__(self) -> None:
        entries = tomllib.loads(KNOWN_FILE.read_text())["known"]
        self._known: dict[tuple[str, str], str] = {
            (entry["test"], digest): entry["kind"]
            for entry in entries
            for digest in entry["digests"]
        }

    def kind_of(self, difference: Difference) -> str | None:
        """None if nothing accounts for the difference."""
        by_rule = (kind for kind, applies in RULES.items() if applies(difference))
        return next(by_rule, None) or self._known.get((difference.test, digest_of(difference)))


def digest_of(difference: Difference) -> str:
    """Stands for the statement and both answers, but for the names of methods and for OIDs."""
    is_listing = CATALOG_QUERY.match(difference.statement)
    lines = [
        USER_OID.sub("oid", line) if is_listing or MESSAGE.match(line) else line
        for line in _without_names((*difference.stock, "versus", *difference.ours))
    ]
    return hashlib.sha256("\n".join([difference.statement, *lines]).encode()).hexdigest()[
        :DIGEST_LENGTH
    ]


def _squeezed(line: str) -> str:
    """The line without what changes when a longer value widens a column."""
    return " ".join(re.sub("--+", "--", line).split())


def _without_names(answer: Lines) -> list[str]:
    return [_squeezed(ANY_METHOD.sub("method", line)) for line in answer]


def _outermost(statement: str) -> str:
    """The statement in lower case, with its strings and parentheses emptied."""
    text = re.sub(r"'[^']*'", "''", statement.lower())
    while (shorter := re.sub(r"\([^()]*\)", "[]", text)) != text:
        text = shorter
    return text
