"""What a Go file exports, and which files of the repository it draws on."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from tree_sitter import Node

from ...storage.text import headline
from ..verdicts import syntax
from .outlines import Outline, Targets, field_of, head_of, text_of

MANIFEST = "go.mod"
_SPECS = ("type_spec", "type_alias", "var_spec", "const_spec")
_USES = {"selector_expression": ("operand", "field"), "qualified_type": ("package", "name")}


def outline(root: Node) -> Outline:
    found, used = Outline(), defaultdict[str, set[str]](set)
    for node in syntax.walk(root, lambda node: node.type not in ("block", *_SPECS)):
        found.public |= {name: head for name, head in _declared(node) if _exported(name)}
    for node in (node for node in syntax.walk(root) if node.type in _USES):
        package, name = (field_of(node, field) for field in _USES[node.type])
        used[package].add(name)
    for node in (node for node in syntax.walk(root) if node.type == "import_spec"):
        path = field_of(node, "path")[1:-1]
        names = used[field_of(node, "name") or posixpath.basename(path)]
        found.imports.append((path, sorted(filter(_exported, names))))
    found.names = set(found.public)
    return found


def _exported(name: str) -> bool:
    return all(part[:1].isupper() for part in name.split("."))


def _declared(node: Node) -> Iterator[tuple[str, str]]:
    if node.type == "function_declaration":
        yield field_of(node, "name"), head_of(node)
    elif node.type == "method_declaration":
        owner = (n for n in syntax.walk(node) if n.type == "type_identifier")
        yield f"{text_of(next(owner, None))}.{field_of(node, 'name')}", head_of(node)
    elif node.type in _SPECS:
        head = headline(f"{node.type.partition('_')[0]} {text_of(node).partition('{')[0]}", 200)
        yield from ((text_of(name), head) for name in node.children_by_field_name("name"))


class Packages:
    """An import names a folder, so a name leads to the file there that declares it."""

    def __init__(
        self, paths: set[str], manifests: Mapping[str, str], read: Callable[[str], Outline]
    ) -> None:
        self._read, self._files = read, defaultdict[str, list[str]](list)
        named = ((re.search(r'(?m)^module\s+"?([^\s"]+)', t), f) for f, t in manifests.items())
        modules = sorted(((folder, name[1]) for name, folder in named if name), reverse=True)
        for path in sorted(p for p in paths if p.endswith(".go") and not p.endswith("_test.go")):
            within = (m for m in modules if path.startswith(posixpath.join(m[0], "")))
            if module := next(within, None):
                rest = posixpath.dirname(path).removeprefix(module[0]).strip("/")
                self._files[f"{module[1]}/{rest}".rstrip("/")].append(path)

    def targets(self, _: str, written: str, names: list[str]) -> Targets:
        if files := self._files.get(written):
            owners = {name: file for file in files for name in self._read(file).public}
            yield from ((owners.get(name, files[0]), [name]) for name in names)
            yield from [(files[0], list[str]())] * (not names)
