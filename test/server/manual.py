"""Reading the manual's pages: their examples, tables and links.

docs/development.md says how an example is marked up.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from harness.build import REPOSITORY

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (REPOSITORY / "docs").glob("*.md"))]

NOTE_NAMES = {"plan", "figures vary", "needs", "tested by"}
NOTE = re.compile(r"^<!-- ([a-z ]+?)(?:: (.*))? -->$", re.MULTILINE)
EXAMPLE = re.compile(
    r"^(?P<notes>(?:<!-- [^\n]* -->\n)*)```sql\n(?P<sql>.*?)^```\n"
    r"(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"`([^`]+)`")
HEADING = re.compile(r"^(#+) (.*)$", re.MULTILINE)
LINK = re.compile(r"\]\(([^)\s]+)\)")
# A semicolon ends a statement unless it is in a comment, a string or a dollar quote.
STATEMENT = re.compile(r"(?:--[^\n]*|'[^']*'|(\$\w*\$).*?\1|[^;])*+;", re.DOTALL)
LEADING_COMMENTS = re.compile(r"\A(?:\s|--[^\n]*)*")
PATH = re.compile(r"(?:bench|control|docs|harness|scripts|src|test)/[a-z0-9_./-]*")
NUMBER = re.compile(r"\d+(?:\.\d+)?")


def read(page):
    return (REPOSITORY / page).read_text()


@dataclass(frozen=True)
class Example:
    place: str
    sql: str
    shown: str | None
    notes: dict[str, str]

    @property
    def statements(self):
        assert not LEADING_COMMENTS.sub("", STATEMENT.sub("", self.sql)), (
            f"{self.place}: the last statement has no semicolon"
        )
        return [LEADING_COMMENTS.sub("", match[0]) for match in STATEMENT.finditer(self.sql)]

    def shows(self, output):
        """Whether psql's output is what the page shows."""
        shown, output = (self._comparable(text) for text in (self.shown, output))
        pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown)))
        return re.fullmatch(pattern, output, re.DOTALL) is not None

    def _comparable(self, text):
        if "figures vary" in self.notes:
            text = NUMBER.sub("0", text)
        lines = (" ".join(line.split()) for line in text.splitlines())
        return "\n".join(line for line in lines if line.strip("-+"))


def parse_examples(text, page):
    found = []
    for match in EXAMPLE.finditer(text):
        line = text.count("\n", 0, match.start("sql"))
        notes = dict(NOTE.findall(match["notes"]))
        assert notes.keys() <= NOTE_NAMES, f"{page}:{line}: unknown note in {list(notes)}"
        found.append(Example(f"{page}:{line}", match["sql"], match["shown"], notes))
    rest = EXAMPLE.sub("", text)
    assert "```sql" not in rest.lower(), f"{page} has an example that is indented or misspelt"
    stray = NOTE_NAMES & dict(NOTE.findall(rest)).keys()
    assert not stray, f"{page}: {stray} is not directly above an example"
    return found


def examples(page):
    return parse_examples(read(page), page)


def prose(page):
    return FENCED.sub("", read(page))


def section(page, title):
    """The text from a heading to the next one of any level."""
    parts = HEADING.split(prose(page))
    [text] = [text for name, text in zip(parts[2::3], parts[3::3], strict=True) if name == title]
    return text


def table(page, title):
    """The rows of the first table under a heading, each a dict by the column's name."""
    lines = re.search(r"(?:^\|.*\n)+", section(page, title), re.MULTILINE)[0].splitlines()
    header, _, *rows = (
        [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for line in lines
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def codes(cell):
    """What a cell sets in backticks."""
    return CODE.findall(cell)


def anchors(page):
    """As GitHub makes them from headings."""
    titles = (title for _, title in HEADING.findall(prose(page)))
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def missing_paths(page):
    """Files and folders of the repository that a page names, but that are not there."""
    paths = filter(PATH.fullmatch, codes(prose(page)))
    return [path for path in paths if not (REPOSITORY / path).exists()]


def broken_links(page):
    for link in LINK.findall(CODE.sub("", prose(page))):
        if re.match(r"[a-z]+:", link):
            continue
        name, _, anchor = link.partition("#")
        target = (REPOSITORY / page).parent / (name or Path(page).name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link
