"""What the set-up command installed. Each folder is named after the manifests that it is for."""

import hashlib
import os
from pathlib import Path

from ...storage.content import trees
from ...storage.db.store import Store
from ..settings import runner_profiles
from ..settings.run import RunSettings

MAX_MANIFEST = 64 << 20


def _folder_for(settings: RunSettings, home: Path, manifests: dict[bytes, bytes]) -> Path:
    parts = [(name, hashlib.sha256(data).digest()) for name, data in sorted(manifests.items())]
    digest = hashlib.sha256(repr((settings.repo, settings.tests.setup, parts)).encode())
    return home / "dependencies" / digest.hexdigest()[:32]


def _manifests_in_folder(settings: RunSettings, folder: Path) -> dict[bytes, bytes]:
    patterns = runner_profiles.of(settings.tests).manifests
    named = (
        path
        for path in folder.iterdir()
        if runner_profiles.matches(patterns, os.fsencode(path.name))
    )
    plain = (path for path in named if path.is_file() and not path.is_symlink())
    return {
        os.fsencode(path.name): path.read_bytes()
        for path in plain
        if path.stat().st_size <= MAX_MANIFEST
    }


def _manifests_in_tree(store: Store, settings: RunSettings, tree: str) -> dict[bytes, bytes]:
    patterns = runner_profiles.of(settings.tests).manifests
    return {
        name: trees.content(store, entry)
        for name, entry in trees.listing(store, tree).items()
        if entry.kind in ("file", "exec")
        and entry.size <= MAX_MANIFEST
        and runner_profiles.matches(patterns, name)
    }


def folder(settings: RunSettings, workspace: Path, home: Path) -> Path:
    """Return where the dependencies of the workspace, as it is now, are or would be."""
    return _folder_for(settings, home, _manifests_in_folder(settings, workspace))


def of_tree(store: Store, settings: RunSettings, tree: str, home: Path) -> Path:
    return _folder_for(settings, home, _manifests_in_tree(store, settings, tree))


def approved(store: Store, settings: RunSettings, tree: str, home: Path) -> str:
    """Return the tree whose dependencies may be installed without asking.

    That is `tree` if a person has let them be installed, or else `tree` with the user's manifests.
    """
    if not tree or of_tree(store, settings, tree, home).is_dir():
        return tree
    users_manifests = _manifests_in_folder(settings, Path(settings.repo))
    added = {name: trees.put_bytes(store, data) for name, data in users_manifests.items()}
    removed = dict.fromkeys(_manifests_in_tree(store, settings, tree))
    return trees.update(store, tree, removed | added)


def changed(store: Store, settings: RunSettings, before: str, after: str) -> bool:
    """Whether there is something for the set-up command to do."""
    patterns = runner_profiles.of(settings.tests).manifests if settings.tests.setup else ()
    old = trees.listing(store, before)
    new = trees.listing(store, after)
    return any(
        runner_profiles.matches(patterns, name) and new[name] != old.get(name) for name in new
    )
