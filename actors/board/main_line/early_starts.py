"""Starting a task from work that is not accepted yet."""

from typing import NamedTuple

from ....storage.db.store import Store
from ...settings.runner_profiles import RunnerProfile
from . import moving
from .clashes import rename_clashing_tests
from .records import AcceptedChange


class EarlyStart(NamedTuple):
    tree: str
    conflicts: str  # The first paths at which the work does not merge, if any.


def merge_early_work(
    store: Store, profile: RunnerProfile, tree: str, early_work: list[tuple[str, str, str]]
) -> EarlyStart:
    """Merge into `tree` the unaccepted work of each task that another starts early from."""
    for task_id, base, work in early_work:
        work = rename_clashing_tests(store, profile, base, tree, work, task_id)
        change = AcceptedChange(number=0, task=task_id, title="", before=base, after=work)
        moved = moving.onto(store, change, tree)
        tree = moved.tree
        if moved.conflicts:
            return EarlyStart(tree, moved.first_conflicts)
    return EarlyStart(tree, "")
