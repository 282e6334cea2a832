"""Turning what someone has said into a message for the agent that does a task's work."""

from ...kernel import documents
from ...kernel.envelope import Event
from ...kernel.records import HUMAN
from ...runs.controls import MAX_STEERS
from ...runs.records import MAKERS, RUNS
from ..mail_records import Mail
from ..planning import goals
from ..records import TASK_OF_RUN
from ..tasks.entries import AnyEntry, Comment, Move
from ..tasks.records import Message, MessageKind, Task
from ..transaction import BoardTransaction
from . import marks

MAX_MESSAGES = 100  # A task keeps so many. Past that, the oldest that was read goes.
TOO_MANY = f"{MAX_MESSAGES} messages wait already, so this one is not passed on."


def post_comment(board: BoardTransaction, task: Task, entry: AnyEntry, to: str = "") -> None:
    text = f"{board.actor} writes: {entry.text}"
    _post(board, task, entry, _message(board, task, "comment", entry, to), text)


def post_reason(board: BoardTransaction, task: Task, entry: AnyEntry, deed: str, text: str) -> None:
    """Post the words that a person gave with a deed, such as "sent the work back"."""
    message = _message(board, task, "reason", entry)
    _post(board, task, entry, message, f"{board.actor} {deed}: {text}")


def post_edit(board: BoardTransaction, task: Task, entry: Move, changed: list[str]) -> None:
    """Post that the task asks for something else. `sending` adds what it asks for by then."""
    fields = ", ".join(name.replace("_", " ") for name in changed)
    text = f"{board.actor} has edited the task: its {fields}."
    _post(board, task, entry, _message(board, task, "edit", entry), text)
    wake_commander(board, task)


def wake_commander(board: BoardTransaction, task: Task) -> None:
    """Have a goal's commander read its messages now, and not only when a subtask ends."""
    if task.is_goal and task.open_children and not marks.is_over(task):
        goals.wake_commander(board, task, f"{board.actor} has written to you.")


def post_mail(board: BoardTransaction, task: Task, mail: Mail) -> None:
    """Post a reply to the worker's own mail. The task holds only the mail's id."""
    message = Message(
        number=board.next_sequence_number(),
        receipt=mail.id,
        kind="mail",
        by=mail.sender,
        to=mail.to,
        mail_id=mail.id,
    )
    if _keep(board, task, message):
        mail.read_mark = marks.outlook(board, task, message)
    else:
        mail.read_mark = marks.unheard(mail.to, TOO_MANY)


def on_run_steered(board: BoardTransaction, event: Event) -> None:
    """Put a person's steer of a run in the thread of its task, for any later run too."""
    task_id = board.get(TASK_OF_RUN, event.run)
    run = RUNS.get(board.txn, event.run)
    if not task_id or not run or "steer" not in event.data:
        return
    steer = run.controls.steers[int(event.data["steer"]) - 1]
    if not (steer.by.startswith(HUMAN) and steer.receipt.startswith(f"{run.id}|")):
        return  # The board sent it.
    task = board.task(task_id)
    entry = board.add_entry(task, Comment(text=steer.text, kind="steer"), steer.by)
    to = steer.to or marks.EVERYONE
    if to not in (*MAKERS, marks.EVERYONE):  # A branch, which a later run does not have.
        to = "coder"
    message = _message(board, task, "steer", entry, to)
    message.receipt = steer.receipt
    message.sent_to = [run.id]
    _post(board, task, entry, message, steer.text)


def _message(
    board: BoardTransaction, task: Task, kind: MessageKind, entry: AnyEntry, to: str = ""
) -> Message:
    return Message(
        number=board.next_sequence_number(),
        receipt=marks.receipt_for(task, entry.number, to),
        kind=kind,
        by=entry.by,
        to=to,
        entry=entry.number,
    )


def _post(
    board: BoardTransaction, task: Task, entry: AnyEntry, message: Message, text: str
) -> None:
    message.text = documents.publish(board.store, "", "board", text)
    if why := _why_closed_to(board, task, message):
        mark = marks.unheard(message.to, why)
    elif _keep(board, task, message):
        mark = marks.outlook(board, task, message)
    else:
        mark = marks.unheard(message.to, TOO_MANY)
    entry.read_marks.append(mark)
    board.put_entry(task, entry)
    if marks.is_in_persons_hands(task) and task.holder != message.by:
        board.notify("mention", text, task.id, task.holder)


def _why_closed_to(board: BoardTransaction, task: Task, message: Message) -> str:
    if task.meta.mail_id and message.by != task.meta.filed_by:
        return "Its worker answers a private mail, and nobody else."
    run = RUNS.get(board.txn, task.code.run)
    if run and len(run.controls.steers) >= MAX_STEERS and message.kind in ("comment", "reason"):
        return f"A run takes at most {MAX_STEERS} steers."
    return ""


def _keep(board: BoardTransaction, task: Task, message: Message) -> bool:
    """Add the message to the task, and return whether there was room."""
    messages = task.work.messages
    if len(messages) >= MAX_MESSAGES:
        # Other agents cannot crowd a person out.
        spare = [old for old in messages if old.is_read]
        spare += [old for old in messages if message.is_persons and not old.is_persons]
        if not spare:
            return False
        messages.remove(spare[0])
        marks.give_up(board, task, spare[0], TOO_MANY)
    messages.append(message)
    board.mark_changed(task)
    return True
