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
    problem: str  # Why there is no `skill`.
    at_home: bool


def discover(home: Path, directory: str) -> dict[str, SkillFolder]:
    """Return the skills by name. One in the repository `directory` hides the home's namesake."""
    folders = _read_all(home / "skills", repository=None)
    if directory:
        folders |= _read_all(Path(directory, ".agents/skills"), repository=Path(directory))
    return folders


def _read_all(root: Path, repository: Path | None) -> dict[str, SkillFolder]:
    return {
        folded(folder.name): _read(folder, repository)
        for folder in sorted(root.glob("[!.]*/"))[:MAX_SKILLS]
        if folder.is_dir()
    }


def _read(folder: Path, repository: Path | None) -> SkillFolder:
    """Read one skill. A repository's links are followed only within it."""
    at_home = repository is None
    try:
        if repository and not folder.resolve().is_relative_to(repository.resolve()):
            raise Error("It is a link to somewhere outside the repository.")
        if (folder / FILE).is_symlink() or not (folder / FILE).exists():
            raise Error(f"It has no plain file {FILE}, in those capitals.")
        skill = skills.parse(toml.read_text(folder / FILE), folder.name)
    except Error as error:
        return SkillFolder(folder, skill=None, problem=str(error), at_home=at_home)
    return SkillFolder(folder, skill=skill, problem="", at_home=at_home)
