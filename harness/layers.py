"""Check src/ against the table of folders in docs/architecture.md. scripts/lint calls this."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePath

from harness.build import REPOSITORY

SOURCE_SUFFIXES = {".c", ".h", ".cpp", ".cu", ".cuh"}
TABLE_ROW = re.compile(r"^\| `(src/[^`]+)` \|", re.MULTILINE)
INCLUDE = re.compile(r'^#\s*include "([^"]+)"', re.MULTILINE)
# The first row of the core, which must compile without PostgreSQL.
CORE_BEGINS_AT = "src/gpu"
MAX_ADAPTER_FILES = 26


class Table:
    """The rows from the top down. METHOD in a row stands for any one folder."""

    def __init__(self, page: str) -> None:
        self.rows = TABLE_ROW.findall(page.partition("## Folders")[2].partition("\n## ")[0])

    def depth(self, file: PurePath) -> int | None:
        """The row of the file itself, or else of the nearest folder around it."""
        for place in (file, *file.parents):
            names = [str(place)] if place == file else [str(place), f"{place.parent}/METHOD"]
            for name in names:
                if name in self.rows:
                    return self.rows.index(name)
        return None


def includes(root: Path, file: PurePath) -> Iterator[tuple[str, PurePath | None]]:
    """Each quoted include, with the file of ours that it names, if any."""
    for name in INCLUDE.findall((root / file).read_text()):
        places = (file.parent / name, PurePath("src", name))
        yield name, next((place for place in places if (root / place).exists()), None)


def faults(root: Path) -> Iterator[str]:
    table = Table((root / "docs/architecture.md").read_text())
    paths = sorted(path for path in (root / "src").rglob("*") if path.suffix in SOURCE_SUFFIXES)
    files = [path.relative_to(root) for path in paths]
    core = table.rows.index(CORE_BEGINS_AT)
    uses: dict[PurePath, set[PurePath]] = defaultdict(set)
    adapter_files: Counter[PurePath] = Counter()
    for file in files:
        depth = table.depth(file)
        if depth is None:
            yield f"{file} is in no folder of docs/architecture.md"
            continue
        adapter_files[file.parent] += depth < core
        for name, header in includes(root, file):
            if header is None:
                if depth >= core:
                    yield f"{file} is in the core, but includes {name}, which is not ours"
            elif (other := table.depth(header)) is not None and other < depth:
                yield f"{file} includes {header}, from a folder above its own"
            elif header.parent != file.parent:
                uses[file.parent].add(header.parent)
    for folder, count in adapter_files.items():
        if count > MAX_ADAPTER_FILES:
            yield f"{folder} has {count} files; split it, for at most {MAX_ADAPTER_FILES}"
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        yield f"these folders include each other: {', '.join(map(str, error.args[1][1:]))}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(REPOSITORY)) or None)
