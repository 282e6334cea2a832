"""The requests that `UserFiles` takes, and their results."""

from typing import Literal

import msgspec

from ...storage.files.scan import Skipped
from ..board.records import MainLine
from ..kernel.envelope import Body, Kind, SystemMessage
from ..settings.run import RunSettings

ADDRESS = "desk"  # Stored, and named in cards.
# "commits" commits the work on no branch, for a pull request.
Form = Literal["files", "markers", "undo", "patch", "git-branch", "commits"]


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


class RunInFolder(FileRequest, frozen=True):
    """Start a command in a person's folder. The answer comes at once, and has no result."""

    arguments: str  # The address of `run_command`'s, as JSON.
    settings: RunSettings = msgspec.field(name="setup")


class StopInFolder(FileRequest, frozen=True):
    """Stop a command in a person's folder or, with no `id`, all that run there."""

    folder: str
    id: str = ""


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
    line: bool = False  # `run` names a project, whose main line is meant.
    tests_only: bool = False  # The run's blind tests are meant, whether or not it is accepted.
    tasks: list[str] = []  # Of that project. With none, all are meant.
    untested: bool = False  # A project's work is delivered with no test run.

    def summary(self) -> str:
        return self.form


class Export(FileRequest, frozen=True):
    """A patch that is only read. It writes and records nothing, so it takes fewer rights."""

    run: str
    line: bool = False
    tests_only: bool = False


class PlanRevert(FileRequest, frozen=True):
    """Work out and test a project's main line without the work of `tasks`."""

    project: str
    line: MainLine | None
    tasks: list[str]

    def summary(self) -> str:
        return self.project


class DeliveredChange(msgspec.Struct, kw_only=True):
    """One of a main line's changes in a delivery."""

    name: str
    task: str
    title: str
    run: str
    needed: bool  # It was not asked for, but another change needs it.
    earlier_branch: str  # A git branch that has it already, and is not merged.
    commit: str = ""
    # The rest is for the form "commits".
    parent: str = ""  # Of its commit.
    needs: list[str] = []  # The changes between HEAD and its commit.
    branch: str = ""  # A name for its pull request's branch.
    body: str = ""  # Of its commit message.
    tested: bool = False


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
    # The rest is for a project.
    changes: list[DeliveredChange] = []
    tested: bool = False  # As it is delivered.
    failing: list[str] = []  # The tests for which nothing was delivered.
    head: str = ""  # The commit that the form "commits" builds on.
    undone: list[int] = []  # The numbers of the changes that an undo takes out of the folder.


class Finished(SystemMessage, frozen=True):
    """The result of a request's effect, which is passed on as the answer."""

    result: str  # A document.
    tree: str | None = None  # After `TryOut` or `RunInFolder`: the files that it is about.
