"""What the tests of sstree share: a table t (id, v) with an index t_v, and its oracle."""

from harness.plans import plan_text, require_index, walk

OPERATORS = ("<->", "<=>", "<#>")


def literal(vector, column_type="real[]"):
    if column_type == "varbit":
        return "".join("1" if x > 0 else "0" for x in vector)
    elements = ",".join(f"{x:.9g}" for x in vector)
    return f"{{{elements}}}" if column_type == "real[]" else f"[{elements}]"


def analyze(db, query):
    """The nodes of the plan as it ran, the first of each type, by their type or their provider."""
    [(explained,)] = db.execute(f"EXPLAIN (ANALYZE, VERBOSE, BUFFERS, FORMAT JSON) {query}")
    nodes = reversed(list(walk(explained[0]["Plan"])))
    return {node.get("Custom Plan Provider", node["Node Type"]): node for node in nodes}


def rows_read(scan):
    return (scan["Actual Rows"] + scan.get("Rows Removed by Filter", 0)) * scan["Actual Loops"]


def create(db, column_type="real[]", options=""):
    db.execute(f"CREATE TABLE t (id int, v {column_type}) WITH (autovacuum_enabled = off)")
    db.execute(f"CREATE INDEX t_v ON t USING sstree (v) {options}")
    db.execute("SET enable_seqscan = off; SET jit = off")


def load(db, values):
    with db.cursor().copy("COPY t FROM STDIN") as copy:
        for row in enumerate(values):
            copy.write_row(row)


def assert_exact(db, *queries, where="true", limit="ALL", operator="<->"):
    """The distances are compared as text, bit for bit; the rows too, if all are asked for."""
    keys = [f"v {operator} '{query}'" for query in queries]
    select = f"SELECT id, concat_ws(' ', {', '.join(keys)}) FROM t WHERE"
    indexed = f"{select} {where} ORDER BY {', '.join(keys)} LIMIT {limit}"
    opaque_keys = ", ".join(f"({key}) + 0" for key in keys)
    scanned = f"{select} coalesce({where}, false) ORDER BY {opaque_keys} LIMIT {limit}"
    require_index(db, indexed, "t_v")
    assert "Seq Scan" in plan_text(db, scanned)
    found, expected = db.execute(indexed).fetchall(), db.execute(scanned).fetchall()
    assert [distance for _, distance in found] == [distance for _, distance in expected]
    assert len({row for row, _ in found}) == len(found)
    if limit == "ALL":
        assert sorted(found) == sorted(expected)


def clusters(random, count, dimensions):
    centres = random.uniform(0, 10000, (20, dimensions))
    return centres[random.integers(20, size=count)] + random.normal(0, 160, (count, dimensions))
