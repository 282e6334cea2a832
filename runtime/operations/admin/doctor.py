"""Checking that this machine can carry out a run."""

import os
import shutil
from collections.abc import Callable
from functools import partial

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
from ....actors.verdicts.runners.runner import Runner
from ....storage.db.database import FORMAT
from ....storage.errors import Error, explain
from ....storage.files import git
from ....storage.text import path_text
from ...config.settings import Overrides
from ..base import Caller, Operation
from ..files.folders import RunTool
from ..launch.preparing import configure, starting_point, ways, with_dependencies


class Finding(msgspec.Struct, frozen=True):
    name: str
    ok: bool
    detail: str


class Diagnosis(msgspec.Struct, frozen=True):
    ok: bool
    checks: list[Finding]


class Doctor(Operation[Diagnosis], frozen=True):
    """Check the store, git, the settings, the sandbox, the tests and the model. It calls none."""

    ROUTE = "POST /api/doctor"
    NEEDS = "manage"
    repo: str
    choices: Overrides = Overrides()

    def perform(self, caller: Caller) -> Diagnosis:
        repo, home = caller.folder(self.repo), caller.runtime.home
        run_settings = RunSettings(repo=str(repo), model=self.choices.default_model)
        team: dict[str, Card] = {}

        def settings() -> str:
            nonlocal run_settings, team
            run_settings, team, _ = configure(caller, repo, self.choices)
            return "valid"

        def store() -> str:
            with caller.store.read() as txn:
                least = BoardTransaction.read_only(caller.store, txn).limits.free_mib
            if (free := shutil.disk_usage(home).free) < least << 20:
                raise Error(f"Only {free >> 20:,} MiB is free in {home}, so no task is started.")
            if warning := caller.store.warning:
                raise Error(warning)
            return f"{home}, format {FORMAT}, {free / 2**30:.1f} GiB free"

        def boundary() -> str:
            found = sandboxes.isolation(run_settings)
            why = "off, by your settings" if found.name == sandboxes.NONE else found.name
            if found.name == "landlock" and run_settings.sandbox.kind == "auto":
                why += f", since {bubblewrap.unavailable()}"
            if team:
                trial = RunTool("run_command", str(repo), '{"command": "true"}', self.choices)
                if not (tried := trial.perform(caller)).ok:
                    raise Error(f"A command does not run under {found.name}: {tried.output[-300:]}")
            limits = f"A command may use {Limits.of(run_settings.sandbox)}."
            return "\n".join([f"{why}. It does not cover:", *found.gaps, limits])

        def tests() -> str:
            own = with_dependencies(run_settings, os.listdir(bytes(repo)))
            return Runner(
                caller.store, caller.runtime.workspaces, home, own, Job(caller.me)
            ).probe()

        def server(found: Server) -> str:
            tools = mcp_servers.describe(found, run_settings, home, Job(caller.me))
            return f"an MCP server with {len(tools)} tools"

        def agent_settings() -> str:
            tree = starting_point(caller, repo).tree
            if not (paths := repo_settings.untrusted(caller.store, str(repo), tree)):
                return "the repository has no untrusted settings for coding agents"
            names = ", ".join(map(path_text, paths))
            return f"coding agents do not load {names} until: folkmoot trust"

        checks = {"store": store, "git": _git, "settings": settings, "sandbox": boundary}
        checks |= {"tests": tests, "model": lambda: _model(run_settings, team)}
        findings = [_finding(name, check) for name, check in checks.items()]
        playing = {card.program.name: card for card in team.values() if card.program.command}
        checks = {name: partial(_program, card) for name, card in playing.items()}
        listed = {server.name: server for card in team.values() for server in card.mcp}
        checks |= {name: partial(server, found) for name, found in listed.items()}
        findings += [_finding(name, check) for name, check in checks.items()]
        if playing:
            findings.append(_finding("trust", agent_settings))
        return Diagnosis(all(finding.ok for finding in findings), findings)


def _finding(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, True, check())
    except (Error, OSError) as error:
        return Finding(name, False, explain(error))


def _git() -> str:
    return f"Version {git.require()}, at {shutil.which('git')}"


def _program(card: Card) -> str:
    program = card.program
    found = installed.require(program)
    if program.protocol == "acp":
        extras.require("acp")
    return "\n".join([f"{found} (not started)", *access.exposures(card)])


def _model(settings: RunSettings, team: dict[str, Card]) -> str:
    if not team:
        raise Error("It cannot be checked until the settings are valid.")
    if not any(team[role].needs_model for role in MAKERS):
        return "none is needed beyond what the cards name"
    if not settings.model:
        raise Error("None is named, and no provider's key is set.", ways())
    if settings.model.startswith("local"):
        extras.require("local")
    catalog.provider_for(settings.model, settings)
    return f"{settings.model} (not called)"
