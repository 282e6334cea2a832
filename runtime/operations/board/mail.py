"""Mail, and a person's notifications."""

import heapq
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.board import messages as m
from ....actors.board.mail import require_party
from ....actors.board.mail_records import BOXES, MAILS, THREADS, UNREAD, Mail
from ....actors.board.records import NUMBERS
from ....actors.board.tasks.definition import Prose, Word
from ....actors.board.tasks.entries import EVERYONE, NOTICES, SEEN, Notice
from ....actors.kernel.instructions import Put
from ....actors.kernel.records import HUMAN
from ....storage.db.database import Txn
from ..base import Caller, Operation
from ..paging import Page, Paged, page_by_number


class Posted(msgspec.Struct, frozen=True):
    id: str
    to: str
    thread: str
    kind: str
    corrected: bool  # `to` was not the other party of the thread, whom a reply always goes to.
    notice: str  # For mail to an agent: when it will be read, or why it will not.


class SendMail(Operation[Posted], frozen=True):
    """Send a mail. A new one is a request, and a reply a notice, unless `kind` says otherwise."""

    ROUTE = "POST /api/mail"
    NEEDS = "board"
    to: Word = ""
    title: Annotated[str, Meta(max_length=300)] = ""
    text: Prose = ""
    kind: Literal["request", "notice"] | None = None
    in_reply_to: Word | None = None

    def perform(self, caller: Caller) -> Posted:
        proposal = m.SendMail(
            to=self.to,
            title=self.title,
            text=self.text,
            kind=self.kind,
            in_reply_to=self.in_reply_to or "",
        )
        id = caller.propose(proposal).id
        with caller.store.read() as txn:
            mail = MAILS.find(txn, id, "mail")
        named = self.to.strip().lower().removeprefix("@")
        corrected = bool(named) and mail.to not in (named, HUMAN + named)
        return Posted(
            id=id,
            to=mail.to,
            thread=mail.thread,
            kind=mail.kind,
            corrected=corrected,
            notice=mail.read_mark.note if mail.read_mark else "",
        )


class Mailbox(Page[Mail], frozen=True, kw_only=True):
    unread: int


def _count_unread(txn: Txn, who: str) -> int:
    return sum(1 for _ in UNREAD.items(txn, f"{who}|"))


class ListMail(Paged[Mail], frozen=True, kw_only=True):
    """List the mail that you sent and were sent, newest first."""

    ROUTE = "GET /api/mail"
    NEEDS = "board"
    unread: bool = False

    def perform(self, caller: Caller) -> Mailbox:
        me = caller.me.address
        with caller.store.read() as txn:
            ids = (UNREAD if self.unread else BOXES).backwards(txn, f"{me}|", self.before_key)
            page = page_by_number(self, (MAILS.find(txn, id, "mail") for id in ids))
            return Mailbox(page.items, page.next, unread=_count_unread(txn, me))


class ShowMail(Operation[Page[Mail]], frozen=True):
    """Show the whole thread of a mail, to its two parties."""

    ROUTE = "GET /api/mail/{id}"
    NEEDS = "board"
    id: str

    def perform(self, caller: Caller) -> Page[Mail]:
        with caller.store.read() as txn:
            mail = require_party(MAILS.get(txn, self.id.lower()), self.id, caller.me.address)
            return Page(
                [MAILS.find(txn, id, "mail") for id in THREADS.values(txn, f"{mail.thread}|")]
            )


class ReadMail(Operation[m.Committed], frozen=True):
    """Mark the thread of a mail as read."""

    ROUTE = "POST /api/mail/{id}/read"
    NEEDS = "board"
    id: Word

    def perform(self, caller: Caller) -> m.Committed:
        return caller.propose(m.ReadMail(id=self.id))


class Notices(Page[Notice], frozen=True, kw_only=True):
    seen: int  # Those with a higher number are new.
    unread_mail: int


class ListNotices(Paged[Notice], frozen=True):
    """List your notifications, newest first."""

    ROUTE = "GET /api/notifications"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Notices:
        me = caller.me.address
        with caller.store.read() as txn:
            mine = NOTICES.backwards(txn, f"{me}|", self.before_key)
            everyones = NOTICES.backwards(txn, f"{EVERYONE}|", self.before_key)
            page = page_by_number(self, heapq.merge(mine, everyones, key=lambda n: -n.number))
            seen = SEEN.get(txn, me) or 0
            return Notices(page.items, page.next, seen=seen, unread_mail=_count_unread(txn, me))


class SeeNotices(Operation[m.Committed], frozen=True):
    """Mark your notifications as seen, up to a number or else all."""

    ROUTE = "POST /api/notifications/seen"
    NEEDS = "view"
    number: Annotated[int, Meta(ge=0, le=10**15)] | None = None

    def perform(self, caller: Caller) -> m.Committed:
        with caller.store.read() as txn:
            newest = NUMBERS.get(txn, "notice") or 0
        number = newest if self.number is None else min(self.number, newest)
        caller.kernel.submit(caller.me, [Put(SEEN, caller.me.address, number)])
        return m.Committed("", number)
