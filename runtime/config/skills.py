"""The skills on disk: the home's, and then a repository's own."""

from pathlib import Path
from typing import NamedTuple

from ...actors.agents import skills
from ...actors.agents.skills import FILE, Skill
from ...storage.errors import Error
from ...storage.text import folded
from . import toml

MAX_SKILLS = 500  # In one folder.


class SkillFolder(NamedTuple):
    folder: Path
    skill: Skill | None
    problem: str
    at_home: bool


def _read(folder: Path, within: Path | None) -> SkillFolder:
    """A repository's links are followed only within it."""
    try:
        if within and not folder.resolve().is_relative_to(within.resolve()):
            raise Error("It is a link to somewhere outside the repository.")
        if (folder / FILE).is_symlink() or not (folder / FILE).exists():
            raise Error(f"It has no plain file {FILE}, in those capitals.")
        return SkillFolder(
            folder, skills.parse(toml.read_text(folder / FILE), folder.name), "", not within
        )
    except Error as error:
        return SkillFolder(folder, None, str(error), not within)


def discover(home: Path, directory: str) -> dict[str, SkillFolder]:
    roots = {home / "skills": None} | (
        {Path(directory, ".agents/skills"): Path(directory)} if directory else {}
    )
    return {
        folded(folder.name): _read(folder, within)
        for root, within in roots.items()
        for folder in sorted(root.glob("[!.]*/"))[:MAX_SKILLS]
        if folder.is_dir()
    }
