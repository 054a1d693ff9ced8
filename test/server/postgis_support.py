"""Databases that have PostGIS, and random values of its types."""

import math
import struct

import pytest
from servers import offers_extension
from subjects import scalar

from harness.plans import require_index
from harness.postgis import NO_POSTGIS

POINT, LINE, POLYGON, MULTIPOINT, MULTILINE, MULTIPOLYGON, COLLECTION = range(1, 8)
ARCS, COMPOUND, CURVED_POLYGON, MULTICURVE, MULTISURFACE = range(8, 13)
POLYHEDRON, TIN, TRIANGLE = range(15, 18)
Z_FLAG, M_FLAG = 0x80000000, 0x40000000
WILD = (math.nan, math.inf, -math.inf, 1e35, -1e300)
TINY = (0.0, -0.0, 1e-42, -1e-200, 5e-324)
# With Z and M, enough for a value to be compressed or stored out of line.
MANY_VERTICES = 66


def require_postgis(db):
    if not offers_extension(db, "postgis"):
        pytest.skip(NO_POSTGIS)


def create_postgis(db):
    require_postgis(db)
    db.execute("SET client_min_messages = warning; CREATE EXTENSION pmaccel_postgis CASCADE")


def search_places(db):
    """Makes a small table with an fbrtree, and finds rows by it."""
    db.execute("""CREATE TABLE places AS SELECT ST_Point(n, n) AS k FROM generate_series(1, 9) n;
        CREATE INDEX places_k ON places USING fbrtree (k); SET enable_seqscan = off""")
    query = "SELECT count(*) FROM places WHERE ST_DWithin(k, ST_Point(5, 5), 2)"
    require_index(db, query, "places_k")
    assert scalar(db, query) == 3


class Geometries:
    """SQL for values that often touch, equal or contain each other. They are written as WKB."""

    type = "geometry"
    kinds = "point point point line segment polygon rectangle holed bowtie multi collection"
    rare_kinds = """empty wild large stray_hole arcs curved curves triangle mesh dot without_box
        with_box"""
    distances = (0, 0, 0.3, 1, 2, 5, 1e-9, 1e39)

    def __init__(self, chance):
        self.chance = chance
        self.flags = 0
        self.centre = (0, 0)

    def value(self, kind=None):
        kind = kind or self.chance.choice(
            (self.kinds if self.chance.random() < 0.6 else self.rare_kinds).split()
        )
        self.flags = self.chance.choice([0] * 5 + [Z_FLAG, Z_FLAG, M_FLAG, Z_FLAG | M_FLAG])
        self.centre = self.place()
        made = getattr(self, kind)()
        return f"({made if isinstance(made, str) else self.sql(made)})::{self.type}"

    def sql(self, wkb):
        return f"'{wkb.hex()}'::geometry"

    def place(self):
        return self.chance.randint(-5, 5), self.chance.randint(-5, 5)

    def ordinate(self, centre):
        whole = centre + self.chance.randint(-2, 2)
        share = self.chance.random()
        if share < 0.6:
            return whole
        if share < 0.7:  # beside a float, so that rounding to a box decides
            return whole * (1 + self.chance.choice([-1e-7, -1e-15, 1e-15, 1e-7]))
        return whole + self.chance.random() if share < 0.97 else self.tiny(centre)

    def tiny(self, centre):
        return self.chance.choice(TINY)

    def vertex(self):
        return tuple(map(self.ordinate, self.centre))

    def vertices(self, count):
        return [self.vertex() for _ in range(count)]

    def pack(self, vertices):
        """Z and M follow from X, so that rings close and polygons are flat."""
        extra = self.flags.bit_count()
        return b"".join(
            struct.pack(f"<{2 + extra}d", x, y, *[x / 4 if math.isfinite(x) else 0] * extra)
            for x, y in vertices
        )

    def head(self, kind):
        return struct.pack("<BI", 1, kind | self.flags)

    def counted(self, kind, parts):
        return self.head(kind) + struct.pack("<I", len(parts)) + b"".join(parts)

    def chain(self, kind, vertices):
        return self.counted(kind, [self.pack([vertex]) for vertex in vertices])

    def rings(self, *rings, kind=POLYGON):
        closed = [[*ring, ring[0]] for ring in rings]
        return self.counted(kind, [struct.pack("<I", len(r)) + self.pack(r) for r in closed])

    def square(self, half, shift=0):
        x, y = self.centre
        corners = [(-half, -half), (half, -half), (half, half), (-half, half)]
        return [self.settle(x + dx + shift, y + dy) for dx, dy in corners]

    def settle(self, x, y):
        return x, y

    def point(self):
        return self.head(POINT) + self.pack(self.vertices(1))

    def segment(self):
        return self.chain(LINE, self.vertices(2))

    def line(self):
        return self.chain(LINE, self.vertices(self.chance.randint(3, 5)))

    def dot(self):
        return self.chain(LINE, self.vertices(1) * 3)

    def polygon(self):
        return self.rings(self.vertices(3))

    def rectangle(self):
        return self.rings(self.square(self.chance.choice([1, 2, 4])))

    def holed(self):
        return self.rings(self.square(3), self.square(1))

    def bowtie(self):
        a, b, c, d = self.square(2)
        return self.rings([a, c, b, d])

    def stray_hole(self):
        return self.rings(self.square(1), self.square(1, shift=4))

    def triangle(self):
        return self.rings(self.vertices(3), kind=TRIANGLE)

    def mesh(self):
        kind, face = self.chance.choice([(TIN, self.triangle), (POLYHEDRON, self.polygon)])
        return self.counted(kind, [face(), face()])

    def large(self):
        x, y = self.centre
        self.flags = Z_FLAG | M_FLAG
        turns = (2 * math.pi * i / MANY_VERTICES for i in range(MANY_VERTICES))
        return self.rings([self.settle(x + math.cos(t), y + math.sin(t)) for t in turns])

    def multi(self):
        kind, part = self.chance.choice(
            [(MULTIPOINT, self.point), (MULTILINE, self.segment), (MULTIPOLYGON, self.polygon)]
        )
        return self.counted(kind, [part() for _ in range(self.chance.randint(1, 3))])

    def collection(self):
        """No part is empty: PostGIS crashes on some such pairs, with or without an index."""
        parts = [self.point, self.line, self.rectangle, self.multi]
        return self.counted(COLLECTION, [part() for part in self.chance.sample(parts, 2)])

    def empty(self):
        kind = self.chance.choice([POINT, LINE, POLYGON, MULTIPOINT, COLLECTION])
        if kind == POINT:
            return self.head(POINT) + struct.pack("<d", math.nan) * (2 + self.flags.bit_count())
        return self.counted(kind, [])

    def wild(self):
        """A point or a line with one coordinate that is not finite, or that no float can hold."""
        vertices = self.vertices(self.chance.choice([1, 2, 4, 5]))
        position = self.chance.randrange(len(vertices))
        (x, y), wild = vertices[position], self.chance.choice(WILD)
        vertices[position] = self.chance.choice([(wild, y), (x, wild), (wild, wild)])
        if len(vertices) > 1:
            return self.chain(LINE, vertices)
        return "ST_MakePoint('{}'::float8, '{}'::float8)".format(*vertices[0])

    def arcs(self):
        x, y = self.centre
        bulge = self.chance.choice([-1.5, -1, 0, 0.3, 1])
        return self.chain(ARCS, [(x - 1, y), (x, y + bulge), (x + 1, y)])

    def disc(self):
        x, y = self.centre
        circle = self.chain(ARCS, [(x - 2, y), (x + 2, y), (x - 2, y)])
        return self.counted(CURVED_POLYGON, [circle])

    def curved(self):
        x, y = self.centre
        if self.chance.random() < 0.5:
            return self.disc()
        return self.counted(COMPOUND, [self.arcs(), self.chain(LINE, [(x + 1, y), (x + 3, y)])])

    def curves(self):
        if self.chance.random() < 0.5:
            return self.counted(MULTICURVE, [self.line(), self.arcs()])
        return self.counted(MULTISURFACE, [self.polygon(), self.disc()])

    def without_box(self):
        return f"postgis_dropbbox({self.sql(self.chance.choice([self.holed, self.arcs])())})"

    def with_box(self):
        return f"postgis_addbbox({self.sql(self.chance.choice([self.point, self.segment])())})"


class Geographies(Geometries):
    """The same around the poles, the date line, the origin and one ordinary place."""

    type = "geography"
    rare_kinds = "empty wild large stray_hole dot cap long_segment expanded"
    distances = (0, 0, 1e-4, 30_000, 111_000, 250_000, 3e6, 2.1e7, -1)

    def place(self):
        x, y = self.chance.choice([(0, 0), (180, 0), (-180, 88), (30, -88), (11, 48)])
        return x + self.chance.randint(-1, 1), y + self.chance.randint(-1, 1)

    def tiny(self, centre):
        return centre + self.chance.choice(TINY)

    def settle(self, x, y):
        return (x if abs(x) <= 180 else x - math.copysign(360, x)), max(-90, min(90, y))

    def vertex(self):
        return self.settle(*super().vertex())

    def cap(self):
        latitude = self.chance.choice([-87, 60, 88.5])
        return self.rings([(longitude, latitude) for longitude in (-170, -80, 10, 100)])

    def long_segment(self):
        x, y = self.vertex()
        return self.chain(LINE, [(x, y), self.settle(x + self.chance.choice([90, 170]), y / 2 + 9)])

    def expanded(self):
        return f"_ST_Expand({self.sql(self.point())}::geography, 200000)"
