"""Operations on a person's own directory: using a tool, and trusting its settings."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import msgspec

from ....actors.agents.external import repo_settings
from ....actors.agents.knowledge import SearchKnowledge
from ....actors.agents.skills import LoadSkill
from ....actors.agents.tool_call import WORKSPACE_TOOLS
from ....actors.kernel.instructions import Note, Put
from ....actors.settings.run import RunSettings
from ....actors.tools.base import Result, parse
from ....actors.tools.toolbox import TOOLS, RunCommand
from ....actors.user_files.requests import UseTool
from ....storage.delivering import filters
from ....storage.errors import Error
from ....storage.files import git
from ....storage.text import clean, path_text
from ...config.settings import Overrides
from ...config.settings_file import TRUSTED, SettingsFile, opened_by_home
from ...launch import background
from ...launch.configuring import configure
from ...launch.preparing import scan_repository, with_dependencies
from ..base import Caller, Operation


class RunTool(Operation[Result], frozen=True):
    """Use an agent's tool, with a folder as the workspace."""

    ROUTE = "POST /api/tools/{name}"
    NEEDS = "manage"
    name: str
    dir: str
    args: dict[str, Any] | str = {}  # Or their JSON.
    choices: Overrides = Overrides()

    def perform(self, caller: Caller) -> Result:
        card = caller.me.card
        folder = caller.folder(self.dir)
        allowed = [
            name
            for name in card.tools
            if name in WORKSPACE_TOOLS and WORKSPACE_TOOLS[name].RIGHT in card.workspace
        ]
        if self.name == SearchKnowledge.NAME:  # It searches every run's decision log.
            caller.require("view", "A search")
        if self.name not in allowed:
            raise Error(f"There is no tool {self.name!r} for you.", f"Yours: {', '.join(allowed)}.")
        args = self.args if isinstance(self.args, str) else json.dumps(self.args)
        try:
            parse(WORKSPACE_TOOLS[self.name], args)
        except Error as error:
            return Result(False, str(error))
        settings = self._settings(caller, folder)
        request = UseTool(self.name, caller.store.put(args.encode()), settings)
        return caller.ask_user_files(request, Result)

    def _settings(self, caller: Caller, folder: Path) -> RunSettings:
        # A file tool reads no settings, so it can fix a broken folkmoot.toml.
        is_file_tool = self.name in TOOLS and self.name != RunCommand.NAME
        overrides = Overrides(files=False) if is_file_tool else self.choices
        settings = configure(caller.runtime, folder, overrides).settings
        settings = with_dependencies(settings, os.listdir(bytes(folder)))
        if self.name != LoadSkill.NAME:
            return settings
        repo = settings.repo
        return background.gather(
            caller.runtime, settings, directory=repo, lesson_scope=repo, query=""
        ).settings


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
        store = caller.store
        me = caller.me.address
        with caller.repository(self.repo) as folder:
            file = SettingsFile.read(folder)
            tree = scan_repository(caller.runtime, folder).tree
            agent_settings = repo_settings.digests(store, str(folder), tree)
            repository = git.repository(folder)
            git_filters = filters.Filters(repository.top if repository else folder)
        commands = {clean(key): clean(command) for key, command in git_filters.guarded().items()}
        from_home = opened_by_home(caller.runtime.home) if git.is_url(self.repo) else {}
        if not (file.path.exists() or agent_settings or commands or from_home):
            raise Error(f"There is no {file.path}, and nothing else there needs trust.")

        approvals = [Put(TRUSTED, file.digest(), me)]
        approvals += [Put(repo_settings.TRUSTED, digest, me) for digest in agent_settings.values()]
        if commands:
            approvals.append(Put(filters.TRUSTED, git_filters.digest(), me))
        digest = _combined([approval.key for approval in approvals])
        if self.digest not in ("", digest):
            raise Error(f"A setting in {folder} has changed since it was shown.", "Try again.")
        if not self.dry_run:
            note = Note("trusted", "settings", str(file.path))
            caller.kernel.submit(caller.me, [*approvals, note], caller.key)

        untrusted = repo_settings.untrusted(store, str(folder), tree)
        trusted = file.trusted(store) and git_filters.trusted(store) and not untrusted
        if from_home and not file.approved(store):
            trusted = False
        return Trusted(
            file=str(file.path),
            settings=from_home | file.guarded(),
            digest=digest,
            trusted=trusted,
            agent_settings=[path_text(path) for path in agent_settings],
            git_filters=commands,
        )


def _combined(digests: list[str]) -> str:
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()
