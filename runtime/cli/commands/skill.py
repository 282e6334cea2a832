"""`folkmoot skill`."""

from pathlib import Path

import click

from ....actors.agents.skills import SkillStatus
from ....storage.text import folded
from ...config import toml
from ...operations.board import learning
from ...operations.board.learning import SkillView
from ...operations.paging import Page
from .. import drawing
from ..options import one_of, project_here, project_option
from ..terminal import Terminal, command, plain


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
    made: SkillView = terminal.call_with(
        learning.PutSkill, skill=name, text=toml.read_text(file) or " ", seen=seen
    )
    terminal.result(made, plain(f"{made.name} is {made.status}."))


@skill.command()
@click.argument("name")
@click.argument("status", type=one_of(SkillStatus))
@command
def status(terminal: Terminal, name: str, status: str) -> None:
    """Change the status of a skill in the data directory. Agents are told only of active ones."""
    made: SkillView = terminal.call_with(learning.PutSkill, skill=name, status=status)
    terminal.result(made, plain(f"{made.name} is {made.status}."))
