"""People's commands in a scratch copy or a folder: those that run, and the last that has ended."""

import os

import msgspec
import xxhash

from ...storage.db.database import Table
from ..kernel.envelope import Facts
from ..kernel.instructions import Announce, Delete, Instruction, Put


class Command(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    # It runs either in a meeting's scratch copy of a branch, or in a folder.
    run: str = ""
    meeting: str = ""
    branch: str = ""
    folder: str = ""
    line: str
    by: str
    started: float
    result: str = ""  # A document, once it has ended.
    tree: str | None = None  # The files that the result is about. None if it was cut short.

    @property
    def place(self) -> str:
        if self.folder:
            return folder_place(self.folder)
        return scratch_place(self.meeting, self.branch)


# By its place and its id while it runs. The last one that has ended has no id in its key.
COMMANDS = Table("scratch-command", Command)


def scratch_place(meeting: str, branch: str) -> str:
    return f"{meeting}|{branch}|"


def folder_place(folder: str) -> str:
    """A path can be too long for a key."""
    return f"folder|{xxhash.xxh3_128_hexdigest(os.fsencode(folder))}|"


def record_start(command: Command) -> list[Instruction]:
    return [Put(COMMANDS, command.place + command.id, command), _event(command)]


def record_end(command: Command) -> list[Instruction]:
    place = command.place
    return [Delete(COMMANDS, place + command.id), Put(COMMANDS, place, command), _event(command)]


def _event(command: Command) -> Announce:
    if command.folder:
        return Announce("folder.command", "")
    facts: Facts = {"meeting": command.meeting}
    return Announce("meeting.command", "", facts, command.run, branch=command.branch)
