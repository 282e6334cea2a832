"""The rules for what is added to a task: comments, handoffs, outputs, decisions and progress."""

import posixpath
import re

from ....storage.content import trees
from ....storage.db.database import numbered
from ....storage.errors import Conflict, Denied, Error, NotFound, coded
from ...agents.messages import RUN_CONTROLS, RunControls, Steer
from ...kernel import documents
from ...kernel.records import ACTORS, HUMAN
from .. import messages as m
from ..planning import goals
from ..records import CODE, OWN_TYPES, REPLY, Task, TaskDefinition
from ..transaction import BoardTransaction
from . import create, lifecycle
from .entries import ENTRIES, Comment, Decision, Observation, Output
from .states import HELD

MAX_ENTRIES = 10_000
MAX_OUTPUTS = 200
MAX_MENTIONS = 20
MAX_STEERS = 100
_MENTION = re.compile(r"(?<![\w@])@((?:human://)?\w(?:[\w.@-]{0,58}\w)?)", re.ASCII)
HANDOFF = {
    "done": "Done",
    "decisions": "Key decisions",
    "next_steps": "Next steps",
    "risks": "Risks",
}


def branch_of(task: Task) -> str:
    """What its worker goes by, in a steer and in a recording."""
    return f"{task.id}-{task.holder}"


def heard(board: BoardTransaction, task: Task) -> None:
    """Whatever its holder writes is a heartbeat. Too much of it is a flood."""
    if board.actor != task.holder or task.status not in HELD or task.holder.startswith(HUMAN):
        return
    since, count = task.recent_writes if board.now - task.recent_writes[0] < 60 else (board.now, 0)
    task.recent_writes = since, count + 1
    task.last_heard = board.now if task.status == "working" else task.last_heard


def may_add(board: BoardTransaction, task: Task, text: str) -> str:
    if not (board.may("note") or board.may("claim") or board.actor in board.builtin_workers):
        raise Denied(f"{board.actor} may only look at a task.")
    if task.entry_count >= MAX_ENTRIES:
        raise coded("too_large", f"A task takes at most {MAX_ENTRIES:,} entries.")
    if not text.strip():
        raise Error("There is no text.")
    return text.strip()


def _own_work(board: BoardTransaction, task: Task) -> None:
    if not board.may("decide"):
        lifecycle.require_holder(board, task)


def commented(board: BoardTransaction, task: Task, said: m.AddComment) -> int:
    text = may_add(board, task, said.text)
    if said.kind.startswith(
        ("debate", "approach", "rebuttal", "briefing", "decision")
    ) and not board.may("decide"):
        if said.kind != "rebuttal":
            raise Denied(f"Only the board records a comment of the kind {said.kind}.")
        lifecycle.require_holder(board, task)
    named = filter(None, map(board.address_of, _MENTION.findall(text)[:MAX_MENTIONS]))
    mentions = [address for address in dict.fromkeys(named) if address != board.actor]
    entry = board.note(task, Comment(text=text, kind=said.kind, mentions=mentions))
    board.announce("task.commented", task, f"{board.actor} commented.")
    if said.kind == "rebuttal" and task.holder == board.actor:
        lifecycle.rebut(board, task, text)
    for address in mentions:
        _wake(board, task, address, text)
    return entry.number


def _wake(board: BoardTransaction, task: Task, address: str, text: str) -> None:
    """In a pipeline, a mention only notifies."""
    if address.startswith(HUMAN):
        board.notify("mention", f"{board.actor}: {text}", task.id, address)
    elif address not in board.builtin_workers:
        board.send(address, m.Mentioned(task.id, task.project, board.actor, text))
    elif task.holder == address and task.status == "working":
        steers = (board.get(RUN_CONTROLS, task.scope) or RunControls()).steers
        steer = Steer(board.number("ticket"), branch_of(task), f"{board.actor}: {text[:5000]}")
        board.put(RUN_CONTROLS, task.scope, RunControls(steers=[*steers, steer][-MAX_STEERS:]))
    elif not task.pipeline:
        ask(board, address, f"{board.actor} wrote to you:\n{text}", task)


def ask(board: BoardTransaction, worker: str, text: str, about: Task | None) -> Task | None:
    """A worker of ours answers in a small task. It answers no other such, or they could loop."""
    if board.actor in board.builtin_workers or not (board.may("note") or board.may("claim")):
        return None
    title, project = f"Reply to {board.actor}", about.project if about else ""
    terms = TaskDefinition(
        title=title,
        description=text[:20_000],
        type=REPLY,
        assignee=worker,
        about=about.id if about else "",
        retries=0,
    )
    return create.file_task(board, m.FileTask(definition=terms, project=project), board.actor)


def handed_off(board: BoardTransaction, task: Task, handoff: m.HandOff) -> int:
    lifecycle.require_holder(board, task)
    if missing := [name for name in HANDOFF if not getattr(handoff, name).strip()]:
        raise Error(
            f"The handoff lacks: {', '.join(missing)}.", "Give all four, if only as 'none'."
        )
    needs = create.checked(handoff.needs or task.needed_type, "what is needed")
    if task.internal_kind or (needs in (CODE, *OWN_TYPES) and task.needed_type != needs):
        raise Denied(f"Only an owner files {needs} tasks.", "Ask for one in a comment.")
    if task.attempts > board.limits.handoffs:
        raise Conflict(f"Task {task.id} has changed hands {task.attempts - 1} times.", "Finish it.")
    text = "\n".join(
        f"{label}: {getattr(handoff, name).strip()}" for name, label in HANDOFF.items()
    )
    entry = board.note(task, Comment(text=text, kind="handoff"))
    lifecycle.close_attempt(board, task, "handed off")
    task.handoff_type, task.barred, task.news = needs, [task.holder], f"From {task.holder}:\n{text}"
    board.move(task, "pending", f"It is handed off, to someone who handles {needs}.", board.actor)
    return entry.number


def output(board: BoardTransaction, task: Task, added: m.AddOutput, workspace: str | None) -> int:
    _own_work(board, task)
    title, content = may_add(board, task, added.title), added.content
    if board.envelope.holds(m.AddOutput) and board.envelope.ref:
        sender = ACTORS.get(board.txn, board.sender)
        assert sender is not None
        content = documents.pull(board.store, sender, board.envelope.ref, str)[0]
    if (content is None) == (not added.path):
        raise Error("An output has either `content` or a `path`.")
    if content is not None:
        file = trees.put_bytes(board.store, content.encode())
        name = (
            title
            if re.fullmatch(r"[\w.-]+\.\w{1,8}", title)
            else f"output-{task.entry_count + 1}.md"
        )
    else:
        path = posixpath.normpath(added.path)
        file = trees.leaf(trees.lookup(board.store, workspace or "", path.encode()))
        if not file or file.kind == "link":
            hint = (
                "Write it first."
                if workspace is not None
                else "You have none here: send `content`."
            )
            raise NotFound(
                f"There is no file {added.path} in the workspace of {board.actor}.", hint
            )
        name = posixpath.basename(path)
    if (key := title if content is not None else name) not in task.outputs and len(
        task.outputs
    ) >= MAX_OUTPUTS:
        raise coded("too_large", f"A task takes at most {MAX_OUTPUTS} outputs of different names.")
    board.announce("task.output", task, title)
    task.last_advanced = board.now
    task.outputs[key] = board.note(task, Output(title=title, name=name, file=file)).number
    return task.outputs[key]


def decided(board: BoardTransaction, task: Task, said: m.AddDecision) -> int:
    _own_work(board, task)
    text = may_add(board, task, said.text)
    board.announce("task.decided", task)
    return board.note(
        task, Decision(text=text, grounds=said.grounds, alternatives=said.alternatives)
    ).number


def observed(board: BoardTransaction, task: Task, said: m.AddObservation) -> int:
    text = may_add(board, task, said.text)
    board.announce("task.observed", task, severity=said.severity)
    if said.severity == "critical":
        board.notify("critical", text, task.id)
    goal = goals.goal_of(board, board.task(task.definition.about) if task.internal_kind else task)
    if goal and goal is not task and said.severity != "info":
        goals.wake(board, goal, f"{board.actor} reports on {task.id} ({said.severity}): {text}")
    entry = Observation(text=text, severity=said.severity, lesson=said.lesson)
    return board.note(task, entry).number


def resolved(board: BoardTransaction, task: Task, said: m.Resolve) -> int:
    _own_work(board, task)
    if not isinstance(
        entry := board.get(ENTRIES, key := f"{task.id}|{numbered(said.number)}"), Observation
    ):
        raise NotFound(f"Task {task.id} has no observation {said.number}.")
    entry.resolved_by = entry.resolved_by or board.actor
    board.put(ENTRIES, key, entry)
    board.announce("task.changed", task)
    return entry.number


def progressed(board: BoardTransaction, task: Task, said: m.Progress) -> None:
    _own_work(board, task)
    if (said.percent or 0) > task.progress or said.stage not in ("", task.stage):
        task.last_advanced = board.now
    if said.stage and said.stage != task.stage:
        if task.pipeline or said.stage not in task.definition.stages:
            own = (
                "The pipeline sets it."
                if task.pipeline
                else f"It has: {', '.join(task.definition.stages) or 'none'}."
            )
            raise Error(f"Task {task.id} cannot go to the stage {said.stage!r}.", own)
        task.stage = said.stage
    if said.stage or said.note or said.percent is not None:
        task.progress = task.progress if said.percent is None else said.percent
        task.note, task.updated = said.note or task.note, board.now
        board.announce("task.progress", task, said.note, percent=task.progress)
