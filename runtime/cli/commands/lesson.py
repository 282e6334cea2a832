"""`folkmoot lesson`."""

import click

from ....actors.agents.control_tools.board_tools import Finding
from ....actors.agents.skills import SkillKind
from ....actors.board.briefing.lessons import LessonState
from ....storage.text import headline
from ...operations.board import learning
from ...operations.board.learning import LessonView
from .. import drawing
from ..options import one_of, without_none
from ..terminal import Terminal, command, plain


@click.group()
def lesson() -> None:
    """Read, edit and retire what has been learned."""


def _show(terminal: Terminal, view: LessonView) -> None:
    record = f"{view.helped} tasks that were told of it succeeded, and {view.failed} failed."
    terminal.result(
        view,
        plain(f"{view.id} ({view.state} {view.kind}) in {view.where or 'all projects'}", "bold"),
        plain(view.text),
        plain(f"Confidence {view.confidence:.2f}. {record}\nFrom: {'; '.join(view.origins)}"),
    )
    if view.skill:
        terminal.show(plain(f"It has become the skill {view.skill}."))


@lesson.command("list")
@click.option("--project", "-p", default="", help="Those that hold in it. By default, all.")
@click.option("--state", type=one_of(LessonState), help="Only those in this state.")
@click.option("--search", "text", default="", help="Words that it must have.")
@command
def list_lessons(terminal: Terminal, **filters: str | None) -> None:
    """List the newest lessons."""
    page = terminal.call_with(learning.ListLessons, limit=200, **without_none(**filters))
    rows = (
        (
            item.id,
            item.where or "all",
            item.kind,
            item.state,
            f"{item.confidence:.2f}",
            headline(item.text, 200),
        )
        for item in reversed(page.items)
    )
    listed = drawing.table("Lesson", "In", "Kind", "State", "Confidence", "Text", rows=rows)
    more = ["There are older ones. Filter to see them."] if page.next else []
    terminal.result(page, listed if page.items else "No lesson fits.", *more)


@lesson.command("show")
@click.argument("id")
@command
def show_lesson(terminal: Terminal, id: str) -> None:
    """Show a lesson, where it came from, and its record."""
    _show(terminal, terminal.call_with(learning.ShowLesson, lesson=id))


@lesson.command()
@click.argument("text")
@click.option("--kind", type=one_of(Finding), help="Its kind.")
@click.option("--project", "-p", help="By default, it holds in all.")
@command
def add(terminal: Terminal, **fields: str | None) -> None:
    """Add a lesson of your own."""
    _show(terminal, terminal.call_with(learning.AddLesson, **without_none(**fields)))


@lesson.command()
@click.argument("id")
@click.argument("text", required=False)
@click.option("--kind", type=one_of(Finding), help="Its kind.")
@command
def edit(terminal: Terminal, id: str, text: str | None, kind: str | None) -> None:
    """Change a lesson's text or kind."""
    if text is None and not kind:
        raise click.UsageError("Give its new text, or --kind.")
    _show(
        terminal,
        terminal.call_with(learning.ChangeLesson, lesson=id, **without_none(text=text, kind=kind)),
    )


@lesson.command()
@click.argument("id")
@click.option("--undo", is_flag=True, help="Make a retired or deprecated one active again.")
@command
def retire(terminal: Terminal, id: str, undo: bool) -> None:
    """Stop telling agents of a lesson. It is not learned again."""
    state = "active" if undo else "retired"
    _show(terminal, terminal.call_with(learning.ChangeLesson, lesson=id, state=state))


@lesson.command()
@click.argument("id")
@click.option("--name", help="By default, from its first words.")
@click.option("--kind", type=one_of(SkillKind), help="Its kind.")
@command
def promote(terminal: Terminal, id: str, **fields: str | None) -> None:
    """Make a proven lesson a skill, as a draft."""
    draft = terminal.call_with(learning.PromoteLesson, lesson=id, **without_none(**fields))
    step = f"Edit it, then: folkmoot skill status {draft.name} active"
    terminal.result(draft, plain(f"The draft is in {draft.folder}.\n{step}"))
