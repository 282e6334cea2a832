"""The board's rules for a main line: merging accepted work into it, and taking a new one.

`merging.py` does the merging, and `syncing.py` derives the line from the project's folder.
"""

from ....storage.errors import Conflict
from ...kernel.envelope import Failed
from ...kernel.instructions import Announce, Start
from ...settings.run import RUN_SETTINGS
from ..messages import Committed, Merge, MergeResult, PutLine
from ..records import MainLine, Project
from ..slots import Slot
from ..tasks import lifecycle
from ..tasks.records import Task
from ..transaction import BoardTransaction


def start_merges(board: BoardTransaction) -> None:
    """Start merging accepted work: one task at a time for a project, after its dependencies."""
    for task in board.merging_tasks():
        project = board.project(task.project)
        if not task.code.merging or project.merging or board.unmet_dependencies(task):
            continue
        if project.conflicts:
            task.reason = f"It is accepted, and is merged after {conflict_of(project)}."
        else:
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
        why = f"It could not be tested on the main line: {result.error}"
        board.move(task, "escalated", why)
        return
    is_current = project.line and project.line.epoch == result.onto.epoch
    if not (result.line and is_current) or task.code.tree != result.work:
        return  # One of them has changed meanwhile, so `start_merges` tries again.
    _take(board, project, result.line)
    if result.problem:
        board.announce("line.refused", task, result.problem)
        task.code.forget_trees()
        task.code.unmerged_patch = result.patch
        task.progress.stage = task.first_stage
        lifecycle.fail(board, task, f"It was accepted, but {result.problem}")
    elif not project.conflicts:
        task.code.merged = True
        board.announce("line.merged", task)
        board.move(task, "done", "It is merged into the main line.")


def conflict_of(project: Project) -> str:
    """Name what holds up the project's tasks."""
    names = ", ".join(project.conflicts[:10])
    return f"the conflict of {names} on the main line (see `folkmoot project show {project.id}`)"


def take_synced(
    board: BoardTransaction, project: Project, before: MainLine | None, line: MainLine | None
) -> None:
    """Take the result of a sync, unless the main line has moved on since that began."""
    if line and project.line == before:
        _take(board, project, line)


def put_line(board: BoardTransaction, request: PutLine) -> Committed:
    board.require("manage", "Changing a main line")
    project = board.project(request.project)
    if project.line != request.before:
        raise Conflict(f"The main line of {project.id} has changed meanwhile.", "Try again.")
    _take(board, project, request.line)
    for task in map(board.task, request.reverted):
        _cancel(board, task, "Its work is reverted.")
        board.announce("line.reverted", task)
    if request.redo:
        task = board.task(request.redo)
        _cancel(board, task, "Its work conflicts with the project's folder.")
        task.code.forget_trees()
        task.code.unmerged_patch = request.patch
        task.progress.stage = task.first_stage
        task.history.failures = 0
        board.move(task, "pending", "It is done again, on today's files.", board.actor)
    return Committed(project.id)


def _cancel(board: BoardTransaction, task: Task, reason: str) -> None:
    if task.status == "done":
        board.move(task, "cancelled", reason, board.actor)


def _take(board: BoardTransaction, project: Project, line: MainLine) -> None:
    """Make `line` the project's, and tell people and waiting tasks of its conflicts."""
    if line == project.line:
        return
    known = project.conflicts
    project.line = line
    board.emit(Announce("line.changed", project.id, {"project": project.id}))
    if new := [name for name in line.conflicts if name not in known]:
        text = f"In {project.id}, {', '.join(new[:10])} conflicts with the folder. Its tasks wait."
        project.conflict_since = board.now
        board.notify("conflict", text, project=project.id)
        board.emit(Announce("line.conflict", text, {"project": project.id}))
    if known != line.conflicts:
        for task in board.tasks_with_status(project.id, "blocked"):
            board.mark_changed(task)
