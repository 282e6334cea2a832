"""Adding a task's work to a main line, as a change."""

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.store import Store
from ...runs.records import RUNS
from ...settings.runner_profiles import RunnerProfile
from ...verdicts.sides import Sides
from ..records import MainLine
from ..tasks.records import Task
from .commit_messages import describe
from .records import AcceptedChange, open_changes, with_changes


def change_of(
    store: Store, profile: RunnerProfile, task: Task, *, number: int, before: str, after: str
) -> AcceptedChange:
    """Return the task's work as a change from `before` to `after`."""
    with store.read() as txn:
        run = RUNS.get(txn, task.code.accepted_run)
    change = AcceptedChange(
        number=number,
        task=task.id,
        title=task.definition.title,
        before=before,
        after=after,
        run=task.code.accepted_run,
        message=store.put(describe(store, task, run).encode()),
        out_elsewhere=bool(run and not run.settings.project),
    )
    sides = Sides(profile, trees.files(store, after))
    return replace(change, tests=sorted(filter(sides.belongs_to_tests, change.paths(store))))


def added(store: Store, line: MainLine, change: AcceptedChange, tree: str) -> MainLine:
    """Return `line` with one more change, which makes `tree` of it."""
    still_open: list[AcceptedChange] = []
    closed: list[AcceptedChange] = []
    for earlier in open_changes(store, line):
        if earlier.state == "withdrawn" and earlier.task == change.task:
            closed.append(earlier)  # It could be taken for the task's new work.
        elif earlier.state == "applied" and not line.head:
            closed.append(earlier.becomes("delivered"))  # No commit will ever say so.
        else:
            still_open.append(earlier)
    line = replace(line, tree=tree, epoch=change.number, tasks=line.tasks + 1, run=change.run)
    return with_changes(store, line, [*still_open, change], closed)
