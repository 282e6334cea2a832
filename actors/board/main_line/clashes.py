"""Keeping apart the test files of two testers who never met, and who chose one name."""

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.files.merge import merge_trees
from ...settings.runner_profiles import RunnerProfile


def rename_clashing_tests(
    store: Store, profile: RunnerProfile, base: str, ours: str, theirs: str, task_id: str
) -> str:
    """Return `theirs` with another name for each new test file that `ours` has added too."""
    _, conflicts = merge_trees(store, base, ours, theirs)
    clashing = [p for p in conflicts if profile.is_test(p) and not trees.lookup(store, base, p)]
    return _set_apart(store, theirs, clashing, task_id)


def rename_tests_as_merged(store: Store, base: str, work: str, merged: str, task_id: str) -> str:
    """Return `work` with the names that its new files were given on their way into `merged`."""
    added = (change.path for change in trees.diff(store, base, work) if not change.old)
    renamed = [path for path in added if trees.lookup(store, merged, _path_apart(path, task_id))]
    return _set_apart(store, work, renamed, task_id)


def _set_apart(store: Store, tree: str, paths: list[bytes], task_id: str) -> str:
    for path in paths:
        file = trees.lookup(store, tree, path)
        tree = trees.update(store, tree, {path: None, _path_apart(path, task_id): file})
    return tree


def _path_apart(path: bytes, task_id: str) -> bytes:
    mark = task_id.replace("-", "_").encode()
    folder, _, name = path.rpartition(b"/")
    prefix = b"test_" if name.endswith(b".py") else b""
    return trees.join(folder, prefix + mark + b"_" + name.removeprefix(prefix))
