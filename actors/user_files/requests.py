"""The requests that `UserFiles` takes, and their results."""

from typing import Literal

import msgspec

from ...storage.files.scan import Skipped
from ..kernel.envelope import Body, Kind, SystemMessage
from ..settings.run import RunSettings

ADDRESS = "desk"  # Stored, and named in cards.
Form = Literal["files", "markers", "undo", "patch", "git-branch"]


class FileRequest(Body, frozen=True):
    KIND = Kind.QUERY


class Take(FileRequest, frozen=True):
    """Take a snapshot of a person's folder."""

    folder: str
    by: str

    def summary(self) -> str:
        return self.folder


class Taken(msgspec.Struct, frozen=True):
    snapshot: str
    files: int
    skipped: list[Skipped]


class Checkout(FileRequest, frozen=True):
    """Write a tree into a new or empty folder."""

    tree: str
    folder: str

    def summary(self) -> str:
        return self.folder


class CheckedOut(msgspec.Struct, frozen=True):
    folder: str
    files: int


class UseTool(FileRequest, frozen=True):
    """Use a tool in a person's folder."""

    tool: str
    arguments: str  # The address of their JSON.
    settings: RunSettings = msgspec.field(name="setup")

    def summary(self) -> str:
        return self.tool


class TryOut(FileRequest, frozen=True):
    """Use a tool in a meeting's scratch copy."""

    meeting: str
    branch: str
    tool: str
    arguments: str
    detached: bool = False  # For a command: the answer comes at its start, and has no result.

    def summary(self) -> str:
        return self.tool


class StopCommand(FileRequest, frozen=True):
    """Stop a command in a meeting's scratch copy or, with no `id`, all that run there."""

    meeting: str
    branch: str
    id: str = ""


class Deliver(FileRequest, frozen=True):
    """Apply accepted work in one of the forms, or undo that."""

    run: str
    form: Form
    branch: str = ""
    dry_run: bool = False
    line: bool = False  # `run` names a project, whose accepted changes are meant.
    tests_only: bool = False  # The run's blind tests are meant, whether or not it is accepted.

    def summary(self) -> str:
        return self.form


class Export(FileRequest, frozen=True):
    """The one delivery that writes nothing, so it takes fewer rights."""

    run: str
    line: bool = False
    tests_only: bool = False


class Delivered(msgspec.Struct, kw_only=True):
    run: str
    folder: str
    written: bool = False
    added: list[str] = []
    modified: list[str] = []
    removed: list[str] = []
    conflicts: list[str] = []
    flagged: list[str] = []  # Files that can run code later, outside any sandbox.
    overlaps: list[str] = []  # For a git branch: files that had uncommitted work at the start.
    unmarkable: list[str] = []  # Those of the conflicts that markers cannot show.
    renamed: dict[str, str] = {}  # Files of the work that the person has moved, and where to.
    untested: list[str] = []  # Where the folder, with the work, differs from the tested tree.
    unchecked: str = ""  # Why the folder could not be compared with that tree.
    test_command: str = ""  # For the person's shell, if either of the last two is set.
    commit: str = ""
    patch: str = ""  # Where it is not UTF-8, only `patch_base64` is exact.
    patch_base64: bytes = b""


class Finished(SystemMessage, frozen=True):
    """The result of a request's effect, which is passed on as the answer."""

    result: str  # A document.
    tree: str | None = None  # After `TryOut`: the files as the tool left them.
