"""Choosing the tree that a task's work starts from, and the one that its checks run on."""

from ....storage.content import trees
from ....storage.db.store import Store
from ...settings import runner_profiles
from ...settings.run import RunSettings
from ..main_line.early_starts import EarlyStart, merge_early_work
from ..messages import Launch
from ..records import MainLine
from ..reviews.records import ReviewProtocol
from ..tasks.records import Task


def for_work(
    store: Store, settings: RunSettings, request: Launch, line: MainLine | None
) -> EarlyStart:
    """Return the tree that the task goes on from, or else the main line with the early work.

    A project with no directory has no main line to start from.
    """
    profile = runner_profiles.of(settings.tests)
    merged = merge_early_work(
        store, profile, line.tree if line else trees.EMPTY, request.early_work
    )
    if merged.conflicts or request.tree is None:
        return merged
    return merged._replace(tree=request.tree)


def checks_need_repository(task: Task, protocol: ReviewProtocol) -> bool:
    """Whether the checks run a command, or look for sources in files that the task lacks."""
    return bool(task.definition.verify or (task.code.tree is None and protocol.sources))


def put_on_line(task: Task, line: MainLine) -> None:
    """Give the main line to a task that has no files, as when its agent is in another process."""
    task.code.base = line.tree
    task.code.tree = line.tree
