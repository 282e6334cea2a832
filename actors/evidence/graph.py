"""The modules that a branch changes, their neighbours, and the real imports between them."""

import functools
import posixpath
from collections.abc import Callable, Iterable

import msgspec

from ...storage.content import trees
from ...storage.content.trees import Change, Entry
from ...storage.db.store import Store
from ...storage.text import path_text
from ..agents.control_tools.reports import Explain
from ..kernel import documents
from . import go, rust
from .modules import SCRIPTS, SUFFIXES, outline
from .outlines import Outline, Targets

MAX_SOURCE = 1 << 20
MAX_MODULES = 500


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
    new: bool


class Graph(msgspec.Struct, frozen=True):
    modules: list[GraphModule]
    edges: list[Edge]


def _outline(store: Store, path: str, entry: Entry | None) -> Outline:
    file = trees.leaf(entry)
    if not file:
        return Outline(names=set())
    small = file.kind != "link" and file.size <= MAX_SOURCE
    return outline(path, trees.content(store, file)) if small else Outline()


def public_names(store: Store, tree: str, path: str) -> dict[str, str]:
    entry = trees.lookup(store, tree, path.encode()) if path.endswith(SUFFIXES) else None
    return _outline(store, path, entry).public


def changed_modules(
    store: Store, changes: Iterable[Change], explanation: str = ""
) -> list[GraphModule]:
    told = documents.load(store, explanation, Explain).modules if explanation else ()
    duties = {module.path: (module.duty, module.evidence) for module in told}
    found: list[GraphModule] = []
    for change in changes:
        path, old, new = path_text(change.path), trees.leaf(change.old), trees.leaf(change.new)
        if path.endswith(SUFFIXES) and (old or new) and len(found) < MAX_MODULES:
            before, now = _outline(store, path, old), _outline(store, path, new)
            kept = now.public.keys() | {name for _, names in now.imports for name in names}
            gone = [name for name in before.public if name not in kept]
            how = "modified" if old and new else "added" if new else "removed"
            found.append(
                GraphModule(path, how, list(now.public.values()), gone, *duties.get(path, ()))
            )
    return found


def graph(store: Store, start: str, tree: str, explanation: str = "") -> Graph:
    modules = {
        m.path: m for m in changed_modules(store, trees.diff(store, start, tree), explanation)
    }
    every = {path_text(path): entry for path, entry in trees.files(store, tree).items()}
    files = {path: entry for path, entry in every.items() if path.endswith(SUFFIXES)}
    # A manifest, `crate` or `super` may name these, so any file in their language may import one.
    unnamed = tuple(end for end in (".go", ".rs") if any(p.endswith(end) for p in modules))
    stems = {_stem(path).encode() for path in modules if not path.endswith(unnamed)}

    @functools.cache
    def read(path: str) -> Outline:
        return _outline(store, path, files.get(path))

    def manifests(name: str) -> dict[str, str]:
        """Their texts, by their folders."""
        found = ((*posixpath.split(path), entry) for path, entry in every.items())
        small = ((folder, e) for folder, file, e in found if file == name and e.size <= MAX_SOURCE)
        return {folder: trees.content(store, e).decode(errors="replace") for folder, e in small}

    def may_import_one(path: str, entry: Entry) -> bool:
        """Spares most of a large repository from being parsed."""
        if path.endswith(unnamed):
            return True
        data = trees.content(store, entry) if entry.size <= MAX_SOURCE else b""
        return any(stem in data or stem in path.encode() for stem in stems)

    resolver, edges = _Resolver({*files, *modules}, manifests, read), list[Edge]()
    for path in (p for p, entry in files.items() if p in modules or may_import_one(p, entry)):
        now = resolver.targets(path, read(path))
        was = trees.lookup(store, start, path.encode())
        before = resolver.targets(path, _outline(store, path, was)) if path in modules else now
        for target, names in now.items():
            if path in modules or target in modules:
                has = read(target).names
                broken = [n for n in names if has is not None and n not in has and n != "*"]
                broken = broken or ([] if target in files else ["*"])
                edges.append(Edge(path, target, names, broken, target not in before))
    for path in (end for edge in edges for end in (edge.source, edge.target)):
        if path not in modules and len(modules) < MAX_MODULES:
            modules[path] = GraphModule(path, "", list(read(path).public.values()), [])
    drawn = [edge for edge in edges if edge.source in modules and edge.target in modules]
    return Graph(list(modules.values()), drawn)


def _stem(path: str) -> str:
    """A word that any import of it holds."""
    *folders, name = path.split("/")
    stem = name.partition(".")[0]
    return folders[-1] if folders and stem in ("__init__", "index") else stem


class _Resolver:
    def __init__(
        self,
        paths: set[str],
        manifests: Callable[[str], dict[str, str]],
        read: Callable[[str], Outline],
    ) -> None:
        self._paths = paths
        self._languages: dict[str, Callable[[str, str, list[str]], Targets]] = {
            "py": self._python,
            "go": go.Packages(paths, manifests(go.MANIFEST), read).targets,
            "rs": rust.Crates(paths, manifests(rust.MANIFEST)).targets,
        }
        # Where Python's absolute imports start: above each outermost package.
        packages = {posixpath.dirname(p) for p in paths if p.endswith("/__init__.py")}
        self._roots = sorted({"", "src", *map(posixpath.dirname, packages)} - packages)

    def targets(self, path: str, found: Outline) -> dict[str, list[str]]:
        """The repository's own files that `path` imports. Outside packages are left out."""
        targets: dict[str, list[str]] = {}
        resolve = self._languages.get(path.rpartition(".")[2], self._script)
        for written, names in found.imports:
            for target, taken in resolve(path, written, names):
                if target != path:
                    targets[target] = sorted({*targets.get(target, ()), *taken})
        return targets

    def _first(self, candidates: Iterable[str]) -> str:
        return next((p for p in map(posixpath.normpath, candidates) if p in self._paths), "")

    def _python(self, path: str, written: str, names: list[str]) -> Targets:
        here, dotted = posixpath.dirname(path), written.lstrip(".")
        if level := len(written) - len(dotted):
            roots = [posixpath.join(here, *[".."] * (level - 1))]
        else:
            roots = self._roots + [here] * (f"{here}/__init__.py" not in self._paths)

        def find(*parts: str) -> str:
            bases = (posixpath.normpath(posixpath.join(root, *parts)) for root in roots)
            return self._first(base + end for base in bases for end in ("/__init__.py", ".py"))

        inner = {name: find(*dotted.split("."), name) for name in names}
        yield from ((module, []) for module in inner.values() if module)
        rest = [name for name in names if not inner[name]]
        if (rest or not names) and (module := find(*dotted.split("."))):
            yield module, rest

    def _script(self, path: str, written: str, names: list[str]) -> Targets:
        base = posixpath.join(posixpath.dirname(path), written)
        # TypeScript names its sources by the .js files that they become.
        stems = (base, f"{base}/index", posixpath.splitext(base)[0])
        candidates = [base, *(stem + suffix for stem in stems for suffix in SCRIPTS)]
        if written.startswith(".") and (target := self._first(candidates)):
            yield target, names
