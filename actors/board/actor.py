"""The board's actor. A turn applies one rule, settles its consequences, and dispatches."""

from collections.abc import Callable
from typing import Any

from ...storage.errors import Conflict, Error, StoreError
from ...storage.store import Store
from ..agents.messages import Halted, Heard, Posted, Reported, Stuck, Understood
from ..kernel.actor import Turn, check_kind
from ..kernel.envelope import ROUTER, Body, Envelope, Escalation, Event, Failed, Refused, topic_of
from ..kernel.instructions import Remind, answer
from ..kernel.records import Registration
from ..meetings.records import Decide
from ..safety.approvals import Answer
from ..settings import SETUPS
from . import (
    checkpoints,
    coding,
    commander,
    deadlocks,
    dispatch,
    filing,
    gate,
    generalists,
    health,
    landing,
    learning,
    mail,
    offers,
    people,
    projects,
    settling,
    thread,
    working,
)
from . import messages as m
from .records import RUNNER, SCHEDULES, Task
from .sheet import Sheet

BEHAVIOUR = "board"
EVENTS = ("run.*", "agent.attached", "agent.detached", "agent.card", "meeting.decided")
ON_TASKS: dict[type[m.OnTask], Callable[[Sheet, Task, Any], int | None]] = {
    m.ChangeTask: filing.changed,
    m.MoveTask: filing.moved,
    m.ArchiveTask: filing.archived,
    m.Claim: working.claimed,
    m.Decline: offers.declined,
    m.SetStatus: working.set_status,
    m.AddReview: working.reviewed,
    m.Progress: thread.progressed,
    m.AddComment: thread.commented,
    m.HandOff: thread.handed_off,
    m.AddDecision: thread.decided,
    m.AddObservation: thread.observed,
    m.Resolve: thread.resolved,
    m.AddCheckpoint: checkpoints.raised,
    m.Tell: commander.told,
}


class Board:
    """Its state is the id of the last `Serve`. It is live while that is this `service`'s, so no
    timer from before a restart counts. `workspace_of` gives a plugin's files."""

    def __init__(
        self, store: Store, service: Callable[[], str], workspace_of: Callable[[str], str | None]
    ) -> None:
        self._store = store
        self._service = service

        def output(sheet: Sheet, task: Task, added: m.AddOutput) -> int:
            return thread.output(sheet, task, added, workspace_of(sheet.sender))

        on_tasks = {**ON_TASKS, m.AddOutput: output}
        rules: dict[type[Body], Callable[[Sheet, Any], Body | None]] = {
            kind: _on_task(rule) for kind, rule in on_tasks.items()
        }
        rules |= {
            m.FileTask: filing.proposed,
            m.ArchiveDone: filing.archive_done,
            m.PutProject: projects.put,
            m.PutSchedule: projects.put_schedule,
            m.PutLesson: learning.put,
            m.SendMail: mail.send,
            m.ReadMail: mail.read,
            m.ForgetPerson: people.forget,
            m.Alert: _alert,
            m.Serve: _serve,
            Answer: lambda sheet, given: m.Committed(checkpoints.answered(sheet, given).id),
            Decide: deadlocks.decide,
            Posted: _posted,
            Reported: _reported,
            Stuck: _stuck,
            Halted: _halted,
            Understood: _answered,
            Refused: _answered,
        }
        inner: dict[type[Body], Callable[[Sheet, Any], None]] = {
            Event: _event,
            Escalation: _escalated,
            **dict.fromkeys(
                (m.Due, m.Launched, m.Surveyed, m.Checked, landing.Landed, Failed), _in_slot
            ),
        }
        self._rules = {topic_of(kind): (kind, rule) for kind, rule in (rules | inner).items()}
        self._inner = inner.keys()

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        service = self._service()
        state = service.encode() if service == envelope.id else state
        with self._store.read() as txn:
            sheet = Sheet(self._store, txn, envelope, bool(service) and state == service.encode())
            try:
                reply = self._apply(sheet)
            except Error as error:
                if envelope.sender == ROUTER or isinstance(error, StoreError):
                    raise
                sheet = Sheet(self._store, txn, envelope, sheet.live)
                reply = _refusal(sheet, error)
            _advance(sheet)
            if reply:
                sheet.out.append(sent := answer(envelope, reply))
                sent.awaited = not (envelope.holds(Decide) or envelope.holds(Posted))
            return Turn(state, sheet.instructions(), resting=not sheet.live)

    def _apply(self, sheet: Sheet) -> Body | None:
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


def _refusal(sheet: Sheet, error: Error) -> Refused | None:
    envelope = sheet.envelope
    if envelope.holds(Reported) and (
        task := generalists.task_of(sheet, sheet.sender, envelope.answers)
    ):
        generalists.refused(sheet, task, str(error))
    return None if envelope.answers else Refused(error.message, error.hint, error.code, error.facts)


def _advance(sheet: Sheet) -> None:
    settling.settle(sheet)
    handing_out = sheet.live and health.has_room(sheet)
    while handing_out:
        offers.advance(sheet)
        settling.settle(sheet)
        handing_out = dispatch.dispatch(sheet)
        settling.settle(sheet)
    landing.advance(sheet)
    if sheet.live:
        health.keep_watch(sheet)


def _on_task(rule: Callable[[Sheet, Task, Any], int | None]) -> Callable[[Sheet, Any], Body]:
    def apply(sheet: Sheet, proposal: m.OnTask) -> Body:
        task = sheet.task(proposal.task)
        generalists.task_of(sheet, sheet.sender)  # A worker's program writes in the worker's name.
        if proposal.version not in (0, task.version):
            said = f"Task {task.id} has changed since version {proposal.version}."
            raise Conflict(said, f"Read version {task.version}, and propose it again.")
        thread.heard(sheet, task)
        number = rule(sheet, task, proposal)
        health.flooded(sheet, task)
        return m.Committed(task.id, number or 0)

    return apply


def _alert(sheet: Sheet, alert: m.Alert) -> Body:
    sheet.require("manage", "An alert")
    sheet.notify("alert", alert.text)
    return m.Committed("")


def _serve(sheet: Sheet, _: m.Serve) -> Body:
    sheet.require("manage", "Starting the board")
    mail.clear_from_tasks(sheet)
    health.gone(sheet)
    for task in sheet.found("held|"):
        task.heard = sheet.now
        if task.holder in sheet.crew and task.ticket:
            sheet.out.append(Remind(f"lapse/{task.id}", sheet.limits.turn, m.Due()))
        elif task.holder in sheet.attached:
            settling.watch(sheet, task)
    for task in sheet.found("offered|"):
        offers.refresh(sheet, task)
    for schedule in SCHEDULES.values(sheet.txn):
        projects.arm(sheet, schedule)
    return m.Committed("")


def _event(sheet: Sheet, event: Event) -> None:
    if event.run:
        coding.follow(sheet, event.run)
    elif sheet.live:
        health.gone(sheet)


def _in_slot(sheet: Sheet, body: Body) -> None:
    """A timer or an effect's result. The slot's name says what it is about."""
    purpose, _, id = sheet.envelope.slot.partition("/")
    match purpose, body:
        case "land", landing.Landed() | Failed():
            landing.landed(
                sheet, sheet.project(id), body.error if isinstance(body, Failed) else body
            )
        case "survey", m.Surveyed():
            coding.surveyed(sheet, sheet.task(id), body)
        case "check", m.Checked():
            gate.checked(sheet, sheet.task(id), body.problems)
        case "check", Failed():
            sheet.bring(sheet.task(id), "escalated", f"It could not be checked: {body.error}")
        case "launch", m.Launched():
            prepared = coding.launched(sheet, task := sheet.task(id), body)
            if prepared and task.holder == RUNNER:
                coding.begin(sheet, task, prepared)
            elif prepared and task.holder in sheet.crew:
                sheet.put(SETUPS, task.scope, prepared.setup)
                generalists.assign(sheet, task)
        case "launch", Failed():
            (task := sheet.task(id)).provisional = {}
            sheet.bring(task, "escalated", f"It could not be started: {body.error}")
        case _ if not sheet.live:  # A service sets every timer again when it starts.
            pass
        case "lapse", _:
            task = sheet.task(id)
            if task.holder not in sheet.crew:
                settling.lapse(sheet, task)
            elif task.status == "working":
                generalists.cut_off(sheet, task)
        case "cron", _:
            projects.due(sheet, id)
        case "health", _:
            health.check(sheet)
        case _:
            pass


def _posted(sheet: Sheet, post: Posted) -> Body:
    if not (task := generalists.task_of(sheet, sheet.sender)):
        raise Conflict("You are at work on no task.")
    heard = Heard(generalists.posted(sheet, task, post))
    health.flooded(sheet, task)
    return heard


def _reported(sheet: Sheet, report: Reported) -> None:
    if task := generalists.task_of(sheet, sheet.sender, sheet.envelope.answers):
        generalists.reported(sheet, task, report)


def _stuck(sheet: Sheet, stuck: Stuck) -> None:
    if task := generalists.task_of(sheet, sheet.sender, sheet.envelope.answers):
        generalists.stuck(sheet, task, stuck)


def _halted(sheet: Sheet, halted: Halted) -> None:
    if task := generalists.task_of(sheet, sheet.sender):
        sheet.move(task, "escalated", halted.error)


def _escalated(sheet: Sheet, escalation: Escalation) -> None:
    if task := generalists.task_of(sheet, escalation.child):
        working.fail(sheet, task, f"Its worker keeps crashing: {escalation.error}")


def _answered(sheet: Sheet, _: Understood | Refused) -> None:
    """An order to a run."""
    id = (ticket := sheet.envelope.answers).partition(":")[0]
    from_run = sheet.sender == ROUTER or sheet.sender.startswith("manager/")
    if (
        from_run
        and sheet.has(id)
        and (task := sheet.task(id)).ticket == ticket
        and task.holder == RUNNER
    ):
        coding.answered(sheet, task)
