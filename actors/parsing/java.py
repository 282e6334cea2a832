"""Contracts in Java: taking bodies out, and laying stubs in a class that exists."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from ...storage.text import headline
from . import syntax
from .outlines import field_of, text_of
from .syntax import Edit

_FUNCTIONS = ("method_declaration", "constructor_declaration", "compact_constructor_declaration")
_TYPES = ("class_declaration", "interface_declaration", "enum_declaration", "record_declaration")
# The grammar has methods with no body, but no such constructors.
_BARE_CONSTRUCTOR = re.compile(
    r"(?m)^([ \t]*(?:(?:public|protected|private) +)?[A-Z]\w*\([^(){};]*\)(?: throws [\w., ]+)?);"
)


def without_logic(text: str) -> str:
    """Return `text` with a stub for every method's body. Raises SyntaxError."""
    data = _BARE_CONSTRUCTOR.sub(r"\1 {}", text.strip()).encode()
    root = syntax.parse(syntax.JAVA, data)
    if root.has_error:
        wrong = next((node for node in syntax.walk(root) if node.is_error), root)
        raise SyntaxError(f"near `{headline(text_of(wrong), 80)}`")
    edits: list[Edit] = []
    for node in syntax.walk(root, lambda node: node.type not in _FUNCTIONS):
        if node.type not in _FUNCTIONS:
            continue
        if body := node.child_by_field_name("body"):
            edits.append((body.start_byte, body.end_byte, syntax.JAVA.stub))
        elif not _is_abstract(node):
            edits.append((node.end_byte - 1, node.end_byte, b" " + syntax.JAVA.stub))
    return syntax.edited(data, edits).decode()


def _is_abstract(method: Node) -> bool:
    modifiers = {text_of(word) for part in method.children[:1] for word in part.children}
    if method.parent and method.parent.type == "interface_body":
        return modifiers.isdisjoint(("default", "static", "private"))
    return not modifiers.isdisjoint(("abstract", "native"))


def add_stubs(present: bytes, stubs: bytes) -> bytes:
    """Return `present` with the imports, types and members that `stubs` add."""
    if not present:
        return stubs + b"\n"
    old = syntax.parse(syntax.JAVA, present)
    new = syntax.parse(syntax.JAVA, stubs)
    heading = [node for node in old.children if node.type.startswith(("package_", "import_"))]
    at = heading[-1].end_byte if heading else 0
    imports = [node.text or b"" for node in new.children if node.type == "import_declaration"]
    edits: list[Edit] = [(at, at, b"\n" + line) for line in imports if line not in present]
    edits += _additions(old, new)
    # A contract may give methods with no class around them.
    first_type = next((node for node in old.children if node.type in _TYPES), None)
    if first_type and (body := first_type.child_by_field_name("body")):
        known = set(map(_key, _members(body)))
        loose = [node for node in new.children if node.type in _FUNCTIONS]
        edits += _appended(body, [node for node in loose if _key(node) not in known])
    return syntax.edited(present, edits)


def _additions(old: Node, new: Node) -> Iterator[Edit]:
    """Yield the edits that give `old`, a file or a type's body, the members of `new`."""
    known = {_key(node): node for node in _members(old)}
    added: list[Node] = []
    for node in _members(new):
        same = known.get(_key(node))
        if same is None:
            added.append(node)
        elif node.type in _TYPES:
            old_body = same.child_by_field_name("body")
            new_body = node.child_by_field_name("body")
            if old_body and new_body:
                yield from _additions(old_body, new_body)
        elif node.type in _FUNCTIONS and _result_of(same) != _result_of(node):
            yield same.start_byte, same.end_byte, node.text or b""
    if old.type == "program":
        added = [node for node in added if node.type in _TYPES]
    yield from _appended(old, added)


def _appended(body: Node, members: list[Node]) -> Iterator[Edit]:
    constants = [node.text or b"" for node in members if node.type == "enum_constant"]
    others = [node.text or b"" for node in members if node.type != "enum_constant"]
    present = [node for node in body.children if node.type == "enum_constant"]
    if constants and present:
        yield present[-1].end_byte, present[-1].end_byte, b", ".join([b"", *constants])
    if others:
        end = body.end_byte if body.type == "program" else body.end_byte - 1
        opening = b"\n;" if body.type == "enum_body" else b""
        yield end, end, b"\n    ".join([opening, *others]) + b"\n"


def _members(body: Node) -> Iterator[Node]:
    for node in body.named_children:
        if node.type == "enum_body_declarations":
            yield from _members(node)
        elif _key(node):
            yield node


def _key(member: Node) -> str:
    """Return a member's name, with a method's parameter types, or "" for what is no member."""
    declarator = member.child_by_field_name("declarator")
    name = field_of(declarator or member, "name")
    parameters = member.child_by_field_name("parameters")
    if member.type not in _FUNCTIONS or not parameters:
        return name
    types = (field_of(each, "type") or "..." for each in parameters.named_children)
    return f"{name}({','.join(kind.partition('<')[0] for kind in types)})"


def _result_of(method: Node) -> list[str]:
    return field_of(method, "type").replace(",", ", ").split()
