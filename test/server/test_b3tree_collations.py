"""b3tree under a nondeterministic collation."""

import psycopg
import pytest
from collations import CREATE_COLLATIONS, needs_icu
from scans import index_nodes, steer

pytestmark = needs_icu


@pytest.mark.parametrize("column_type", ["text", "varchar(9)"])
def test_two_spellings_are_one_key(db, column_type):
    db.execute(f"""{CREATE_COLLATIONS}
        CREATE TABLE t (k {column_type} COLLATE loose);
        INSERT INTO t VALUES ('Word');
        CREATE INDEX t_k ON t USING b3tree (k);
        CREATE UNIQUE INDEX only_once ON t USING b3tree (k)""")
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.execute("INSERT INTO t VALUES ('wORD')")
    db.execute("DROP INDEX only_once; INSERT INTO t VALUES ('wORD')")
    steer(db, "Index Scan")
    for query, rows in {
        "SELECT k FROM t WHERE k = 'wORD'": [("Word",), ("wORD",)],
        "SELECT count(*) FROM t GROUP BY k ORDER BY k": [(2,)],
    }.items():
        assert index_nodes(db, query, "t_k")
        assert db.execute(query).fetchall() == rows


@pytest.mark.parametrize(
    ("columns", "number"), [("k text_pattern_ops", 1), ("k, padded bpchar_pattern_ops", 2)]
)
def test_pattern_classes_are_refused(db, columns, number):
    """They order by bytes, which such a collation's equality contradicts."""
    db.execute(
        f"{CREATE_COLLATIONS} CREATE TABLE t (k text COLLATE loose, padded char(4) COLLATE loose)"
    )
    with pytest.raises(psycopg.Error, match="do not support nondeterministic collations") as caught:
        db.execute(f"CREATE INDEX t_k ON t USING b3tree ({columns})")
    error = caught.value.diag
    assert error.message_detail == f'Column {number} of index "t_k" has collation "loose".'
    assert error.message_hint == 'Use the default operator class, or add COLLATE "C".'
