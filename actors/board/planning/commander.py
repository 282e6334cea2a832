"""The rules around the commander: when it wakes, what it may end a turn with, and what follows."""

from msgspec.structs import replace

from ....storage.errors import Conflict, Denied, Error, NotFound
from ....storage.text import clip, headline
from ...agents.control_tools import commander_tools as tools
from ...agents.control_tools.board_tools import AskPerson, Proof, Rebut
from ...agents.prompts import prompt
from ...safety.approvals import REQUESTS, Answer
from .. import messages as m
from ..records import ADDRESS, CODE, Task
from ..reviews import internal_tasks, risks
from ..tasks import checkpoints, lifecycle, thread
from ..tasks.entries import Comment, Observation
from ..tasks.states import CLOSED
from ..transaction import BoardTransaction
from . import goals, plans, stalled
from .state import CLEAR, GoalState

MAX_RESCUES = 2


def ends(goal: Task, command: GoalState) -> tuple[str, ...]:
    """It can wait only while something is bound to wake it."""
    if command.phase == "explore":
        return (tools.Frame.NAME,)
    if command.phase == "challenge":
        return tools.Challenge.NAME, tools.Propose.NAME
    usual = (tools.Propose.NAME, AskPerson.NAME)
    if goal.open_children or command.proposal:
        return (tools.Briefing.NAME, *usual)
    usual += (tools.Briefing.NAME,) * command.addressed + (Rebut.NAME,) * goal.gate.rebuttable
    return (tools.Conclude.NAME, *usual) if command.active else usual


def reported(sheet: BoardTransaction, goal: Task, command: GoalState, said: object) -> None:
    match said:
        case tools.Frame():
            _framed(sheet, goal, command, said)
        case tools.Propose():
            plans.propose(sheet, goal, command, said)
        case tools.Challenge() if plan := goals.plan_of(sheet, goal, command.proposal):
            plan.weaknesses, command.challenged = said.weaknesses, True
            goals.keep(sheet, goal, plan)
        case tools.Briefing():
            goals.brief(sheet, goal, said.text, goal.holder)
            command.steered &= bool(command.proposal) or command.messages > command.reading[1]
        case tools.Conclude():
            _concluded(sheet, goal, said)
        case AskPerson():
            checkpoints.put(sheet, goal, "question", said.text, goal.holder)
        case Rebut():
            thread.commented(sheet, goal, m.AddComment(task="", text=said.text, kind="rebuttal"))
        case _:
            raise Error("That ends no turn of the commander's.")
    del command.events[: command.reading[0]]
    command.answered, command.reading, goal.failures = (
        command.reading[1],
        (0, command.reading[1]),
        0,
    )
    if goal.status == "working":
        lifecycle.close_attempt(sheet, goal, "done")
        sheet.move(goal, "pending", "", goal.holder)
    elif command.addressed:  # A person wrote meanwhile, and may have said what it asks.
        sheet.move(goal, "pending")


def _framed(sheet: BoardTransaction, goal: Task, command: GoalState, said: tools.Frame) -> None:
    """Nothing that the person gave as a must-have or a constraint is lost."""
    command.ambiguity = said.ambiguity if not command.rounds else command.ambiguity
    command.confidence, terms = said.confidence, goal.terms
    if said.confidence <= CLEAR and said.questions and command.rounds < sheet.limits.questions:
        command.rounds += 1
        checkpoints.put(sheet, goal, "question", "\n".join(said.questions), goal.holder)
        return
    goal.terms = replace(
        terms,
        goal=terms.goal or said.goal,
        intent=terms.intent or said.intent,
        end_state=terms.end_state or said.end_state,
        must_haves=[*dict.fromkeys(terms.must_haves + said.must_haves)][:50],
        constraints=[*dict.fromkeys(terms.constraints + said.constraints)][:50],
    )
    command.framed = True
    goals.brief(sheet, goal, f"The goal, as I read it: {goal.terms.goal}", goal.holder)


def _concluded(sheet: BoardTransaction, goal: Task, said: tools.Conclude) -> None:
    standing = goals.must_haves(sheet, goal)
    if lacking := [str(item) for item in standing if item.state not in ("shown", "waived")]:
        raise Conflict("\n".join(["These have no evidence yet. Plan for them:", *lacking]))
    if goal.open_children:
        raise Conflict("Some of its tasks are open.")
    listed = "\n".join(map(str, standing))
    own = "## The commander's own review"
    text = "\n\n".join([said.text, "## Must-haves", listed, own, f"{said.review}\n"])
    thread.output(sheet, goal, m.AddOutput(task="", title="report.md", content=text), None)
    goals.brief(sheet, goal, f"My report is ready. {headline(said.text, 500)}", goal.holder)
    evidence = [Proof(item.number, str(item)[:2000]) for item in standing]
    lifecycle.hand_in(sheet, goal, "Its report is ready.", said.confidence, evidence)


def told(sheet: BoardTransaction, goal: Task, message: m.Tell) -> int:
    """A person's word answers an open question, or else is a steer or a question of theirs."""
    sheet.require("manage", "Talking to the commander")
    command, text, number = goal.command, message.text.strip(), goal.entries + 1
    if not command:
        raise NotFound(f"Task {goal.id} is no goal.", "See `folkmoot goal list`.")
    request = sheet.get(REQUESTS, goal.checkpoint)
    if request and request.need.kind == "question":
        checkpoints.answered(sheet, Answer(request=request.id, verdict="allowed", text=text))
        return number
    sheet.note(goal, Comment(text=thread.may_add(sheet, goal, text)))
    sheet.announce("task.commented", goal, f"{sheet.actor} wrote to the commander.")
    if goal.status in ("review", *CLOSED) or goal.gate.deadlock:
        asked = f"{sheet.actor} wrote to you:\n{text}"
        if goal.holder and (reply := thread.ask(sheet, goal.holder, asked, goal)):
            command.reply = reply.id
        return number
    command.messages, command.unattended = command.messages + 1, 0
    command.steered = bool(command.active or command.proposal)
    if goal.status in ("escalated", "failed") or goal.gate.step == "approval":
        goal.failures = 0
        sheet.move(goal, "pending", "", sheet.actor)
    sheet.stir(goal)
    return number


def advance(sheet: BoardTransaction, task: Task) -> None:
    if task.stranded and not (
        task.failures or task.rescues or task.duty or goals.goal_of(sheet, task)
    ):
        task.rescues = 1
        internal_tasks.order(sheet, task, "triage", prompt("duty-triage", {"id": task.id}))
    if not (command := task.command) or task.status in (*CLOSED, "paused"):
        return
    if command.proposal and task.gate.objection and not task.gate.deadlock:
        goals.wake(sheet, task, f"Plan {command.proposal} was refused. {task.gate.objection}")
        plans.withdraw(sheet, task, command, "refused", task.gate.objection)
        command.refused = True
        task.gate.objection = ""
    elif command.submitted and task.status == "pending" and not risks.due(task):
        plans.land(sheet, task, command)
    if command.active:
        _flag_lost_scope(sheet, task, command)
        stalled.advance(sheet, task, command)


def _flag_lost_scope(sheet: BoardTransaction, goal: Task, command: GoalState) -> None:
    lost = [item.text for item in goals.must_haves(sheet, goal) if item.state == "uncovered"]
    fresh, command.lost = [text for text in lost if text not in command.lost], lost
    if fresh:
        said = clip(f"Scope was dropped. No task covers: {'; '.join(fresh)}", 4000)
        sheet.note(goal, Observation(text=said, severity="warning"), ADDRESS)
        sheet.announce("health.found", goal, said, finding="dropped_scope")
        goals.brief(sheet, goal, said, ADDRESS)
        goals.wake(sheet, goal, said)


def reassign(sheet: BoardTransaction, own: Task, said: tools.Reassign) -> None:
    """Never a task that a guardrail or a person has stopped."""
    id = said.task.strip().lower()
    task = sheet.task(id if sheet.has(id) else f"{own.id}.{id}")
    if (
        own.terms.about != task.id
        if own.duty == "triage"
        else goals.goal_of(sheet, task) is not own
    ):
        raise Denied(f"Task {task.id} is not yours to reassign.")
    waiting = task.status == "pending" and not task.command
    if not (task.stranded or waiting) or task.rescues > MAX_RESCUES - (not own.duty):
        raise Conflict(f"Task {task.id} is {task.status}, and is for a person to decide on.")
    agent, team = sheet.address_of(said.assignee), lifecycle.fit_for(sheet, task.wants)
    if said.assignee.strip():
        able = [name for name in team if name not in lifecycle.excluded(sheet, task)]
        if task.wants == CODE or "assignee" in task.set_by_person:
            raise Conflict(f"Task {task.id} takes no other assignee.")
        if agent not in able:
            raise NotFound(f"{said.assignee!r} cannot take it.", f"The team: {', '.join(able)}.")
        task.terms, task.prefers = replace(task.terms, assignee=agent), agent
    task.rescues, task.failures, task.barred, task.asked = task.rescues + 1, 0, [], None
    task.news = f"{task.news}\nFrom the commander: {said.hint}".strip()
    sheet.note(task, Comment(text=f"To {agent or 'be tried again'}: {said.hint}"))
    sheet.bring(task, "pending", said.hint, sheet.actor)
    sheet.stir(task)
