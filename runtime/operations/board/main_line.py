"""A project's main line: showing, syncing and delivering it, and taking work out of it."""

from collections.abc import Collection
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.board import messages as m
from ....actors.board.main_line import reverting, syncing
from ....actors.board.main_line.records import (
    AcceptedChange,
    Handout,
    State,
    closed_changes,
    open_changes,
)
from ....actors.board.main_line.reverting import RevertPlan
from ....actors.board.records import TASK_OF_RUN, MainLine, Project
from ....actors.board.reviews.merge import code_patch
from ....actors.board.tasks.definition import Word, Words
from ....actors.board.tasks.records import TASKS
from ....actors.board.tasks.states import CLOSED
from ....actors.board.transaction import BoardTransaction
from ....actors.runs.records import MAIN, Run
from ....actors.user_files.apply import flagged_in
from ....actors.user_files.requests import Deliver, Delivered, Export, Form, PlanRevert
from ....storage.content import trees
from ....storage.db.database import Txn
from ....storage.db.store import Store
from ....storage.errors import Conflict, Error, StoreError, Unconfirmed
from ....storage.text import headline
from ..base import Caller, Operation
from .projects import find_project, let_board_catch_up, load_project
from .tasks import find_task

MAX_CLOSED = 20  # The newest closed changes that are shown.
SYNC_TRIES = 3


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


def _once_merged(caller: Caller, id: str) -> Project:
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
        id = _once_merged(caller, self.project).id
        _sync(caller, id)
        return line_view(caller.store, id, _once_merged(caller, id).line)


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
        project = _once_merged(caller, self.project)
        if project.line and self.form != "undo":
            _sync(caller, project.id)
            _once_merged(caller, project.id)  # The sync may have ended a conflict.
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
        project = _once_merged(caller, self.project)
        caller.authorise_read("code", "", project.line.tree if project.line else "")
        return caller.ask_user_files(Export(project.id, True), Delivered)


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
        project = _once_merged(caller, self.project)
        if not caller.earlier_outcome():
            line = syncing.sync(store, caller.runtime.home, project)
            change = reverting.undelivered_change(store, line, self.change.strip().lower())
            is_redone = self.way == "redo"
            if is_redone:
                _require_redoable(change)
            closed = (
                change.becomes("withdrawn") if is_redone else change.becomes("delivered", line.head)
            )
            proposal = m.PutLine(
                project=project.id,
                before=project.line,
                line=reverting.closing(store, line, closed),
                redo=change.task if is_redone else "",
                patch=code_patch(store, change) if is_redone else "",
            )
            caller.propose(proposal)
        return line_view(store, project.id, _once_merged(caller, project.id).line)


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


class Reverted(msgspec.Struct, frozen=True, kw_only=True):
    project: str
    done: bool = True  # False after a dry run.
    tasks: list[str]  # Newest first.
    builds_on: dict[str, str] = {}  # Those of them that were not named, each with the reason.
    edited: list[str] = []  # Files in which later edits to the work's lines go too.
    failing: list[str] = []  # Tests.
    unchecked: str = ""  # Why the tests could not be run.
    to_deliver: bool = False  # The folder has the work, until the revert is delivered.


class RevertTask(Operation[Reverted], frozen=True):
    """Take a task's merged work, and that of its subtasks, out of the main line, and cancel it."""

    ROUTE = "POST /api/projects/{project}/tasks/{task}/revert"
    NEEDS = "manage"
    project: str
    task: Word
    confirmed: Annotated[bool, Meta(description="Go on despite all that a refusal named.")] = False
    dry_run: bool = False

    def perform(self, caller: Caller) -> Reverted:
        with caller.store.read() as txn:
            task = find_task(txn, self.project, self.task)
        project = _once_merged(caller, task.project)
        if caller.earlier_outcome():
            return Reverted(project=project.id, tasks=[task.id])
        with caller.store.read() as txn:
            board = BoardTransaction.read_only(caller.store, txn)
            family = board.family_of(board.task(task.id))
        merged = [member.id for member in family if member.code.merged]
        if not merged:
            raise Conflict(f"No work of {task.id} is on a main line, so there is none to revert.")
        request = PlanRevert(project.id, project.line, merged)
        plan = caller.for_step("plan").ask_user_files(request, RevertPlan)
        result = Reverted(
            project=project.id,
            done=not self.dry_run,
            tasks=plan.tasks,
            builds_on=plan.builds_on,
            edited=plan.edited,
            failing=plan.failing,
            unchecked=plan.unchecked,
            to_deliver=plan.to_deliver,
        )
        if self.dry_run:
            return result
        concerns = [*concerns_of(result), *_open_dependents(caller, plan.tasks)]
        if concerns and not self.confirmed:
            raise Unconfirmed(
                f"Nothing was reverted. {' '.join(concerns)}",
                "To go on all the same, add --yes.",
                confirm_with="confirmed",
            )
        now = load_project(caller, project.id).line
        is_only_synced = now and project.line and now.epoch == project.line.epoch
        before = now if is_only_synced else project.line
        caller.propose(
            m.PutLine(project=project.id, before=before, line=plan.line, reverted=plan.tasks)
        )
        return result


def concerns_of(revert: Reverted) -> list[str]:
    """Say all that a revert does besides taking the named work out."""
    concerns = [
        f"{task} goes too, since {why}." for task, why in list(revert.builds_on.items())[:20]
    ]
    if revert.edited:
        concerns.append(
            f"Later edits to its lines go too, in {headline(', '.join(revert.edited), 500)}."
        )
    if revert.failing:
        concerns.append(f"Without it, these fail: {headline(', '.join(revert.failing), 1000)}.")
    if revert.unchecked:
        concerns.append(f"The result is not tested. {revert.unchecked}")
    return concerns


def _open_dependents(caller: Caller, tasks: list[str]) -> list[str]:
    with caller.store.read() as txn:
        board = BoardTransaction.read_only(caller.store, txn)
        return [
            f"{other.id} depends on {id}, and cannot be finished without it."
            for id in tasks
            for other in board.dependents_of(board.task(id))
            if other.status not in CLOSED
        ][:20]


def refuse_to_abandon_merged(caller: Caller, run: Run, verb: str, target: str) -> None:
    """Refuse a meeting's decision that gives up work which a project would deliver all the same."""
    if not run.accepted or verb not in ("abandon", "terminate"):
        return
    accepted = {MAIN, *(branch.id for branch in run.branches.values() if branch.state == "merged")}
    remaining = {branch.id for branch in run.branches.values() if not branch.abandoned}
    if verb == "abandon" and not ({target} if target else remaining) <= accepted:
        return
    let_board_catch_up(caller)
    with caller.store.read() as txn:
        if verb == "terminate" and TASK_OF_RUN.get(txn, run.id):
            return  # That ends only the run's later work, which has a task of its own.
        tasks = [task for _, task in TASKS.items(txn) if task.code.accepted_run == run.id]
    for task in reversed(tasks):
        if task.code.merged:
            raise Conflict(
                f"This run's accepted work is on the main line of {task.project}.",
                f"To take it out: folkmoot task revert {task.id}",
            )
        if task.needs_merge and task.status not in CLOSED:
            raise Conflict(
                f"This run's accepted work is on its way to the main line of {task.project}.",
                f"To stop that: folkmoot task status {task.id} cancelled",
            )
