"""Having git add a tree's files to a person's repository, as `git add` would.

It uses an index and a work tree of its own. The person's stay as they are.
"""

import os
import shlex
import stat
import tempfile
from collections.abc import Collection, Generator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..content import trees
from ..content.trees import Entry, Listing
from ..db.store import Store
from ..errors import Denied, Error
from ..files import git
from ..files.checkout import repoint
from ..files.scan import capture
from ..text import path_text
from .filters import Filters

ATTRIBUTES = b".gitattributes"
_PLAIN_INDEX = {
    "core.splitIndex": "false",  # It would write beside the person's index.
    "core.sparseCheckout": "false",
    "index.sparse": "false",
    "core.safecrlf": "false",
}


class Blob(NamedTuple):
    mode: bytes
    id: bytes


Blobs = dict[bytes, Blob]  # By path from the repository's top, as all paths are here.


@contextmanager
def staging(
    store: Store, top: Path, head: str, *, keep_objects: bool = False
) -> "Generator[Stage]":
    """Give a `Stage` on the commit `head`, which may be empty.

    Without `keep_objects`, what git makes lasts only for the block.
    """
    with tempfile.TemporaryDirectory() as scratch:
        yield Stage(store, top, head, Path(scratch), keep_objects)


class Stage:
    """A temporary index and work tree for the person's repository at `top`."""

    def __init__(
        self, store: Store, top: Path, head: str, scratch: Path, keep_objects: bool
    ) -> None:
        self._store = store
        self._top = top
        self._head = head
        self._scratch = scratch
        self._work = scratch / "work"
        self._work.mkdir()
        self._filters = Filters(top)
        self._trusted = self._filters.trusted(store)
        settings = _PLAIN_INDEX | self._filters.for_staging(trusted=self._trusted)
        settings |= git.hooks_turned_off(top)
        git_folder = git.output(top, "rev-parse", "--absolute-git-dir").removesuffix(b"\n")
        self._env = git.overriding(settings) | {
            "GIT_DIR": os.fsdecode(git_folder),
            "GIT_WORK_TREE": str(self._work),
            "GIT_INDEX_FILE": str(scratch / "index"),
        }
        if not keep_objects:
            (scratch / "objects/info").mkdir(parents=True)
            objects = bytes(git.path_in_git_folder(top, "objects"))
            (scratch / "objects/info/alternates").write_bytes(git.quoted(objects) + b"\n")
            self._env["GIT_OBJECT_DIRECTORY"] = str(scratch / "objects")

    def git(self, *args: str | bytes, stdin: bytes = b"") -> bytes:
        return git.output(self._work, *args, stdin=stdin, env=self._env)

    def committed(self) -> Blobs:
        """Return the blobs of the commit."""
        self._reset_index(self._head)
        return self._index_blobs()

    def present_attributes(self, paths: Collection[bytes]) -> Listing:
        """The `.gitattributes` files that apply to `paths` in the person's folder now."""
        attributes: Listing = {}
        for path in attribute_files(paths):
            file = trees.join(bytes(self._top), path)
            if not os.path.lexists(file):
                continue
            status = os.lstat(file)
            if stat.S_ISREG(status.st_mode):
                attributes[path] = capture(self._store, file, status)
        return attributes

    def filters_of(self, paths: Collection[bytes], attributes: Listing) -> dict[bytes, str]:
        """The filter of each path that has one. `attributes` lie over those of the commit."""
        self._lay_out(attributes)
        return self._filtered(paths)

    def add(self, files: Listing, attributes: Listing) -> Blobs:
        """The blobs that `git add` makes of `files`, on top of the commit."""
        possible = attribute_files(files)
        applying = {path: attributes[path] for path in possible & attributes.keys()}
        rules = {path: files[path] for path in possible & files.keys()}
        blobs = self._add({path: files[path] for path in files.keys() - rules.keys()}, applying)
        return blobs | self._add(rules, applying)  # Apart, or they would displace `attributes`.

    def add_unfiltered(self, file: Entry) -> Blob:
        content = trees.content(self._store, file)
        id = self.git("hash-object", "-w", "--no-filters", "--stdin", stdin=content).strip()
        return Blob(git.MODES[file.kind], id)

    def _add(self, files: Listing, attributes: Listing) -> Blobs:
        if not files:
            return {}
        self._lay_out(attributes | files)
        if not self._trusted and (filtered := self._filtered(files)):
            path = min(filtered)
            raise Denied(
                f"Git passes {path_text(path)} through the filter {filtered[path]}. "
                f"The repository's git configuration sets {', '.join(self._filters.guarded())}, "
                "and is not trusted.",
                f"Read it, then approve it: folkmoot trust --repo {shlex.quote(str(self._top))}",
            )
        self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin=_nul_ended(files))
        blobs = self._index_blobs()
        if refused := files.keys() - blobs.keys():
            raise Error(f"Git takes no file by the name {path_text(min(refused))}.")
        return {path: blobs[path] for path in files}

    def tree(self, base: str, edits: Mapping[bytes, Blob | None]) -> str:
        """Return the git tree of `base`, which may be empty, with paths set or removed."""
        self._reset_index(base)
        removed = [path for path, blob in edits.items() if not blob]
        self.git("update-index", "--force-remove", "-z", "--stdin", stdin=_nul_ended(removed))
        lines = [b"%s %s\t%s" % (*blob, path) for path, blob in edits.items() if blob]
        self.git("update-index", "-z", "--index-info", stdin=_nul_ended(lines))
        return self.git("write-tree", "--missing-ok").decode().strip()

    def patch(self, old: Blobs, new: Blobs) -> bytes:
        """Return the patch from `old` to `new`.

        It is made in an empty repository, where no attribute can turn text into binary data.
        """
        sides = [self.tree("", blobs) for blobs in (old, new)]
        hashes = b"--object-format=" + self.git("rev-parse", "--show-object-format").strip()
        objects = self.git("rev-parse", "--git-path", "objects").removesuffix(b"\n")
        git.output(self._scratch, "init", "--quiet", "--bare", "--template=", hashes, "empty")
        comparing = (*git.PLAIN_DIFF, "-p", "--binary", *sides)
        env = {"GIT_OBJECT_DIRECTORY": os.fsdecode(objects)}
        return git.output(self._scratch / "empty", *comparing, env=env)

    def _lay_out(self, files: Listing) -> None:
        """Reset the index to the commit, and make the work tree hold only `files`."""
        self._reset_index(self._head)
        repoint(self._store, trees.update(self._store, trees.EMPTY, files), bytes(self._work))

    def _filtered(self, paths: Collection[bytes]) -> dict[bytes, str]:
        answers = self.git("check-attr", "-z", "--stdin", "filter", stdin=_nul_ended(paths))
        fields = answers.split(b"\0")  # Three for each: the path, "filter" and its name.
        named = zip(fields[:-1:3], map(os.fsdecode, fields[2::3]), strict=True)
        defined = self._filters.names()
        return {path: name for path, name in named if name in defined}

    def _reset_index(self, commit: str) -> None:
        self.git("read-tree", "--no-recurse-submodules", commit or "--empty")

    def _index_blobs(self) -> Blobs:
        blobs: Blobs = {}
        for line in self.git("ls-files", "--stage", "-z").split(b"\0")[:-1]:
            about, _, path = line.partition(b"\t")
            mode, id, _ = about.split()
            blobs[path] = Blob(mode, id)
        return blobs


def attribute_files(paths: Collection[bytes]) -> set[bytes]:
    """Where a `.gitattributes` that applies to one of `paths` would be."""
    folders = {folder for path in paths for folder in (b"", *trees.parents(path))}
    return {trees.join(folder, ATTRIBUTES) for folder in folders}


def _nul_ended(items: Collection[bytes]) -> bytes:
    return b"".join(item + b"\0" for item in items)
