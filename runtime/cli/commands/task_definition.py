"""The commands that say what a task is: `task add`, `edit` and `schedule`."""

import json
from typing import Any

import click

from ....actors.board.tasks.definition import CODE, GENERAL, PRIORITIES, Risk
from ....storage.errors import Error
from ...operations.admin.people import WhoAmI
from ...operations.board import task_lines
from ...operations.board.schedules import AddSchedule, ListSchedules, RemoveSchedule
from ...operations.board.tasks import ANY, AddTask, ChangeTask, TaskView
from ...operations.paging import Page
from .. import drawing
from ..options import (
    choose_project,
    drop_edits_option,
    one_of,
    option_group,
    project_option,
    read_input,
)
from ..terminal import Terminal, command, plain

LISTS = ("constraints", "must_haves", "verify", "stages")
WORD_LISTS = ("depends_on", "tags")  # One flag can give several, with commas or spaces.
version_option = click.option(
    "--if-version",
    "version",
    default=0,
    metavar="N",
    help="Only if the task is still as `task show` gave it.",
)
template_option = click.option("--template", default="", help="Such as bug or question.")


definition_options = option_group(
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
        type=one_of(Risk),
        help="The higher it is, the more review it needs.",
    ),
    click.option("--assignee", help="An agent or a person."),
    click.option("--goal", help="What it should achieve."),
    click.option("--intent", help="Why that is wanted."),
    click.option("--end-state", help="How things are once it is done."),
    click.option("--constraint", "constraints", multiple=True, help="A limit on how. Repeat it."),
    click.option(
        "--must-have",
        "must_haves",
        multiple=True,
        help="What its reviewers check for. Repeat it.",
    ),
    click.option("--verify", multiple=True, metavar="COMMAND", help="It must succeed on the work."),
    click.option(
        "--deadline",
        type=click.DateTime(),
        help="Among equal priorities, the earliest goes first.",
    ),
    click.option("--estimate", type=float, metavar="MINUTES", help="How long it should take."),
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


def _parse_definition(text: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that TEXT and the flags set. An empty value empties a list."""
    values = {"description": text, **options}
    fields: dict[str, Any] = {
        name: value for name, value in values.items() if value not in (None, ())
    }
    for name in fields.keys() & WORD_LISTS:
        fields[name] = ",".join(fields[name]).replace(",", " ").split()
    for name in fields.keys() & LISTS:
        fields[name] = [item for item in fields[name] if item]
    if "deadline" in fields:
        fields["deadline"] = fields["deadline"].timestamp()
    return fields


def _summary(task: TaskView) -> str:
    heading = f"{task.id} ({task.status}) in {task.project}: {task.title}"
    return "\n".join(filter(None, (heading, task.reason, task.notice)))


@click.command()
@click.argument("text", required=False)
@click.option("--file", help="File many: one JSON object a line, or - for standard input.")
@click.option("--id", default="", help="By default, t and a number.")
@click.option("--parent", default="", metavar="TASK", help="File it as a subtask of that one.")
@project_option
@template_option
@definition_options
@command
def add(
    terminal: Terminal, text: str | None, file: str | None, project: str, **options: Any
) -> int:
    """File a task. A running service carries it out."""
    if bool(text or options["title"]) == bool(file):
        raise click.UsageError("Give the task as TEXT, or many with --file, and not both.")
    fields = {
        name: value for name, value in _parse_definition(text, options).items() if value != ""
    }
    if not options["parent"]:
        project = choose_project(terminal, project)
    fields["project"] = project or ANY
    if not options["template"]:
        fields.setdefault("type", CODE)
    if file:
        status = _add_many(terminal, file, defaults=fields)
    else:
        task = terminal.call_with(AddTask, **fields)
        terminal.result(task, plain(_summary(task)))
        status = 0
    if not terminal.call(WhoAmI()).service:
        terminal.say("No service is running, so nothing starts yet: folkmoot serve, or folkmoot ui")
    return status


def _require_lines(text: str, source: str) -> None:
    """Refuse a file that is not JSON lines with one error, before any line is filed."""
    try:
        is_array = isinstance(json.loads(text), list)
    except (ValueError, RecursionError):
        is_array = False
    if is_array:
        raise Error(
            f"{source} is a JSON array, and not one JSON object a line.",
            "Convert it: jq -c '.[]' FILE | folkmoot task add --file -",
        )
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and not any(line[0] == "{" and line[-1] == "}" for line in lines):
        raise Error(
            f"No line of {source} is a whole JSON object.",
            'Give each task one line, such as {"title": "…"}. For indented JSON: jq -c . FILE',
        )


def _add_many(terminal: Terminal, file: str, defaults: dict[str, Any]) -> int:
    """File a task for each good line, report each bad one, and return the exit status."""
    text = read_input(file)
    _require_lines(text, "Standard input" if file == "-" else file)
    tasks: list[TaskView] = []
    errors: list[dict[str, object]] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            operation, agent = task_lines.parse(line.encode(), defaults)
            if agent or not isinstance(operation, AddTask):
                raise Error("It is no task.", "Only the service's task file takes other events.")
            task = terminal.call(operation)
        except Error as error:
            errors.append({"line": number, "detail": error.message, "hint": error.hint})
            terminal.say(f"Error: line {number}: {error}", "red")
        else:
            tasks.append(task)
            terminal.show(plain(_summary(task)))
    terminal.result({"items": tasks, "errors": errors})
    return 1 if errors else 0


@click.command()
@click.argument("task")
@click.argument("text", required=False)
@definition_options
@version_option
@drop_edits_option
@command
def edit(
    terminal: Terminal, task: str, text: str | None, version: int, drop_edits: bool, **options: Any
) -> None:
    """Change a task. A list's flags replace that list."""
    changes = _parse_definition(text, options)
    if not changes:
        raise click.UsageError("Give a new TEXT, or a flag.")
    changed = terminal.call_with(
        ChangeTask, project=ANY, task=task, changes=changes, version=version, drop_edits=drop_edits
    )
    terminal.result(changed, plain(_summary(changed)))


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
@definition_options
@command
def add_schedule(terminal: Terminal, text: str, project: str, **options: Any) -> None:
    """CRON is minute, hour, day, month and weekday, such as '0 3 * * mon'."""
    fields = _parse_definition(text, options)
    fields["project"] = choose_project(terminal, project) or GENERAL
    if not options["template"]:
        fields.setdefault("type", CODE)
    added = terminal.call_with(AddSchedule, **fields)
    due = drawing.timestamp(added.due)
    terminal.result(added, plain(f"Schedule {added.id} next files a task at {due}."))


@schedule.command("list")
@command
def list_schedules(terminal: Terminal) -> None:
    """List the schedules."""
    schedules = list(terminal.all_items(ListSchedules()))
    rows = (
        (s.id, s.project, f"{s.cron} {s.zone}", drawing.timestamp(s.due), s.terms.title)
        for s in schedules
    )
    listed = drawing.table("Schedule", "Project", "When", "Next", "Task", rows=rows)
    terminal.result(Page(schedules), listed if schedules else "There is no schedule.")


@schedule.command("remove")
@click.argument("id")
@command
def remove_schedule(terminal: Terminal, id: str) -> None:
    """Remove a schedule."""
    terminal.result(terminal.call_with(RemoveSchedule, id=id), "It is removed.")
