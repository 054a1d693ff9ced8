"""Which of the suite's indexes become which of pmaccel's; shim/swap.c makes the change."""

import re

from harness import Settings

# For each round, the pairs that are tried in turn until one of our methods can take the index.
ROUNDS = {
    "general": "btree:b3tree hash:cceh gist:fbrtree spgist:fbrtree",
    "narrow": "btree:buckethash btree:cceh btree:b3tree hash:buckethash hash:cceh "
    "gist:sstree gist:fbrtree spgist:sstree spgist:fbrtree",
    "buffered": "btree:wbtree btree:b3tree hash:wbtree",
}
# From this version, a unique index of any method serves foreign keys and partitions.
# No SQL gives a primary key another method, but the shim does, since those are the indexes with
# which the suite tests these features.
UNIQUE_PARITY = 18
BACKS_CONSTRAINT = re.compile(r"(?:primary key|unique)\s+using index\s+(\w+)")
NEEDS_BTREE_BEFORE_PARITY = re.compile(r"references (\w+)|view concurrently (\w+)")
CLUSTERED = re.compile(
    r"\bcluster (?:\w+\.)?(\w+) using|\b(\w+)\s+cluster on|\bcluster \w+ on (\w+)"
)


def methods_of(round_name: str) -> list[str]:
    return sorted({pair.split(":")[1] for pair in ROUNDS[round_name].split()})


def shim_settings(round_name: str, scripts: str, major: int) -> Settings:
    """An index that the scripts will put to a use that a method lacks does not get that method.

    The error would be a documented limit, but would leave the rest of its test with other data.
    """
    text = scripts.lower()
    reserved = _names(BACKS_CONSTRAINT, text)
    if major < UNIQUE_PARITY:
        reserved |= _names(NEEDS_BTREE_BEFORE_PARITY, text)
    return {
        "judge.swaps": ",".join(ROUNDS[round_name].split()),
        "judge.reserved_names": ",".join(sorted(reserved)),
        "judge.clustered_names": ",".join(sorted(_names(CLUSTERED, text))),
        "judge.unique_parity": major >= UNIQUE_PARITY,
    }


def _names(pattern: re.Pattern[str], text: str) -> set[str]:
    return {"".join(match.groups("")) for match in pattern.finditer(text)}
