"""The rest of the repository, for a run in one of its sub-folders.

Commands may read it, as a package's tests read the packages beside it. No agent can change it.
"""

import os
from pathlib import Path

from ..content import trees
from ..db.store import Store
from ..files import commits, git
from ..files.user_folders import is_clutter, scan_user_folder


def of_folder(store: Store, home: Path, folder: Path) -> str:
    """The files outside `folder` as they are now, by the rules of any snapshot."""
    repository = git.repository(folder)
    if not repository or not repository.prefix:
        return trees.EMPTY
    # In a repository of dotfiles, what git does not track is everything that the user owns.
    holds_user_home = Path.home().resolve().is_relative_to(repository.top)
    also_ignore = _everything if holds_user_home else is_clutter
    whole = scan_user_folder(store, home, repository.top, also_ignore).tree
    return without(store, whole, repository.prefix)


def of_commit(store: Store, folder: Path, commit: str) -> str:
    """The files outside `folder` as that commit has them."""
    repository = git.repository(folder)
    if not repository or not repository.prefix:
        return trees.EMPTY
    return without(store, commits.tree_of(store, repository.top, commit), repository.prefix)


def changed_since(store: Store, home: Path, folder: Path, earlier: str) -> list[bytes]:
    """The files outside `folder` that differ from the tree `earlier`, by their paths from it."""
    repository = git.repository(folder)
    if not repository:
        return []
    changes = trees.diff(store, earlier, of_folder(store, home, folder))
    files = (change.path for change in changes if trees.is_file_change(change))
    return [os.path.relpath(b"/" + path, b"/" + repository.prefix) for path in files]


def _everything(path: bytes) -> bool:
    return True


def without(store: Store, tree: str, path: bytes) -> str:
    """Return `tree` without `path`, and with nothing but folders on the way there."""
    name, _, rest = path.partition(b"/")
    entries = trees.listing(store, tree)
    inner = trees.subtree(entries.pop(name, None))
    if rest:
        entries[name] = trees.Entry("dir", without(store, inner, rest))
    return trees.put_listing(store, entries)
