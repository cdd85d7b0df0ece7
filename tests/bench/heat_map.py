"""Draws the grid's speed-ups as an SVG: each operator by type, and by the shape of its rows."""

import bisect
import statistics

from chart import INK, text
from grid_cases import LENGTHS, TYPES

LABEL_WIDTH, CELL_WIDTH, CELL_HEIGHT, GAP, TOP = 150, 34, 17, 14, 92

# Each colour is for speed-ups below its step, and the last for all the rest.
STEPS = 0.6, 0.9, 1.2, 2, 4
COLOURS = "#e8825a", "#f8cdb5", "#eef0f2", "#cfe2f7", "#9cc3ee", "#69a4e4"


def columns():
    """Each has its place, its label, and a test for the cases that belong in it."""
    groups = [
        ("type", [(name, lambda case, name=name: case.dtype == name) for name in TYPES]),
        *(
            (f"{axis} axis, length", [by_shape(about, axis == "inner") for about in LENGTHS])
            for axis in ("inner", "outer")
        ),
        ("", [("all", lambda case: True)]),
    ]
    x = LABEL_WIDTH
    for heading, members in groups:
        for number, (label, has) in enumerate(members):
            yield x, heading if number == 0 else "", label, has
            x += CELL_WIDTH
        x += GAP


def by_shape(about, is_inner):
    label = "1M" if about == 10**6 else str(about)
    return label, lambda case: (case.about, case.is_inner) == (about, is_inner)


def box(x, y, colour):
    size = f'width="{CELL_WIDTH - 1}" height="{CELL_HEIGHT - 1}"'
    return f'<rect x="{x}" y="{y}" {size} fill="{colour}"/>'


def cell(x, y, ratios):
    mean = statistics.geometric_mean(ratios)
    label = f"{mean:.1f}" if mean < 9.95 else f"{mean:.0f}"
    colour = COLOURS[bisect.bisect(STEPS, mean)]
    return box(x, y, colour) + text(x + CELL_WIDTH / 2, y + 12, label, "middle")


def draw(ratios):
    """`ratios` has the speed-up of each case."""
    lines = {}
    for case in sorted(ratios, key=lambda case: (case.op, case.omits)):
        lines.setdefault(case.op + ", nan omit" * case.omits, []).append(case)
    lines["all operators"] = list(ratios)
    places = list(columns())
    width, height = places[-1][0] + CELL_WIDTH + 10, TOP + CELL_HEIGHT * len(lines) + 10

    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' font-family="sans-serif" font-size="11" fill="{INK}">'
    )
    yield '<rect width="100%" height="100%" fill="#fff"/>'
    yield text(10, 20, f"Speed-up over the better peer, in {len(ratios)} cases", weight="bold")
    yield text(10, 37, "A cell is the geometric mean of its cases, and is blank if none was drawn.")
    labels = *(f"< {step}" for step in STEPS), "more"
    for number, (label, colour) in enumerate(zip(labels, COLOURS, strict=True)):
        x = width - 10 - CELL_WIDTH * (len(COLOURS) - number)
        yield box(x, 24, colour) + text(x + CELL_WIDTH / 2, 36, label, "middle")
    for x, heading, label, _ in places:
        yield text(x, TOP - 24, heading, weight="bold")
        yield text(x + CELL_WIDTH / 2, TOP - 6, label, "middle")
    for number, (name, members) in enumerate(lines.items()):
        y = TOP + CELL_HEIGHT * number
        yield text(LABEL_WIDTH - 8, y + 12, name, "end")
        for x, _, _, has in places:
            if found := [ratios[case] for case in members if has(case)]:
                yield cell(x, y, found)
    yield "</svg>"
