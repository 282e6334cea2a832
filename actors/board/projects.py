"""The rule for adding and changing a project."""

from typing import Any

import msgspec

from ...storage.errors import Conflict, Error
from ..kernel.instructions import Announce
from .messages import Committed, PutProject
from .records import PROJECTS, Project
from .tasks import create
from .tasks.definition import GENERAL
from .transaction import BoardTransaction

SETTABLE = {"path", "description", "state", "provisional", "model", "knowledge", "pipelines"}


def put_project(board: BoardTransaction, request: PutProject) -> Committed:
    board.require("manage", "Changing a project")
    id = create.valid_name(request.id, "a project's id")
    if request.new:
        _add(board, id)
    project = board.project(id)
    changes = {name: value for name, value in request.changes.items() if name in SETTABLE}
    changed = _with_changes(project, changes)
    _require_allowed(board, changed)
    for name in changes:
        setattr(project, name, getattr(changed, name))
    if "provisional" in changes:
        for task in board.tasks_with_status(id, "blocked"):
            board.mark_changed(task)
    board.emit(Announce("project.changed", id, {"project": id, "state": project.state}))
    return Committed(id)


def _add(board: BoardTransaction, id: str) -> None:
    existing = PROJECTS.get(board.txn, id)
    if existing or id == GENERAL:
        hint = "Restore it." if existing and existing.state == "deleted" else ""
        raise Conflict(f"There is a project {id} already.", hint)
    board.add_project(Project(id=id, created=board.now))


def _with_changes(project: Project, changes: dict[str, Any]) -> Project:
    """Return a changed copy. New pipelines are added to those that the project has."""
    try:
        changed = msgspec.convert(msgspec.to_builtins(project) | changes, Project)
    except msgspec.ValidationError as error:
        raise Error(f"{error}.") from error
    changed.pipelines = project.pipelines | changed.pipelines
    return changed


def _require_allowed(board: BoardTransaction, project: Project) -> None:
    if project.id == GENERAL and (project.state != "active" or project.path):
        raise Conflict("The general project has no directory, and stays active.")
    if project.path and project.state != "deleted":
        for other in PROJECTS.values(board.txn):
            if other.path == project.path and other.id != project.id and other.state != "deleted":
                raise Conflict(f"{project.path} is the project {other.id} already.")
    if project.state != "active":
        held = [task.id for task in board.held_tasks() if task.project == project.id]
        if held:
            raise Conflict(
                f"Tasks of {project.id} are at work: {', '.join(held)}.",
                "Pause or cancel them first.",
            )
