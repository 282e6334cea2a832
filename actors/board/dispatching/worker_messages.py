"""The rules for what a built-in worker sends: calls of board tools, and how its assignment ends.

A tool does what the same call to the API would, so most are turned into that proposal.
"""

from typing import TypeVar

import msgspec
from msgspec.structs import asdict

from ....storage.content.contexts import ACKNOWLEDGED
from ....storage.errors import Conflict, Error
from ...agents.control_tools import board_tools as tools
from ...agents.control_tools.by_name import CONTROLS
from ...agents.control_tools.commander_tools import Distil, Reassign
from ...agents.control_tools.reports import Reply
from ...agents.messages import AssignmentFailed, BoardAnswer, BoardCall, NeedsPerson, Reported
from ...agents.prompts import prompt
from ...kernel import documents
from ...kernel.envelope import Escalation
from ...tools.base import parse
from .. import mail
from .. import messages as m
from ..briefing import briefs, learning
from ..hearing import marks, sending
from ..planning import commander
from ..records import ADDRESS
from ..reviews import outcomes
from ..tasks import attempts, checkpoints, create, lifecycle, thread
from ..tasks.definition import DOCS, GENERAL, TaskDefinition
from ..tasks.records import Task
from ..transaction import BoardTransaction
from . import builtin_workers, health

P = TypeVar("P", bound=m.Proposal)
SUMMARY = "Summary"  # The title of the output that stands in for any other.
MAX_LISTED = 50


def on_board_call(board: BoardTransaction, call: BoardCall) -> BoardAnswer:
    task = builtin_workers.act_as(board, board.sender)
    if not task:
        raise Conflict("You are at work on no task.")
    arguments = parse(CONTROLS[call.tool], call.arguments)
    health.record_write(board, task)
    if isinstance(arguments, tools.ReadBoard):
        text = _read_board(board, task, arguments.task)
    else:
        _write_board(board, task, arguments, call.tree)
        text = ACKNOWLEDGED
    health.pause_if_flooded(board, task)
    return BoardAnswer(text)


def _read_board(board: BoardTransaction, task: Task, other_id: str) -> str:
    if other_id:
        return briefs.seen_from(board, [task], board.task(other_id))
    newest = board.newest_ids(task.project, MAX_LISTED)
    return "\n".join(briefs.one_line(board.task(id)) for id in newest)


def _write_board(board: BoardTransaction, task: Task, call: object, tree: str) -> None:
    match call:
        case tools.Comment():
            thread.add_comment(board, task, _as_proposal(m.AddComment, task, call))
        case tools.RecordDecision():
            thread.add_decision(board, task, _as_proposal(m.AddDecision, task, call))
        case tools.Observe():
            thread.add_observation(board, task, _as_proposal(m.AddObservation, task, call))
        case tools.ReportProgress():
            thread.report_progress(board, task, _as_proposal(m.Progress, task, call))
        case tools.AddOutput():
            thread.add_output(board, task, _as_proposal(m.AddOutput, task, call), tree)
        case tools.Mail():
            mail.send(board, _as_proposal(m.SendMail, task, call), task.id)
        case Reassign():
            commander.reassign(board, task, call)
        case _:
            raise TypeError(f"The board has no rule for the tool {type(call).__name__}.")


def _as_proposal(kind: type[P], task: Task, call: object) -> P:
    """Make a proposal on `task` out of the fields of the same names in a tool's arguments."""
    try:
        return msgspec.convert(msgspec.to_builtins(call) | {"task": task.id}, kind)
    except msgspec.ValidationError as error:
        raise Error(f"{error}.") from error


def _end_assignment(board: BoardTransaction) -> Task | None:
    """Return the task whose current assignment the envelope answers, with that closed."""
    task = builtin_workers.act_as(board, board.sender, board.envelope.answers)
    if task:
        task.work.request_id = ""
    return task


def on_report(board: BoardTransaction, report: Reported) -> None:
    task = _end_assignment(board)
    if not task:
        return
    builtin_workers.keep_work(task, report.tree)
    if sending.holds_up_hand_in(task):
        task.work.news = prompt("came-meanwhile")
        builtin_workers.assign(board, task)
        return
    call = documents.load(board.store, board.envelope.ref, CONTROLS[report.tool])
    if task.goal_state:
        commander.on_report(board, task, task.goal_state, call)
        return
    match call:
        case tools.Finish():
            _finish(board, task, call, report.tree)
        case tools.SubmitReview():
            outcomes.add_review(board, task, _as_proposal(m.AddReview, task, call))
        case tools.Rebut():
            rebuttal = m.AddComment(task=task.id, text=call.text, kind="rebuttal")
            thread.add_comment(board, task, rebuttal)
        case tools.HandOver():
            thread.hand_off(board, task, _as_proposal(m.HandOff, task, call))
        case tools.AskPerson():
            checkpoints.add_checkpoint(board, task, _as_proposal(m.AddCheckpoint, task, call))
        case tools.Delegate():
            _delegate(board, task, call)
        case Reply() if task.is_internal:
            lifecycle.hand_in(board, task, call.text)
        case Reply():
            _reply(board, task, call.text)
        case Distil():
            learning.add_distilled(board, task, call)
            lifecycle.hand_in(board, task, f"{len(call.lessons)} distilled.")
        case _:
            raise Error(f"{report.tool} ends no task.")


def _finish(board: BoardTransaction, task: Task, call: tools.Finish, tree: str) -> None:
    """Hand the work in. Its summary stands in for outputs, except where files were asked for."""
    for path in call.outputs:
        thread.add_output(
            board, task, m.AddOutput(task=task.id, title=path[-300:], path=path), tree
        )
    owes_files = task.needed_type == DOCS and task.project != GENERAL
    has_outputs = any(name != SUMMARY for name in task.progress.outputs)
    if task.pipeline or not (owes_files or has_outputs):
        title = task.progress.stage if task.pipeline else SUMMARY
        summary = m.AddOutput(task=task.id, title=title, content=call.summary)
        thread.add_output(board, task, summary, workspace=None)
    else:
        task.progress.outputs.pop(SUMMARY, None)
    lifecycle.hand_in(board, task, call.summary, call.confidence, call.evidence)


def _delegate(board: BoardTransaction, task: Task, call: tools.Delegate) -> None:
    for subtask in call.subtasks:
        fields = asdict(subtask) | {"risk": task.definition.risk}
        definition = msgspec.convert(fields, TaskDefinition)
        create.file_proposed_task(board, m.FileTask(definition=definition, parent=task.id))
    attempts.close(board, task, "delegated")
    task.routing.preferred_agent = task.holder
    task.work.news = "Your subtasks have ended."
    board.move(task, "blocked", "It waits for its subtasks.", task.holder)
    task.wait.blocked_by_board = True


def _reply(board: BoardTransaction, task: Task, text: str) -> None:
    if task.meta.mail_id:
        mail.mark_read_by_holder(board, task)
        mail.answer(board, task, text)
    else:
        marks.mark_read(board, task.meta.mention, task.holder)
        subject = board.task(task.definition.about)
        comment = m.AddComment(task=subject.id, text=f"@{task.meta.filed_by} {text}")
        thread.add_comment(board, subject, comment)
    lifecycle.finish(board, task, "It has replied.", ADDRESS)
    task.meta.archived = True


def on_report_refused(board: BoardTransaction, why: str) -> None:
    """Fail the attempt of a worker whose report the board did not take."""
    if task := _end_assignment(board):
        lifecycle.fail(board, task, f"What it handed in was refused: {why}")


def on_assignment_failed(board: BoardTransaction, failure: AssignmentFailed) -> None:
    task = _end_assignment(board)
    if not task:
        return
    builtin_workers.keep_work(task, failure.tree)
    if failure.kind == "risk" and failure.action != "terminate":
        approval = m.AddCheckpoint(task=task.id, text=failure.reason, kind="approval")
        checkpoints.add_checkpoint(board, task, approval)
        task.work.permits_held_call = True
    elif mail.text_for_holder(board, task):  # The reason may quote the mail, so it stays private.
        mail.answer(board, task, f"No answer could be given. {failure.reason} {failure.suggestion}")
        board.move(task, "escalated", "It gave no answer, and has mailed the sender why.")
    elif failure.action or failure.kind == "cognitive":
        board.move(task, "escalated", failure.reason)
    else:
        lifecycle.fail(board, task, failure.reason)


def on_needs_person(board: BoardTransaction, message: NeedsPerson) -> None:
    if task := builtin_workers.act_as(board, board.sender):
        board.move(task, "escalated", message.error)


def on_worker_crashing(board: BoardTransaction, escalation: Escalation) -> None:
    if task := builtin_workers.act_as(board, escalation.child):
        lifecycle.fail(board, task, f"Its worker keeps crashing: {escalation.error}")
