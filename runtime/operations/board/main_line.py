"""A project's main line: showing, syncing and delivering it, and settling its conflicts."""

from collections.abc import Collection
from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta

from ....actors.board import messages as m
from ....actors.board.main_line import resolving, syncing
from ....actors.board.main_line.merging import code_patch
from ....actors.board.main_line.records import (
    AcceptedChange,
)
from ....actors.board.records import MainLine, Project
from ....actors.board.tasks.definition import Word, Words
from ....actors.user_files.requests import Deliver, Delivered, Form
from ....storage.db.database import Txn
from ....storage.errors import Conflict, Error, StoreError, Unconfirmed
from ....storage.text import headline
from ..base import Caller, Operation
from ..runs.apply import patch_request
from .main_line_views import LineView, line_view
from .projects import find_project, let_board_catch_up, load_project

SYNC_TRIES = 3


def current_line(caller: Caller, project: Project) -> MainLine | None:
    """Return the main line as a sync would make it, and store nothing."""
    return syncing.sync(caller.store, caller.runtime.home, project) if project.line else None


def _sync(caller: Caller, id: str, undone: Collection[int] = ()) -> MainLine:
    """Sync a project, and have the board take the result."""
    tries = 0
    while True:
        tries += 1
        project = load_project(caller, id)
        line = syncing.sync(caller.store, caller.runtime.home, project, undone)
        try:
            if line != project.line:
                step = caller.for_step((tries, line))
                step.propose(m.PutLine(project=project.id, before=project.line, line=line))
            return line
        except Error as error:
            if error.code != Conflict.code or tries == SYNC_TRIES:
                raise


def once_merged(caller: Caller, id: str) -> Project:
    """Return a project once all its accepted work is merged or sent back, or after a minute."""
    caller.runtime.open_board()
    let_board_catch_up(caller)

    def if_merged(txn: Txn) -> Project | None:
        project = find_project(txn, id)
        return None if project.merging else project

    return caller.kernel.poll(if_merged, 60) or load_project(caller, id)


class ShowLine(Operation[LineView], frozen=True):
    """Show a project's main line, as its folder is now."""

    ROUTE = "GET /api/projects/{project}/line"
    NEEDS = "view"
    project: str

    def perform(self, caller: Caller) -> LineView:
        project = load_project(caller, self.project)
        try:
            return line_view(caller.store, project.id, current_line(caller, project))
        except StoreError:
            raise
        except Error as error:
            return line_view(caller.store, project.id, project.line, error.message)


class SyncLine(Operation[LineView], frozen=True):
    """Bring the new commits and edits of a project's folder into its main line."""

    ROUTE = "POST /api/projects/{project}/sync"
    NEEDS = "manage"
    project: str

    def perform(self, caller: Caller) -> LineView:
        id = once_merged(caller, self.project).id
        _sync(caller, id)
        return line_view(caller.store, id, once_merged(caller, id).line)


class ApplyLine(Operation[Delivered], frozen=True):
    """Deliver a main line's changes to its folder, to a git branch, or as a patch."""

    ROUTE = "POST /api/projects/{project}/apply"
    NEEDS = "manage"
    project: str
    form: Form = "files"
    branch: str = ""
    dry_run: bool = False
    tasks: Annotated[Words, Meta(description="Only these, with what they need.")] = []
    untested: Annotated[bool, Meta(description="Run no tests, and deliver all the same.")] = False

    def perform(self, caller: Caller) -> Delivered:
        if self.tasks and self.form == "undo":
            raise Error("An undo takes all of the last apply back, so it takes no tasks.")
        project = once_merged(caller, self.project)
        if project.line and self.form != "undo":
            _sync(caller, project.id)
            once_merged(caller, project.id)  # The sync may have ended a conflict.
        request = Deliver(
            project.id,
            self.form,
            self.branch,
            self.dry_run,
            line=True,
            tasks=self.tasks,
            untested=self.untested,
        )
        delivered = caller.ask_user_files(request, Delivered)
        if delivered.failing:
            raise Unconfirmed(
                "Nothing was delivered, since these would fail: "
                f"{headline(', '.join(delivered.failing), 1000)}.",
                "Put that right with another task, or add --untested to deliver it all the same.",
                confirm_with="untested",
            )
        if delivered.written and self.form in ("files", "markers", "undo"):
            with suppress(Error):  # The files are written, and the next sync sees that.
                _sync(caller, project.id, delivered.undone)
        return delivered


class ExportLine(Operation[Delivered], frozen=True):
    """Give the changes that a project's folder lacks as a patch for `git apply`."""

    ROUTE = "GET /api/projects/{project}/patch"
    NEEDS = "view"
    project: str

    def perform(self, caller: Caller) -> Delivered:
        project = once_merged(caller, self.project)
        caller.authorise_read("code", "", project.line.tree if project.line else "")
        return caller.ask_user_files(patch_request(caller, project.id, line=True), Delivered)


class ResolveConflict(Operation[LineView], frozen=True):
    """Settle a change that conflicts with the folder: have its task done again, or count it as
    delivered, so that the folder's files stand."""

    ROUTE = "POST /api/projects/{project}/resolutions"
    NEEDS = "manage"
    project: str
    change: Word
    way: Literal["redo", "delivered"]

    def perform(self, caller: Caller) -> LineView:
        store = caller.store
        project = once_merged(caller, self.project)
        if not caller.earlier_outcome():
            line = syncing.sync(store, caller.runtime.home, project)
            change = resolving.undelivered_change(store, line, self.change.strip().lower())
            is_redone = self.way == "redo"
            if is_redone:
                _require_redoable(change)
            closed = (
                change.becomes("withdrawn") if is_redone else change.becomes("delivered", line.head)
            )
            proposal = m.PutLine(
                project=project.id,
                before=project.line,
                line=resolving.closing(store, line, closed),
                redo=change.task if is_redone else "",
                patch=code_patch(store, change) if is_redone else "",
            )
            caller.propose(proposal)
        return line_view(store, project.id, once_merged(caller, project.id).line)


def _require_redoable(change: AcceptedChange) -> None:
    if change.reverts or not change.task:
        raise Conflict(f"{change.name} is no task's work, so no agent can do it again.")
    if change.state == "marked":
        raise Conflict(
            f"The folder has conflict markers of {change.name}.", "Undo that apply first."
        )
    if change.state != "conflict":
        raise Conflict(
            f"{change.name} has no conflict.", f"To take it out: folkmoot task revert {change.task}"
        )
