"""Commands in a person's folder: starting one, seeing what came of it, and stopping it."""

import json
import os
from pathlib import Path

from ....actors.settings import runner_profiles
from ....actors.tools.toolbox import RunCommand
from ....actors.user_files import commands
from ....actors.user_files.requests import RunInFolder, StopInFolder
from ....storage.errors import Denied, Error
from ....storage.files.user_folders import scan_user_folder
from ...config.settings import Overrides
from ...launch.configuring import configure
from ...launch.preparing import with_dependencies
from ..admin.messages import Done
from ..base import Caller, Operation
from ..command_views import CommandId, Commands, Timeout, commands_at


class ShowFolderCommands(Operation[Commands], frozen=True):
    """Show the commands that run in a folder, and the last one's result."""

    ROUTE = "GET /api/folders/commands"
    NEEDS = "manage"
    dir: str

    def perform(self, caller: Caller) -> Commands:
        folder = caller.folder(self.dir)

        def tree_now() -> str:
            return scan_user_folder(caller.store, caller.runtime.home, folder).tree

        place = commands.folder_place(str(folder))
        return commands_at(caller, place, tree_now, _test_command(caller, folder))


def _test_command(caller: Caller, folder: Path) -> str:
    """Return the command that runs a folder's tests, or "" if its settings do not tell."""
    try:
        settings = configure(caller.runtime, folder, Overrides()).settings
        return runner_profiles.commands_by_hand(settings.tests).all_tests
    except Error:  # The editor must open all the same, to mend them.
        return ""


class StartFolderCommand(Operation[Done], frozen=True):
    """Start a command in a folder, and do not wait for its end."""

    ROUTE = "POST /api/folders/commands"
    NEEDS = "manage"
    dir: str
    command: str
    timeout: Timeout = 3600

    def perform(self, caller: Caller) -> Done:
        card = caller.me.card
        if RunCommand.NAME not in card.tools or RunCommand.RIGHT not in card.workspace:
            raise Denied("Your card lets you run no command.")
        if not self.command.strip():
            raise Error("The command is empty.")
        folder = caller.folder(self.dir)
        settings = configure(caller.runtime, folder, Overrides()).settings
        settings = with_dependencies(settings, os.listdir(bytes(folder)))
        arguments = json.dumps({"command": self.command, "timeout": self.timeout})
        caller.tell_user_files(RunInFolder(caller.store.put(arguments.encode()), settings))
        return Done()


class StopFolderCommand(Operation[Done], frozen=True):
    """Stop a command in a folder. What it has written there stays."""

    ROUTE = "POST /api/folders/stop"
    NEEDS = "manage"
    dir: str
    id: CommandId = ""

    def perform(self, caller: Caller) -> Done:
        folder = caller.folder(self.dir, must_exist=False)
        caller.tell_user_files(StopInFolder(str(folder), self.id))
        return Done()
