"""Work as a patch, or as a commit on a new branch. Git makes every blob."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from . import git, trees
from .errors import Error
from .merge import merge_entry
from .staging import SUBMODULE, Blob, Blobs, Stage, attribute_files, staging
from .store import Store
from .text import shown
from .trees import Change, Entry, Listing

BY_HAND = "Use `folkmoot apply` without --git-branch, and commit it yourself."


class Work(NamedTuple):
    folder: Path
    head: str  # The commit that the folder was on.
    old: str  # A tree, as is `new`.
    new: str


class Committed(NamedTuple):
    commit: str  # Empty for a dry run.
    overlaps: list[bytes]  # Changed files that differed from the commit when the work began.
    untested: list[bytes]  # Files in which the commit differs from the work's own tree.


def file_changes(store: Store, work: Work) -> list[Change]:
    """Git has no folders of their own."""
    return [
        Change(change.path, trees.leaf(change.old), trees.leaf(change.new))
        for change in trees.diff(store, work.old, work.new)
        if trees.leaf(change.old) or trees.leaf(change.new)
    ]


def patch(store: Store, work: Work) -> bytes:
    """What `git apply` takes, in the folder or anywhere above it in its repository."""
    changes = file_changes(store, work)
    repository = git.repository(work.folder) if work.folder.is_dir() else None
    if not repository:
        return git.patch(store, changes, binary=True)
    head = work.head if git.has_commit(work.folder, work.head) else git.head(work.folder)
    old, new = _sides(repository.prefix, changes)
    with staging(store, repository.top, head) as stage:
        attributes = stage.present_attributes(old.keys() | new.keys())  # As `git apply` finds them.
        return stage.patch(stage.add(old, attributes), stage.add(new, attributes))


def new_branch(
    store: Store, work: Work, name: str, message: str, *, dry_run: bool = False
) -> Committed:
    """Where the person had uncommitted work in a file, only the work's own lines are committed."""
    repository = _repository_for(work, name)
    prefix = repository.prefix
    old, new = _sides(prefix, file_changes(store, work))
    paths = old.keys() | new.keys()
    with staging(store, repository.top, work.head, keep_objects=not dry_run) as stage:
        committed = stage.committed()
        _refuse_submodules(repository.top, committed, paths)
        present = stage.present_attributes(paths)
        at_start, at_end = _attributes(store, work, prefix, paths, present)
        _refuse_lost_filters(stage, new, at_end, [at_start, present])
        before = stage.add(old, at_start)
        after = stage.add(new, at_end)
        edits: dict[bytes, Blob | None] = dict.fromkeys(old) | after
        overlaps = sorted(path for path in paths if committed.get(path) != before.get(path))
        for path in overlaps:
            edits[path] = _merged(store, stage, before.get(path), committed.get(path), edits[path])
        untested = [path for path in overlaps if edits[path] != after.get(path)]
        untested += _uncommitted(store, work, repository, committed, paths)
        commit = "" if dry_run else _commit(stage, work, name, message, edits)
    return Committed(
        commit,
        overlaps=[path.removeprefix(prefix) for path in overlaps],
        untested=sorted(path.removeprefix(prefix) for path in untested),
    )


def _uncommitted(
    store: Store, work: Work, repository: git.Repository, committed: Blobs, changed: set[bytes]
) -> list[bytes]:
    """The other files in which the folder differed from its commit when the work began.

    The content of one with a filter is not compared, since that could start the filter on all of
    LFS. What lies in a submodule is not compared either.
    """
    prefix = repository.prefix
    submodules = {path for path, blob in committed.items() if blob.mode == SUBMODULE}
    files = {prefix + path: file for path, file in trees.files(store, work.old).items()}
    in_commit = {path for path in committed.keys() - submodules if path.startswith(prefix)}
    in_folder = {path for path in files if submodules.isdisjoint(trees.parents(path))}
    algorithm = "sha256" if len(work.head) == 64 else "sha1"

    def is_plainly_same(path: bytes) -> bool:
        digest = hashlib.new(algorithm, b"blob %d\0" % files[path].size, usedforsecurity=False)
        for chunk in trees.chunks(store, files[path]):
            digest.update(chunk)
        return digest.hexdigest().encode() == committed[path].id

    shared = (in_commit & in_folder) - changed
    with staging(store, repository.top, work.head) as stage:
        attributes = _attributes(store, work, prefix, shared, stage.present_attributes(shared))[0]
        unfiltered = shared - stage.filters_of(shared, attributes).keys()
        doubtful = {path: files[path] for path in unfiltered if not is_plainly_same(path)}
        blobs = stage.add(doubtful, attributes)
    edited = [path for path in doubtful if blobs[path].id != committed[path].id]
    return [*edited, *((in_commit ^ in_folder) - changed)]


def _sides(prefix: bytes, changes: list[Change]) -> tuple[Listing, Listing]:
    old = {prefix + change.path: change.old for change in changes if change.old}
    new = {prefix + change.path: change.new for change in changes if change.new}
    return old, new


def _repository_for(work: Work, branch: str) -> git.Repository:
    folder = work.folder
    ways = "Use apply, or apply --patch."
    if not work.head:
        raise Error(f"{folder} had no git commit when the run began.", ways)
    repository = git.repository(folder) if folder.is_dir() else None
    if not repository or not git.has_commit(folder, work.head):
        raise Error(
            f"{folder} no longer has the commit {work.head[:10]} that the run began on.", ways
        )
    ref = f"refs/heads/{branch}"
    unusable = branch.startswith("-") or branch == "HEAD" or "\0" in branch
    if unusable or git.run(folder, "check-ref-format", ref).returncode:
        raise Error(f"{branch!r} is not a valid name for a git branch.")
    if not git.run(folder, "rev-parse", "--verify", "--quiet", ref).returncode:
        raise Error(f"The git branch {branch} already exists.", "Choose another name.")
    return repository


def _refuse_submodules(top: Path, committed: Blobs, paths: set[bytes]) -> None:
    for path in sorted(paths):
        for folder in (*trees.parents(path), path):
            is_submodule = folder in committed and committed[folder].mode == SUBMODULE
            is_repository = os.path.lexists(b"%s/%s/.git" % (bytes(top), folder))
            if is_submodule or (is_repository and path not in committed):
                raise Error(
                    f"{shown(path)} belongs to {shown(folder)}, which is a repository of its own,"
                    " so no commit of this one can hold it.",
                    BY_HAND,
                )


def _attributes(
    store: Store, work: Work, prefix: bytes, paths: set[bytes], present: Listing
) -> tuple[Listing, Listing]:
    """The `.gitattributes` files before and after the work. Those that it never saw are as now."""
    before = dict(present)
    after = dict(present)
    absent = trees.put_bytes(store, b"")
    for path in attribute_files(paths):
        if path.startswith(prefix):
            old = trees.leaf(trees.lookup(store, work.old, path.removeprefix(prefix)))
            new = trees.leaf(trees.lookup(store, work.new, path.removeprefix(prefix)))
            if old or new:
                before[path] = old or absent
                after[path] = new or absent
    return before, after


def _refuse_lost_filters(
    stage: Stage, files: Listing, attributes: Listing, others: list[Listing]
) -> None:
    """A filter may be all that keeps a secret out of the history."""
    kept = stage.filters_of(files, attributes)
    for other in others:
        for path, name in stage.filters_of(files, other).items():
            if kept.get(path) != name:
                raise Error(
                    f"{shown(path)} would be committed without its git filter {name}, which the"
                    " work's .gitattributes does not give it.",
                    BY_HAND,
                )


def _merged(
    store: Store, stage: Stage, base: Blob | None, ours: Blob | None, theirs: Blob | None
) -> Blob | None:
    """`theirs`, where they conflict."""

    def entry(blob: Blob | None) -> Entry | None:
        if not blob:
            return None
        return trees.put_bytes(store, stage.git("cat-file", "blob", blob.id), git.KINDS[blob.mode])

    merged = merge_entry(store, entry(base), entry(ours), entry(theirs))
    if merged.conflict:
        return theirs
    if not merged.entry:
        return None
    content = trees.content(store, merged.entry)
    id = stage.git("hash-object", "-w", "--no-filters", "--stdin", stdin=content).strip()
    return Blob(git.MODES[merged.entry.kind], id)


def _commit(
    stage: Stage, work: Work, branch: str, message: str, edits: dict[bytes, Blob | None]
) -> str:
    known = git.run(work.folder, "var", "GIT_COMMITTER_IDENT").returncode == 0
    identity = () if known else git.AS_FOLKMOOT
    options = ("--no-gpg-sign", "-p", work.head, stage.tree(work.head, edits))
    commit = stage.git(*identity, "commit-tree", *options, stdin=message.encode()).decode().strip()
    stage.git("update-ref", f"refs/heads/{branch}", commit, "")  # It must not exist.
    return commit
