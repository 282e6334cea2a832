"""Checking a folder that a person names, and cloning a git URL."""

import hashlib
import os
import threading
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from ...storage.errors import Error
from ...storage.files import git
from ...storage.text import without_passwords

_CLONE_LOCKS: dict[str, threading.Lock] = {}


def require_absolute(name: str) -> None:
    if not name.startswith("/") or "\0" in name:
        raise Error(f"{name!r} is not an absolute path.")


def user_folder(home: Path, name: str, *, must_exist: bool = True) -> Path:
    """Return the real path of `name`, which must be absolute and outside the data directory.

    A `~` at its start is the home of this process's account.
    """
    if "\0" not in name:
        name = os.path.expanduser(name)
    require_absolute(name)
    path = Path(os.path.realpath(name))
    if must_exist and not os.path.isdir(path):
        raise Error(f"There is no folder {name}.")
    if path.is_relative_to(home):
        raise Error(f"{name} is in Folkmoot's own data directory.", "Name another folder.")
    return path


def clone_of(home: Path, url: str) -> Path:
    """Return where the data directory keeps its clone of `url`, if it has fetched that."""
    return home / "clones" / hashlib.sha256(without_passwords(url).encode()).hexdigest()[:16]


@contextmanager
def fresh_clone(home: Path, url: str) -> Generator[Path]:
    """Yield the data directory's clone of `url`, just fetched. It stays as it is in the block."""
    clone = clone_of(home, url)
    with _CLONE_LOCKS.setdefault(clone.name, threading.Lock()):
        git.fetch(url, clone)
        yield clone
