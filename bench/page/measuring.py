"""Running a section's command, and gathering its results."""

import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from bench.machine import describe_machine
from bench.page.section import Section
from bench.results import Results
from harness.build import REPOSITORY

# As bench_report and the runner of bench/core print them.
CORE_FIGURE = re.compile(r"  (\S.*?) {2,}(\S.*)")
CORE_FAILURE = re.compile(r"not ok (\S+)")


def read_core_output(lines: list[str]) -> Results:
    results = Results(describe_machine())
    for line in lines:
        if figure := CORE_FIGURE.match(line):
            results.facts[figure[1]] = figure[2]
        elif failure := CORE_FAILURE.match(line):
            results.failures[failure[1]] = "a check failed, or the program crashed"
    return results


def _run_aloud(command: list[str]) -> tuple[int, list[str]]:
    lines = []
    with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return process.returncode, lines


def measure(section: Section, *, trial: bool) -> Results:
    command = shlex.split(section.command) + ["--rows", str(section.trial_rows)] * trial
    if section.is_core:
        status, lines = _run_aloud(command)
        results = read_core_output(lines)
    else:
        with tempfile.TemporaryDirectory(prefix="pmaccel-page-") as directory:
            path = Path(directory) / "results.json"
            status, _ = _run_aloud([*command, *["--rounds", "1"] * trial, "--json", str(path)])
            results = Results.load(path) if path.exists() else Results()
    if status != 0 and not results.failures:
        results.failures[section.command] = f"ended with status {status}"
    return results
