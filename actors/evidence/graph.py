"""The modules that a branch changes, their neighbours, and the real imports between them."""

import posixpath
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from ...storage.content import trees
from ...storage.content.trees import Change, Entry
from ...storage.db.store import Store
from ...storage.text import path_text
from ..agents.control_tools.reports import ModuleAccount
from ..kernel import documents
from ..parsing import go, javascript, manifests, python, rust
from ..parsing.languages import SUFFIXES, outline
from ..parsing.outlines import Outline, Resolver

MAX_SOURCE = 1 << 20
MAX_MODULES = 500
# A manifest, `crate` or `super` may name such a file, so an import need not spell its name.
_IMPORTED_NAMELESSLY = (".go", ".rs")


class Explanation(msgspec.Struct, frozen=True):
    """What a coder says of the modules that it changed."""

    modules: list[ModuleAccount]


class GraphModule(msgspec.Struct, frozen=True):
    path: str
    change: str  # added, modified, removed, or nothing.
    interface: list[str]
    removed: list[str]  # Public names that it no longer has.
    duty: str = ""  # The coder's own word, as is `evidence`.
    evidence: str = ""


class Edge(msgspec.Struct, frozen=True):
    source: str
    target: str
    names: list[str]
    broken: list[str]  # Those that the target does not have.
    new: bool  # Whether the branch added this import.


class Graph(msgspec.Struct, frozen=True):
    modules: list[GraphModule]
    edges: list[Edge]


def public_names(store: Store, tree: str, path: str) -> dict[str, str]:
    """Return the signature of each public name in one file."""
    entry = trees.lookup(store, tree, path.encode()) if path.endswith(SUFFIXES) else None
    return _outline(store, path, entry).public


def changed_modules(
    store: Store, changes: Iterable[Change], explanation: str = ""
) -> list[GraphModule]:
    """Describe the source files among `changes`. `explanation` refers to an `Explanation`."""
    explained = documents.load(store, explanation, Explanation).modules if explanation else ()
    accounts = {account.path: account for account in explained}
    modules: list[GraphModule] = []
    for change in changes:
        path = path_text(change.path)
        is_file = trees.leaf(change.old) or trees.leaf(change.new)
        if path.endswith(SUFFIXES) and is_file and len(modules) < MAX_MODULES:
            module = _changed_module(store, change)
            if account := accounts.get(path):
                module = replace(module, duty=account.duty, evidence=account.evidence)
            modules.append(module)
    return modules


def _changed_module(store: Store, change: Change) -> GraphModule:
    path = path_text(change.path)
    before = _outline(store, path, change.old)
    after = _outline(store, path, change.new)
    kept = after.public.keys() | {name for imported in after.imports for name in imported.names}
    if not trees.leaf(change.old):
        kind = "added"
    elif not trees.leaf(change.new):
        kind = "removed"
    else:
        kind = "modified"
    removed = [name for name in before.public if name not in kept]
    return GraphModule(path, kind, interface=list(after.public.values()), removed=removed)


def graph(store: Store, start: str, tree: str, explanation: str = "") -> Graph:
    """Return the modules that differ between two trees, with their neighbours and imports."""
    changed = changed_modules(store, trees.diff(store, start, tree), explanation)
    modules = {module.path: module for module in changed}
    sources = _Sources(store, tree, changed=set(modules))
    edges = [edge for path in sources.possible_importers() for edge in sources.edges(path, start)]
    for edge in edges:
        for path in (edge.source, edge.target):
            if path not in modules and len(modules) < MAX_MODULES:
                interface = list(sources.outline(path).public.values())
                modules[path] = GraphModule(path, change="", interface=interface, removed=[])
    drawn = [edge for edge in edges if edge.source in modules and edge.target in modules]
    return Graph(list(modules.values()), drawn)


class _Sources:
    """The source files of a branch's tree. Each is parsed once, and only when it is needed."""

    def __init__(self, store: Store, tree: str, changed: set[str]) -> None:
        self._store = store
        self._changed = changed
        self._all = {path_text(path): entry for path, entry in trees.files(store, tree).items()}
        self._files = {path: entry for path, entry in self._all.items() if path.endswith(SUFFIXES)}
        self._outlines: dict[str, Outline] = {}
        paths = {*self._files, *changed}  # With those that were removed.
        self._javascript = javascript.Resolver(paths)
        self._resolvers: dict[str, Resolver] = {
            "py": python.Resolver(paths),
            "go": go.Resolver(paths, self._manifests(manifests.GO), self.outline),
            "rs": rust.Resolver(paths, self._manifests(manifests.CARGO)),
        }

    def outline(self, path: str) -> Outline:
        if path not in self._outlines:
            self._outlines[path] = _outline(self._store, path, self._files.get(path))
        return self._outlines[path]

    def possible_importers(self) -> Iterator[str]:
        """Yield the changed files, and any that may import one. Most of a repository cannot."""
        endings = tuple(
            ending
            for ending in _IMPORTED_NAMELESSLY
            if any(path.endswith(ending) for path in self._changed)
        )
        stems = {_stem(path).encode() for path in self._changed if not path.endswith(endings)}
        for path in self._files:
            if path in self._changed or path.endswith(endings) or self._mentions(path, stems):
                yield path

    def edges(self, path: str, start: str) -> Iterator[Edge]:
        """Yield the imports in `path` that have a changed module at either end."""
        imports = self._imports(path, self.outline(path))
        imports_at_start = imports
        if path in self._changed:
            old = trees.lookup(self._store, start, path.encode())
            imports_at_start = self._imports(path, _outline(self._store, path, old))
        for target, names in imports.items():
            if path in self._changed or target in self._changed:
                broken = self._broken(target, names)
                yield Edge(path, target, names, broken, new=target not in imports_at_start)

    def _imports(self, path: str, outline: Outline) -> dict[str, list[str]]:
        """Return the names that `path` takes from each of the repository's own files."""
        names_by_file: dict[str, list[str]] = {}
        resolver = self._resolvers.get(path.rpartition(".")[2], self._javascript)
        for imported in outline.imports:
            for target in resolver.targets(path, imported):
                if target.path != path:
                    earlier = names_by_file.get(target.path, ())
                    names_by_file[target.path] = sorted({*earlier, *target.names})
        return names_by_file

    def _broken(self, target: str, names: list[str]) -> list[str]:
        """Return those of `names` that `target` lacks, or else "*" if the file itself is gone."""
        importable = self.outline(target).importable
        if importable is None:
            return []
        lacking = [name for name in names if name not in importable and name != "*"]
        if not lacking and target not in self._files:
            return ["*"]
        return lacking

    def _mentions(self, path: str, words: set[bytes]) -> bool:
        entry = self._files[path]
        data = trees.content(self._store, entry) if entry.size <= MAX_SOURCE else b""
        return any(word in data or word in path.encode() for word in words)

    def _manifests(self, name: str) -> dict[str, str]:
        """Return the text of each file called `name`, by its folder."""
        return {
            posixpath.dirname(path): trees.content(self._store, entry).decode(errors="replace")
            for path, entry in self._all.items()
            if posixpath.basename(path) == name and entry.size <= MAX_SOURCE
        }


def _outline(store: Store, path: str, entry: Entry | None) -> Outline:
    file = trees.leaf(entry)
    if not file:
        return Outline(importable=set())
    if file.kind == "link" or file.size > MAX_SOURCE:
        return Outline()
    return outline(path, trees.content(store, file))


def _stem(path: str) -> str:
    """Return a word that any import of the file holds."""
    *folders, name = path.split("/")
    stem = name.partition(".")[0]
    return folders[-1] if folders and stem in ("__init__", "index") else stem
