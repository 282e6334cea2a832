"""What people are shown of a project's main line."""

import msgspec

from ....actors.board.main_line import syncing
from ....actors.board.main_line.records import (
    AcceptedChange,
    Handout,
    State,
    closed_changes,
    open_changes,
)
from ....actors.board.records import MainLine
from ....actors.user_files.apply import flagged_in
from ....storage.content import trees
from ....storage.db.store import Store

MAX_CLOSED = 20  # The newest closed changes that are shown.


class ChangeView(msgspec.Struct, frozen=True, kw_only=True):
    name: str  # Its task's id, after "revert-" if it takes that task's work out.
    task: str
    title: str
    state: State
    is_revert: bool
    is_reverted: bool
    files: trees.Summary
    conflicts: list[str]
    branch: str  # The last git branch that it was committed to.
    commit: str  # In which it was delivered.


class LineView(trees.Summary, frozen=True, kw_only=True):
    """The files in which a main line differs from its folder, and the changes behind that."""

    project: str
    head: str = ""
    tree: str = ""
    changes: list[ChangeView] = []  # Those that are not delivered, oldest first.
    earlier: list[ChangeView] = []  # The newest of the others, newest first.
    flagged: list[str] = []  # Files that can run code later, outside any sandbox.
    problem: str = ""  # Why the folder cannot be read. The rest is then as it was last seen.


def line_view(store: Store, project: str, line: MainLine | None, problem: str = "") -> LineView:
    if not line:
        return LineView([], [], [], project=project, problem=problem)
    still_open = open_changes(store, line)
    closed = closed_changes(store, line)
    reverted = {change.reverts for change in (*still_open, *closed)}
    handouts = syncing.handouts_of(store, still_open)

    def view(change: AcceptedChange) -> ChangeView:
        return ChangeView(
            name=change.name,
            task=change.task,
            title=change.title,
            state=change.state,
            is_revert=bool(change.reverts),
            is_reverted=change.number in reverted,
            files=trees.summarise(change.files(store)),
            conflicts=change.conflicts,
            branch=handouts.get(change.number, Handout()).branch,
            commit=change.commit,
        )

    ended = [*closed, *(change for change in still_open if change.state == "withdrawn")]
    shown = [change for change in ended if not (change.reverts and change.state == "withdrawn")]
    shown.sort(key=lambda change: -change.number)
    lacking = list(trees.diff(store, line.origin, line.tree))
    files = trees.summarise(lacking)
    return LineView(
        files.added,
        files.modified,
        files.removed,
        project=project,
        head=line.head,
        tree=line.tree,
        changes=[view(change) for change in still_open if change.state != "withdrawn"],
        earlier=[view(change) for change in shown[:MAX_CLOSED]],
        flagged=flagged_in(lacking),
        problem=problem,
    )
