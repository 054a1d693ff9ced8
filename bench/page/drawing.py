"""Rewriting the page between its markers, from the stored results.

The page says which sections share a table: <!-- figures: NAME... --> opens a block, and
<!-- end --> closes it. <!-- machine --> opens the one that names the machine. Results and
plots lie in a folder that is named like the page.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bench.page.plot import plot
from bench.page.section import Section
from bench.page.tables import Measured, claim_table, cost_table, figure_table, figures_of
from bench.results import Results
from harness import HarnessError

BLOCK = re.compile(r"(<!-- figures: ([^>]*) -->\n).*?(<!-- end -->)", re.DOTALL)
MACHINE = re.compile(r"(<!-- machine -->\n).*?(<!-- end -->)", re.DOTALL)
# Fewer are as easily read from the table.
LEAST_PLOTTED = 3


def results_path(page: Path, section: Section) -> Path:
    return page.with_suffix("") / f"{section.name}.json"


def _commands(sections: Sequence[Section]) -> str:
    width = max(len(section.command) for section in sections)
    lines = (f"{section.command:<{width}}  # {section.name}" for section in sections)
    return "\n".join(["```sh", *lines, "```"])


def _load(page: Path, sections: Iterable[Section]) -> Measured:
    paths = ((section, results_path(page, section)) for section in sections)
    return [(section, Results.load(path)) for section, path in paths if path.exists()]


def _other_machines(measured: Measured, usual: str) -> str:
    """What differs from the machine and server of most sections."""
    names: dict[str, list[str]] = {}
    for section, results in measured:
        parts = [part for part in results.machine.split("; ") if part not in usual]
        if parts:
            names.setdefault("; ".join(parts), []).append(section.name)
    return " ".join(f"Measured on {other}: {', '.join(names[other])}." for other in names)


def _findings(measured: Measured) -> str:
    lines = []
    for section, results in measured:
        lines += [f"- **FAILED** ({section.name}): {text}" for text in section.problems(results)]
        if not section.is_core:
            facts = results.facts.items()
            lines += [f"- {section.named(what)}: {finding}." for what, finding in facts]
    return "\n".join(lines)


def _picture(page: Path, name: str, measured: Measured) -> str:
    path = page.with_suffix("") / f"{name}.svg"
    figures = [f for f in figures_of(measured) if f.target and f.row.unit == "seconds"]
    if len(figures) < LEAST_PLOTTED:
        path.unlink(missing_ok=True)
        return ""
    path.write_text(plot(figures))
    return f"![The ratios of speed that have targets]({path.relative_to(page.parent)})"


def _block(page: Path, sections: Sequence[Section], usual_machine: str) -> str:
    measured = _load(page, sections)
    absent = ", ".join(each.name for each in sections if not results_path(page, each).exists())
    parts = (
        _commands(sections),
        _other_machines(measured, usual_machine),
        _picture(page, sections[0].name, measured),
        figure_table(figures_of(measured)),
        cost_table(measured),
        claim_table(measured),
        _findings(measured),
        absent and f"Not measured: {absent}.",
    )
    return "".join(f"\n{part}\n" for part in parts if part) + "\n"


def draw(page: Path, sections: Mapping[str, Section]) -> None:
    text = page.read_text()
    placed = [name for _, names, _ in BLOCK.findall(text) for name in names.split()]
    if unmatched := set(placed) ^ set(sections):
        raise HarnessError(f"{page}'s markers and the sections differ in {sorted(unmatched)}")
    machines = Counter(results.machine for _, results in _load(page, sections.values()))
    usual = max(machines, key=machines.__getitem__, default="")

    def redrawn(block: re.Match[str]) -> str:
        shown = [sections[name] for name in block[2].split()]
        return block[1] + _block(page, shown, usual) + block[3]

    text = MACHINE.sub(lambda block: f"{block[1]}\n{usual}.\n\n{block[2]}", text)
    page.write_text(BLOCK.sub(redrawn, text))
