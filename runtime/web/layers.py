"""A directed graph laid out in layers, with its edges led around the boxes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from fast_sugiyama import from_edges

WIDTH, HEIGHT = 204, 58
ACROSS, DOWN, MARGIN = WIDTH + 28, HEIGHT + 64, 24
LOOSE = 4  # Boxes with no edge, in a row.
Point = tuple[float, float]


@dataclass
class Layout:
    boxes: dict[str, Point]  # The middle of each one's top.
    lines: dict[tuple[str, str], str]
    width: float
    height: float


def lay_out(names: Sequence[str], edges: Sequence[tuple[str, str]]) -> Layout:
    number = {name: n for n, name in enumerate(names)}
    pairs = [(number[source], number[target]) for source, target in edges]
    boxes: dict[str, Point] = {}
    lines: dict[tuple[str, str], str] = {}
    left, low = MARGIN + WIDTH / 2, float(MARGIN)
    parts = from_edges(pairs, vertex_spacing=ACROSS, dummy_vertices=True, transpose=False)
    for positions, _, _, links in parts:
        west, top = min(x for _, (x, _) in positions), max(y for _, (_, y) in positions)
        at = {
            int(n): (left + x - west, MARGIN + (top - y) / ACROSS * DOWN) for n, (x, y) in positions
        }
        boxes |= {names[n]: point for n, point in at.items() if n < len(names)}
        onward = defaultdict[int, list[int]](list)
        for source, target in links or ():
            onward[int(source)].append(int(target))
        for source in (n for n in at if n < len(names)):
            for route in ([source, step] for step in onward[source]):
                while route[-1] >= len(names):  # A bend, and no box.
                    route += onward[route[-1]]
                lines[names[source], names[route[-1]]] = _line([at[n] for n in route])
        left = max(x for x, _ in at.values()) + ACROSS
        low = max(low, *(y + DOWN for _, y in at.values()))
    for n, name in enumerate([name for name in names if name not in boxes]):
        boxes[name] = MARGIN + WIDTH / 2 + n % LOOSE * ACROSS, low + n // LOOSE * (HEIGHT + 24)
    width = max((x for x, _ in boxes.values()), default=0) + WIDTH / 2 + MARGIN
    height = max((y for _, y in boxes.values()), default=0) + HEIGHT + MARGIN
    return Layout(boxes, lines, max(width, left - ACROSS + MARGIN), height)


def _line(route: list[Point]) -> str:
    """One that points up is set aside, so that it does not hide its opposite."""
    up = route[-1][1] < route[0][1]
    aside, leaves, arrives = (24, 0, HEIGHT) if up else (0, HEIGHT, 0)
    path = f"M{route[0][0] + aside},{route[0][1] + leaves}"
    for (x, y), (next_x, next_y) in pairwise((x + aside, y) for x, y in route):
        middle = (y + next_y + HEIGHT) / 2
        path += f" V{y + leaves} C{x},{middle} {next_x},{middle} {next_x},{next_y + arrives}"
    return path
