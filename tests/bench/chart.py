"""Draws the benchmark's table, read from standard input, as an SVG on standard output."""

import sys
from html import escape

LABEL_WIDTH, PLOT_WIDTH, RATIO_WIDTH, ROW_HEIGHT, TOP = 150, 520, 80, 17, 72
OURS, FLOOR, INK, GRID = "#2a78d6", "#dfe3e8", "#24292f", "#8c959f"

# A colour and a shape for each peer, so that either tells them apart.
PEER_MARKS = [
    ("#d9480f", "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"),
    ("#f2b705", "m0-5l5 5l-5 5l-5-5z"),
    ("#24292f", "m0-4.5l4.5 8h-9z"),
]


def text(x, y, words, anchor="start", weight="normal"):
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(x, middle, width, colour):
    return f'<rect x="{x}" y="{middle - 6:.0f}" width="{width:.0f}" height="12" fill="{colour}"/>'


def mark(x, y, peer):
    colour, outline = PEER_MARKS[peer % len(PEER_MARKS)]
    return f'<path d="M{x:.0f} {y:.0f}{outline}" fill="{colour}" stroke="#fff"/>'


def draw(machine, heading, *lines):
    peers = heading.split()[5:-1]
    rows = [line.split() for line in lines[:-1]]
    floors = [float(row[2]) / float(row[3].rstrip("%")) * 100 for row in rows]
    rates = [float(cell) for row in rows for cell in [row[2], *row[4:-1]] if cell != "-"]
    highest = max(floors + rates)
    step = next(n * 10**e for e in range(6) for n in (1, 2, 5) if highest / (n * 10**e) <= 8)
    scale = PLOT_WIDTH / highest
    width, bottom = LABEL_WIDTH + PLOT_WIDTH + RATIO_WIDTH, TOP + ROW_HEIGHT * len(rows)

    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 46}"'
        f' font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    yield '<rect width="100%" height="100%" fill="#fff"/>'
    yield text(10, 20, "GB/s read and written; longer is quicker", weight="bold")
    yield text(10, 37, machine.strip())
    for x, colour, name in (LABEL_WIDTH, OURS, "gpureduce"), (250, FLOOR, "memory floor"):
        yield bar(x, 56, 14, colour) + text(x + 19, 60, name)
    for peer, name in enumerate(peers):
        yield mark(380 + 85 * peer, 56, peer) + text(390 + 85 * peer, 60, name)

    for number, (row, floor) in enumerate(zip(rows, floors, strict=True)):
        y = TOP + ROW_HEIGHT * (number + 0.5)
        yield text(LABEL_WIDTH - 8, y + 4, row[0], "end")
        yield bar(LABEL_WIDTH, y, floor * scale, FLOOR)
        yield bar(LABEL_WIDTH, y, float(row[2]) * scale, OURS)
        for peer, cell in enumerate(row[4:-1]):
            if cell != "-":
                yield mark(LABEL_WIDTH + float(cell) * scale, y, peer)
        if peers:
            yield text(width - 10, y + 4, row[-1], "end")

    for rate in range(0, int(highest) + 1, step):
        x = LABEL_WIDTH + rate * scale
        yield f'<path d="M{x:.0f} {bottom}v4" stroke="{GRID}"/>'
        yield text(x, bottom + 17, str(rate), "middle")
    if peers:
        mean = lines[-1].split()[-1]
        yield text(width - 10, 60, "vs. best peer", "end")
        yield text(width - 10, bottom + 36, f"geometric mean {mean}", "end", "bold")
    yield "</svg>"


if __name__ == "__main__":
    print("\n".join(draw(*sys.stdin)))
