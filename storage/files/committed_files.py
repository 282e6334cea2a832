"""Reading a commit's files as a checkout would write them, to compare them with a folder's.

Git works on an index and an object folder of Folkmoot's own, so the repository stays as it is.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..content import trees
from ..content.trees import Entry, Listing
from ..db.store import Store
from ..errors import Error
from ..text import clip, path_text
from . import git
from .scan import Unreadable, capture

_FILTERS = r"^filter\..*\.(clean|smudge|process)$"
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:(\w{64})\nsize (\d+)"
)
_MAX_POINTER = 1024
_NO_ALTERNATES = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ""}


class _Blob(NamedTuple):
    mode: bytes
    id: bytes


_Blobs = dict[bytes, _Blob]  # By path.


class _Index(NamedTuple):
    """A throw-away index."""

    folder: Path
    env: dict[str, str]


class CommittedFiles:
    """The files of one repository's commits, by their paths from its top."""

    def __init__(
        self, store: Store, top: Path, on_disk: Listing, unreadable: Collection[bytes] = ()
    ) -> None:
        """`on_disk` is a scan of `top`. The paths that it found `unreadable` are left out."""
        self._store = store
        self._top = top
        self._on_disk = on_disk
        self._unreadable = set(unreadable)

    def of_commit(self, commit: str) -> Listing:
        with self._index_of(commit) as index:
            return self._files(self._blobs(index), index)

    def of_patch(self, commit: str, patch: bytes, prefix: bytes) -> Listing:
        """Return the files of `commit` with a patch made in the top, or in the folder `prefix`."""
        with self._index_of(commit) as index:
            self._apply(index, patch, prefix)
            return self._files(self._blobs(index), index)

    def outside_sparse_checkout(self) -> Listing:
        """Return the files that the folder lacks only because git has left them out."""
        blobs = {path: blob for tag, path, blob in self._tracked if tag in b"Ss"}
        lacking = {path: blob for path, blob in blobs.items() if path not in self._on_disk}
        if not lacking:
            return {}
        with self._index_of("HEAD") as index:
            return self._files(lacking, index)

    @contextmanager
    def _index_of(self, commit: str) -> Generator[_Index]:
        with tempfile.TemporaryDirectory(prefix="folkmoot-") as name:
            folder = Path(name)
            (folder / "objects/pack").mkdir(parents=True)
            users_objects = bytes(git.path_in_git_folder(self._top, "objects"))
            env = git.overriding(self._settings) | {
                "GIT_INDEX_FILE": str(folder / "index"),
                "GIT_OBJECT_DIRECTORY": str(folder / "objects"),
                "GIT_ALTERNATE_OBJECT_DIRECTORIES": git.quoted(users_objects).decode(),
            }
            git.output(self._top, "read-tree", "--no-recurse-submodules", commit, env=env)
            yield _Index(folder, env)

    @cached_property
    def _settings(self) -> dict[str, str]:
        """Git settings under which it writes nothing in the repository, and starts no filter.

        Only a filter from the person's own configuration runs, and LFS never, since it would fetch.
        """
        settings = {"core.splitIndex": "false", "core.sparseCheckout": "false"}
        for setting in git.settings(self._top, _FILTERS):
            section = setting.key.rpartition(".")[0]
            if setting.scope in ("local", "worktree") or section == "filter.lfs":
                settings |= {f"{section}.{key}": "" for key in ("clean", "smudge", "process")}
                settings[f"{section}.required"] = "false"
        return settings

    def _blobs(self, index: _Index) -> _Blobs:
        return {path: blob for _, path, blob in self._list(index.env)}

    def _list(self, env: dict[str, str]) -> Iterator[tuple[bytes, bytes, _Blob]]:
        """Yield each entry of an index: the letter for its state, its path and its blob."""
        listed = git.output(self._top, "ls-files", "-z", "-v", "--stage", env=env)
        for line in listed.split(b"\0")[:-1]:
            about, _, path = line.partition(b"\t")
            tag, mode, id, _ = about.split()
            yield tag, path, _Blob(mode, id)

    @cached_property
    def _tracked(self) -> list[tuple[bytes, bytes, _Blob]]:
        return list(self._list({}))

    @cached_property
    def _unedited(self) -> _Blobs:
        """The blob of each file that is on disk as git has written or added it."""
        asking = ("diff-files", "-z", "--name-only", "--ignore-submodules")
        edited = set(
            git.output(self._top, *asking, env=git.overriding(self._settings)).split(b"\0")
        )
        # With any other letter, git has been told not to look at the file.
        return {
            path: blob for tag, path, blob in self._tracked if tag == b"H" and path not in edited
        }

    def _files(self, blobs: _Blobs, index: _Index) -> Listing:
        files: Listing = {}
        to_read: _Blobs = {}
        for path, blob in blobs.items():
            if self._unreadable and not self._unreadable.isdisjoint((path, *trees.parents(path))):
                continue
            if blob.mode == git.SUBMODULE:
                files |= self._submodule(path, blob)
            elif self._unedited.get(path) == blob and path in self._on_disk:
                files[path] = self._on_disk[path]
            else:
                to_read[path] = blob
        return files | self._check_out(to_read, index)

    def _check_out(self, blobs: _Blobs, index: _Index) -> Listing:
        if not blobs:
            return {}
        target = bytes(index.folder / "files") + b"/"
        entries = b"".join(b"%s %s\t%s\0" % (*blob, path) for path, blob in blobs.items())
        git.output(self._top, "update-index", "-z", "--index-info", stdin=entries, env=index.env)
        writing = ("checkout-index", b"--prefix=" + target, "-z", "--stdin")
        git.output(self._top, *writing, stdin=b"\0".join([*blobs, b""]), env=index.env)
        files: Listing = {}
        for path, blob in blobs.items():
            try:
                written = capture(self._store, target + path, os.lstat(target + path))
            except Unreadable as error:
                raise Error(f"{path_text(path)} cannot be stored: it is {error.message}.") from None
            files[path] = self._like_the_folders(path, blob, written)
        return files

    def _like_the_folders(self, path: bytes, blob: _Blob, written: Entry) -> Entry:
        """Return a file with its content from LFS, and with no line endings that only git added."""
        store = self._store
        on_disk = self._on_disk.get(path)
        if not on_disk or on_disk.ref != written.ref:
            data = trees.content(store, written) if written.size <= trees.CHUNK else b""
            if written.size <= _MAX_POINTER and (pointer := _LFS_POINTER.match(data)):
                return self._from_lfs(path, pointer[1].decode(), written)
            if on_disk and b"\r\n" in data and b"\r\n" not in next(trees.chunks(store, on_disk)):
                as_committed = data.replace(b"\r\n", b"\n")
                if _has_id(as_committed, blob.id):
                    return trees.put_bytes(store, as_committed, written.kind)
        return written

    def _from_lfs(self, path: bytes, digest: str, pointer: Entry) -> Entry:
        on_disk = self._on_disk.get(path)
        if on_disk:
            content = trees.content(self._store, on_disk)
            if hashlib.sha256(content).hexdigest() == digest:
                return on_disk
        common = git.output(self._top, "rev-parse", "--git-common-dir").removesuffix(b"\n")
        kept = self._top / os.fsdecode(common) / "lfs/objects" / digest[:2] / digest[2:4] / digest
        if kept.is_file() and not kept.is_symlink():
            file = capture(self._store, bytes(kept), kept.lstat())
            return Entry(pointer.kind, file.ref, file.size)
        if on_disk and not _LFS_POINTER.match(next(trees.chunks(self._store, on_disk))):
            raise Error(
                f"LFS has not fetched the version of {path_text(path)} that is needed.",
                "Run `git lfs fetch`, with the remote and the commits.",
            )
        return pointer

    def _submodule(self, path: bytes, link: _Blob) -> Listing:
        """Return a submodule's files. One that is not checked out has none, unless it has moved."""
        folder = self._top / os.fsdecode(path)
        commit = link.id.decode()
        if not folder.is_symlink() and os.path.lexists(folder / ".git"):
            if git.has_commit(folder, commit):
                prefix = path + b"/"
                on_disk = {
                    name.removeprefix(prefix): file
                    for name, file in self._on_disk.items()
                    if name.startswith(prefix)
                }
                files = CommittedFiles(self._store, folder, on_disk).of_commit(commit)
                return {prefix + name: file for name, file in files.items()}
        elif any(name == path and blob == link for _, name, blob in self._tracked):
            return {}
        raise Error(
            f"The commit {commit[:10]} of the submodule {path_text(path)} is not there.",
            "Run `git submodule update --init --recursive`, and fetch that commit in it.",
        )

    def _apply(self, index: _Index, patch: bytes, prefix: bytes) -> None:
        texts = [patch]
        if re.search(rb"(?m)^(diff --git|@@) .*\r$", patch):  # All its lines were converted.
            texts.insert(0, patch.replace(b"\r\n", b"\n"))
        # Git's own patches name files from the top. Others do from wherever they were made.
        ways: list[list[bytes]] = [[]]
        if not re.search(rb"(?m)^diff --git a/", patch):
            inside = [b"--directory=" + prefix] if prefix else []
            has_sides = re.search(rb"(?m)^(--- a/|\+\+\+ b/)", patch)
            depths = [[b"-p1"]] if has_sides else [[b"-p0"], [b"-p1"]]
            ways = [depth + folder for folder in (inside, []) for depth in depths]
        if not re.search(rb"(?m)^(diff --git|@@) ", patch):
            raise Error("The patch holds no diff.", "Give the output of `git diff` or `diff -u`.")
        problems: list[str] = []
        for text in texts:
            for options in ways:
                self._copy_patched_objects(index, text, options)
                applying = ("apply", "--cached", "--whitespace=nowarn", *options)
                process = git.run(self._top, *applying, stdin=text, env=index.env | _NO_ALTERNATES)
                if not process.returncode:
                    return
                problems.append(process.stderr.decode(errors="replace").replace("error: ", ""))
        raise Error(
            f"The patch does not apply to the base: {clip(problems[0].strip(), 1000)}",
            "Name the commit that it was made on, with --base.",
        )

    def _copy_patched_objects(self, index: _Index, patch: bytes, options: list[bytes]) -> None:
        """Copy what a patch needs, so that git can apply it without the repository's objects.

        If it saw them, it would move the time of each one that the patch makes again.
        """
        paths: set[bytes] = set()
        for direction in ((), ("--reverse",)):  # In reverse, a moved file has its old name.
            listing = ("apply", "--numstat", "-z", *direction, *options)
            listed = git.run(self._top, *listing, stdin=patch, env=index.env).stdout
            paths.update(line.split(b"\t", 2)[-1] for line in listed.split(b"\0"))
        ids = b"".join(
            blob.id + b"\n"
            for path, blob in self._blobs(index).items()
            if blob.mode != git.SUBMODULE and (path in paths or path.endswith(b".gitattributes"))
        )
        pack = str(index.folder / "objects/pack/pack")
        git.output(self._top, "pack-objects", "-q", "--window=0", pack, stdin=ids, env=index.env)


def _has_id(data: bytes, id: bytes) -> bool:
    algorithm = "sha256" if len(id) == 64 else "sha1"
    digest = hashlib.new(algorithm, b"blob %d\0%s" % (len(data), data), usedforsecurity=False)
    return digest.hexdigest().encode() == id
