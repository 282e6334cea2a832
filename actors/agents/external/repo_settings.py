"""A repository's settings for coding agents, which count only once a person has trusted them.

They can allow commands before we are asked, and start hooks and servers. So for an invocation each
untrusted one goes by another name, under which the agent can read and edit it but loads nothing.
"""

import hashlib
import os
from dataclasses import dataclass

from ....storage.content import trees
from ....storage.content.trees import Entry
from ....storage.db.database import Table
from ....storage.db.store import Store

NAMES = (
    ".claude",
    ".mcp.json",
    ".codex",
    ".gemini",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
)
SUFFIX = b".untrusted"
TRUSTED = Table("trusted-agent-settings", str)  # By digest, who approved it.


def digests(store: Store, repo: str, tree: str) -> dict[bytes, str]:
    """Return a digest of each settings file or folder in `tree`, at any depth, by its path. It
    covers the repository, the path and the content."""
    names = {name.encode() for name in NAMES}
    by_path: dict[bytes, str] = {}
    for path, entry in _outermost(store, tree, names):
        digest = hashlib.sha256(os.fsencode(repo))
        for name, file in sorted(_files(store, path, entry).items()):
            digest.update(b"\0%s\0%s\0%d\0" % (name, file.kind.encode(), file.size))
            for chunk in trees.chunks(store, file):
                digest.update(chunk)
        by_path[path] = digest.hexdigest()
    return by_path


def untrusted(store: Store, repo: str, tree: str) -> list[bytes]:
    """Return the paths of the settings in `tree` that no person has trusted as they are."""
    by_path = digests(store, repo, tree)
    with store.read() as txn:
        return [path for path, digest in by_path.items() if TRUSTED.get(txn, digest) is None]


@dataclass(frozen=True)
class Renamed:
    """A tree in which the untrusted settings go by other names."""

    tree: str  # As the agent is given it.
    names: dict[bytes, bytes]  # Each one's path during the invocation, by its real path.

    @classmethod
    def of(cls, store: Store, repo: str, tree: str) -> "Renamed":
        names: dict[bytes, bytes] = {}
        for path in untrusted(store, repo, tree):
            name = path + SUFFIX
            while trees.lookup(store, tree, name):
                name += SUFFIX
            names[path] = name
            tree = _moved(store, tree, path, name)
        return cls(tree, names)

    def restored(self, store: Store, tree: str) -> str:
        """Return `tree`, as the agent left it, with the real names."""
        for path, name in self.names.items():
            tree = _moved(store, tree, name, path)
        return tree


def _outermost(
    store: Store, tree: str, names: set[bytes], folder: bytes = b""
) -> list[tuple[bytes, Entry]]:
    matches: list[tuple[bytes, Entry]] = []
    for name, entry in trees.listing(store, tree).items():
        if name in names:
            matches.append((trees.join(folder, name), entry))
        elif entry.kind == "dir":
            matches += _outermost(store, entry.ref, names, trees.join(folder, name))
    return matches


def _files(store: Store, path: bytes, entry: Entry) -> dict[bytes, Entry]:
    if entry.kind != "dir":
        return {path: entry}
    return {trees.join(path, name): file for name, file in trees.files(store, entry.ref).items()}


def _moved(store: Store, tree: str, old: bytes, new: bytes) -> str:
    """Return `tree` with `old` moved to `new`. What is there already wins, file by file."""
    if not (entry := trees.lookup(store, tree, old)):
        return tree
    edits: dict[bytes, Entry | None] = {}
    entries = {b"": trees.flat(entry)}
    entries |= {b"/" + c.path: c.new for c in trees.diff(store, trees.EMPTY, trees.subtree(entry))}
    for rest, inner in entries.items():
        edits[old + rest] = None
        if not trees.lookup(store, tree, new + rest):
            edits[new + rest] = inner
    return trees.update(store, tree, edits)
