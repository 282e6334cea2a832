"""Giving a main line that an earlier release stored, as one tree, a change for each task."""

from msgspec.structs import replace

from ....storage.db.database import Txn
from ....storage.db.store import Store
from ....storage.files.merge import merge_trees
from ...runs.records import RUNS
from ...settings import runner_profiles
from ...settings.run import RUN_SETTINGS, Tests
from ..records import MainLine
from ..tasks.entries import ENTRIES, Move
from ..tasks.records import TASKS, Task
from .accepting import change_of
from .clashes import rename_clashing_tests
from .records import AcceptedChange, with_changes


def split(store: Store, project: str, line: MainLine) -> MainLine:
    """Merge the tasks again, in order. What that does not explain becomes one more change."""
    with store.read() as txn:
        tasks = [t for _, t in TASKS.items(txn) if t.project == project and t.code.merged]
        tasks.sort(key=lambda task: _merged_at(txn, task))
        settings = {t.id: RUN_SETTINGS.get(txn, t.code.accepted_run or t.scope) for t in tasks}
        first_run = RUNS.get(txn, tasks[-line.tasks :][0].code.accepted_run) if tasks else None
    if first_run and line.tasks and not line.head:  # A person's own run began the line.
        line = replace(line, head=first_run.meta.head)
    undelivered: list[AcceptedChange] = []
    delivered: list[AcceptedChange] = []
    number = line.epoch
    tree = line.origin
    for position, task in enumerate(tasks):
        number += 1
        own = settings[task.id]
        profile = runner_profiles.of(own.tests if own else Tests(runner="pytest"))
        base = task.code.base or ""
        work = task.code.tree or ""
        merged = tree
        conflicts: list[bytes] = []
        if position >= len(tasks) - line.tasks:  # Any earlier one is in the line's origin.
            renamed = rename_clashing_tests(store, profile, base, tree, work, task.id)
            merged, conflicts = merge_trees(store, base, tree, renamed)
        if conflicts or merged == tree:
            change = change_of(store, profile, task, number=number, before=base, after=work)
            delivered.append(change.becomes("delivered"))
        else:
            change = change_of(store, profile, task, number=number, before=tree, after=merged)
            undelivered.append(replace(change, out_elsewhere=True))
            tree = merged
    if tree != line.tree:
        number += 1
        title = "Add work that was accepted earlier"
        rest = AcceptedChange(number=number, task="", title=title, before=tree, after=line.tree)
        undelivered.append(replace(rest, out_elsewhere=True))
    return with_changes(store, replace(line, epoch=number), undelivered, delivered)


def _merged_at(txn: Txn, task: Task) -> float:
    for entry in ENTRIES.backwards(txn, f"{task.id}|"):
        if isinstance(entry, Move) and entry.status == "done":
            return entry.time
    return task.meta.updated
