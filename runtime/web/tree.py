"""The snapshot tree as it is drawn: which nodes show, and where."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ...storage.content.snapshots import Snapshot
from ..operations import labels
from ..operations.labels import Label
from ..operations.runs.views import BranchView, RunView

WIDTH = 204  # Of a node.
HEIGHT = 76
MARGIN = 24
COLUMN_STEP = WIDTH + 20
LEVEL_STEP = HEIGHT + 50
# A tree opens breadth first until it is this wide or this large. A person unfolds the rest.
UNASKED_LEAVES = 12
UNASKED_NODES = 48
MAX_NODES = 400
SIBLINGS = 6  # Children that show at a time.
DEPTH = 16
LIVE = "live-"  # The start of the id of a node for work that is under way.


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
    descendants: int = 0
    on_main: bool = False
    visible_children: "list[Node]" = field(default_factory=lambda: list[Node]())
    x: float = 0  # Of its middle.
    y: float = 0

    @property
    def folded(self) -> int:
        """How many descendants lie in the children that are hidden."""
        return self.descendants - sum(child.descendants + 1 for child in self.visible_children)

    def path(self) -> "list[Node]":
        """Return the nodes from the root to this one."""
        nodes: list[Node] = [self]
        while above := nodes[-1].parent:
            nodes.append(above)
        return nodes[::-1]


def _is_under_way(branch: BranchView) -> bool:
    return branch.state in ("forked", "active")


def _snapshot_node(snapshot: Snapshot, run: RunView, branch: BranchView | None) -> Node:
    if branch and (branch.snapshot != snapshot.id or _is_under_way(branch)):
        branch = None  # Another node stands for the branch as it is now.
    label = labels.of_branch(branch) if branch else labels.of_snapshot(snapshot)
    if snapshot.id == run.accepted:
        label = labels.of_accepted_work(run)
    name = snapshot.author.partition("/")[0] if snapshot.parent else "start"
    caption = snapshot.reason if snapshot.parent else run.repo
    return Node(
        id=snapshot.id,
        name=snapshot.branch or name,
        label=label,
        caption=branch.direction if branch and branch.direction else caption,
        version=snapshot.version,
        snapshot=snapshot,
        branch=branch,
    )


def _live_nodes(nodes: dict[str, Node], root: Node, run: RunView) -> list[Node]:
    """Return a node for each piece of work under way, hung from the snapshot that it grew from."""
    working = {agent.branch or agent.role: agent for agent in run.agents if agent.working}
    live = [
        Node(
            id=LIVE + role,
            name=role,
            label=labels.RUNNING,
            caption=working[role].doing,
            version=run.version,
            agent=role,
            parent=next((node for node in reversed(nodes.values()) if node.name == role), root),
        )
        for role in ("pm", "tester")
        if role in working
    ]
    live += [
        Node(
            id=LIVE + branch.id,
            name=branch.id,
            label=labels.of_branch(branch),
            caption=working[branch.id].doing if branch.id in working else branch.direction,
            version=branch.version,
            branch=branch,
            agent=f"coder/{branch.id}",
            parent=nodes[branch.snapshot],
        )
        for branch in run.branches
        if run.version and _is_under_way(branch)
    ]
    return live


def build(snapshots: Sequence[Snapshot], run: RunView) -> dict[str, Node]:
    """Return every node by id, breadth first from the root."""
    branches = {branch.id: branch for branch in run.branches}
    nodes = {s.id: _snapshot_node(s, run, branches.get(s.branch)) for s in snapshots}
    root = next(nodes[snapshot.id] for snapshot in snapshots if not snapshot.parent)
    for snapshot in snapshots:
        nodes[snapshot.id].parent = nodes.get(snapshot.parent)
    nodes |= {node.id: node for node in _live_nodes(nodes, root, run)}
    for node in nodes.values():
        if node.parent:
            node.parent.children.append(node)
    breadth_first = [root]
    for node in breadth_first:
        breadth_first += node.children
    for node in reversed(breadth_first):
        node.descendants = sum(child.descendants + 1 for child in node.children)
    main = branches.get("main")  # A verification has none until work is accepted.
    main_tip = nodes.get(LIVE + "main") or (nodes[main.snapshot] if main else root)
    for node in main_tip.path():
        node.on_main = True
    return {node.id: node for node in breadth_first}


def search(nodes: dict[str, Node], text: str) -> list[Node]:
    """Return the nodes that have every word of `text`, with those of that very name first."""
    words = text.casefold().split()
    if not words:
        return []

    def matches(node: Node) -> bool:
        reason = node.snapshot.reason if node.snapshot else ""
        all_text = f"{node.id} {node.name} {node.label.text} {node.caption} {reason}".casefold()
        return all(word in all_text for word in words)

    return sorted(filter(matches, nodes.values()), key=lambda node: node.name not in words)


@dataclass
class Drawing:
    nodes: list[Node]  # In reading order.
    width: float
    height: float

    def edges(self) -> Iterator[tuple[str, str]]:
        """Yield each line's kind and its SVG path."""
        placed = {node.id: node for node in self.nodes}
        for node in self.nodes:
            for child in node.visible_children:
                yield "main" if child.on_main else "", _curve(node, child)
            if source := node.snapshot and placed.get(node.snapshot.merged):
                yield "merge", _curve(source, node)


def _curve(start: Node, end: Node) -> str:
    top = start.y + HEIGHT
    if end.y > start.y:
        middle = (top + end.y) / 2
        return f"M{start.x},{top} C{start.x},{middle} {end.x},{middle} {end.x},{end.y}"
    bottom = end.y + HEIGHT
    low = top + 34
    return f"M{start.x},{top} C{start.x},{low} {end.x},{low} {end.x},{bottom + 3}"


def draw(
    nodes: dict[str, Node], chosen: Node | None, opened: Sequence[str], shut: Collection[str]
) -> Drawing:
    """Choose the nodes that show, and place them.

    Each time that an id is in `opened`, more of its children show.
    """
    root = next(iter(nodes.values()))
    path = (chosen or root).path()[-DEPTH:]
    _unfold(path, Counter(opened), shut)
    top = path[0]
    outline = _place(top)
    top.x = MARGIN + WIDTH / 2 - min(left for left, _ in outline)
    top.y = MARGIN
    placed: list[Node] = []
    pending = [top]
    while pending:
        node = pending.pop()
        placed.append(node)
        for child in reversed(node.visible_children):
            child.x += node.x
            child.y = node.y + LEVEL_STEP
            pending.append(child)
    width = max(node.x for node in placed) + WIDTH / 2 + MARGIN
    return Drawing(placed, width, len(outline) * LEVEL_STEP + MARGIN)


def _unfold(path: list[Node], opened: Counter[str], shut: Collection[str]) -> None:
    """Set the visible children of each node from `path[0]` down, so that all of `path` shows.

    What a person opens or chooses only adds nodes, so the rest stay where they were.
    """
    on_path = set(path)
    pending = deque([(path[0], 0, True)])
    unasked_leaves = 1
    unasked_nodes = 1
    total = 0
    while pending:
        node, depth, may_open_unasked = pending.popleft()
        main_first = sorted(node.children, key=lambda child: not child.on_main)
        first_batch = main_first[:SIBLINGS]
        opens_unasked = (
            may_open_unasked
            and depth < DEPTH
            and unasked_leaves + len(first_batch) - 1 <= UNASKED_LEAVES
            and unasked_nodes + len(first_batch) <= UNASKED_NODES
        )
        batches = opened[node.id]
        if opens_unasked and first_batch:
            batches += 1
            unasked_leaves += len(first_batch) - 1
            unasked_nodes += len(first_batch)
        if node.id in shut or total >= MAX_NODES:
            batches = 0
        visible = {*main_first[: batches * SIBLINGS], *on_path.intersection(main_first)}
        node.visible_children = _main_in_the_middle(
            [child for child in node.children if child in visible]
        )
        total += len(visible)
        for child in node.visible_children:
            pending.append((child, depth + 1, opens_unasked and child in first_batch))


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
    for child in node.visible_children:
        subtree = _place(child)
        levels = zip(outline, subtree, strict=False)
        child.x = max((right + COLUMN_STEP - left for (_, right), (left, _) in levels), default=0)
        subtree = [(left + child.x, right + child.x) for left, right in subtree]
        joined = [(left, right) for (left, _), (_, right) in zip(outline, subtree, strict=False)]
        outline = joined + (outline[len(joined) :] or subtree[len(joined) :])
    centred = [child for child in node.visible_children if child.on_main] or node.visible_children
    middle = (centred[0].x + centred[-1].x) / 2 if centred else 0
    for child in node.visible_children:
        child.x -= middle
    return [(0, 0), *((left - middle, right - middle) for left, right in outline)]
