"""A description of the machine, to stand beside its figures."""

import os
import platform
import re
from pathlib import Path

from harness.process import CORES


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{model[1] if model else platform.machine()}, {CORES} cores, {memory:.0f} GiB"
