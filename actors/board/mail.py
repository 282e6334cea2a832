"""Mail: one to one, in threads.

Everyone can see a task, so the one in which a worker answers a mail holds only that mail's id.
"""

from itertools import islice

import msgspec

from ...storage.db.database import numbered
from ...storage.errors import Denied, Error, NotFound
from ...storage.text import clip, headline
from ..agents.prompts import prompt
from ..kernel.instructions import Announce
from ..kernel.records import HUMAN
from .hearing import marks, posting
from .mail_records import BOXES, MAILS, THREADS, UNREAD, Mail
from .messages import Committed, Letter, ReadMail, SendMail
from .records import NUMBERS
from .tasks import replies
from .tasks.entries import ENTRIES, Injection, Move, ReadMark
from .tasks.records import REMOVED, TASKS, Task
from .transaction import BoardTransaction

MAX_THREAD = 1000
MAX_EARLIER = 10  # The mails of its thread that a worker is shown with a request.
MAX_QUOTE = 3000  # Characters of each.
PRIVATE = "It answers a private mail."
_CLEARED = "mail-cleared-from-tasks"


def send(board: BoardTransaction, request: SendMail, task_id: str = "") -> Committed:
    """Send a mail. A reply to one from a built-in worker goes to its work on the task `task_id`."""
    text = request.text.strip()
    if not text:
        raise Error("The mail has no text.")
    original = _find(board, request.in_reply_to) if request.in_reply_to else None
    recipient = _recipient(board, request, original)
    number = board.next_number("mail")
    id = f"m{number}"
    mail = Mail(
        id=id,
        number=number,
        thread=original.thread if original else id,
        sender=board.actor,
        to=recipient,
        title=headline(request.title, 300) or (original.title if original else headline(text, 72)),
        text=text,
        kind=request.kind or ("notice" if original else "request"),
        in_reply_to=original.id if original else "",
        time=board.now,
        task=task_id or (original.task if original else ""),
    )
    board.put(MAILS, id, mail)
    board.put(BOXES, mail.key_under(mail.sender), id)
    board.put(BOXES, mail.key_under(recipient), id)
    board.put(UNREAD, mail.key_under(recipient), id)
    board.put(THREADS, mail.key_under(mail.thread), id)
    if original and original.to == board.actor and board.actor not in board.builtin_workers:
        marks.mark_mail_read(board, original)
    # The event is for all to see, so it holds none of the text.
    line = f"From {mail.sender} to {recipient}."
    board.emit(Announce("mail.sent", line, {"mail": id, "to": recipient}))
    _deliver(board, mail)
    return Committed(id)


def _recipient(board: BoardTransaction, request: SendMail, original: Mail | None) -> str:
    """Return the address that a mail goes to. A reply always goes to the other party."""
    if original:
        name = original.to if original.sender == board.actor else original.sender
        if len(THREADS.values(board.txn, f"{original.thread}|")) >= MAX_THREAD:
            raise Error(f"A thread holds at most {MAX_THREAD:,} mails.", "Start another.")
    else:
        name = request.to.strip()
        if not name:
            raise Error("The mail has no recipient.", "Give `to`, or `in_reply_to`.")
    address = board.address_of(name)
    if not address:
        raise NotFound(
            f"There is nobody called {name!r}.",
            "See `folkmoot agent list` and `folkmoot user list`.",
        )
    if address == board.actor:
        raise Error("Mail cannot go to its own sender.")
    if not (address.startswith(HUMAN) or board.may_write):
        raise Denied(
            f"{address} is an agent, and takes no mail from someone who may only look.",
            "Write to a person, or ask an owner to make you a reviewer.",
        )
    return address


def _deliver(board: BoardTransaction, mail: Mail) -> None:
    if mail.to.startswith(HUMAN):
        board.notify("mail", f"{mail.sender}: {mail.title}", to=mail.to, mail=mail.id)
        return
    mail.read_mark = ReadMark(to=mail.to)
    if mail.to not in board.builtin_workers:
        board.send(
            mail.to, Letter(mail.id, mail.sender, mail.kind, mail.title, mail.text, [mail.id])
        )
        mail.read_mark.note = f"It is in the inbox of {mail.to}."
    elif task := _task_that_asked(board, mail):
        posting.post_mail(board, task, mail)
    elif mail.kind == "request" and (reply := replies.ask_for_reply(board, mail.to, PRIVATE, None)):
        reply.meta.mail_id = mail.id
        mail.read_mark.note = f"{mail.to} answers it in the task {reply.id}."
    else:
        mail.read_mark.state = "unheard"
        mail.read_mark.note = f"{mail.to} is not at work on this, and wakes only for a request."


def _task_that_asked(board: BoardTransaction, mail: Mail) -> Task | None:
    """Return the task from which the recipient wrote, if it may yet go on with that."""
    task = board.task(mail.task) if mail.task else None
    if task and task.holder == mail.to and not marks.is_over(task):
        return task
    return None


def text_for_holder(board: BoardTransaction, task: Task) -> str:
    """Return the mail that `task` answers as a prompt, if that mail is to the task's holder."""
    mails = _shown_to_holder(board, task)
    if not mails:
        return ""
    *earlier, mail = mails
    lines = [f"Earlier, {each.sender} wrote: {clip(each.text, MAX_QUOTE)}" for each in earlier]
    text = "\n\n".join([*lines, mail.text])
    return prompt("mail", {"sender": mail.sender, "title": mail.title, "text": text})


def _shown_to_holder(board: BoardTransaction, task: Task) -> list[Mail]:
    """Return the mail that `task` answers, after the last ones before it in its thread."""
    mail = board.get(MAILS, task.meta.mail_id) if task.meta.mail_id else None
    if not mail or mail.to != task.holder:
        return []
    ids = THREADS.items_before(board.txn, f"{mail.thread}|", numbered(mail.number))
    earlier = [board.get(MAILS, id) for _, id in islice(ids, MAX_EARLIER)]
    return [*filter(None, reversed(earlier)), mail]


def mark_read_by_holder(board: BoardTransaction, task: Task) -> None:
    """Mark the mail that was in the prompt of the worker who answers it."""
    for mail in _shown_to_holder(board, task):
        if mail.to == task.holder:
            marks.mark_mail_read(board, mail)


def answer(board: BoardTransaction, task: Task, text: str) -> None:
    """Send a worker's answer to its task's mail, unless the sender was removed meanwhile."""
    if not _find(board, task.meta.mail_id).sender.endswith(REMOVED):
        send(board, SendMail(text=text, in_reply_to=task.meta.mail_id))


def _find(board: BoardTransaction, id: str) -> Mail:
    return require_party(board.get(MAILS, id.strip().lower()), id, board.actor)


def require_party(mail: Mail | None, id: str, reader: str) -> Mail:
    """Return the mail, if there is one and `reader` is its sender or its recipient."""
    if not mail:
        raise NotFound(f"There is no mail {id!r}.")
    if reader not in (mail.sender, mail.to):
        raise Denied(f"Mail {mail.id} is between two others.", "Write to one of them afresh.")
    return mail


def mark_thread_read(board: BoardTransaction, request: ReadMail) -> Committed:
    ids = THREADS.values(board.txn, f"{_find(board, request.id).thread}|")
    mails = [_find(board, id) for id in ids]
    unread = [mail for mail in mails if mail.to == board.actor and not mail.read]
    for mail in unread:
        marks.mark_mail_read(board, mail)
    return Committed(request.id, len(unread))


def forget(board: BoardTransaction, person: str) -> None:
    """Remove a person's mailbox. The other party of each thread keeps it."""
    prefix = f"{person}|"
    for id in BOXES.values(board.txn, prefix):
        mail = MAILS.find(board.txn, id, "mail")
        if mail.sender == person:
            mail.sender += REMOVED
        else:
            mail.to += REMOVED
        board.put(MAILS, id, mail)
    for table in (BOXES, UNREAD):
        for key, _ in table.items(board.txn, prefix):
            board.delete(table, key)


def clear_from_tasks(board: BoardTransaction) -> None:
    """Remove the mail that the first release copied into tasks and their logs, once per store."""
    if board.get(NUMBERS, _CLEARED):
        return
    board.put(NUMBERS, _CLEARED, 1)
    for id in [id for id, task in TASKS.items(board.txn) if task.meta.mail_id]:
        task = board.task(id)
        if task.definition.description == PRIVATE:
            continue
        task.definition = msgspec.structs.replace(task.definition, description=PRIVATE)
        for key, entry in ENTRIES.items(board.txn, f"{id}|"):
            if isinstance(entry, Injection):
                blank = Move(number=entry.number, by=entry.by, time=entry.time, text=PRIVATE)
                board.put(ENTRIES, key, blank)
