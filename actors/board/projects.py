"""The rules for projects, and for the schedules that file their tasks."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from cronsim import CronSim, CronSimError
from msgspec.structs import asdict

from ...storage.errors import Conflict, Error, NotFound
from ..kernel.instructions import Announce, Cancel, Remind
from .messages import Committed, Due, FileTask, PutProject, PutSchedule
from .records import GENERAL, PROJECTS, SCHEDULES, Project, Schedule
from .tasks import create
from .tasks.states import CLOSED
from .transaction import BoardTransaction

SETTABLE = {"path", "description", "state", "provisional", "model", "knowledge", "pipelines"}


def put(board: BoardTransaction, asked: PutProject) -> Committed:
    board.require("manage", "Changing a project")
    id = create.checked(asked.id, "a project's id")
    if asked.new:
        if id == GENERAL or PROJECTS.get(board.txn, id):
            gone = id != GENERAL and board.project(id).state == "deleted"
            raise Conflict(f"There is a project {id} already.", "Restore it." if gone else "")
        board.add_project(Project(id=id, created=board.now))
    project = board.project(id)
    try:
        changes = {name: value for name, value in asked.changes.items() if name in SETTABLE}
        wanted = msgspec.convert(msgspec.to_builtins(project) | changes, Project)
    except msgspec.ValidationError as error:
        raise Error(f"{error}.") from error
    wanted.pipelines = project.pipelines | wanted.pipelines
    if id == GENERAL and (wanted.state != "active" or wanted.path):
        raise Conflict("The general project has no directory, and stays active.")
    twins = (p for p in PROJECTS.values(board.txn) if p.id != id and p.state != "deleted")
    if (
        wanted.path
        and wanted.state != "deleted"
        and (twin := next((p for p in twins if p.path == wanted.path), None))
    ):
        raise Conflict(f"{wanted.path} is the project {twin.id} already.")
    if wanted.state != "active" and (
        busy := [t.id for t in board.found("held|") if t.project == id]
    ):
        raise Conflict(
            f"Tasks of {id} are at work: {', '.join(busy)}.", "Pause or cancel them first."
        )
    for name in changes:
        setattr(project, name, getattr(wanted, name))
    for task in board.found(f"blocked|{id}|") if "provisional" in changes else ():
        board.stir(task)
    board.out.append(Announce("project.changed", id, {"project": id, "state": project.state}))
    return Committed(id)


def _next(schedule: Schedule, now: float) -> float:
    try:
        return next(
            CronSim(schedule.cron, datetime.fromtimestamp(now, ZoneInfo(schedule.zone)))
        ).timestamp()
    except (CronSimError, StopIteration) as error:
        hint = "Give minute, hour, day, month and weekday, such as '0 9 * * mon'."
        raise Error(
            f"{schedule.cron!r} is not a schedule that comes round. {error}", hint
        ) from error
    except (KeyError, ValueError, OSError) as error:
        raise Error(
            f"There is no time zone {schedule.zone!r}.", "Name one such as Europe/Oslo."
        ) from error


def arm(board: BoardTransaction, schedule: Schedule) -> None:
    board.out.append(Remind(f"cron/{schedule.id}", schedule.due - board.now, Due()))


def put_schedule(board: BoardTransaction, asked: PutSchedule) -> Committed:
    board.require("manage", "Changing a schedule")
    id = create.checked(asked.id, "a schedule's id")
    if not asked.cron:
        if not board.get(SCHEDULES, id):
            raise NotFound(f"There is no schedule {id!r}.")
        board.put(SCHEDULES, id, None)
        board.out.append(Cancel(f"cron/{id}"))
        return Committed(id)
    if board.get(SCHEDULES, id):
        raise Conflict(f"There is a schedule {id} already.", "Choose another id, or remove it.")
    project, terms = create.open_project(board, asked.project), create.tidied(board, asked.terms)
    create.require_directory(project, terms, asked.pipeline)
    given: dict[str, Any] = asdict(asked) | {"id": id, "project": project.id, "terms": terms}
    schedule = Schedule(**given, by=board.actor)
    schedule.due = _next(schedule, board.now)
    board.put(SCHEDULES, id, schedule)
    arm(board, schedule)
    return Committed(id)


def due(board: BoardTransaction, id: str) -> None:
    """Times that were missed file one task, and none is filed while the last is still open."""
    if not (schedule := board.get(SCHEDULES, id)):
        return
    if not schedule.last or board.task(schedule.last).status in CLOSED:
        try:
            asked = FileTask(
                definition=schedule.terms, project=schedule.project, pipeline=schedule.pipeline
            )
            schedule.last = create.file_task(board, asked, schedule.by).id
        except Error as error:
            board.notify("schedule", f"The schedule {id} filed nothing: {error}")
    schedule.due = _next(schedule, max(board.now, schedule.due))
    board.put(SCHEDULES, id, schedule)
    arm(board, schedule)
