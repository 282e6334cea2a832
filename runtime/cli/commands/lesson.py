"""`folkmoot lesson` and `folkmoot skill`."""

from pathlib import Path
from typing import Any, get_args

import click

from ....actors.agents.control_tools.board_tools import Finding
from ....actors.agents.skills import SkillKind, SkillStatus
from ....actors.board.briefing.lessons import LessonState
from ....storage.text import folded, headline
from ...config import toml
from ...operations.board import learning
from ...operations.board.learning import LessonView, SkillView
from ...operations.catalog import Kind, build
from ...operations.paging import Page
from .. import drawing
from ..terminal import Terminal, command, plain
from .task_definition import project_here, project_option


def _among(values: object) -> "click.Choice[str]":
    return click.Choice(get_args(values), case_sensitive=False)


def _call(terminal: Terminal, operation: Kind, **fields: object) -> Any:
    given = {name: value for name, value in fields.items() if value is not None}
    return terminal.call(build(operation, given, strict=True))


@click.group()
def lesson() -> None:
    """Read, edit and retire what has been learned."""


def _show(terminal: Terminal, found: LessonView) -> None:
    record = f"{found.helped} tasks that were told of it succeeded, and {found.failed} failed."
    terminal.result(
        found,
        plain(
            f"{found.id} ({found.state} {found.kind}) in {found.where or 'all projects'}", "bold"
        ),
        plain(found.text),
        plain(f"Confidence {found.confidence:.2f}. {record}\nFrom: {'; '.join(found.origins)}"),
        *[plain(f"It has become the skill {found.skill}.")] * bool(found.skill),
    )


@lesson.command("list")
@click.option("--project", "-p", default="", help="Those that hold in it. By default, all.")
@click.option("--state", type=_among(LessonState), help="Only those in this state.")
@click.option("--search", "text", default="", help="Words that it must have.")
@command
def list_lessons(terminal: Terminal, **filters: str | None) -> None:
    """List the newest lessons."""
    found: Page[LessonView] = _call(terminal, learning.ListLessons, limit=200, **filters)
    rows = (
        (x.id, x.where or "all", x.kind, x.state, f"{x.confidence:.2f}", headline(x.text, 200))
        for x in reversed(found.items)
    )
    listed = drawing.table("Lesson", "In", "Kind", "State", "Confidence", "Text", rows=rows)
    more = ["There are older ones. Filter to see them."] * bool(found.next)
    terminal.result(found, listed if found.items else "No lesson fits.", *more)


@lesson.command("show")
@click.argument("id")
@command
def show_lesson(terminal: Terminal, id: str) -> None:
    """Show a lesson, where it came from, and its record."""
    _show(terminal, _call(terminal, learning.ShowLesson, lesson=id))


@lesson.command()
@click.argument("text")
@click.option("--kind", type=_among(Finding), help="Its kind.")
@click.option("--project", "-p", help="By default, it holds in all.")
@command
def add(terminal: Terminal, **fields: str | None) -> None:
    """Add a lesson of your own."""
    _show(terminal, _call(terminal, learning.AddLesson, **fields))


@lesson.command()
@click.argument("id")
@click.argument("text", required=False)
@click.option("--kind", type=_among(Finding), help="Its kind.")
@command
def edit(terminal: Terminal, id: str, text: str | None, kind: str | None) -> None:
    """Change a lesson's text or kind."""
    if text is None and not kind:
        raise click.UsageError("Give its new text, or --kind.")
    _show(terminal, _call(terminal, learning.ChangeLesson, lesson=id, text=text, kind=kind))


@lesson.command()
@click.argument("id")
@click.option("--undo", is_flag=True, help="Make a retired or deprecated one active again.")
@command
def retire(terminal: Terminal, id: str, undo: bool) -> None:
    """Stop telling agents of a lesson. It is not learned again."""
    state = "active" if undo else "retired"
    _show(terminal, _call(terminal, learning.ChangeLesson, lesson=id, state=state))


@lesson.command()
@click.argument("id")
@click.option("--name", help="By default, from its first words.")
@click.option("--kind", type=_among(SkillKind), help="Its kind.")
@command
def promote(terminal: Terminal, id: str, **fields: str | None) -> None:
    """Make a proven lesson a skill, as a draft."""
    made: SkillView = _call(terminal, learning.PromoteLesson, lesson=id, **fields)
    step = f"Edit it, then: folkmoot skill status {made.name} active"
    terminal.result(made, plain(f"The draft is in {made.folder}.\n{step}"))


@click.group()
def skill() -> None:
    """List skills, and move them through their life. Each is a folder with a SKILL.md."""


@skill.command("list")
@project_option
@command
def list_skills(terminal: Terminal, project: str) -> None:
    """List the data directory's skills, and a project's."""
    found = Page(list(terminal.pages(learning.ListSkills(project=project_here(terminal, project)))))
    rows = (
        (
            s.name,
            s.status,
            "data directory" if s.at_home else "repository",
            s.problem or s.description,
        )
        for s in found.items
    )
    listed = drawing.table("Skill", "Status", "From", "Description", rows=rows)
    none = "No skills. Each is a folder with a SKILL.md, in the data directory's `skills`."
    terminal.result(found, listed if found.items else none)


@skill.command("show")
@click.argument("name")
@project_option
@command
def show_skill(terminal: Terminal, name: str, project: str) -> None:
    """Print a skill's SKILL.md."""
    found = terminal.call(learning.ShowSkill(name, project_here(terminal, project)))
    terminal.say(f"{found.folder} is {found.status}. {found.problem}".strip())
    terminal.result(found, plain(found.text.rstrip()))


@skill.command()
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--replace", is_flag=True, help="Replace the skill of that name.")
@command
def put(terminal: Terminal, name: str, file: Path, replace: bool) -> None:
    """Add a skill to the data directory, with FILE as its SKILL.md, once that is found valid."""
    seen = {}
    if replace and folded(name) in {found.name for found in terminal.pages(learning.ListSkills())}:
        seen = {"version": terminal.call(learning.ShowSkill(name)).version}
    made: SkillView = _call(
        terminal, learning.PutSkill, skill=name, text=toml.read_text(file) or " ", seen=seen
    )
    terminal.result(made, plain(f"{made.name} is {made.status}."))


@skill.command()
@click.argument("name")
@click.argument("status", type=_among(SkillStatus))
@command
def status(terminal: Terminal, name: str, status: str) -> None:
    """Change the status of a skill in the data directory. Agents are told only of active ones."""
    made: SkillView = _call(terminal, learning.PutSkill, skill=name, status=status)
    terminal.result(made, plain(f"{made.name} is {made.status}."))
