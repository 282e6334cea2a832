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
from .messages import Committed, ForgetPerson, Letter, ReadMail, SendMail
from .records import NUMBERS, TASKS, Task
from .tasks import thread
from .tasks.entries import ENTRIES, NOTICES, SEEN, Injection, Move
from .transaction import BoardTransaction

MAX_THREAD = 1000
PRIVATE = "It answers a private mail."
REMOVED = " (removed)"  # After an address. No name has a space, so nobody can have that one.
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


def send(board: BoardTransaction, asked: SendMail) -> Committed:
    me, text, first = board.actor, asked.text.strip(), None
    if not text:
        raise Error("The mail has no text.")
    if asked.in_reply_to:
        first = _find(board, asked.in_reply_to)
        to = first.to if first.sender == me else first.sender
        if len(THREADS.values(board.txn, f"{first.thread}|")) >= MAX_THREAD:
            raise Error(f"A thread holds at most {MAX_THREAD:,} mails.", "Start another.")
    elif not (to := asked.to.strip()):
        raise Error("The mail has no recipient.", "Give `to`, or `in_reply_to`.")
    if not (address := board.address_of(to)):
        raise NotFound(
            f"There is nobody called {to!r}.", "See `folkmoot agent list` and `user list`."
        )
    if address == me:
        raise Error("Mail cannot go to its own sender.")
    number = board.number("mail")
    mail = Mail(
        id=f"m{number}",
        number=number,
        thread=first.thread if first else f"m{number}",
        sender=me,
        to=address,
        title=headline(asked.title, 300) or (first.title if first else headline(text, 72)),
        text=text,
        kind=asked.kind or ("notice" if first else "request"),
        in_reply_to=first.id if first else "",
        time=board.now,
    )
    board.put(MAILS, mail.id, mail)
    for table, key in ((BOXES, me), (BOXES, address), (UNREAD, address), (THREADS, mail.thread)):
        board.put(table, f"{key}|{numbered(number)}", mail.id)
    if first and first.to == me:
        _mark(board, first)
    # The event is for all to see, so it holds none of the text.
    board.out.append(
        Announce("mail.sent", f"From {me} to {address}.", {"mail": mail.id, "to": address})
    )
    _deliver(board, mail)
    return Committed(mail.id)


def _deliver(board: BoardTransaction, mail: Mail) -> None:
    if mail.to.startswith(HUMAN):
        board.notify("mail", f"{mail.sender}: {mail.title}", to=mail.to, mail=mail.id)
    elif mail.to not in board.builtin_workers:
        board.send(mail.to, Letter(mail.id, mail.sender, mail.kind, mail.title, mail.text))
    elif mail.kind == "request" and (task := thread.ask(board, mail.to, PRIVATE, None)):
        task.mail_id = mail.id


def for_its_worker(board: BoardTransaction, task: Task) -> str:
    """The mail that `task` answers, if it is to the task's holder."""
    mail = board.get(MAILS, task.mail_id) if task.mail_id else None
    if not mail or mail.to != task.holder:
        return ""
    return prompt("mail", {"sender": mail.sender, "title": mail.title, "text": mail.text})


def answer(board: BoardTransaction, task: Task, text: str) -> None:
    """As its worker. Nothing goes to someone who was removed meanwhile."""
    if not _find(board, task.mail_id).sender.endswith(REMOVED):
        send(board, SendMail(text=text, in_reply_to=task.mail_id))


def _find(board: BoardTransaction, id: str) -> Mail:
    return require_party(board.get(MAILS, id.strip().lower()), id, board.actor)


def require_party(mail: Mail | None, id: str, who: str) -> Mail:
    if not mail:
        raise NotFound(f"There is no mail {id!r}.")
    if who not in (mail.sender, mail.to):
        raise Denied(f"Mail {mail.id} is between two others.", "Write to one of them afresh.")
    return mail


def _mark(board: BoardTransaction, mail: Mail) -> None:
    mail.read = True
    board.put(MAILS, mail.id, mail)
    board.put(UNREAD, f"{mail.to}|{numbered(mail.number)}", None)


def read(board: BoardTransaction, asked: ReadMail) -> Committed:
    ids = THREADS.values(board.txn, f"{_find(board, asked.id).thread}|")
    unread = [mail for id in ids if (mail := _find(board, id)).to == board.actor and not mail.read]
    for mail in unread:
        _mark(board, mail)
    return Committed(asked.id, len(unread))


def forget(board: BoardTransaction, asked: ForgetPerson) -> Committed:
    """Whoever gets the name next finds nothing. The other party of a thread keeps it."""
    board.require("manage", "Removing a person")
    person, prefix = asked.address, f"{asked.address}|"
    for id in BOXES.values(board.txn, prefix):
        mail = MAILS.find(board.txn, id, "mail")
        if mail.sender == person:
            mail.sender += REMOVED
        else:
            mail.to += REMOVED
        board.put(MAILS, id, mail)
    for table in (BOXES, UNREAD):
        for key, _ in table.items(board.txn, prefix):
            board.put(table, key, None)
    for key, _ in NOTICES.items(board.txn, prefix):
        board.put(NOTICES, key, None)
    board.put(SEEN, person, None)
    return Committed(person)


def clear_from_tasks(board: BoardTransaction) -> None:
    """Once for a store: the first release copied a mail into its task, and logged that prompt."""
    if board.get(NUMBERS, _CLEARED):
        return
    board.put(NUMBERS, _CLEARED, 1)
    for id in [id for id, task in TASKS.items(board.txn) if task.mail_id]:
        task = board.task(id)
        if task.definition.description == PRIVATE:
            continue
        task.definition = msgspec.structs.replace(task.definition, description=PRIVATE)
        for key, entry in ENTRIES.items(board.txn, f"{id}|"):
            if isinstance(entry, Injection):
                blank = Move(number=entry.number, by=entry.by, time=entry.time, text=PRIVATE)
                board.put(ENTRIES, key, blank)
