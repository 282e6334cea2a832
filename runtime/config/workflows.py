"""Templates, pipelines and protocols: shipped ones, then the home's, then a project's own."""

from pathlib import Path
from typing import TypeVar

import msgspec

from ...actors.board.records import Pipeline, Project, TaskDefinition
from ...actors.board.reviews.records import ReviewProtocol
from ...actors.safety import guardrails
from ...storage.errors import Error, NotFound
from . import cards, toml

S = TypeVar("S", bound=msgspec.Struct)


def files(home: Path, directory: str, kind: str) -> dict[str, Path]:
    roots = [cards.CONFIGS, home, *[Path(directory, ".folkmoot")] * bool(directory)]
    found = (path for root in roots for path in sorted((root / kind).glob("*")))
    return {path.stem.lower(): path for path in found if path.suffix.lower() == ".toml"}


def _load(home: Path, directory: str, kind: str, name: str, shape: type[S]) -> S:
    known = files(home, directory, kind)
    if not (path := known.get(name.strip().lower())):
        raise NotFound(f"There is no {kind[:-1]} {name!r}.", f"There are: {', '.join(known)}.")
    return toml.convert(toml.parse(toml.read_text(path), shape, path), shape, path)


def template(home: Path, directory: str, name: str) -> TaskDefinition:
    return _load(home, directory, "templates", name, TaskDefinition)


def pipeline(home: Path, directory: str, name: str) -> Pipeline:
    return _load(home, directory, "pipelines", name, Pipeline)


def pipeline_for(home: Path, project: Project, type: str) -> Pipeline | None:
    """The one that the project gives that type of task, or else one of the type's own name."""
    type = type.strip().lower()
    name = project.pipelines.get(
        type, type if type in files(home, project.path, "pipelines") else ""
    )
    return pipeline(home, project.path, name) if name else None


def protocol(home: Path, directory: str, type: str) -> tuple[str, ReviewProtocol]:
    """That of a type of task, with its name."""
    name = type if type in (known := files(home, directory, "protocols")) else "default"
    found = _load(home, directory, "protocols", name, ReviewProtocol)
    try:
        for pattern in found.forbid:
            guardrails.compiled(pattern)
    except Error as error:
        raise Error(f"{known[name]}: {error.message}", error.hint) from error
    return name, found
