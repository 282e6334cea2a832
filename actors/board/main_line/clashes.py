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
    mark = task_id.replace("-", "_").encode()
    for path in conflicts:
        if not profile.is_test(path) or trees.lookup(store, base, path):
            continue
        folder, _, name = path.rpartition(b"/")
        prefix = b"test_" if name.endswith(b".py") else b""
        new_path = trees.join(folder, prefix + mark + b"_" + name.removeprefix(prefix))
        file = trees.lookup(store, theirs, path)
        theirs = trees.update(store, theirs, {path: None, new_path: file})
    return theirs
