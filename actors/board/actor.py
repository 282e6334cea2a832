"""The board's actor, and the tables that lead from each message to its rule."""

from collections.abc import Callable
from typing import Any

from ...storage.db.store import Store
from ...storage.errors import Conflict, Error, StoreError
from ..agents import steers
from ..agents.messages import AssignmentFailed, BoardCall, NeedsPerson, Reported, Understood
from ..kernel.actor import Actor, Turn
from ..kernel.envelope import ROUTER, Body, Crashed, Envelope, Escalation, Event, Failed, Refused
from ..kernel.instructions import answer
from ..kernel.machine import RuleTable
from ..kernel.records import Registration
from ..meetings.records import Decide
from ..safety.approvals import Answer
from . import mail, people, projects, schedules
from . import messages as m
from .briefing import learning
from .dispatching import (
    builtin_workers,
    code_tasks,
    crashes,
    dispatch,
    health,
    offers,
    work,
    worker_messages,
)
from .hearing import marks, posting
from .main_line import rules as main_line
from .planning import budget, commander
from .records import SCHEDULES
from .reviews import deadlocks, gate, outcomes
from .slots import Slot
from .tasks import checkpoints, consequences, create, edit, moves, thread
from .tasks.records import Task
from .transaction import BoardTransaction

BEHAVIOUR = "board"
EVENTS = ("run.*", "agent.attached", "agent.detached", "agent.card", "meeting.decided", steers.READ)

# A rule returns the answer to its message, if there is one. To refuse, it raises an `Error`.
Rule = Callable[[BoardTransaction, Any], Body | None]
# A rule on one task returns the number of the entry that it has added, if any.
TaskRule = Callable[[BoardTransaction, Task, Any], int | None]


class BoardActor(Actor):
    """Keeps the projects, tasks, mail and lessons, and gets each task to someone who does it.

    Receives:
    - from people and attached agents, a `Proposal`, or the `Answer` to a task's question;
    - from built-in workers, `BoardCall`, `Reported`, `AssignmentFailed` and `NeedsPerson`;
    - from a run's manager, `Understood` or `Refused`, and from a task's chair, `Decide`;
    - from the router, timers, effects' results, `Crashed`, `Escalation`, and the `EVENTS`.

    Sends:
    - to whoever asked, `Committed`, `BoardAnswer`, `Decided` or `Refused`;
    - to attached agents, `Offer`, `Assigned`, `Withdrawn`, `Mentioned` and `Letter`;
    - to built-in workers, `Assign`, `Steer` and `Stop`;
    - to a run's manager, `Begin`, `AddSteer`, `Redefine`, `Pause`, `Unpause` and `Abort`;
    - to a task's chair, `Convene` and `Adjourn`, and to people, a `Notice`.

    Starts the effects `Launch`, `FindRecommendedBranch`, `Check` and `Merge`.

    A turn applies one rule, then the consequences of its changes, and then hands out work.

    The actor's own state is only the id of the last `Serve`. The board is live while that is the
    id of the running service, so no timer from before a restart counts.
    """

    def __init__(
        self, store: Store, service: Callable[[], str], workspace_of: Callable[[str], str | None]
    ) -> None:
        """`service` gives the running service's id, and `workspace_of` a plugin's tree."""
        super().__init__()
        self._store = store
        self._service = service
        self._workspace_of = workspace_of
        task_rules = {**TASK_RULES, m.AddOutput: self._add_output}
        rules: dict[type[Body], Rule] = {kind: _on_task(rule) for kind, rule in task_rules.items()}
        self._rules = RuleTable(
            rules | OTHER_RULES, name="The board", advertised=m.Proposal, refusal=Error
        )

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        service_id = self._service()
        if envelope.id == service_id:
            state = service_id.encode()
        live = bool(service_id) and state == service_id.encode()
        with self._store.read() as txn:
            board = BoardTransaction(self._store, txn, envelope, live)
            try:
                reply = self._apply_rule(board)
            except Error as error:
                if envelope.sender == ROUTER or isinstance(error, StoreError):
                    raise
                board = BoardTransaction(self._store, txn, envelope, live)  # Undo the rule.
                reply = _refuse(board, error)
            _advance(board)
            if reply:
                response = answer(envelope, reply)
                response.awaited = not (envelope.holds(Decide) or envelope.holds(BoardCall))
                board.emit(response)
            return Turn(state, board.instructions(), resting=not live)

    def _apply_rule(self, board: BoardTransaction) -> Body | None:
        match = self._rules.match(board.envelope)
        return match.rule(board, match.body) if match else None

    def _add_output(self, board: BoardTransaction, task: Task, output: m.AddOutput) -> int:
        return thread.add_output(board, task, output, self._workspace_of(board.sender))


def _refuse(board: BoardTransaction, error: Error) -> Refused | None:
    """Return the refusal for the sender. A message that is itself an answer gets none."""
    if board.envelope.holds(Reported):
        worker_messages.on_report_refused(board, str(error))
    if board.envelope.answers:
        return None
    return Refused(error.message, error.hint, error.code, error.facts)


def _advance(board: BoardTransaction) -> None:
    """Do what follows every rule: apply its consequences, hand out work, and start merges."""
    consequences.apply_all(board)
    handing_out = board.live and health.check_disk_room(board)
    while handing_out:
        offers.advance(board)
        consequences.apply_all(board)
        handing_out = dispatch.dispatch_one(board)
        consequences.apply_all(board)
    main_line.start_merges(board)
    if board.live:
        health.set_check_timer(board)


def _on_task(rule: TaskRule) -> Rule:
    """Wrap a rule in what every proposal on a task goes through."""

    def apply(board: BoardTransaction, proposal: m.OnTask) -> Body:
        task = board.task(proposal.task)
        # An external agent that plays a built-in worker writes in that worker's name.
        builtin_workers.act_as(board, board.sender)
        if proposal.version not in (0, task.meta.version):
            raise Conflict(
                f"Task {task.id} has changed since version {proposal.version}.",
                f"Read version {task.meta.version}, and propose it again.",
            )
        health.record_write(board, task)
        entry_number = rule(board, task, proposal)
        health.pause_if_flooded(board, task)
        return m.Committed(task.id, entry_number or 0)

    return apply


def _alert(board: BoardTransaction, alert: m.Alert) -> Body:
    board.require("manage", "An alert")
    board.notify("alert", alert.text)
    return m.Committed("")


def _serve(board: BoardTransaction, _: m.Serve) -> Body:
    """Set every timer again, for a service that has just started."""
    board.require("manage", "Starting the board")
    mail.clear_from_tasks(board)
    health.fail_tasks_of_departed(board)
    for task in board.held_tasks():
        task.work.last_heard = board.now
        if task.holder in board.builtin_workers and task.work.request_id:
            builtin_workers.set_assignment_timer(board, task)
        elif task.holder in board.attached:
            health.set_lapse_timer(board, task)
    for task in board.offered_tasks():
        offers.renew(task)
    for schedule in SCHEDULES.values(board.txn):
        schedules.set_timer(board, schedule)
    return m.Committed("")


def _on_event(board: BoardTransaction, event: Event) -> None:
    if event.type == steers.READ:
        marks.on_read(board, event)
    elif event.run:
        code_tasks.follow_run(board, event.run)
        if event.type == "run.steered":
            posting.on_run_steered(board, event)
    elif event.type == "agent.detached":
        health.on_detached(board, event.text)
    elif board.live:
        health.fail_tasks_of_departed(board)


def _on_effect_result(board: BoardTransaction, result: Body) -> None:
    purpose, _, id = board.envelope.slot.partition("/")
    match purpose, result:
        case Slot.LAUNCH, m.Launched():
            work.on_launched(board, board.task(id), result)
        case Slot.LAUNCH, Failed():
            work.on_launch_failed(board, board.task(id), result.error)
        case Slot.RECOMMEND, m.RecommendedBranch():
            code_tasks.on_recommended(board, board.task(id), result)
        case Slot.CHECK, m.Checked():
            gate.on_checked(board, board.task(id), result.problems)
        case Slot.CHECK, Failed():
            gate.on_check_failed(board, board.task(id), result.error)
        case Slot.MERGE, m.MergeResult() | Failed():
            main_line.on_merge_ended(board, board.project(id), result)
        case _:
            pass


def _on_timer(board: BoardTransaction, _: m.Due) -> None:
    if not board.live:  # A service sets every timer again when it starts.
        return
    purpose, _slash, id = board.envelope.slot.partition("/")
    match purpose:
        case Slot.LAPSE:
            task = board.task(id)
            if task.holder not in board.builtin_workers:
                health.on_lapse_timer(board, task)
            elif task.status == "working":
                builtin_workers.on_assignment_timer(board, task)
        case Slot.SCHEDULE:
            schedules.on_timer(board, id)
        case Slot.HEALTH:
            health.check_all(board)
        case _:  # An offer's timer only causes a turn, since every turn advances the offers.
            pass


TASK_RULES: dict[type[m.OnTask], TaskRule] = {
    m.ChangeTask: edit.change_task,
    m.MoveTask: edit.move_to_project,
    m.ArchiveTask: edit.archive,
    m.Claim: moves.claim,
    m.SetStatus: moves.set_status,
    m.Decline: offers.decline,
    m.AddReview: outcomes.add_review,
    m.Progress: thread.report_progress,
    m.AddComment: thread.add_comment,
    m.HandOff: thread.hand_off,
    m.AddDecision: thread.add_decision,
    m.AddObservation: thread.add_observation,
    m.Resolve: thread.resolve_observation,
    m.AddCheckpoint: checkpoints.add_checkpoint,
    m.Tell: commander.tell,
    m.SetBudget: budget.set_budget,
}
OTHER_RULES: dict[type[Body], Rule] = {
    # From people and attached agents.
    m.FileTask: create.file_proposed_task,
    m.ArchiveDone: edit.archive_done,
    m.PutProject: projects.put_project,
    m.PutLine: main_line.put_line,
    m.PutSchedule: schedules.put_schedule,
    m.PutLesson: learning.put_lesson,
    m.SendMail: mail.send,
    m.ReadMail: mail.mark_thread_read,
    m.ForgetPerson: people.forget,
    m.Alert: _alert,
    m.Serve: _serve,
    Answer: checkpoints.on_answer,
    # From built-in workers.
    BoardCall: worker_messages.on_board_call,
    Reported: worker_messages.on_report,
    AssignmentFailed: worker_messages.on_assignment_failed,
    NeedsPerson: worker_messages.on_needs_person,
    # From a run's manager, and from a task's chair.
    Understood: code_tasks.on_run_answer,
    Refused: code_tasks.on_run_answer,
    Decide: deadlocks.decide,
    # From the router.
    Event: _on_event,
    Crashed: crashes.on_crash,
    Escalation: worker_messages.on_worker_crashing,
    m.Due: _on_timer,
    m.Launched: _on_effect_result,
    m.RecommendedBranch: _on_effect_result,
    m.Checked: _on_effect_result,
    m.MergeResult: _on_effect_result,
    Failed: _on_effect_result,
}
