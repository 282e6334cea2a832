"""The project's own distributions in a Python environment."""

import csv
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .. import python
from ..borrowing import Borrowed
from ..layout import Layout
from .copy import (
    OwnCopy,
    folders_with_manifests,
    is_plain,
    read_json,
    read_text,
    table_in,
    within_repo,
    workspace_has,
)

_NEEDED_BY_PYTEST = {"pytest", "pluggy", "iniconfig", "packaging", "pygments", "tomli"}
_NAME_IN_SETUP = re.compile(r"""(?m)(?:^|[(,])\s*name\s*=\s*["']?([\w.-]+)""")


def find(layout: Layout, borrowed: Borrowed, installed: Path | None) -> Iterator[OwnCopy]:
    """Yield the copies in what the workspace borrows, in its Python, and in what is `installed`."""
    environment = python.interpreter(layout.settings).parent.parent
    environments = {environment, *borrowed.values()}
    sites = {site.resolve() for e in environments for site in e.glob("lib/py*/site-packages")}
    if installed:
        sites.add(installed.resolve())
    names = {_python_name(folder) for folder in folders_with_manifests(layout)}
    for site in sorted(sites):
        yield from _in_site(layout, site, names)


def _in_site(layout: Layout, site: Path, own_names: set[str]) -> Iterator[OwnCopy]:
    for metadata in site.glob("*.dist-info"):
        project = _project_of(layout, metadata, own_names)
        if project is None:
            continue
        listed = [row[0] for row in csv.reader(read_text(metadata / "RECORD").splitlines()) if row]
        files = {Path(os.path.normpath(site / name)) for name in listed}
        for part in _whole_parts(site, files):
            marker = part / "__init__.py" if part / "__init__.py" in files else part
            root = _import_root(layout, project, marker.relative_to(site))
            if root is not None:
                yield OwnCopy(part, root / part.relative_to(site), root)
            elif layout.settings.has_stale_builds or not _holds_a_build(part):
                yield OwnCopy(part)
            yield from map(OwnCopy, part.parent.glob(f"__pycache__/{part.stem}.*.pyc"))
        generated = re.findall(r"(?m)^(\S+?) *=", read_text(metadata / "entry_points.txt"))
        for script in files:
            is_script = script.parent.name == "bin" and not script.is_relative_to(site)
            if is_script and script.name not in generated and is_plain(script):
                places = (project / folder / script.name for folder in ("bin", "scripts", "."))
                yield OwnCopy(script, next((p for p in places if workspace_has(layout, p)), None))


def _project_of(layout: Layout, metadata: Path, own_names: set[str]) -> Path | None:
    """Return the folder of the workspace that a distribution is a copy of, if it is one."""
    origin = read_json(metadata / "direct_url.json")
    if table_in(origin, "dir_info").get("editable"):
        return None
    url = urlsplit(str(origin.get("url", "")))
    if url.scheme == "file" and "dir_info" in origin:
        project = within_repo(layout, Path(unquote(url.path)))
        if project is not None:
            return project
    name = _normalised(metadata.name.partition("-")[0])
    is_the_runners = name in _NEEDED_BY_PYTEST and url.scheme != "file"
    return Path() if name in own_names and not is_the_runners else None


def _whole_parts(folder: Path, files: set[Path]) -> Iterator[Path]:
    """Yield the outermost files and folders that hold only `files`. A namespace is shared."""
    inside = (file.relative_to(folder) for file in files if folder in file.parents)
    for name in sorted({way.parts[0] for way in inside}):
        path = folder / name
        if name == "__pycache__" or name.endswith((".dist-info", ".pth")) or not is_plain(path):
            continue
        if files.issuperset(_files_in(path)):
            yield path
        else:
            yield from _whole_parts(path, files)


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names if not name.endswith(".pyc"))


def _holds_a_build(part: Path) -> bool:
    """Whether there is a compiled extension, for which no tree could stand in."""
    return any(file.suffix == ".so" for file in (part, *_files_in(part)))


def _import_root(layout: Layout, project: Path, name: Path) -> Path | None:
    """Return the folder of the workspace that holds `name`, a path as Python imports it."""
    roots = [project / folder for folder in ("src", ".", "lib", "python")]
    others = sorted((layout.folder / project).glob("*/"))
    roots += [folder.relative_to(layout.folder) for folder in others]
    return next((root for root in roots if workspace_has(layout, root / name)), None)


def _python_name(folder: Path) -> str:
    try:
        manifest = tomllib.loads(read_text(folder / "pyproject.toml"))
    except (ValueError, RecursionError):
        manifest = {}
    tables = (table_in(manifest, "project"), table_in(table_in(manifest, "tool"), "poetry"))
    names = [str(table["name"]) for table in tables if "name" in table]
    for file in ("setup.cfg", "setup.py"):
        names += _NAME_IN_SETUP.findall(read_text(folder / file))
    return _normalised(names[0]) if names else ""


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
