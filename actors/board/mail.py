"""Mail: one to one, in threads.

Everyone can see a task, so the one in which a worker answers a mail holds only that mail's id.
"""

from typing import Literal

import msgspec

from ...storage.database import Table, numbered
from ...storage.errors import Denied, Error, NotFound
from ...storage.text import headline
from ..agents.prompts import prompt
from ..kernel.instructions import Announce
from ..kernel.records import HUMAN
from . import thread
from .entries import ENTRIES, Injection, Move
from .messages import Committed, Letter, ReadMail, SendMail
from .records import NUMBERS, REMOVED, TASKS, Task
from .sheet import Sheet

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


def send(sheet: Sheet, asked: SendMail) -> Committed:
    me, text, first = sheet.actor, asked.text.strip(), None
    if not text:
        raise Error("The mail has no text.")
    if asked.in_reply_to:
        first = _find(sheet, asked.in_reply_to)
        to = first.to if first.sender == me else first.sender
        if len(THREADS.values(sheet.txn, f"{first.thread}|")) >= MAX_THREAD:
            raise Error(f"A thread holds at most {MAX_THREAD:,} mails.", "Start another.")
    elif not (to := asked.to.strip()):
        raise Error("The mail has no recipient.", "Give `to`, or `in_reply_to`.")
    if not (address := sheet.address_of(to)):
        raise NotFound(
            f"There is nobody called {to!r}.", "See `folkmoot agent list` and `user list`."
        )
    if address == me:
        raise Error("Mail cannot go to its own sender.")
    number = sheet.number("mail")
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
        time=sheet.now,
    )
    sheet.put(MAILS, mail.id, mail)
    for table, key in ((BOXES, me), (BOXES, address), (UNREAD, address), (THREADS, mail.thread)):
        sheet.put(table, f"{key}|{numbered(number)}", mail.id)
    if first and first.to == me:
        _mark(sheet, first)
    # The event is for all to see, so it holds none of the text.
    sheet.out.append(
        Announce("mail.sent", f"From {me} to {address}.", {"mail": mail.id, "to": address})
    )
    _deliver(sheet, mail)
    return Committed(mail.id)


def _deliver(sheet: Sheet, mail: Mail) -> None:
    if mail.to.startswith(HUMAN):
        sheet.notify("mail", f"{mail.sender}: {mail.title}", to=mail.to, mail=mail.id)
    elif mail.to not in sheet.crew:
        sheet.send(mail.to, Letter(mail.id, mail.sender, mail.kind, mail.title, mail.text))
    elif mail.kind == "request" and (task := thread.ask(sheet, mail.to, PRIVATE, None)):
        task.mail = mail.id


def for_its_worker(sheet: Sheet, task: Task) -> str:
    """The mail that `task` answers, if it is to the task's holder."""
    mail = sheet.get(MAILS, task.mail) if task.mail else None
    if not mail or mail.to != task.holder:
        return ""
    return prompt("mail", {"sender": mail.sender, "title": mail.title, "text": mail.text})


def answer(sheet: Sheet, task: Task, text: str) -> None:
    """As its worker. Nothing goes to someone who was removed meanwhile."""
    if not _find(sheet, task.mail).sender.endswith(REMOVED):
        send(sheet, SendMail(text=text, in_reply_to=task.mail))


def _find(sheet: Sheet, id: str) -> Mail:
    return of_party(sheet.get(MAILS, id.strip().lower()), id, sheet.actor)


def of_party(mail: Mail | None, id: str, who: str) -> Mail:
    if not mail:
        raise NotFound(f"There is no mail {id!r}.")
    if who not in (mail.sender, mail.to):
        raise Denied(f"Mail {mail.id} is between two others.", "Write to one of them afresh.")
    return mail


def _mark(sheet: Sheet, mail: Mail) -> None:
    mail.read = True
    sheet.put(MAILS, mail.id, mail)
    sheet.put(UNREAD, f"{mail.to}|{numbered(mail.number)}", None)


def read(sheet: Sheet, asked: ReadMail) -> Committed:
    ids = THREADS.values(sheet.txn, f"{_find(sheet, asked.id).thread}|")
    unread = [mail for id in ids if (mail := _find(sheet, id)).to == sheet.actor and not mail.read]
    for mail in unread:
        _mark(sheet, mail)
    return Committed(asked.id, len(unread))


def forget(sheet: Sheet, person: str) -> None:
    """Whoever gets the name next finds nothing. The other party of a thread keeps it."""
    prefix = f"{person}|"
    for id in BOXES.values(sheet.txn, prefix):
        mail = MAILS.find(sheet.txn, id, "mail")
        if mail.sender == person:
            mail.sender += REMOVED
        else:
            mail.to += REMOVED
        sheet.put(MAILS, id, mail)
    for table in (BOXES, UNREAD):
        for key, _ in table.items(sheet.txn, prefix):
            sheet.put(table, key, None)


def clear_from_tasks(sheet: Sheet) -> None:
    """Once for a store: the first release copied a mail into its task, and logged that prompt."""
    if sheet.get(NUMBERS, _CLEARED):
        return
    sheet.put(NUMBERS, _CLEARED, 1)
    for id in [id for id, task in TASKS.items(sheet.txn) if task.mail]:
        task = sheet.task(id)
        if task.terms.description == PRIVATE:
            continue
        task.terms = msgspec.structs.replace(task.terms, description=PRIVATE)
        for key, entry in ENTRIES.items(sheet.txn, f"{id}|"):
            if isinstance(entry, Injection):
                blank = Move(number=entry.number, by=entry.by, time=entry.time, text=PRIVATE)
                sheet.put(ENTRIES, key, blank)
