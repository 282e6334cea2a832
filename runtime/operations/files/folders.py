"""Operations on a person's own directory: using a tool, and trusting its settings."""

import hashlib
import json
import os
from typing import Any

import msgspec

from ....actors.agents.external import repo_settings
from ....actors.agents.knowledge import SearchKnowledge
from ....actors.agents.skills import LoadSkill
from ....actors.agents.tool_call import WORKSPACE_TOOLS
from ....actors.kernel.instructions import Note, Put
from ....actors.tools.base import Result, parse
from ....actors.tools.toolbox import TOOLS, RunCommand
from ....actors.user_files.requests import UseTool
from ....storage.delivering import filters
from ....storage.errors import Error
from ....storage.files import git
from ....storage.text import clean, path_text
from ...config.settings import TRUSTED, Overrides, SettingsFile, opened_by_home
from ..base import Caller, Operation
from ..launch import background
from ..launch.preparing import configure, starting_point, with_dependencies


class RunTool(Operation[Result], frozen=True):
    """Use an agent's tool, with a folder as the workspace."""

    ROUTE = "POST /api/tools/{name}"
    NEEDS = "manage"
    name: str
    dir: str
    args: dict[str, Any] | str = {}  # Or their JSON.
    choices: Overrides = Overrides()

    def perform(self, caller: Caller) -> Result:
        card, folder = caller.me.card, caller.folder(self.dir)
        mine = [
            name
            for name in card.tools
            if name in WORKSPACE_TOOLS and WORKSPACE_TOOLS[name].RIGHT in card.workspace
        ]
        if self.name == SearchKnowledge.NAME:  # It searches every run's archive.
            caller.require("view", "A search")
        if self.name not in mine:
            raise Error(f"There is no tool {self.name!r} for you.", f"Yours: {', '.join(mine)}.")
        args = self.args if isinstance(self.args, str) else json.dumps(self.args)
        try:
            parse(WORKSPACE_TOOLS[self.name], args)
        except Error as error:
            return Result(False, str(error))
        # A file tool reads no settings, so it can mend a broken folkmoot.toml.
        on_files = self.name in TOOLS and self.name != RunCommand.NAME
        choices = Overrides(files=False) if on_files else self.choices
        settings = configure(caller, folder, choices).settings
        settings = with_dependencies(settings, os.listdir(bytes(folder)))
        if self.name == LoadSkill.NAME:
            settings = background.gather(caller, settings, settings.repo, settings.repo, "")[0]
        return caller.ask_user_files(
            UseTool(self.name, caller.store.put(args.encode()), settings), Result
        )


class Trusted(msgspec.Struct, frozen=True):
    file: str
    settings: dict[str, Any]  # Those that need trust.
    digest: str
    trusted: bool
    agent_settings: list[str] = []  # The repository's own files and folders for coding agents.
    git_filters: dict[str, str] = {}  # The commands in its own git configuration, by key.


class Trust(Operation[Trusted], frozen=True):
    """Approve a repository's folkmoot.toml, agents' settings and git filters, as they are now."""

    ROUTE = "POST /api/trust"
    NEEDS = "manage"
    repo: str
    dry_run: bool = False
    digest: str = ""  # What was shown to the person. Anything else is refused.

    def perform(self, caller: Caller) -> Trusted:
        with caller.repository(self.repo) as folder:
            file = SettingsFile.read(folder)
            tree = starting_point(caller, folder).tree
            for_agents = repo_settings.digests(caller.store, str(folder), tree)
            repository = git.repository(folder)
            for_git = filters.Filters(repository.top if repository else folder)
        git_filters = {clean(key): clean(command) for key, command in for_git.guarded().items()}
        opened = opened_by_home(caller.runtime.home) if git.is_url(self.repo) else {}
        if not (file.path.exists() or for_agents or git_filters or opened):
            raise Error(f"There is no {file.path}, and nothing else there needs trust.")
        of_file = digest = file.digest()
        others = [(repo_settings.TRUSTED, each) for each in for_agents.values()]
        if git_filters:
            others.append((filters.TRUSTED, for_git.digest()))
        if others:
            together = " ".join([of_file, *(each for _, each in others)])
            digest = hashlib.sha256(together.encode()).hexdigest()
        if self.digest not in ("", digest):
            raise Error(f"A setting in {folder} has changed since it was shown.", "Try again.")
        if not self.dry_run:
            me = caller.me.address
            approvals = [Put(table, each, me) for table, each in others]
            note = Note("trusted", "settings", str(file.path))
            caller.kernel.submit(
                caller.me, [Put(TRUSTED, of_file, me), *approvals, note], caller.key
            )
        waiting = repo_settings.untrusted(caller.store, str(folder), tree)
        trusted = file.trusted(caller.store) and for_git.trusted(caller.store) and not waiting
        if opened and not file.approved(caller.store):
            trusted = False
        guarded = opened | file.guarded()
        return Trusted(
            str(file.path), guarded, digest, trusted, [*map(path_text, for_agents)], git_filters
        )
