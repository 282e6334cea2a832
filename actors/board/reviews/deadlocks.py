"""A meeting on a task whose reviews have reached no end. A chair holds it, as for a run."""

import msgspec
from msgspec.structs import replace

from ....storage.content.snapshots import snapshot_id
from ....storage.errors import Conflict, Denied, Error
from ....storage.text import clip
from ...kernel import documents
from ...kernel.instructions import Announce, Spawn
from ...meetings import chair
from ...meetings.records import Adjourn, Convene, Decide, Decided
from ...settings.run import HOME, RUN_SETTINGS
from ..briefing import briefs
from ..hearing import posting
from ..records import BUILTIN_WORKERS
from ..tasks import lifecycle
from ..tasks.entries import Comment, Review
from ..tasks.records import Task
from ..transaction import BoardTransaction

MAX_POSITIONS = 30
# The verbs of a task's meeting, each with what a person must be free to decide on to use it.
RIGHT_NEEDED = {
    "accept": "review",
    "resume": "review",
    "abandon": "review",
    "escalate": "",
    "adjust-requirement": "spec",
    "terminate": "run",
}
_CHAIR_PREFIX = "chair/task-"  # And then the task's id.


class Case(msgspec.Struct, frozen=True):
    """A meeting's materials."""

    project: str
    title: str
    asked: str  # The task's definition, as text.
    positions: list[str]  # The last comments and reviews, oldest first.


def convene(board: BoardTransaction, task: Task) -> None:
    cards = BUILTIN_WORKERS.get(board.txn, "chair")
    home_settings = board.get(RUN_SETTINGS, HOME)
    assert cards and home_settings
    scope = f"task-{task.id}"  # What the chair belongs to, in the place of a run.
    settings = board.get(RUN_SETTINGS, task.scope) or replace(home_settings, hooks=())
    board.put(RUN_SETTINGS, scope, settings)
    case = Case(
        project=task.project,
        title=task.definition.title,
        asked=briefs.definition_text(task),
        positions=briefs.last_entries(board, task, MAX_POSITIONS, Comment, Review),
    )
    meeting_id = snapshot_id(task.id, board.envelope.id)[:10]
    task.gate.waits_on = meeting_id
    address = _CHAIR_PREFIX + task.id
    board.emit(Spawn(address, chair.BEHAVIOUR, cards["chair"], scope, parent=""))
    call = Convene(meeting_id, task.gate.deadlock, [], settings.limits.remind_after, "", task.id)
    board.send(address, call, ref=documents.publish(board.store, scope, "evidence", case))


def adjourn(board: BoardTransaction, task: Task) -> None:
    board.send(_CHAIR_PREFIX + task.id, Adjourn(f"Task {task.id} is {task.status}."))


def decide(board: BoardTransaction, decision: Decide) -> Decided:
    """Carry out the decision that a task's chair passes on."""
    if not board.sender.startswith(_CHAIR_PREFIX):
        raise Denied("A decision goes to the meeting's chair.")
    task = board.task(board.sender.removeprefix(_CHAIR_PREFIX))
    _require_allowed(task, decision)
    board.actor = decision.by
    if decision.verb == "escalate":
        return _escalate(board, task)
    text = decision.prompt.strip()
    if decision.verb == "adjust-requirement":
        _add_to_description(task, text)
    if text:
        entry = board.add_entry(task, Comment(text=text, kind="decision"))
        posting.post_reason(board, task, entry, f"decided in a meeting to {decision.verb}", text)

    # The chair closes the meeting on this answer, so the gate need not adjourn it.
    gate = task.gate
    gate.step = None
    gate.waits_on = ""
    gate.deadlock = ""
    gate.needs_owner = False
    if decision.verb in ("abandon", "terminate"):
        board.move(task, "cancelled", "Its meeting gave it up.", decision.by)
        outcome = "is cancelled"
    elif decision.verb == "accept":
        _accept(board, task)
        outcome = "is accepted"
    else:
        _send_back(board, task, decision.verb, text)
        outcome = "goes back to work"
    return Decided("", f"Task {task.id} {outcome}.", closes=True)


def _require_allowed(task: Task, decision: Decide) -> None:
    gate = task.gate
    verb = decision.verb
    if gate.step != "meeting" or gate.waits_on != decision.meeting:
        raise Conflict(f"Task {task.id} is {task.status} by now.")
    if verb not in RIGHT_NEEDED:
        raise Error(f"A task's meeting cannot {verb}.", f"It can: {', '.join(RIGHT_NEEDED)}.")
    right = "escalated" if gate.needs_owner else RIGHT_NEEDED[verb]
    if right and right not in decision.may:
        raise Denied(f"{decision.by} may not {verb} here.", "An owner can.")


def _escalate(board: BoardTransaction, task: Task) -> Decided:
    task.gate.needs_owner = True
    text = f"The meeting on {task.id} waits for an owner."
    board.emit(Announce("meeting.escalated", text, {"meeting": task.gate.waits_on}))
    return Decided("", text, closes=False)


def _add_to_description(task: Task, text: str) -> None:
    if not text:
        raise Error("Say what is to be different, with --prompt.")
    description = clip(f"{task.definition.description}\n\n{text}", 19_000)
    task.definition = replace(task.definition, description=description)


def _accept(board: BoardTransaction, task: Task) -> None:
    """Accept the work or, if there is none yet, its plan."""
    task.gate.clear_objections()
    if task.gate.handed_in:
        lifecycle.finish(board, task, "Its meeting accepted it.", board.actor)
    else:
        task.gate.passed.append("plan_review")
        board.move(task, "pending", "Its meeting decided to accept.", board.actor)


def _send_back(board: BoardTransaction, task: Task, verb: str, text: str) -> None:
    """Have the work or, if there is none yet, its plan done again."""
    gate = task.gate
    news = f"{gate.objection}\nA meeting has decided that the work goes on.".strip()
    gate.adverse_reviews = 0
    if gate.handed_in:
        task.work.news = news
        lifecycle.send_back(board, task, news, board.actor)
    else:
        gate.passed = []
        # A commander gets the person's words as a message. Another task's planner gets them here.
        gate.objection = news if task.is_goal else f"{news} {text}".strip()
        board.move(task, "pending", f"Its meeting decided to {verb}.", board.actor)
