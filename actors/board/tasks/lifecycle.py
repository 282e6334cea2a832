"""How an attempt ends: its work is handed in, sent back, rejected or accepted, or it fails."""

from collections.abc import Sequence

from ....storage.errors import Conflict, Error
from ...agents.control_tools.board_tools import Proof
from ..records import RUNNER
from ..reviews import risks
from ..reviews.records import MIN_CONFIDENCE, InternalResult
from ..transaction import BoardTransaction
from . import attempts, pipelines
from .records import Task


def hand_in(
    board: BoardTransaction,
    task: Task,
    summary: str,
    confidence: float = 1,
    evidence: Sequence[Proof] = (),
) -> None:
    """Take a worker's finished work on to the task's next stage, or else to the review gate."""
    if task.is_internal:
        finish_internal(board, task, InternalResult(summary))
        return
    attempts.close(board, task, "handed in", succeeded=True)
    task.work.news = ""
    if task.pipeline and task.progress.stage != task.first_stage:
        confidence = min(confidence, task.gate.confidence)
    task.gate.confidence = confidence
    if evidence:
        task.gate.evidence = list(evidence)
    if pipelines.enter_next_stage(board, task, summary):
        return
    if not (task.progress.outputs or task.needs_merge or task.ends_in_review):
        board.announce("health.found", task, "It has no output.", finding="missing_output")
    _submit_for_review(board, task, summary)


def rebut(board: BoardTransaction, task: Task, text: str) -> None:
    """Have the reviewer who objected think again, after the checks have run once more."""
    attempts.require_holder(board, task)
    if not task.gate.rebuttable or task.pipeline:
        raise Conflict(f"Task {task.id} has no review to rebut.")
    attempts.close(board, task, "rebutted")
    _submit_for_review(board, task, text, rebutting=True)


def _submit_for_review(
    board: BoardTransaction, task: Task, summary: str, *, rebutting: bool = False
) -> None:
    gate = task.gate
    task.progress.percent = 100
    risks.submit(gate, rebutting=rebutting)
    if gate.confidence < MIN_CONFIDENCE:
        gate.doubts.append(f"Its author's confidence is only {gate.confidence:g}.")
    board.move_by_steps(task, "review", summary, task.holder)


def send_back(board: BoardTransaction, task: Task, why: str, by: str) -> None:
    """Return the task to the agent that had it, which goes on in the same context."""
    task.code.merging = False
    if task.code.run:
        board.move(task, "working", why, by)
        return
    _return_to_authors_stage(task)
    if task.pipeline:
        task.routing.preferred_agent = task.pipeline.holders.get(task.progress.stage, "")
    else:
        task.routing.preferred_agent = task.holder
    holder_has_left = board.address_of(task.holder) != task.holder
    if task.pipeline or task.holder == RUNNER or holder_has_left:
        board.move(task, "pending", why, by)
    else:
        board.move(task, "working", why, by)
        attempts.begin(board, task, task.holder, f"{by} sent it back.")


def reject(board: BoardTransaction, task: Task, why: str) -> None:
    """Fail work that was handed in, which costs its author a retry."""
    _return_to_authors_stage(task)
    fail(board, task, why)


def _return_to_authors_stage(task: Task) -> None:
    if task.pipeline and task.gate.handed_in:
        task.progress.stage = pipelines.last_authoring_stage(task)
        task.holder = task.pipeline.holders.get(task.progress.stage, task.holder)


def fail(board: BoardTransaction, task: Task, why: str, *, lapsed: bool = False) -> None:
    """Retry the task, or escalate it if no retry is left.

    A retry goes to the same agent, unless that has gone silent and so `lapsed`.
    """
    attempts.close(board, task, "lapsed" if lapsed else "failed", succeeded=False)
    task.history.failures += 1
    task.work.news = f"The last attempt failed: {why}"
    task.routing.preferred_agent = "" if lapsed or task.holder == RUNNER else task.holder
    if not lapsed:
        board.move_by_steps(task, "failed", why)
    elif task.holder not in task.routing.barred:
        task.routing.barred.append(task.holder)
    if task.history.failures > task.definition.retries:
        board.move_by_steps(task, "escalated", f"{why} It has no retry left.")
        task.wait.stranded = True
    else:
        board.move_by_steps(task, "pending", why)


def finish(board: BoardTransaction, task: Task, reason: str, by: str) -> None:
    """Make accepted work done or, if it has files for the main line, have it merged first."""
    attempts.close(board, task, "done")
    task.code.merging = task.needs_merge
    task.progress.percent = 100
    task.gate.handed_in = False
    task.gate.clear_objections()
    if task.code.merging:
        board.move_by_steps(task, "review", "It is accepted, and is being merged.", by)
        board.mark_changed(task)
    else:
        board.move_by_steps(task, "done", reason, by)


def finish_internal(board: BoardTransaction, task: Task, result: InternalResult) -> None:
    """Make an internal task done, with a result that the gate passes on to its subject."""
    if not result.text.strip() and not task.ends_in_review:
        raise Error("Give what you have to say as `reason`.")
    attempts.close(board, task, "done", succeeded=True)
    task.progress.internal_result = result
    board.move_by_steps(task, "working", by=task.holder)
    board.move(task, "done")
