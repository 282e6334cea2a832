"""What the set-up command installed. It is kept by the manifests that it was run for."""

import hashlib
from pathlib import Path

from ...storage import trees
from ...storage.store import Store
from .. import stacks
from ..settings import Setup


def folder(setup: Setup, workspace: Path, home: Path) -> Path:
    """Where the dependencies of the workspace, as it is now, are or would be."""
    digest = hashlib.sha256(repr((setup.repo, setup.tests.setup)).encode())
    patterns = stacks.of(setup.tests).manifests
    for path in sorted(workspace.iterdir()):
        if stacks.matches(patterns, bytes(path)) and path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return home / "dependencies" / digest.hexdigest()[:32]


def changed(store: Store, setup: Setup, before: str, after: str) -> bool:
    """Whether there is something for the set-up command to do."""
    patterns = stacks.of(setup.tests).manifests if setup.tests.setup else ()
    old, new = trees.listing(store, before), trees.listing(store, after)
    return any(stacks.matches(patterns, name) and new[name] != old.get(name) for name in new)
