"""The commands that say what a task is: `task add`, `edit` and `schedule`."""

import json
import os
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import click

from ...actors.board.records import CODE, GENERAL, PRIORITIES, Risk
from ...storage.errors import Error
from .. import toml
from ..operations import lines
from ..operations.catalog import build
from ..operations.paging import Page
from ..operations.people import WhoAmI
from ..operations.projects import ListProjects
from ..operations.schedules import AddSchedule, ListSchedules, RemoveSchedule
from ..operations.tasks import ANY, AddTask, ChangeTask, TaskView
from . import drawing
from .terminal import Terminal, command, plain

LISTS = ("constraints", "must_haves", "verify", "depends_on", "stages", "tags")
version_option = click.option(
    "--if-version",
    "version",
    default=0,
    metavar="N",
    help="Only if the task is still as `task show` gave it.",
)
project_option = click.option(
    "--project", "-p", default="", help="By default, the one that you are in."
)
template_option = click.option("--template", default="", help="Such as bug or question.")


def _terms(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(
        (
            click.option("--title", help="By default, the first line of TEXT."),
            click.option(
                "--type",
                help="code, research, data, docs, review, a pipeline or your own.  [default: code]",
            ),
            click.option(
                "--after",
                "depends_on",
                multiple=True,
                metavar="TASK",
                help="It depends on that task.",
            ),
            click.option(
                "--priority",
                type=click.Choice(PRIORITIES, case_sensitive=False),
                help="Higher ones are started first.",
            ),
            click.option(
                "--risk",
                type=click.Choice(get_args(Risk), case_sensitive=False),
                help="The higher it is, the more review it needs.",
            ),
            click.option("--assignee", help="An agent or a person."),
            click.option("--goal", help="What it should achieve."),
            click.option("--intent", help="Why that is wanted."),
            click.option("--end-state", help="How things are once it is done."),
            click.option(
                "--constraint", "constraints", multiple=True, help="A limit on how. Repeat it."
            ),
            click.option(
                "--must-have",
                "must_haves",
                multiple=True,
                help="What its reviewers check for. Repeat it.",
            ),
            click.option(
                "--verify", multiple=True, metavar="COMMAND", help="It must succeed on the work."
            ),
            click.option(
                "--deadline",
                type=click.DateTime(),
                help="Among equal priorities, the earliest goes first.",
            ),
            click.option(
                "--estimate", type=float, metavar="MINUTES", help="How long it should take."
            ),
            click.option("--about", metavar="TASK", help="The task that it reviews."),
            click.option(
                "--stage",
                "stages",
                multiple=True,
                help="A step that its agent is to take. Repeat it.",
            ),
            click.option("--tag", "tags", multiple=True, help="A word to find it by. Repeat it."),
            click.option("--retries", type=int, help="More tries after a failure.  [default: 2]"),
        )
    ):
        function = option(function)
    return function


def _given(text: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """An empty value of a list's flag empties that list."""
    given = {
        name: value
        for name, value in {"description": text, **options}.items()
        if value not in (None, ())
    }
    for name in given.keys() & {"depends_on", "tags"}:
        given[name] = ",".join(given[name]).replace(",", " ").split()
    given |= {name: [item for item in given[name] if item] for name in given.keys() & LISTS}
    if isinstance(deadline := given.get("deadline"), datetime):
        given["deadline"] = deadline.timestamp()
    return given


def project_here(terminal: Terminal, named: str) -> str:
    """The innermost one that holds the working directory."""
    if named or terminal.elsewhere:
        return named
    here = Path(os.path.realpath("."))
    around = [p for p in terminal.pages(ListProjects()) if p.path and here.is_relative_to(p.path)]
    return max(around, key=lambda p: len(p.path)).id if around else ""


def _filed(task: TaskView) -> str:
    return f"{task.id} ({task.status}) in {task.project}: {task.title}\n{task.reason}".strip()


@click.command()
@click.argument("text", required=False)
@click.option("--file", help="File many: one JSON object a line, or - for standard input.")
@click.option("--id", default="", help="By default, t and a number.")
@click.option("--parent", default="", metavar="TASK", help="File it as a subtask of that one.")
@project_option
@template_option
@_terms
@command
def add(
    terminal: Terminal, text: str | None, file: str | None, project: str, **options: Any
) -> int:
    """File a task. A running service carries it out."""
    if bool(text or options["title"]) == bool(file):
        raise click.UsageError("Give the task as TEXT, or many with --file, and not both.")
    given = {name: value for name, value in _given(text, options).items() if value != ""}
    given["project"] = (project if options["parent"] else project_here(terminal, project)) or ANY
    given = given if options["template"] else {"type": CODE} | given
    if file:
        failed = _add_many(terminal, file, given)
    else:
        task, failed = terminal.call(build(AddTask, given, strict=True)), False
        terminal.result(task, plain(_filed(task)))
    if not terminal.call(WhoAmI()).service:
        terminal.say("No service is running, so nothing starts yet: folkmoot serve, or folkmoot ui")
    return int(failed)


def _require_lines(text: str, source: str) -> None:
    """A file of another shape gets one error, and none of its lines is filed."""
    try:
        is_array = isinstance(json.loads(text), list)
    except (ValueError, RecursionError):
        is_array = False
    if is_array:
        raise Error(
            f"{source} is a JSON array, and not one JSON object a line.",
            "Convert it: jq -c '.[]' FILE | folkmoot task add --file -",
        )
    written = [line.strip() for line in text.split("\n") if line.strip()]
    if len(written) > 1 and not any(line[0] == "{" and line[-1] == "}" for line in written):
        raise Error(
            f"No line of {source} is a whole JSON object.",
            'Give each task one line, such as {"title": "…"}. For indented JSON: jq -c . FILE',
        )


def _add_many(terminal: Terminal, file: str, defaults: dict[str, Any]) -> bool:
    """The good lines around a bad one are kept."""
    text = (
        toml.read_stream(sys.stdin.buffer, "Standard input")
        if file == "-"
        else toml.read_text(Path(file))
    )
    _require_lines(text, "Standard input" if file == "-" else file)
    filed, errors = list[TaskView](), list[dict[str, object]]()
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                operation, agent = lines.parse(line.encode(), defaults)
                if agent or not isinstance(operation, AddTask):
                    raise Error("It is no task.", "Only the inbox file takes other events.")
                filed.append(terminal.call(operation))
                terminal.show(plain(_filed(filed[-1])))
        except Error as error:
            errors.append({"line": number, "detail": error.message, "hint": error.hint})
            terminal.say(f"Error: line {number}: {error}", "red")
    terminal.result({"items": filed, "errors": errors})
    return bool(errors)


@click.command()
@click.argument("task")
@click.argument("text", required=False)
@_terms
@version_option
@command
def edit(terminal: Terminal, task: str, text: str | None, version: int, **options: Any) -> None:
    """Change a task. A list's flags replace that list."""
    if not (changes := _given(text, options)):
        raise click.UsageError("Give a new TEXT, or a flag.")
    fields = {"project": ANY, "task": task, "changes": changes, "version": version}
    changed = terminal.call(build(ChangeTask, fields, strict=True))
    terminal.result(changed, plain(_filed(changed)))


@click.group()
def schedule() -> None:
    """File tasks on a cron schedule, while a service runs."""


@schedule.command("add")
@click.argument("id")
@click.argument("cron")
@click.argument("text")
@click.option("--zone", default="UTC", show_default=True, help="Such as Europe/Oslo.")
@project_option
@template_option
@_terms
@command
def add_schedule(terminal: Terminal, text: str, project: str, **options: Any) -> None:
    """CRON is minute, hour, day, month and weekday, such as '0 3 * * mon'."""
    given = _given(text, options) | {"project": project_here(terminal, project) or GENERAL}
    made = terminal.call(
        build(AddSchedule, given if options["template"] else {"type": CODE} | given, strict=True)
    )
    terminal.result(
        made, plain(f"Schedule {made.id} next files a task at {drawing.when(made.due)}.")
    )


@schedule.command("list")
@command
def list_schedules(terminal: Terminal) -> None:
    """List the schedules."""
    found = list(terminal.pages(ListSchedules()))
    rows = (
        (s.id, s.project, f"{s.cron} {s.zone}", drawing.when(s.due), s.terms.title) for s in found
    )
    listed = drawing.table("Schedule", "Project", "When", "Next", "Task", rows=rows)
    terminal.result(Page(found), listed if found else "There is no schedule.")


@schedule.command("remove")
@click.argument("id")
@command
def remove_schedule(terminal: Terminal, id: str) -> None:
    """Remove a schedule."""
    terminal.result(terminal.call(build(RemoveSchedule, {"id": id}, strict=True)), "It is removed.")
