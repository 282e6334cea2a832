"""The review gate. It takes a task through the steps that its risk needs, one at a time."""

from ....storage.content import trees
from ....storage.text import clip, headline
from ...agents.prompts import prompt
from ...kernel.instructions import Cancel, Start
from ..messages import Check
from ..records import ADDRESS, RUNNER
from ..slots import Slot
from ..tasks import checkpoints, lifecycle
from ..tasks.entries import Comment, CommentKind, Observation, Review
from ..tasks.records import Task
from ..transaction import BoardTransaction
from . import deadlocks, internal_tasks, risks
from .records import MIN_CONFIDENCE, REVIEW_STEPS, InternalResult, Step

# The steps whose result goes into the thread as a comment, and the kind of that.
COMMENT_KINDS: dict[Step, CommentKind] = {
    "approach": "approach",
    "for": "debate_argument",
    "against": "debate_argument",
    "counter": "debate_rebuttal",
    "judgment": "debate_judgment",
    "reconsider": "rebuttal_response",
}


def advance(board: BoardTransaction, task: Task) -> None:
    """Take the result of a step that has ended, and begin the next one or finish the task."""
    if task.is_internal:
        if internal_tasks.has_ended(task):
            internal_tasks.dismiss(board, task)
            board.mark_changed(board.subject_of(task))
        return
    gate = task.gate
    if gate.restart_step and gate.step != "meeting":
        _stop_step(board, task)
    gate.restart_step = False
    _collect_result(board, task)
    forget_if_moved_on(task)
    step = _step_due(task)
    if step != gate.step:
        _stop_step(board, task)
        if step:
            _begin_step(board, task, step)
    if step:
        return
    if task.status == "waiting_human" and task.gate.blocks_task and not task.work.checkpoint:
        board.move(task, "pending", "It has changed while its plan waited for approval.")
    elif task.status == "review" and gate.handed_in:
        by = gate.accepted_by or ADDRESS
        lifecycle.finish(board, task, "It has passed its checks and reviews.", by)


def forget_if_moved_on(task: Task) -> None:
    """Drop the deadlock and the handed-in work of a task whose status has left them behind."""
    gate = task.gate
    in_meeting = gate.deadlock and task.status == "waiting_human"
    if task.status == "paused" or in_meeting:
        return
    gate.deadlock = ""
    gate.needs_owner = False
    if gate.handed_in and task.status != "review":
        gate.handed_in = False
        gate.doubts = []


def _step_due(task: Task) -> Step | None:
    """Return the step that should be under way. There is none while the task is paused."""
    step = risks.next_step(task)
    if task.status == "waiting_human":
        # An approval is asked for again if the task was paused meanwhile.
        at_gate = step == "meeting" or (step == "approval" and task.gate.blocks_task)
    elif task.gate.handed_in:
        at_gate = task.status == "review"
    else:
        at_gate = task.gate.blocks_task and (task.wait.blocked_by_board or task.status == "pending")
    return step if at_gate else None


def _begin_step(board: BoardTransaction, task: Task, step: Step) -> None:
    gate = task.gate
    title = task.definition.title
    gate.step = step
    board.announce("task.awaits", task, f"{title}: {step}", step=step)
    if step == "checks":
        board.emit(Start(Slot.CHECK.of(task.id), Check(task.id, task.meta.version)))
    elif step == "person":
        text = f"{title}. {' '.join(gate.doubts) or task.reason}"
        board.announce("task.ready", task, text)
        board.notify("review", text, task.id)
    elif step == "approval":
        _ask_for_approval(board, task)
    elif step == "meeting":
        deadlocks.convene(board, task)
    else:
        _ask_an_agent(board, task, step)


def _ask_for_approval(board: BoardTransaction, task: Task) -> None:
    if task.goal_state:
        reasons = task.goal_state.approval_reasons
    else:
        reasons = [f"Its risk is {task.definition.risk}."]
    why = " ".join([*reasons, *task.gate.doubts])
    question = f"May this plan go ahead? {why}\n{task.gate.approach}"
    checkpoints.ask_person(board, task, "approval", question, ADDRESS)


def _ask_an_agent(board: BoardTransaction, task: Task, step: Step) -> None:
    """File the internal task for a step, with the subject's outputs among its files."""
    values = {"objection": task.gate.objection if step == "approach" else "", "id": task.id}
    text = prompt(f"duty-{step.replace('_', '-')}", values)
    internal = internal_tasks.file(board, task, step, text, _preferred_agent(board, task, step))
    task.gate.waits_on = internal.id
    if internal.code.tree is not None:
        files = {f"outputs/{output.name}".encode(): output.file for output in board.outputs(task)}
        internal.code.tree = trees.update(board.store, internal.code.tree, files)


def _preferred_agent(board: BoardTransaction, task: Task, step: Step) -> str:
    if step == "reconsider":
        return task.gate.objector
    if step != "approach":
        return ""
    # The plan is written by whoever is likely to do the work.
    workers = board.builtin_workers
    if task.meant_for in workers:
        return task.meant_for
    return next((name for name, card in workers.items() if task.needed_type in card.handles), "")


def _stop_step(board: BoardTransaction, task: Task) -> None:
    gate = task.gate
    if gate.step == "checks":
        board.emit(Cancel(Slot.CHECK.of(task.id)))
    elif gate.step == "meeting":
        deadlocks.adjourn(board, task)
    elif gate.step == "approval":
        checkpoints.withdraw(board, task)
    elif gate.waits_on:
        internal_tasks.dismiss(board, board.task(gate.waits_on))
    gate.step = None
    gate.waits_on = ""


def on_checked(board: BoardTransaction, task: Task, problems: list[str]) -> None:
    if task.gate.step != "checks":
        return
    task.gate.step = None
    board.announce("task.checked", task, outcome="failed" if problems else "passed")
    if problems:
        text = clip("\n".join(problems), 6000)
        board.add_entry(
            task, Observation(text=f"It failed its checks.\n{text}", severity="warning")
        )
        lifecycle.reject(board, task, f"It failed its checks. {text}")
    else:
        task.gate.passed.append("checks")
        board.mark_changed(task)


def on_check_failed(board: BoardTransaction, task: Task, error: str) -> None:
    board.move_by_steps(task, "escalated", f"It could not be checked: {error}")


def _collect_result(board: BoardTransaction, task: Task) -> None:
    """If the current step's internal task has ended, apply its result to the subject."""
    step = task.gate.step
    if step not in internal_tasks.TYPE_OF_KIND or step != _step_due(task):
        return
    internal = board.task(task.gate.waits_on)
    if not internal_tasks.has_ended(internal):
        return
    _stop_step(board, task)
    board.mark_changed(task)
    result = internal.progress.internal_result
    if not result:
        _leave_to_a_person(board, task, step, internal.reason)
    elif step in REVIEW_STEPS:
        _take_review(board, task, step, result, internal.holder)
    else:
        _take_statement(board, task, step, result.text, internal.holder)


def _leave_to_a_person(board: BoardTransaction, task: Task, step: Step, why: str) -> None:
    """Skip a step that nobody could take. That is never a pass: its doubt calls in a person."""
    doubt = f"The step {step} did not take place: {headline(why, 300)}"
    board.add_entry(task, Observation(text=doubt, severity="warning"), ADDRESS)
    task.gate.doubts.append(doubt)
    if step in risks.PLAN:
        task.gate.passed += risks.PLAN
    elif step in risks.DEBATE:
        task.gate.passed += risks.DEBATE
    else:
        task.gate.passed.append(step)


def _take_statement(board: BoardTransaction, task: Task, step: Step, text: str, by: str) -> None:
    """Record the plan for the work, or an argument in the debate on it."""
    gate = task.gate
    side = f"{step.capitalize()}: " if step in ("for", "against") else ""
    board.add_entry(task, Comment(text=side + text, kind=COMMENT_KINDS[step]), by)
    gate.passed.append(step)
    if step == "approach":
        gate.approach = text
        if by not in task.history.authors:
            task.history.authors.append(by)
    elif by not in gate.debaters:
        gate.debaters.append(by)


def _take_review(
    board: BoardTransaction, task: Task, step: Step, result: InternalResult, by: str
) -> None:
    comment_kind = COMMENT_KINDS.get(step)
    task.history.review_count += 1
    review = Review(
        text="" if comment_kind else result.text,
        outcome=result.outcome,
        confidence=result.confidence,
        round=task.history.review_count,
        step=step,
    )
    board.add_entry(task, review, by)
    if comment_kind:
        board.add_entry(task, Comment(text=result.text, kind=comment_kind), by)
    board.announce("task.reviewed", task, verdict=result.outcome)
    if result.outcome != "approved":
        _take_objection(board, task, step, result, by)
        return
    gate = task.gate
    gate.passed.append(step)
    gate.clear_objections()
    if result.confidence < MIN_CONFIDENCE:
        gate.doubts.append(f"{by} approved it with a confidence of only {result.confidence:g}.")


def _take_objection(
    board: BoardTransaction, task: Task, step: Step, result: InternalResult, by: str
) -> None:
    """Send the plan or the work back to its author, or call a meeting if that is no use."""
    gate = task.gate
    gate.adverse_reviews += 1
    gate.objector = by
    gate.objection = f"{by} says {result.outcome.replace('_', ' ')}: {result.text}"
    if step != "reconsider":
        gate.objected_at = step
    if gate.meeting_accepted:
        _declare_deadlock(board, task, f"{by} objects to work that a meeting accepted.")
    elif gate.adverse_reviews >= board.limits.verdicts:
        why = f"{by} and the author still disagree after {gate.adverse_reviews} reviews."
        _declare_deadlock(board, task, why)
    elif not gate.handed_in:
        gate.passed = []  # The plan is written again.
    elif result.outcome == "rejected" or task.holder == RUNNER:
        lifecycle.reject(board, task, gate.objection)
    else:
        task.work.news = gate.objection
        lifecycle.send_back(board, task, gate.objection, by)


def _declare_deadlock(board: BoardTransaction, task: Task, why: str) -> None:
    task.gate.deadlock = why
    board.move_by_steps(task, "waiting_human", why)
