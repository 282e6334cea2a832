"""Telling whether the packages that the tests can use have changed."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from ..settings import runner_profiles
from ..settings.run import RunSettings
from . import python


def fingerprint(settings: RunSettings) -> str:
    """Return a text that changes when a package is installed, upgraded or removed."""
    interpreter = python.interpreter(settings)
    folders = sorted(interpreter.parent.parent.glob("lib/py*/site-packages"))
    installs = runner_profiles.of(settings.tests).installs
    folders += filter(Path.is_dir, (Path(settings.repo, name) for name in installs))
    listings = [sorted(_entries(folder)) for folder in folders]
    return hashlib.sha256(ascii((interpreter, listings)).encode()).hexdigest()


def _entries(folder: Path) -> Iterator[tuple[str, int]]:
    """An installer replaces a package's folder, or rewrites its own list of packages.

    A folder's time is not used, and nor are caches, since to run the tests changes those.
    """
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield entry.name, entry.stat(follow_symlinks=False).st_mtime_ns
            elif not entry.name.startswith((".", "__pycache__")):
                yield entry.name, entry.inode()
