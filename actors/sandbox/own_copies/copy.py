"""What a copy is, and the careful reading of the folders in which one is looked for."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..layout import Layout

MAX_MANIFEST = 16 << 20


@dataclass(frozen=True)
class OwnCopy:
    path: Path  # A file or a folder, with no link on the way.
    source: Path | None = None  # Its counterpart, from the top of the workspace.
    import_root: Path | None = None  # The folder from which Python imports that, likewise.


def folders_with_manifests(layout: Layout) -> list[Path]:
    """The user's folder may hold a change, which must not choose what the base's tests lack."""
    return [layout.folder, layout.repo] if layout.is_blind else [layout.folder]


def within_repo(layout: Layout, folder: Path) -> Path | None:
    """Return the way to `folder` from the user's, unless it is no part of their project."""
    real = Path(os.path.realpath(folder))
    if not real.is_relative_to(layout.repo.resolve()):
        return None
    way = real.relative_to(layout.repo.resolve())
    is_another_clone = (real / ".git").is_dir() and not (layout.folder / way).is_dir()
    is_lent = any(map(way.is_relative_to, layout.settings.dependency_dirs))
    return None if is_another_clone or is_lent else way


def workspace_has(layout: Layout, name: Path) -> bool:
    """Whether the workspace has `name`. It chooses where its links point, so none is followed."""
    return is_plain(layout.folder.resolve() / name)


def is_plain(path: Path) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == str(path)


def read_text(path: Path) -> str:
    if not os.path.isfile(path) or path.stat().st_size > MAX_MANIFEST:
        return ""
    return path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return table_in({"top": json.loads(read_text(path).replace("\\u0000", ""))}, "top")
    except (ValueError, RecursionError):
        return {}


def table_in(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return parent[key] if isinstance(parent.get(key), dict) else {}
