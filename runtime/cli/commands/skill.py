"""`folkmoot skill`."""

from pathlib import Path

import click

from ....actors.agents.skills import SkillStatus
from ....storage.text import folded
from ...config import toml
from ...operations.board import learning
from ...operations.paging import Page
from .. import drawing
from ..options import choose_project, one_of, project_option
from ..terminal import Terminal, command, plain


@click.group()
def skill() -> None:
    """List, add and retire skills. Each is a folder with a SKILL.md."""


@skill.command("list")
@project_option
@command
def list_skills(terminal: Terminal, project: str) -> None:
    """List the data directory's skills, and a project's."""
    skills = Page(
        list(terminal.all_items(learning.ListSkills(project=choose_project(terminal, project))))
    )
    rows = (
        (
            s.name,
            s.status,
            "data directory" if s.at_home else "repository",
            s.problem or s.description,
        )
        for s in skills.items
    )
    listed = drawing.table("Skill", "Status", "From", "Description", rows=rows)
    empty = "No skills. Each is a folder with a SKILL.md, in the data directory's `skills`."
    terminal.result(skills, listed if skills.items else empty)


@skill.command("show")
@click.argument("name")
@project_option
@command
def show_skill(terminal: Terminal, name: str, project: str) -> None:
    """Print a skill's SKILL.md."""
    view = terminal.call(learning.ShowSkill(name, choose_project(terminal, project)))
    terminal.say(f"{view.folder} is {view.status}. {view.problem}".strip())
    terminal.result(view, plain(view.text.rstrip()))


@skill.command()
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--replace", is_flag=True, help="Replace the skill of that name.")
@command
def put(terminal: Terminal, name: str, file: Path, replace: bool) -> None:
    """Add a skill to the data directory, with FILE as its SKILL.md, if that is valid."""
    seen = {}
    if replace and folded(name) in {
        other.name for other in terminal.all_items(learning.ListSkills())
    }:
        seen = {"version": terminal.call(learning.ShowSkill(name)).version}
    saved = terminal.call_with(
        learning.PutSkill, skill=name, text=toml.read_text(file) or " ", seen=seen
    )
    terminal.result(saved, plain(f"{saved.name} is {saved.status}."))


@skill.command()
@click.argument("name")
@click.argument("status", type=one_of(SkillStatus))
@command
def status(terminal: Terminal, name: str, status: str) -> None:
    """Change the status of a skill in the data directory. Agents are told only of active ones."""
    saved = terminal.call_with(learning.PutSkill, skill=name, status=status)
    terminal.result(saved, plain(f"{saved.name} is {saved.status}."))
