"""Workload P's tables: the points of workload S, and Natural Earth's lines and polygons.

Natural Earth (naturalearthdata.com) is in the public domain. Debian has it in libmagics++-data.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.method import DATABASE, connect
from bench.places.data import QUERIES, ROWS_PER_INSERT, generate_points, load_points
from harness import Cluster, Connection
from harness.postgis import load_shapefile, postgis_version

NATURAL_EARTH = Path("/usr/share/magics/10m")
SHAPEFILES = {
    "lines": (
        "ne_10m_admin_0_boundary_lines_land",
        "ne_10m_admin_1_states_provinces_lines",
        "ne_10m_rivers_lake_centerlines",
    ),
    "polygons": ("ne_10m_land",),
}
# A continent is one polygon, which no index can help with. Users cut those up first.
MOST_VERTICES = 256
# A tile of a web map at zoom level 12 is so wide, which is near the side of workload S's box.
TILE_DEGREES = 360 / 2**12


@dataclass(frozen=True)
class Layer:
    """Its rows are in the table source.NAME, and those to insert in source.more_NAME."""

    name: str
    type: str


LAYERS = (
    Layer("geometry", "geometry"),
    Layer("geography", "geography"),
    Layer("lines", "geometry"),
    Layer("polygons", "geometry"),
)


@dataclass(frozen=True)
class Side:
    """An index, alone on its own copy of the layer."""

    name: str
    method: str
    always_flush: bool = False

    @property
    def table(self) -> str:
        return f"layer_{self.method}{'_flushing' * self.always_flush}"

    @property
    def index(self) -> str:
        return f"{self.table}_g"

    @property
    def create_index(self) -> str:
        return f"CREATE INDEX {self.index} ON {self.table} USING {self.method} (g)"


OURS = Side("fbrtree", "fbrtree")
FLUSHING = Side("fbrtree", "fbrtree", always_flush=True)
GIST = Side("GiST", "gist")
PEERS = (GIST, Side("SP-GiST", "spgist"))


def _load_places(connection: Connection, rows: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    points = generate_points(rows + rows // ROWS_PER_INSERT, random)
    points = points.clip((-180, -90), (180, 90))
    load_points(connection, "source.points", points, 0)
    load_points(connection, "source.centres", random.choice(points[:rows], QUERIES), 0)
    for kind in ("geometry", "geography"):
        select = f"SELECT ST_Point(p[0], p[1], 4326)::{kind}(Point, 4326) g, v FROM source.points"
        connection.execute(f"CREATE TABLE source.{kind} AS {select} WHERE v < {rows}")
        connection.execute(f"CREATE TABLE source.more_{kind} AS {select} WHERE v >= {rows}")
    connection.execute(f"""
        CREATE TABLE source.queries AS
        SELECT geometry, geometry::geography AS geography, ST_MakeEnvelope(
            x * side, y * side, (x + 1) * side, (y + 1) * side, 4326) AS tile
        FROM source.centres, ST_Point(p[0], p[1], 4326) geometry, float8({TILE_DEGREES}) side,
            floor(p[0] / side) x, floor(p[1] / side) y""")


def _load_shapes(cluster: Cluster, connection: Connection, name: str) -> None:
    for file in SHAPEFILES[name]:
        load_shapefile(cluster, DATABASE, NATURAL_EARTH / f"{file}.shp", f"source.{file}")
    shapes = " UNION ALL ".join(f"SELECT geom FROM source.{file}" for file in SHAPEFILES[name])
    connection.execute(f"""
        CREATE TABLE source.{name} AS
        SELECT g::geometry(Geometry, 4326), row_number() OVER ()::int AS v
        FROM ({shapes}) shapes, ST_Dump(geom) part,
            ST_Subdivide(ST_MakeValid(part.geom), {MOST_VERTICES}) g;
        CREATE TABLE source.more_{name} AS TABLE source.{name} ORDER BY hashint4(v)""")


def load(cluster: Cluster, rows: int, seed: int) -> str:
    """Returns the version of PostGIS."""
    version = postgis_version(cluster.installation)
    with connect(cluster) as connection:
        connection.execute("CREATE EXTENSION pmaccel_postgis CASCADE; CREATE SCHEMA source")
        _load_places(connection, rows, seed)
        for name in SHAPEFILES:
            _load_shapes(cluster, connection, name)
        connection.execute("VACUUM (FREEZE, ANALYZE) source.queries, source.polygons")
    return version


def drop_sources(cluster: Cluster) -> None:
    with connect(cluster) as connection:
        connection.execute("DROP SCHEMA source CASCADE; DROP EXTENSION postgis CASCADE")


class Tables:
    """Makes each side's table when it is first needed, and again after an insert has changed it."""

    def __init__(self, cluster: Cluster, layer: Layer) -> None:
        self.cluster = cluster
        self.layer = layer
        # The sides whose rows and index are as first made.
        self.fresh: set[Side] = set()

    def _execute(self, *statements: str) -> None:
        with connect(self.cluster) as connection:
            for statement in statements:
                connection.execute(statement)

    def count_rows(self) -> int:
        with connect(self.cluster) as connection:
            [(count,)] = connection.execute(f"SELECT count(*) FROM source.{self.layer.name}")
        return int(count)

    def without_index(self, side: Side) -> None:
        if side in self.fresh:
            self.fresh.remove(side)
            self._execute(f"DROP INDEX {side.index}")
        else:
            self._execute(
                f"DROP TABLE IF EXISTS {side.table}",
                f"CREATE TABLE {side.table} AS TABLE source.{self.layer.name}",
                f"VACUUM (FREEZE, ANALYZE) {side.table}",
            )

    def with_fresh_index(self, side: Side) -> None:
        if side not in self.fresh:
            self.without_index(side)
            self._execute(side.create_index)
            self.fresh.add(side)

    def drop(self) -> None:
        self._execute(*(f"DROP TABLE IF EXISTS {side.table}" for side in (*PEERS, OURS, FLUSHING)))
