"""Checking that this machine can carry out a run."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from ....actors.agents.external import installed, repo_settings
from ....actors.board.transaction import BoardTransaction
from ....actors.cards import Card, Server
from ....actors.kernel.effects import Job
from ....actors.models import catalog
from ....actors.runs.records import MAKERS
from ....actors.sandbox import access, bubblewrap, sandboxes
from ....actors.sandbox.limits import Limits
from ....actors.settings import extras
from ....actors.settings.run import RunSettings
from ....actors.tools import mcp_servers
from ....storage.db.database import FORMAT
from ....storage.errors import Error, explain
from ....storage.files import git
from ....storage.text import path_text
from ...config.settings import Overrides
from ...config.settings_file import SettingsFile
from ...launch.configuring import configure
from ...launch.preparing import make_runner, scan_repository, ways_to_get_a_model, with_dependencies
from ..base import Caller, Operation
from ..files.folders import RunTool


class DoctorCheck(msgspec.Struct, frozen=True):
    name: str
    ok: bool
    detail: str


class Diagnosis(msgspec.Struct, frozen=True):
    ok: bool
    checks: list[DoctorCheck]


class Doctor(Operation[Diagnosis], frozen=True):
    """Check the store, git, the settings, the sandbox, the tests and the model. It calls none."""

    ROUTE = "POST /api/doctor"
    NEEDS = "manage"
    repo: str
    choices: Overrides = Overrides()

    def perform(self, caller: Caller) -> Diagnosis:
        findings = _Examination(caller, caller.folder(self.repo), self.choices).findings()
        return Diagnosis(all(finding.ok for finding in findings), findings)


class _Examination:
    """The doctor's checks. Each returns what it saw, or raises what is wrong."""

    def __init__(self, caller: Caller, repo: Path, overrides: Overrides) -> None:
        self.caller = caller
        self.repo = repo
        self.overrides = overrides
        # The later checks make do with these if the settings are not valid.
        self.settings = RunSettings(repo=str(repo), model=overrides.default_model)
        self.team: dict[str, Card] = {}
        self.plugins: dict[str, str] = {}  # Their sources, by id or role.

    def findings(self) -> list[DoctorCheck]:
        findings = [
            _finding("store", self._check_store),
            _finding("git", _check_git),
            _finding("settings", self._read_settings),
            _finding("sandbox", self._check_sandbox),
            _finding("tests", self._check_tests),
            _finding("model", self._check_model),
        ]
        cards = self.team.values()
        external = {card.program.name: card for card in cards if card.program.command}
        servers = {server.name: server for card in cards for server in card.mcp}
        checks = {name: partial(_check_external_agent, card) for name, card in external.items()}
        checks |= {name: partial(self._check_server, server) for name, server in servers.items()}
        findings += [_finding(name, check) for name, check in checks.items()]
        for name, source in self.plugins.items():
            findings.append(_finding(name, partial(self._check_plugin, source)))
        if external:
            findings.append(_finding("trust", self._check_agent_settings))
        return findings

    def _read_settings(self) -> str:
        runtime = self.caller.runtime
        self.settings, self.team, repository_agents = configure(runtime, self.repo, self.overrides)
        agents = (*SettingsFile.read(runtime.home).layer.agents, *repository_agents)
        self.plugins = {agent.id: agent.source for agent in agents}
        self.plugins |= {role: card.plugin for role, card in self.team.items() if card.plugin}
        return "valid"

    def _check_plugin(self, source: str) -> str:
        self.caller.runtime.plugin_processes.keep(source)
        return f"{source} can be loaded"

    def _check_store(self) -> str:
        store = self.caller.store
        home = self.caller.runtime.home
        with store.read() as txn:
            needed_mib = BoardTransaction.read_only(store, txn).limits.free_mib
        free = shutil.disk_usage(home).free
        if free < needed_mib << 20:
            raise Error(f"Only {free >> 20:,} MiB is free in {home}, so no task is started.")
        if warning := store.warning:
            raise Error(warning)
        return f"{home}, format {FORMAT}, {free / 2**30:.1f} GiB free"

    def _check_sandbox(self) -> str:
        isolation = sandboxes.isolation(self.settings)
        name = isolation.name
        summary = "off, by your settings" if name == sandboxes.NONE else name
        if name == "landlock" and self.settings.sandbox.kind == "auto":
            summary += f", since {bubblewrap.unavailable()}"
        if self.team:
            trial = RunTool("run_command", str(self.repo), '{"command": "true"}', self.overrides)
            result = trial.perform(self.caller)
            if not result.ok:
                raise Error(f"A command does not run under {name}: {result.output[-300:]}")
        limits = f"A command may use {Limits.of(self.settings.sandbox)}."
        return "\n".join([f"{summary}. It does not cover:", *isolation.gaps, limits])

    def _check_tests(self) -> str:
        settings = with_dependencies(self.settings, os.listdir(bytes(self.repo)))
        return make_runner(self.caller.runtime, settings, Job(self.caller.me)).probe()

    def _check_model(self) -> str:
        model = self.settings.model
        if not self.team:
            raise Error("It cannot be checked until the settings are valid.")
        if not any(self.team[role].needs_model for role in MAKERS):
            return "none is needed beyond what the cards name"
        if not model:
            raise Error("None is named, and no provider's key is set.", ways_to_get_a_model())
        if model.startswith("local"):
            extras.require("local")
        catalog.provider_for(model, self.settings)
        return f"{model} (not called)"

    def _check_server(self, server: Server) -> str:
        home = self.caller.runtime.home
        tools = mcp_servers.describe(server, self.settings, home, Job(self.caller.me))
        return f"an MCP server with {len(tools)} tools"

    def _check_agent_settings(self) -> str:
        tree = scan_repository(self.caller.runtime, self.repo).tree
        paths = repo_settings.untrusted(self.caller.store, str(self.repo), tree)
        if not paths:
            return "the repository has no untrusted settings for coding agents"
        return f"coding agents do not load {', '.join(map(path_text, paths))} until: folkmoot trust"


def _finding(name: str, check: Callable[[], str]) -> DoctorCheck:
    try:
        return DoctorCheck(name, True, check())
    except (Error, OSError) as error:
        return DoctorCheck(name, False, explain(error))


def _check_git() -> str:
    return f"Version {git.require()}, at {shutil.which('git')}"


def _check_external_agent(card: Card) -> str:
    executable = installed.require(card.program)
    if card.program.protocol == "acp":
        extras.require("acp")
    return "\n".join([f"{executable} (not started)", *access.exposures(card)])
