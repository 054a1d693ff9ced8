"""The table of workload D, and its eight queries."""

from dataclasses import dataclass

from harness import Connection

TABLE = "visits"
DEFAULT_ROWS = 3_000_000

# Each {u} is another number drawn evenly from 0 to 1.
COLUMNS = {
    "at": "timestamptz '2024-01-01 00:00+00' + floor({u} * 365 * 86400) * interval '1 s'",
    "visitor": "hashint8extended(floor({u} * {rows} / 3)::bigint, 0)",
    "url": "'https://www.example.com/articles/' || md5(floor(({rows} / 6) ^ {u})::text) || '.html'",
    "city": "'city ' || floor({u} * 30000)",
    "country": "floor({u} * 100)::int",
    "device": "(ARRAY['phone', 'desktop', 'tablet', 'tv', 'other'])[1 + floor({u} * 5)]",
    "campaign": "floor({u} * 10000)::int",
    "seconds": "floor({u} ^ 3 * 3600)::int",
    "amount": "({u} * 1000)::numeric(10, 2)",
}


@dataclass(frozen=True)
class Query:
    name: str
    sql: str
    # The least that any plan must do: read the query's columns from every row.
    columns: str

    @property
    def bare_scan(self) -> str:
        counts = ", ".join(f"count({column})" for column in self.columns.split())
        return f"SELECT {counts} FROM {TABLE}"


QUERIES = (
    Query(
        "text groups",
        "SELECT city, sum(seconds), avg(seconds) FROM visits GROUP BY city",
        "city seconds",
    ),
    Query(
        "top ten",
        "SELECT url, count(*) FROM visits GROUP BY url ORDER BY count(*) DESC, url LIMIT 10",
        "url",
    ),
    Query(
        "numeric", "SELECT city, sum(amount), avg(amount) FROM visits GROUP BY city", "city amount"
    ),
    Query(
        "distinct in groups",
        "SELECT country, count(DISTINCT visitor) FROM visits GROUP BY country",
        "country visitor",
    ),
    Query("distinct", "SELECT count(DISTINCT visitor) FROM visits", "visitor"),
    Query(
        "median",
        "SELECT campaign, percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds)"
        " FROM visits GROUP BY campaign",
        "campaign seconds",
    ),
    Query(
        "by day",
        "SELECT date_trunc('day', visits.at), count(*), sum(seconds) FROM visits"
        " GROUP BY 1 ORDER BY 1",
        "at seconds",
    ),
    Query(
        "rollup",
        "SELECT country, device, count(*), sum(amount) FROM visits"
        " GROUP BY ROLLUP (country, device)",
        "country device amount",
    ),
)

# From few groups to one for each row, to check the node's costs against its times.
SHAPES = {
    "5 groups": "SELECT device, sum(amount) FROM visits GROUP BY 1",
    "100,000 groups": "SELECT amount, count(*) FROM visits GROUP BY 1",
    "a million groups": "SELECT visitor, sum(seconds) FROM visits GROUP BY 1",
    "a group for each row": "SELECT id, sum(seconds) FROM visits GROUP BY 1",
    "long keys": "SELECT DISTINCT url FROM visits",
    "few rows pass": "SELECT campaign, count(*) FROM visits WHERE country = 1 GROUP BY 1",
}


def load(connection: Connection, rows: int, seed: int) -> None:
    if connection.execute("SELECT to_regclass(%s)", [TABLE]).fetchall() != [(None,)]:
        return
    columns = ", ".join(
        value.format(u=f"(hashint8extended(id, {seed * 100 + n}) / 2 ^ 64 + 0.5)", rows=rows)
        + f" AS {name}"
        for n, (name, value) in enumerate(COLUMNS.items())
    )
    connection.execute(
        f"CREATE UNLOGGED TABLE {TABLE} AS SELECT id, {columns}"
        f" FROM (SELECT generate_series(1, {rows}::bigint) AS id) AS numbers"
    )
    connection.execute(f"VACUUM (FREEZE, ANALYZE) {TABLE}")
