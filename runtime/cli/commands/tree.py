"""`folkmoot tree`."""

import click
from rich.text import Text
from rich.tree import Tree

from ....storage.content.snapshots import Snapshot
from ....storage.text import headline
from ...operations.files.snapshots import ShowTree
from ...operations.runs.views import BranchView
from .. import drawing
from ..terminal import Terminal, command, plain


@click.command()
@click.argument("run")
@command
def tree(terminal: Terminal, run: str) -> None:
    """Draw a run's snapshot tree."""
    view = terminal.call(ShowTree(run))
    branches = {branch.id: branch for branch in view.branches}
    subtrees: dict[str, Tree] = {}
    for node in view.nodes:
        label = _node_label(node, branches.get(node.branch))
        subtrees[node.id] = subtrees[node.parent].add(label) if node.parent else Tree(label)
    for branch in view.branches:
        if branch.state in ("forked", "active"):  # Its work has no snapshot yet.
            label = Text.assemble(
                plain(branch.id, "bold"), "  ", drawing.branch_state(branch), "  "
            )
            subtrees[branch.snapshot].add(label + plain(headline(branch.direction, 60)))
    terminal.result(view, subtrees[view.nodes[0].id])


def _node_label(node: Snapshot, branch: BranchView | None) -> Text:
    """Describe a snapshot. A branch's newest one also has the branch's state and tests."""
    author = node.author.partition("/")[0] if node.parent else "root"
    label = Text.assemble(
        plain(node.id[:10], "dim"), " ", plain(node.branch or author, "bold"), "  "
    )
    if not branch or branch.snapshot != node.id:
        return label + plain(headline(node.reason, 90))
    label += Text.assemble(drawing.branch_state(branch), ", ", drawing.test_counts(branch), "  ")
    return label + plain(headline(branch.direction or node.reason, 60))
