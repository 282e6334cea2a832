"""The functions, types and variables that a source file defines, and the lines that they take."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from tree_sitter import Node, Query, QueryCursor

from . import syntax
from .syntax import Grammar

# Each pattern captures a @name, and the whole as a @function, a @type or a @variable.
_PYTHON = """
(function_definition name: (_) @name) @function
(class_definition name: (_) @name) @type
(type_alias_statement left: (type [(identifier) @name (generic_type (identifier) @name)])) @type
(assignment left: (identifier) @name) @variable
"""
_SCRIPT = """
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(function_signature name: (_) @name) @function
(method_definition name: (_) @name) @function
(abstract_method_signature name: (_) @name) @function
(public_field_definition name: (_) @name) @variable
(pair key: (property_identifier) @name value: [(arrow_function) (function_expression)]) @function
(variable_declarator name: (identifier) @name
  value: [(arrow_function) (function_expression) (generator_function) (class)]) @function
(assignment_expression left: (member_expression property: (_) @name)
  right: [(arrow_function) (function_expression) (class)]) @function
(class_declaration name: (_) @name) @type
(abstract_class_declaration name: (_) @name) @type
(interface_declaration name: (_) @name) @type
(type_alias_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @type
(internal_module name: (_) @name) @type
(program (_ (variable_declarator name: (identifier) @name) @variable))
(export_statement (_ (variable_declarator name: (identifier) @name) @variable))
"""
_GO = """
(function_declaration name: (_) @name) @function
(method_declaration receiver: (_) @receiver name: (_) @name) @function
(type_spec name: (_) @name) @type
(type_alias name: (_) @name) @type
(const_spec name: (identifier) @name) @variable
(var_spec name: (identifier) @name) @variable
"""
_RUST = """
(function_item name: (_) @name) @function
(function_signature_item name: (_) @name) @function
(macro_definition name: (_) @name) @function
(struct_item name: (_) @name) @type
(enum_item name: (_) @name) @type
(union_item name: (_) @name) @type
(trait_item name: (_) @name) @type
(type_item name: (_) @name) @type
(mod_item name: (_) @name body: (_)) @type
(impl_item type: [(type_identifier) @name (generic_type type: (type_identifier) @name)]) @type
(const_item name: (_) @name) @variable
(static_item name: (_) @name) @variable
"""
_JAVA = """
(method_declaration name: (_) @name) @function
(constructor_declaration name: (_) @name) @function
(class_declaration name: (_) @name) @type
(interface_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @type
(record_declaration name: (_) @name) @type
(annotation_type_declaration name: (_) @name) @type
(enum_constant name: (_) @name) @variable
(field_declaration declarator: (variable_declarator name: (_) @name)) @variable
"""
_PATTERNS = {"py": _PYTHON, "pyi": _PYTHON, "go": _GO, "rs": _RUST, "java": _JAVA}
_KINDS = ("function", "type", "variable")
# How the lines start that belong to the definition below them: comments, attributes, decorators.
_PREAMBLE = (b"#", b"//", b"/*", b"* ", b"*/", b"@")
MAX_DEPTH = 8  # Definitions that are nested deeper are passed over.
MAX_NODE_DEPTH = 60  # So are those this deep in the syntax tree.


class Definition(NamedTuple):
    short_name: str
    owner: str  # The name of the class or the function that it is in, or "".
    kind: str  # function, type or variable.
    first: int  # Lines count from 1. This takes in its comments and decorators.
    last: int

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.short_name}" if self.owner else self.short_name

    @property
    def lines(self) -> str:
        return f"{self.first}-{self.last}" if self.last > self.first else str(self.first)

    @property
    def is_variable(self) -> bool:
        return self.kind == "variable"


class _Match(NamedTuple):
    node: Node
    kind: str
    name: Node
    receiver: Node | None  # Of a method in Go.


class _Scope(NamedTuple):
    definition: Definition
    end_byte: int


def definitions(path: str, data: bytes) -> list[Definition]:
    """Return a file's definitions in order, but for local variables. Other languages have none."""
    grammar = syntax.any_grammar_of(path)
    root = syntax.parse_within_limits(grammar, data) if grammar else None
    if not grammar or not root:
        return []
    query = _query(grammar, _PATTERNS.get(path.rpartition(".")[2], _SCRIPT))
    lines = data.split(b"\n")
    in_order: list[Definition] = []
    scopes: list[_Scope] = []
    for match in _matches(query, root, syntax.timer_for(data)):
        while scopes and scopes[-1].end_byte <= match.node.start_byte:
            scopes.pop()
        outer = scopes[-1].definition if scopes else None
        is_local = match.kind == "variable" and outer is not None and outer.kind != "type"
        if is_local or len(scopes) > MAX_DEPTH:
            continue
        owner = outer.name if outer else ""
        if match.receiver:
            types = (node for node in syntax.walk(match.receiver) if node.type == "type_identifier")
            owner = _text(data, next(types, match.receiver))
        definition = Definition(
            short_name=_text(data, match.name).removeprefix("#"),
            owner=owner,
            kind=match.kind,
            first=_first_line(match.node, lines),
            last=match.node.end_point.row + 1,
        )
        in_order.append(definition)
        scopes.append(_Scope(definition, match.node.end_byte))
    return in_order


@functools.cache
def _query(grammar: Grammar, patterns: str) -> Query:
    return Query(syntax.language(grammar), patterns)


def _matches(query: Query, root: Node, is_late: Callable[[], bool]) -> list[_Match]:
    """Return one match for each name, in order. A variable that holds a function is a function."""
    by_name: dict[int, _Match] = {}
    cursor = QueryCursor(query)
    cursor.set_max_start_depth(MAX_NODE_DEPTH)
    matches = cursor.matches(root, progress_callback=lambda _: root.has_error and is_late())
    for _, captures in matches:
        kind = next(kind for kind in _KINDS if kind in captures)
        name = captures["name"][0]
        if kind != "variable" or name.start_byte not in by_name:
            receiver = next(iter(captures.get("receiver", ())), None)
            by_name[name.start_byte] = _Match(captures[kind][0], kind, name, receiver)
    return [by_name[start] for start in sorted(by_name)]


def _first_line(node: Node, lines: list[bytes]) -> int:
    is_python = node.type in ("function_definition", "class_definition")
    if is_python and (parent := node.parent) and parent.type == "decorated_definition":
        node = parent
    index = node.start_point.row
    while index and _is_preamble(lines[index - 1]):
        index -= 1
    return index + 1


def _is_preamble(line: bytes) -> bool:
    line = line[:200].strip()
    is_statement = line.startswith((b"@", b"#")) and line.endswith((b";", b"{", b"}"))
    return line == b"*" or (line.startswith(_PREAMBLE) and not is_statement)


def _text(data: bytes, node: Node) -> str:
    return data[node.start_byte : node.end_byte][:200].decode(errors="replace")
