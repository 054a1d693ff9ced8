"""The source of PostgreSQL and of PostGIS, out of Debian's packages, leaving apt's own state alone.

The judge takes their regression suites from it, and harness/cassert.py compiles PostgreSQL.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from harness.build import BUILD_ROOT, Server, minor_version
from harness.process import HarnessError, locked, run

CACHE = BUILD_ROOT / "source"
# Each release of Debian has one major version.
RELEASES = {15: "bookworm", 17: "trixie", 18: "sid"}


def unpack_source(server: Server, tree: Path, folder: str = "") -> None:
    """Unpack the source, or one folder of it, into the existing directory `tree`."""
    package, version = f"postgresql-{server.major}", f"{server.major}.{server.minor}"
    _unpack(_archive(server, package, version), tree, folder)


def unpack_postgis_source(server: Server, version: str, tree: Path, folder: str) -> None:
    """The same for PostGIS, from the release of Debian that has this server."""
    _unpack(_archive(server, "postgis", version), tree, folder)


def _unpack(archive: Path, tree: Path, folder: str) -> None:
    members = ["--wildcards", "--no-wildcards-match-slash", f"*/{folder}"] if folder else []
    options = ["--no-same-owner", "--strip-components=1", "-C", str(tree)]
    run(["tar", "-xf", archive, *options, *members])


def _archive(server: Server, package: str, version: str) -> Path:
    """The source of the nearest version that the mirror serves. It is downloaded once."""
    if server.major not in RELEASES:
        raise HarnessError(f"no release of Debian has the source of PostgreSQL {server.major}")
    archive = CACHE / f"{package}-for-{version}"
    with locked(CACHE / "lock"):
        if not archive.exists():
            print(f"Downloading the source of {package}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=CACHE) as name:
                _download(RELEASES[server.major], package, version, Path(name)).rename(archive)
    return archive


def _download(release: str, package: str, wanted: str, directory: Path) -> Path:
    options = _private_apt(release, directory)
    # One archive may fail while another has the package.
    errors = run(["apt-get", *options, "update"], check=False).stderr
    listing = run(["apt-cache", *options, "showsrc", package], check=False).stdout
    versions = re.findall(r"^Version: (.+)", listing, re.MULTILINE)
    for version in sorted(versions, key=lambda v: abs(minor_version(v) - minor_version(wanted))):
        command = ["apt-get", *options, "source", "--download-only", f"{package}={version}"]
        outcome = run(command, cwd=directory, check=False)
        # Debian's own files are not needed, and a mirror may lack them.
        for archive in directory.glob(f"{package}_{version.partition('-')[0]}.orig.tar.*"):
            if archive.suffix in (".bz2", ".xz") and ".orig.tar" not in outcome.stderr:
                return archive
        errors += outcome.stderr
    raise HarnessError(f"{errors}apt could not get the source of {package}")


def _private_apt(release: str, directory: Path) -> list[str]:
    """The options that give apt its own sources, lists and cache, all in the directory."""
    main = _mirror("Debian")
    if main is None:
        raise HarnessError("apt knows no mirror of Debian here: run apt-get update")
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
