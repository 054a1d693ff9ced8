"""The kinds of column that b3tree indexes, each with its hard values and a source of others.

Values are in PostgreSQL's text form.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from collations import CREATE_COLLATIONS, available

SETUP = f"""
    CREATE EXTENSION citext;
    SELECT pmaccel_add_operator_classes('citext');
    {CREATE_COLLATIONS}
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad';
    ALTER TYPE mood ADD VALUE 'grim' BEFORE 'sad';
    CREATE TYPE pair AS (amount numeric, label text);
    CREATE DOMAIN counter AS int4;
    CREATE DOMAIN word AS varchar COLLATE "C";
"""

ORDINARY = ("<", "<=", "=", ">=", ">")
BYTEWISE = ("~<~", "~<=~", "=", "~>=~", "~>~")
IMAGE = ("*<", "*<=", "*=", "*>=", "*>")

# Each zone with local times at which its clocks changed: by an hour, half an hour and a day.
CLOCK_CHANGES = {
    "America/New_York": ["2021-03-14 02:00", "2021-11-07 02:00"],
    "America/Sao_Paulo": ["2017-10-15 00:00", "2018-02-18 00:00"],
    "Australia/Lord_Howe": ["2021-04-04 02:00", "2021-10-03 02:00"],
    "Pacific/Apia": ["2011-12-30 00:00", "2011-12-31 00:00"],
}


@dataclass(frozen=True)
class Source:
    """What a generator may draw on."""

    random: object
    zone: str
    room: int  # bytes that an incompressible value may take


@dataclass(frozen=True)
class Kind:
    type: str
    edges: tuple[str, ...]
    make: Callable[[Source], str] | None = None
    collation: str | None = None
    opclass: str = ""
    operators: tuple[str, ...] = ORDINARY
    pattern_operators: tuple[str, ...] = ()
    argument_type: str | None = None  # if not the column's
    other_types: tuple[str, ...] = ()  # of arguments

    @property
    def name(self):
        return " ".join(filter(None, [self.type, self.collation, self.opclass]))

    def value(self, source):
        if self.make is None or source.random.random() < 0.2:
            return source.random.choice(self.edges)
        return self.make(source)


def small(source):
    return source.random.randint(-300, 300)


def natural(source):
    return source.random.randrange(1000)


def integer(bits):
    """Includes the neighbours of the narrower types' limits."""
    limits = [sign * 2 ** (width - 1) + step for width in (16, 32, 64) for sign in (-1, 1)
              for step in (-1, 0, 1)]  # fmt: skip
    edges = [0, -1, *(limit for limit in limits if -(2 ** (bits - 1)) <= limit < 2 ** (bits - 1))]
    return Kind(
        f"int{bits // 8}",
        tuple(map(str, edges)),
        lambda s: str(small(s)),
        other_types=("int2", "int4", "int8"),
    )


def floating(name, *more):
    edges = ("0", "-0", "NaN", "-NaN", "Infinity", "-Infinity", "0.1", "1e-45", "3.4028235e38")
    return Kind(name, edges + more, lambda s: str(small(s) / 10), other_types=("float4", "float8"))


def decimal(source):
    """Often with more digits than a double holds, or with trailing zeros."""
    whole = source.random.choice([0, 10**20]) + small(source)
    return f"{whole}{source.random.choice(['', '.0', '.00', '.5', '.000000000000000000001'])}"


def near_clock_change(source):
    change = datetime.fromisoformat(source.random.choice(CLOCK_CHANGES[source.zone]))
    reach = source.random.choice([4, 120])
    return change + timedelta(minutes=30 * source.random.randint(-reach, reach))


def moment(name, edges, make):
    edges = ("infinity", "-infinity", "2000-01-01", *edges)
    return Kind(name, edges, make, other_types=("date", "timestamp", "timestamptz"))


def letters(source, count):
    return "".join(source.random.choices("abAB åäÅ%_\\z\x1f", k=count))


def short_string(source):
    return letters(source, source.random.randint(0, 10))


def string(source):
    form = source.random.random()
    if form < 0.6:
        return short_string(source)
    if form < 0.9:
        return "https://example.org/a/b/" + short_string(source)
    if form < 0.95:
        # Long enough to be compressed in the index, or in the table too.
        return "a" * source.random.choice([600, 2500]) + short_string(source)
    return source.random.randbytes(source.room // 2).hex()


def instant(source):
    offset = source.random.choice(["", "", "+00", "-05", "+11"])
    return f"{near_clock_change(source)}{offset}"


def hex_bytes(source, count):
    """Mostly zeros and ones, so that values share long prefixes."""
    return "".join(source.random.choices(["00", "ff", "80"], [8, 3, 1], k=count))


def bits(source, count):
    return "".join(source.random.choices("01", k=count))


def span(source):
    start = small(source)
    return f"[{start},{start + natural(source) % 3}]"


def clock(source):
    return f"{natural(source) % 24}:{natural(source) % 60}"


STRING_EDGES = ("", " ", "a", "a ", "A", "ä", "abababab", "ababababa", "\U0010ffff", "a\x7f")
TEXT = Kind("text", STRING_EDGES, string, '"default"', other_types=("name",))
VARCHAR = replace(TEXT, type="varchar", argument_type="text", other_types=())
BPCHAR = Kind("bpchar", STRING_EDGES, string, '"default"')
CITEXT = replace(BPCHAR, type="citext")
INET = Kind("inet", ("0.0.0.0/0", "::/0", "::1"), lambda s: f"10.{natural(s) % 256}.0.0/16")
PAIR = Kind("pair", ("(,)", "(1.0,)", "(1.00,)", "(,a)"), lambda s: f"({decimal(s)},{bits(s, 1)})")
TEXT_PATTERNS = {"operators": BYTEWISE, "pattern_operators": ("LIKE", "~", "^@")}
PADDED_PATTERNS = {"operators": BYTEWISE, "pattern_operators": ("LIKE", "~")}

KINDS = [
    integer(16),
    integer(32),
    integer(64),
    replace(integer(32), type="counter", argument_type="int4"),
    floating("float4"),
    floating("float8", "5e-324", "1.7976931348623157e308", "-1e39", "0.10000000149011612"),
    Kind("numeric", ("0", "0.00", "NaN", "Infinity", "-Infinity", "1e400", "-1e-400"), decimal),
    Kind("money", ("-92233720368547758.08", "92233720368547758.07"), lambda s: str(small(s))),
    Kind("bool", ("t", "f")),
    Kind('"char"', ("", "a", "b", "\\177", "\\200", "\\377")),
    Kind("oid", ("0", "2147483648", "4294967295"), lambda s: str(natural(s))),
    Kind("xid8", ("0", "18446744073709551615"), lambda s: str(natural(s))),
    Kind("pg_lsn", ("0/0", "FFFFFFFF/FFFFFFFF"), lambda s: f"{bits(s, 1)}/{natural(s)}"),
    Kind("tid", ("(0,0)", "(4294967295,65535)"), lambda s: f"({natural(s)},{bits(s, 1)})"),
    moment(
        "date",
        ("4714-11-24 BC", "294276-12-31", "294277-01-01", "5874897-12-31"),
        lambda s: str(near_clock_change(s).date()),
    ),
    moment(
        "timestamp",
        ("4714-11-24 BC", "294276-12-31 23:59:59.999999", "1999-12-31 23:59:59.999999"),
        lambda s: str(near_clock_change(s)),
    ),
    moment("timestamptz", ("4714-11-24 00:00+00 BC", "294276-12-31 23:59:59.999999+00"), instant),
    Kind("time", ("00:00", "24:00"), clock),
    Kind("timetz", ("00:00+15", "24:00-15"), lambda s: f"{clock(s)}+0{bits(s, 1)}"),
    Kind("interval", ("1 day", "24 hours", "1 month", "30 days"), lambda s: f"{small(s)} hours"),
    Kind("uuid", ("0" * 32, "f" * 32), lambda s: hex_bytes(s, 16)),
    Kind("bytea", ("\\x", "\\x00"), lambda s: "\\x" + hex_bytes(s, natural(s) % 14)),
    Kind("bit(9)", ("0" * 9, "1" * 9), lambda s: bits(s, 9)),
    Kind("varbit", ("", "0"), lambda s: bits(s, natural(s) % 12)),
    Kind("macaddr", ("0" * 12, "f" * 12), lambda s: hex_bytes(s, 6)),
    Kind("macaddr8", ("0" * 16, "f" * 16), lambda s: hex_bytes(s, 8)),
    INET,
    replace(INET, type="cidr", opclass="cidr_ops"),
    Kind("mood", ("grim", "sad", "calm", "glad")),
    Kind("oidvector", ("", "0"), lambda s: f"{bits(s, 1)} {natural(s)}"),
    Kind("numeric[]", ("{}", "{NULL}", "{1.0}", "[2:2]={1}"), lambda s: f"{{1,{decimal(s)}}}"),
    Kind("text[]", ("{}", "{{a},{A}}"), lambda s: f"{{a,{hex_bytes(s, 3)}}}", "loose"),
    Kind("int4range", ("empty", "(,)", "(,0]"), span),
    Kind("nummultirange", ("{}", "{(,)}", "{[1.0,2]}", "{[1.00,2]}"), lambda s: f"{{{span(s)}}}"),
    Kind("jsonb", ("null", "[]", "{}", "1.0", "1.00"), lambda s: f'{{"a": [{decimal(s)}]}}'),
    Kind("tsvector", ("a", "a:1"), lambda s: f"w{natural(s)} b:2"),
    Kind("tsquery", ("a", "!a"), lambda s: f"w{natural(s)} & b"),
    PAIR,
    replace(PAIR, opclass="record_image_ops", operators=IMAGE),
    Kind("name", (*STRING_EDGES, "n" * 63), short_string, '"C"', other_types=("text",)),
    Kind("name", STRING_EDGES, short_string, "swedish", other_types=("text",)),
    *(replace(TEXT, collation=name) for name in ('"default"', '"C"', "swedish", "loose")),
    *(replace(BPCHAR, collation=name) for name in ('"default"', '"C"', "loose")),
    replace(VARCHAR, opclass="varchar_ops"),
    replace(VARCHAR, type="word", collation='"C"'),
    replace(TEXT, opclass="text_pattern_ops", other_types=(), **TEXT_PATTERNS),
    replace(VARCHAR, opclass="varchar_pattern_ops", collation="swedish", **TEXT_PATTERNS),
    replace(BPCHAR, opclass="bpchar_pattern_ops", **PADDED_PATTERNS),
    Kind(
        "char(12)",
        STRING_EDGES,
        short_string,
        '"default"',
        "bpchar_pattern_ops",
        argument_type="bpchar",
        **PADDED_PATTERNS,
    ),
    CITEXT,
    replace(CITEXT, opclass="citext_pattern_ops", operators=BYTEWISE),
]
KINDS = [replace(kind, collation=available(kind.collation)) for kind in KINDS]


def kind_of_type(name):
    return next(kind for kind in KINDS if kind.type == name)
