"""The review gate. It takes a task through the steps that its risk needs, one at a time."""

from ....storage.content import trees
from ....storage.text import clip, headline
from ...agents.prompts import prompt
from ...kernel.instructions import Cancel, Start
from ..messages import Check
from ..records import ADDRESS, RUNNER, Task
from ..tasks import checkpoints, lifecycle
from ..tasks.entries import Comment, Manner, Observation, Review
from ..transaction import BoardTransaction
from . import deadlocks, internal_tasks, risks
from .records import SURE, VERDICTS, Result, Step

MANNERS: dict[Step, Manner] = {
    "approach": "approach",
    "for": "debate_argument",
    "against": "debate_argument",
    "counter": "debate_rebuttal",
    "judgment": "debate_judgment",
    "reconsider": "rebuttal_response",
}


def advance(board: BoardTransaction, task: Task) -> None:
    gate = task.gate
    if task.internal_kind:
        if internal_tasks.ended(task):
            internal_tasks.dismiss(board, task)
            board.stir(board.task(task.definition.about))
        return
    if gate.restart_step and gate.step != "meeting":
        _stop(board, task)
    gate.restart_step = False
    if gate.step in internal_tasks.NEEDS and gate.step == _due(board, task):
        duty = board.task(gate.waits_on)
        if internal_tasks.ended(duty):
            _served(board, task, gate.step, duty)
    leave(task)
    if (step := _due(board, task)) != gate.step:
        _stop(board, task)
        gate.step = step
        if step:
            _begin(board, task, step)
    if task.status == "waiting_human" and task.blocked_by_gate and not (step or task.checkpoint):
        board.move(task, "pending", "It has changed while its plan waited for approval.")
    if gate.handed_in and task.status == "review" and not step:
        gate.handed_in = False
        by = gate.accepted_by or ADDRESS
        lifecycle.finish(board, task, "It has passed its checks and reviews.", by)


def leave(task: Task) -> None:
    """A task that has moved on has nothing before the gate."""
    gate = task.gate
    if task.status != "paused" and not _meets(task):
        gate.deadlock, gate.needs_owner = "", False
        if gate.handed_in and task.status != "review":
            gate.handed_in, gate.doubts = False, []


def _meets(task: Task) -> bool:
    return bool(task.gate.deadlock) and task.status == "waiting_human"


def _due(board: BoardTransaction, task: Task) -> Step | None:
    """Nothing while the task is elsewhere, as when it is paused."""
    gate, step = task.gate, risks.due(task)
    if task.status == "waiting_human":
        # An approval is asked for again if the task was paused meanwhile.
        return step if step == "meeting" or (step == "approval" and task.blocked_by_gate) else None
    waits = task.blocked_by_gate and (task.blocked_by_board or task.status == "pending")
    there = task.status == "review" if gate.handed_in else waits
    return step if there else None


def _begin(board: BoardTransaction, task: Task, step: Step) -> None:
    gate = task.gate
    board.announce("task.awaits", task, f"{task.definition.title}: {step}", step=step)
    if step == "checks":
        board.out.append(Start(f"check/{task.id}", Check(task.id, task.version)))
    elif step == "person":
        said = f"{task.definition.title}. {' '.join(gate.doubts) or task.reason}"
        board.announce("task.ready", task, said)
        board.notify("review", said, task.id)
    elif step == "approval":
        why = (
            task.goal_state.approval_reasons
            if task.goal_state
            else [f"Its risk is {task.definition.risk}."]
        )
        said = f"May this plan go ahead? {' '.join([*why, *gate.doubts])}\n{gate.approach}"
        checkpoints.put(board, task, "approval", said, ADDRESS)
    elif step == "meeting":
        deadlocks.convene(board, task)
    else:
        values = {"objection": gate.objection if step == "approach" else "", "id": task.id}
        text = prompt(f"duty-{step.replace('_', '-')}", values)
        duty = internal_tasks.order(board, task, step, text, _wanted(board, task, step))
        gate.waits_on = duty.id
        if duty.tree is not None:
            files = {f"outputs/{o.name}".encode(): o.file for o in board.outputs(task)}
            duty.tree = trees.update(board.store, duty.tree, files)


def _wanted(board: BoardTransaction, task: Task, step: Step) -> str:
    if step == "approach":  # Whoever is likely to do the work.
        able = (
            name for name, card in board.builtin_workers.items() if task.needed_type in card.handles
        )
        return task.meant_for if task.meant_for in board.builtin_workers else next(able, "")
    return task.gate.objector if step == "reconsider" else ""


def _stop(board: BoardTransaction, task: Task) -> None:
    gate = task.gate
    if gate.step == "checks":
        board.out.append(Cancel(f"check/{task.id}"))
    elif gate.step == "meeting":
        deadlocks.adjourn(board, task)
    elif gate.step == "approval":
        checkpoints.withdraw(board, task)
    elif gate.waits_on:
        internal_tasks.dismiss(board, board.task(gate.waits_on))
    gate.step, gate.waits_on = None, ""


def checked(board: BoardTransaction, task: Task, problems: list[str]) -> None:
    if task.gate.step != "checks":
        return
    task.gate.step = None
    board.announce("task.checked", task, outcome="failed" if problems else "passed")
    if problems:
        text = clip("\n".join(problems), 6000)
        board.note(task, Observation(text=f"It failed its checks.\n{text}", severity="warning"))
        lifecycle.reject(board, task, f"It failed its checks. {text}")
    else:
        task.gate.passed.append("checks")
        board.stir(task)


def _served(board: BoardTransaction, task: Task, step: Step, duty: Task) -> None:
    gate, result = task.gate, duty.internal_result
    _stop(board, task)
    board.stir(task)
    if not result:  # A step that nobody could take is never a pass: a person takes its place.
        doubt = f"The step {step} did not take place: {headline(duty.reason, 300)}"
        board.note(task, Observation(text=doubt, severity="warning"), ADDRESS)
        whole = next((steps for steps in (risks.PLAN, risks.DEBATE) if step in steps), (step,))
        gate.doubts, gate.passed = [*gate.doubts, doubt], [*gate.passed, *whole]
        return
    if step in VERDICTS:
        _judged(board, task, step, result, duty.holder)
        return
    side = f"{step.capitalize()}: " * (step in ("for", "against"))
    board.note(task, Comment(text=side + result.text, kind=MANNERS[step]), duty.holder)
    gate.passed.append(step)
    if step == "approach":
        gate.approach, task.authors = result.text, [*dict.fromkeys([*task.authors, duty.holder])]
    elif duty.holder not in gate.debaters:
        gate.debaters.append(duty.holder)


def _judged(board: BoardTransaction, task: Task, step: Step, result: Result, by: str) -> None:
    gate, text = task.gate, result.text
    task.review_count += 1
    said = "" if step in MANNERS else text
    review = Review(
        text=said, verdict=result.verdict, confidence=result.confidence, round=task.review_count
    )
    board.note(task, review, by).step = step
    if step in MANNERS:
        board.note(task, Comment(text=text, kind=MANNERS[step]), by)
    board.announce("task.reviewed", task, verdict=result.verdict)
    if result.verdict == "approved":
        gate.passed.append(step)
        gate.objection, gate.adverse_verdicts = "", 0
        if result.confidence < SURE:
            gate.doubts.append(f"{by} approved it with a confidence of only {result.confidence:g}.")
        return
    gate.adverse_verdicts, gate.objector = gate.adverse_verdicts + 1, by
    gate.objected_at = gate.objected_at if step == "reconsider" else step
    gate.objection = f"{by} says {result.verdict.replace('_', ' ')}: {text}"
    if gate.meeting_accepted or gate.adverse_verdicts >= board.limits.verdicts:
        gate.deadlock = (
            f"{by} objects to work that a meeting accepted."
            if gate.meeting_accepted
            else f"{by} and the author still disagree after {gate.adverse_verdicts} verdicts."
        )
        board.bring(task, "waiting_human", gate.deadlock)
    elif not gate.handed_in:
        gate.passed = []
    elif result.verdict == "rejected" or task.holder == RUNNER:
        lifecycle.reject(board, task, gate.objection)
    else:
        lifecycle.send_back(board, task, gate.objection, by)
