"""The tests, helpers, fixtures and tables that a file of tests is made of, in any language."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from . import syntax
from .outlines import field_of, text_of

MAX_DEPTH = 60
_GROUPS = ("class_definition", "class_declaration", "mod_item", "impl_item")
_NAMED = {
    *("function_definition", "function_declaration", "method_declaration", "method_definition"),
    *("function_item", "macro_definition", "const_item", "static_item"),
    *("variable_declarator", "var_spec", "const_spec"),
}
_SCRIPT_GROUP = re.compile(r"[xf]?(describe|suite|context)\b")
_SCRIPT_TEST = re.compile(r"[xf]?(it|test|specify)\b")
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}|%[a-z#$]|\$[\w.]+")
_LAYOUT = {",", ";", "(", ")"}
ANY_TITLE = "%s"  # Stands for a title that is worked out as the file loads.
Words = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Block:
    """One test, helper, fixture or table."""

    path: str
    names: tuple[str, ...]  # Those of its classes or groups, and then its own.
    node: Node  # With its decorators, and with a loop that makes several tests of it.
    source: bytes  # The whole file.
    is_titled: bool = False  # It is a test that has a title for a name, and so is no helper.

    @cached_property
    def _first(self) -> Node:
        """Its first node. In Rust that may be an attribute before it."""
        first = self.node
        while (before := first.prev_named_sibling) and before.type == "attribute_item":
            first = before
        return first

    @property
    def is_function(self) -> bool:
        value = self.node.child_by_field_name("value") or self.node
        return bool(re.search("function|method|decorated|macro", value.type))

    @property
    def start(self) -> int:
        return self._first.start_byte

    @property
    def line(self) -> int:
        return self._first.start_point.row + 1

    @cached_property
    def text(self) -> str:
        start = self.source.rfind(b"\n", 0, self.start) + 1
        return self.source[start : self.node.end_byte].decode(errors="replace")

    @cached_property
    def words(self) -> Words:
        """Its source without its own name, its comments and its layout."""
        words = list(words_of(self.node))
        if self.names[-1] in words:
            words.remove(self.names[-1])
        return tuple(words)

    def is_called(self, names: list[str]) -> bool:
        """Whether `names`, which are a test's groups and title, end with this block's."""
        if not self.is_titled:
            return tuple(names[-len(self.names) :]) == self.names
        return _fits(" > ".join(self.names), " > ".join(names))


def _fits(template: str, title: str) -> bool:
    """Whether `title` is `template` with its placeholders filled in."""
    first, *others = _PLACEHOLDER.split(template)
    if not others:
        return title == first
    if not (title.startswith(first) and title.endswith(others[-1])):
        return False
    rest = title.removeprefix(first)
    for part in others:
        if part not in rest:
            return False
        rest = rest[rest.index(part) + len(part) :]
    return True


def words_of(node: Node, keep: Callable[[Node], bool] = lambda _: True) -> Words:
    """Return the tokens of `node` in a form that no formatter changes."""
    tokens = (token.decode(errors="replace") for token in syntax.tokens(node, keep))
    return tuple(_unquoted(token) for token in tokens if token not in _LAYOUT)


def _unquoted(token: str) -> str:
    is_quoted = len(token) > 1 and token[0] == token[-1] and token[0] in "'\"`"
    return re.sub(r"\\(?=['\"`])", "", token[1:-1]) if is_quoted else token


def blocks(path: str, data: bytes) -> list[Block]:
    """Return a file's blocks in order. A file in an unknown language has none."""
    grammar = syntax.any_grammar_of(path)
    root = syntax.parse_within_limits(grammar, data) if grammar else None
    return list(_Reader(path, data).inside(root, (), 0)) if root else []


@dataclass
class _Reader:
    path: str
    data: bytes

    def inside(self, holder: Node, groups: tuple[str, ...], depth: int) -> Iterator[Block]:
        if depth > MAX_DEPTH:
            return
        for node in holder.named_children:
            name = field_of(node, "left" if node.type == "assignment" else "name")
            callee = field_of(node, "function") if node.type == "call_expression" else ""
            if node.type in _GROUPS:
                yield from self.inside(node, (*groups, name), depth + 1)
            elif node.type in _NAMED or node.type == "assignment":
                whole = holder if holder.type == "decorated_definition" else node
                yield Block(self.path, (*groups, name), whole, self.data)
            elif _SCRIPT_GROUP.match(callee):
                yield from self.inside(node, (*groups, _title(node)), depth + 1)
            elif _SCRIPT_TEST.match(callee):
                names = (*groups, _title(node))
                yield Block(self.path, names, _with_loop(node), self.data, is_titled=True)
            else:
                yield from self.inside(node, groups, depth + 1)


def _title(call: Node) -> str:
    arguments = call.child_by_field_name("arguments")
    first = arguments.named_children[0] if arguments and arguments.named_children else None
    is_literal = first is not None and first.type in ("string", "template_string")
    return _unquoted(text_of(first)) if is_literal else ANY_TITLE


def _with_loop(test: Node) -> Node:
    """Return the outermost loop around a test within its group, or else the test."""
    whole = test
    node = test.parent
    while node:
        callee = field_of(node, "function") if node.type == "call_expression" else ""
        if _SCRIPT_GROUP.match(callee):
            break
        if node.type.startswith("for_") or callee.endswith(".forEach"):
            whole = node
        node = node.parent
    return whole
