"""What a partial checkout lacks: files outside a sparse checkout, and empty submodules.

Git sees no change in their absence, and neither must Folkmoot.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from ..content import trees
from ..errors import Error
from ..text import path_text
from . import git

_SPARSE = ("your sparse checkout leaves it out", "git sparse-checkout add")
_SUBMODULE = ("its submodule is empty", "git submodule update --init --recursive")


class NotCheckedOut:
    """Its paths are relative to the folder. Outside a repository there are none."""

    def __init__(self, folder: Path) -> None:
        self._causes: dict[bytes, tuple[str, str]] = {}  # Each with the command that mends it.
        if folder.is_dir():
            self._read(folder, b"")

    def _read(self, root: Path, repository: bytes) -> None:
        folder = root / os.fsdecode(repository)
        for line in git.run(folder, "ls-files", "-z", "-t", "--stage").stdout.split(b"\0")[:-1]:
            about, _, name = line.partition(b"\t")
            tag, mode, *_ = about.split()
            if tag != b"S" and mode != git.SUBMODULE:
                continue
            path = trees.join(repository, name)
            place = root / os.fsdecode(path)
            if tag == b"S" and not os.path.lexists(place):
                self._causes[path] = _SPARSE
            elif mode == git.SUBMODULE and place.is_dir() and not place.is_symlink():
                if not any(place.iterdir()):
                    self._causes[path] = _SUBMODULE
                elif os.path.lexists(place / ".git") and name != b"./":
                    self._read(root, path)

    def __contains__(self, path: bytes) -> bool:
        return self._cause(path) is not None

    def _cause(self, path: bytes) -> tuple[str, str] | None:
        for candidate in (path, *trees.parents(path)):
            if candidate in self._causes:
                return self._causes[candidate]
        return None

    def refuse(self, changed: Iterable[bytes]) -> None:
        for path in sorted(changed):
            if cause := self._cause(path):
                why, command = cause
                raise Error(
                    f"Nothing was written. The work changes {path_text(path)}, and {why}.",
                    f"Check it out with `{command}`, then try again.",
                )
