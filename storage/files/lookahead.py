"""Listing folders before a scan comes to them.

So git is asked about many folders at once, and too many files are refused before any is read.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ..content import trees
from ..content.trees import Listing
from ..errors import Error
from .ignore import Rules
from .statcache import UNSEEN, Seen

MAX_FILES = 1_000_000
# Names that are listed before git is asked about them. Sorting them holds up other threads.
BATCH = 300

Names = dict[bytes, bool]  # Each name in a folder, and whether it is a folder.


def check_file_count(files: int) -> None:
    if files > MAX_FILES:
        raise Error(f"The folder holds more than {MAX_FILES:,} files.", "Ignore some of them.")


class Folder(NamedTuple):
    """A folder that is listed, but of which git has not yet said what is ignored."""

    path: bytes
    names: Names
    old: Seen
    rules: Rules


class _Answer(NamedTuple):
    names: Names
    rules: int  # The key of those that `ignored` comes from.
    ignored: frozenset[bytes]


@dataclass
class Lookahead:
    """The names in each folder, and which of them git ignores. Paths are relative to `root`."""

    root: bytes  # With its closing slash.
    kept_in: Callable[[bytes], Listing]  # What stays in a folder, whatever git says.
    may_enter: Callable[[bytes], bool]
    folders_listed: int = 0
    _files: int = 0
    _answers: dict[bytes, _Answer] = field(default_factory=dict[bytes, _Answer])

    def names(self, path: bytes) -> Names:
        if path in self._answers:
            return self._answers[path].names
        self.folders_listed += 1
        with os.scandir(self.root + path) as children:
            return {child.name: child.is_dir(follow_symlinks=False) for child in children}

    def ignored(self, folder: Folder) -> frozenset[bytes]:
        """Return the names that git ignores in `folder`, and forget the folder."""
        answer = self._answers.get(folder.path)
        if not answer or answer.rules != folder.rules.key:
            self._read_from(folder)
        return self._answers.pop(folder.path).ignored

    def _read_from(self, first: Folder) -> None:
        """Ask about this folder, and about those beneath it whose rules are new."""
        waiting = deque(self._ask_about([first]))
        while waiting:
            batch: list[Folder] = []
            size = 0
            while waiting and size < BATCH:
                if folder := self._subfolder(*waiting.popleft()):
                    batch.append(folder)
                    size += len(folder.names)
            if batch:
                waiting += self._ask_about(batch)

    def _ask_about(self, folders: list[Folder]) -> Iterator[tuple[Folder, bytes]]:
        """Note what is ignored in each folder. Yield the sub-folders to list next."""
        new: Names = {}
        for folder in folders:
            for name in folder.names.keys() - self.kept_in(folder.path).keys() - {b".git"}:
                new[trees.join(folder.path, name)] = folder.names[name]
        gitignores = {each for folder in folders for each in folder.rules.gitignores}
        excluded: dict[bytes, list[bytes]] = {}  # Names, by folder.
        for path in folders[0].rules.checker.ignored(new, gitignores):
            parent, _, name = path.rpartition(b"/")
            excluded.setdefault(parent, []).append(name)
        for folder in folders:
            ignored = frozenset(excluded.get(folder.path, ()))
            self._answers[folder.path] = _Answer(folder.names, folder.rules.key, ignored)
            for name in folder.names.keys() - ignored - {b".git"}:
                if not folder.names[name]:
                    self._files += 1
                elif folder.rules.key != folder.old.rules:
                    yield folder, name
        check_file_count(self._files)

    def _subfolder(self, parent: Folder, name: bytes) -> Folder | None:
        """List a sub-folder. Return None for one that only the scan can deal with."""
        path = trees.join(parent.path, name)
        with suppress(OSError):
            if not self.may_enter(path):
                return None
            names = self.names(path)
            if b".git" in names:
                return None
            rules = parent.rules.within(self.root, path) if b".gitignore" in names else parent.rules
            return Folder(path, names, (parent.old.names or {}).get(name, UNSEEN), rules)
        return None
