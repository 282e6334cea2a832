"""What a Rust file makes public, and which files of its crates it uses."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from tree_sitter import Node

from .outlines import Outline, Targets, field_of, head_of, text_of

MANIFEST = "Cargo.toml"
_ROOTS = ("lib.rs", "main.rs")


def outline(root: Node) -> Outline:
    found, names = Outline(), set[str]()
    for node in root.named_children:
        names.add(name := field_of(node, "name"))
        found.public |= _public(node, name)
        if node.type == "impl_item" and (body := node.child_by_field_name("body")):
            owner = field_of(node, "type").partition("<")[0]
            for member in body.named_children:
                found.public |= _public(member, f"{owner}::{field_of(member, 'name')}")
        elif node.type == "mod_item" and not node.child_by_field_name("body"):
            found.imports.append((f"self::{name}", []))
        elif node.type == "use_declaration":
            for path, alias in _used(node.child_by_field_name("argument")):
                found.imports.append(("::".join(path[:-1]), path[-1:]))
                found.public |= _public(node, alias)
                names.add(alias)
        elif node.type in ("macro_invocation", "expression_statement", "foreign_mod_item"):
            names.add("*")
    macros = any(name in text_of(root) for name in ("macro_export", "macro_use"))
    found.names = None if "*" in names or macros else names
    return found


def _public(node: Node, name: str) -> dict[str, str]:
    shown = any(child.type == "visibility_modifier" for child in node.children)
    return {name: head_of(node).rstrip(";")} if name and shown else {}


def _used(tree: Node | None) -> Iterator[tuple[list[str], str]]:
    """Each path of a `use`, with the name that it goes by."""
    pending = [(list[str](), tree)] if tree else []
    while pending:
        above, node = pending.pop()
        words = [word for word in re.split(r"::|\s", field_of(node, "path")) if word]
        if node.type in ("scoped_use_list", "use_list"):
            members = (node.child_by_field_name("list") or node).named_children
            pending += [([*above, *words], m) for m in members if "comment" not in m.type]
            continue
        words = words if node.type == "use_as_clause" else text_of(node).strip(":").split("::")
        path = above if words == ["self"] and above else [*above, *words]
        yield path, field_of(node, "alias") or path[-1]


class Crates:
    """Modules lie where Cargo's layout has them."""

    def __init__(self, paths: set[str], manifests: Mapping[str, str]) -> None:
        self._paths = paths
        named = ((re.search(r'(?m)^name\s*=\s*"(.+?)"', t), f) for f, t in manifests.items())
        self._named = {n[1].replace("-", "_"): posixpath.join(f, "src") for n, f in named if n}

    def targets(self, path: str, written: str, names: list[str]) -> Targets:
        folder, file = posixpath.split(path)
        module = folder if file in (*_ROOTS, "mod.rs") else path.removesuffix(".rs")
        for word in filter(None, written.split("::")):
            if word == "crate":
                while module and not self._file(module, _ROOTS):
                    module = posixpath.dirname(module)
            elif word == "super":
                module = posixpath.dirname(module)
            elif word != "self":
                first = written.partition("::")[0] == word
                module = (first and self._named.get(word)) or posixpath.join(module, word)
        inner = {name: self._file(posixpath.join(module, name)) for name in names}
        yield from ((file, list[str]()) for file in inner.values() if file)
        rest = [name for name in names if not inner[name]]
        if (rest or not names) and (file := self._file(module)):
            yield file, rest

    def _file(self, module: str, inside: tuple[str, ...] = ("mod.rs", *_ROOTS)) -> str:
        files = [posixpath.join(module, name) for name in inside]
        files += [f"{module}.rs"] * (inside != _ROOTS)
        return next((file for file in files if file in self._paths), "")
