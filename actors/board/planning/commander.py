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
        return tools.KeepPlan.NAME, tools.Propose.NAME
    usual = (tools.Propose.NAME, AskPerson.NAME)
    if goal.open_children or command.proposed_plan:
        return (tools.Briefing.NAME, *usual)
    usual += (tools.Briefing.NAME,) * command.has_unanswered_message + (
        Rebut.NAME,
    ) * goal.gate.rebuttable
    return (tools.Conclude.NAME, *usual) if command.active_plan else usual


def reported(board: BoardTransaction, goal: Task, command: GoalState, said: object) -> None:
    match said:
        case tools.Frame():
            _framed(board, goal, command, said)
        case tools.Propose():
            plans.propose(board, goal, command, said)
        case tools.KeepPlan() if plan := goals.plan_of(board, goal, command.proposed_plan):
            plan.weaknesses, command.challenged = said.weaknesses, True
            goals.keep(board, goal, plan)
        case tools.Briefing():
            goals.brief(board, goal, said.text, goal.holder)
            command.steered &= (
                bool(command.proposed_plan) or command.messages_received > command.read_in_turn[1]
            )
        case tools.Conclude():
            _concluded(board, goal, said)
        case AskPerson():
            checkpoints.put(board, goal, "question", said.text, goal.holder)
        case Rebut():
            thread.commented(board, goal, m.AddComment(task="", text=said.text, kind="rebuttal"))
        case _:
            raise Error("That ends no turn of the commander's.")
    del command.events[: command.read_in_turn[0]]
    command.messages_answered, command.read_in_turn, goal.failures = (
        command.read_in_turn[1],
        (0, command.read_in_turn[1]),
        0,
    )
    if goal.status == "working":
        lifecycle.close_attempt(board, goal, "done")
        board.move(goal, "pending", "", goal.holder)
    elif (
        command.has_unanswered_message
    ):  # A person wrote meanwhile, and may have said what it asks.
        board.move(goal, "pending")


def _framed(board: BoardTransaction, goal: Task, command: GoalState, said: tools.Frame) -> None:
    """Nothing that the person gave as a must-have or a constraint is lost."""
    command.ambiguity = said.ambiguity if not command.question_rounds else command.ambiguity
    command.confidence, terms = said.confidence, goal.definition
    if (
        said.confidence <= CLEAR
        and said.questions
        and command.question_rounds < board.limits.questions
    ):
        command.question_rounds += 1
        checkpoints.put(board, goal, "question", "\n".join(said.questions), goal.holder)
        return
    goal.definition = replace(
        terms,
        goal=terms.goal or said.goal,
        intent=terms.intent or said.intent,
        end_state=terms.end_state or said.end_state,
        must_haves=[*dict.fromkeys(terms.must_haves + said.must_haves)][:50],
        constraints=[*dict.fromkeys(terms.constraints + said.constraints)][:50],
    )
    command.framed = True
    goals.brief(board, goal, f"The goal, as I read it: {goal.definition.goal}", goal.holder)


def _concluded(board: BoardTransaction, goal: Task, said: tools.Conclude) -> None:
    standing = goals.must_haves(board, goal)
    if lacking := [str(item) for item in standing if item.state not in ("shown", "waived")]:
        raise Conflict("\n".join(["These have no evidence yet. Plan for them:", *lacking]))
    if goal.open_children:
        raise Conflict("Some of its tasks are open.")
    listed = "\n".join(map(str, standing))
    own = "## The commander's own review"
    text = "\n\n".join([said.text, "## Must-haves", listed, own, f"{said.review}\n"])
    thread.output(board, goal, m.AddOutput(task="", title="report.md", content=text), None)
    goals.brief(board, goal, f"My report is ready. {headline(said.text, 500)}", goal.holder)
    evidence = [Proof(item.number, str(item)[:2000]) for item in standing]
    lifecycle.hand_in(board, goal, "Its report is ready.", said.confidence, evidence)


def told(board: BoardTransaction, goal: Task, message: m.Tell) -> int:
    """A person's word answers an open question, or else is a steer or a question of theirs."""
    board.require("manage", "Talking to the commander")
    command, text, number = goal.goal_state, message.text.strip(), goal.entry_count + 1
    if not command:
        raise NotFound(f"Task {goal.id} is no goal.", "See `folkmoot goal list`.")
    request = board.get(REQUESTS, goal.checkpoint)
    if request and request.need.kind == "question":
        checkpoints.answered(board, Answer(request=request.id, verdict="allowed", text=text))
        return number
    board.note(goal, Comment(text=thread.may_add(board, goal, text)))
    board.announce("task.commented", goal, f"{board.actor} wrote to the commander.")
    if goal.status in ("review", *CLOSED) or goal.gate.deadlock:
        asked = f"{board.actor} wrote to you:\n{text}"
        if goal.holder and (reply := thread.ask(board, goal.holder, asked, goal)):
            command.reply_task = reply.id
        return number
    command.messages_received, command.unattended_plans = command.messages_received + 1, 0
    command.steered = bool(command.active_plan or command.proposed_plan)
    if goal.status in ("escalated", "failed") or goal.gate.step == "approval":
        goal.failures = 0
        board.move(goal, "pending", "", board.actor)
    board.stir(goal)
    return number


def advance(board: BoardTransaction, task: Task) -> None:
    if task.stranded and not (
        task.failures or task.rescues or task.internal_kind or goals.goal_of(board, task)
    ):
        task.rescues = 1
        internal_tasks.order(board, task, "triage", prompt("duty-triage", {"id": task.id}))
    if not (command := task.goal_state) or task.status in (*CLOSED, "paused"):
        return
    if command.proposed_plan and task.gate.objection and not task.gate.deadlock:
        goals.wake(board, task, f"Plan {command.proposed_plan} was refused. {task.gate.objection}")
        plans.withdraw(board, task, command, "refused", task.gate.objection)
        command.plan_refused = True
        task.gate.objection = ""
    elif command.plan_at_gate and task.status == "pending" and not risks.due(task):
        plans.land(board, task, command)
    if command.active_plan:
        _flag_lost_scope(board, task, command)
        stalled.advance(board, task, command)


def _flag_lost_scope(board: BoardTransaction, goal: Task, command: GoalState) -> None:
    lost = [item.text for item in goals.must_haves(board, goal) if item.state == "uncovered"]
    fresh, command.uncovered = [text for text in lost if text not in command.uncovered], lost
    if fresh:
        said = clip(f"Scope was dropped. No task covers: {'; '.join(fresh)}", 4000)
        board.note(goal, Observation(text=said, severity="warning"), ADDRESS)
        board.announce("health.found", goal, said, finding="dropped_scope")
        goals.brief(board, goal, said, ADDRESS)
        goals.wake(board, goal, said)


def reassign(board: BoardTransaction, own: Task, said: tools.Reassign) -> None:
    """Never a task that a guardrail or a person has stopped."""
    id = said.task.strip().lower()
    task = board.task(id if board.has(id) else f"{own.id}.{id}")
    if (
        own.definition.about != task.id
        if own.internal_kind == "triage"
        else goals.goal_of(board, task) is not own
    ):
        raise Denied(f"Task {task.id} is not yours to reassign.")
    waiting = task.status == "pending" and not task.goal_state
    if not (task.stranded or waiting) or task.rescues > MAX_RESCUES - (not own.internal_kind):
        raise Conflict(f"Task {task.id} is {task.status}, and is for a person to decide on.")
    agent, team = board.address_of(said.assignee), lifecycle.fit_for(board, task.needed_type)
    if said.assignee.strip():
        able = [name for name in team if name not in lifecycle.excluded(board, task)]
        if task.needed_type == CODE or "assignee" in task.set_by_person:
            raise Conflict(f"Task {task.id} takes no other assignee.")
        if agent not in able:
            raise NotFound(f"{said.assignee!r} cannot take it.", f"The team: {', '.join(able)}.")
        task.definition, task.preferred_agent = replace(task.definition, assignee=agent), agent
    task.rescues, task.failures, task.barred, task.offer_deadlines = task.rescues + 1, 0, [], None
    task.news = f"{task.news}\nFrom the commander: {said.hint}".strip()
    board.note(task, Comment(text=f"To {agent or 'be tried again'}: {said.hint}"))
    board.bring(task, "pending", said.hint, board.actor)
    board.stir(task)
