"""What any work on a repository begins with: its settings, its cards and its files."""

import fnmatch
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ....actors.agents.external import repo_settings
from ....actors.cards import Card
from ....actors.models import catalog
from ....actors.plugins import loading
from ....actors.runs.records import MAKERS, ROLES
from ....actors.sandbox import access, programs, python, sandboxes
from ....actors.settings import detection, extras
from ....actors.settings.run import RunSettings
from ....storage.errors import Error
from ....storage.files import git
from ....storage.files.scan import Scan
from ....storage.files.user_folders import is_clutter, scan_user_folder
from ....storage.test_repository import surroundings
from ....storage.text import path_text
from ...config import cards, settings
from ...config.settings import Overrides, Plugin
from ..base import Caller


class Configured(NamedTuple):
    settings: RunSettings
    team: dict[str, Card]
    agents: tuple[Plugin, ...]


def configure(caller: Caller, repo: Path, own: Overrides, origin: str = "") -> Configured:
    choices = own.over(caller.runtime.defaults)
    found, chosen = settings.load(caller.store, caller.runtime.home, repo, choices, origin)
    if strangers := chosen.keys() - set(ROLES):
        raise Error(f"A run has no role {min(strangers)!r}.", f"Its roles: {', '.join(ROLES)}.")
    environment = python.environment(repo, choices.environment)
    run_settings = RunSettings(
        repo=str(repo),
        origin=origin,
        hooks=found.hooks,
        model=found.model,
        models=found.models,
        limits=found.limits,
        tests=detection.fill_in(found.tests, repo, _has_pytest(repo, environment)),
        environment=environment,
        sandbox=found.sandbox,
        cluster=found.cluster,
        spec=found.spec,
        meetings=found.meetings,
        suspension=found.suspension,
        approvals=found.approvals,
        guardrails=found.guardrails,
        endpoints=choices.endpoints,
        overrides=msgspec.json.encode(choices),
    )
    team = {role: cards.shipped(role) for role in (*ROLES, "branch")} | chosen
    if not (run_settings.sandbox.enabled and sandboxes.unavailable(run_settings.sandbox)):
        exposed = dict.fromkeys(line for card in chosen.values() for line in access.exposures(card))
        exposed |= dict.fromkeys(_needing_trust(repo, chosen))
        run_settings = replace(
            run_settings,
            isolation=(replace(sandboxes.isolation(run_settings), exposed=(*exposed,)),),
        )
    caller.runtime.secrets.learn((run_settings, team))
    return Configured(run_settings, team, found.agents)


def _has_pytest(repo: Path, environment: str) -> bool:
    """Folkmoot's own Python has it, and serves a repository that has no environment."""
    folders = [repo / name for name in (*python.OWN_ENVIRONMENTS, environment) if name]
    own = next(filter(Path.is_dir, folders), None)
    return own is None or python.has_pytest(own)


def _needing_trust(repo: Path, team: dict[str, Card]) -> list[str]:
    names = [name for name in repo_settings.NAMES if os.path.lexists(repo / name)]
    if not names or not any(card.program.command for card in team.values()):
        return []
    return [f"Coding agents load {', '.join(names)} only as `folkmoot trust` last approved."]


def ways() -> str:
    """To get a model, with the agents that the user already has put first."""
    lines: list[str] = []
    for name, program in cards.programs().items():
        if programs.find(program.command[0]):
            lines.append(f"{name} is installed. To use it in every role, pass --agent {name}")
        elif program.known_by and programs.find(program.known_by):
            lines.append(f"{name} is installed. Run `{program.install}`, and pass --agent {name}")
    return "\n".join([*lines, catalog.WAYS])


def ready(
    caller: Caller, run_settings: RunSettings, team: dict[str, Card], agents: Sequence[Plugin]
) -> None:
    if not run_settings.model and any(team[role].needs_model for role in MAKERS):
        raise Error("No model is named, and no provider's key is set.", ways())
    sandboxes.require(run_settings)
    if run_settings.cluster.scheduler:
        extras.require("cluster")
    for card in team.values():
        if card.mcp:
            extras.require("mcp")
        if card.program.command and card.program.protocol == "acp":
            extras.require("acp")
    for source in filter(None, (card.plugin for card in team.values())):
        loading.agent_class(source)
    with caller.runtime.management_lock:
        caller.runtime.roster.welcome(agents, run_settings.hooks)


def starting_point(caller: Caller, repo: Path) -> Scan:
    return scan_user_folder(caller.store, caller.runtime.home, repo, is_clutter)


def with_dependencies(run_settings: RunSettings, ignored: list[bytes]) -> RunSettings:
    """`setup` with the folders of dependencies that workspaces borrow from the repository."""
    lent = tuple(
        name
        for name in map(path_text, ignored)
        if any(
            fnmatch.fnmatch(name.rpartition("/")[2], p) for p in run_settings.sandbox.dependencies
        )
    )
    return replace(run_settings, dependency_dirs=lent)


def in_repository(caller: Caller, run_settings: RunSettings, start: Scan) -> RunSettings:
    """`setup` with all that tests find besides the snapshot `start`."""
    repo = Path(run_settings.repo)
    return replace(
        with_dependencies(run_settings, start.ignored),
        head=git.head(repo),
        surroundings=surroundings.of_folder(caller.store, caller.runtime.home, repo),
    )
