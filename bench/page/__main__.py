"""Measure sections of docs/benchmarks.md, and rewrite their tables and plots."""

import argparse
import shutil
import time
from pathlib import Path

from bench.page.drawing import draw, results_path
from bench.page.measuring import measure
from bench.page.sections import SECTIONS
from bench.results import Results
from harness.build import BUILD_ROOT, REPOSITORY
from harness.command import exit_with

PAGE = REPOSITORY / "docs/benchmarks.md"
TRIAL_PAGE = BUILD_ROOT / "trial" / PAGE.name
BY_NAME = {section.name: section for section in SECTIONS}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench-page", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(BY_NAME)} (default: all)")
    add("--draw", action="store_true", help="measure nothing; redraw from the stored results")
    add("--missing", action="store_true", help="skip sections whose stored results are complete")
    add("--trial", action="store_true", help="use tiny sizes, and a copy in build/trial")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(BY_NAME):
        parser.error(f"there is no section {unknown.pop()}; choose from {', '.join(BY_NAME)}")
    return arguments


def problems_of(page: Path, name: str) -> list[str] | None:
    """None if the section has no results."""
    path = results_path(page, BY_NAME[name])
    return BY_NAME[name].problems(Results.load(path)) if path.exists() else None


def main() -> int:
    arguments = parse_arguments()
    page = TRIAL_PAGE if arguments.trial else PAGE
    page.with_suffix("").mkdir(parents=True, exist_ok=True)
    if arguments.trial:
        shutil.copy(PAGE, page)
    draw(page, BY_NAME)
    names = arguments.sections or list(BY_NAME)
    for name in [] if arguments.draw else names:
        if arguments.missing and problems_of(page, name) == []:
            continue
        section, began = BY_NAME[name], time.monotonic()
        print(f"\n== {name}: {section.command}", flush=True)
        measure(section, trial=arguments.trial).save(results_path(page, section))
        draw(page, BY_NAME)
        print(f"== {name} took {time.monotonic() - began:.0f} s", flush=True)
    problems = [f"{name}: {text}" for name in names for text in problems_of(page, name) or ()]
    for problem in problems:
        print(f"FAILED {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    exit_with(main)
