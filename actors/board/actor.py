"""The board's actor. A turn applies one rule, settles its consequences, and dispatches."""

from collections.abc import Callable
from typing import Any

from ...storage.db.store import Store
from ...storage.errors import Conflict, Error, StoreError
from ..agents.messages import AssignmentFailed, Heard, NeedsPerson, Posted, Reported, Understood
from ..kernel.actor import Turn, check_kind
from ..kernel.envelope import ROUTER, Body, Envelope, Escalation, Event, Failed, Refused, topic_of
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

        def output(sheet: BoardTransaction, task: Task, added: m.AddOutput) -> int:
            return thread.output(sheet, task, added, workspace_of(sheet.sender))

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
            Answer: lambda sheet, given: m.Committed(checkpoints.answered(sheet, given).id),
            Decide: deadlocks.decide,
            Posted: _posted,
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
                (m.Due, m.Launched, m.Surveyed, m.Checked, mainline.Landed, Failed), _in_slot
            ),
        }
        self._rules = {topic_of(kind): (kind, rule) for kind, rule in (rules | inner).items()}
        self._inner = inner.keys()

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        service = self._service()
        state = service.encode() if service == envelope.id else state
        with self._store.read() as txn:
            sheet = BoardTransaction(
                self._store, txn, envelope, bool(service) and state == service.encode()
            )
            try:
                reply = self._apply(sheet)
            except Error as error:
                if envelope.sender == ROUTER or isinstance(error, StoreError):
                    raise
                sheet = BoardTransaction(self._store, txn, envelope, sheet.live)
                reply = _refusal(sheet, error)
            _advance(sheet)
            if reply:
                sheet.out.append(sent := answer(envelope, reply))
                sent.awaited = not (envelope.holds(Decide) or envelope.holds(Posted))
            return Turn(state, sheet.instructions(), resting=not sheet.live)

    def _apply(self, sheet: BoardTransaction) -> Body | None:
        envelope = sheet.envelope
        kind, rule = self._rules.get(envelope.topic, (None, None))
        if not kind or not rule:
            if envelope.answers or envelope.copy_of:
                return None
            known = sorted(t for t, (k, _) in self._rules.items() if issubclass(k, m.Proposal))
            raise Error(
                f"The board does not understand {envelope.topic!r}.",
                f"It takes: {', '.join(known)}.",
            )
        check_kind(envelope, kind, kind in self._inner)
        return rule(sheet, envelope.open(kind))


def _refusal(sheet: BoardTransaction, error: Error) -> Refused | None:
    envelope = sheet.envelope
    if envelope.holds(Reported) and (
        task := builtin_workers.task_of(sheet, sheet.sender, envelope.answers)
    ):
        builtin_workers.refused(sheet, task, str(error))
    return None if envelope.answers else Refused(error.message, error.hint, error.code, error.facts)


def _advance(sheet: BoardTransaction) -> None:
    consequences.settle(sheet)
    handing_out = sheet.live and health.has_room(sheet)
    while handing_out:
        offers.advance(sheet)
        consequences.settle(sheet)
        handing_out = dispatch.dispatch(sheet)
        consequences.settle(sheet)
    mainline.advance(sheet)
    if sheet.live:
        health.keep_watch(sheet)


def _on_task(
    rule: Callable[[BoardTransaction, Task, Any], int | None],
) -> Callable[[BoardTransaction, Any], Body]:
    def apply(sheet: BoardTransaction, proposal: m.OnTask) -> Body:
        task = sheet.task(proposal.task)
        builtin_workers.task_of(
            sheet, sheet.sender
        )  # A worker's program writes in the worker's name.
        if proposal.version not in (0, task.version):
            said = f"Task {task.id} has changed since version {proposal.version}."
            raise Conflict(said, f"Read version {task.version}, and propose it again.")
        thread.heard(sheet, task)
        number = rule(sheet, task, proposal)
        health.flooded(sheet, task)
        return m.Committed(task.id, number or 0)

    return apply


def _alert(sheet: BoardTransaction, alert: m.Alert) -> Body:
    sheet.require("manage", "An alert")
    sheet.notify("alert", alert.text)
    return m.Committed("")


def _serve(sheet: BoardTransaction, _: m.Serve) -> Body:
    sheet.require("manage", "Starting the board")
    mail.clear_from_tasks(sheet)
    health.gone(sheet)
    for task in sheet.found("held|"):
        task.heard = sheet.now
        if task.holder in sheet.crew and task.ticket:
            sheet.out.append(Remind(f"lapse/{task.id}", sheet.limits.turn, m.Due()))
        elif task.holder in sheet.attached:
            consequences.watch(sheet, task)
    for task in sheet.found("offered|"):
        offers.refresh(sheet, task)
    for schedule in SCHEDULES.values(sheet.txn):
        projects.arm(sheet, schedule)
    return m.Committed("")


def _event(sheet: BoardTransaction, event: Event) -> None:
    if event.run:
        code_tasks.follow(sheet, event.run)
    elif sheet.live:
        health.gone(sheet)


def _in_slot(sheet: BoardTransaction, body: Body) -> None:
    """A timer or an effect's result. The slot's name says what it is about."""
    purpose, _, id = sheet.envelope.slot.partition("/")
    match purpose, body:
        case "land", mainline.Landed() | Failed():
            mainline.landed(
                sheet, sheet.project(id), body.error if isinstance(body, Failed) else body
            )
        case "survey", m.Surveyed():
            code_tasks.surveyed(sheet, sheet.task(id), body)
        case "check", m.Checked():
            gate.checked(sheet, sheet.task(id), body.problems)
        case "check", Failed():
            sheet.bring(sheet.task(id), "escalated", f"It could not be checked: {body.error}")
        case "launch", m.Launched():
            prepared = code_tasks.launched(sheet, task := sheet.task(id), body)
            if prepared and task.holder == RUNNER:
                code_tasks.begin(sheet, task, prepared)
            elif prepared and task.holder in sheet.crew:
                sheet.put(RUN_SETTINGS, task.scope, prepared.setup)
                builtin_workers.assign(sheet, task)
        case "launch", Failed():
            (task := sheet.task(id)).provisional = {}
            sheet.bring(task, "escalated", f"It could not be started: {body.error}")
        case _ if not sheet.live:  # A service sets every timer again when it starts.
            pass
        case "lapse", _:
            task = sheet.task(id)
            if task.holder not in sheet.crew:
                consequences.lapse(sheet, task)
            elif task.status == "working":
                builtin_workers.cut_off(sheet, task)
        case "cron", _:
            projects.due(sheet, id)
        case "health", _:
            health.check(sheet)
        case _:
            pass


def _posted(sheet: BoardTransaction, post: Posted) -> Body:
    if not (task := builtin_workers.task_of(sheet, sheet.sender)):
        raise Conflict("You are at work on no task.")
    heard = Heard(builtin_workers.posted(sheet, task, post))
    health.flooded(sheet, task)
    return heard


def _reported(sheet: BoardTransaction, report: Reported) -> None:
    if task := builtin_workers.task_of(sheet, sheet.sender, sheet.envelope.answers):
        builtin_workers.reported(sheet, task, report)


def _stuck(sheet: BoardTransaction, stuck: AssignmentFailed) -> None:
    if task := builtin_workers.task_of(sheet, sheet.sender, sheet.envelope.answers):
        builtin_workers.stuck(sheet, task, stuck)


def _halted(sheet: BoardTransaction, halted: NeedsPerson) -> None:
    if task := builtin_workers.task_of(sheet, sheet.sender):
        sheet.move(task, "escalated", halted.error)


def _escalated(sheet: BoardTransaction, escalation: Escalation) -> None:
    if task := builtin_workers.task_of(sheet, escalation.child):
        lifecycle.fail(sheet, task, f"Its worker keeps crashing: {escalation.error}")


def _answered(sheet: BoardTransaction, _: Understood | Refused) -> None:
    """An order to a run."""
    id = (ticket := sheet.envelope.answers).partition(":")[0]
    from_run = sheet.sender == ROUTER or sheet.sender.startswith("manager/")
    if (
        from_run
        and sheet.has(id)
        and (task := sheet.task(id)).ticket == ticket
        and task.holder == RUNNER
    ):
        code_tasks.answered(sheet, task)
