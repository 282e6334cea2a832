"""`folkmoot project`."""

import re
from pathlib import Path
from typing import Any

import click

from ....actors.board.records import Project
from ....actors.models import catalog
from ...operations.board.main_line import ResolveConflict, ShowLine, SyncLine
from ...operations.board.projects import (
    AddProject,
    ChangeProject,
    DiscoverProjects,
    ListProjects,
    ShowProject,
)
from ...operations.paging import Page
from .. import drawing, main_line
from ..options import option_group
from ..terminal import Terminal, command, plain


@click.group()
def project() -> None:
    """Manage the board's projects. `folkmoot apply PROJECT` delivers one's main line."""


project_settings = option_group(
    click.option(
        "--pipeline",
        "pipelines",
        multiple=True,
        metavar="TYPE=NAME",
        help="The pipeline for a type of task.",
    ),
    click.option(
        "--knowledge", multiple=True, metavar="DIR", help="A folder for its agents to search."
    ),
    click.option(
        "--provisional/--no-provisional",
        default=None,
        help="Start dependent tasks early, from the best passing branch.",
    ),
    click.option("--model", help="For its tasks."),
    click.option("--description", help="What it is for."),
)


def _parse_settings(terminal: Terminal, options: dict[str, Any]) -> dict[str, Any]:
    pairs = [re.split(r"\s*=\s*", pair.strip(), maxsplit=1) for pair in options["pipelines"]]
    if any(len(pair) != 2 for pair in pairs):
        raise click.UsageError("--pipeline takes TYPE=NAME, such as code=feature.")
    return options | {
        "model": options["model"] and catalog.normalise(options["model"], Path.cwd()),
        "knowledge": [terminal.local_path(name) for name in options["knowledge"]] or None,
        "pipelines": {pair[0]: pair[1] for pair in pairs} or None,
    }


def _task_counts(view: Project) -> str:
    counts = [f"{count} {status}" for status, count in view.counts.items() if count]
    return ", ".join(counts) or "no tasks"


def _show_projects(terminal: Terminal, projects: list[Project], if_none: str) -> None:
    rows = ((p.id, p.state, p.path, _task_counts(p)) for p in projects)
    terminal.result(
        Page(projects),
        drawing.table("Project", "State", "Directory", "Tasks", rows=rows) if projects else if_none,
    )


@project.command()
@click.argument("id")
@click.argument("dir", default=".")
@project_settings
@command
def add(terminal: Terminal, id: str, dir: str, **options: Any) -> None:
    """Add a project for a directory, by default this one."""
    path = dir if terminal.on_another_machine else terminal.local_path(dir)
    added = terminal.call(AddProject(id=id, path=path, **_parse_settings(terminal, options)))
    terminal.result(
        added,
        plain(f'Project {added.id} is added. Next: folkmoot task add "TEXT" --project {added.id}'),
    )


@project.command()
@click.argument("dir", default=".")
@command
def discover(terminal: Terminal, dir: str) -> None:
    """Add a project for each folder in DIR that holds a .git or a folkmoot.toml."""
    _show_projects(
        terminal,
        terminal.call(DiscoverProjects(terminal.local_path(dir))).items,
        "There is no new one.",
    )


@project.command("list")
@click.option("--all", "everything", is_flag=True, help="The archived and deleted ones too.")
@command
def list_projects(terminal: Terminal, everything: bool) -> None:
    """List the projects."""
    _show_projects(terminal, list(terminal.all_items(ListProjects(all=everything))), "")


@project.command()
@click.argument("id")
@command
def show(terminal: Terminal, id: str) -> None:
    """Show a project, and its main line."""
    view = terminal.call(ShowProject(id))
    facts = {
        "Directory": view.path,
        "Description": view.description,
        "Model": view.model,
        "Tasks": _task_counts(view),
        "Early starts": "on" if view.provisional else "",
        "Knowledge": ", ".join(view.knowledge),
        "Pipelines": ", ".join(f"{kind}={name}" for kind, name in view.pipelines.items()),
    }
    terminal.result(view, plain(f"{view.id} ({view.state})", "bold"), *drawing.facts(facts))
    if view.line:
        terminal.show("", *main_line.draw(terminal.call(ShowLine(id))))


@project.command()
@click.argument("id")
@command
def sync(terminal: Terminal, id: str) -> int:
    """Bring the folder's new commits and edits into the main line. A conflict gives status 1."""
    line = terminal.call(SyncLine(id))
    terminal.result(line, *main_line.draw(line))
    return int(any(change.conflicts for change in line.changes))


@project.command()
@click.argument("id")
@click.argument("change", metavar="TASK")
@click.argument("way", type=click.Choice(["redo", "delivered"], case_sensitive=False))
@command
def resolve(terminal: Terminal, id: str, change: str, way: str) -> None:
    """Settle a conflict: have the task done again, or count it as delivered and keep your files."""
    line = terminal.call_with(ResolveConflict, project=id, change=change, way=way)
    outcome = "is done again, on today's files" if way == "redo" else "counts as delivered"
    terminal.result(line, plain(f"{change} {outcome}."), *main_line.draw(line))


@project.command("set")
@click.argument("id")
@click.option("--dir", "folder", help="Where its directory is now.")
@project_settings
@command
def change(terminal: Terminal, id: str, folder: str | None, **options: Any) -> None:
    """Change a project."""
    path = terminal.local_path(folder) if folder else ""
    changed = terminal.call(
        ChangeProject(project=id, path=path, **_parse_settings(terminal, options))
    )
    terminal.result(changed, plain(f"Project {changed.id} is changed."))


def _add_state_command(name: str, state: Any, help_text: str) -> None:
    @project.command(name, help=help_text)
    @click.argument("id")
    @command
    def _(terminal: Terminal, id: str) -> None:
        changed = terminal.call(ChangeProject(project=id, state=state))
        terminal.result(changed, plain(f"Project {changed.id} is {changed.state}."))


_add_state_command("archive", "archived", "Put a project aside. None of its tasks is dispatched.")
_add_state_command(
    "delete", "deleted", "Mark a project as deleted. Its files and its records stay."
)
_add_state_command("restore", "active", "Bring back a project that was archived or deleted.")
