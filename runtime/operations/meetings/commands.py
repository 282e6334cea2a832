"""Commands in a meeting's scratch copy: starting one, seeing what came of it, and stopping it."""

import json
from typing import Annotated

import msgspec

from ....actors.kernel import documents
from ....actors.runs.outcome import scratch
from ....actors.runs.records import Run
from ....actors.settings import runner_profiles
from ....actors.tools.base import Result
from ....actors.tools.toolbox import RunCommand
from ....actors.user_files import commands
from ....actors.user_files.commands import COMMANDS, Command
from ....actors.user_files.requests import StopCommand, TryOut
from ....storage.db.store import Store
from ....storage.errors import Error
from ..admin.messages import Done
from ..base import Caller, Operation
from ..finding import find_run_meeting


class CommandView(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    command: str
    by: str
    started: float
    result: Result | None  # None while it runs.
    cut_short: bool  # It was stopped, or could not run.
    stale: bool  # The copy has changed since, so the result is about other files.


class ScratchCommands(msgspec.Struct, frozen=True):
    test_command: str  # The one that runs the project's tests, if that is known.
    running: list[CommandView]
    last: CommandView | None


def _view(store: Store, command: Command, tree_now: str) -> CommandView:
    has_changed = command.tree is not None and scratch.edits_between(store, command.tree, tree_now)
    return CommandView(
        id=command.id,
        command=command.line,
        by=command.by,
        started=command.started,
        result=documents.load(store, command.result, Result) if command.result else None,
        cut_short=bool(command.result) and command.tree is None,
        stale=bool(has_changed),
    )


class ShowScratchCommands(Operation[ScratchCommands], frozen=True):
    """Show the commands that run in a meeting's scratch copy, and the last one's result."""

    ROUTE = "GET /api/meetings/{meeting}/scratch/{branch}/commands"
    NEEDS = "view"
    meeting: str
    branch: str

    def perform(self, caller: Caller) -> ScratchCommands:
        store = caller.store
        meeting = find_run_meeting(caller, self.meeting)
        caller.authorise_read("evidence", meeting.run, meeting.materials)
        run = documents.load(store, meeting.materials, Run)
        branch = self.branch.lower()
        scratch.require_branch(run, branch)
        with store.read() as txn:
            records = COMMANDS.values(txn, commands.prefix(meeting.id, branch))
        tree = scratch.trees_of(store, meeting.id, run, branch).edited
        views = [_view(store, each, tree) for each in sorted(records, key=lambda c: c.started)]
        return ScratchCommands(
            test_command=runner_profiles.commands_by_hand(run.settings.tests).all_tests,
            running=[view for view in views if not view.result],
            last=next((view for view in views if view.result), None),
        )


class StartScratchCommand(Operation[Done], frozen=True):
    """Start a command in a meeting's scratch copy of a branch, and do not wait for its end."""

    ROUTE = "POST /api/meetings/{meeting}/scratch/{branch}/commands"
    NEEDS = "decide"
    meeting: str
    branch: str
    command: str
    timeout: Annotated[float, msgspec.Meta(gt=0, le=3600, description="Seconds.")] = 3600

    def perform(self, caller: Caller) -> Done:
        if not self.command.strip():
            raise Error("The command is empty.")
        meeting = find_run_meeting(caller, self.meeting)
        arguments = json.dumps({"command": self.command, "timeout": self.timeout})
        request = TryOut(meeting.id, self.branch.lower(), RunCommand.NAME, arguments, detached=True)
        caller.tell_user_files(request, meeting.run)
        return Done()


class StopScratchCommand(Operation[Done], frozen=True):
    """Stop a command in a meeting's scratch copy. None of its edits are kept."""

    ROUTE = "POST /api/meetings/{meeting}/scratch/{branch}/stop"
    NEEDS = "decide"
    meeting: str
    branch: str
    id: Annotated[str, msgspec.Meta(max_length=200, description="By default, all that run.")] = ""

    def perform(self, caller: Caller) -> Done:
        meeting = find_run_meeting(caller, self.meeting)
        caller.tell_user_files(StopCommand(meeting.id, self.branch.lower(), self.id), meeting.run)
        return Done()
