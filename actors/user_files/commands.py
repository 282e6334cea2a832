"""The commands in a meeting's scratch copy: those that run, and the last one that has ended."""

import msgspec

from ...storage.db.database import Table
from ..kernel.envelope import Facts
from ..kernel.instructions import Announce, Delete, Instruction, Put


class Command(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    run: str
    meeting: str
    branch: str
    line: str
    by: str
    started: float
    result: str = ""  # A document, once it has ended.
    tree: str | None = None  # The files that the result is about. None if it was cut short.


# By meeting|branch|id while it runs. The last one that has ended has no id in its key.
COMMANDS = Table("scratch-command", Command)


def prefix(meeting: str, branch: str) -> str:
    return f"{meeting}|{branch}|"


def record_start(command: Command) -> list[Instruction]:
    key = prefix(command.meeting, command.branch) + command.id
    return [Put(COMMANDS, key, command), _event(command)]


def record_end(command: Command) -> list[Instruction]:
    last = prefix(command.meeting, command.branch)
    return [Delete(COMMANDS, last + command.id), Put(COMMANDS, last, command), _event(command)]


def _event(command: Command) -> Announce:
    facts: Facts = {"meeting": command.meeting}
    return Announce("meeting.command", "", facts, command.run, branch=command.branch)
