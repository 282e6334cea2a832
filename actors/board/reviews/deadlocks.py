"""A meeting on a task whose reviews have reached no end. A chair holds it, as for a run."""

from itertools import islice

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
from ..records import BUILTIN_WORKERS, Task
from ..tasks import lifecycle
from ..tasks.entries import Comment, Review
from ..transaction import BoardTransaction

# For each decision, what its taker must be free to decide on.
MATTERS = {
    "accept": "review",
    "resume": "review",
    "abandon": "review",
    "escalate": "",
    "adjust-requirement": "spec",
    "terminate": "run",
}


class Case(msgspec.Struct, frozen=True):
    """A meeting's materials."""

    project: str
    title: str
    asked: str
    positions: list[str]


def _room(task: Task) -> str:
    return f"task-{task.id}"


def convene(board: BoardTransaction, task: Task) -> None:
    room, cards, settings = (
        _room(task),
        BUILTIN_WORKERS.get(board.txn, "chair"),
        board.get(RUN_SETTINGS, HOME),
    )
    assert cards and settings
    settings = board.get(RUN_SETTINGS, task.scope) or replace(settings, hooks=())
    board.put(RUN_SETTINGS, room, settings)
    said = (e for e in board.thread(task) if isinstance(e, Comment | Review))
    positions = [*islice(filter(None, (briefs.said(board, entry) for entry in said)), 30)][::-1]
    case = Case(task.project, task.definition.title, briefs.asked(task), positions)
    id = task.gate.waits_on = snapshot_id(task.id, board.envelope.id)[:10]
    board.out.append(Spawn(f"chair/{room}", chair.BEHAVIOUR, cards["chair"], room, top=True))
    call = Convene(id, task.gate.deadlock, [], settings.limits.remind_after, "", task.id)
    board.send(f"chair/{room}", call, ref=documents.publish(board.store, room, "evidence", case))


def adjourn(board: BoardTransaction, task: Task) -> None:
    board.send(f"chair/{_room(task)}", Adjourn(f"Task {task.id} is {task.status}."))


def decide(board: BoardTransaction, decision: Decide) -> Decided:
    if not board.sender.startswith("chair/task-"):
        raise Denied("A decision goes to the meeting's chair.")
    task, verb, by = (
        board.task(board.sender.removeprefix("chair/task-")),
        decision.verb,
        decision.by,
    )
    gate, text = task.gate, decision.prompt.strip()
    if gate.step != "meeting" or gate.waits_on != decision.meeting:
        raise Conflict(f"Task {task.id} is {task.status} by now.")
    if verb not in MATTERS:
        raise Error(f"A task's meeting cannot {verb}.", f"It can: {', '.join(MATTERS)}.")
    if (
        matter := "escalated" if gate.needs_owner else MATTERS[verb]
    ) and matter not in decision.may:
        raise Denied(f"{by} may not {verb} here.", "An owner can.")
    board.actor = by
    if verb == "escalate":
        gate.needs_owner, said = True, f"The meeting on {task.id} waits for an owner."
        board.out.append(Announce("meeting.escalated", said, {"meeting": gate.waits_on}))
        return Decided("", said, closes=False)
    if verb == "adjust-requirement":
        if not text:
            raise Error("Say what is to be different, with --prompt.")
        task.definition = replace(
            task.definition, description=clip(f"{task.definition.description}\n\n{text}", 19_000)
        )
    if text:
        board.note(task, Comment(text=text, kind="decision"))
    news = f"{gate.objection}\nA meeting has decided that the work goes on. {text}".strip()
    # The chair closes it, on this answer.
    gate.step, gate.waits_on, gate.deadlock, gate.needs_owner = None, "", "", False
    gate.adverse_verdicts *= verb in ("abandon", "terminate")
    if verb in ("abandon", "terminate"):
        board.move(task, "cancelled", "Its meeting gave it up.", by)
    elif gate.handed_in and verb == "accept":
        lifecycle.finish(board, task, "Its meeting accepted it.", by)
    elif gate.handed_in:
        lifecycle.send_back(board, task, news, by)
    else:
        gate.passed = [*gate.passed, "plan_review"] if verb == "accept" else []
        gate.objection = "" if verb == "accept" else news
        board.move(task, "pending", f"Its meeting decided to {verb}.", by)
    goes = "is accepted" if verb == "accept" else "goes back to work"
    return Decided(
        "", f"Task {task.id} {'is cancelled' if task.status == 'cancelled' else goes}.", True
    )
