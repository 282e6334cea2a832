"""Finding how far an agent got, when it is stopped or has crashed and so cannot report."""

from ...storage.db.store import Store
from ..agents.messages import ACTIVITY, Activity


def coder_assignment_id(round_id: str) -> str:
    """Return the id under which a branch sends its coder the assignment of that round."""
    return f"{round_id}:assign"


def last_finished_step(store: Store, run: str, address: str, assignment_id: str) -> Activity | None:
    """Return the agent's committed files and context, if it has started on that assignment."""
    with store.read() as txn:
        activity = ACTIVITY.get(txn, f"{run}|{address}")
    return activity if activity and activity.assignment_id == assignment_id else None
