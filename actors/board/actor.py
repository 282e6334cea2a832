"""The board's actor. A turn applies one rule, settles its consequences, and dispatches."""

from collections.abc import Callable
from typing import Any

from ...storage.db.store import Store
from ...storage.errors import Conflict, Error, StoreError
from ..agents.messages import (
    AssignmentFailed,
    BoardAnswer,
    BoardCall,
    NeedsPerson,
    Reported,
    Understood,
)
from ..kernel.actor import RuleTable, Turn
from ..kernel.envelope import ROUTER, Body, Envelope, Escalation, Event, Failed, Refused
from ..kernel.instructions import Remind, answer
from ..kernel.records import Registration
from ..meetings.records import Decide
from ..safety.approvals import Answer
from ..settings.run import RUN_SETTINGS
from . import mail, projects
from . import messages as m
from .briefing import learning
from .dispatching import builtin_workers, code_tasks, dispatch, health, offers
from .planning import commander
from .records import RUNNER, SCHEDULES, Task
from .reviews import deadlocks, gate, mainline
from .tasks import checkpoints, consequences, create, lifecycle, thread
from .transaction import BoardTransaction

BEHAVIOUR = "board"
EVENTS = ("run.*", "agent.attached", "agent.detached", "agent.card", "meeting.decided")
ON_TASKS: dict[type[m.OnTask], Callable[[BoardTransaction, Task, Any], int | None]] = {
    m.ChangeTask: create.changed,
    m.MoveTask: create.moved,
    m.ArchiveTask: create.archived,
    m.Claim: lifecycle.claimed,
    m.Decline: offers.declined,
    m.SetStatus: lifecycle.set_status,
    m.AddReview: lifecycle.reviewed,
    m.Progress: thread.progressed,
    m.AddComment: thread.commented,
    m.HandOff: thread.handed_off,
    m.AddDecision: thread.decided,
    m.AddObservation: thread.observed,
    m.Resolve: thread.resolved,
    m.AddCheckpoint: checkpoints.raised,
    m.Tell: commander.told,
}


class BoardActor:
    """Its state is the id of the last `Serve`. It is live while that is this `service`'s, so no
    timer from before a restart counts. `workspace_of` gives a plugin's files."""

    def __init__(
        self, store: Store, service: Callable[[], str], workspace_of: Callable[[str], str | None]
    ) -> None:
        self._store = store
        self._service = service

        def output(board: BoardTransaction, task: Task, added: m.AddOutput) -> int:
            return thread.output(board, task, added, workspace_of(board.sender))

        on_tasks = {**ON_TASKS, m.AddOutput: output}
        rules: dict[type[Body], Callable[[BoardTransaction, Any], Body | None]] = {
            kind: _on_task(rule) for kind, rule in on_tasks.items()
        }
        rules |= {
            m.FileTask: create.proposed,
            m.ArchiveDone: create.archive_done,
            m.PutProject: projects.put,
            m.PutSchedule: projects.put_schedule,
            m.PutLesson: learning.put,
            m.SendMail: mail.send,
            m.ReadMail: mail.read,
            m.ForgetPerson: mail.forget,
            m.Alert: _alert,
            m.Serve: _serve,
            Answer: lambda board, given: m.Committed(checkpoints.answered(board, given).id),
            Decide: deadlocks.decide,
            BoardCall: _posted,
            Reported: _reported,
            AssignmentFailed: _stuck,
            NeedsPerson: _halted,
            Understood: _answered,
            Refused: _answered,
        }
        inner: dict[type[Body], Callable[[BoardTransaction, Any], None]] = {
            Event: _event,
            Escalation: _escalated,
            **dict.fromkeys(
                (m.Due, m.Launched, m.RecommendedBranch, m.Checked, mainline.Landed, Failed),
                _in_slot,
            ),
        }
        self._rules = RuleTable(
            rules | inner, name="The board", advertised=m.Proposal, refusal=Error
        )

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        service = self._service()
        state = service.encode() if service == envelope.id else state
        with self._store.read() as txn:
            board = BoardTransaction(
                self._store, txn, envelope, bool(service) and state == service.encode()
            )
            try:
                reply = self._apply(board)
            except Error as error:
                if envelope.sender == ROUTER or isinstance(error, StoreError):
                    raise
                board = BoardTransaction(self._store, txn, envelope, board.live)
                reply = _refusal(board, error)
            _advance(board)
            if reply:
                board.out.append(sent := answer(envelope, reply))
                sent.awaited = not (envelope.holds(Decide) or envelope.holds(BoardCall))
            return Turn(state, board.instructions(), resting=not board.live)

    def _apply(self, board: BoardTransaction) -> Body | None:
        match = self._rules.match(board.envelope)
        return match.rule(board, match.body) if match else None


def _refusal(board: BoardTransaction, error: Error) -> Refused | None:
    envelope = board.envelope
    if envelope.holds(Reported) and (
        task := builtin_workers.task_of(board, board.sender, envelope.answers)
    ):
        builtin_workers.refused(board, task, str(error))
    return None if envelope.answers else Refused(error.message, error.hint, error.code, error.facts)


def _advance(board: BoardTransaction) -> None:
    consequences.apply_all(board)
    handing_out = board.live and health.has_room(board)
    while handing_out:
        offers.advance(board)
        consequences.apply_all(board)
        handing_out = dispatch.dispatch(board)
        consequences.apply_all(board)
    mainline.advance(board)
    if board.live:
        health.keep_watch(board)


def _on_task(
    rule: Callable[[BoardTransaction, Task, Any], int | None],
) -> Callable[[BoardTransaction, Any], Body]:
    def apply(board: BoardTransaction, proposal: m.OnTask) -> Body:
        task = board.task(proposal.task)
        builtin_workers.task_of(
            board, board.sender
        )  # A worker's program writes in the worker's name.
        if proposal.version not in (0, task.version):
            said = f"Task {task.id} has changed since version {proposal.version}."
            raise Conflict(said, f"Read version {task.version}, and propose it again.")
        thread.heard(board, task)
        number = rule(board, task, proposal)
        health.flooded(board, task)
        return m.Committed(task.id, number or 0)

    return apply


def _alert(board: BoardTransaction, alert: m.Alert) -> Body:
    board.require("manage", "An alert")
    board.notify("alert", alert.text)
    return m.Committed("")


def _serve(board: BoardTransaction, _: m.Serve) -> Body:
    board.require("manage", "Starting the board")
    mail.clear_from_tasks(board)
    health.gone(board)
    for task in board.found("held|"):
        task.last_heard = board.now
        if task.holder in board.builtin_workers and task.request_id:
            board.out.append(Remind(f"lapse/{task.id}", board.limits.turn, m.Due()))
        elif task.holder in board.attached:
            consequences.watch(board, task)
    for task in board.found("offered|"):
        offers.refresh(board, task)
    for schedule in SCHEDULES.values(board.txn):
        projects.arm(board, schedule)
    return m.Committed("")


def _event(board: BoardTransaction, event: Event) -> None:
    if event.run:
        code_tasks.follow(board, event.run)
    elif board.live:
        health.gone(board)


def _in_slot(board: BoardTransaction, body: Body) -> None:
    """A timer or an effect's result. The slot's name says what it is about."""
    purpose, _, id = board.envelope.slot.partition("/")
    match purpose, body:
        case "land", mainline.Landed() | Failed():
            mainline.landed(
                board, board.project(id), body.error if isinstance(body, Failed) else body
            )
        case "survey", m.RecommendedBranch():
            code_tasks.surveyed(board, board.task(id), body)
        case "check", m.Checked():
            gate.checked(board, board.task(id), body.problems)
        case "check", Failed():
            board.bring(board.task(id), "escalated", f"It could not be checked: {body.error}")
        case "launch", m.Launched():
            prepared = code_tasks.launched(board, task := board.task(id), body)
            if prepared and task.holder == RUNNER:
                code_tasks.begin(board, task, prepared)
            elif prepared and task.holder in board.builtin_workers:
                board.put(RUN_SETTINGS, task.scope, prepared.settings)
                builtin_workers.assign(board, task)
        case "launch", Failed():
            (task := board.task(id)).early_start_trees = {}
            board.bring(task, "escalated", f"It could not be started: {body.error}")
        case _ if not board.live:  # A service sets every timer again when it starts.
            pass
        case "lapse", _:
            task = board.task(id)
            if task.holder not in board.builtin_workers:
                consequences.lapse(board, task)
            elif task.status == "working":
                builtin_workers.cut_off(board, task)
        case "cron", _:
            projects.due(board, id)
        case "health", _:
            health.check(board)
        case _:
            pass


def _posted(board: BoardTransaction, post: BoardCall) -> Body:
    if not (task := builtin_workers.task_of(board, board.sender)):
        raise Conflict("You are at work on no task.")
    heard = BoardAnswer(builtin_workers.posted(board, task, post))
    health.flooded(board, task)
    return heard


def _reported(board: BoardTransaction, report: Reported) -> None:
    if task := builtin_workers.task_of(board, board.sender, board.envelope.answers):
        builtin_workers.reported(board, task, report)


def _stuck(board: BoardTransaction, stuck: AssignmentFailed) -> None:
    if task := builtin_workers.task_of(board, board.sender, board.envelope.answers):
        builtin_workers.stuck(board, task, stuck)


def _halted(board: BoardTransaction, halted: NeedsPerson) -> None:
    if task := builtin_workers.task_of(board, board.sender):
        board.move(task, "escalated", halted.error)


def _escalated(board: BoardTransaction, escalation: Escalation) -> None:
    if task := builtin_workers.task_of(board, escalation.child):
        lifecycle.fail(board, task, f"Its worker keeps crashing: {escalation.error}")


def _answered(board: BoardTransaction, _: Understood | Refused) -> None:
    """An order to a run."""
    id = (ticket := board.envelope.answers).partition(":")[0]
    from_run = board.sender == ROUTER or board.sender.startswith("manager/")
    if (
        from_run
        and board.has(id)
        and (task := board.task(id)).request_id == ticket
        and task.holder == RUNNER
    ):
        code_tasks.answered(board, task)
