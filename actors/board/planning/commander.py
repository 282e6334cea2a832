"""The rules around the commander: when it wakes, and what follows from its reports."""

from msgspec.structs import replace

from ....storage.errors import Conflict, Denied, Error, NotFound
from ....storage.text import beginning, clip
from ...agents.control_tools import commander_tools as tools
from ...agents.control_tools.board_tools import AskPerson, Proof, Rebut
from ...agents.prompts import prompt
from ...kernel.records import HUMAN
from ...safety.approvals import REQUESTS, Answer
from .. import messages as m
from ..hearing import mentions, posting
from ..records import ADDRESS
from ..reviews import internal_tasks, risks
from ..tasks import attempts, checkpoints, lifecycle, thread
from ..tasks.definition import CODE, TRIAGE
from ..tasks.entries import Comment, Observation
from ..tasks.records import Task
from ..tasks.states import CLOSED
from ..transaction import BoardTransaction
from . import goals, plans, stalled
from .state import CLEAR_ENOUGH, GoalState

MAX_RESCUES = 2
MAX_LINES = 50  # Of must-haves, and of constraints, as in a task's definition.


def advance(board: BoardTransaction, task: Task) -> None:
    """Do what a change to a task means for the commander: triage, or a goal's next step."""
    if _needs_triage(board, task):
        task.history.rescues = 1
        internal_tasks.file(board, task, TRIAGE, prompt("duty-triage", {"id": task.id}))
    if task.goal_state and task.status not in (*CLOSED, "paused"):
        _advance_goal(board, task, task.goal_state)


def _needs_triage(board: BoardTransaction, task: Task) -> bool:
    """Whether nobody took a task that belongs to no goal, and the commander has yet to look."""
    if not task.wait.stranded or task.history.failures or task.history.rescues or task.is_internal:
        return False
    return goals.goal_of(board, task) is None


def _advance_goal(board: BoardTransaction, goal: Task, state: GoalState) -> None:
    gate = goal.gate
    if state.proposed_plan and gate.objection and not gate.deadlock:
        event = f"Plan {state.proposed_plan} was refused."
        if not gate.objector.startswith(HUMAN):  # A person's words come as a message.
            event += f" {gate.objection}"
        goals.wake_commander(board, goal, event)
        plans.close_proposal(board, goal, state, "refused", gate.objection)
        state.plan_refused = True
        gate.objection = ""
        gate.objector = ""
    elif state.plan_at_gate and goal.status == "pending" and not risks.next_step(goal):
        plans.activate(board, goal, state)
    if state.active_plan:
        _flag_dropped_scope(board, goal, state)
        stalled.check(board, goal, state)


def _flag_dropped_scope(board: BoardTransaction, goal: Task, state: GoalState) -> None:
    uncovered = [item.text for item in goals.must_haves(board, goal) if item.state == "uncovered"]
    newly_uncovered = [text for text in uncovered if text not in state.uncovered]
    state.uncovered = uncovered
    if newly_uncovered:
        warning = clip(f"Scope was dropped. No task covers: {'; '.join(newly_uncovered)}", 4000)
        board.add_entry(goal, Observation(text=warning, severity="warning"), ADDRESS)
        board.announce("health.found", goal, warning, finding="dropped_scope")
        goals.brief_people(board, goal, warning, ADDRESS)
        goals.wake_commander(board, goal, warning)


def tell(board: BoardTransaction, goal: Task, message: m.Tell) -> int:
    """Take a person's word as the answer to an open question, or else as a steer or a question."""
    board.require("manage", "Talking to the commander")
    state = goal.goal_state
    if not state:
        raise NotFound(f"Task {goal.id} is no goal.", "See `folkmoot goal list`.")
    text = message.text.strip()
    entry_number = goal.meta.entry_count + 1
    request = board.get(REQUESTS, goal.work.checkpoint)
    if request and request.need.kind == "question":
        checkpoints.on_answer(board, Answer(request=request.id, outcome="allowed", text=text))
        return entry_number
    comment = board.add_entry(goal, Comment(text=thread.entry_text(board, goal, text)))
    board.announce("task.commented", goal, f"{board.actor} wrote to the commander.")
    is_past_planning = goal.status in ("review", *CLOSED) or goal.gate.deadlock
    if is_past_planning and goal.holder:  # If the report is sent back, the chat has it.
        if reply := mentions.ask_aside(board, goal, comment, goal.holder):
            state.reply_task = reply.id
        return entry_number
    posting.post_comment(board, goal, comment)
    if not is_past_planning:
        _wake_for_message(board, goal, state)
    return entry_number


def _wake_for_message(board: BoardTransaction, goal: Task, state: GoalState) -> None:
    state.messages_received += 1
    state.unattended_plans = 0
    state.steered = bool(state.active_plan or state.proposed_plan)
    if goal.status in ("escalated", "failed") or goal.gate.step == "approval":
        goal.history.failures = 0
        board.move(goal, "pending", by=board.actor)
    board.mark_changed(goal)


def on_report(board: BoardTransaction, goal: Task, state: GoalState, call: object) -> None:
    """Carry out the tool call that ended the commander's assignment."""
    events_read, messages_read = state.shown_in_assignment
    match call:
        case tools.Frame():
            _frame(board, goal, state, call)
        case tools.Propose():
            plans.propose(board, goal, state, call)
        case tools.KeepPlan() if plan := goals.plan_of(board, goal, state.proposed_plan):
            plan.weaknesses = call.weaknesses
            state.challenged = True
            goals.save_plan(board, goal, plan)
        case tools.Briefing():
            goals.brief_people(board, goal, call.text, goal.holder)
            if not state.proposed_plan and state.messages_received <= messages_read:
                state.steered = False  # The person's word needed no new plan.
        case tools.Conclude():
            _conclude(board, goal, call)
        case AskPerson():
            checkpoints.ask_person(board, goal, "question", call.text, goal.holder)
        case Rebut():
            rebuttal = m.AddComment(task=goal.id, text=call.text, kind="rebuttal")
            thread.add_comment(board, goal, rebuttal)
        case _:
            raise Error("That ends no assignment of the commander's.")
    del state.events[:events_read]
    state.messages_answered = messages_read
    state.shown_in_assignment = (0, messages_read)
    goal.history.failures = 0
    if goal.status == "working":
        attempts.close(board, goal, "done")
        board.move(goal, "pending", by=goal.holder)
    elif state.has_unanswered_message:  # A person wrote meanwhile, and may have said what it asks.
        board.move(goal, "pending")


def _frame(board: BoardTransaction, goal: Task, state: GoalState, frame: tools.Frame) -> None:
    """Ask the commander's questions, or else add its reading to all that the person gave."""
    if not state.question_rounds:
        state.ambiguity = frame.ambiguity
    state.confidence = frame.confidence
    may_ask = state.question_rounds < board.limits.questions
    if frame.confidence <= CLEAR_ENOUGH and frame.questions and may_ask:
        state.question_rounds += 1
        checkpoints.ask_person(board, goal, "question", "\n".join(frame.questions), goal.holder)
        return
    old = goal.definition
    goal.definition = replace(
        old,
        goal=old.goal or frame.goal,
        intent=old.intent or frame.intent,
        end_state=old.end_state or frame.end_state,
        must_haves=list(dict.fromkeys(old.must_haves + frame.must_haves))[:MAX_LINES],
        constraints=list(dict.fromkeys(old.constraints + frame.constraints))[:MAX_LINES],
    )
    state.framed = True
    goals.brief_people(board, goal, f"The goal, as I read it: {goal.definition.goal}", goal.holder)


def _conclude(board: BoardTransaction, goal: Task, report: tools.Conclude) -> None:
    must_haves = goals.must_haves(board, goal)
    if lacking := [str(item) for item in must_haves if item.state not in ("shown", "waived")]:
        raise Conflict("\n".join(["These have no evidence yet. Plan for them:", *lacking]))
    if goal.open_children:
        raise Conflict("Some of its tasks are open.")
    sections = [
        report.text,
        "## Must-haves",
        "\n".join(map(str, must_haves)),
        "## The commander's own review",
        f"{report.review}\n",
    ]
    output = m.AddOutput(task=goal.id, title="report.md", content="\n\n".join(sections))
    thread.add_output(board, goal, output, workspace=None)
    start = beginning(report.text, 500)
    goals.brief_people(board, goal, f"My report is ready.\n\n{start}", goal.holder)
    evidence = [Proof(item.number, str(item)[:2000]) for item in must_haves]
    lifecycle.hand_in(board, goal, "Its report is ready.", report.confidence, evidence)


def reassign(board: BoardTransaction, held: Task, call: tools.Reassign) -> None:
    """Have a task tried again. `held` is the goal or the triage that the commander is at."""
    id = call.task.strip().lower()
    task = board.task(id if board.has_task(id) else f"{held.id}.{id}")
    _require_reassignable(board, held, task)
    agent = board.address_of(call.assignee)
    if call.assignee.strip():
        if task.needed_type == CODE or "assignee" in task.meta.set_by_person:
            raise Conflict(f"Task {task.id} takes no other assignee.")
        excluded = attempts.excluded_agents(board, task)
        team = attempts.assignable_agents(board, task.needed_type)
        able = [name for name in team if name not in excluded]
        if agent not in able:
            raise NotFound(f"{call.assignee!r} cannot take it.", f"The team: {', '.join(able)}.")
        task.definition = replace(task.definition, assignee=agent)
        task.routing.preferred_agent = agent
    task.history.rescues += 1
    task.history.failures = 0
    task.routing.barred = []
    task.routing.offer = None
    task.work.news = f"{task.work.news}\nFrom the commander: {call.hint}".strip()
    board.add_entry(task, Comment(text=f"To {agent or 'be tried again'}: {call.hint}"))
    board.move_by_steps(task, "pending", call.hint, board.actor)
    board.mark_changed(task)


def _require_reassignable(board: BoardTransaction, held: Task, task: Task) -> None:
    """Allow only the commander's own tasks, and none that a guardrail or a person has stopped."""
    if held.meta.internal_kind == TRIAGE:
        in_charge = held.definition.about == task.id
    else:
        in_charge = goals.goal_of(board, task) is held
    if not in_charge:
        raise Denied(f"Task {task.id} is not yours to reassign.")
    is_waiting = task.status == "pending" and not task.is_goal
    # Filing a triage has counted as a rescue already.
    earlier_rescues = task.history.rescues - 1 if held.is_internal else task.history.rescues
    if not (task.wait.stranded or is_waiting) or earlier_rescues >= MAX_RESCUES:
        raise Conflict(f"Task {task.id} is {task.status}, and is for a person to decide on.")
