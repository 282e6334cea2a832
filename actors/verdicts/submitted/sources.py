"""Finding a test's source in a tree, with the helpers, fixtures and tables that it names."""

import posixpath
import re
from collections import defaultdict
from functools import cached_property

from ....storage.content import trees
from ....storage.text import path_text
from ...parsing.blocks import Block, blocks
from ...parsing.skips import Skip, skips_in
from ..runners.cases import file_of, function_of
from .work import SubmittedWork

MAX_SHARED_FILES = 200
MAX_HELPERS = 50


class Sources:
    """The test side of one tree. Each file is parsed once, and only when it is needed."""

    def __init__(self, work: SubmittedWork, tree: str) -> None:
        self._work = work
        self._tree = tree
        self._blocks: dict[str, list[Block]] = {}
        self._skips: dict[str, list[Skip]] = {}
        self._found: dict[str, Block | None] = {}
        self._helpers: dict[str, dict[str, list[Block]]] = {}

    def blocks_in(self, path: str) -> list[Block]:
        if path not in self._blocks:
            self._blocks[path] = blocks(path, self.content(path))
        return self._blocks[path]

    def skips_in(self, path: str) -> list[Skip]:
        if path not in self._skips:
            self._skips[path] = skips_in(path, self.content(path))
        return self._skips[path]

    def content(self, path: str) -> bytes:
        store = self._work.inputs.store
        file = trees.leaf(trees.lookup(store, self._tree, path.encode()))
        return trees.content(store, file) if file and file.size <= trees.CHUNK else b""

    def block_of(self, test: str) -> Block | None:
        """Return the test as it is written, which for an inherited one is in another class."""
        name = _without_case(test)
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def _find(self, test: str) -> Block | None:
        path, _, rest = test.partition("::")
        names = re.split("::| > ", rest)
        own = self.blocks_in(path)
        if called := [block for block in own if block.is_called(names)]:
            # The closest title wins, and of two functions with one name the later.
            return max(reversed(called), key=lambda block: len("".join(block.names)))
        if len(names) == 1 and not path.endswith(".rs"):
            return None
        inherited = [b for b in self._named(path).get(names[-1], ()) if len(b.names) > 1]
        return min(inherited, key=lambda block: block.path == path, default=None)

    def family(self, test: str) -> str:
        """Return an id that all the cases of one written test share."""
        if _has_titles(test) and (block := self.block_of(test)) and block.is_titled:
            return f"{file_of(test)}::{' > '.join(block.names)}"
        return _without_case(test)

    def with_helpers(self, test: Block) -> list[Block]:
        """Return `test`, and then all that it names, directly or not."""
        named = self._named(test.path)
        parts = [test]
        seen = {test.names[-1]}
        for part in parts:
            for word in part.words:
                if word in named and word not in seen and len(parts) <= MAX_HELPERS:
                    seen.add(word)
                    parts.append(_nearest(named[word], test))
        return parts

    def _named(self, path: str) -> dict[str, list[Block]]:
        """Return the blocks that a test in `path` could use, by name. Its own file's come first."""
        if path not in self._helpers:
            folder = posixpath.dirname(path)
            shared = self._shared_files
            if path.endswith(".go"):
                shared = [other for other in shared if posixpath.dirname(other) == folder]
            named = defaultdict[str, list[Block]](list)
            for file in dict.fromkeys([path, *shared[:MAX_SHARED_FILES]]):
                for block in self.blocks_in(file):
                    if not block.is_titled:
                        named[block.names[-1]].append(block)
            self._helpers[path] = dict(named)
        return self._helpers[path]

    @cached_property
    def _shared_files(self) -> list[str]:
        """The source files in which tests may find helpers or inherited tests."""
        work = self._work
        profile = work.sides.profile
        changed = {change.path for change in work.test_changes}
        return [
            path_text(path)
            for path in trees.files(work.inputs.store, self._tree)
            if path_text(path).endswith(profile.sources)
            if path in changed or work.sides.belongs_to_tests(path)
            if path in changed or profile.by_folder or not profile.is_test(path)
        ]


def _has_titles(test: str) -> bool:
    return not file_of(test).endswith((".py", ".go", ".rs", ".java", ".kt"))


def _without_case(test: str) -> str:
    return re.sub(r" #\d+$", "", test if _has_titles(test) else function_of(test))


def _nearest(candidates: list[Block], test: Block) -> Block:
    """Return the candidate that shares most groups with `test`."""

    def shared_groups(block: Block) -> int:
        groups = block.names[:-1]
        return (
            len(groups) if block.path == test.path and test.names[: len(groups)] == groups else -1
        )

    return max(candidates, key=shared_groups)
