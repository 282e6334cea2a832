"""The project's own packages in `node_modules`, and the caches there."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..borrowing import Borrowed
from ..layout import Layout
from .copy import (
    OwnCopy,
    folders_with_manifests,
    is_plain,
    read_json,
    table_in,
    within_repo,
    workspace_has,
)

# What bundlers and test runners keep of the sources in `node_modules`.
_CACHES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")
_DEPENDENCY_KEYS = ("dependencies", "devDependencies", "optionalDependencies")


def find(layout: Layout, borrowed: Borrowed) -> Iterator[OwnCopy]:
    """Yield the copies in each `node_modules` that the workspace borrows."""
    for name, original in borrowed.items():
        if name.name == "node_modules":
            yield from _in_node_modules(layout, name.parent, original.resolve())


def _in_node_modules(layout: Layout, owner: Path, modules: Path) -> Iterator[OwnCopy]:
    """Yield the packages that were copied from the repository. A link to one needs no care."""
    if layout.is_blind:
        yield from (OwnCopy(modules / name) for name in _CACHES if is_plain(modules / name))
    for name, way in _local_packages(layout, owner, modules):
        path = Path(os.path.realpath(modules / name))
        project = within_repo(layout, layout.repo / owner / way)
        if project is not None and path.is_dir() and "node_modules" in path.parts:
            yield OwnCopy(path, project if workspace_has(layout, project) else None)


def _local_packages(layout: Layout, owner: Path, modules: Path) -> Iterator[tuple[Path, str]]:
    """Yield each one's path in `modules`, and its source's from the folder `owner`."""
    for folder in folders_with_manifests(layout):
        manifest = read_json(folder / owner / "package.json")
        for key in _DEPENDENCY_KEYS:
            for name, version in table_in(manifest, key).items():
                way = str(version).removeprefix("file:")
                is_local = way != version or way.startswith(("./", "../"))
                if is_local and not way.endswith((".tgz", ".tar.gz", ".tar")):
                    yield Path(name), way
    for stored in modules.glob(".pnpm/*@file+*"):  # As in `@scope+name@file+packages+name_peer@1`.
        name, _, way = stored.name.replace("+", "/").partition("@file/")
        way = re.sub(r"_[^_]*@.*", "", way)
        if (layout.repo / owner / way).is_dir():
            yield stored / "node_modules" / name, way
