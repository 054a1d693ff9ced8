"""What docs/install.md says of a server that has the extension but not its library."""

import psycopg
import pytest

JOIN = "SELECT count(*) FROM plain a JOIN plain b ON a.n = b.n WHERE a.n < 5"


def test_a_server_needs_the_library_even_for_other_tables(db, connect):
    db.execute("""
        CREATE TABLE plain AS SELECT generate_series(1, 9) AS n;
        CREATE TABLE indexed AS TABLE plain;
        CREATE INDEX ON indexed USING b3tree (n);
        UPDATE pg_proc SET probin = '$libdir/absent' WHERE probin = '$libdir/pmaccel'""")
    session = connect()
    with pytest.raises(psycopg.errors.UndefinedFile, match="could not access file"):
        session.execute("TABLE indexed")
    if session.info.server_version < 180000:
        assert session.execute(JOIN).fetchall() == [(4,)]
    else:
        with pytest.raises(psycopg.errors.UndefinedFile, match="could not access file"):
            session.execute(JOIN)
