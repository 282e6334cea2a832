"""`task revert`: working out and testing a main line without some tasks."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ...storage.db.store import Store
from ...storage.errors import Error, StoreError
from ..board.main_line import syncing
from ..board.main_line.reverting import Reverter, RevertPlan
from ..board.main_line.testing import Trial
from ..board.records import Project
from ..verdicts.runners.runner import Runner
from .requests import PlanRevert


def plan(
    store: Store,
    home: Path,
    project: Project,
    request: PlanRevert,
    make_runner: Callable[[], Runner],
) -> RevertPlan:
    line = syncing.sync(store, home, replace(project, line=request.line))
    try:
        return Reverter(store, line, Trial(make_runner(), line.tree)).plan(request.tasks)
    except StoreError:
        raise
    except Error as error:  # If it was not the tests that failed to run, it comes again.
        return replace(Reverter(store, line, None).plan(request.tasks), unchecked=error.message)
