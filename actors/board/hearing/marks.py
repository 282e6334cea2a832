"""Showing whether a message has been read and, if not, when it will be or why it will not."""

from ...kernel.envelope import Event
from ...kernel.instructions import Announce
from ...kernel.records import HUMAN
from ..mail_records import MAILS, UNREAD, Mail
from ..records import RUNNER, TASK_OF_RUN
from ..tasks.entries import ReadMark
from ..tasks.records import Message, Task
from ..tasks.states import CLOSED, HELD
from ..transaction import BoardTransaction

EVERYONE = "everyone"  # As the `to` of a message, all the agents of a run.
UNREAD_DOUBT = "It was handed in before a person's message or edit was read."


def receipt_for(task: Task, entry_number: int, to: str) -> str:
    """Return the receipt of an entry's mark. A mail's is its id, and a run's has the run's."""
    return f"{task.id}|{entry_number}|{to}"


def is_over(task: Task) -> bool:
    return task.status in CLOSED or task.code.merging


def is_in_persons_hands(task: Task) -> bool:
    status = task.wait.paused_from or task.status
    return task.holder.startswith(HUMAN) and status in (*HELD, "review")


# Not read yet.


def refresh(board: BoardTransaction, task: Task) -> None:
    """Bring the marks of the unread messages into line with the task."""
    for message in task.unread_messages:
        _show(board, task, message, outlook(board, task, message))


def give_up(board: BoardTransaction, task: Task, message: Message, why: str) -> None:
    """Mark a message that leaves the task before it was read."""
    if not message.is_read:
        _show(board, task, message, unheard(message.to, why))


def doubt_work_if_unread(task: Task) -> None:
    """Have work that was handed in without a person's message wait for a person, at any risk."""
    is_doubtful = any(_casts_doubt(task, message) for message in task.unread_messages)
    if is_doubtful and UNREAD_DOUBT not in task.gate.doubts:
        task.gate.doubts.append(UNREAD_DOUBT)


def _casts_doubt(task: Task, message: Message) -> bool:
    if not task.gate.handed_in or task.is_goal or is_in_persons_hands(task):
        return False
    if task.gate.meeting_accepted:  # A person has seen the work, but not against a later edit.
        return message.kind == "edit"
    return message.is_persons and not message.is_assignment


def outlook(board: BoardTransaction, task: Task, message: Message) -> ReadMark:
    """Return the mark of a message that is not read yet."""
    if is_over(task):
        status = "accepted" if task.code.merging else task.status
        return unheard(message.to, f"Task {task.id} is {status}, so no agent reads this.")
    if is_in_persons_hands(task):
        return unheard(
            message.to, f"No agent does this work: {task.holder.removeprefix(HUMAN)} does."
        )
    is_with_another = task.status in HELD and task.holder not in (RUNNER, message.to)
    if message.to and is_with_another and not task.pipeline:
        return unheard(
            message.to, f"{task.holder} does the work now, and this is for {message.to}."
        )
    if task.holder in message.sent_to and task.holder in board.attached:
        return ReadMark(to=message.to, note=f"It is in the inbox of {task.holder}.")
    return ReadMark(
        to=message.to, note=f"{_reader(task, message)} reads it {_when(task, message)}."
    )


def unheard(to: str, why: str) -> ReadMark:
    return ReadMark(to=to, state="unheard", note=why)


def _reader(task: Task, message: Message) -> str:
    if message.to == EVERYONE:
        return "Each agent"
    if message.to:
        return message.to
    if task.holder == RUNNER:
        return "pm" if message.kind == "edit" else "coder"
    if task.is_goal and task.holder:
        return task.holder
    is_with_holder = task.holder and task.status not in ("pending", "blocked")
    return task.holder if is_with_holder and not task.pipeline else "Whoever does the work"


def _when(task: Task, message: Message) -> str:
    if task.status == "paused":
        return "when the task is resumed"
    if task.status in ("escalated", "failed"):
        return "when the task is retried"
    if task.status == "review" or task.gate.deadlock:
        return "only if the work is sent back"
    if task.work.checkpoint:
        return "once what the task asks is answered"
    if task.status == "waiting_human" and message.kind != "edit":
        return "only if the work goes on"
    if task.pipeline and message.to not in ("", task.holder) and not task.code.run:
        return "if it gets a stage of this task"
    if task.status in HELD or task.is_goal or task.code.run:
        return "before its next model call"
    if task.open_children and not task.history.attempts:
        return "only if the task itself is worked on, after its subtasks"
    return "when work on the task starts"


def _show(board: BoardTransaction, task: Task, message: Message, mark: ReadMark) -> None:
    if message.mail_id and (mail := board.get(MAILS, message.mail_id)):
        if mail.read_mark != mark:
            mail.read_mark = mark
            board.put(MAILS, mail.id, mail)
    elif (entry := board.entry(task, message.entry)) and mark not in entry.read_marks:
        entry.read_marks = [mark if old.to == mark.to else old for old in entry.read_marks]
        board.put_entry(task, entry)


# Read.


def on_read(board: BoardTransaction, event: Event) -> None:
    """Take an agent's word that it has read a message."""
    receipt = str(event.data["receipt"])
    reader = event.actor.partition("/")[0]  # The name of a worker, or a run's role.
    if "|" in receipt:
        mark_read(board, receipt, reader)
    elif mail := board.get(MAILS, receipt):
        mark_mail_read(board, mail)


def mark_read(board: BoardTransaction, receipt: str, reader: str) -> None:
    owner, _, place = receipt.partition("|")
    task_id = board.get(TASK_OF_RUN, owner) or owner
    if not board.has_task(task_id):
        return
    task = board.task(task_id)
    if message := _mark_message_read(task, receipt):
        _add_reader(board, task, message.entry, message.to, reader)
    elif owner == task.id:  # It names an agent that does not do the work.
        number, _, to = place.partition("|")
        _add_reader(board, task, int(number), to, reader)


def _mark_message_read(task: Task, receipt: str) -> Message | None:
    message = next((each for each in task.work.messages if each.receipt == receipt), None)
    if not message:
        return None
    message.is_read = True
    if (state := task.goal_state) and task.status == "working" and not task.unread_messages:
        events_shown, _ = state.shown_in_assignment
        state.shown_in_assignment = (events_shown, state.messages_received)
    return message


def _add_reader(board: BoardTransaction, task: Task, number: int, to: str, reader: str) -> None:
    entry = board.entry(task, number)
    if not entry:
        return
    for mark in entry.read_marks:
        if mark.to == to and reader not in mark.read_by:
            _set_read(mark, reader)
            board.put_entry(task, entry)
            board.announce("task.read", task, f"{reader} has read a message.")


def _set_read(mark: ReadMark, reader: str) -> None:
    mark.state = "read"
    mark.read_by.append(reader)
    mark.note = f"Read by {', '.join(mark.read_by)}."


def mark_mail_read(board: BoardTransaction, mail: Mail) -> None:
    if mail.read:
        return
    mail.read = True
    board.put(MAILS, mail.id, mail)
    board.delete(UNREAD, mail.key_under(mail.to))
    if mail.read_mark:
        _set_read(mail.read_mark, mail.to)
        board.emit(Announce("mail.read", f"{mail.to} has read a mail.", {"mail": mail.id}))
    if mail.task:
        _mark_message_read(board.task(mail.task), mail.id)
