"""Checking a folder that a person names."""

import os
from pathlib import Path

from ...storage.errors import Error


def require_absolute(name: str) -> None:
    if not name.startswith("/") or "\0" in name:
        raise Error(f"{name!r} is not an absolute path.")


def user_folder(home: Path, name: str, *, must_exist: bool = True) -> Path:
    """Return the real path of `name`, which must be absolute and outside the data directory."""
    require_absolute(name)
    path = Path(os.path.realpath(name))
    if must_exist and not os.path.isdir(path):
        raise Error(f"There is no folder {name}.")
    if path.is_relative_to(home):
        raise Error(f"{name} is in Folkmoot's own data directory.", "Name another folder.")
    return path
