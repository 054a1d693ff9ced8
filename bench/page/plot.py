"""A plot of ratios of speed beside their targets, as SVG. The same figures give the same bytes."""

import math
from collections.abc import Sequence
from html import escape

from bench.page.section import Figure

FONT_SIZE = 12
# Enough for the widest of the usual sans-serif fonts.
CHARACTER_WIDTH = 6.7
ROW_HEIGHT = 20
AXIS_WIDTH = 400
MARGIN = 12
VALUE_WIDTH = 48
TOP = 50
INK, GRID, MET, MISSED = "#222", "#ddd", "#2b6cb0", "#c2410c"
TITLE = "Times as fast. Bar: median. Line: range. Diamond: target."
MOST_TICKS = 9


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers, from the last at or below the one to the first at or above the other."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 2, 5), (1, 3), (1,)):
        ticks = [step * 10.0**power for power in powers for step in steps]
        first, last = max(t for t in ticks if t <= low), min(t for t in ticks if t >= high)
        ticks = [tick for tick in ticks if first <= tick <= last]
        if len(ticks) <= MOST_TICKS:
            break
    return ticks


def _text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _line(x: float, y: float, step: str, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {y:.0f}{step}" stroke="{colour}" stroke-width="{width}"/>'


def plot(figures: Sequence[Figure]) -> str:
    """Each figure needs a ratio and a target. Bars grow from 1, on a logarithmic axis."""
    names = [f"{f.name}: {f.row.ours} / {f.row.peer.partition(' (')[0]}" for f in figures]
    values = [value for f in figures for value in (*f.row.ratio_range, f.target or 1)]
    ticks = _ticks(min(1, *values), max(2, *values))
    left = 2 * MARGIN + CHARACTER_WIDTH * max(map(len, names))
    width = left + AXIS_WIDTH + VALUE_WIDTH + MARGIN
    bottom = TOP + ROW_HEIGHT * len(figures)

    def x(ratio: float) -> float:
        return left + AXIS_WIDTH * math.log(ratio / ticks[0]) / math.log(ticks[-1] / ticks[0])

    shapes = [_text(left + AXIS_WIDTH / 2, MARGIN + FONT_SIZE / 2, TITLE, "middle")]
    for tick in ticks:
        shapes.append(_line(x(tick), TOP, f"V{bottom}", INK if tick == 1 else GRID))
        shapes.append(_text(x(tick), TOP - FONT_SIZE / 2, f"{tick:g}", "middle"))
    for number, (name, figure) in enumerate(zip(names, figures, strict=True)):
        y = TOP + ROW_HEIGHT * (number + 0.5)
        ratio, (low, high) = figure.row.ratio or 1, figure.row.ratio_range
        diamond = f"M{x(figure.target or 1):.1f} {y:.0f}m0-5l5 5-5 5-5-5z"
        shapes += [
            _text(left - MARGIN, y + FONT_SIZE / 3, name, "end"),
            _line(x(1), y, f"H{x(ratio):.1f}", MISSED if figure.is_missed else MET, FONT_SIZE),
            _line(x(low), y, f"H{x(high):.1f}", INK),
            f'<path d="{diamond}" fill="#fff" stroke="{INK}"/>',
            _text(width - MARGIN, y + FONT_SIZE / 3, figure.row.ratio_text().split()[0], "end"),
        ]
    size = f'width="{width:.0f}" height="{bottom + MARGIN}"'
    style = f'font-family="sans-serif" font-size="{FONT_SIZE}" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])
