"""Refusing a meeting's decision to give up work that a project would deliver all the same."""

from ....storage.db.database import Txn
from ...kernel.envelope import Refusal
from ...runs.outcome.decision_turn import GivingUp
from ..records import TASK_OF_RUN
from ..tasks.records import TASKS
from ..tasks.states import CLOSED


def refuse_to_give_up(txn: Txn, run_id: str, verb: GivingUp) -> None:
    """Refuse if the run's accepted work is on a main line, or on its way there.

    The run's manager calls this in its turn, so it holds whoever sends the decision.
    """
    if verb == "terminate" and TASK_OF_RUN.get(txn, run_id):
        return  # That ends only the run's later work, which has a task of its own.
    tasks = [task for _, task in TASKS.items(txn) if task.code.accepted_run == run_id]
    for task in reversed(tasks):
        if task.code.merged:
            raise Refusal(
                f"This run's accepted work is on the main line of {task.project}.",
                f"To take it out: folkmoot task revert {task.id}",
            )
        if task.needs_merge and task.status not in CLOSED:
            raise Refusal(
                f"This run's accepted work is on its way to the main line of {task.project}.",
                f"To stop that: folkmoot task status {task.id} cancelled",
            )
