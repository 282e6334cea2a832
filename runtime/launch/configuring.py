"""Working out the settings and the cards for work on a repository."""

import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ...actors.agents import roles
from ...actors.agents.external import repo_settings
from ...actors.board.records import Project
from ...actors.cards import Card
from ...actors.runs.records import ROLES
from ...actors.sandbox import access, python, sandboxes
from ...actors.settings import detection
from ...actors.settings.run import RunSettings
from ...storage.errors import Error
from ..config import cards, merging
from ..config.settings import Overrides, Plugin, Settings
from ..home.runtime import Runtime
from .folders import user_folder


class Configured(NamedTuple):
    settings: RunSettings
    team: dict[str, Card]  # By role.
    plugins: tuple[Plugin, ...]


def configure(
    runtime: Runtime, repo: Path, overrides: Overrides, origin: str = "", base: Path | None = None
) -> Configured:
    """Read the settings for `repo`, beneath `overrides`. `origin` is its URL, if it is a clone.

    For a verification, `base` holds the files to read. What is installed is still that of `repo`.
    """
    files = base or repo
    overrides = overrides.over(runtime.defaults)
    loaded, chosen_cards = merging.load(runtime.store, runtime.home, repo, overrides, origin, base)
    if unknown := chosen_cards.keys() - set(ROLES):
        raise Error(f"A run has no role {min(unknown)!r}.", f"Its roles: {', '.join(ROLES)}.")
    environment = python.environment(repo, overrides.environment)
    tests = detection.fill_in(loaded.tests, files, _has_pytest(repo, environment))
    settings = RunSettings(
        repo=str(repo),
        origin=origin,
        hooks=loaded.hooks,
        model=loaded.model,
        models=loaded.models,
        limits=loaded.limits,
        tests=tests,
        detected_linters=_installed_linters(repo, files, tests.runner, environment),
        environment=environment,
        sandbox=loaded.sandbox,
        cluster=loaded.cluster,
        spec=loaded.spec,
        meetings=loaded.meetings,
        verify=loaded.verify,
        suspension=loaded.suspension,
        approvals=loaded.approvals,
        guardrails=loaded.guardrails,
        endpoints=overrides.endpoints,
        overrides=msgspec.json.encode(overrides),
    )
    team = shipped_team() | chosen_cards
    settings = replace(settings, team_tools=roles.team_tools(team.values()))
    if not (settings.sandbox.enabled and sandboxes.unavailable(settings.sandbox)):
        exposed = _exposures(files, chosen_cards)
        isolation = replace(sandboxes.isolation(settings), exposed=exposed)
        settings = replace(settings, isolation=(isolation,))
    runtime.secrets.learn((settings, team))
    return Configured(settings, team, loaded.agents)


def configure_project(runtime: Runtime, project: Project, verify: list[str]) -> Configured:
    """Read the settings for one of a project's tasks, which adds its `verify` commands to them."""
    base = project_settings(runtime, project)
    flags = _flags_of(project)
    # As flags, these hold when the run is resumed too.
    flags["tests"] = {"verify": [*base.tests.verify, *verify]}
    flags["suspension"] = {"knowledge": [*base.suspension.knowledge, *project.knowledge]}
    return configure(runtime, _folder_of(runtime, project), Overrides(flags))


def project_settings(runtime: Runtime, project: Project) -> Settings:
    """Return a project's settings as they are written, and take note of their secrets."""
    overrides = Overrides(_flags_of(project)).over(runtime.defaults)
    loaded = merging.load(runtime.store, runtime.home, _folder_of(runtime, project), overrides)
    runtime.secrets.learn(loaded)
    return loaded.settings


def _folder_of(runtime: Runtime, project: Project) -> Path:
    return user_folder(runtime.home, project.path) if project.path else runtime.home


def _flags_of(project: Project) -> dict[str, Any]:
    return {"model": project.model} if project.model else {}


def reconfigure(
    runtime: Runtime, previous: RunSettings, overrides: Overrides, base: Path | None = None
) -> Configured:
    """Read a run's settings again, and keep its flags and all that was fixed at its start."""
    overrides = overrides.over(msgspec.json.decode(previous.overrides, type=Overrides))
    configured = configure(runtime, Path(previous.repo), overrides, previous.origin, base)
    current = configured.settings
    tests = current.tests
    had_a_runner = previous.tests.runner != "other" or previous.tests.command
    if had_a_runner and tests.runner != previous.tests.runner:
        # The run's tests are written for the runner that it began with.
        tests = replace(tests, runner=previous.tests.runner, invocation=previous.tests.invocation)
    earlier_isolation = [each for each in previous.isolation if each not in current.isolation]
    settings = replace(
        current,
        model=current.model or previous.model,
        project=previous.project,
        tests=tests,
        in_repository=previous.in_repository,
        head=previous.head,
        start=previous.start,
        surroundings=previous.surroundings,
        isolation=(*earlier_isolation, *current.isolation),
        record=previous.record,
        dependency_dirs=previous.dependency_dirs,
        has_stale_builds=previous.has_stale_builds,
        skills=previous.skills,
        experience=previous.experience,
        pm_experience=previous.pm_experience,
        experience_log=previous.experience_log,
    )
    return configured._replace(settings=settings)


def shipped_team() -> dict[str, Card]:
    return {role: cards.shipped(role) for role in (*ROLES, "branch")}


def _has_pytest(repo: Path, environment: str) -> bool:
    """Folkmoot's own Python has pytest, and serves a repository that has no environment."""
    folders = [repo / name for name in (*python.OWN_ENVIRONMENTS, environment) if name]
    folder = next(filter(Path.is_dir, folders), None)
    return folder is None or python.has_pytest(folder)


def _installed_linters(repo: Path, files: Path, runner: str, environment: str) -> tuple[str, ...]:
    """Return the repository's lint and type commands, less those whose program is missing."""
    environments = filter(None, (*python.OWN_ENVIRONMENTS, environment))
    folders = [repo / "node_modules/.bin", *(repo / name / "bin" for name in environments)]
    path = os.pathsep.join([*map(str, folders), *os.get_exec_path()])
    commands = detection.lint_commands(files, runner)
    return tuple(line for line in commands if shutil.which(line.split()[0], path=path))


def _exposures(repo: Path, team: dict[str, Card]) -> tuple[str, ...]:
    """Describe what the cards give to their external agents and servers."""
    lines = [line for card in team.values() for line in access.exposures(card)]
    names = [name for name in repo_settings.NAMES if os.path.lexists(repo / name)]
    if names and any(card.program.command for card in team.values()):
        lines.append(
            f"Coding agents load {', '.join(names)} only as `folkmoot trust` last approved."
        )
    return tuple(dict.fromkeys(lines))
