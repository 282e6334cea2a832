"""The rules for what is added to a task: comments, handoffs, outputs, decisions and progress."""

import posixpath
import re

from ...storage import trees
from ...storage.database import numbered
from ...storage.errors import Conflict, Denied, Error, NotFound, coded
from ..agents.messages import ORDERS, Orders, Steer
from ..kernel import documents
from ..kernel.records import ACTORS, HUMAN
from . import filing, goals, working
from . import messages as m
from .entries import ENTRIES, Comment, Decision, Observation, Output
from .records import CODE, OWN_TYPES, REPLY, Task, Terms
from .sheet import Sheet
from .states import HELD

MAX_ENTRIES = 10_000
MAX_OUTPUTS = 200
MAX_MENTIONS = 20
MAX_STEERS = 100
_MENTION = re.compile(r"(?<![\w@])@((?:human://)?\w(?:[\w.@-]{0,58}\w)?)", re.ASCII)
HANDOFF = {
    "done": "Done",
    "decisions": "Key decisions",
    "next_steps": "Next steps",
    "risks": "Risks",
}


def branch_of(task: Task) -> str:
    """What its worker goes by, in a steer and in a recording."""
    return f"{task.id}-{task.holder}"


def heard(sheet: Sheet, task: Task) -> None:
    """Whatever its holder writes is a heartbeat. Too much of it is a flood."""
    if sheet.actor != task.holder or task.status not in HELD or task.holder.startswith(HUMAN):
        return
    since, count = task.writes if sheet.now - task.writes[0] < 60 else (sheet.now, 0)
    task.writes = since, count + 1
    task.heard = sheet.now if task.status == "working" else task.heard


def may_add(sheet: Sheet, task: Task, text: str) -> str:
    if not (sheet.may("note") or sheet.may("claim") or sheet.actor in sheet.crew):
        raise Denied(f"{sheet.actor} may only look at a task.")
    if task.entries >= MAX_ENTRIES:
        raise coded("too_large", f"A task takes at most {MAX_ENTRIES:,} entries.")
    if not text.strip():
        raise Error("There is no text.")
    return text.strip()


def _own_work(sheet: Sheet, task: Task) -> None:
    if not sheet.may("decide"):
        working.require_holder(sheet, task)


def commented(sheet: Sheet, task: Task, said: m.AddComment) -> int:
    text = may_add(sheet, task, said.text)
    if said.kind.startswith(
        ("debate", "approach", "rebuttal", "briefing", "decision")
    ) and not sheet.may("decide"):
        if said.kind != "rebuttal":
            raise Denied(f"Only the board records a comment of the kind {said.kind}.")
        working.require_holder(sheet, task)
    named = filter(None, map(sheet.address_of, _MENTION.findall(text)[:MAX_MENTIONS]))
    mentions = [address for address in dict.fromkeys(named) if address != sheet.actor]
    entry = sheet.note(task, Comment(text=text, kind=said.kind, mentions=mentions))
    sheet.announce("task.commented", task, f"{sheet.actor} commented.")
    if said.kind == "rebuttal" and task.holder == sheet.actor:
        working.rebut(sheet, task, text)
    for address in mentions:
        _wake(sheet, task, address, text)
    return entry.number


def _wake(sheet: Sheet, task: Task, address: str, text: str) -> None:
    """In a pipeline, a mention only notifies."""
    if address.startswith(HUMAN):
        sheet.notify("mention", f"{sheet.actor}: {text}", task.id, address)
    elif address not in sheet.crew:
        sheet.send(address, m.Mentioned(task.id, task.project, sheet.actor, text))
    elif task.holder == address and task.status == "working":
        steers = (sheet.get(ORDERS, task.scope) or Orders()).steers
        steer = Steer(sheet.number("ticket"), branch_of(task), f"{sheet.actor}: {text[:5000]}")
        sheet.put(ORDERS, task.scope, Orders(steers=[*steers, steer][-MAX_STEERS:]))
    elif not task.pipeline:
        ask(sheet, address, f"{sheet.actor} wrote to you:\n{text}", task)


def ask(sheet: Sheet, worker: str, text: str, about: Task | None) -> Task | None:
    """A worker of ours answers in a small task. It answers no other such, or they could loop."""
    if sheet.actor in sheet.crew or not (sheet.may("note") or sheet.may("claim")):
        return None
    title, project = f"Reply to {sheet.actor}", about.project if about else ""
    terms = Terms(
        title=title,
        description=text[:20_000],
        type=REPLY,
        assignee=worker,
        about=about.id if about else "",
        retries=0,
    )
    return filing.file(sheet, m.FileTask(terms=terms, project=project), sheet.actor)


def handed_off(sheet: Sheet, task: Task, handoff: m.HandOff) -> int:
    working.require_holder(sheet, task)
    if missing := [name for name in HANDOFF if not getattr(handoff, name).strip()]:
        raise Error(
            f"The handoff lacks: {', '.join(missing)}.", "Give all four, if only as 'none'."
        )
    needs = filing.checked(handoff.needs or task.wants, "what is needed")
    if task.duty or (needs in (CODE, *OWN_TYPES) and task.wants != needs):
        raise Denied(f"Only an owner files {needs} tasks.", "Ask for one in a comment.")
    if task.attempts > sheet.limits.handoffs:
        raise Conflict(f"Task {task.id} has changed hands {task.attempts - 1} times.", "Finish it.")
    text = "\n".join(
        f"{label}: {getattr(handoff, name).strip()}" for name, label in HANDOFF.items()
    )
    entry = sheet.note(task, Comment(text=text, kind="handoff"))
    working.close_attempt(sheet, task, "handed off")
    task.needs, task.barred, task.news = needs, [task.holder], f"From {task.holder}:\n{text}"
    sheet.move(task, "pending", f"It is handed off, to someone who handles {needs}.", sheet.actor)
    return entry.number


def output(sheet: Sheet, task: Task, added: m.AddOutput, workspace: str | None) -> int:
    _own_work(sheet, task)
    title, content = may_add(sheet, task, added.title), added.content
    if sheet.envelope.holds(m.AddOutput) and sheet.envelope.ref:
        sender = ACTORS.get(sheet.txn, sheet.sender)
        assert sender is not None
        content = documents.pull(sheet.store, sender, sheet.envelope.ref, str)[0]
    if (content is None) == (not added.path):
        raise Error("An output has either `content` or a `path`.")
    if content is not None:
        file = trees.put_bytes(sheet.store, content.encode())
        name = (
            title if re.fullmatch(r"[\w.-]+\.\w{1,8}", title) else f"output-{task.entries + 1}.md"
        )
    else:
        path = posixpath.normpath(added.path)
        file = trees.leaf(trees.lookup(sheet.store, workspace or "", path.encode()))
        if not file or file.kind == "link":
            hint = (
                "Write it first."
                if workspace is not None
                else "You have none here: send `content`."
            )
            raise NotFound(
                f"There is no file {added.path} in the workspace of {sheet.actor}.", hint
            )
        name = posixpath.basename(path)
    if (key := title if content is not None else name) not in task.outputs and len(
        task.outputs
    ) >= MAX_OUTPUTS:
        raise coded("too_large", f"A task takes at most {MAX_OUTPUTS} outputs of different names.")
    sheet.announce("task.output", task, title)
    task.gained = sheet.now
    if task.status not in HELD:  # Someone may be deciding on the work as they have read it.
        task.version += 1
    task.outputs[key] = sheet.note(task, Output(title=title, name=name, file=file)).number
    return task.outputs[key]


def decided(sheet: Sheet, task: Task, said: m.AddDecision) -> int:
    _own_work(sheet, task)
    text = may_add(sheet, task, said.text)
    sheet.announce("task.decided", task)
    return sheet.note(
        task, Decision(text=text, grounds=said.grounds, alternatives=said.alternatives)
    ).number


def observed(sheet: Sheet, task: Task, said: m.AddObservation) -> int:
    text = may_add(sheet, task, said.text)
    sheet.announce("task.observed", task, severity=said.severity)
    if said.severity == "critical":
        sheet.notify("critical", text, task.id)
    goal = goals.goal_of(sheet, sheet.task(task.terms.about) if task.duty else task)
    if goal and goal is not task and said.severity != "info":
        goals.wake(sheet, goal, f"{sheet.actor} reports on {task.id} ({said.severity}): {text}")
    entry = Observation(text=text, severity=said.severity, lesson=said.lesson)
    return sheet.note(task, entry).number


def resolved(sheet: Sheet, task: Task, said: m.Resolve) -> int:
    _own_work(sheet, task)
    if not isinstance(
        entry := sheet.get(ENTRIES, key := f"{task.id}|{numbered(said.number)}"), Observation
    ):
        raise NotFound(f"Task {task.id} has no observation {said.number}.")
    entry.resolved_by = entry.resolved_by or sheet.actor
    sheet.put(ENTRIES, key, entry)
    sheet.announce("task.changed", task)
    return entry.number


def progressed(sheet: Sheet, task: Task, said: m.Progress) -> None:
    _own_work(sheet, task)
    if (said.percent or 0) > task.progress or said.stage not in ("", task.stage):
        task.gained = sheet.now
    if said.stage and said.stage != task.stage:
        if task.pipeline or said.stage not in task.terms.stages:
            own = (
                "The pipeline sets it."
                if task.pipeline
                else f"It has: {', '.join(task.terms.stages) or 'none'}."
            )
            raise Error(f"Task {task.id} cannot go to the stage {said.stage!r}.", own)
        task.stage = said.stage
    if said.stage or said.note or said.percent is not None:
        task.progress = task.progress if said.percent is None else said.percent
        task.note, task.updated = said.note or task.note, sheet.now
        sheet.announce("task.progress", task, said.note, percent=task.progress)
