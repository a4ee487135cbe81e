"""A dot plot of CPU time, as SVG: a row for each workload, on a logarithmic scale."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 800, 350, 770, 66, 28
# Colour-blind readers can tell these apart, and the shapes differ too.
MARKS = (("#0072b2", "M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0"), ("#d55e00", "M-5-5h10v10h-10z"),
         ("#009e73", "M0-6l6 11h-12z"), ("#555", "M-1-9h2v18h-2z"),
         ("#cc79a7", "M0-7l7 7-7 7-7-7z"))


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="#ddd"/>'


def mark(index: int, x: float, y: float) -> str:
    colour, shape = MARKS[index % len(MARKS)]
    return f'<path transform="translate({x:.0f} {y:.0f})" d="{shape}" fill="{colour}"/>'


def draw(names: list[str], rows: dict[str, dict[str, float]]) -> str:
    """`rows` gives, for each workload's title, the nanoseconds of some of the named brokers."""
    powers = [math.log10(ns) for row in rows.values() for ns in row.values()] or [0]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    bottom = TOP + ROW * len(rows)

    def x_of(ns: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(ns) - low) / (high - low)

    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 32}" '
             'font-family="sans-serif" font-size="12" fill="#222">',
             '<rect width="100%" height="100%" fill="#fff"/>',
             text(16, 24, "Broker CPU for each delivered message (logarithmic; less is better)",
                  'font-size="14" font-weight="bold"')]
    for index, name in enumerate(names):
        x = LEFT + (RIGHT - LEFT) * index / len(names)
        parts += [mark(index, x + 6, TOP - 18), text(x + 18, TOP - 14, name)]
    for ns in (10 ** power for power in range(low, high + 1)):
        label = f"{ns} ns" if ns < 1000 else f"{ns // 1000:,} µs"
        parts += [line(x_of(ns), TOP, x_of(ns), bottom),
                  text(x_of(ns), bottom + 18, label, 'text-anchor="middle"')]
    for number, (title, row) in enumerate(rows.items()):
        y = TOP + ROW * (number + 0.5)
        parts += [text(LEFT - 12, y + 4, title, 'text-anchor="end"'), line(LEFT, y, RIGHT, y)]
        parts += [mark(names.index(name), x_of(row[name]), y) for name in reversed(row)]
    return "\n".join([*parts, "</svg>\n"])
