"""What a release promises: its versions agree, and its SQL scripts stay as they were."""

import hashlib
import json
import re

from harness.build import REPOSITORY

CONTROL = REPOSITORY / "control"


def test_the_versions_agree(db):
    meta = json.loads((REPOSITORY / "META.json").read_text())
    assert re.fullmatch(r"\d+\.\d+\.\d+", meta["version"])
    assert meta["provides"]["pmaccel"]["version"] == meta["version"]
    assert set(meta["provides"]) == {path.stem for path in CONTROL.glob("*.control")}
    for name, provided in meta["provides"].items():
        # There is a row only if the installed scripts lead to the default version.
        query = """SELECT version FROM pg_available_extension_versions
            JOIN pg_available_extensions USING (name)
            WHERE name = %s AND version = default_version"""
        assert db.execute(query, [name]).fetchall() == [(provided["version"].rpartition(".")[0],)]
        assert (REPOSITORY / provided["file"]).is_file()
        assert (REPOSITORY / provided["docfile"]).is_file()


def test_released_scripts_are_unchanged():
    lines = (CONTROL / "released.sha256").read_text().splitlines()
    released = {CONTROL / name: digest for digest, name in map(str.split, lines)}
    # A new update script is free to change until it is released. A new part of the first is not.
    changed = [
        str(path.relative_to(REPOSITORY))
        for path in sorted({*released, *CONTROL.glob("install/*.sql")})
        if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != released.get(path)
    ]
    assert not changed, (
        "existing databases would not get this change: put it in an update script,"
        " or run `make freeze-sql` if the script has not been released"
    )
