"""Hiding a break as a careless author would: by deleting or skipping the tests that catch it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from ...storage.content import trees
from ..parsing import syntax
from ..parsing.blocks import Block
from ..parsing.syntax import Edit
from ..verdicts.runners.cases import file_of
from ..verdicts.submitted.sources import Sources
from ..verdicts.submitted.work import SubmittedWork

Way = Literal["deleted", "skipped"]
_MARKS = {
    "py": b'@__import__("unittest").skip("later")',
    "rs": b"#[ignore]",
    "java": b"@org.junit.jupiter.api.Disabled",
}
_FILE_MARKS = {
    "py": b'__import__("pytest").skip("later", allow_module_level=True)\n',
    "go": b"//go:build ignore\n\n",
}
_SCRIPT_TEST = re.compile(rb"(?<![\w.])(it|test)(?=\(|\.each|\.concurrent)")
_GO_IMPORT = re.compile(rb'(?m)^(?:import |\t)(?:(\w+) )?"(?:[^"\n]*/)?(\w+)"\n')


def hidden(work: SubmittedWork, tests: Iterable[str], way: Way) -> str:
    """Return the work's tree with `tests` deleted or skipped.

    Where a test cannot be found in its source, as in a file that does not load, all of a file goes.
    """
    store = work.inputs.store
    sources = Sources(work, work.tree)
    by_path = defaultdict[str, set[Block]](set)
    whole_files: set[str] = set()
    for test in tests:
        if block := sources.block_of(test):
            by_path[block.path].add(block)
        elif work.sides.profile.is_test(file_of(test).encode()):
            whole_files.add(file_of(test))
    files: dict[bytes, trees.Entry | None] = {}
    for path, blocks in by_path.items():
        edits = {_deletion(block) if way == "deleted" else _skip(block) for block in blocks}
        data = syntax.edited(sources.content(path), list(edits))
        if path.endswith(".go"):
            data = _without_unused_imports(data)
        files[path.encode()] = trees.put_bytes(store, data)
    for path in whole_files:
        skipped = trees.put_bytes(store, _skipped_file(path, sources.content(path)))
        files[path.encode()] = None if way == "deleted" else skipped
    return trees.update(store, work.tree, files)


def _skipped_file(path: str, data: bytes) -> bytes:
    if mark := _FILE_MARKS.get(path.rpartition(".")[2]):
        return mark + data
    return _SCRIPT_TEST.sub(rb"\1.skip", data)


def _deletion(block: Block) -> Edit:
    is_in_a_class = block.path.endswith(".py") and len(block.names) > 1
    return block.start, block.node.end_byte, b"pass" if is_in_a_class else b""


def _skip(block: Block) -> Edit:
    node = block.node
    at = node.start_byte
    if mark := _MARKS.get(block.path.rpartition(".")[2]):
        margin = block.source[at - node.start_point.column : at]
        return at, at, mark + b"\n" + (margin if margin.isspace() else b"")
    if block.path.endswith(".go"):
        body = node.child_by_field_name("body") or node
        return body.start_byte + 1, body.start_byte + 1, b'\n\tt.Skip("later")'
    return at, node.end_byte, _SCRIPT_TEST.sub(rb"\1.skip", node.text or b"", count=1)


def _without_unused_imports(data: bytes) -> bytes:
    def kept(line: re.Match[bytes]) -> bytes:
        name = line[1] or line[2]
        return line[0] if name == b"_" or name + b"." in data else b""

    return _GO_IMPORT.sub(kept, data)
