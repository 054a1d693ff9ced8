"""The manual's tables list what the server has: no more, and no less."""

import re

import psycopg
import pytest
from manual import codes, section, table
from servers import offers_extension

from harness.build import REPOSITORY

PAGE = "docs/reference.md"
# The objects of catalog {0} that belong to our extensions, as "o".
OURS = """{0} o JOIN pg_depend d ON d.objid = o.oid AND d.classid = '{0}'::regclass
    JOIN pg_extension e ON e.oid = d.refobjid AND d.deptype = 'e' AND e.extname LIKE 'pmaccel%%'"""
CONTEXTS = {"postmaster": "restart", "sighup": "reload", "superuser": "superuser", "user": "anyone"}
COLUMNS = {
    "b3tree": "n",
    "cceh": "n",
    "buckethash": "n",
    "fbrtree": "p",
    "sstree": "v",
    "wbtree": "n",
}
FIRST_NORMAL_OID = 16384
# Types, and parts of our names, that a server has only with another extension.
NEEDS = {"vector": "vector", "geometry": "postgis", "geography": "postgis", "postgis": "postgis"}
NEEDS |= dict.fromkeys(("halfvec", "sparsevec", "bit", "l1", "hamming", "jaccard"), "vector")


@pytest.fixture(scope="module")
def whole(shared_cluster):
    """A connection to a database with all of our extensions that this server can take."""
    shared_cluster.create_database("reference")
    with shared_cluster.connect("reference") as db:
        db.execute("CREATE EXTENSION pmaccel_cube CASCADE")
        for neighbour in ("vector", "postgis"):
            if offers_extension(db, neighbour):
                db.execute(f"CREATE EXTENSION pmaccel_{neighbour} CASCADE")
        db.execute("CREATE TABLE t (n int, p point, v real[], c cube)")
        yield db
    with shared_cluster.connect() as db:
        db.execute("DROP DATABASE reference WITH (FORCE)")


@pytest.fixture
def db(whole):
    with whole.transaction(force_rollback=True):
        yield whole


def column(db, query, parameters=()):
    return [value for (value,) in db.execute(query, parameters)]


def listed(title, heading):
    return [name for row in table(PAGE, title) for name in codes(row[heading])]


def is_offered(db, word):
    return word not in NEEDS or offers_extension(db, NEEDS[word])


def listed_columns(title):
    rows = table(PAGE, title)
    return [(name, *codes(row["Type"])) for row in rows for name in codes(row["Column"])]


def columns_of(db, relation):
    query = """SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
        WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum"""
    return db.execute(query, [relation]).fetchall()


def test_extensions(db):
    query = "SELECT name FROM pg_available_extensions WHERE name LIKE 'pmaccel%%'"
    assert sorted(listed("Extensions", "Extension")) == sorted(column(db, query))


def test_no_kind_of_object_lacks_a_section(db):
    kinds = """SELECT DISTINCT (pg_identify_object(classid, objid, 0)).type FROM pg_depend
        JOIN pg_extension e ON e.oid = refobjid AND deptype = 'e' AND extname LIKE 'pmaccel%%'
        WHERE classid <> 'pg_type'::regclass
           OR objid IN (SELECT oid FROM pg_type WHERE typrelid = 0 AND typelem = 0)"""
    known = {"function", "operator", "operator class", "operator family", "access method", "view"}
    assert set(column(db, kinds)) == known


def test_functions(db):
    functions = db.execute(f"""
        SELECT proname, proname || '(' || pg_get_function_identity_arguments(o.oid) || ')',
               CASE WHEN proretset THEN '' ELSE prorettype::regtype::text END
        FROM {OURS.format("pg_proc")}""").fetchall()
    internal = {
        name
        for name in listed("Internal functions", "Functions")
        if all(is_offered(db, word) for word in name.split("_"))
    }
    assert internal <= {name for name, _, _ in functions}
    rows = table(PAGE, "Functions")
    assert {codes(row["Function"])[0]: "".join(codes(row["Returns"])) for row in rows} == {
        signature: result for name, signature, result in functions if name not in internal
    }


def test_the_functions_for_superusers(db):
    withheld = f"""SELECT proname FROM {OURS.format("pg_proc")}
        WHERE NOT has_function_privilege('public', o.oid, 'EXECUTE')"""
    rows = [row for row in table(PAGE, "Functions") if row["Who may call it"] == "a superuser"]
    assert {codes(row["Function"])[0].partition("(")[0] for row in rows} == (
        set(column(db, withheld)) - set(listed("Internal functions", "Functions"))
    )


def test_the_columns_of_a_batch(db):
    db.execute("CREATE VIEW batch AS SELECT * FROM pmaccel_knn('t', '{}', 1)")
    assert listed_columns("pmaccel_knn") == columns_of(db, "batch")


def test_operators(db):
    symbols = {usage.split()[1] for usage in listed("Operators", "Operator")}
    if not offers_extension(db, "postgis"):
        symbols = {symbol for symbol in symbols if not symbol.endswith("?")}
    if not offers_extension(db, "vector"):
        symbols -= {"<+>@", "<~>@", "<%>@"}
    assert symbols == set(column(db, f"SELECT oprname FROM {OURS.format('pg_operator')}"))


@pytest.mark.parametrize(
    ("method", "model"), [("b3tree", "btree"), ("cceh", "hash"), ("wbtree", "hash")]
)
def test_each_built_in_class_has_its_twin(db, method, model):
    query = """SELECT opcname, opcintype, opcdefault FROM pg_opclass c
        JOIN pg_am m ON m.oid = opcmethod WHERE amname = %s AND (c.oid < %s) = %s ORDER BY 1"""
    twins = db.execute(query, [method, FIRST_NORMAL_OID, False]).fetchall()
    assert twins == db.execute(query, [model, FIRST_NORMAL_OID, True]).fetchall() != []


def test_the_other_operator_classes(db):
    documented = {}
    for row in table(PAGE, "Operator classes"):
        [method] = codes(row["Method"])
        operators = [sorted(codes(row[heading])) for heading in ("Conditions", "ORDER BY")]
        for name, type_name in zip(codes(row["Class"]), codes(row["Type"]), strict=True):
            if is_offered(db, type_name):
                [key] = column(db, "SELECT %s::regtype::oid", [type_name])
                is_first = (method, key) not in {(m, t) for m, _, t in documented}
                documented[method, name, key] = (is_first, *operators)
    members = """ARRAY(SELECT DISTINCT oprname::text COLLATE "C" FROM pg_amop
        JOIN pg_operator p ON p.oid = amopopr
        WHERE amopfamily = opcfamily AND amoppurpose = '{}' ORDER BY 1)"""
    classes = db.execute(f"""
        SELECT amname, opcname, opcintype, opcdefault, {members.format("s")}, {members.format("o")}
        FROM {OURS.format("pg_opclass")} JOIN pg_am m ON m.oid = opcmethod
        WHERE amname NOT IN ('b3tree', 'cceh', 'wbtree')""")
    assert documented == {row[:3]: row[3:] for row in classes}


def options_in_source():
    """No catalog lists them."""
    declaration = re.compile(r'add_(local_)?\w+?_reloption\(\w+,\s*("?\w+"?)')
    for folder in (REPOSITORY / "src/am/methods").iterdir():
        source = "".join(path.read_text() for path in folder.glob("*.[ch]"))
        for of_class, name in declaration.findall(source):
            if not name.startswith('"'):
                name = re.search(rf"#define {name} (.*)", source)[1]
            yield "cube_ops" if of_class else folder.name, name.strip('"')


def accepts(db, owner, option):
    statement = (
        f"CREATE INDEX ON t USING fbrtree (c cube_ops ({option}))"
        if owner == "cube_ops"
        else f"CREATE INDEX ON t USING {owner} ({COLUMNS[owner]}) WITH ({option})"
    )
    try:
        with db.transaction():
            db.execute(statement)
    except psycopg.errors.InvalidParameterValue:
        return False
    return True


def test_options(db):
    rows = table(PAGE, "Options")
    options = {(*codes(row["Of"]), *codes(row["Option"])): row["Values"] for row in rows}
    assert sorted(options) == sorted(options_in_source())
    for (owner, name), values in options.items():
        if " to " in values:
            least, most = map(int, values.split(" to "))
            good, bad = [least, most], [least - 1, most + 1]
        else:
            good, bad = values.split(", "), ["other"]
        accepted = [value for value in good + bad if accepts(db, owner, f"{name} = {value}")]
        assert accepted == good, f"{name} of {owner}"


def test_settings(db):
    rows = {codes(row["Setting"])[0]: row for row in table(PAGE, "Settings")}
    settings = db.execute("""SELECT name, current_setting(name), context, enumvals
        FROM pg_settings WHERE name LIKE 'pmaccel.%'""").fetchall()
    assert sorted(rows) == sorted(name for name, *_ in settings)
    for name, default, context, values in settings:
        row = rows[name]
        assert (codes(row["Default"]), row["Changed by"]) == ([default], CONTEXTS[context]), name
        assert set(values or []) <= set(codes(row["Meaning"])), name


def test_the_settings_that_not_everyone_can_read(db):
    db.execute("SET ROLE pg_signal_backend")
    visible = column(db, "SELECT name FROM pg_settings")
    hidden = set(listed("Settings", "Setting")) - set(visible)
    sentence = re.search(r"can read (.*?)\.\s", section(PAGE, "Settings"), re.DOTALL)[1]
    assert set(codes(sentence)) == hidden


def test_views(db):
    views = column(db, f"SELECT relname FROM {OURS.format('pg_class')}")
    assert views
    for view in views:
        assert listed_columns(view) == columns_of(db, view)


def test_errors_for_vectors(db):
    db.execute("CREATE INDEX x ON t USING sstree (v) WITH (dimensions = 3)")
    insert = "INSERT INTO t (v) VALUES ({})".format
    statements = [
        insert("'{1,2}'"),
        "SELECT '{1,2,3}'::real[] <-> '{1,2}'",
        *map(insert, ["'{1,2,NaN}'", "'{1,2,NULL}'", "'{}'", "'{{1},{2},{3}}'"]),
        insert("array_fill(1, '{8193}')"),
    ]
    for statement, row in zip(statements, table(PAGE, "Errors for vectors"), strict=True):
        with pytest.raises(psycopg.Error) as raised, db.transaction():
            db.execute(statement)
        error = raised.value.diag
        assert (error.sqlstate, error.message_primary) == (
            row["SQLSTATE"],
            codes(row["Message"])[0],
        )


def test_the_features_of_the_methods(db):
    """Those that PostgreSQL can be asked about."""
    of_method = "pg_indexam_has_property(relam, '{}')".format
    of_index = "pg_index_has_property(oid, '{}')".format
    of_column = "pg_index_column_has_property(oid, 1, '{}')".format
    features = {
        "`IS [NOT] NULL`": of_column("search_nulls"),
        "Rows in key order": of_column("orderable"),
        "Rows by distance": """EXISTS (SELECT FROM pg_amop
            WHERE amopmethod = relam AND amoppurpose = 'o')""",
        "Several columns": of_method("can_multi_col"),
        "`INCLUDE`": of_method("can_include"),
        "`CREATE UNIQUE INDEX`": of_method("can_unique"),
        "Bitmap scans": of_index("bitmap_scan"),
        "Index-only scans": of_column("returnable"),
        "Backward scans": of_index("backward_scan"),
        "`CLUSTER`": of_index("clusterable"),
    }
    rows = {row[""]: row for row in table("docs/choosing.md", "What each method does")}
    for method in column(db, f"SELECT amname FROM {OURS.format('pg_am')}"):
        db.execute(f"CREATE INDEX {method} ON t USING {method} ({COLUMNS[method]})")
        for feature, question in features.items():
            [has] = column(db, f"SELECT {question} FROM pg_class WHERE relname = %s", [method])
            assert rows[feature][f"`{method}`"].startswith("yes") == has, f"{method}: {feature}"
