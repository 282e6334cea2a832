"""The rule for a review. Its outcome moves the task if it was asked for, or is a person's."""

from msgspec.structs import replace

from ....storage.errors import Conflict, Denied, Error
from ..hearing import posting
from ..messages import AddReview, SetStatus
from ..tasks import attempts, lifecycle, moves, pipelines
from ..tasks.entries import Review, ReviewOutcome
from ..tasks.records import Task
from ..tasks.states import HELD, Status
from ..transaction import BoardTransaction
from .records import REVIEW_STEPS, InternalResult

STATUS_AFTER: dict[ReviewOutcome, Status] = {
    "approved": "done",
    "needs_revision": "working",
    "rejected": "failed",
}


def add_review(board: BoardTransaction, task: Task, request: AddReview) -> int:
    # The task in which a review may have been asked for: the gate's internal one, or this one.
    reviewing = board.task(task.gate.waits_on) if task.gate.step in REVIEW_STEPS else task
    was_asked = (
        reviewing.holder == board.actor and reviewing.status in HELD and reviewing.ends_in_review
    )
    if not was_asked:
        _require_may_volunteer(board, task)
    text = request.text.strip()
    if request.outcome != "approved" and not text:
        raise Error("Say what is wrong with it, as `text`.")
    review = Review(text=text, outcome=request.outcome, confidence=request.confidence, round=1)
    if not was_asked:
        return _take_volunteered(board, task, review, request.without_work)
    if reviewing.is_internal:
        return _answer_the_gate(board, task, reviewing, review)
    return _end_review_work(board, task, review)


def _require_may_volunteer(board: BoardTransaction, task: Task) -> None:
    reviewer = board.actor
    if not (board.may("decide") or board.may("claim")):
        raise Denied(f"{reviewer} may not review a task.")
    if task.status != "review":
        raise Conflict(
            f"Task {task.id} is {task.status}, so there is nothing for {reviewer} to review."
        )
    if reviewer in task.history.authors and not board.may("decide"):
        raise Denied(f"{reviewer} worked on task {task.id}, and so cannot review it.")


def _record(board: BoardTransaction, subject: Task, review: Review) -> None:
    subject.history.review_count += 1
    review.round = subject.history.review_count
    board.add_entry(subject, review)
    board.announce("task.reviewed", subject, verdict=review.outcome)


def _take_volunteered(
    board: BoardTransaction, task: Task, review: Review, without_work: bool
) -> int:
    """Keep a review that nobody asked for. Only that of a person who may decide moves the task."""
    _record(board, task, review)
    if board.may("decide"):
        status = STATUS_AFTER[review.outcome]
        move = SetStatus(task=task.id, status=status, reason=review.text, without_work=without_work)
        deed = moves.deed_of(task, status)
        moves.move(board, task, move)
        if review.text:
            posting.post_reason(board, task, review, deed, review.text)
    return review.number


def _answer_the_gate(board: BoardTransaction, task: Task, internal: Task, review: Review) -> int:
    """End the gate's internal task. `task` is that one or its subject, as the reviewer chose."""
    result = InternalResult(review.text, review.outcome, review.confidence)
    lifecycle.finish_internal(board, internal, result)
    if task.is_internal:
        return board.add_entry(task, review).number
    return task.meta.entry_count + 1  # The gate adds the review to the subject later in this turn.


def _end_review_work(board: BoardTransaction, task: Task, review: Review) -> int:
    """End a task of the type `review`, or a pipeline's review stage."""
    subject = board.subject_of(task)
    _record(board, subject, review)
    if subject is not task:
        review = board.add_entry(task, replace(review))
    board.move_by_steps(task, "working", by=board.actor)
    approved = review.outcome == "approved"
    if not approved and task.current_stage:
        attempts.close(board, task, review.outcome, succeeded=True)
        pipelines.roll_back(board, task, review.text)
    else:
        lifecycle.hand_in(board, task, f"{review.outcome}. {review.text}", review.confidence)
        if not approved and subject is task:
            task.gate.doubts.append(f"{board.actor} did not approve it.")
    return review.number
