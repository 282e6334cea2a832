"""A source file's public declarations, without bodies, values, comments or docstrings."""

import ast
import copy
import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from . import source, syntax
from .outlines import field_of, text_of
from .syntax import Edit

MAX_DEPTH = 100
_FUNCTION = re.compile(
    r"(generator_)?function(_declaration|_expression|_item)?|arrow_function|func_literal"
    r"|method_(definition|declaration)|(compact_)?constructor_declaration|closure_expression"
)
_HOLDERS = {  # Their members are declarations of their own.
    *("class_declaration", "abstract_class_declaration", "impl_item", "mod_item"),
    "record_declaration",
}
_GO_GROUPS = ("type_declaration", "var_declaration", "const_declaration", "var_spec_list")
_HAS_A_VALUE = {
    *("variable_declarator", "public_field_definition", "var_spec", "const_spec"),
    *("const_item", "static_item", "export_statement"),
}
_COMMON_JS = re.compile(r"(?:module\.)?exports(?:\.(\w+))?")


class Signature(NamedTuple):
    name: str  # With its owner's, as in `Cache.get`.
    text: str
    owner: str = ""  # The head of the class or the block that it is in.


def signatures(path: str, data: bytes) -> list[Signature]:
    """Return a file's public declarations in order. A file in an unknown language has none."""
    if path.endswith((".py", ".pyi")):
        module = source.parse_or_empty(data)
        return list(_python(module.body)) if source.depth(module) <= MAX_DEPTH else []
    grammar = syntax.any_grammar_of(path)
    root = syntax.parse_within_limits(grammar, data) if grammar else None
    if not root:
        return []
    language = path.rpartition(".")[2]
    if language in ("go", "rs", "java"):
        return list(_declarations(root, language))
    return list(_exports(root))


def _python(body: list[ast.stmt], prefix: str = "", owner: str = "") -> Iterator[Signature]:
    for node in body:
        if isinstance(node, ast.If | ast.Try):
            if "__main__" not in ast.dump(getattr(node, "test", ast.Pass())):
                yield from _python([*node.body, *node.orelse], prefix, owner)
        elif isinstance(node, source.Function | ast.ClassDef):
            is_special = bool(owner) and node.name.endswith("__")
            if node.name.startswith("_") and not is_special:
                continue
            bare = copy.copy(node)
            bare.body = [ast.Pass()]
            head = ast.unparse(bare).removesuffix("pass").rstrip()
            yield Signature(prefix + node.name, f"{head} ...", owner)
            if isinstance(node, ast.ClassDef):
                yield from _python(node.body, f"{prefix}{node.name}.", head)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            is_typed = isinstance(node, ast.AnnAssign)
            annotation = f": {ast.unparse(node.annotation)}" if is_typed else ""
            for name in sorted(source.bound_names(node)):
                if not name.startswith("_"):
                    yield Signature(prefix + name, f"{name}{annotation} = ...", owner)


def _declarations(
    holder: Node, language: str, prefix: str = "", owner: str = ""
) -> Iterator[Signature]:
    """Yield what is public in a file of Go, Rust or Java, or in the body of a class."""
    for node in holder.named_children:
        if node.type in _GO_GROUPS and language == "go":
            yield from _declarations(node, language)
            continue
        name = _name(node)
        if not name or not _is_public(node, name, language) or prefix.count(".") > 8:
            continue
        if node.type in _HOLDERS and (body := node.child_by_field_name("body")):
            head = _bare(node, body.start_byte)
            if node.type != "impl_item" or field_of(node, "trait"):
                yield Signature(prefix + name, f"{head} {{}}", owner)
            yield from _declarations(body, language, f"{prefix}{name}.", head)
        else:
            keyword = f"{node.type.partition('_')[0]} " if node.type.endswith("_spec") else ""
            yield Signature(prefix + name, keyword + _bare(node), owner)


def _name(node: Node) -> str:
    if node.type == "impl_item":
        return field_of(node, "type").partition("<")[0]
    name = field_of(node.child_by_field_name("declarator") or node, "name")
    if receiver := node.child_by_field_name("receiver"):
        types = (inner for inner in syntax.walk(receiver) if inner.type == "type_identifier")
        return f"{text_of(next(types, None))}.{name}"
    return name


def _is_public(node: Node, name: str, language: str) -> bool:
    if language == "go":
        return all(part[:1].isupper() for part in name.split("."))
    kinds = ("visibility_modifier", "modifiers", "accessibility_modifier")
    words = {word for part in node.children if part.type in kinds for word in text_of(part).split()}
    if language == "script":
        return not name.startswith(("#", "_")) and "private" not in words
    return node.type == "impl_item" or not words.isdisjoint(("pub", "public", "protected"))


def _exports(root: Node) -> Iterator[Signature]:
    """Yield what a file of JavaScript or TypeScript exports."""
    local: dict[str, Node] = {}
    for node in root.named_children:
        local |= dict.fromkeys(_declared_names(node), node)
    for node in root.named_children:
        if node.type == "export_statement":
            yield from _exported(node, local)
        elif node.type == "expression_statement" and node.named_children:
            yield from _assigned_to_exports(node.named_children[0], local)


def _declared_names(node: Node) -> list[str]:
    if node.type in ("lexical_declaration", "variable_declaration"):
        return [name for part in node.named_children if (name := field_of(part, "name"))]
    return [name] if (name := field_of(node, "name")) else []


def _exported(statement: Node, local: dict[str, Node]) -> Iterator[Signature]:
    declaration = statement.child_by_field_name("declaration")
    if any(child.type == "default" for child in statement.children):
        named = declaration or local.get(field_of(statement, "value"))
        yield from _export("default", named or statement, "export default " if named else "")
    elif declaration:
        for name in _declared_names(declaration):
            yield from _export(name, declaration, "export ")
    else:
        for node in syntax.walk(statement):
            if node.type == "export_specifier":
                name = field_of(node, "name")
                yield from _export(field_of(node, "alias") or name, local.get(name), "export ")


def _assigned_to_exports(assignment: Node, local: dict[str, Node]) -> Iterator[Signature]:
    target = _COMMON_JS.fullmatch(field_of(assignment, "left"))
    value = assignment.child_by_field_name("right")
    if not target or not value:
        return
    values = {target[1] or "default": value}
    if not target[1] and value.type == "object":
        values = {
            field_of(part, "key") or field_of(part, "name") or text_of(part): (
                part.child_by_field_name("value") or part
            )
            for part in value.named_children
        }
    for name, node in values.items():
        if name.isidentifier():
            declared = node if _FUNCTION.fullmatch(node.type) else local.get(text_of(node))
            yield from _export(name, declared, f"exports.{name} = ")


def _export(name: str, node: Node | None, opening: str) -> Iterator[Signature]:
    if node is None:
        yield Signature(name, f"export {{ {name} }}")
    elif node.type in _HOLDERS and (body := node.child_by_field_name("body")):
        head = opening + _bare(node, body.start_byte)
        yield Signature(name, f"{head} {{}}")
        yield from _declarations(body, "script", f"{name}.", head)
    else:
        yield Signature(name, opening + _bare(node))


def _bare(declaration: Node, end: int | None = None) -> str:
    """Return a declaration up to the byte `end`, without its bodies, values and comments."""
    start = declaration.start_byte
    end = declaration.end_byte if end is None else end
    edits: list[Edit] = []
    hidden_up_to = start
    for node in syntax.walk(declaration):
        if hidden_up_to <= node.start_byte < end and (stand_in := _stand_in(node)) is not None:
            edits.append((node.start_byte - start, node.end_byte - start, stand_in))
            hidden_up_to = node.end_byte
    data = syntax.edited((declaration.text or b"")[: end - start], edits)
    return re.sub(r"\n\s*\n", "\n", data.decode(errors="replace")).strip()


def _stand_in(node: Node) -> bytes | None:
    """Return what takes the place of a node that is no part of a signature, or else None."""
    parent = node.parent
    if "comment" in node.type or node.is_error:
        return b""
    if parent is None:
        return None
    has_logic = _FUNCTION.fullmatch(parent.type) or parent.type == "enum_constant"
    if has_logic and node == parent.child_by_field_name("body"):
        return b"{}"
    if node.type in ("static_initializer", "class_static_block", "macro_rule"):
        return b""
    is_value = parent.type in _HAS_A_VALUE and node == parent.child_by_field_name("value")
    return b"..." if is_value and not _FUNCTION.fullmatch(node.type) else None
