"""What the tests of cceh and wbtree share: comparing with a sequential scan, and collisions."""

import pytest
from scans import steer

from harness.plans import require_index

SCANS = ("Index Scan", "Bitmap Index Scan")
ALL_SCANS = (*SCANS, "Index Only Scan")
by_method = pytest.mark.parametrize("method", ["cceh", "wbtree"])

# Text, equal if its bytes are, whose hash is only its length. No split can part such keys.
COLLIDING_CLASS = """
    CREATE FUNCTION length_hash(text) RETURNS int IMMUTABLE STRICT LANGUAGE internal AS 'textlen';
    CREATE OPERATOR CLASS colliding_ops FOR TYPE text USING hash
    AS OPERATOR 1 =, OPERATOR 1 = (text, name), FUNCTION 1 length_hash(text);
    SELECT pmaccel_add_operator_classes('text', 'cceh'),
           pmaccel_add_operator_classes('text', 'wbtree');
"""


def compare(db, queries, index, node_types=SCANS):
    """Each query gives the sequential scan's rows through each node. Returns how many in all."""
    steer(db, "Seq Scan")
    # The server's own hash of a name disregards its collation.
    db.execute("SET enable_hashjoin = off; SET enable_memoize = off")
    expected = {query: sorted(db.execute(query).fetchall(), key=repr) for query in queries}
    for node_type in node_types:
        steer(db, node_type, "nestloop")
        for query, rows in expected.items():
            require_index(db, query, index, node_type)
            assert sorted(db.execute(query).fetchall(), key=repr) == rows, (node_type, query)
    steer(db, "Seq Scan")
    return sum(map(len, expected.values()))


def check(db, index):
    db.execute("SELECT pmaccel_check(%s::regclass)", [index])
