"""Getting the regression suite out of Debian's source package, without touching apt's own state."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from harness.build import BUILD_ROOT, Server
from harness.process import HarnessError, run

SUITE_PATH = "src/test/regress"
CACHE = BUILD_ROOT / "judge"
# Each release of Debian has one major version.
RELEASES = {15: "bookworm", 17: "trixie", 18: "sid"}
ADVICE = "unpack the server's source, and name the folder with --source"


def suite_in(tree: Path) -> Path:
    suite = tree.resolve() / SUITE_PATH
    if not (suite / "parallel_schedule").exists():
        raise HarnessError(f"{tree} is not PostgreSQL's source: it has no {SUITE_PATH}")
    return suite


def fetch_suite(server: Server) -> Path:
    """The suite of the nearest minor version that the mirror serves. It is downloaded once."""
    if server.major not in RELEASES:
        raise HarnessError(f"no release of Debian has PostgreSQL {server.major}: {ADVICE}")
    minor = _minor(server.config["VERSION"])
    tree = CACHE / f"source-for-{server.major}.{minor}"
    if not tree.exists():
        print(f"Downloading the source of PostgreSQL {server.major}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as name:
            unpacked = Path(name) / "tree"
            unpacked.mkdir()
            archive = _download(server.major, minor, Path(name))
            members = ["--wildcards", f"*/{SUITE_PATH}", "--strip-components=1"]
            run(["tar", "-xf", archive, "--no-same-owner", "-C", unpacked, *members])
            unpacked.rename(tree)
    return suite_in(tree)


def _minor(version: str) -> int:
    """0 for a beta or a release candidate."""
    found = re.search(r"\d+\.(\d+)", version)
    return int(found[1]) if found else 0


def _download(major: int, minor: int, directory: Path) -> Path:
    options = _private_apt(RELEASES[major], directory)
    package = f"postgresql-{major}"
    # One archive may fail while another has the package.
    errors = run(["apt-get", *options, "update"], check=False).stderr
    listing = run(["apt-cache", *options, "showsrc", package], check=False).stdout
    versions = re.findall(r"^Version: (.+)", listing, re.MULTILINE)
    for version in sorted(versions, key=lambda version: abs(_minor(version) - minor)):
        command = ["apt-get", *options, "source", "--download-only", f"{package}={version}"]
        outcome = run(command, cwd=directory, check=False)
        if outcome.returncode == 0:
            return next(directory.glob(f"{package}_{version.partition('-')[0]}.orig.tar.bz2"))
        errors += outcome.stderr
    raise HarnessError(f"{errors}apt could not get the source of {package}: {ADVICE}")


def _private_apt(release: str, directory: Path) -> list[str]:
    """The options that give apt its own sources, lists and cache, all in the directory."""
    main = _mirror("Debian")
    if main is None:
        raise HarnessError(f"apt knows no mirror of Debian here: run apt-get update, or {ADVICE}")
    lines = [f"deb-src {main} {release} main\n"]
    if release != "sid" and (security := _mirror("Debian-Security")):
        lines.append(f"deb-src {security} {release}-security main\n")
    (directory / "sources.list").write_text("".join(lines))
    for name in ("lists/partial", "cache", "parts"):
        (directory / name).mkdir(parents=True)
    private = {
        "Dir::Etc::SourceList": "sources.list",
        "Dir::Etc::SourceParts": "parts",
        "Dir::State::Lists": "lists",
        "Dir::Cache": "cache",
    }
    # The system's hooks on an update would clean its caches and wake its daemons.
    hooks = directory / "no-hooks.conf"
    moments = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
    hooks.write_text("".join(f"#clear APT::Update::{moment};\n" for moment in moments))
    return ["-q", f"-c={hooks}", *(f"-o={key}={directory / name}" for key, name in private.items())]


def _mirror(label: str) -> str | None:
    """Where this machine gets the archive of that label."""
    if not shutil.which("apt-get"):
        return None
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}"]
    return next(iter(run(query).stdout.split()), None)
