"""What the set-up command installed. It is kept by the manifests that it was run for."""

import hashlib
import os
from pathlib import Path

from ...storage.content import trees
from ...storage.db.store import Store
from ..settings import runner_profiles
from ..settings.run import RunSettings

MAX = 64 << 20  # For a manifest.


def _named(settings: RunSettings, home: Path, manifests: dict[bytes, bytes]) -> Path:
    parts = [(name, hashlib.sha256(data).digest()) for name, data in sorted(manifests.items())]
    digest = hashlib.sha256(repr((settings.repo, settings.tests.setup, parts)).encode())
    return home / "dependencies" / digest.hexdigest()[:32]


def _in_folder(settings: RunSettings, folder: Path) -> dict[bytes, bytes]:
    patterns = runner_profiles.of(settings.tests).manifests
    named = (
        path
        for path in folder.iterdir()
        if runner_profiles.matches(patterns, os.fsencode(path.name))
    )
    plain = (path for path in named if path.is_file() and not path.is_symlink())
    return {
        os.fsencode(path.name): path.read_bytes() for path in plain if path.stat().st_size <= MAX
    }


def _in_tree(store: Store, settings: RunSettings, tree: str) -> dict[bytes, bytes]:
    patterns = runner_profiles.of(settings.tests).manifests
    return {
        name: trees.content(store, entry)
        for name, entry in trees.listing(store, tree).items()
        if entry.kind in ("file", "exec")
        and entry.size <= MAX
        and runner_profiles.matches(patterns, name)
    }


def folder(settings: RunSettings, workspace: Path, home: Path) -> Path:
    """Where the dependencies of the workspace, as it is now, are or would be."""
    return _named(settings, home, _in_folder(settings, workspace))


def of_tree(store: Store, settings: RunSettings, tree: str, home: Path) -> Path:
    return _named(settings, home, _in_tree(store, settings, tree))


def approved(store: Store, settings: RunSettings, tree: str, home: Path) -> str:
    """`tree` if a person let its dependencies be installed, or else with the repository's own."""
    if not tree or of_tree(store, settings, tree, home).is_dir():
        return tree
    own = {
        n: trees.put_bytes(store, data)
        for n, data in _in_folder(settings, Path(settings.repo)).items()
    }
    return trees.update(store, tree, dict.fromkeys(_in_tree(store, settings, tree)) | own)


def changed(store: Store, settings: RunSettings, before: str, after: str) -> bool:
    """Whether there is something for the set-up command to do."""
    patterns = runner_profiles.of(settings.tests).manifests if settings.tests.setup else ()
    old, new = trees.listing(store, before), trees.listing(store, after)
    return any(
        runner_profiles.matches(patterns, name) and new[name] != old.get(name) for name in new
    )
