"""The rules for schedules, which file a task at the times of a cron expression."""

from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from ...storage.errors import Conflict, Error, NotFound
from ..kernel.instructions import Cancel, Remind
from .messages import Committed, Due, FileTask, PutSchedule
from .records import SCHEDULES, Schedule
from .slots import Slot
from .tasks import create
from .tasks.states import CLOSED
from .transaction import BoardTransaction


def put_schedule(board: BoardTransaction, request: PutSchedule) -> Committed:
    board.require("manage", "Changing a schedule")
    id = create.valid_name(request.id, "a schedule's id")
    if request.cron:
        _add(board, id, request)
    else:
        _remove(board, id)
    return Committed(id)


def _add(board: BoardTransaction, id: str, request: PutSchedule) -> None:
    if board.get(SCHEDULES, id):
        raise Conflict(f"There is a schedule {id} already.", "Choose another id, or remove it.")
    project = create.active_project(board, request.project)
    definition = create.valid_definition(board, request.terms)
    create.require_directory(project, definition, request.pipeline)
    schedule = Schedule(
        id=id,
        project=project.id,
        cron=request.cron,
        zone=request.zone,
        terms=definition,
        pipeline=request.pipeline,
        by=board.actor,
    )
    _wait_for_next_time(board, schedule)


def _remove(board: BoardTransaction, id: str) -> None:
    if not board.get(SCHEDULES, id):
        raise NotFound(f"There is no schedule {id!r}.")
    board.delete(SCHEDULES, id)
    board.emit(Cancel(Slot.SCHEDULE.of(id)))


def set_timer(board: BoardTransaction, schedule: Schedule) -> None:
    board.emit(Remind(Slot.SCHEDULE.of(schedule.id), schedule.due - board.now, Due()))


def on_timer(board: BoardTransaction, id: str) -> None:
    """File the schedule's task, unless its last is still open. Times that were missed file one."""
    schedule = board.get(SCHEDULES, id)
    if not schedule:
        return
    if not schedule.last or board.task(schedule.last).status in CLOSED:
        filing = FileTask(
            definition=schedule.terms, project=schedule.project, pipeline=schedule.pipeline
        )
        try:
            schedule.last = create.file_task(board, filing, schedule.by).id
        except Error as error:
            board.notify("schedule", f"The schedule {id} filed nothing: {error}")
    _wait_for_next_time(board, schedule)


def _wait_for_next_time(board: BoardTransaction, schedule: Schedule) -> None:
    schedule.due = _next_time(schedule, after=max(board.now, schedule.due))
    board.put(SCHEDULES, schedule.id, schedule)
    set_timer(board, schedule)


def _next_time(schedule: Schedule, after: float) -> float:
    try:
        start = datetime.fromtimestamp(after, ZoneInfo(schedule.zone))
        return next(CronSim(schedule.cron, start)).timestamp()
    except (CronSimError, StopIteration) as error:
        raise Error(
            f"{schedule.cron!r} is not a schedule that comes round. {error}",
            "Give minute, hour, day, month and weekday, such as '0 9 * * mon'.",
        ) from error
    except (KeyError, ValueError, OSError) as error:
        raise Error(
            f"There is no time zone {schedule.zone!r}.", "Name one such as Europe/Oslo."
        ) from error
