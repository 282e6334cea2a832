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
    if command := task.command:  # A goal comes to the gate with each plan.
        if not command.submitted or task.gate.objection:
            return ()
        review: tuple[Step, ...] = ("plan_review",) if command.reviewed else ()
        return (*review, "approval") if command.approval or task.gate.doubts else review
    if task.children and not (task.attempts or task.own_work):
        return ()  # Nobody works on it. Each subtask has a risk of its own.
    steps = BEFORE[task.terms.risk]
    return (*steps, "approval") if steps and task.gate.doubts else steps


def _after(task: Task) -> tuple[Step, ...]:
    gate, risk = task.gate, task.terms.risk
    steps = AFTER[higher(risk, "standard") if task.command else risk]
    if gate.accepted_by:
        return ("checks",)
    if gate.met:  # The run tested it, and a person has accepted it. Its pm may have dropped scope.
        steps = steps[1:] if BEFORE[risk] else ("review",) if task.terms.must_haves else ()
    elif gate.rebutting and gate.objected in steps:
        steps = ("checks", "reconsider", "person")
    elif task.wants == REVIEW and not BEFORE[risk]:  # It is, or ended with, a review itself.
        steps = steps[:1] + steps[2:]
    return (*steps, "person") if gate.doubts else steps


def due(task: Task) -> Step | None:
    """The next step, from the terms as they are now."""
    if task.gate.deadlock:
        return "meeting"
    steps = _after(task) if task.gate.handed else _before(task)
    return next((step for step in steps if step not in task.gate.passed), None)


def submit(gate: ReviewGate, *, met: bool = False, rebutting: bool = False) -> None:
    """Work is handed in. Nothing that earlier work passed counts for it."""
    gate.passed = [step for step in gate.passed if step in BEFORE["extreme"]]
    gate.handed, gate.met, gate.rebutting = True, met, rebutting
    gate.doubts, gate.accepted_by = [], ""
