"""Giving a main line that an earlier release stored, as one tree, a change for each task."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from ....storage.db.database import Txn
from ....storage.db.store import Store
from ....storage.files.merge import merge_trees
from ...runs.records import RUNS
from ...settings import runner_profiles
from ...settings.run import RUN_SETTINGS, Tests
from ..records import ACCEPTED_TREES, MainLine
from ..tasks.entries import ENTRIES, Move
from ..tasks.records import TASKS, Task
from .accepting import change_of
from .clashes import rename_clashing_tests, rename_tests_as_merged
from .records import AcceptedChange, with_changes


class _MergedWork(NamedTuple):
    task: Task
    base: str
    tree: str
    time: float


def split(store: Store, project: str, line: MainLine) -> MainLine:
    """Merge the tasks again, in order. What that does not explain becomes one more change."""
    with store.read() as txn:
        of_project = [task for _, task in TASKS.items(txn) if task.project == project]
        runs = Counter(task.code.accepted_run for task in of_project)
        # A run that was followed up has several tasks, whose work only they can tell apart.
        known = [t for t in of_project if t.code.merged or runs[t.code.accepted_run] == 1]
        found = (_merged_work(txn, task) for task in known)
        works = sorted(filter(None, found), key=lambda work: work.time)
        tasks = [work.task for work in works]
        settings = {t.id: RUN_SETTINGS.get(txn, t.code.accepted_run or t.scope) for t in tasks}
        first_run = RUNS.get(txn, tasks[-line.tasks :][0].code.accepted_run) if tasks else None
    if first_run and line.tasks and not line.head:  # A person's own run began the line.
        line = replace(line, head=first_run.meta.head)
    undelivered: list[AcceptedChange] = []
    delivered: list[AcceptedChange] = []
    number = line.epoch
    tree = line.origin
    for position, (task, base, work, _) in enumerate(works):
        number += 1
        own = settings[task.id]
        profile = runner_profiles.of(own.tests if own else Tests(runner="pytest"))
        merged = tree
        conflicts: list[bytes] = []
        if position >= len(tasks) - line.tasks:  # Any earlier one is in the line's origin.
            renamed = rename_clashing_tests(store, profile, base, tree, work, task.id)
            merged, conflicts = merge_trees(store, base, tree, renamed)
        if conflicts or merged == tree:
            work = rename_tests_as_merged(store, base, work, line.tree, task.id)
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


def _merged_work(txn: Txn, task: Task) -> _MergedWork | None:
    """Return the work that a task has merged, if any."""
    moves = (entry for entry in ENTRIES.backwards(txn, f"{task.id}|") if isinstance(entry, Move))
    done = next((move for move in moves if move.status == "done"), None)
    if task.code.merged:
        time = done.time if done else task.meta.updated
        return _MergedWork(task, task.code.base or "", task.code.tree or "", time)
    # That release left a cancelled task's work on the main line. Only its run still has the trees.
    if not (done and task.status == "cancelled" and task.code.tree is None):
        return None
    run = RUNS.get(txn, task.code.accepted_run)
    tree = ACCEPTED_TREES.get(txn, task.code.accepted_run)
    if not (run and tree) or tree == run.test_inputs.start:
        return None
    return _MergedWork(task, run.test_inputs.start, tree, done.time)
