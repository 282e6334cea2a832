"""The rules for changing a task's definition, moving it to another project, and archiving it."""

from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from ....storage.errors import Conflict, Denied, Error
from ....storage.text import headline
from ...runs.records import RUNS
from ...runs.spec.records import MAX_VERSIONS
from ..hearing import posting
from ..messages import ArchiveDone, ArchiveTask, ChangeTask, Committed, MoveTask
from ..transaction import BoardTransaction
from . import create
from .definition import GOAL, TaskDefinition
from .entries import Move
from .records import Routing, Task
from .states import CLOSED, HELD

ARCHIVE_BATCH = 500
# The fields of a definition that say what work is asked for.
REQUIREMENT_FIELDS = {
    "description",
    "goal",
    "intent",
    "end_state",
    "constraints",
    "must_haves",
    "verify",
}
PERSON_ONLY_FIELDS = {"type", "priority", "risk", "must_haves", "verify"}


def change_task(board: BoardTransaction, task: Task, request: ChangeTask) -> int:
    """Edit the task. Return the number of the entry that records the edit, if it changes it."""
    if task.is_internal:
        raise Conflict(
            f"{task.id} is an internal task. Change {task.definition.about}, which it is for."
        )
    by_owner = board.may("manage")
    if not by_owner:
        if board.actor != task.meta.filed_by:
            raise Denied(
                f"Only an owner or {task.meta.filed_by}, who filed it, changes task {task.id}."
            )
        protected = {*task.meta.set_by_person, *PERSON_ONLY_FIELDS} & request.changes.keys()
        if protected:
            raise Denied(f"Only a person changes the {min(protected)} of task {task.id}.")
    definition = create.valid_definition(board, _with_changes(task.definition, request.changes))
    changed = redefine(board, task, definition)
    if by_owner:
        task.meta.set_by_person = sorted({*task.meta.set_by_person, *changed})
    return task.meta.entry_count if changed else 0


def _with_changes(definition: TaskDefinition, changes: dict[str, Any]) -> TaskDefinition:
    keeps_title = changes.get("title", definition.title) == definition.title
    if changes.get("description") and keeps_title and _title_is_first_line(definition):
        changes = changes | {"title": ""}  # It is taken from the new description.
    try:
        return msgspec.convert(asdict(definition) | changes, TaskDefinition)
    except msgspec.ValidationError as error:
        known = ", ".join(TaskDefinition.__struct_fields__)
        raise Error(f"{error}.", f"It takes: {known}.") from error


def _title_is_first_line(definition: TaskDefinition) -> bool:
    """Whether the title is the description's first line, or all of it, whole or shortened."""
    start = definition.title.removesuffix("…")
    if start != definition.title:
        return headline(definition.description.strip().lstrip("# "), 300).startswith(start)
    first_line = definition.description.strip().lstrip("# ").partition("\n")[0]
    return definition.title in (headline(first_line, 300), headline(definition.description, 300))


def redefine(board: BoardTransaction, task: Task, new: TaskDefinition) -> list[str]:
    """Give the task a new definition, and return the names of the fields that have changed."""
    old = task.definition
    changed = [name for name, value in asdict(new).items() if value != getattr(old, name)]
    _require_changeable(board, task, new, changed)
    task.definition = new
    if _changes_requirement(new, changed):
        _restart_gate(task, changed)
    _update_dependencies(board, task, old.depends_on)
    if "assignee" in changed:
        task.routing = Routing()
    if changed:
        task.meta.version += 1
        entry = board.add_entry(task, Move(text=f"Changed: {', '.join(changed)}."))
        if _changes_requirement(new, changed) and (task.history.attempts or task.status in CLOSED):
            posting.post_edit(board, task, entry, changed)
        board.announce("task.changed", task)
    if task.hierarchy.parent:
        board.mark_changed(board.task(task.hierarchy.parent))
    return changed


def _changes_requirement(new: TaskDefinition, changed: list[str]) -> bool:
    if "title" in changed and not new.description:  # Then the title is what is asked for.
        return True
    return not REQUIREMENT_FIELDS.isdisjoint(changed)


def _require_changeable(
    board: BoardTransaction, task: Task, new: TaskDefinition, changed: list[str]
) -> None:
    if GOAL in (new.type, task.definition.type) and ("type" in changed or "assignee" in changed):
        raise Conflict("A goal is a goal from the start, and is the commander's.")
    if ("type" in changed or "stages" in changed) and (task.history.attempts or task.pipeline):
        raise Conflict("The type and stages are fixed once work has begun, and in a pipeline.")
    if task.code.run and _changes_requirement(new, changed):
        _require_run_can_follow(board, task, changed)
    if "assignee" in changed and task.status in HELD:
        raise Conflict(f"{task.holder} holds task {task.id}.", "Make it pending or pause it first.")
    if "type" in changed:
        create.require_directory(board.project(task.project), new, pipeline=None)


def _require_run_can_follow(board: BoardTransaction, task: Task, changed: list[str]) -> None:
    board.require("manage", "Changing the requirement of a run")
    run = RUNS.get(board.txn, task.code.run)
    hint = "Make the task pending first, which starts a new run."
    if "verify" in changed:
        raise Conflict(f"Run {task.code.run} keeps the commands that it began with.", hint)
    if run and len(run.versions) >= MAX_VERSIONS:
        raise Conflict(f"A run has at most {MAX_VERSIONS} versions.", hint)


def _restart_gate(task: Task, changed: list[str]) -> None:
    """Forget the steps that the task has passed, since it passed them as another task."""
    gate = task.gate
    gate.passed = []
    gate.accepted_by = ""
    gate.rebutting = False
    gate.restart_step = True
    if not gate.handed_in:
        gate.doubts = []
    if task.goal_state and task.goal_state.plan_at_gate:  # The commander makes another plan.
        gate.objection = "The goal has changed since it was made."
    if "must_haves" in changed:
        gate.evidence = []


def _update_dependencies(board: BoardTransaction, task: Task, before: list[str]) -> None:
    """Pass added and removed dependencies on to the subtasks, which inherit them."""
    added = [id for id in task.definition.depends_on if id not in before]
    removed = set(before) - set(task.definition.depends_on)
    affected = board.family_of(task) if added or removed else [task]
    for member in affected:
        create.require_no_cycle(board, member, added)
        kept = [id for id in member.definition.depends_on if id not in removed]
        member.definition = replace(member.definition, depends_on=list(dict.fromkeys(kept + added)))
        if member is not task:
            member.meta.version += 1
        board.reindex(member)
        board.mark_changed(member)


def move_to_project(board: BoardTransaction, task: Task, request: MoveTask) -> None:
    board.require("manage", "Moving a task")
    project = create.active_project(board, request.to)
    if task.is_goal and task.history.attempts:
        raise Conflict(f"The commander has read the project {task.project} for {task.id}.")
    if task.hierarchy.parent or task.is_internal:
        parent = task.hierarchy.parent or task.definition.about
        raise Conflict(f"Task {task.id} moves only with its parent, {parent}.")
    if project.id == task.project:
        return
    for member in board.family_of(task):
        pipeline = member.pipeline.definition if member.pipeline else None
        create.require_directory(project, member.definition, pipeline)
        if (
            member.status in HELD
            or member.code.run
            or (member.needs_merge and member.status != "done")
        ):
            raise Conflict(
                f"Task {member.id} has work under way.", "Finish it, or cancel it first."
            )
        if member.code.merged:
            raise Conflict(f"The work of {member.id} is on the main line of {member.project}.")
        board.add_entry(member, Move(text=f"Moved from {member.project} to {project.id}."))
        member.project = project.id
        member.meta.version += 1
        member.code.base = None
        member.code.tree = None
        board.announce("task.moved", member)
        board.mark_changed(member)


def archive(board: BoardTransaction, task: Task, request: ArchiveTask) -> None:
    """Archive a task with its subtasks, or bring them back."""
    board.require("decide", "Archiving")
    if request.archived and task.status not in CLOSED:
        raise Conflict(
            f"Task {task.id} is {task.display_status}.",
            "Only one that is done or cancelled is archived.",
        )
    for member in board.family_of(task):
        member.meta.archived = request.archived and member.status in CLOSED
    board.announce("task.archived", task, archived=int(request.archived))


def archive_done(board: BoardTransaction, request: ArchiveDone) -> Committed:
    """Archive one batch of a project's tasks that are done, and answer how many there were."""
    board.require("decide", "Archiving")
    tasks = board.tasks_with_status(board.project(request.project).id, "done", ARCHIVE_BATCH)
    for task in tasks:
        task.meta.archived = True
    if tasks:
        board.announce("task.archived", tasks[-1], archived=len(tasks))
    return Committed(request.project, len(tasks))
