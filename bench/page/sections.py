"""The sections in the order that they run: those with targets, and then the rest."""

from collections.abc import Sequence

from bench.page.section import Claim, Row, Section

NO_SLOWER = 1
# An index measured beside a copy of itself scores 0.9 to 1.1.
WITHIN_NOISE = 0.9
FEW_KEYS = 50_000
FEW_POINTS = 20_000
FEW_VECTORS = 5000
# With fewer rows, the planner has no use for CBT Aggregate.
FEW_GROUPED = 1_000_000
FEW_IN_CORE = 100_000

SEARCHES = "build,join,prepared,first-query,k32,batch,filled"
SEARCH_ROWS = (
    Row("prepared statement"),
    Row("join, k = 32"),
    Row("join", 1 / 2, peer="bulk-built"),
)
SLOWEST_INSERTS = (Claim("slowest insert that extended the file"), Claim("slowest other insert"))


def _spatial(peer: str, *targets: float) -> list[Row]:
    works = ("insert", "box", "index-only", "nearest 10", "build")
    return [Row(work, target, peer) for work, target in zip(works, targets, strict=True)]


def _vectors(name: str, more_measures: str, *rows: Row) -> Section:
    command = f"scripts/bench {name} --measure {SEARCHES}{more_measures}"
    return Section(name.lower(), command, FEW_VECTORS, (*rows, *SEARCH_ROWS), label=name)


def _text(rows: int, *targets: Row) -> Section:
    """Only the size that has targets is measured in full."""
    measures = "" if targets else " --measure build,join"
    command = f"scripts/bench T --rows {rows}{measures} --postgres 18"
    label = f"{rows:,} rows"
    return Section(
        f"text-{rows // 1000}k", command, FEW_VECTORS, targets or [Row("join")], label=label
    )


def _variant(name: str, label: str, rows: Sequence[Row] = ()) -> Section:
    rows = rows or [Row(work, NO_SLOWER) for work in ("build", "insert", "join, per key")]
    return Section(name, f"scripts/bench K --variant {name}", FEW_KEYS, rows, label=label)


def _standby(name: str, trial_rows: int) -> Section:
    command = f"scripts/bench {name} --measure standby"
    rows = (Row("load from the log"),)
    return Section(f"standby-{name.lower()}", command, trial_rows, rows, label=name)


def _application(version: int) -> list[Section]:
    def section(name: str, measures: str, *rows: Row) -> Section:
        command = f"scripts/bench A --measure {measures}" + " --postgres 18" * (version == 18)
        return Section(f"{name}-{version}", command, FEW_KEYS, rows, label=str(version))

    sizes = (Row("*: pools", 1.1), Row("*: pools and logs", 1.7))
    return [
        section(
            "application",
            "size,mix,load,turnover",
            Row("mix*: server CPU", 1.1),
            Row("mix*: 99.9th percentile", NO_SLOWER),
            Row("mix*: WAL", 1 / 2),
            Row("mix: bytes to the device", 1, may_be_absent=True),
            Row("load", 2.5),
            *sizes,
        ),
        section(
            "statements",
            "paging,skip,count,lists,serializable,repeats,cold-writes,queue",
            Row("a page by row comparison", NO_SLOWER),
            Row("a range on the second column", NO_SLOWER),
            Row("count * status", NO_SLOWER),
            Row("lists on three columns", NO_SLOWER),
            Row("queue a job and take one", NO_SLOWER),
            Row("* inserts after *", 1, may_be_absent=True),
            sizes[0],
        ),
    ]


def _core(name: str, label: str, *claims: Claim) -> Section:
    command = f"scripts/bench-core {name}"
    return Section(f"core-{name}", command, FEW_IN_CORE, claims=claims, label=label)


SECTIONS = (
    Section(
        "hash",
        "scripts/bench K --method cceh,buckethash --measure build,insert,join,index-only,range"
        " --rounds 9",
        FEW_KEYS,
        (
            Row("insert", 3, ours="cceh"),
            Row("join, per key", 1.8, "hash", "cceh"),
            Row("join, per key", NO_SLOWER, "b3tree", "cceh"),
            Row("build", 4, ours="cceh"),
            Row("size", 1, ours="cceh"),
            Row("insert", 2, ours="buckethash"),
            Row("join, per key", 1.5, ours="buckethash"),
            Row("build", 3, ours="buckethash"),
            Row("range of 100 rows", 1 / 4, "b3tree", "buckethash"),
        ),
    ),
    _core(
        "cceh",
        "CCEH",
        Claim("cache lines read by a lookup, directory included", "2 at best"),
        Claim("slowest insert that doubled the directory", "no pause to rehash the whole table"),
        Claim("slowest insert that split a segment"),
        *SLOWEST_INSERTS,
        Claim("fill of a segment when it splits", "(our target: at least 80%)"),
    ),
    Section(
        "scattered",
        "scripts/bench U",
        FEW_IN_CORE,
        (
            Row("warm insert, per key", 3, "btree"),
            Row("cold insert, per key", 10, "btree"),
            Row("cold insert, per key", 3, "b3tree"),
            Row("* insert: bytes to the device, per key", 0.1, "btree", may_be_absent=True),
            Row("warm lookup, per key", NO_SLOWER, "btree"),
            Row("cold lookup, per key"),
        ),
    ),
    Section(
        "places",
        "scripts/bench S --measure build,insert,box,index-only,nearest,first-query,grown",
        FEW_POINTS,
        (
            *_spatial("SP-GiST", 1.5, 1.3, 2, 1.7, 2.5),
            *_spatial("GiST", 5, 1.5, 2.5, 4, 1.5),
            Row("*", 1 / 1.5, peer="packed"),
        ),
    ),
    Section(
        "postgis",
        "scripts/bench P",
        FEW_POINTS,
        (
            Row("geo*: build", 3),
            Row("geo*: insert", 2.5),
            Row("geometry: tile", 1.8),
            Row("geo*: ST_DWithin", 1.8),
            Row("geometry: nearest 10", 3),
            Row("geography: nearest 10", 5),
            Row("geometry: join to all polygons", NO_SLOWER),
            Row("*: size"),
            Row("lines: *", NO_SLOWER),
            Row("polygons: *", NO_SLOWER),
        ),
    ),
    Section(
        "groups",
        "scripts/bench G --measure g1,g2,g3,small,resources",
        FEW_GROUPED,
        (
            Row("G1, *MB", 5),
            Row("G2, *", 2),
            Row("G3, *", 1.5),
            Row("1,000 rows", 0.95),
            Row("G1, 2GB: peak memory", 1 / 5),
            Row("G1, 4MB: temporary *", 1 / 3),
        ),
    ),
    Section(
        "duckdb",
        "scripts/bench G --measure duckdb --rounds 9",
        FEW_GROUPED,
        (Row("G?, *", NO_SLOWER, "DuckDB"),),
    ),
    Section(
        "everyday",
        "scripts/bench D --measure everyday,everyday-peers",
        FEW_KEYS,
        (
            Row("geometric mean", 3),
            Row("CPU time, *"),
            Row("*", 1.5, peer="stock"),
            Row("*", peer="DuckDB"),
            Row("*", peer="bare scan"),
        ),
    ),
    Section(
        "tpch",
        "scripts/bench TPC-H --measure tpch-answers,tpch-speed",
        FEW_KEYS,
        (Row("query 1, *", 2), Row("query *", NO_SLOWER)),
    ),
    Section(
        "live",
        "scripts/bench L",
        FEW_KEYS,
        (
            Row("load, *", 1 / 2),
            Row("read all groups", 5, "stock *"),
            Row("insert *", 5, "trigger"),
            Row("8 clients *", 3, "trigger"),
            Row("read one *", 1 / 3),
        ),
    ),
    Section(
        "tpch-keys",
        "scripts/bench TPC-H --measure tpch-keys",
        FEW_KEYS,
        (Row("geometric mean", 1.3), Row("query *", WITHIN_NOISE)),
    ),
    Section(
        "joins",
        "scripts/bench K --method b3tree,cceh,buckethash --measure free-join,join-sweep",
        FEW_KEYS,
        (
            Row("free join, per key", 3.5, ours="b3tree*"),
            Row("free index-only join, per key", 8, ours="b3tree*"),
            Row("join of * outer rows", 1 / 1.3),
        ),
    ),
    _vectors("V1", ",traversals", Row("join", 100, "Faiss flat"), Row("pmaccel_knn", 20)),
    _vectors("V2", "", Row("join", 25, "Faiss flat")),
    _vectors("V3", ",cube", Row("join", 20, "cube with GiST")),
    _vectors("V4", "", Row("join", 3, "Faiss flat"), Row("pmaccel_knn", NO_SLOWER)),
    Section(
        "hnsw",
        "scripts/bench V2 --measure hnsw --postgres 18",
        FEW_VECTORS,
        (Row("join", NO_SLOWER, "HNSW *"), Row("build", 10, "HNSW")),
        label="V2",
    ),
    Section(
        "keys",
        "scripts/bench K",
        # Enough that the insert lasts until the server is killed.
        10 * FEW_KEYS,
        (
            Row("insert", 4.5),
            Row("join, per key", 2.2),
            Row("index-only join, per key", 4),
            Row("build", 2.8),
            Row("range of 100 rows", NO_SLOWER),
            Row("pgbench lookup, *", NO_SLOWER),
            Row("pgbench insert, *", NO_SLOWER),
            Row("size", 1.1),
            Row("new connection: one lookup", NO_SLOWER),
            Row("new connection: *"),
            Row("open *", ours="recovery"),
        ),
    ),
    *_application(15),
    *_application(18),
    Section(
        "standby",
        "scripts/bench K --measure pgbench-six,standby",
        FEW_KEYS,
        (
            Row("join on a standby*", 2),
            Row("a standby applies the insert", NO_SLOWER),
            Row("first write after *", 20),
            Row("load from the log", 2),
            Row("pgbench insert into six *", NO_SLOWER),
            Row("WAL of the insert", 0.4),
            Row("log after a build", 0.6),
        ),
        label="K",
    ),
    _standby("S", FEW_POINTS),
    _standby("V1", FEW_VECTORS),
    _standby("V2", FEW_VECTORS),
    _variant("uuid", "uuid", [Row("insert", 3)]),
    _variant("ascending", "ascending"),
    _variant("duplicates", "1,000 values"),
    _variant("url", "URLs"),
    Section(
        "parallel",
        "scripts/bench K --measure parallel-build",
        FEW_KEYS,
        (Row("build, 2 workers", 3),),
        label="K",
    ),
    Section(
        "parallel-v1",
        "scripts/bench V1 --measure parallel-build",
        FEW_VECTORS,
        (Row("sstree build", 1.6),),
        label="V1",
    ),
    Section(
        "parallel-s",
        "scripts/bench S --measure parallel-build",
        FEW_POINTS,
        (Row("fbrtree build"),),
        label="S",
    ),
    Section(
        "tmpfs",
        "scripts/bench K --measure insert,join,index-only"
        " -c pmaccel.pool_directory=/dev/shm/pmaccel-bench",
        FEW_KEYS,
        (Row("insert"), Row("join*"), Row("index-only join*")),
    ),
    Section(
        "scaling",
        "scripts/bench K --measure scaling",
        FEW_KEYS,
        (Row("b3tree build, per row"), Row("b3tree size, per row")),
    ),
    _core(
        "b3tree",
        "B³-tree",
        Claim("cache lines flushed for an insert, splits included", "about 2"),
        Claim("cache lines flushed for a delete, merges included", "about 2.5"),
    ),
    _core(
        "lookups",
        "5,000,000 keys",
        *(Claim(f"{name}: a lookup") for name in ("b3tree", "cceh", "buckethash")),
    ),
    _core(
        "buckethash",
        "Bucket Hash",
        Claim("lines flushed, beside b3tree", "53% fewer writes than a B+-tree"),
        Claim("lines flushed, beside cceh", "30% fewer than a standard hash table"),
        Claim("a range of 100 entries", "about 4 times a B+-tree's time"),
        Claim("a range of 1% of the entries"),
        Claim("slowest insert that laid out all lookup tables anew"),
        *SLOWEST_INSERTS,
    ),
    _core(
        "fbrtree",
        "FBR-tree",
        Claim("lock-free search beside shared locks, threads: 2", "up to 9.4 times, on many cores"),
        Claim("lock-free search beside shared locks, threads: 8"),
        Claim("futures beside direct inserts, writers: 2", "MPR-tree: about twice, on many cores"),
        Claim("futures beside direct inserts, writers: 7"),
        Claim("copy-on-write: insert with flushes", "(the split that fbrtree uses)"),
        Claim("in place: insert with flushes", "(the paper's other split)"),
    ),
    _core(
        "wbtree",
        "WB-tree",
        Claim("inserts, beside LevelDB", "nearly 30 times (our target: 5)"),
        Claim("inserts, beside RocksDB", "(our target: faster)"),
        Claim("bytes written for a key, at a tenth of the size", "in proportion to the height"),
        Claim("bytes written for a key"),
        Claim("filters and offset indexes", "under 2"),
        Claim("pages read for a present key", "1 to 2"),
        Claim("pages read for an absent key", "(our target: at most 0.2)"),
        Claim("a warm lookup"),
        Claim("a warm lookup in a group"),
        Claim("time of an insert that may have to spill"),
    ),
    _core(
        "cbt",
        "CBT",
        Claim("peak memory, beside the sparse hash table", "21 to 42% less"),
        Claim("time, beside the sparse hash table"),
    ),
    Section("writers", "scripts/bench S --measure writers", FEW_POINTS, (Row("? writers"),)),
    _text(50_000),
    _text(150_000),
    _text(
        500_000,
        Row("build, CPU time", 20),
        Row("join", NO_SLOWER, ours="sstree, exact"),
        Row("join", 3, ours="sstree (knn_recall *"),
        Row("bytes that *", 1 / 3),
        Row("*, iterative scan", NO_SLOWER),
        Row("filter *", 1 / 1.5, "no vector index"),
        Row("threshold", 1 / 2),
    ),
    Section("plans", "scripts/bench D --measure everyday-plans", FEW_KEYS, (Row("*"),)),
    Section(
        "groups-other",
        "scripts/bench G --measure zipf,parallel --rounds 2",
        FEW_GROUPED,
        (Row("Zipf, *"), Row("G1 in parallel, *")),
    ),
    Section(
        "tenfold",
        "scripts/bench G --measure tenfold --rounds 1",
        FEW_GROUPED // 10,
        (Row("G1 tenfold, *"),),
    ),
)
