"""What a Rust file makes public, and which files of its crates it uses."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from tree_sitter import Node

from .manifests import crate_names
from .outlines import Import, Outline, Target, field_of, head_of, text_of

_CRATE_ROOTS = ("lib.rs", "main.rs")
_FOLDER_MODULES = ("mod.rs", *_CRATE_ROOTS)
_MAY_DEFINE_ANYTHING = ("macro_invocation", "expression_statement", "foreign_mod_item")


def outline(root: Node) -> Outline:
    result = Outline()
    names: set[str] = set()
    for node in root.named_children:
        name = field_of(node, "name")
        body = node.child_by_field_name("body")
        names.add(name)
        result.public |= _public(node, name)
        if node.type == "impl_item" and body:
            owner = field_of(node, "type").partition("<")[0]
            for member in body.named_children:
                result.public |= _public(member, f"{owner}::{field_of(member, 'name')}")
        elif node.type == "mod_item" and not body:
            result.imports.append(Import(f"self::{name}", []))
        elif node.type == "use_declaration":
            for path, alias in used_paths(node.child_by_field_name("argument")):
                result.imports.append(Import("::".join(path[:-1]), path[-1:]))
                result.public |= _public(node, alias)
                names.add(alias)
        elif node.type in _MAY_DEFINE_ANYTHING:
            names.add("*")
    shares_macros = any(word in text_of(root) for word in ("macro_export", "macro_use"))
    if "*" not in names and not shares_macros:
        result.importable = names
    return result


def _public(node: Node, name: str) -> dict[str, str]:
    """Return the signature of `node` under `name`, or nothing if it is private."""
    is_public = any(child.type == "visibility_modifier" for child in node.children)
    return {name: head_of(node).rstrip(";")} if name and is_public else {}


def used_paths(use_tree: Node | None) -> Iterator[tuple[list[str], str]]:
    """Yield each path of a `use`, with the name that it goes by."""
    pending = [(list[str](), use_tree)] if use_tree else []
    while pending:
        prefix, node = pending.pop()
        words = [word for word in re.split(r"::|\s", field_of(node, "path")) if word]
        if node.type in ("scoped_use_list", "use_list"):
            members = (node.child_by_field_name("list") or node).named_children
            pending += [([*prefix, *words], m) for m in members if "comment" not in m.type]
            continue
        if node.type != "use_as_clause":
            words = text_of(node).strip(":").split("::")
        path = prefix if words == ["self"] and prefix else [*prefix, *words]
        yield path, field_of(node, "alias") or path[-1]


class Resolver:
    """Finds the files that a `use` names, where Cargo's layout has them.

    A module is written here as a path with no ending, such as `src/net/http`.
    """

    def __init__(self, paths: set[str], manifests: Mapping[str, str]) -> None:
        """`manifests` has the text of each `Cargo.toml`, by its folder."""
        self._paths = paths
        self._crates: dict[str, str] = {}  # The root module of each, by its name.
        for folder, text in manifests.items():
            if names := crate_names(text):
                self._crates[names[0]] = posixpath.join(folder, "src")

    def targets(self, importer: str, imported: Import) -> Iterator[Target]:
        module = self._follow(importer, imported.module)
        other_names: list[str] = []
        for name in imported.names:
            if submodule := self._file_of(posixpath.join(module, name)):
                yield Target(submodule, [])
            else:
                other_names.append(name)
        if (other_names or not imported.names) and (file := self._file_of(module)):
            yield Target(file, other_names)

    def _follow(self, importer: str, use_path: str) -> str:
        """Return the module that `use_path` leads to from the file `importer`."""
        folder, file = posixpath.split(importer)
        module = folder if file in _FOLDER_MODULES else importer.removesuffix(".rs")
        first_word = use_path.partition("::")[0]
        for word in filter(None, use_path.split("::")):
            if word == "crate":
                while module and not self._first_inside(module, _CRATE_ROOTS):
                    module = posixpath.dirname(module)
            elif word == "super":
                module = posixpath.dirname(module)
            elif word == "self":
                continue
            elif word == first_word and word in self._crates:
                module = self._crates[word]
            else:
                module = posixpath.join(module, word)
        return module

    def _file_of(self, module: str) -> str:
        if file := self._first_inside(module, _FOLDER_MODULES):
            return file
        return f"{module}.rs" if f"{module}.rs" in self._paths else ""

    def _first_inside(self, folder: str, names: Iterable[str]) -> str:
        files = (posixpath.join(folder, name) for name in names)
        return next((file for file in files if file in self._paths), "")
