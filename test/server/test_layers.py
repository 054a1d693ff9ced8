"""The lint check of the folders' order finds each kind of slip."""

import pytest

from harness.layers import MAX_ADAPTER_FILES, faults

PAGE = """## Folders
| `src/am/methods/METHOD` | |
| `src/am` | |
| `src/am/pools` | |
| `src/gpu` | |
"""
SOUND = {
    "am/methods/one/one.h": ["am/methods/two/two.h", "am/scan.h"],
    "am/methods/two/two.h": ["postgres.h"],
    "am/scan.h": ["am/pools/handle.h"],
    "am/pools/handle.h": ["gpu/queue.h"],
    "gpu/queue.h": [],
}
SLIPS = {
    "from a folder above": {"am/pools/trust.c": ["am/scan.h"]},
    "include each other": {"am/methods/two/two.c": ["am/methods/one/one.h"]},
    "is in the core": {"gpu/queue.c": ["postgres.h"]},
    "is in no folder": {"other/other.c": []},
    "split it": {f"am/more{n}.c": [] for n in range(MAX_ADAPTER_FILES)},
}


def faults_of(root, files):
    (root / "docs").mkdir()
    (root / "docs/architecture.md").write_text(PAGE)
    for name, headers in files.items():
        path = root / "src" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f'#include "{header}"\n' for header in headers))
    return list(faults(root))


def test_a_sound_tree_passes(tmp_path):
    assert faults_of(tmp_path, SOUND) == []


@pytest.mark.parametrize("message", SLIPS)
def test_a_slip_is_named(tmp_path, message):
    [fault] = faults_of(tmp_path, SOUND | SLIPS[message])
    assert message in fault
