"""Assigning, steering and stopping the workers that run on the built-in agent loop.

`worker_messages.py` has the rules for what they send back.
"""

from msgspec.structs import replace

from ...agents.assignments import BOARD_TASK
from ...agents.control_tools import board_tools as tools
from ...agents.messages import ACTIVITY, Activity, Assign, Stop, send_ahead, spawn_agent
from ...cards import Card
from ...kernel import documents
from ...kernel.instructions import Remind
from ...kernel.records import ACTORS
from ...safety.approvals import waiting
from .. import mail
from ..briefing import briefs, context, layers
from ..hearing import sending
from ..messages import Background, Due
from ..records import ADDRESS
from ..slots import Slot
from ..tasks import lifecycle
from ..tasks.definition import RESERVED_TYPES, REVIEW
from ..tasks.records import Task
from ..transaction import BoardTransaction
from . import ending_tools

# What these write goes into the task's thread, for all to see.
PUBLIC_TOOLS = (
    tools.AddOutput.NAME,
    tools.Comment.NAME,
    tools.Observe.NAME,
    tools.RecordDecision.NAME,
    tools.ReportProgress.NAME,
)


def _address(task: Task, name: str) -> str:
    """Return the address of the actor that plays the worker `name` for this task."""
    return f"{name}/{task.scope}/{task.id}"


def _branch_name(task: Task) -> str:
    """Return what the task's worker goes by, in a recording."""
    return f"{task.id}-{task.holder}"


def _activity(board: BoardTransaction, task: Task, name: str) -> Activity | None:
    return ACTIVITY.get(board.txn, f"{task.scope}|{_address(task, name)}")


def act_as(board: BoardTransaction, address: str, assignment_id: str = "") -> Task | None:
    """Return the task that a worker is at work on, and make the turn's changes in its name.

    Nothing happens for any other actor, or for an assignment that is no longer the current one.
    """
    actor = ACTORS.get(board.txn, address)
    if not actor or actor.parent != ADDRESS:
        return None
    task = board.task(address.rpartition("/")[2])
    at_work = task.status == "working" and address == _address(task, task.holder)
    if not at_work or not task.work.request_id or assignment_id not in ("", task.work.request_id):
        return None
    board.actor = task.holder
    return task


def assign(board: BoardTransaction, task: Task) -> None:
    """Send the task's holder its assignment, with all that it needs to know or only the news."""
    card = board.builtin_workers[task.holder]
    ends = ending_tools.for_task(board, task)
    if ends[0] not in card.tools:
        board.move(task, "escalated", f"The card of {task.holder} lacks the tool {ends[0]}.")
        return
    background = documents.load(board.store, task.learning.background, Background)
    agent_context = context.compose(board, task, task.holder, card, background, ends)
    letter = mail.text_for_holder(board, task)
    resumed = _activity_to_resume(board, task)
    if resumed:
        text = f"{briefs.news(board, task)}\n\n{agent_context.closing}".strip()
    else:
        layers.log(board, task, agent_context)  # The mail is private, so it stays out of the log.
        text = f"{letter}\n\n{agent_context.prompt}" if letter else agent_context.prompt
        if state := task.goal_state:
            state.shown_in_assignment = (len(state.events), state.messages_received)
    if letter:
        card = replace(card, tools=tuple(name for name in card.tools if name not in PUBLIC_TOOLS))
    assignment = Assign(
        task=BOARD_TASK,
        values={"task": text},
        tree=task.code.tree,
        context=resumed.context if resumed else "",
        ends=ends,
        area="board",
        permit=task.work.permits_held_call and resumed is not None,
        renew=not (task.history.failures or task.attempt.continuations),
        private=bool(letter),
        overseer=ADDRESS,
    )
    task.work.request_id = f"{task.id}:{board.next_sequence_number()}"
    task.work.permits_held_call = False
    task.work.news = ""
    worker = _address(task, task.holder)
    _spawn(board, task, replace(card, prompt=agent_context.system))
    set_assignment_timer(board, task)
    steer(board, task, starts_afresh=not resumed)
    board.send(worker, assignment, id=task.work.request_id)


def _spawn(board: BoardTransaction, task: Task, card: Card) -> None:
    spawn = spawn_agent(_address(task, task.holder), card, _branch_name(task))
    spawn.run = task.scope
    board.emit(spawn)


def _activity_to_resume(board: BoardTransaction, task: Task) -> Activity | None:
    """Return where the holder left off. The commander starts afresh, except to try again."""
    tries_again = task.history.failures or task.attempt.continuations or task.work.permits_held_call
    if task.is_goal and not tries_again:
        return None
    return _activity(board, task, task.holder)


def steer(board: BoardTransaction, task: Task, *, starts_afresh: bool = False) -> None:
    """Pass the task's new messages to its worker, which reads them before its next model call."""
    for message in sending.steers_for_worker(board, task, starts_afresh=starts_afresh):
        board.emit(send_ahead(_address(task, task.holder), message))


def stop(board: BoardTransaction, task: Task, name: str) -> None:
    _keep_work_so_far(board, task, name)
    if task.work.request_id:
        board.send(_address(task, name), Stop())
    task.work.request_id = ""


def keep_work(task: Task, tree: str) -> None:
    """Make a worker's tree the task's. What a reviewer or a replier writes is not kept."""
    if not task.is_internal and task.needed_type not in (REVIEW, *RESERVED_TYPES):
        task.code.tree = tree


def _keep_work_so_far(board: BoardTransaction, task: Task, name: str) -> None:
    activity = _activity(board, task, name)
    if not activity or not task.work.request_id or task.code.tree is None:
        return
    if activity.assignment_id == task.work.request_id:
        keep_work(task, activity.tree)


def set_assignment_timer(board: BoardTransaction, task: Task) -> None:
    board.emit(Remind(Slot.LAPSE.of(task.id), board.limits.turn, Due()))


def on_assignment_timer(board: BoardTransaction, task: Task) -> None:
    """Cut a long assignment off and start another. Waiting for a person does not count."""
    worker = _address(task, task.holder)
    if any(request.agent == worker for request in waiting(board.txn, task.scope)):
        set_assignment_timer(board, task)
    elif task.attempt.continuations >= board.limits.continuations:
        lifecycle.fail(board, task, f"It ran out of time {task.attempt.continuations + 1} times.")
    else:
        _keep_work_so_far(board, task, task.holder)
        task.attempt.continuations += 1
        task.work.news = "Your turn ran out of time. Carry on."
        board.announce("task.continued", task)
        assign(board, task)
