"""What a Python file makes public, and which files of the repository it imports."""

import ast
import posixpath
from collections.abc import Iterator

from ...storage.text import headline
from . import source
from .outlines import Import, Outline, Target, first_existing


def outline(data: bytes) -> Outline:
    module = source.parse_or_empty(data)
    result = Outline()
    names = source.bound_names(module)
    if not names & {"*", "__getattr__"}:
        result.importable = names
    for statement in module.body:
        result.public |= _public(statement)
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            result.imports += [Import(alias.name, []) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            result.imports.append(Import(origin, [alias.name for alias in node.names]))
    return result


def _public(node: ast.stmt, prefix: str = "") -> dict[str, str]:
    """Return the signatures of the public names that `node` defines. `prefix` names its class."""
    signatures: dict[str, str] = {}
    if isinstance(node, source.Function):
        returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
        signatures[node.name] = f"def {prefix}{node.name}({ast.unparse(node.args)}){returns}"
    elif isinstance(node, ast.ClassDef):
        signatures[node.name] = f"class {prefix}{node.name}"
        for member in node.body:
            members = _public(member, f"{prefix}{node.name}.")
            signatures |= {name.removeprefix(prefix): text for name, text in members.items()}
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        for target in targets:
            signatures |= {name: prefix + name for name in sorted(source.bound_names(target))}
    return {
        prefix + name: headline(text, 200)
        for name, text in signatures.items()
        if not name.startswith("_")
    }


class Resolver:
    """Finds the files that an import names."""

    def __init__(self, paths: set[str]) -> None:
        self._paths = paths
        # Absolute imports start above each outermost package.
        packages = {posixpath.dirname(path) for path in paths if path.endswith("/__init__.py")}
        self._roots = sorted({"", "src", *map(posixpath.dirname, packages)} - packages)

    def targets(self, importer: str, imported: Import) -> Iterator[Target]:
        dotted = imported.module.lstrip(".")
        roots = self._roots_for(importer, level=len(imported.module) - len(dotted))
        parts = dotted.split(".")
        other_names: list[str] = []
        for name in imported.names:
            if submodule := self._find(roots, [*parts, name]):
                yield Target(submodule, [])
            else:
                other_names.append(name)
        if (other_names or not imported.names) and (module := self._find(roots, parts)):
            yield Target(module, other_names)

    def _roots_for(self, importer: str, level: int) -> list[str]:
        """Return the folders in which an import with `level` leading dots is looked for."""
        folder = posixpath.dirname(importer)
        if level:
            return [posixpath.join(folder, "../" * (level - 1))]
        is_package = f"{folder}/__init__.py" in self._paths
        return self._roots if is_package else [*self._roots, folder]

    def _find(self, roots: list[str], parts: list[str]) -> str:
        bases = (posixpath.normpath(posixpath.join(root, *parts)) for root in roots)
        candidates = (base + ending for base in bases for ending in ("/__init__.py", ".py"))
        return first_existing(candidates, self._paths)
