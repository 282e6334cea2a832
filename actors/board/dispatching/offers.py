"""Offering a task to all the attached agents, in rounds."""

from ....storage.errors import Conflict
from ...kernel.instructions import Cancel, Remind
from ..messages import Decline, Due, Offer
from ..slots import Slot
from ..tasks import attempts
from ..tasks.records import OpenOffer, Task
from ..transaction import BoardTransaction

MAX_OPEN = 10
NOT_ASKED_YET = 0  # In the place of a deadline.
EARLY = 0.01  # Seconds by which a timer may ring before its deadline.


def begin(board: BoardTransaction, task: Task) -> bool:
    """Put a task on offer. Return False if it must wait, as it does with nobody to invite.

    A pipeline's stage, an internal task and a goal are never offered, and are escalated instead.
    """
    needed = task.needed_type
    if task.pipeline or task.is_internal or task.is_goal:
        board.move(task, "escalated", f"No agent, other than an author, handles {needed}.")
        return True
    if not _invitees(board, task):
        task.reason = f"No worker handles {needed}, and no attached agent can be offered it."
        return False
    if len(board.offered_tasks(MAX_OPEN)) == MAX_OPEN:
        return False
    task.reason = ""
    task.routing.preferred_agent = ""
    task.routing.offer = OpenOffer()
    board.reindex(task)
    return True


def _invitees(board: BoardTransaction, task: Task) -> list[str]:
    """Return the agents to ask. Barred ones are asked only if there are no others."""
    excluded = attempts.excluded_agents(board, task)
    if task.routing.offer:
        excluded.update(task.routing.offer.crashes)
    team = [name for name in board.on_call if name not in excluded]
    return [name for name in team if name not in task.routing.barred] or team


def advance(board: BoardTransaction) -> None:
    for task in board.offered_tasks():
        if task.routing.offer and task.status == "pending":
            _advance_offer(board, task, task.routing.offer)


def _advance_offer(board: BoardTransaction, task: Task, offer: OpenOffer) -> None:
    """Drop the agents whose time is up, start a round if none is left, and ask the free ones."""
    team = board.on_call
    before = offer.deadlines
    deadlines = {
        name: deadline
        for name, deadline in before.items()
        if name in team and (deadline == NOT_ASKED_YET or deadline > board.now + EARLY)
    }
    offer.deadlines = deadlines
    if not deadlines:
        invitees = _invitees(board, task)
        if offer.crashes and not invitees:
            _escalate(board, task, offer, "Nobody else can take it.")
            return
        if offer.round >= board.limits.rounds:
            _escalate(board, task, offer, f"Nobody claimed it in {offer.round} rounds.")
            return
        if not invitees:
            task.routing.offer = None
            return
        offer.round += 1
        deadlines |= dict.fromkeys(invitees, NOT_ASKED_YET)
        board.announce("task.offered", task, round=offer.round)
    for name, deadline in deadlines.items():
        if deadline == NOT_ASKED_YET and board.load_of(name) < team[name].temperament.tasks:
            deadlines[name] = board.now + board.limits.offer
            board.send(name, Offer(task.id, task.project, offer.round, task.definition.title))
    if deadlines != before:
        _set_timer(board, task, deadlines)


def _escalate(board: BoardTransaction, task: Task, offer: OpenOffer, why: str) -> None:
    board.move(task, "escalated", " ".join([*offer.crashes.values(), why]))
    task.wait.stranded = True


def _set_timer(board: BoardTransaction, task: Task, deadlines: dict[str, float]) -> None:
    running = [deadline for deadline in deadlines.values() if deadline != NOT_ASKED_YET]
    if running:
        board.emit(Remind(Slot.OFFER.of(task.id), min(running) - board.now, Due()))


def renew(task: Task) -> None:
    """Have the agents of the current round asked again, with their time afresh."""
    if offer := task.routing.offer:
        offer.deadlines = dict.fromkeys(offer.deadlines, NOT_ASKED_YET)


def decline(board: BoardTransaction, task: Task, _: Decline) -> None:
    deadlines = task.routing.offer.deadlines if task.routing.offer else {}
    if deadlines.get(board.actor, NOT_ASKED_YET) == NOT_ASKED_YET:
        raise Conflict(f"Task {task.id} is not on offer to {board.actor}.")
    del deadlines[board.actor]


def drop_crashed(task: Task, agent: str, crash: str) -> None:
    """Go on with the offer without an agent that crashes on it."""
    offer = task.routing.offer
    if offer and agent in offer.deadlines:
        del offer.deadlines[agent]
        offer.crashes[agent] = crash
        if agent not in task.routing.barred:
            task.routing.barred.append(agent)


def end(board: BoardTransaction, task: Task) -> None:
    if task.routing.offer and task.routing.offer.round:
        board.emit(Cancel(Slot.OFFER.of(task.id)))
    task.routing.offer = None
