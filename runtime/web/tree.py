"""The snapshot tree as it is drawn: which nodes show, and where."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ...storage.content.snapshots import Snapshot
from ..operations import labels
from ..operations.labels import Label
from ..operations.runs.views import BranchView, RunView

WIDTH, HEIGHT = 204, 76
ACROSS, DOWN, MARGIN = WIDTH + 20, HEIGHT + 50, 24
# A tree opens breadth first until it is this wide or this large. A person unfolds the rest.
LEAVES, NODES, MAX_NODES = 12, 48, 400
SIBLINGS, DEPTH = 6, 16
LIVE = "live-"


@dataclass(eq=False, slots=True)
class Node:
    id: str
    name: str
    label: Label
    caption: str
    version: int
    snapshot: Snapshot | None = None  # None for work that is under way.
    branch: BranchView | None = None  # If this is its newest.
    agent: str = ""
    parent: "Node | None" = None
    children: "list[Node]" = field(default_factory=lambda: list[Node]())
    beneath: int = 0
    on_main: bool = False
    shown: "list[Node]" = field(default_factory=lambda: list[Node]())
    x: float = 0  # Of its middle.
    y: float = 0

    @property
    def folded(self) -> int:
        return self.beneath - sum(child.beneath + 1 for child in self.shown)

    def path(self) -> "list[Node]":
        nodes: list[Node] = [self]
        while above := nodes[-1].parent:
            nodes.append(above)
        return nodes[::-1]


def _frozen(snapshot: Snapshot, run: RunView, branch: BranchView | None) -> Node:
    name = snapshot.branch or (snapshot.author.partition("/")[0] if snapshot.parent else "start")
    now = labels.of_snapshot(snapshot)
    if branch and (branch.snapshot != snapshot.id or branch.state in ("forked", "active")):
        branch = None
    now = labels.ACCEPTED if snapshot.id == run.accepted else now
    now = labels.of_branch(branch) if branch and now != labels.ACCEPTED else now
    caption = (branch and branch.direction) or (snapshot.reason if snapshot.parent else run.repo)
    return Node(snapshot.id, name, now, caption, snapshot.version, snapshot, branch)


def grow(snapshots: Sequence[Snapshot], run: RunView) -> dict[str, Node]:
    """Every node by id, the root first. Work that is under way hangs from what it grew from."""
    branches = {branch.id: branch for branch in run.branches}
    nodes = {s.id: _frozen(s, run, branches.get(s.branch)) for s in snapshots}
    root = next(node for node in nodes.values() if node.snapshot and not node.snapshot.parent)
    for snapshot in snapshots:
        nodes[snapshot.id].parent = nodes.get(snapshot.parent)
    doing = {agent.branch or agent.role: agent for agent in run.agents if agent.working}
    for role in (role for role in ("pm", "tester") if role in doing):
        node = Node(LIVE + role, role, labels.RUNNING, doing[role].doing, run.version, agent=role)
        own = (n for n in reversed(nodes.values()) if n.name == role)
        node.parent = next(own, root)
        nodes[node.id] = node
    for branch in (b for b in run.branches if run.version and b.state in ("forked", "active")):
        caption = doing[branch.id].doing if branch.id in doing else branch.direction
        node = Node(LIVE + branch.id, branch.id, labels.RUNNING, caption, branch.version)
        node.branch, node.agent, node.parent = branch, f"coder/{branch.id}", nodes[branch.snapshot]
        nodes[node.id] = node

    for node in nodes.values():
        if node.parent:
            node.parent.children.append(node)
    order = [root]
    for node in order:
        order += node.children
    for node in reversed(order):
        node.beneath = sum(child.beneath + 1 for child in node.children)
    for node in (nodes.get(LIVE + "main") or nodes[branches["main"].snapshot]).path():
        node.on_main = True
    return {node.id: node for node in order}


def search(nodes: dict[str, Node], text: str) -> list[Node]:
    words = text.casefold().split()

    def fits(node: Node) -> bool:
        reason = node.snapshot.reason if node.snapshot else ""
        said = f"{node.id} {node.name} {node.label.text} {node.caption} {reason}".casefold()
        return all(word in said for word in words)

    found = filter(fits, nodes.values()) if words else ()
    return sorted(found, key=lambda node: node.name not in words)


@dataclass
class Drawing:
    nodes: list[Node]  # In reading order.
    width: float
    height: float

    def edges(self) -> Iterator[tuple[str, str]]:
        """Each line's kind and path."""
        placed = {node.id: node for node in self.nodes}
        for node in self.nodes:
            for child in node.shown:
                yield "main" if child.on_main else "", _curve(node, child)
            if source := node.snapshot and placed.get(node.snapshot.merged):
                yield "merge", _curve(source, node)


def _curve(start: Node, end: Node) -> str:
    top = start.y + HEIGHT
    if end.y > start.y:
        middle = (top + end.y) / 2
        return f"M{start.x},{top} C{start.x},{middle} {end.x},{middle} {end.x},{end.y}"
    bottom, low = end.y + HEIGHT, top + 34
    return f"M{start.x},{top} C{start.x},{low} {end.x},{low} {end.x},{bottom + 3}"


def draw(
    nodes: dict[str, Node], chosen: Node | None, opened: Sequence[str], shut: Collection[str]
) -> Drawing:
    """Each time that an id is in `opened`, more of its children show."""
    path = (chosen.path() if chosen else [next(iter(nodes.values()))])[-DEPTH:]
    _unfold(path, Counter(opened), shut)
    outline = _place(top := path[0])
    top.x, top.y = MARGIN + WIDTH / 2 - min(left for left, _ in outline), MARGIN
    order, pending = list[Node](), [top]
    while pending:
        order.append(node := pending.pop())
        for child in reversed(node.shown):
            child.x, child.y = node.x + child.x, node.y + DOWN
            pending.append(child)
    width = max(node.x for node in order) + WIDTH / 2 + MARGIN
    return Drawing(order, width, len(outline) * DOWN + MARGIN)


def _unfold(path: list[Node], opened: Counter[str], shut: Collection[str]) -> None:
    """What a person opens or chooses only adds nodes, so the rest stay where they were."""
    wanted, pending = set(path), deque([(path[0], 0, True)])
    leaves = count = 1
    total = 0
    while pending:
        node, depth, freely = pending.popleft()
        first = sorted(node.children, key=lambda child: not child.on_main)
        some = min(len(first), SIBLINGS)
        freely &= depth < DEPTH and leaves + some - 1 <= LEAVES and count + some <= NODES
        if freely and some:
            leaves, count = leaves + some - 1, count + some
        wants = SIBLINGS * (freely + opened[node.id]) * (node.id not in shut and total < MAX_NODES)
        kept = {*first[:wants], *(child for child in first if child in wanted)}
        node.shown = _main_in_the_middle([child for child in node.children if child in kept])
        total += len(kept)
        early = set(first[:SIBLINGS])
        pending += ((child, depth + 1, freely and child in early) for child in node.shown)


def _main_in_the_middle(children: list[Node]) -> list[Node]:
    rest = sorted(
        (c for c in children if not c.on_main),
        key=lambda c: (c.name != "pm", c.name == "tester", len(c.name), c.name),
    )
    half = (len(rest) + 1) // 2
    return [*rest[:half], *(child for child in children if child.on_main), *rest[half:]]


def _place(node: Node) -> list[tuple[float, float]]:
    """Set each child's `x` from its parent's, and return how far each level reaches either way."""
    outline: list[tuple[float, float]] = []
    for child in node.shown:
        own = _place(child)
        gaps = (right + ACROSS - left for (_, right), (left, _) in zip(outline, own, strict=False))
        child.x = max(gaps, default=0)
        own = [(left + child.x, right + child.x) for left, right in own]
        joined = [(left, right) for (left, _), (_, right) in zip(outline, own, strict=False)]
        outline = joined + (outline[len(joined) :] or own[len(joined) :])
    above = [child for child in node.shown if child.on_main] or node.shown
    middle = (above[0].x + above[-1].x) / 2 if above else 0
    for child in node.shown:
        child.x -= middle
    return [(0, 0), *((left - middle, right - middle) for left, right in outline)]
