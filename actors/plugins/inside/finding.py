"""Finding a plugin's own code, without running any of it.

That is its file, module or package, and whatever those import from the same folder, unless it
belongs to another distribution. Of an installed distribution, it is also every file.
"""

import ast
import csv
import functools
import importlib.metadata
import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ....storage.errors import Error, explain
from ..channel import Found
from ..loading import file_of, module_of

NEVER_OWN = {"folkmoot", "__main__", *sys.stdlib_module_names}
METADATA = ("METADATA", "entry_points.txt")  # What a package may read about itself.
_DOTTED_NAME = re.compile(r"\.*\w+(\.\w+)*\.?")


@dataclass(frozen=True)
class _Part:
    """A module or a regular package that is in no other regular package."""

    name: str
    path: Path

    @property
    def root(self) -> Path:
        """The folder on Python's path that holds it."""
        return self.path.parents[self.name.count(".")].resolve()

    @property
    def kept_as(self) -> str:
        *namespaces, last = self.name.split(".")
        return "/".join([*namespaces, last if self.path.is_dir() else self.path.name])


def find(source: str) -> Found:
    location = source.rpartition(":")[0]
    try:
        file = file_of(source)
        return _find_file(file, module_of(source)) if file else _find_module(location)
    except (SyntaxError, ValueError, OSError) as error:
        raise Error(f"{location} cannot be loaded: {explain(error)}") from error


def _find_file(file: Path, module: str) -> Found:
    sys.path.append(str(file.parent))
    try:
        parts = _own_parts(set(_imports(file, "")), file.parent.resolve(), None)
    finally:
        sys.path.pop()
    kept_as = module.replace(".", "/") + ".py"
    return Found({kept_as: str(file), **parts})


def _find_module(name: str) -> Found:
    entry = _part_of(name)
    if entry is None:
        return Found({})  # Importing it will say what is wrong, if anything is.
    installed = _installed_with(entry)
    parts = _own_parts({name}, entry.root, installed)
    if installed is None:
        return Found(parts, _editable_release(entry.path))
    release = importlib.metadata.PathDistribution(installed).version
    return Found(_files_of(installed) | parts, release or "", is_installed=True)


def _own_parts(names: set[str], root: Path, distribution: Path | None) -> dict[str, str]:
    """Follow imports from the modules `names`, and return the parts that are the plugin's own."""
    parts: dict[str, str] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        part = _part_of(name)
        if not part or part.root != root or _installed_with(part) not in (None, distribution):
            continue
        parts[part.kept_as] = str(part.path)
        imported = {name.rpartition(".")[0], *_imports_of_module(name, part)} - names
        names |= imported
        pending += imported
    return parts


@functools.cache
def _part_of(name: str) -> _Part | None:
    """Return the part that holds the module `name`. Only namespace packages get imported."""
    words = name.split(".")
    if not all(words) or words[0] in NEVER_OWN:
        return None
    for length in range(1, len(words) + 1):
        prefix = ".".join(words[:length])
        spec = importlib.util.find_spec(prefix)
        if spec is None:
            return None
        if spec.origin and os.path.isfile(spec.origin):
            path = Path(spec.origin).absolute()
            return _Part(prefix, path.parent if spec.submodule_search_locations else path)
        if spec.origin or not spec.submodule_search_locations:  # It is in a zip file, say.
            return None
    return None


def _imports_of_module(name: str, part: _Part) -> Iterator[str]:
    inner = name.split(".")[part.name.count(".") + 1 :]
    path = part.path.joinpath(*inner)
    if (path / "__init__.py").is_file():
        yield from _imports(path / "__init__.py", name)
    elif (file := path.with_suffix(".py")).is_file():
        yield from _imports(file, name.rpartition(".")[0])


def _imports(file: Path, package: str) -> Iterator[str]:
    """Yield the names of the modules that a file may import. Raise if it does not compile."""
    text = file.read_bytes()
    module = ast.parse(text, file)
    compile(module, file, "exec", dont_inherit=True)
    imports_by_name = b"import_module" in text or b"__import__" in text
    for node in ast.walk(module):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                parent = _absolute("." * node.level + (node.module or ""), package)
                yield parent
                yield from (f"{parent}.{alias.name}" for alias in node.names)
            case ast.Constant(value=str(word)) if imports_by_name:
                if len(word) < 200 and _DOTTED_NAME.fullmatch(word):
                    yield _absolute(word.rstrip("."), package)
            case _:
                pass


def _absolute(name: str, package: str) -> str:
    try:
        return importlib.util.resolve_name(name, package)
    except ImportError:
        return ""


@functools.cache
def _installed_with(part: _Part) -> Path | None:
    """Return the `.dist-info` folder of the distribution that installed `part`, if one did."""
    listed = f"\n{part.kept_as}{'/' if part.path.is_dir() else ','}"
    offered = re.compile(rf"=\s*{re.escape(part.name)}[.:]")
    for folder in part.root.glob("*.dist-info"):
        distribution = importlib.metadata.PathDistribution(folder)
        if record := distribution.read_text("RECORD"):
            if listed in f"\n{record}":
                return folder
        elif offered.search(distribution.read_text("entry_points.txt") or ""):
            return folder  # A system's installer may leave no record.
    return None


def _files_of(distribution: Path) -> dict[str, str]:
    """Return what a distribution has installed on Python's path, by its `.dist-info` folder."""
    record = importlib.metadata.PathDistribution(distribution).read_text("RECORD") or ""
    names = [f"{distribution.name}/{name}" for name in METADATA]
    for name, *_ in filter(None, csv.reader(record.splitlines())):
        is_elsewhere = name.startswith(("/", "../", f"{distribution.name}/"))
        if not is_elsewhere and "__pycache__" not in name:
            names.append(name)
    paths = {name: distribution.parent / name for name in names}
    return {name: str(path) for name, path in paths.items() if path.is_file()}


def _editable_release(path: Path) -> str:
    """Return the version of the innermost project around `path` that is installed as editable."""
    releases: dict[Path, str] = {}
    for distribution in importlib.metadata.distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            url: str = origin["url"]
            releases[Path(unquote(urlsplit(url).path))] = distribution.version
    return next((releases[folder] for folder in path.parents if folder in releases), "")
