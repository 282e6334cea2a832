"""Work as a patch, or as a commit on a new branch. Git makes every blob."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..content import trees
from ..content.trees import Change, Entry, Listing
from ..db.store import Store
from ..errors import Error
from ..files import git
from ..files.checkout import checkout
from ..files.merge import merge_entry
from ..files.partial import NotCheckedOut
from ..text import path_text
from . import reconciling
from .delivery import require_folder
from .staging import Blob, Blobs, Stage, attribute_files, staging

BY_HAND = "Use `folkmoot apply` without --git-branch, and commit it yourself."


class Work(NamedTuple):
    """A change to export, and the folder that it was made for."""

    folder: Path
    head: str  # The commit that the folder was on.
    old: str  # A tree, as is `new`.
    new: str
    from_url: bool = False  # Then `folder` is Folkmoot's own clone.
    in_repository: bool = False  # At the start. With no `head`, nothing was committed yet.


class Committed(NamedTuple):
    commit: str  # Empty for a dry run.
    changed: list[bytes]  # Git may see no change in a file, as when only its line endings differ.
    overlaps: list[bytes]  # Changed files that differed from the commit when the work began.
    untested: list[bytes]  # Files in which the commit differs from the work's own tree.


def file_changes(store: Store, work: Work) -> list[Change]:
    """Return the work's changes to files and links. Git has no folders of their own."""
    return [
        Change(change.path, trees.leaf(change.old), trees.leaf(change.new))
        for change in trees.diff(store, work.old, work.new)
        if trees.is_file_change(change)
    ]


def patch(store: Store, work: Work) -> bytes:
    """Return a patch that `git apply` takes, in the folder or above it in its repository."""
    if work.from_url and not _has_starting_commit(work):
        return _patch_without_clone(store, work)
    if work.head:
        return _patch_in(store, work, _repository_of(work))
    if work.folder.is_dir() and (repository := git.repository(work.folder)):
        return _patch_in(store, work._replace(head=git.head(work.folder)), repository)
    if work.in_repository:  # Only that repository has the filters, and knows the folder's path.
        require_folder(work.folder)
        raise Error(
            f"{work.folder} is no longer in a git repository.",
            "Put the repository back, or use plain `folkmoot apply`.",
        )
    return git.patch(store, file_changes(store, work), binary=True)


def _patch_in(store: Store, work: Work, repository: git.Repository) -> bytes:
    old, new = _sides(repository.prefix, file_changes(store, work))
    with staging(store, repository.top, work.head) as stage:
        attributes = stage.present_attributes(old.keys() | new.keys())  # As `git apply` finds them.
        before = stage.add(old, attributes)
        after = _with_modes(stage.add(new, attributes), old, new)
        if work.from_url:  # An LFS pointer would lead to content that only Folkmoot's clone has.
            for path, name in stage.filters_of(new, attributes).items():
                if name == "lfs":
                    after[path] = stage.add_unfiltered(new[path])
        return stage.patch(before, after)


def _patch_without_clone(store: Store, work: Work) -> bytes:
    """Make the patch where the clone is gone, as after restoring a backup.

    All that a patch needs of a clone is its `.gitattributes` files.
    """
    paths = attribute_files([change.path for change in file_changes(store, work)])
    attributes = {path: trees.leaf(trees.lookup(store, work.old, path)) for path in paths}
    present = {path: file for path, file in attributes.items() if file}
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        checkout(store, trees.update(store, trees.EMPTY, present), top)
        git.output(top, "init", "--quiet", "--template=")
        return _patch_in(store, work._replace(head=""), git.Repository(top, b""))


def with_uncommitted_work(store: Store, work: Work, without: str) -> Work:
    """Return `work`, extended to the earlier work that it builds on and that its commit lacks.

    `without` is the tree `work.old` as it would be with none of the earlier work.
    """
    earlier = file_changes(store, work._replace(old=without, new=work.old))
    if not (earlier and work.head):
        return work
    repository = _repository_of(work)
    lacking: dict[bytes, Entry | None] = {}
    with staging(store, repository.top, work.head) as stage:
        committed = stage.committed()
        for change in earlier:
            blob = committed.get(repository.prefix + change.path)
            if blob and blob.mode == git.SUBMODULE:
                continue
            if not reconciling.is_made_in(store, change, _entry_of(store, stage, blob)):
                lacking[change.path] = change.old
    return work._replace(old=trees.update(store, work.old, lacking))


def new_branch(
    store: Store, work: Work, name: str | None, message: str, *, dry_run: bool = False
) -> Committed:
    """Commit the work on a new branch `name`, or on none, on top of the commit that it began on.

    Where the person had uncommitted work in a file, only the work's own lines are committed.
    """
    if not work.head:
        raise Error(
            f"{work.folder} had no git commit when the run began.",
            "Use `folkmoot apply`, or a patch.",
        )
    repository = _repository_of(work)
    if name is not None:
        require_free_name(work.folder, name)
    prefix = repository.prefix
    not_checked_out = NotCheckedOut(repository.top)
    with staging(store, repository.top, work.head, keep_objects=not dry_run) as stage:
        committed = stage.committed()
        before, after, edits = _staged(store, stage, work, repository, committed)
        paths = set(edits)
        overlaps = [path for path in paths if committed.get(path) != before.get(path)]
        for path in overlaps:
            edits[path] = _merge_blobs(
                store, stage, before.get(path), committed.get(path), edits[path]
            )
        untested = [path for path in overlaps if edits[path] != after.get(path)]
        uncommitted = _uncommitted(store, work, repository, committed, paths)
        untested += [path for path in uncommitted if path not in not_checked_out]
        commit = "" if dry_run else _commit(stage, work, message, edits)
    if commit and name:
        create_branch(store, work, name, commit)

    def in_folder(paths: Iterable[bytes]) -> list[bytes]:
        return sorted(path.removeprefix(prefix) for path in paths)

    return Committed(
        commit,
        changed=in_folder(path for path in paths if edits[path] != committed.get(path)),
        overlaps=in_folder(overlaps),
        untested=in_folder(untested),
    )


def committed_tree(
    store: Store, folder: Path, head: str, tree: str, known: Sequence[Change]
) -> str:
    """Return `tree`, which is the folder's, without all that is not committed.

    A file that git filters is compared only if it is among the `known` changes, whose sides are
    what it may be in the commit.
    """
    work = Work(folder, head, tree, tree)
    repository = _repository_of(work)
    prefix = repository.prefix
    not_checked_out = NotCheckedOut(repository.top)
    files: dict[bytes, Entry | None] = {}
    with staging(store, repository.top, head) as stage:
        committed = stage.committed()
        for path in _uncommitted(store, work, repository, committed, set()):
            if path not in not_checked_out:
                files[path] = _entry_of(store, stage, committed.get(path))
        versions = [_sides(prefix, [change]) for change in known]
        paths = {path for old, new in versions for path in (*old, *new)} & committed.keys()
        attributes = stage.present_attributes(paths)
        for path in stage.filters_of(paths, attributes):
            candidates = [trees.leaf(trees.lookup(store, tree, path.removeprefix(prefix)))]
            candidates += [side.get(path) for sides in versions for side in sides]
            matching = (
                file
                for file in filter(None, candidates)
                if stage.add({path: file}, attributes)[path].id == committed[path].id
            )
            files[path] = next(matching, None) or _entry_of(store, stage, committed[path])
    return trees.update(store, tree, {path.removeprefix(prefix): f for path, f in files.items()})


def commit_on_head(store: Store, work: Work, message: str, *, dry_run: bool = False) -> str:
    """Commit work whose `old` is the files of its `head`, on no branch. Return the commit.

    That is `head` itself in a dry run, and if git sees no change.
    """
    repository = _repository_of(work)
    with staging(store, repository.top, work.head, keep_objects=not dry_run) as stage:
        committed = stage.committed()
        edits = _staged(store, stage, work, repository, committed).edits
        if dry_run or all(committed.get(path) == blob for path, blob in edits.items()):
            return work.head
        return _commit(stage, work, message, edits)


def create_branch(store: Store, work: Work, name: str, commit: str) -> None:
    """Make a branch, which must not exist."""
    with staging(store, _repository_of(work).top, commit, keep_objects=True) as stage:
        stage.git("update-ref", f"refs/heads/{name}", commit, "")


class _Staged(NamedTuple):
    before: Blobs
    after: Blobs
    edits: dict[bytes, Blob | None]  # For each changed path.


def _staged(
    store: Store, stage: Stage, work: Work, repository: git.Repository, committed: Blobs
) -> _Staged:
    """Have git make the blobs of the work's files, unless no commit may hold one of them."""
    old, new = _sides(repository.prefix, file_changes(store, work))
    paths = old.keys() | new.keys()
    _refuse_submodules(repository.top, committed, paths)
    # A file that the work adds there would replace one that it never saw.
    NotCheckedOut(repository.top).refuse(new.keys() - old.keys())
    present = stage.present_attributes(paths)
    at_start, at_end = _attributes(store, work, repository.prefix, paths, present)
    _refuse_lost_filters(stage, new, at_end, [at_start, present])
    before = stage.add(old, at_start)
    after = _with_modes(stage.add(new, at_end), old, new)
    return _Staged(before, after, dict.fromkeys(old) | after)


def _with_modes(blobs: Blobs, old: Listing, new: Listing) -> Blobs:
    """Return `blobs` with each executable bit that the work has set or cleared.

    Under `core.fileMode=false` git takes no mode from a file, as a person's may mean nothing.
    What the work did to one is meant, and was tested.
    """
    result = dict(blobs)
    for path, blob in blobs.items():
        kind = new[path].kind
        is_set_by_work = path not in old or old[path].kind != kind
        if is_set_by_work and blob.mode != git.MODES["link"]:
            result[path] = Blob(git.MODES[kind], blob.id)
    return result


def _uncommitted(
    store: Store, work: Work, repository: git.Repository, committed: Blobs, changed: set[bytes]
) -> list[bytes]:
    """The other files in which the folder differed from its commit when the work began.

    The content of one with a filter is not compared, since that could start the filter on all of
    LFS. What lies in a submodule is not compared either.
    """
    prefix = repository.prefix
    submodules = {path for path, blob in committed.items() if blob.mode == git.SUBMODULE}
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
        attributes, _ = _attributes(store, work, prefix, shared, stage.present_attributes(shared))
        unfiltered = shared - stage.filters_of(shared, attributes).keys()
        doubtful = {path: files[path] for path in unfiltered if not is_plainly_same(path)}
        blobs = stage.add(doubtful, attributes)
    edited = [path for path in doubtful if blobs[path].id != committed[path].id]
    return [*edited, *((in_commit ^ in_folder) - changed)]


def _sides(prefix: bytes, changes: list[Change]) -> tuple[Listing, Listing]:
    """Return the changed files before and after, by their paths from the repository's top."""
    old = {prefix + change.path: change.old for change in changes if change.old}
    new = {prefix + change.path: change.new for change in changes if change.new}
    return old, new


def _has_starting_commit(work: Work) -> bool:
    return work.folder.is_dir() and git.has_commit(work.folder, work.head)


def _repository_of(work: Work) -> git.Repository:
    """Return the repository that the work began in.

    No other will do: it has the filters, and says where in it the folder lies.
    """
    require_folder(work.folder)
    repository = git.repository(work.folder)
    if not repository or not _has_starting_commit(work):
        raise Error(
            f"{work.folder} no longer has the commit {work.head[:10]} that the run began on.",
            "Fetch that commit, or use plain `folkmoot apply`.",
        )
    return repository


def require_free_name(folder: Path, branch: str) -> None:
    ref = f"refs/heads/{branch}"
    unusable = branch.startswith("-") or branch == "HEAD" or "\0" in branch
    if unusable or git.run(folder, "check-ref-format", ref).returncode:
        raise Error(f"{branch!r} is not a valid name for a git branch.")
    if not git.run(folder, "rev-parse", "--verify", "--quiet", ref).returncode:
        raise Error(f"The git branch {branch} already exists.", "Choose another name.")


def _refuse_submodules(top: Path, committed: Blobs, paths: set[bytes]) -> None:
    for path in sorted(paths):
        for folder in (*trees.parents(path), path):
            is_submodule = folder in committed and committed[folder].mode == git.SUBMODULE
            is_repository = os.path.lexists(b"%s/%s/.git" % (bytes(top), folder))
            if is_submodule or (is_repository and path not in committed):
                raise Error(
                    f"{path_text(path)} belongs to {path_text(folder)}, which is a repository of "
                    "its own, so no commit of this one can hold it.",
                    BY_HAND,
                )


def _attributes(
    store: Store, work: Work, prefix: bytes, paths: set[bytes], present: Listing
) -> tuple[Listing, Listing]:
    """The `.gitattributes` files before and after the work. Those that it never saw are as now."""
    before = dict(present)
    after = dict(present)
    empty_file = trees.put_bytes(store, b"")
    for path in attribute_files(paths):
        if path.startswith(prefix):
            old = trees.leaf(trees.lookup(store, work.old, path.removeprefix(prefix)))
            new = trees.leaf(trees.lookup(store, work.new, path.removeprefix(prefix)))
            if old or new:
                before[path] = old or empty_file
                after[path] = new or empty_file
    return before, after


def _refuse_lost_filters(
    stage: Stage, files: Listing, attributes: Listing, others: list[Listing]
) -> None:
    """Raise if `attributes` take from a file the filter that one of `others` gives it.

    A filter may be all that keeps a secret out of the history.
    """
    kept = stage.filters_of(files, attributes)
    for other in others:
        for path, name in stage.filters_of(files, other).items():
            if kept.get(path) != name:
                raise Error(
                    f"{path_text(path)} would be committed without its git filter {name}, which the"
                    " work's .gitattributes does not give it.",
                    BY_HAND,
                )


def _entry_of(store: Store, stage: Stage, blob: Blob | None) -> Entry | None:
    if not blob:
        return None
    return trees.put_bytes(store, stage.git("cat-file", "blob", blob.id), git.KINDS[blob.mode])


def _merge_blobs(
    store: Store, stage: Stage, base: Blob | None, ours: Blob | None, theirs: Blob | None
) -> Blob | None:
    """Merge three versions of a file. Where they conflict, return `theirs`."""
    merged = merge_entry(store, *(_entry_of(store, stage, blob) for blob in (base, ours, theirs)))
    if merged.conflict:
        return theirs
    return stage.add_unfiltered(merged.entry) if merged.entry else None


def _commit(stage: Stage, work: Work, message: str, edits: dict[bytes, Blob | None]) -> str:
    has_identity = git.run(work.folder, "var", "GIT_COMMITTER_IDENT").returncode == 0
    identity = () if has_identity else git.AS_FOLKMOOT
    options = ("--no-gpg-sign", "-p", work.head, stage.tree(work.head, edits))
    return stage.git(*identity, "commit-tree", *options, stdin=message.encode()).decode().strip()
