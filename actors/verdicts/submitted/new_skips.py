"""The new and edited tests that a change skips, and the edits that make them run."""

import re
from dataclasses import dataclass
from functools import cached_property

from ....storage.content import trees
from ....storage.text import path_text
from ...parsing import skips
from ...parsing.blocks import Block, Words, words_of
from ...parsing.skips import Skip
from .. import layout, mixed
from ..runners.cases import file_of, title_of
from .pairing import PairedTests
from .sources import Sources

_DESELECTS = re.compile(
    rb"--deselect|--ignore|(?<![\w-])-[km]|testpaths|norecursedirs|python_(files|classes|functions)"
)
# What a conftest.py deselects with, and the value that undoes each.
_HOOKS = {
    "collect_ignore": "[]",
    "collect_ignore_glob": "[]",
    "pytest_ignore_collect": "None",
    "pytest_collection_modifyitems": "None",
    "pytest_runtest_setup": "None",
}
_ASKS_THE_MACHINE = re.compile(
    r"(?i)platform|version|os\.name|environ|getenv|option|find_spec|which\(|except\b|\bha(s|ve)_"
)


@dataclass
class NewSkips(PairedTests):
    """Reads from the source which skips are the change's own."""

    @cached_property
    def new_skips(self) -> dict[str, list[Skip]]:
        """The unconditional skips of new or edited tests, by file."""
        found = {
            path: [skip for skip in self.after.skips_in(path) if self._is_new(path, skip)]
            for path in self._edited_sources
        }
        return {path: each for path, each in found.items() if each and self._files_under(path)}

    @cached_property
    def files(self) -> list[str]:
        """The files that hold those tests."""
        return sorted({file for path in self.new_skips for file in self._files_under(path)})

    def tests_to_run(self) -> list[str]:
        """Return those tests, or their files if the change's suite does not report each test."""
        written = {
            block
            for path, found in self.new_skips.items()
            for skip in found
            for block in self._tests_under(path, skip)
        }
        in_files = (test for test in self.own if file_of(test) in self.files)
        tests = [test for test in in_files if self.after.block_of(test) in written]
        is_complete = written == set(map(self.after.block_of, tests))
        return tests if is_complete and set(map(file_of, tests)) == set(self.files) else self.files

    def is_inverted(self, test: str) -> bool:
        """Whether a new mark has the runner report the test's failure as a pass."""
        block = self.after.block_of(test)
        if not block:
            return False
        found = self.new_skips.get(block.path, ())
        return any(skip.inverts and skip.covers(block.node) for skip in found)

    def _files_under(self, path: str) -> set[str]:
        """Return the files to run for the skips in `path`. Others may inherit its tests."""
        files: set[str] = set()
        for test, case in self.own.items():
            block = self.after.block_of(test) if case.outcome == "skipped" else None
            if case.outcome == "skipped" and path in (file_of(test), block and block.path):
                files.add(file_of(test))
        # A skipped group in JavaScript, and an ignored file in Go, may be in no report.
        is_ignored = any(not skip.scope.parent for skip in self.after.skips_in(path))
        is_silent = is_ignored if path.endswith(".go") else not path.endswith((".py", ".rs"))
        if is_silent and self.work.sides.profile.is_test(path.encode()):
            files.add(path)
        return files

    def without_new_skips(self) -> str:
        store = self.work.inputs.store
        files: dict[bytes, trees.Entry | None] = {}
        for path, found in self.new_skips.items():
            data = skips.without_skips(self.after.content(path), found)
            files[path.encode()] = trees.put_bytes(store, data)
        return trees.update(store, self.work.change, files)

    def _tests_under(self, path: str, skip: Skip) -> list[Block]:
        return [
            block
            for block in self.after.blocks_in(path)
            if skip.covers(block.node) and (block.is_titled or block.is_function)
        ]

    def _is_new(self, path: str, skip: Skip) -> bool:
        tests = self._tests_under(path, skip)
        if skip.is_of_a_row or not tests:
            return words_of(skip.scope) not in self._old_scopes
        return any(self._may_hide_something(test, skip) for test in tests)

    def _may_hide_something(self, test: Block, skip: Skip) -> bool:
        """Whether a skipped test could show more than its old form, which is run anyway."""
        old = self.earlier(test)
        if not old or self.is_edited(old, test):
            return True
        if self.is_skipped_at_base(old):
            return False
        return skip.inverts or self._has_other_support(test.path)

    def earlier(self, test: Block) -> Block | None:
        """Return a test as the base has it, whether in place, moved or renamed."""
        in_place = (old for old in self.before.blocks_in(test.path) if old.names == test.names)
        moved = self._departed.get(_bare(self.after, test))
        return next(in_place, None) or moved or self._renamed.get(test)

    def is_edited(self, old: Block, new: Block) -> bool:
        """Whether more than its skips has changed in a test, or in anything that it names."""
        before = [_bare(self.before, part) for part in self.before.with_helpers(old)]
        return before != [_bare(self.after, part) for part in self.after.with_helpers(new)]

    def is_skipped_at_base(self, old: Block) -> bool:
        found = self.before.skips_in(old.path)
        return any(skip.covers(old.node) and not skip.is_of_a_row for skip in found)

    def _has_other_support(self, path: str) -> bool:
        """Whether the change edits what a test could use without naming it, such as its data."""
        sides = self.work.sides
        if not all(sides.profile.is_test(change.path) for change in self.work.test_changes):
            return True
        if _outside_blocks(self.before, path) != _outside_blocks(self.after, path):
            return True
        old = self.before.blocks_in(path)
        new = self.after.blocks_in(path)
        same = {block.text for block in old} & {block.text for block in new}
        kept = {_bare(self.after, block) for block in new if block.text not in same}
        return any(_bare(self.before, block) not in kept for block in old if block.text not in same)

    @cached_property
    def _edited_sources(self) -> list[str]:
        paths = (path_text(change.path) for change in self.work.test_changes)
        rust = (path_text(c.path) for c in self.work.changes if c.path.endswith(b".rs"))
        sources = self.work.sides.profile.sources
        return [path for path in dict.fromkeys([*paths, *rust]) if path.endswith(sources)]

    @cached_property
    def _old_scopes(self) -> set[Words]:
        found = (skip for path in self._edited_sources for skip in self.before.skips_in(path))
        return {words_of(skip.scope) for skip in found}

    @cached_property
    def _departed(self) -> dict[Words, Block]:
        """The base's blocks that are no longer in their place, by their words."""
        departed: dict[Words, Block] = {}
        for path in self._edited_sources:
            kept = {block.names for block in self.after.blocks_in(path)}
            gone = (block for block in self.before.blocks_in(path) if block.names not in kept)
            departed |= {_bare(self.before, block): block for block in gone}
        return departed

    @cached_property
    def _renamed(self) -> dict[Block | None, Block | None]:
        return {
            self.after.block_of(tests[0]): self.before.block_of(self.old_families[family][0])
            for family, tests in self.successors.items()
            if tests[0] not in self.work.inputs.old_cases
        }

    # Deselection, which is read only for pytest.

    @cached_property
    def undoing_deselection(self) -> dict[bytes, trees.Entry | None]:
        """The files that undo the change's deselection, if a new or edited test does not run."""
        work = self.work
        store = work.inputs.store
        files: dict[bytes, trees.Entry | None] = {}
        for change in work.changes if work.sides.profile.name == "pytest" else ():
            name = change.path.rpartition(b"/")[2]
            if not change.new or change.new.size > layout.MAX_SPLIT:
                continue
            if name == b"conftest.py":
                if undoing := self._undoing(path_text(change.path)):
                    data = trees.content(store, change.new) + undoing.encode()
                    files[change.path] = trees.put_bytes(store, data)
            elif name in mixed.SETTINGS or work.sides.sets_runner(change.path):
                old = trees.lookup(store, work.under_old_tests, change.path)
                if old != change.new and any(
                    map(_DESELECTS.search, layout.lines_added(store, change))
                ):
                    files[change.path] = old
        return files if files and self._leaves_a_test_out() else {}

    def _undoing(self, conftest: str) -> str:
        """Return the lines that undo what a conftest.py newly deselects on every machine."""
        old = {block.words for block in self.before.blocks_in(conftest)}
        blocks = self.after.blocks_in(conftest)
        lines: list[str] = []
        for block in blocks:
            name = block.names[-1]
            if name in _HOOKS and block.words not in old:
                text = block.text if block.is_function else _outside_functions(blocks)
                if not _ASKS_THE_MACHINE.search(text):
                    lines.append(f"\n{name} = {_HOOKS[name]}\n")
        return "".join(lines)

    def _leaves_a_test_out(self) -> bool:
        reported = {(file_of(test), title_of(test)) for test in self.own}
        left_out = {self.after.block_of(t) for t, c in self.own.items() if c.outcome == "skipped"}
        for path in self._edited_sources:
            tests = (b for b in self.after.blocks_in(path) if b.names[-1].startswith("test"))
            left_out.update(test for test in tests if (path, test.names[-1]) not in reported)
        olds = {test: self.earlier(test) for test in left_out if test}
        return any(not old or self.is_edited(old, test) for test, old in olds.items())


def _bare(sources: Sources, block: Block) -> Words:
    """Return a block's words without its skips, and without what differs in a class."""
    found = sources.skips_in(block.path)
    words = list(
        words_of(
            block.node,
            lambda node: (
                not any(s.start <= node.start_byte < node.end_byte <= s.end for s in found)
            ),
        )
    )
    if block.names[-1] in words:
        words.remove(block.names[-1])
    return tuple(word for word in words if word not in ("self", "it", "test"))


def _outside_blocks(sources: Sources, path: str) -> Words:
    """Return a file's other words, such as the rows that it hands to a helper which makes tests."""
    blocks = sources.blocks_in(path)
    if not blocks:
        return ()
    root = blocks[0].node
    while root.parent:
        root = root.parent
    nodes = {block.node for block in blocks}
    return words_of(root, lambda node: node not in nodes)


def _outside_functions(blocks: list[Block]) -> str:
    """Return the source of the file that has `blocks`, less its functions."""
    text = blocks[0].source.decode(errors="replace")
    for block in blocks:
        if block.is_function:
            text = text.replace(block.text, "")
    return text
