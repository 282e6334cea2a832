"""What a JavaScript or TypeScript file exports, and which files of the repository it imports."""

import posixpath
import re
from collections.abc import Iterator

from tree_sitter import Node

from . import syntax
from .outlines import Import, Outline, Target, field_of, first_existing, head_of, text_of

SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
_SPECIFIERS = ("import_specifier", "export_specifier")


def outline(root: Node) -> Outline:
    result = Outline()
    exports_are_known = True
    for node in syntax.walk(root):
        if origin := node.child_by_field_name("source"):
            specifiers = (inner for inner in syntax.walk(node) if inner.type in _SPECIFIERS)
            names = [field_of(specifier, "name") for specifier in specifiers]
            result.imports.append(Import(text_of(origin)[1:-1], names))
            if node.type == "export_statement" and not names:  # `export * from`
                exports_are_known = False
        elif node.type == "call_expression" and (module := _module_loaded_by(node)):
            result.imports.append(Import(module, []))
        if node.type == "export_statement" and node.parent == root:
            result.public |= _exports(node)
        elif node.type == "assignment_expression":
            exports = _common_js_exports(node)
            if exports is not None:
                result.public |= exports
                exports_are_known = False
    if exports_are_known:
        result.importable = set(result.public)
    return result


def _module_loaded_by(call: Node) -> str:
    if field_of(call, "function") not in ("require", "import"):
        return ""
    quoted = re.fullmatch(r"""\(\s*["'](.+)["']\s*\)""", field_of(call, "arguments"))
    return quoted[1] if quoted else ""


def _exports(statement: Node) -> dict[str, str]:
    """Return the signatures of the names that an `export` statement gives."""
    declaration = statement.child_by_field_name("declaration")
    head = head_of(declaration or statement)
    if any(child.type == "default" for child in statement.children):
        return {"default": head}
    if declaration is None:
        specifiers = (node for node in syntax.walk(statement) if node.type == "export_specifier")
        return {field_of(s, "alias") or field_of(s, "name"): text_of(s) for s in specifiers}
    if name := field_of(declaration, "name"):
        return {name: head}
    return {variable: variable for variable in _variables(declaration)}


def _variables(declaration: Node) -> Iterator[str]:
    for declarator in declaration.named_children:
        if pattern := declarator.child_by_field_name("name"):
            yield from (text_of(node) for node in syntax.walk(pattern) if "identifier" in node.type)


def _common_js_exports(assignment: Node) -> dict[str, str] | None:
    """Return what an assignment to `exports` gives, or None for any other assignment."""
    target = re.fullmatch(r"(?:module\.)?exports(?:\.(\w+))?", field_of(assignment, "left"))
    if not target:
        return None
    value = assignment.child_by_field_name("right")
    if target[1] or not value or value.type != "object":
        return {target[1] or "default": target[0]}
    names = (field_of(n, "key") or field_of(n, "name") or text_of(n) for n in value.named_children)
    return {name: name for name in names if name.isidentifier()}


class Resolver:
    """Finds the file that a relative import names."""

    def __init__(self, paths: set[str]) -> None:
        self._paths = paths

    def targets(self, importer: str, imported: Import) -> Iterator[Target]:
        if not imported.module.startswith("."):
            return
        base = posixpath.join(posixpath.dirname(importer), imported.module)
        # TypeScript names its sources by the .js files that they become.
        stems = (base, f"{base}/index", posixpath.splitext(base)[0])
        candidates = [base, *(stem + suffix for stem in stems for suffix in SUFFIXES)]
        if path := first_existing(candidates, self._paths):
            yield Target(path, imported.names)
