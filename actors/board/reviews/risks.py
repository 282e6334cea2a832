"""What each risk needs before work starts, and before a task is done."""

from ..records import REVIEW, Risk, Task
from .records import ReviewGate, Step

PLAN: tuple[Step, ...] = ("approach", "plan_review")
DEBATE: tuple[Step, ...] = ("for", "against", "counter", "judgment")
BEFORE: dict[Risk, tuple[Step, ...]] = {
    "low": (),
    "standard": (),
    "high": PLAN,
    "extreme": (*PLAN, "approval"),
}
AFTER: dict[Risk, tuple[Step, ...]] = {
    "low": ("checks",),
    "standard": ("checks", "review", "person"),
    "high": ("checks", *DEBATE, "person"),
    "extreme": ("checks", *DEBATE, "person"),
}
RISKS: tuple[Risk, ...] = tuple(AFTER)


def higher(*risks: Risk) -> Risk:
    return max(risks, key=RISKS.index)


def _before(task: Task) -> tuple[Step, ...]:
    if command := task.goal_state:  # A goal comes to the gate with each plan.
        if not command.plan_at_gate or task.gate.objection:
            return ()
        review: tuple[Step, ...] = ("plan_review",) if command.needs_plan_review else ()
        return (*review, "approval") if command.approval_reasons or task.gate.doubts else review
    if task.child_counts and not (task.attempts or task.work_requested):
        return ()  # Nobody works on it. Each subtask has a risk of its own.
    steps = BEFORE[task.definition.risk]
    return (*steps, "approval") if steps and task.gate.doubts else steps


def _after(task: Task) -> tuple[Step, ...]:
    gate, risk = task.gate, task.definition.risk
    steps = AFTER[higher(risk, "standard") if task.goal_state else risk]
    if gate.accepted_by:
        return ("checks",)
    if (
        gate.meeting_accepted
    ):  # The run tested it, and a person has accepted it. Its pm may have dropped scope.
        steps = steps[1:] if BEFORE[risk] else ("review",) if task.definition.must_haves else ()
    elif gate.rebutting and gate.objected_at in steps:
        steps = ("checks", "reconsider", "person")
    elif task.needed_type == REVIEW and not BEFORE[risk]:  # It is, or ended with, a review itself.
        steps = steps[:1] + steps[2:]
    return (*steps, "person") if gate.doubts else steps


def due(task: Task) -> Step | None:
    """The next step, from the terms as they are now."""
    if task.gate.deadlock:
        return "meeting"
    steps = _after(task) if task.gate.handed_in else _before(task)
    return next((step for step in steps if step not in task.gate.passed), None)


def submit(gate: ReviewGate, *, met: bool = False, rebutting: bool = False) -> None:
    """Work is handed in. Nothing that earlier work passed counts for it."""
    gate.passed = [step for step in gate.passed if step in BEFORE["extreme"]]
    gate.handed_in, gate.meeting_accepted, gate.rebutting = True, met, rebutting
    gate.doubts, gate.accepted_by = [], ""
