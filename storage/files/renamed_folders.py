"""Telling where a folder has gone, from the renames of its files."""

from ..content import trees
from ..content.trees import Listing
from ..db.store import Store


def files_beneath(store: Store, tree: str, folder: bytes) -> Listing:
    inside = trees.files(store, trees.subtree(trees.lookup(store, tree, folder)))
    return {trees.join(folder, name): file for name, file in inside.items()}


def new_paths(path: bytes, folder: bytes, renames: dict[bytes, bytes]) -> set[bytes]:
    """Return where `path` would be if it followed `folder`, which may be in several places."""
    rest = path.removeprefix(folder + b"/")
    return {trees.join(destination, rest) for destination in _destinations(folder, renames)}


def _destinations(folder: bytes, renames: dict[bytes, bytes]) -> set[bytes]:
    """Return the folders to which the files of `folder` have gone."""
    destinations: set[bytes] = set()
    for old, new in renames.items():
        rest = old.removeprefix(folder)
        if old.startswith(folder + b"/") and (b"/" + new).endswith(rest):
            destinations.add((b"/" + new).removesuffix(rest)[1:])
    return destinations
