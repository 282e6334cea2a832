"""The workers that the runtime plays itself, on the one agent loop."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from ....storage.errors import Error
from ...agents.assignments import BOARD_TASK
from ...agents.control_tools import board_tools as tools
from ...agents.control_tools.by_name import CONTROLS
from ...agents.control_tools.commander_tools import Distil, Reassign
from ...agents.control_tools.reports import Reply
from ...agents.messages import (
    ACTIVITY,
    Assign,
    AssignmentFailed,
    BoardCall,
    Reported,
    Stop,
    spawn_agent,
)
from ...kernel import documents
from ...kernel.instructions import Cancel, Remind
from ...kernel.records import ACTORS
from ...safety.approvals import waiting
from ...tools.base import parse
from .. import mail
from .. import messages as m
from ..briefing import briefs, context, layers, learning
from ..planning import commander
from ..records import ADDRESS, DOCS, GENERAL, OWN_TYPES, REPLY, REVIEW, Task, TaskDefinition
from ..tasks import checkpoints, create, lifecycle, thread
from ..transaction import BoardTransaction

SUMMARY = "Summary"
# What these write hangs on the task, for all to see.
PUBLIC_TOOLS = (
    tools.AddOutput.NAME,
    tools.Comment.NAME,
    tools.Observe.NAME,
    tools.RecordDecision.NAME,
    tools.ReportProgress.NAME,
)


def address(task: Task, name: str) -> str:
    return f"{name}/{task.scope}/{task.id}"


def ending_tools(board: BoardTransaction, task: Task) -> tuple[str, ...]:
    """The tools that may end its turn. The first is the usual one."""
    if task.goal_state:
        return commander.ends(task, task.goal_state)
    if task.internal_kind == "distil":
        return (Distil.NAME,)
    if task.gives_verdict:
        return (tools.Verdict.NAME,) + (tools.AskPerson.NAME,) * (not task.internal_kind)
    if task.internal_kind or task.definition.type == REPLY:
        return (Reply.NAME,)
    ends = (tools.Finish.NAME, tools.HandOver.NAME, tools.AskPerson.NAME)
    ends += (tools.Delegate.NAME,) * (task.depth < board.limits.depth)
    return ends + (tools.Rebut.NAME,) * (task.gate.rebuttable and not task.pipeline)


def assign(board: BoardTransaction, task: Task) -> None:
    """A worker goes on in its context. The commander gets a fresh one, except to try again."""
    worker, card, ends = (
        address(task, task.holder),
        board.builtin_workers[task.holder],
        ending_tools(board, task),
    )
    if ends[0] not in card.tools:
        board.move(task, "escalated", f"The card of {task.holder} lacks the tool {ends[0]}.")
        return
    last = ACTIVITY.get(board.txn, f"{task.scope}|{worker}")
    if task.goal_state and not (task.failures or task.continuations or task.permits_held_call):
        last = None
    background = documents.load(board.store, task.background, m.Background)
    told = context.compose(board, task, task.holder, card, background, ends)
    if not last:
        layers.log(board, task, told)
        if command := task.goal_state:
            command.read_in_turn = len(command.events), command.messages_received
    text = f"{briefs.news(board, task)}\n\n{told.closing}" if last else told.prompt
    if letter := mail.for_its_worker(board, task):  # Beside what is logged.
        card = replace(card, tools=tuple(name for name in card.tools if name not in PUBLIC_TOOLS))
        text = text if last else f"{letter}\n\n{text}"
    work = Assign(
        task=BOARD_TASK,
        values={"task": text},
        tree=task.tree,
        context=last.context if last else "",
        ends=ends,
        area="board",
        permit=task.permits_held_call and bool(last),
        renew=not (task.failures or task.continuations),
        private=bool(letter),
        overseer=ADDRESS,
    )
    task.request_id, task.permits_held_call, task.news = (
        f"{task.id}:{board.number('ticket')}",
        False,
        "",
    )
    spawn = spawn_agent(worker, replace(card, prompt=told.system), thread.branch_of(task))
    spawn.run = task.scope
    board.out += [spawn, Remind(f"lapse/{task.id}", board.limits.turn, m.Due())]
    board.send(worker, work, id=task.request_id)


def _catch_up(board: BoardTransaction, task: Task, name: str) -> None:
    last = ACTIVITY.get(board.txn, f"{task.scope}|{address(task, name)}")
    if last and task.request_id and last.assignment_id == task.request_id and task.tree is not None:
        _keep(task, last.tree)


def _keep(task: Task, tree: str) -> None:
    """What a reviewer or a replier writes stays in its own workspace."""
    task.tree = (
        task.tree if task.internal_kind or task.needed_type in (REVIEW, *OWN_TYPES) else tree
    )


def stop(board: BoardTransaction, task: Task, name: str) -> None:
    _catch_up(board, task, name)
    board.out.append(Cancel(f"launch/{task.id}"))
    if task.request_id:
        board.send(address(task, name), Stop())
    task.request_id = ""


def cut_off(board: BoardTransaction, task: Task) -> None:
    """Time that is spent waiting for a person does not count."""
    worker = address(task, task.holder)
    if any(request.agent == worker for request in waiting(board.txn, task.scope)):
        board.out.append(Remind(f"lapse/{task.id}", board.limits.turn, m.Due()))
    elif task.continuations >= board.limits.continuations:
        lifecycle.fail(board, task, f"It ran out of time {task.continuations + 1} times.")
    else:
        _catch_up(board, task, task.holder)
        task.continuations, task.news = (
            task.continuations + 1,
            "Your turn ran out of time. Carry on.",
        )
        board.announce("task.continued", task)
        assign(board, task)


def task_of(board: BoardTransaction, worker: str, ticket: str = "") -> Task | None:
    """The task that `worker` is at work on. From here on, the turn's changes are by its name."""
    actor = ACTORS.get(board.txn, worker)
    if not actor or actor.supervisor != ADDRESS:
        return None
    task = board.task(worker.rpartition("/")[2])
    current = task.status == "working" and worker == address(task, task.holder)
    if not current or not task.request_id or ticket not in ("", task.request_id):
        return None
    board.actor = task.holder
    return task


def _as(kind: type[Any], task: Task, arguments: Any) -> Any:
    try:
        return msgspec.convert(msgspec.to_builtins(arguments) | {"task": task.id}, kind)
    except msgspec.ValidationError as error:
        raise Error(f"{error}.") from error


def posted(board: BoardTransaction, task: Task, post: BoardCall) -> str:
    """A board tool, which does what the same call to the API would."""
    arguments = parse(CONTROLS[post.tool], post.arguments)
    rules: dict[type[Any], tuple[type[Any], Callable[[BoardTransaction, Task, Any], object]]] = {
        tools.Comment: (m.AddComment, thread.commented),
        tools.RecordDecision: (m.AddDecision, thread.decided),
        tools.Observe: (m.AddObservation, thread.observed),
        tools.ReportProgress: (m.Progress, thread.progressed),
    }
    thread.heard(board, task)
    match arguments:
        case tools.ReadBoard(task=id) if id:
            return briefs.seen_from(board, [task], board.task(id))
        case Reassign():
            commander.reassign(board, task, arguments)
        case tools.ReadBoard():
            others = (board.task(id) for id in board.newest(task.project, 50))
            return "\n".join(map(briefs.signal, others))
        case tools.AddOutput():
            thread.output(board, task, _as(m.AddOutput, task, arguments), post.tree)
        case tools.Mail():
            mail.send(board, _as(m.SendMail, task, arguments))
        case _:
            kind, rule = rules[type(arguments)]
            rule(board, task, _as(kind, task, arguments))
    return "Noted."


def reported(board: BoardTransaction, task: Task, report: Reported) -> None:
    _keep(task, report.tree)
    task.request_id = ""
    match said := documents.load(board.store, board.envelope.ref, CONTROLS[report.tool]):
        case _ if task.goal_state:
            commander.reported(board, task, task.goal_state, said)
        case Distil():
            learning.distilled(board, task, said)
            lifecycle.hand_in(board, task, f"{len(said.lessons)} distilled.")
        case Reply() if task.internal_kind:
            lifecycle.hand_in(board, task, said.text)
        case Reply():
            _reply(board, task, said.text)
        case tools.Finish():
            _finished(board, task, said, report.tree)
        case tools.Rebut():
            thread.commented(board, task, m.AddComment(task="", text=said.text, kind="rebuttal"))
        case tools.Verdict():
            lifecycle.reviewed(board, task, _as(m.AddReview, task, said))
        case tools.HandOver():
            thread.handed_off(board, task, _as(m.HandOff, task, said))
        case tools.AskPerson():
            checkpoints.raised(board, task, _as(m.AddCheckpoint, task, said))
        case tools.Delegate():
            for part in said.subtasks:
                terms = msgspec.convert(
                    asdict(part) | {"risk": task.definition.risk}, TaskDefinition
                )
                create.proposed(board, m.FileTask(definition=terms, parent=task.id))
            lifecycle.close_attempt(board, task, "delegated")
            task.preferred_agent, task.news = task.holder, "Your subtasks have ended."
            board.move(task, "blocked", "It waits for its subtasks.", task.holder)
            task.blocked_by_board = True
        case _:
            raise Error(f"{report.tool} ends no task.")


def _finished(board: BoardTransaction, task: Task, said: tools.Finish, tree: str) -> None:
    """A summary stands in for outputs, except where files are what was asked for."""
    for path in said.outputs:
        thread.output(board, task, m.AddOutput(task="", title=path[-300:], path=path), tree)
    owes_files = task.needed_type == DOCS and task.project != GENERAL
    if task.pipeline or not (owes_files or task.outputs.keys() - {SUMMARY}):
        summary = m.AddOutput(
            task="", title=task.stage if task.pipeline else SUMMARY, content=said.summary
        )
        thread.output(board, task, summary, None)
    else:
        task.outputs.pop(SUMMARY, None)
    lifecycle.hand_in(board, task, said.summary, said.confidence, said.evidence)


def _reply(board: BoardTransaction, task: Task, text: str) -> None:
    if task.mail_id:
        mail.answer(board, task, text)
    else:
        thread.commented(
            board,
            board.task(task.definition.about),
            m.AddComment(task="", text=f"@{task.filed_by} {text}"),
        )
    lifecycle.finish(board, task, "It has replied.", ADDRESS)
    task.archived = True


def refused(board: BoardTransaction, task: Task, why: str) -> None:
    """The board did not take what it handed in."""
    task.request_id = ""
    lifecycle.fail(board, task, f"What it handed in was refused: {why}")


def stuck(board: BoardTransaction, task: Task, said: AssignmentFailed) -> None:
    _keep(task, said.tree)
    task.request_id = ""
    if said.kind == "risk" and said.action != "terminate":
        checkpoints.raised(
            board, task, m.AddCheckpoint(task=task.id, text=said.reason, kind="approval")
        )
        task.permits_held_call = True
    elif mail.for_its_worker(board, task):  # The reason may be in its own words.
        mail.answer(board, task, f"No answer could be given. {said.reason} {said.suggestion}")
        board.move(task, "escalated", "It gave no answer, and has mailed the sender why.")
    elif said.action or said.kind == "cognitive":
        board.move(task, "escalated", said.reason)
    else:
        lifecycle.fail(board, task, said.reason)
