"""The rules for getting accepted work onto its project's main line. `merge.py` does the merging."""

from msgspec.structs import replace

from ...kernel.envelope import Failed
from ...kernel.instructions import Start
from ...settings.run import RUN_SETTINGS
from ..messages import Merge, MergeResult
from ..records import MainLine, Project
from ..slots import Slot
from ..tasks import lifecycle
from ..tasks.records import Task
from ..transaction import BoardTransaction


def start_merges(board: BoardTransaction) -> None:
    """Start merging accepted work: one task at a time for a project, after its dependencies."""
    for task in board.merging_tasks():
        project = board.project(task.project)
        if task.code.merging and not project.merging and not board.unmet_dependencies(task):
            _start_merge(board, project, task)


def _start_merge(board: BoardTransaction, project: Project, task: Task) -> None:
    base = task.code.base or ""
    project.merging = task.id
    project.line = project.line or MainLine(origin=base, tree=base, epoch=1)
    settings_key = task.code.accepted_run or task.scope
    settings = RUN_SETTINGS.get(board.txn, settings_key)
    request = Merge(
        task=task.id,
        settings=settings_key,
        parallel=settings.tests.parallel if settings else 1,
        line=project.line,
        base=base,
        tree=task.code.tree or "",
        tested=task.code.candidate == task.code.tree,
        verify=task.definition.verify,
    )
    board.emit(Start(Slot.MERGE.of(project.id), request))


def on_merge_ended(board: BoardTransaction, project: Project, result: MergeResult | Failed) -> None:
    task = board.task(project.merging)
    project.merging = ""
    if not task.code.merging or task.status != "review":
        return
    if isinstance(result, Failed):
        why = f"It could not be tested with the accepted changes: {result.error}"
        board.move(task, "escalated", why)
    elif project.line != result.onto or task.code.tree != result.work:
        return  # One of them has changed meanwhile, so `start_merges` tries again.
    elif result.problem:
        board.announce("line.refused", task, result.problem)
        task.code.forget_trees()
        task.code.unmerged_patch = result.patch
        task.progress.stage = task.first_stage
        lifecycle.fail(board, task, f"It was accepted, but {result.problem}")
    else:
        line = result.onto
        project.line = replace(
            line, tree=result.tree, tasks=line.tasks + 1, run=task.code.accepted_run
        )
        task.code.merged = True
        board.announce("line.merged", task)
        board.move(task, "done", "It is merged into the accepted changes.")
