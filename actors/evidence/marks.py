"""Marking the changed statements in a throw-away copy of a file, so that each shows that it ran.

The marks are part of the source. So they need no coverage tool and no source map, and they work
under any runner, and in the programs that a test starts.
"""

from collections.abc import Iterator
from string import Template
from typing import NamedTuple

from tree_sitter import Node

from ..parsing.outlines import text_of
from ..verdicts.runners.observing import MARK_PATH
from .statements import ChangedCode, Statement

LOADED = 0  # The mark that a file makes as it loads, in a language that `marks_loading`.


class _Insertion(NamedTuple):
    at: int
    text: str


def marked(code: ChangedCode, first: int) -> bytes:
    """Return the file with a mark at each changed statement. They are numbered from `first`."""
    language = code.language
    data = code.file.data
    names = {"file": first, "path": MARK_PATH, "count": len(code.statements)}
    openings = [_Insertion(_top(code.root), language.heading)]
    closings: list[_Insertion] = []
    for index, statement in enumerate(code.statements):
        mark = Template(language.mark).substitute(names, index=index, number=first + index)
        opening, closing = _around(code, statement, mark)
        openings.append(opening)
        closings.append(closing)
    ending = _Insertion(len(data), Template(language.ending).substitute(names))
    # At one place, inner statements close before outer ones, and both before the next opens.
    insertions = sorted([*reversed(closings), *openings, ending], key=lambda each: each.at)
    pieces: list[bytes] = []
    at = 0
    for insertion in insertions:
        pieces += [data[at : insertion.at], insertion.text.encode()]
        at = insertion.at
    return b"".join(pieces)


def _top(root: Node) -> int:
    """Return where the heading goes."""
    for node in root.named_children:
        if node.type == "package_clause":
            return node.end_byte
        if node.type == "hash_bang_line":
            return node.end_byte + 1
    return 0


def _around(code: ChangedCode, statement: Statement, mark: str) -> tuple[_Insertion, _Insertion]:
    """Return what goes before `statement`, and what goes after it."""
    node = statement.node
    start = node.start_byte
    if statement.form == "result":
        before, after = code.language.marked_result
        before = before.replace("$mark", mark)
    elif statement.form == "lone":
        before = f" {{ {mark}; "
        after = " }"
    else:
        # A statement keeps its attributes, and its mark is built only if it is.
        attributes = list(_attributes(node))
        start = attributes[-1].start_byte if attributes else start
        conditions = [text for text in map(text_of, attributes) if text.startswith("#[cfg(")]
        before = f"{''.join(conditions)}{mark}; "
        after = ""
    return _Insertion(start, before), _Insertion(node.end_byte, after)


def _attributes(node: Node) -> Iterator[Node]:
    """Yield the Rust attributes of a statement, from the nearest to the furthest."""
    before = node.prev_named_sibling
    while before and (before.type == "attribute_item" or before.type.endswith("_comment")):
        if before.type == "attribute_item":
            yield before
        before = before.prev_named_sibling
