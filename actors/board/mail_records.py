"""Mail as data. `mail.py` has its rules."""

from typing import Literal

import msgspec

from ...storage.db.database import Table, numbered
from .tasks.entries import ReadMark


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
    task: str = ""  # What a built-in worker was at work on when it wrote in this thread.
    read_mark: ReadMark | None = None  # For mail to an agent.

    def key_under(self, person_or_thread: str) -> str:
        return f"{person_or_thread}|{numbered(self.number)}"


MAILS = Table("letter", Mail)
BOXES = Table("letter-box", str)  # person|number, for both parties
THREADS = Table("letter-thread", str)  # thread|number
UNREAD = Table("letter-unread", str)  # person|number
