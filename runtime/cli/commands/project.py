"""`folkmoot project`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ....actors.board.records import Project
from ....actors.models import catalog
from ...operations.board.projects import (
    AddProject,
    ChangeProject,
    DiscoverProjects,
    ListProjects,
    ShowProject,
)
from ...operations.paging import Page
from ...operations.runs.apply import ShowLine
from .. import drawing
from ..terminal import Terminal, command, plain


@click.group()
def project() -> None:
    """Manage the board's projects. `folkmoot apply PROJECT` applies one's accepted changes."""


def _options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--description", help="What it is for."),
        click.option("--model", help="For its tasks."),
        click.option(
            "--provisional/--no-provisional",
            default=None,
            help="Start dependent tasks early, from the best passing branch.",
        ),
        click.option(
            "--knowledge", multiple=True, metavar="DIR", help="A folder for its agents to search."
        ),
        click.option(
            "--pipeline",
            "pipelines",
            multiple=True,
            metavar="TYPE=NAME",
            help="The pipeline for a type of task.",
        ),
    ):
        function = option(function)
    return function


def _given(terminal: Terminal, options: dict[str, Any]) -> dict[str, Any]:
    pairs = [re.split(r"\s*=\s*", pair.strip(), maxsplit=1) for pair in options["pipelines"]]
    if any(len(pair) != 2 for pair in pairs):
        raise click.UsageError("--pipeline takes TYPE=NAME, such as code=feature.")
    return options | {
        "model": options["model"] and catalog.normalise(options["model"], Path.cwd()),
        "knowledge": [terminal.path(name) for name in options["knowledge"]] or None,
        "pipelines": {pair[0]: pair[1] for pair in pairs} or None,
    }


def _counts(found: Project) -> str:
    return (
        ", ".join(f"{count} {status}" for status, count in found.counts.items() if count)
        or "no tasks"
    )


def _table(terminal: Terminal, found: list[Project], nothing: str) -> None:
    rows = ((p.id, p.state, p.path, _counts(p)) for p in found)
    terminal.result(
        Page(found),
        drawing.table("Project", "State", "Directory", "Tasks", rows=rows) if found else nothing,
    )


@project.command()
@click.argument("id")
@click.argument("dir", default=".")
@_options
@command
def add(terminal: Terminal, id: str, dir: str, **options: Any) -> None:
    """Add a project for a directory, by default this one."""
    path = dir if terminal.elsewhere else terminal.path(dir)
    made = terminal.call(AddProject(id=id, path=path, **_given(terminal, options)))
    terminal.result(
        made,
        plain(f'Project {made.id} is added. Next: folkmoot task add "TEXT" --project {made.id}'),
    )


@project.command()
@click.argument("dir", default=".")
@command
def discover(terminal: Terminal, dir: str) -> None:
    """Add a project for each folder in DIR that holds a .git or a folkmoot.toml."""
    _table(
        terminal, terminal.call(DiscoverProjects(terminal.path(dir))).items, "There is no new one."
    )


@project.command("list")
@click.option("--all", "everything", is_flag=True, help="The archived and deleted ones too.")
@command
def list_projects(terminal: Terminal, everything: bool) -> None:
    """List the projects."""
    _table(terminal, list(terminal.pages(ListProjects(all=everything))), "")


@project.command()
@click.argument("id")
@command
def show(terminal: Terminal, id: str) -> None:
    """Show a project, and the files of its accepted changes."""
    found, line = terminal.call(ShowProject(id)), terminal.call(ShowLine(id))
    facts = {
        "Directory": found.path,
        "Description": found.description,
        "Model": found.model,
        "Tasks": _counts(found),
    }
    facts |= {
        "Early starts": "on" * found.provisional,
        "Knowledge": ", ".join(found.knowledge),
    }
    facts["Pipelines"] = ", ".join(f"{kind}={name}" for kind, name in found.pipelines.items())
    files = drawing.files(line.added, line.modified, line.removed)
    terminal.result(
        found,
        plain(f"{found.id} ({found.state})", "bold"),
        *(plain(f"{name}: {text}") for name, text in facts.items() if text),
        *(
            [plain(f"\nIts accepted changes, for `folkmoot apply {found.id}`:"), *files]
            if files
            else []
        ),
    )


@project.command("set")
@click.argument("id")
@click.option("--dir", "folder", help="Where its directory is now.")
@_options
@command
def change(terminal: Terminal, id: str, folder: str | None, **options: Any) -> None:
    """Change a project."""
    path = terminal.path(folder) if folder else ""
    changed = terminal.call(ChangeProject(project=id, path=path, **_given(terminal, options)))
    terminal.result(changed, plain(f"Project {changed.id} is changed."))


def _state_command(name: str, state: Any, about: str) -> None:
    @project.command(name, help=about)
    @click.argument("id")
    @command
    def _(terminal: Terminal, id: str) -> None:
        changed = terminal.call(ChangeProject(project=id, state=state))
        terminal.result(changed, plain(f"Project {changed.id} is {changed.state}."))


_state_command("archive", "archived", "Put a project aside. None of its tasks is dispatched.")
_state_command("delete", "deleted", "Delete a project softly. Its files and its records stay.")
_state_command("restore", "active", "Bring back a project that was archived or deleted.")
