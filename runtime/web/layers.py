"""A directed graph laid out in layers, with its edges led around the boxes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from fast_sugiyama import from_edges

WIDTH, HEIGHT = 204, 58
ACROSS, DOWN, MARGIN = WIDTH + 28, HEIGHT + 64, 24
LOOSE = 4  # Boxes with no edge, in a row.
MAX_BENT = 400  # Past so many edges, leading them around the boxes takes too long.
Point = tuple[float, float]
Edge = tuple[str, str]


@dataclass
class Layout:
    boxes: dict[str, Point]  # The middle of each one's top.
    lines: dict[tuple[str, str], str]
    width: float
    height: float


def _parts(edges: Sequence[Edge]) -> list[list[Edge]]:
    """The edges of each connected part."""
    leader: dict[str, str] = {}

    def find(name: str) -> str:
        while leader.setdefault(name, name) != name:
            name = leader[name]
        return name

    for source, target in edges:
        leader[find(source)] = find(target)
    parts = defaultdict[str, list[Edge]](list)
    for edge in edges:
        parts[find(edge[0])].append(edge)
    return list(parts.values())


def _place(edges: list[Edge], left: float) -> Layout:
    """One part at a time, since the library gives its bends the numbers of other parts' boxes."""
    names = list(dict.fromkeys(name for edge in edges for name in edge))
    number, bent = {name: n for n, name in enumerate(names)}, len(edges) <= MAX_BENT
    ((positions, _, _, links),) = from_edges(
        [(number[source], number[target]) for source, target in edges],
        vertex_spacing=ACROSS,
        dummy_vertices=bent,
        transpose=False,
        ranking_type="up",  # The default can loop for ever on cycles, and holds the GIL meanwhile.
    )
    west, top = min(x for _, (x, _) in positions), max(y for _, (_, y) in positions)
    at = {int(n): (left + x - west, MARGIN + (top - y) / ACROSS * DOWN) for n, (x, y) in positions}
    steps = [(int(a), int(b)) for a, b in links or ((number[a], number[b]) for a, b in edges)]
    onward, lines = dict(steps), dict[Edge, str]()
    for route in ([source, step] for source, step in steps if source < len(names)):
        while route[-1] >= len(names):  # A bend, and no box.
            route.append(onward[route[-1]])
        lines[names[route[0]], names[route[-1]]] = _line([at[n] for n in route])
    east, south = max(x for x, _ in at.values()), max(y for _, y in at.values())
    return Layout({name: at[n] for n, name in enumerate(names)}, lines, east, south)


def lay_out(names: Sequence[str], edges: Sequence[Edge]) -> Layout:
    boxes, lines = dict[str, Point](), dict[Edge, str]()
    left, low = MARGIN + WIDTH / 2, float(MARGIN)
    for linked in _parts(edges):
        part = _place(linked, left)
        boxes, lines = boxes | part.boxes, lines | part.lines
        left, low = part.width + ACROSS, max(low, part.height + DOWN)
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
