"""Commands in a meeting's scratch copy: starting one, seeing what came of it, and stopping it."""

import json

from ....actors.kernel import documents
from ....actors.runs.outcome import scratch
from ....actors.runs.records import Run
from ....actors.settings import runner_profiles
from ....actors.tools.toolbox import RunCommand
from ....actors.user_files import commands
from ....actors.user_files.requests import StopCommand, TryOut
from ....storage.errors import Error
from ..admin.messages import Done
from ..base import Caller, Operation
from ..command_views import CommandId, Commands, Timeout, commands_at
from ..finding import find_meeting_to_read, find_run_meeting


class ShowScratchCommands(Operation[Commands], frozen=True):
    """Show the commands that run in a meeting's scratch copy, and the last one's result."""

    ROUTE = "GET /api/meetings/{meeting}/scratch/{branch}/commands"
    NEEDS = "view"
    meeting: str
    branch: str

    def perform(self, caller: Caller) -> Commands:
        store = caller.store
        meeting = find_meeting_to_read(caller, self.meeting)
        run = documents.load(store, meeting.materials, Run)
        branch = self.branch.lower()
        scratch.require_branch(run, branch)
        tree = scratch.trees_of(store, meeting.id, run, branch).edited
        test_command = runner_profiles.commands_by_hand(run.settings.tests).all_tests
        place = commands.scratch_place(meeting.id, branch)
        return commands_at(caller, place, lambda: tree, test_command)


class StartScratchCommand(Operation[Done], frozen=True):
    """Start a command in a meeting's scratch copy of a branch, and do not wait for its end."""

    ROUTE = "POST /api/meetings/{meeting}/scratch/{branch}/commands"
    NEEDS = "decide"
    meeting: str
    branch: str
    command: str
    timeout: Timeout = 3600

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
    id: CommandId = ""

    def perform(self, caller: Caller) -> Done:
        meeting = find_run_meeting(caller, self.meeting)
        caller.tell_user_files(StopCommand(meeting.id, self.branch.lower(), self.id), meeting.run)
        return Done()
