"""The library exports what PostgreSQL looks up by name, and nothing else."""

import re

from harness.build import REPOSITORY
from harness.process import run

LOADER_SYMBOLS = {"Pg_magic_func", "_PG_init"}
C_FUNCTION = re.compile(
    r"FUNCTION (\w+)\([^;]*?'(?:MODULE_PATHNAME|\$libdir/pmaccel)'(?:,\s*'(\w+)')?", re.IGNORECASE
)
# What the library writes in bgw_function_name, or passes to CreateParallelContext().
WORKER_ENTRY = re.compile(r'"(pmaccel_\w+_main)"')


def texts(pattern):
    return [path.read_text() for path in REPOSITORY.glob(pattern)]


def test_the_library_exports_just_what_postgresql_calls(installation):
    functions = {
        symbol or name
        for script in texts("control/**/*.sql")
        for name, symbol in C_FUNCTION.findall(script)
    }
    workers = {name for source in texts("src/**/*.c") for name in WORKER_ENTRY.findall(source)}
    wanted = LOADER_SYMBOLS | workers | functions | {f"pg_finfo_{name}" for name in functions}
    library = installation.extension.directory / "pmaccel.so"
    listing = run(["nm", "--dynamic", "--defined-only", "--format=posix", library]).stdout
    assert {line.split()[0] for line in listing.splitlines()} == wanted
