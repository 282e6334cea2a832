"""Checking that configured work can start, and reading the files that it starts from."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...actors.kernel.effects import Job
from ...actors.models import catalog
from ...actors.runs.records import MAKERS
from ...actors.safety import guardrails
from ...actors.sandbox import programs, sandboxes
from ...actors.settings import extras
from ...actors.settings.run import RunSettings
from ...actors.verdicts.runners.runner import Runner
from ...storage.content import trees
from ...storage.errors import Error
from ...storage.files import git
from ...storage.files.scan import Scan, Skipped
from ...storage.files.user_folders import is_clutter, scan_user_folder
from ...storage.test_repository import surroundings
from ...storage.text import path_text
from ..config import cards
from ..home.roster import WORKSPACE
from ..home.runtime import Runtime
from .configuring import Configured


def installed_agents() -> list[str]:
    """Return the names of the shipped coding agents whose programs are installed."""
    return [name for name, program in cards.programs().items() if programs.find(program.command[0])]


def ways_to_get_a_model() -> str:
    """Return a hint, which begins with the external agents that the user already has."""
    lines: list[str] = []
    installed = installed_agents()
    for name, program in cards.programs().items():
        if name in installed:
            lines.append(f"{name} is installed. To use it in every role, pass --agent {name}")
        elif program.known_by and programs.find(program.known_by):
            lines.append(f"{name} is installed. Run `{program.install}`, and pass --agent {name}")
    return "\n".join([*lines, catalog.WAYS])


def require_model(settings: RunSettings, hint: str = "") -> None:
    if not settings.model:
        hint = hint or ways_to_get_a_model()
        raise Error("No model is named, and no provider's key is set.", hint)


def make_ready_for_run(
    runtime: Runtime, configured: Configured, model_hint: str = "", roles: Sequence[str] = MAKERS
) -> Configured:
    """Raise if anything that a run needs is missing, and attach its plugins and hooks.

    `roles` are those that it cannot do without. The result's cards name their plugins' code.
    """
    settings, team, plugins = configured
    if any(team[role].needs_model for role in roles):
        require_model(settings, model_hint)
    sandboxes.require(settings)
    if settings.cluster.scheduler:
        extras.require("cluster")
    for card in team.values():
        if card.mcp:
            extras.require("mcp")
        if card.program.command and card.program.protocol == "acp":
            extras.require("acp")
    team = {role: runtime.plugin_processes.with_code(card) for role, card in team.items()}
    with runtime.management_lock:
        runtime.roster.welcome(plugins, settings.hooks)
    runtime.roster.wait_for_newcomers()  # So that they hear of the run from its first event.
    return configured._replace(team=team)


class Start(NamedTuple):
    """What new work begins with."""

    settings: RunSettings  # With all that tests find besides the tree.
    tree: str
    skipped: list[Skipped]  # The files that could not be stored.


def prepare_work(
    runtime: Runtime, settings: RunSettings, requirement: str | None, *, has_repository: bool = True
) -> Start:
    """Put the requirement of a run or a task to the guardrails, and read its repository."""
    if requirement is not None:
        guardrails.admit_task(settings.guardrails, requirement)
    if has_repository:
        return read_repository(runtime, settings)
    return Start(replace(settings, repo=WORKSPACE, hooks=()), trees.EMPTY, [])


def read_repository(runtime: Runtime, settings: RunSettings) -> Start:
    repo = Path(settings.repo)
    scan = scan_repository(runtime, repo)
    settings = replace(
        with_dependencies(settings, scan.ignored),
        in_repository=git.repository(repo) is not None,
        head=git.head(repo),
        surroundings=surroundings.of_folder(runtime.store, runtime.home, repo),
    )
    return Start(settings, scan.tree, list(scan.skipped))


def scan_repository(runtime: Runtime, repo: Path) -> Scan:
    return scan_user_folder(runtime.store, runtime.home, repo, is_clutter)


def with_dependencies(settings: RunSettings, paths: list[bytes]) -> RunSettings:
    """Note which of `paths` hold dependencies, which workspaces borrow from the repository."""

    def holds_dependencies(path: str) -> bool:
        name = path.rpartition("/")[2]
        return any(fnmatch.fnmatch(name, pattern) for pattern in settings.sandbox.dependencies)

    return replace(
        settings, dependency_dirs=tuple(filter(holds_dependencies, map(path_text, paths)))
    )


def make_runner(runtime: Runtime, settings: RunSettings, job: Job) -> Runner:
    return Runner(runtime.store, runtime.workspaces, runtime.home, settings, job)
