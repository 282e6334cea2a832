"""What a partial checkout lacks: files outside a sparse checkout, and empty submodules.

Git sees no change in their absence, and neither must Folkmoot.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..content import trees
from ..errors import Error
from ..text import path_text
from . import git


class _Cause(NamedTuple):
    why: str
    command: str  # That checks the path out.


_SPARSE = _Cause("your sparse checkout leaves it out", "git sparse-checkout add")
_SUBMODULE = _Cause("its submodule is empty", "git submodule update --init --recursive")


class NotCheckedOut:
    """The paths that a folder's checkout lacks, relative to it. Outside git there are none."""

    def __init__(self, folder: Path) -> None:
        self._causes: dict[bytes, _Cause] = {}
        if folder.is_dir():
            self._read(folder, b"")

    def _read(self, root: Path, repository: bytes) -> None:
        folder = root / os.fsdecode(repository)
        for line in git.run(folder, "ls-files", "-z", "-t", "--stage").stdout.split(b"\0")[:-1]:
            about, _, name = line.partition(b"\t")
            tag, mode, *_ = about.split()
            is_sparse = tag == b"S"
            if not is_sparse and mode != git.SUBMODULE:
                continue
            path = trees.join(repository, name)
            full_path = root / os.fsdecode(path)
            if is_sparse and not os.path.lexists(full_path):
                self._causes[path] = _SPARSE
            elif mode == git.SUBMODULE and full_path.is_dir() and not full_path.is_symlink():
                if not any(full_path.iterdir()):
                    self._causes[path] = _SUBMODULE
                elif os.path.lexists(full_path / ".git") and name != b"./":
                    self._read(root, path)

    def __contains__(self, path: bytes) -> bool:
        return self._cause(path) is not None

    def _cause(self, path: bytes) -> _Cause | None:
        for candidate in (path, *trees.parents(path)):
            if candidate in self._causes:
                return self._causes[candidate]
        return None

    def refuse(self, changed: Iterable[bytes]) -> None:
        """Raise if one of the `changed` paths is not checked out."""
        for path in sorted(changed):
            if cause := self._cause(path):
                raise Error(
                    f"Nothing was written. The work changes {path_text(path)}, and {cause.why}.",
                    f"Check it out with `{cause.command}`, then try again.",
                )
