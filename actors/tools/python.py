"""Which Python serves a repository, and what of it a sandbox must see."""

import os
import sys
from pathlib import Path

from ...storage.errors import Error
from ..settings import Setup


def interpreter(setup: Setup) -> Path:
    """The one that is set, or the repository's own, or the one that runs Folkmoot."""
    repo = Path(setup.repo)
    if setup.sandbox.python:
        named = Path(os.path.abspath(repo / os.path.expanduser(setup.sandbox.python)))
        if not named.is_file():
            raise Error(f"There is no Python at {named}.", "Check sandbox.python.")
        return named
    own = (repo / name / "bin/python" for name in (".venv", "venv") if name in setup.lent)
    return next((python for python in own if python.exists()), Path(sys.executable))


def installation(python: Path) -> list[Path]:
    """The parts of each environment and installation on the way from `python` to its binary."""
    hops = [python]
    while hops[-1].is_symlink() and len(hops) < 20:
        hops.append(Path(os.path.normpath(hops[-1].parent / hops[-1].readlink())))
    parts: list[Path] = []
    for hop in (*hops, python.resolve()):
        prefix = hop.parent.parent
        # A repository chooses where its links point, so only what is plainly Python is shown.
        if (prefix / "pyvenv.cfg").is_file() or any(prefix.glob("lib/py*/os.py")):
            names = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
            parts += [prefix / name for name in names if (prefix / name).exists()]
        elif hop.is_symlink() and any(python.resolve().parent.parent.glob("lib/py*/os.py")):
            parts.append(hop)
    return parts
