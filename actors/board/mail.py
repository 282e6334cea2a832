"""Mail: one to one, in threads.

Everyone can see a task, so the one in which a worker answers a mail holds only that mail's id.
"""

from typing import Literal

import msgspec

from ...storage.db.database import Table, numbered
from ...storage.errors import Denied, Error, NotFound
from ...storage.text import headline
from ..agents.prompts import prompt
from ..kernel.instructions import Announce
from ..kernel.records import HUMAN
from .messages import Committed, Letter, ReadMail, SendMail
from .records import NUMBERS
from .tasks import replies
from .tasks.entries import ENTRIES, Injection, Move
from .tasks.records import REMOVED, TASKS, Task
from .transaction import BoardTransaction

MAX_THREAD = 1000
PRIVATE = "It answers a private mail."
_CLEARED = "mail-cleared-from-tasks"


class Mail(msgspec.Struct, kw_only=True):
    id: str
    number: int
    thread: str  # The id of its first mail.
    sender: str
    to: str
    title: str
    text: str
    kind: Literal["request", "notice"]
    in_reply_to: str
    time: float
    read: bool = False


MAILS = Table("letter", Mail)
BOXES = Table("letter-box", str)  # person|number, for both parties
THREADS = Table("letter-thread", str)  # thread|number
UNREAD = Table("letter-unread", str)  # person|number


def send(board: BoardTransaction, request: SendMail) -> Committed:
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
    )
    board.put(MAILS, id, mail)
    board.put(BOXES, _key(mail.sender, mail), id)
    board.put(BOXES, _key(recipient, mail), id)
    board.put(UNREAD, _key(recipient, mail), id)
    board.put(THREADS, _key(mail.thread, mail), id)
    if original and original.to == board.actor:
        _mark_read(board, original)
    # The event is for all to see, so it holds none of the text.
    line = f"From {mail.sender} to {recipient}."
    board.emit(Announce("mail.sent", line, {"mail": id, "to": recipient}))
    _deliver(board, mail)
    return Committed(id)


def _key(person_or_thread: str, mail: Mail) -> str:
    return f"{person_or_thread}|{numbered(mail.number)}"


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
    return address


def _deliver(board: BoardTransaction, mail: Mail) -> None:
    if mail.to.startswith(HUMAN):
        board.notify("mail", f"{mail.sender}: {mail.title}", to=mail.to, mail=mail.id)
    elif mail.to not in board.builtin_workers:
        letter = Letter(
            id=mail.id, by=mail.sender, kind=mail.kind, title=mail.title, text=mail.text
        )
        board.send(mail.to, letter)
    elif mail.kind == "request":
        reply_task = replies.ask_for_reply(board, mail.to, PRIVATE, about=None)
        if reply_task:
            reply_task.meta.mail_id = mail.id


def text_for_holder(board: BoardTransaction, task: Task) -> str:
    """Return the mail that `task` answers as a prompt, if that mail is to the task's holder."""
    mail = board.get(MAILS, task.meta.mail_id) if task.meta.mail_id else None
    if not mail or mail.to != task.holder:
        return ""
    return prompt("mail", {"sender": mail.sender, "title": mail.title, "text": mail.text})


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


def _mark_read(board: BoardTransaction, mail: Mail) -> None:
    mail.read = True
    board.put(MAILS, mail.id, mail)
    board.delete(UNREAD, _key(mail.to, mail))


def mark_thread_read(board: BoardTransaction, request: ReadMail) -> Committed:
    ids = THREADS.values(board.txn, f"{_find(board, request.id).thread}|")
    mails = [_find(board, id) for id in ids]
    unread = [mail for mail in mails if mail.to == board.actor and not mail.read]
    for mail in unread:
        _mark_read(board, mail)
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
