"""Draws Headrace's ratio to the cheapest peer on each row of CPU time or memory, as SVG.

The chart has a background of its own, since an image cannot know the colour of the page around it.
"""

import math
from collections.abc import Sequence
from html import escape

from results import Comparison, Row
from workloads import Figure

WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT, BAR_HEIGHT, BOTTOM = 980, 470, 790, 68, 26, 14, 36
INK, FAINT_INK, GRID, MET, MISSED = "#1f2328", "#59636e", "#d1d9e0", "#2b7bba", "#d9730d"
TICK = 0.25
COUNTS = (Figure.UPSTREAM_CONNECTIONS, Figure.MISS_RATIO)


def text(x: float, y: float, words: str, anchor: str = "start", style: str = f'fill="{INK}"') -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def bar(row: Row, comparison: Comparison, target: float | None, middle: int, scale: float) -> list[str]:
    verdict, colour = (", missed", MISSED) if target and not row.met else ("", MET)
    marks = [upright(LEFT + target * scale, middle - 10, middle + 10, INK, 2)] if target else []
    return [text(LEFT - 10, middle + 4, row.workload.title, "end"),
            f'<rect x="{LEFT}" y="{middle - BAR_HEIGHT // 2}" width="{max(comparison.ratio, 0) * scale:.1f}"'
            f' height="{BAR_HEIGHT}" fill="{colour}"/>',
            *marks,
            text(RIGHT + 14, middle + 4, f"{comparison.ratio:.2f} of {comparison.rival.name}{verdict}")]


def svg(rows: Sequence[Row]) -> str:
    bars = [(row, row.against_peers, row.target_as_ratio) for row in rows
            if row.against_peers and row.workload.figure not in COUNTS]
    ticks = math.ceil(max([1.0, *(max(one.ratio, target or 0) for _, one, target in bars)]) / TICK)
    scale, bottom = (RIGHT - LEFT) / (ticks * TICK), TOP + ROW_HEIGHT * len(bars)
    title, height, faint = "Headrace's cost against the cheapest peer", bottom + BOTTOM, f'fill="{FAINT_INK}"'
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img"'
             f' viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" font-size="13">',
             f"<title>{title}</title>",
             f'<rect x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="6" fill="#fff"'
             f' stroke="{GRID}"/>',
             text(20, 30, title, style=f'fill="{INK}" font-size="16" font-weight="bold"'),
             text(20, 50, "CPU time per request, or memory. Shorter is better: the peer is at 1.00, and the"
                          " black mark is the target.", style=faint)]
    for value in (TICK * number for number in range(ticks + 1)):
        parts += [upright(LEFT + value * scale, TOP, bottom, FAINT_INK if value == 1 else GRID),
                  text(LEFT + value * scale, bottom + 18, f"{value:.2f}", "middle", faint)]
    for number, (row, comparison, target) in enumerate(bars):
        parts += bar(row, comparison, target, TOP + ROW_HEIGHT * number + ROW_HEIGHT // 2, scale)
    return "\n".join([*parts, "</svg>", ""])
