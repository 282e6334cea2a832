"""`folkmoot tree`."""

import click
from rich.text import Text
from rich.tree import Tree

from ....storage.text import headline
from ...operations.files.snapshots import ShowTree
from .. import drawing
from ..terminal import Terminal, command, plain


@click.command()
@click.argument("run")
@command
def tree(terminal: Terminal, run: str) -> None:
    """Draw a run's snapshot tree."""
    found = terminal.call(ShowTree(run))
    branches = {branch.id: branch for branch in found.branches}
    drawn: dict[str, Tree] = {}
    for node in found.nodes:
        name = node.branch or (node.author.partition("/")[0] if node.parent else "root")
        label = Text.assemble(plain(node.id[:10], "dim"), " ", plain(name, "bold"), "  ")
        if (branch := branches.get(node.branch)) and branch.snapshot == node.id:
            label += Text.assemble(drawing.standing(branch), ", ", drawing.tally(branch), "  ")
            label += plain(headline(branch.direction or node.reason, 60))
        else:
            label += plain(headline(node.reason, 90))
        drawn[node.id] = drawn[node.parent].add(label) if node.parent else Tree(label)
    for branch in (branch for branch in found.branches if branch.state in ("forked", "active")):
        label = Text.assemble(plain(branch.id, "bold"), "  ", drawing.standing(branch), "  ")
        drawn[branch.snapshot].add(label + plain(headline(branch.direction, 60)))
    terminal.result(found, drawn[found.nodes[0].id])
