"""The statements on a file's changed lines, as tree-sitter reads them."""

import bisect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tree_sitter import Node

from ..parsing import syntax
from .faults import ChangedFile
from .languages import Language

# One of a block's statements, a body without braces, or an expression in the place of a body.
Form = Literal["listed", "lone", "result"]
_BLOCKS = ("block", "statement_block")
_UNREAD = ("ERROR", "token_tree")  # The second is the inside of a Rust macro.
_PUNCTUATION = {"{", "}", "(", ")", "[", "]", ";", ",", "else"}


class Statement(NamedTuple):
    node: Node
    form: Form


class Place(NamedTuple):
    """A node that reaches onto a changed line."""

    node: Node
    parent: Node | None = None
    field: str = ""  # Its name in the parent.
    statement: Statement | None = None  # The innermost that holds it.
    is_compile_time: bool = False


@dataclass
class ChangedCode:
    """What is on the changed lines of one file."""

    file: ChangedFile
    language: Language
    root: Node
    places: list[Place] = field(default_factory=list[Place])
    statements: list[Statement] = field(default_factory=list[Statement])  # Outer ones first.
    unmarkable: list[int] = field(default_factory=list[int])  # Lines of other code that runs.


def line_of(node: Node) -> int:
    return node.start_point.row + 1


def read(file: ChangedFile, language: Language) -> ChangedCode:
    """Find the changed statements. One has changed if a word of it has, outside any inner one."""
    grammar = syntax.grammar_of(file.path)
    assert grammar
    code = ChangedCode(file, language, syntax.parse(grammar, file.data))
    code.places = list(_places(code))
    changed: set[Statement] = set()
    unmarkable: set[int] = set()
    for place in code.places:
        node = place.node
        is_unread = node.type in _UNREAD
        if not is_unread and (node.child_count or node.type in _PUNCTUATION):
            continue
        if node.is_error or (is_unread and not place.statement):
            unmarkable.add(line_of(node))
        elif place.statement and place.is_compile_time:
            unmarkable.add(line_of(place.statement.node))
        elif place.statement:
            changed.add(place.statement)
    in_order = dict.fromkeys(place.statement for place in code.places)
    code.statements = [statement for statement in in_order if statement and statement in changed]
    code.unmarkable = sorted(unmarkable)
    return code


def _places(code: ChangedCode) -> Iterator[Place]:
    """Yield the nodes that reach onto changed lines, in the order of the source."""
    language = code.language
    lines = sorted(code.file.added_lines)

    def is_wanted(node: Node) -> bool:
        after = bisect.bisect_left(lines, line_of(node))
        if after == len(lines) or lines[after] > node.end_point.row + 1:
            return False
        return "comment" not in node.type and not language.is_ignored(node)

    pending = [Place(code.root)]
    while pending:
        place = pending.pop()
        yield place
        if place.node.type not in _UNREAD:
            children = _children(place.node)
            inner = [_enter(language, place, *child) for child in children if is_wanted(child.node)]
            pending += reversed(inner)


class _Child(NamedTuple):
    node: Node
    field: str


def _children(node: Node) -> Iterator[_Child]:
    cursor = node.walk()
    has_more = cursor.goto_first_child()
    while has_more and cursor.node:
        yield _Child(cursor.node, cursor.field_name or "")
        has_more = cursor.goto_next_sibling()


def _enter(language: Language, outer: Place, node: Node, field: str) -> Place:
    """Return the place of `node`, which is a child of the node at `outer`."""
    statement = outer.statement
    if form := _form(language, outer.node, node, field):
        statement = Statement(node, form)
    is_compile_time = outer.is_compile_time
    if language.is_compile_time(node):
        is_compile_time = True
        statement = None
    elif outer.node.type == "closure_expression" or node.type == "function_item":
        is_compile_time = False
    return Place(node, outer.node, field, statement, is_compile_time)


def _form(language: Language, parent: Node, node: Node, field: str) -> Form | None:
    """Return how `node` stands as a statement, or None if it is none."""
    if not node.is_named or node.is_error or node.type in _BLOCKS:
        return None
    if language.results.get(parent.type) == field:
        return "result"
    if not re.fullmatch(language.statement, node.type) or language.only_declares(node):
        return None
    if parent.type in language.blocks:
        return "listed"
    return "lone" if field in language.bodies.get(parent.type, ()) else None
