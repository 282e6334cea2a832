"""The steps that each risk needs before work starts, and before a task is done."""

from ..planning.state import GoalState
from ..tasks.definition import REVIEW, Risk
from ..tasks.records import Task
from .records import ReviewGate, Step

PLAN: tuple[Step, ...] = ("approach", "plan_review")
DEBATE: tuple[Step, ...] = ("for", "against", "counter", "judgment")
BEFORE_WORK: dict[Risk, tuple[Step, ...]] = {
    "low": (),
    "standard": (),
    "high": PLAN,
    "extreme": (*PLAN, "approval"),
}
AFTER_WORK: dict[Risk, tuple[Step, ...]] = {
    "low": ("checks",),
    "standard": ("checks", "review", "person"),
    "high": ("checks", *DEBATE, "person"),
    "extreme": ("checks", *DEBATE, "person"),
}
RISKS: tuple[Risk, ...] = tuple(AFTER_WORK)


def higher(*risks: Risk) -> Risk:
    return max(risks, key=RISKS.index)


def is_high(risk: Risk) -> bool:
    return risk in ("high", "extreme")


def next_step(task: Task) -> Step | None:
    """Return the first step that the task has yet to pass, by its definition as it is now."""
    gate = task.gate
    if gate.deadlock:
        return "meeting"
    if gate.handed_in:
        steps = _steps_after_work(task)
    elif task.goal_state:
        steps = _steps_for_plan(task.goal_state, gate)
    else:
        steps = _steps_before_work(task)
    return next((step for step in steps if step not in gate.passed), None)


def _steps_for_plan(state: GoalState, gate: ReviewGate) -> tuple[Step, ...]:
    """Return the steps for a goal, which comes to the gate with each plan."""
    if not state.plan_at_gate or gate.objection:
        return ()
    review: tuple[Step, ...] = ("plan_review",) if state.needs_plan_review else ()
    return (*review, "approval") if state.approval_reasons or gate.doubts else review


def _steps_before_work(task: Task) -> tuple[Step, ...]:
    if task.hierarchy.child_counts and not (task.history.attempts or task.hierarchy.work_requested):
        return ()  # Nobody works on it. Each subtask has a risk of its own.
    steps = BEFORE_WORK[task.definition.risk]
    return (*steps, "approval") if steps and task.gate.doubts else steps


def _steps_after_work(task: Task) -> tuple[Step, ...]:
    gate = task.gate
    risk = task.definition.risk
    if gate.accepted_by:
        return ("checks",)
    steps = AFTER_WORK[higher(risk, "standard") if task.is_goal else risk]
    if gate.meeting_accepted:  # The run has tested the work, and a person has accepted it.
        if is_high(risk):
            steps = _without("checks", steps)
        else:  # Its pm may have dropped scope.
            steps = ("review",) if task.definition.must_haves else ()
    elif gate.rebutting and gate.objected_at in steps:
        steps = ("checks", "reconsider", "person")
    elif task.needed_type == REVIEW and not is_high(risk):  # It is, or ended with, a review itself.
        steps = _without("review", steps)
    return (*steps, "person") if gate.doubts else steps


def _without(skipped: Step, steps: tuple[Step, ...]) -> tuple[Step, ...]:
    return tuple(step for step in steps if step != skipped)


def submit(gate: ReviewGate, *, meeting_accepted: bool = False, rebutting: bool = False) -> None:
    """Put newly handed-in work before the gate. Nothing that earlier work passed counts for it."""
    gate.passed = [step for step in gate.passed if step in BEFORE_WORK["extreme"]]
    gate.handed_in = True
    gate.meeting_accepted = meeting_accepted
    gate.rebutting = rebutting
    gate.doubts = []
    gate.accepted_by = ""
