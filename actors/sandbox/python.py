"""Which Python serves a repository, and what of it a sandbox must see."""

import base64
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import platformdirs

from ...storage.errors import Error
from ..settings.run import RunSettings

OWN_ENVIRONMENTS = (".venv", "venv")


def interpreter(settings: RunSettings) -> Path:
    """Return the Python for a repository: the one that is set, the one in the repository, the one
    that its owners keep elsewhere, or else Folkmoot's."""
    repo = Path(settings.repo)
    if settings.sandbox.python:
        named = Path(os.path.abspath(repo / os.path.expanduser(settings.sandbox.python)))
        if not named.is_file():
            raise Error(f"There is no Python at {named}.", "Check sandbox.python.")
        return named
    environments = [repo / name for name in OWN_ENVIRONMENTS if name in settings.dependency_dirs]
    if settings.environment:
        environments.append(Path(settings.environment))
    candidates = (folder / "bin/python" for folder in environments)
    return next((python for python in candidates if python.exists()), Path(sys.executable))


def activated(variables: Mapping[str, str]) -> str:
    """Return the environment that a person's shell uses, unless that is Folkmoot's own."""
    names = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX"]
    for folder in filter(None, map(variables.get, names)):
        if os.path.realpath(folder) != os.path.realpath(sys.prefix):
            return folder
    return ""


def environment(repo: Path, active: str) -> str:
    """Return the environment in which the owners test `repo`, if they keep it outside."""
    chosen = [repo / active] if active else []  # uv's may be relative to the project.
    managed = [*_of_poetry(repo), *_of_conda(repo)]
    if chosen and (chosen[0] / "condabin").is_dir():
        # Conda activates its base environment in every shell, whatever the project.
        chosen = [*managed, *filter(has_pytest, chosen)]
    usable = (folder for folder in (*chosen, *managed) if (folder / "bin/python").exists())
    return str(next(usable, ""))


def has_pytest(environment: Path) -> bool:
    return any(environment.glob("lib/py*/site-packages/pytest*"))


def _of_poetry(repo: Path) -> list[Path]:
    """Poetry names an environment after a digest of the project's path. The newest comes first."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(repo.resolve())).digest()).decode()
    cache = os.environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_dir("pypoetry")
    folder = Path(os.environ.get("POETRY_VIRTUALENVS_PATH") or Path(cache, "virtualenvs"))
    return sorted(folder.glob(f"*-{digest[:8]}-py*"), key=os.path.getmtime, reverse=True)


def _of_conda(repo: Path) -> Iterator[Path]:
    """Yield the user's environments of the name that `environment.yml` gives."""
    listing = Path.home() / ".conda/environments.txt"
    for manifest in filter(Path.is_file, repo.glob("environment.y*ml")):
        with manifest.open(encoding="utf-8-sig", errors="replace") as file:
            name = re.search(r"(?m)^name: *[\"']?([\w.-]+)", file.read(1 << 16))
        if name and listing.is_file():
            folders = map(Path, os.fsdecode(listing.read_bytes()).splitlines())
            yield from (folder for folder in folders if folder.name == name[1])


def installation(python: Path) -> list[Path]:
    """Return the parts of each environment and installation from `python` to its binary."""
    hops = [python]
    while hops[-1].is_symlink() and len(hops) < 20:
        hops.append(Path(os.path.normpath(hops[-1].parent / hops[-1].readlink())))
    parts: list[Path] = []
    for hop in (*hops, python.resolve()):
        prefix = hop.parent.parent
        # A repository chooses where its links point, so only what is plainly Python is shown.
        if (prefix / "pyvenv.cfg").is_file() or any(prefix.glob("lib/py*/os.py")):
            names = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
            if (prefix / "conda-meta").is_dir():
                names += ("conda-meta", "share", "ssl")
            parts += [prefix / name for name in names if (prefix / name).exists()]
        elif hop.is_symlink() and any(python.resolve().parent.parent.glob("lib/py*/os.py")):
            parts.append(hop)
    return parts
