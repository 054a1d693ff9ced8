"""Random geometric values that crowd the edges of the operators' tolerance."""

import math
from dataclasses import dataclass

from subjects import choose_scans, one_snapshot

from harness.plans import plan_text, require_index

EPSILON = 1e-6
NUDGES = [0, 0, 0, 0, EPSILON / 2, EPSILON * 0.9999, EPSILON, EPSILON * 1.0001, EPSILON * 2]
WILD = [math.inf, -math.inf, math.nan, -0.0, 1e17, -1e17]
WILD_SHARE = 0.01
GRID = 12
# As (origin, step of the grid): at 1e10 one rounding error is larger than the tolerance.
FRAMES = [(0, 1), (0, 1), (0, 3e-6), (5e6, 0.1), (1e10, 1), (0, 1e12)]

AREA_OPERATORS = ("<<", "&<", "&&", "&>", ">>", "~=", "@>", "<@", "&<|", "<<|", "|>>", "|&>")
POINT_OPERATORS = ("<<", ">>", "~=", "<<|", "|>>", "<^", ">^")


class Values:
    """Each method gives SQL for a value of the type that it is named for."""

    def __init__(self, chance, wild_share=WILD_SHARE):
        self.chance = chance
        self.wild_share = wild_share
        self.origin, self.step = chance.choice(FRAMES)

    def blur(self, number):
        chance = self.chance
        if chance.random() < self.wild_share:
            return chance.choice(WILD)
        number += chance.choice(NUDGES) * chance.choice([-1, 1])
        if number != 0 and chance.random() < 0.2:
            number = math.nextafter(number, chance.choice([-math.inf, math.inf]))
        return number

    def place(self):
        steps = self.chance.randint(-GRID, GRID)
        return self.origin + self.step * (steps + self.chance.choice([0, 0, self.chance.random()]))

    def length(self):
        return self.step * self.chance.choice([0, 1, 1, 2, 3, GRID])

    def corners(self, count, dimensions=2):
        start = [self.place() for _ in range(dimensions)]
        return ",".join(
            "(" + ",".join(repr(self.blur(x + self.length())) for x in start) + ")"
            for _ in range(count)
        )

    def point(self):
        return f"'{self.corners(1)}'::point"

    def box(self):
        box = f"'{self.corners(2)}'::box"
        # Where two boxes only nearly touch, what they share has its low above its high.
        return (
            box if self.chance.random() < 0.8 else f"coalesce({box} # '{self.corners(2)}', {box})"
        )

    def polygon(self):
        return f"'({self.corners(self.chance.choice([1, 2, 3, 3, 4, 6]))})'::polygon"

    def circle(self):
        return f"circle({self.point()}, '{self.blur(self.length())!r}')"

    def cube(self):
        dimensions = self.chance.choice([1, 2, 2, 3, 3, 3, 8, 11])
        return f"'{self.corners(self.chance.choice([1, 2]), dimensions)}'::cube"

    def integer(self):
        return f"{self.chance.choice([-1, 1]) * self.chance.choice([1, 2, 3, 4, 6, 15, 18, 40])}"


@dataclass(frozen=True)
class Kind:
    """An indexed type, with its operators and the type of each one's operand."""

    type: str
    conditions: dict[str, tuple[str, ...]]
    orders: dict[str, tuple[str, ...]]
    operator_class: str = ""
    is_returned: bool = False


BY_DISTANCE = {"point": ("<->",)}
CUBE_CONDITIONS = {"cube": ("&&", "=", "@>", "<@")}
CUBE_ORDERS = {"cube": ("<->", "<#>", "<=>"), "integer": ("~>",)}
KINDS = {
    "point": Kind(
        "point",
        {"point": POINT_OPERATORS, "box": ("<@",), "polygon": ("<@",), "circle": ("<@",)},
        BY_DISTANCE,
        is_returned=True,
    ),
    "box": Kind("box", {"box": AREA_OPERATORS}, BY_DISTANCE, is_returned=True),
    "polygon": Kind("polygon", {"polygon": AREA_OPERATORS}, BY_DISTANCE),
    "circle": Kind("circle", {"circle": AREA_OPERATORS}, BY_DISTANCE),
    "cube": Kind("cube", CUBE_CONDITIONS, CUBE_ORDERS),
    "cube-2": Kind("cube", CUBE_CONDITIONS, CUBE_ORDERS, "cube_ops (dimensions = 2)"),
}

SCAN_SETTINGS = {
    "Index Scan": "SET LOCAL enable_bitmapscan = off; SET LOCAL enable_indexonlyscan = off",
    "Bitmap Index Scan": "SET LOCAL enable_indexscan = off",
    "Index Only Scan": "SET LOCAL enable_bitmapscan = off",
}


def scanned(db, query):
    with one_snapshot(db):
        choose_scans(db, indexed=False)
        assert "Index" not in plan_text(db, query)
        return db.execute(query).fetchall()


def searched(db, query, node_type="Index Scan", index="t_k"):
    with one_snapshot(db):
        choose_scans(db, indexed=True)
        db.execute(SCAN_SETTINGS[node_type])
        require_index(db, query, index, node_type)
        return db.execute(query).fetchall()


def assert_as_scanned(db, query, *node_types):
    """Returns the rows, which must come in an order that the query fixes."""
    expected = scanned(db, query)
    for node_type in node_types or ["Index Scan"]:
        assert searched(db, query, node_type) == expected, f"{node_type} of {query}"
    return expected
