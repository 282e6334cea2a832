"""Taking merged work out of a main line."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from ....actors.board import messages as m
from ....actors.board.main_line import syncing
from ....actors.board.main_line.records import all_changes, open_changes
from ....actors.board.main_line.reverting import RevertPlan, standing
from ....actors.board.tasks.definition import Word
from ....actors.board.tasks.states import CLOSED
from ....actors.board.transaction import BoardTransaction
from ....actors.user_files.requests import PlanRevert
from ....storage.errors import Conflict, Unconfirmed
from ....storage.files import git
from ....storage.text import headline
from ..base import Caller, Operation
from .main_line import current_line, once_merged
from .projects import load_project
from .tasks import find_task


class Reverted(msgspec.Struct, frozen=True, kw_only=True):
    project: str
    done: bool = True  # False after a dry run.
    tasks: list[str]  # Newest first.
    builds_on: dict[str, str] = {}  # Those of them that were not named, each with the reason.
    edited: list[str] = []  # Files in which later edits to the work's lines go too.
    waiting: list[str] = []  # Open tasks that depend on it.
    failing: list[str] = []  # Tests.
    unchecked: str = ""  # Why the tests could not be run.
    to_deliver: bool = False  # The folder has the work, until the revert is delivered.
    on_branches: list[str] = []  # Git branches that were made with the work, and are not merged.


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
        project = once_merged(caller, task.project)
        if caller.earlier_outcome():
            return Reverted(project=project.id, tasks=[task.id])
        with caller.store.read() as txn:
            board = BoardTransaction.read_only(caller.store, txn)
            family = board.family_of(board.task(task.id))
        line = current_line(caller, project)
        changes = standing(all_changes(caller.store, line)) if line else []
        merged = sorted({member.id for member in family} & {change.task for change in changes})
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
            waiting=_open_dependents(caller, plan.tasks),
            failing=plan.failing,
            unchecked=plan.unchecked,
            to_deliver=plan.to_deliver,
            on_branches=_unmerged_branches(caller, Path(project.path), plan),
        )
        if self.dry_run:
            return result
        concerns = concerns_of(result)
        if concerns and not self.confirmed:
            raise Unconfirmed(
                f"Nothing was reverted. {' '.join(concerns)}",
                "If you mean that, add --yes.",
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
    if revert.waiting:
        concerns.append(f"These open tasks depend on it: {', '.join(revert.waiting[:20])}.")
    if revert.failing:
        concerns.append(f"Without it, these fail: {headline(', '.join(revert.failing), 1000)}.")
    if revert.unchecked:
        concerns.append(f"The result is not tested. {revert.unchecked}")
    return concerns


def _unmerged_branches(caller: Caller, folder: Path, plan: RevertPlan) -> list[str]:
    changes = open_changes(caller.store, plan.line)
    withdrawn = [c for c in changes if c.state == "withdrawn" and c.task in plan.tasks]
    names = {handout.branch for handout in syncing.handouts_of(caller.store, withdrawn).values()}
    return sorted(name for name in names if name and git.tips(folder, name))


def _open_dependents(caller: Caller, tasks: list[str]) -> list[str]:
    with caller.store.read() as txn:
        board = BoardTransaction.read_only(caller.store, txn)
        dependents = (other for id in tasks for other in board.dependents_of(board.task(id)))
        return sorted({other.id for other in dependents if other.status not in CLOSED})
