"""Templates, pipelines and protocols: shipped ones, then the home's, then a project's own."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from ...actors.board.records import Project
from ...actors.board.reviews.records import ReviewProtocol
from ...actors.board.tasks.definition import Pipeline, TaskDefinition
from ...actors.safety import guardrails
from ...storage.errors import Error, NotFound
from . import cards, toml

S = TypeVar("S", bound=msgspec.Struct)


def files(home: Path, directory: str, kind: str) -> dict[str, Path]:
    """Return the files in the folders named `kind`, by name. A later folder's hides the others'."""
    roots = [cards.CONFIGS, home]
    if directory:
        roots.append(Path(directory, ".folkmoot"))
    paths: dict[str, Path] = {}
    for root in roots:
        for name in sorted(_names_in(os.path.join(root, kind))):
            stem, suffix = os.path.splitext(name.lower())
            if suffix == ".toml":
                paths[stem] = root / kind / name
    return paths


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _load(home: Path, directory: str, kind: str, name: str, shape: type[S]) -> S:
    paths = files(home, directory, kind)
    path = paths.get(name.strip().lower())
    if not path:
        noun = kind.removesuffix("s")
        raise NotFound(f"There is no {noun} {name!r}.", f"There are: {', '.join(paths)}.")
    return toml.convert(toml.read(path, shape), shape, path)


def template(home: Path, directory: str, name: str) -> TaskDefinition:
    return _load(home, directory, "templates", name, TaskDefinition)


def pipeline(home: Path, directory: str, name: str) -> Pipeline:
    return _load(home, directory, "pipelines", name, Pipeline)


def pipeline_for(home: Path, project: Project, type: str) -> Pipeline | None:
    """Return the pipeline that the project gives a type of task, or else one of the type's name."""
    type = type.strip().lower()
    namesake = type if type in files(home, project.path, "pipelines") else ""
    name = project.pipelines.get(type, namesake)
    return pipeline(home, project.path, name) if name else None


def protocol(home: Path, directory: str, type: str) -> tuple[str, ReviewProtocol]:
    """Return the name and the content of the review protocol for a type of task."""
    paths = files(home, directory, "protocols")
    name = type if type in paths else "default"
    review_protocol = _load(home, directory, "protocols", name, ReviewProtocol)
    try:
        for pattern in review_protocol.forbid:
            guardrails.compiled(pattern)
    except Error as error:
        raise Error(f"{paths[name]}: {error.message}", error.hint) from error
    return name, review_protocol
