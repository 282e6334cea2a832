"""A directed graph laid out in layers, with its edges led around the boxes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fast_sugiyama import from_edges

WIDTH = 204  # Of a box.
HEIGHT = 58
MARGIN = 24
COLUMN_STEP = WIDTH + 28
LAYER_STEP = HEIGHT + 64
LOOSE_IN_A_ROW = 4  # Boxes with no edge.
MAX_BENT = 400  # Past so many edges, leading them around the boxes takes too long.
Point = tuple[float, float]
Edge = tuple[str, str]


@dataclass
class Layout:
    boxes: dict[str, Point]  # The middle of each one's top.
    lines: dict[Edge, str]  # SVG paths.
    width: float
    height: float


def _connected_parts(edges: Sequence[Edge]) -> list[list[Edge]]:
    """Group the edges by the connected part of the graph that they are in."""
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


def _lay_out_part(edges: list[Edge], left: float) -> Layout:
    """Lay out one connected part, from `left`. Its width and height reach its furthest point.

    The library takes one at a time, since it gives its bends the numbers of other parts' boxes.
    """
    names = list(dict.fromkeys(name for edge in edges for name in edge))
    numbers = {name: n for n, name in enumerate(names)}
    numbered_edges = [(numbers[source], numbers[target]) for source, target in edges]
    ((positions, _, _, links),) = from_edges(
        numbered_edges,
        vertex_spacing=COLUMN_STEP,
        dummy_vertices=len(edges) <= MAX_BENT,
        transpose=False,
        ranking_type="up",  # The default can loop for ever on cycles, and holds the GIL meanwhile.
    )
    west = min(x for _, (x, _) in positions)
    top = max(y for _, (_, y) in positions)
    points = {
        int(n): (left + x - west, MARGIN + (top - y) / COLUMN_STEP * LAYER_STEP)
        for n, (x, y) in positions
    }
    steps = [(int(source), int(target)) for source, target in links or numbered_edges]
    return Layout(
        boxes={name: points[n] for n, name in enumerate(names)},
        lines={
            (names[route[0]], names[route[-1]]): _svg_path([points[n] for n in route])
            for route in _routes(steps, boxes=len(names))
        },
        width=max(x for x, _ in points.values()),
        height=max(y for _, y in points.values()),
    )


def _routes(steps: list[tuple[int, int]], boxes: int) -> Iterator[list[int]]:
    """Join the steps into a route for each edge. The numbers from `boxes` up are bends."""
    onward = dict(steps)
    for source, target in steps:
        if source < boxes:
            route = [source, target]
            while route[-1] >= boxes:
                route.append(onward[route[-1]])
            yield route


def lay_out(names: Sequence[str], edges: Sequence[Edge]) -> Layout:
    """Put the connected parts side by side, and the boxes with no edge in rows below them."""
    boxes: dict[str, Point] = {}
    lines: dict[Edge, str] = {}
    first_column = MARGIN + WIDTH / 2
    next_left = first_column
    loose_top = float(MARGIN)
    for part_edges in _connected_parts(edges):
        part = _lay_out_part(part_edges, next_left)
        boxes |= part.boxes
        lines |= part.lines
        next_left = part.width + COLUMN_STEP
        loose_top = max(loose_top, part.height + LAYER_STEP)
    loose = [name for name in names if name not in boxes]
    for n, name in enumerate(loose):
        row, column = divmod(n, LOOSE_IN_A_ROW)
        boxes[name] = (first_column + column * COLUMN_STEP, loose_top + row * (HEIGHT + 24))
    width = max((x for x, _ in boxes.values()), default=0) + WIDTH / 2 + MARGIN
    height = max((y for _, y in boxes.values()), default=0) + HEIGHT + MARGIN
    return Layout(boxes, lines, max(width, next_left - COLUMN_STEP + MARGIN), height)


def _svg_path(route: list[Point]) -> str:
    """Draw an edge. One that points up is set aside, so that it does not hide its opposite."""
    start_x, start_y = route[0]
    points_up = route[-1][1] < start_y
    aside = 24 if points_up else 0
    leaves_at = 0 if points_up else HEIGHT  # Below the top of a box.
    arrives_at = HEIGHT - leaves_at
    path = f"M{start_x + aside},{start_y + leaves_at}"
    for (x, y), (next_x, next_y) in pairwise((x + aside, y) for x, y in route):
        middle = (y + next_y + HEIGHT) / 2
        path += f" V{y + leaves_at} C{x},{middle} {next_x},{middle} {next_x},{next_y + arrives_at}"
    return path
