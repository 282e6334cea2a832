"""Sending a task's messages to whoever works on it: to each agent once, and in order.

A built-in worker gets a `Steer`, a run an `AddSteer` that its manager turns into one, and an
attached agent a message in its inbox.
"""

from msgspec.structs import replace

from ...agents.messages import Steer
from ...agents.prompts import prompt
from ...kernel import documents
from ...runs.messages import AddSteer, Redefine
from ...runs.records import MAKERS, RUNS
from ..briefing import briefs
from ..mail_records import MAILS
from ..messages import Assigned, Mentioned
from ..tasks.records import Message, Task
from ..transaction import BoardTransaction
from . import marks

MAX_WITH_ASSIGNMENT = 20_000  # Characters. Further messages follow on their own.


def for_agent(task: Task, agent: str) -> list[Message]:
    return [message for message in task.work.messages if message.to in ("", agent)]


def _unsent(task: Task, agent: str) -> list[Message]:
    return [message for message in for_agent(task, agent) if agent not in message.sent_to]


def text_of(board: BoardTransaction, message: Message) -> str:
    mail = board.get(MAILS, message.mail_id) if message.mail_id else None
    if not mail:
        return documents.load(board.store, message.text, str)
    name = "mail-reply-request" if mail.kind == "request" else "mail-reply"
    return prompt(
        name, {"id": mail.id, "sender": mail.sender, "title": mail.title, "text": mail.text}
    )


def _with_definition(board: BoardTransaction, task: Task, message: Message) -> str:
    """Return the text for an agent that knows an older definition. The last edit has the new."""
    text = text_of(board, message)
    edits = [each for each in task.work.messages if each.kind == "edit"]
    if edits and message is edits[-1]:
        return f"{text} It is now:\n{briefs.definition_text(task)}"
    return text


# To a built-in worker.


def steers_for_worker(board: BoardTransaction, task: Task, *, starts_afresh: bool) -> list[Steer]:
    """Return the messages that the holder has not been sent yet, which then count as sent."""
    steers: list[Steer] = []
    for message in _unsent(task, task.holder):
        message.sent_to.append(task.holder)
        text = text_of(board, message) if starts_afresh else _with_definition(board, task, message)
        steers.append(Steer(message.number, "", text, message.by, message.receipt))
    return steers


def holds_up_hand_in(task: Task) -> bool:
    """Whether a message crossed with the worker's hand-in. Each holds up only one."""
    crossed = [
        message
        for message in for_agent(task, task.holder)
        if not (message.is_read or message.has_held_up)
    ]
    for message in crossed:
        message.has_held_up = True
    return bool(crossed)


# To an attached agent.


def assign_attached(board: BoardTransaction, task: Task) -> None:
    """Tell the holder that the task is its own, with the news and the messages that wait."""
    parts = [task.definition.title, task.work.news]
    receipts: list[str] = []
    for message in _unsent(task, task.holder):
        text = _with_definition(board, task, message)
        if receipts and sum(map(len, parts)) + len(text) > MAX_WITH_ASSIGNMENT:
            break
        message.sent_to.append(task.holder)
        message.is_assignment = True
        parts.append(text)
        receipts.append(message.receipt)
    text = "\n".join(filter(None, parts))
    board.send(task.holder, Assigned(task.id, task.project, text, receipts))


def to_attached(board: BoardTransaction, task: Task, agent: str) -> None:
    for message in _unsent(task, agent):
        message.sent_to.append(agent)
        comment = board.entry(task, message.entry) if message.kind == "comment" else None
        text = comment.text if comment else _with_definition(board, task, message)
        board.send(agent, Mentioned(task.id, task.project, message.by, text, [message.receipt]))


# To a run.


def to_run(board: BoardTransaction, task: Task, *, is_new: bool = False) -> None:
    """Send the task's run its messages. An edit gives it a new requirement, unless it is new."""
    run = task.code.run
    manager = f"manager/{run}"
    for message in task.work.messages:
        if run in message.sent_to or not _is_for_a_run(message):
            continue
        message.sent_to.append(run)
        steer = AddSteer(text_of(board, message), by=message.by, receipt=message.receipt)
        if message.kind == "edit" and not is_new:
            ref = documents.publish(
                board.store, run, "requirement", briefs.requirement(board, task)
            )
            board.send(manager, Redefine(replace(steer, to="pm")), ref=ref)
        elif message.kind == "edit" or message.to == marks.EVERYONE:
            board.send(manager, steer)
        else:
            for role in [message.to] if message.to else roles_that_may_see_code(board, task):
                board.send(manager, replace(steer, to=role))


def _is_for_a_run(message: Message) -> bool:
    """Whether a run is told. Another agent's words could carry one side's work to the other."""
    is_addressed = message.to in ("", marks.EVERYONE, *MAKERS)
    return is_addressed and (message.is_persons or message.kind == "edit")


def roles_that_may_see_code(board: BoardTransaction, task: Task) -> list[str]:
    """Return who is told words that may quote the code. The tester never is."""
    return ["pm", "coder"] if pm_is_at_work(board, task) else ["coder"]


def pm_is_at_work(board: BoardTransaction, task: Task) -> bool:
    """Whether a spec is being written for the task, or is yet to be."""
    run = RUNS.get(board.txn, task.code.run)
    return run is None or run.latest_version.state != "active"
