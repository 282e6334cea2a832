"""A file's outline, by its language. Python, JavaScript and TypeScript are read here."""

import ast
import re

from tree_sitter import Node

from ...storage.text import headline
from ..verdicts import source, syntax
from . import go, rust
from .outlines import Outline, field_of, head_of, text_of

SCRIPTS = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
SUFFIXES = (".py", ".go", ".rs", *SCRIPTS)


def outline(path: str, data: bytes) -> Outline:
    if not (grammar := syntax.grammar_of(path)):
        return _python(data)
    read = {"go": go.outline, "rs": rust.outline}.get(path.rpartition(".")[2], _script)
    root = syntax.parse(grammar, data)
    found = read(root)
    found.names = None if root.has_error else found.names
    return found


def _python(data: bytes) -> Outline:
    module, found = source.parsed(data), Outline()
    names = source.bound(module)
    found.names = None if names & {"*", "__getattr__"} else names
    for statement in module.body:
        found.public |= _offered(statement)
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            found.imports += [(alias.name, []) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            written = "." * node.level + (node.module or "")
            found.imports.append((written, [alias.name for alias in node.names]))
    return found


def _offered(node: ast.stmt, prefix: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    if isinstance(node, source.Function):
        result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
        found[node.name] = f"def {prefix}{node.name}({ast.unparse(node.args)}){result}"
    elif isinstance(node, ast.ClassDef):
        found[node.name] = f"class {prefix}{node.name}"
        for inner in node.body:
            members = _offered(inner, f"{prefix}{node.name}.")
            found |= {name.removeprefix(prefix): text for name, text in members.items()}
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        found = {name: prefix + name for target in targets for name in sorted(source.bound(target))}
    return {prefix + n: headline(text, 200) for n, text in found.items() if not n.startswith("_")}


def _script(root: Node) -> Outline:
    found, known = Outline(), True
    for node in syntax.walk(root):
        if origin := node.child_by_field_name("source"):
            named = (
                n for n in syntax.walk(node) if n.type in ("import_specifier", "export_specifier")
            )
            taken = [field_of(specifier, "name") for specifier in named]
            found.imports.append((text_of(origin)[1:-1], taken))
            known &= node.type != "export_statement" or bool(taken)
        elif node.type == "call_expression" and (loaded := _loaded(node)):
            found.imports.append((loaded, []))
        if node.type == "export_statement" and node.parent == root:
            found.public |= _exported(node)
        elif node.type == "assignment_expression" and (common := _common_js(node)) is not None:
            found.public, known = found.public | common, False
    found.names = set(found.public) if known else None
    return found


def _loaded(call: Node) -> str:
    if field_of(call, "function") not in ("require", "import"):
        return ""
    quoted = re.fullmatch(r"""\(\s*["'](.+)["']\s*\)""", field_of(call, "arguments"))
    return quoted[1] if quoted else ""


def _exported(node: Node) -> dict[str, str]:
    declared = node.child_by_field_name("declaration")
    head = head_of(declared or node)
    if any(child.type == "default" for child in node.children):
        return {"default": head}
    if declared is None:
        named = (n for n in syntax.walk(node) if n.type == "export_specifier")
        return {field_of(n, "alias") or field_of(n, "name"): text_of(n) for n in named}
    if name := field_of(declared, "name"):
        return {name: head}
    targets = filter(None, (n.child_by_field_name("name") for n in declared.named_children))
    leaves = (
        leaf for target in targets for leaf in syntax.walk(target) if "identifier" in leaf.type
    )
    return {text_of(leaf): text_of(leaf) for leaf in leaves}


def _common_js(node: Node) -> dict[str, str] | None:
    if not (target := re.fullmatch(r"(?:module\.)?exports(?:\.(\w+))?", field_of(node, "left"))):
        return None
    value = node.child_by_field_name("right")
    if target[1] or not value or value.type != "object":
        return {target[1] or "default": target[0]}
    names = (field_of(n, "key") or field_of(n, "name") or text_of(n) for n in value.named_children)
    return {name: name for name in names if name.isidentifier()}
