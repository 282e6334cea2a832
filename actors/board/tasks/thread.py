"""The rules for what is added to a task: comments, handoffs, outputs, decisions and progress."""

import posixpath
import re

from ....storage.content import trees
from ....storage.errors import Conflict, Denied, Error, NotFound, coded
from ...kernel import documents
from ...kernel.records import ACTORS
from .. import messages as m
from ..hearing import mentions
from ..planning import goals
from ..transaction import BoardTransaction
from . import attempts, create, lifecycle
from .definition import CODE, RESERVED_TYPES
from .entries import Comment, CommentKind, Decision, Observation, Output
from .records import Task
from .states import HELD

MAX_ENTRIES = 10_000
MAX_OUTPUTS = 200
# Only the board, or a person who may decide, writes a comment of these kinds.
RESERVED_COMMENTS: tuple[CommentKind, ...] = (
    "approach",
    "steer",
    "briefing",
    "decision",
    "debate_argument",
    "debate_rebuttal",
    "debate_judgment",
    "rebuttal_response",
)
HANDOFF_LABELS = {
    "done": "Done",
    "decisions": "Key decisions",
    "next_steps": "Next steps",
    "risks": "Risks",
}
_FILE_NAME = re.compile(r"[\w.-]+\.\w{1,8}")


def entry_text(board: BoardTransaction, task: Task, text: str) -> str:
    """Return the text for a new entry, or raise if the sender cannot add it to the task."""
    if not board.may_write:
        raise Denied(f"{board.actor} may only look at a task.")
    if task.meta.entry_count >= MAX_ENTRIES:
        raise coded("too_large", f"A task takes at most {MAX_ENTRIES:,} entries.")
    if not text.strip():
        raise Error("There is no text.")
    return text.strip()


def _require_holder_or_decider(board: BoardTransaction, task: Task) -> None:
    if not board.may("decide"):
        attempts.require_holder(board, task)


def add_comment(board: BoardTransaction, task: Task, comment: m.AddComment) -> int:
    text = entry_text(board, task, comment.text)
    if comment.kind in RESERVED_COMMENTS and not board.may("decide"):
        raise Denied(f"Only the board records a comment of the kind {comment.kind}.")
    if comment.kind == "rebuttal":
        _require_holder_or_decider(board, task)
    entry = board.add_entry(task, Comment(text=text, kind=comment.kind))
    board.announce("task.commented", task, f"{board.actor} commented.")
    if comment.kind == "rebuttal" and task.holder == board.actor:
        lifecycle.rebut(board, task, text)
    mentions.deliver(board, task, entry)
    return entry.number


def hand_off(board: BoardTransaction, task: Task, handoff: m.HandOff) -> int:
    attempts.require_holder(board, task)
    notes: dict[str, str] = {name: getattr(handoff, name).strip() for name in HANDOFF_LABELS}
    if missing := [name for name, note in notes.items() if not note]:
        raise Error(
            f"The handoff lacks: {', '.join(missing)}.", "Give all four, if only as 'none'."
        )
    needed = create.valid_name(handoff.needs or task.needed_type, "what is needed")
    if task.is_internal or (needed in (CODE, *RESERVED_TYPES) and needed != task.needed_type):
        raise Denied(f"Only an owner files {needed} tasks.", "Ask for one in a comment.")
    if task.history.attempts > board.limits.handoffs:
        raise Conflict(
            f"Task {task.id} has changed hands {task.history.attempts - 1} times.", "Finish it."
        )
    text = "\n".join(f"{HANDOFF_LABELS[name]}: {note}" for name, note in notes.items())
    entry = board.add_entry(task, Comment(text=text, kind="handoff"))
    attempts.close(board, task, "handed off")
    task.routing.handoff_type = needed
    task.routing.barred = [task.holder]
    task.work.news = f"From {task.holder}:\n{text}"
    board.move(task, "pending", f"It is handed off, to someone who handles {needed}.", board.actor)
    return entry.number


def add_output(
    board: BoardTransaction, task: Task, request: m.AddOutput, workspace: str | None
) -> int:
    """Add content, or a file of the tree `workspace`, in the place of any output of that name."""
    _require_holder_or_decider(board, task)
    title = entry_text(board, task, request.title)
    content = _content_of(board, request)
    if (content is None) == (not request.path):
        raise Error("An output has either `content` or a `path`.")
    if content is not None:
        file = trees.put_bytes(board.store, content.encode())
        file_name = (
            title if _FILE_NAME.fullmatch(title) else f"output-{task.meta.entry_count + 1}.md"
        )
        key = title
    else:
        file = _file_in(board, workspace, request.path)
        file_name = posixpath.basename(posixpath.normpath(request.path))
        key = file_name
    if key not in task.progress.outputs and len(task.progress.outputs) >= MAX_OUTPUTS:
        raise coded("too_large", f"A task takes at most {MAX_OUTPUTS} outputs of different names.")
    board.announce("task.output", task, title)
    task.attempt.last_advanced = board.now
    if task.status not in HELD:  # Someone may be deciding on the work as they have read it.
        task.meta.version += 1
    entry = board.add_entry(task, Output(title=title, name=file_name, file=file))
    task.progress.outputs[key] = entry.number
    return entry.number


def _content_of(board: BoardTransaction, request: m.AddOutput) -> str | None:
    """Return the output's content, which is a document if it was too large for the message."""
    if not (board.envelope.holds(m.AddOutput) and board.envelope.ref):
        return request.content
    sender = ACTORS.get(board.txn, board.sender)
    assert sender is not None
    return documents.pull(board.store, sender, board.envelope.ref, str)[0]


def _file_in(board: BoardTransaction, workspace: str | None, path: str) -> trees.Entry:
    file = trees.leaf(trees.lookup(board.store, workspace or "", posixpath.normpath(path).encode()))
    if not file or file.kind == "link":
        hint = "You have none here: send `content`." if workspace is None else "Write it first."
        raise NotFound(f"There is no file {path} in the workspace of {board.actor}.", hint)
    return file


def add_decision(board: BoardTransaction, task: Task, request: m.AddDecision) -> int:
    _require_holder_or_decider(board, task)
    text = entry_text(board, task, request.text)
    board.announce("task.decided", task)
    decision = Decision(text=text, grounds=request.grounds, alternatives=request.alternatives)
    return board.add_entry(task, decision).number


def add_observation(board: BoardTransaction, task: Task, request: m.AddObservation) -> int:
    text = entry_text(board, task, request.text)
    severity = request.severity
    board.announce("task.observed", task, severity=severity)
    if severity == "critical":
        board.notify("critical", text, task.id)
    goal = goals.goal_of(board, board.subject_of(task) if task.is_internal else task)
    if goal and goal is not task and severity != "info":
        goals.wake_commander(
            board, goal, f"{board.actor} reports on {task.id} ({severity}): {text}"
        )
    observation = Observation(text=text, severity=severity, lesson=request.lesson)
    return board.add_entry(task, observation).number


def resolve_observation(board: BoardTransaction, task: Task, request: m.Resolve) -> int:
    _require_holder_or_decider(board, task)
    entry = board.entry(task, request.number)
    if not isinstance(entry, Observation):
        raise NotFound(f"Task {task.id} has no observation {request.number}.")
    entry.resolved_by = entry.resolved_by or board.actor
    board.put_entry(task, entry)
    board.announce("task.changed", task)
    return entry.number


def report_progress(board: BoardTransaction, task: Task, report: m.Progress) -> None:
    _require_holder_or_decider(board, task)
    if report.stage and report.stage != task.progress.stage:
        _set_stage(task, report.stage)
        task.attempt.last_advanced = board.now
    if report.percent is not None:
        if report.percent > task.progress.percent:
            task.attempt.last_advanced = board.now
        task.progress.percent = report.percent
    if report.stage or report.note or report.percent is not None:  # More than a heartbeat.
        task.progress.note = report.note or task.progress.note
        task.meta.updated = board.now
        board.announce("task.progress", task, report.note, percent=task.progress.percent)


def _set_stage(task: Task, stage: str) -> None:
    problem = f"Task {task.id} cannot go to the stage {stage!r}."
    if task.pipeline:
        raise Error(problem, "The pipeline sets it.")
    if stage not in task.definition.stages:
        raise Error(problem, f"It has: {', '.join(task.definition.stages) or 'none'}.")
    task.progress.stage = stage
