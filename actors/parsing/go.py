"""What a Go file exports, and which files of the repository it draws on."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from tree_sitter import Node

from ...storage.text import headline
from . import syntax
from .manifests import go_module
from .outlines import Import, Outline, Target, field_of, head_of, text_of

_SPECS = ("type_spec", "type_alias", "var_spec", "const_spec")
# The nodes that read `package.Name`, with the fields that hold its two parts.
_USES = {"selector_expression": ("operand", "field"), "qualified_type": ("package", "name")}


def outline(root: Node) -> Outline:
    result = Outline()
    for node in syntax.walk(root, into=lambda node: node.type not in ("block", *_SPECS)):
        result.public |= {name: head for name, head in _declarations(node) if _is_exported(name)}
    used = _names_used_by_package(root)
    for node in syntax.walk(root):
        if node.type == "import_spec":
            path = field_of(node, "path")[1:-1]
            names = used[field_of(node, "name") or posixpath.basename(path)]
            result.imports.append(Import(path, sorted(filter(_is_exported, names))))
    result.importable = set(result.public)
    return result


def _names_used_by_package(root: Node) -> defaultdict[str, set[str]]:
    used = defaultdict[str, set[str]](set)
    for node in syntax.walk(root):
        if node.type in _USES:
            package_field, name_field = _USES[node.type]
            used[field_of(node, package_field)].add(field_of(node, name_field))
    return used


def _is_exported(name: str) -> bool:
    return all(part[:1].isupper() for part in name.split("."))


def _declarations(node: Node) -> Iterator[tuple[str, str]]:
    """Yield each name that `node` declares, with its signature."""
    if node.type == "function_declaration":
        yield field_of(node, "name"), head_of(node)
    elif node.type == "method_declaration":
        types = (inner for inner in syntax.walk(node) if inner.type == "type_identifier")
        receiver = text_of(next(types, None))
        yield f"{receiver}.{field_of(node, 'name')}", head_of(node)
    elif node.type in _SPECS:
        keyword = node.type.partition("_")[0]
        head = headline(f"{keyword} {text_of(node).partition('{')[0]}", 200)
        yield from ((text_of(name), head) for name in node.children_by_field_name("name"))


class Resolver:
    """Finds the files that declare the names taken from a package, which is a whole folder."""

    def __init__(
        self, paths: set[str], manifests: Mapping[str, str], outline_of: Callable[[str], Outline]
    ) -> None:
        """`manifests` has the text of each `go.mod`, by its folder."""
        self._outline_of = outline_of
        self._files = defaultdict[str, list[str]](list)  # By the path that imports them.
        modules = {folder: go_module(text) for folder, text in manifests.items()}
        innermost_first = sorted((folder for folder in modules if modules[folder]), reverse=True)
        for path in sorted(paths):
            if not path.endswith(".go") or path.endswith("_test.go"):
                continue
            for folder in innermost_first:
                if path.startswith(posixpath.join(folder, "")):
                    package = posixpath.dirname(path).removeprefix(folder).strip("/")
                    self._files[f"{modules[folder]}/{package}".rstrip("/")].append(path)
                    break

    def targets(self, importer: str, imported: Import) -> Iterator[Target]:
        files = self._files.get(imported.module)
        if not files:
            return
        declared_in = {name: file for file in files for name in self._outline_of(file).public}
        for name in imported.names:
            yield Target(declared_in.get(name, files[0]), [name])
        if not imported.names:
            yield Target(files[0], [])
