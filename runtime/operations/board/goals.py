"""Giving the commander a goal, talking to it, and deciding on its plans and its report."""

from itertools import islice
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.agents.budgets import BUDGETS, Budget, spent
from ....actors.board import index
from ....actors.board import messages as m
from ....actors.board.planning import goals
from ....actors.board.planning.goals import PLANS, MustHave, Plan
from ....actors.board.records import GOAL, INDEX, TASKS, Lines, Prose, Risk, Task, Word
from ....actors.board.tasks.entries import ENTRIES, AnyEntry, Checkpoint, Comment, Output, Review
from ....actors.board.transaction import BoardTransaction
from ....actors.kernel.instructions import Announce, Put
from ....actors.models.base import Usage
from ....actors.safety.approvals import REQUESTS, Answer
from ....actors.settings.run import Count, Dollars
from ....storage.content import trees
from ....storage.db.database import Txn
from ....storage.errors import Conflict, Error, NotFound
from ..base import Caller, Operation, Wait
from ..edits import Seen, guarded_edit, require_unchanged
from ..paging import Page, Paged, page_by_number, page_by_position
from .projects import find_project, let_board_catch_up
from .tasks import ANY, AddTask, TaskView, task_view

Stage = Literal["exploring", "planning", "executing", "reporting", "done", "cancelled"]
Waits = Literal["", "answer", "approval", "acceptance", "meeting", "help", "resumption"]
MAX_CHAT = 200
Tokens = Annotated[Count, Meta(description="For the goal and all its tasks. 0 changes nothing.")]


class GoalView(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    number: int
    stage: Stage
    waits: Waits  # For what a person must give.
    thinking: bool  # The commander is at work, or is about to be.
    task: TaskView  # The goal itself, with its terms.
    ambiguity: float
    confidence: float
    active: int  # The number of the plan in force.
    proposal: int
    versions: int


class Goal(GoalView, frozen=True, kw_only=True):
    must_haves: list[MustHave]
    tasks: list[TaskView]
    chat: list[AnyEntry]
    report: str
    usage: Usage  # Of the commander and of all its tasks.
    budget: Budget | None
    entries: int
    served: bool  # A service is running, without which nothing moves.


def _waits(txn: Txn, task: Task) -> Waits:
    request = REQUESTS.get(txn, task.checkpoint)
    waits: dict[Waits, object] = {
        "resumption": task.status == "paused",
        "answer": request and request.need.kind == "question",
        "approval": request,
        "meeting": task.gate.step == "meeting",
        "acceptance": task.gate.step == "person",
        "help": task.status in ("escalated", "failed", "waiting_human"),
    }
    found: list[Waits] = [name for name, holds in waits.items() if holds]
    return found[0] if found else ""


def _view(txn: Txn, task: Task) -> GoalView:
    assert task.goal_state
    command = task.goal_state
    stage: Stage = (
        "executing" if command.active_plan else "planning" if command.framed else "exploring"
    )
    if task.status == "done" or task.status == "cancelled":
        stage = task.status
    due = task.status == "pending" and command.needs_turn(task.open_children)
    replying = (reply := TASKS.get(txn, command.reply_task)) and reply.status in (
        "pending",
        "working",
    )
    return GoalView(
        id=task.id,
        number=task.number,
        stage="reporting" if task.gate.handed_in else stage,
        waits=_waits(txn, task),
        thinking=bool(due or replying) or task.status == "working",
        task=task_view(task),
        ambiguity=command.ambiguity,
        confidence=command.confidence,
        active=command.active_plan,
        proposal=command.proposed_plan,
        versions=command.plan_count,
    )


def _find(txn: Txn, id: str) -> Task:
    if not (task := TASKS.get(txn, TASKS.completed(txn, id, "goal"))) or not task.goal_state:
        raise NotFound(f"There is no goal {id[:100]!r}.", "See `folkmoot goal list`.")
    return task


class ListGoals(Paged[GoalView], frozen=True, kw_only=True):
    """List goals, newest first."""

    ROUTE = "GET /api/goals"
    NEEDS = "view"
    project: Word = ""

    def perform(self, caller: Caller) -> Page[GoalView]:
        let_board_catch_up(caller)
        with caller.store.read() as txn:
            where = find_project(txn, self.project).id if self.project else index.ALL_PROJECTS
            ids = INDEX.items_before(txn, index.goals(where), self.before)
            return Page(*page_by_number(self, (_view(txn, _find(txn, id)) for _, id in ids)))


class ShowGoal(Operation[Goal], frozen=True):
    """Show a goal with its tasks and chat. With `wait`, wait until `entries` exceeds `seen`."""

    ROUTE = "GET /api/goals/{goal}"
    NEEDS = "view"
    goal: Word
    seen: Annotated[int, Meta(ge=0, le=10**9)] = 0
    wait: Wait = 0

    def perform(self, caller: Caller) -> Goal:
        let_board_catch_up(caller)
        caller.kernel.poll(
            lambda txn: _find(txn, self.goal).entry_count > self.seen or None, self.wait
        )
        with caller.store.read() as txn:
            board, task = BoardTransaction.read_only(caller.store, txn), _find(txn, self.goal)
            entries = ENTRIES.backwards(txn, f"{task.id}|")
            chat = (e for e in entries if isinstance(e, Comment | Checkpoint | Review | Output))
            reports = (
                trees.content(caller.store, o.file)
                for o in board.outputs(task)
                if o.name == "report.md"
            )
            return Goal(
                **msgspec.structs.asdict(_view(txn, task)),
                must_haves=goals.must_haves(board, task),
                tasks=[task_view(child) for child in board.children_of(task)],
                chat=list[AnyEntry](islice(chat, MAX_CHAT))[::-1],
                report=next(reports, b"").decode(errors="replace"),
                usage=spent(txn, task.id),
                budget=BUDGETS.get(txn, task.id),
                entries=task.entry_count,
                served=bool(caller.runtime.url),
            )


class StartGoal(Operation[Goal], frozen=True):
    """Give the commander a goal."""

    ROUTE = "POST /api/goals"
    NEEDS = "manage"
    text: Prose
    project: Word = "general"
    id: Word = ""
    risk: Annotated[Risk, Meta(description="The least that its tasks have.")] = "low"
    must_haves: Lines = []
    constraints: Lines = []
    verify: Lines = []
    tokens: Tokens = 0
    dollars: Dollars | None = None

    def perform(self, caller: Caller) -> Goal:
        if not self.text.strip():
            raise Error("The goal is empty.", "Say what you want, however roughly.")
        same = ("id", "risk", "must_haves", "constraints", "verify")
        terms = {name: getattr(self, name) for name in same}
        added = AddTask(project=self.project or ANY, description=self.text, type=GOAL, **terms)
        usual = caller.runtime.apply_settings().board
        budget = _changed(Budget(usual.goal_tokens, usual.goal_dollars), self.tokens, self.dollars)
        return ShowGoal(added.file(caller, budget).id).perform(caller)


def _changed(budget: Budget, tokens: int, dollars: float | None) -> Budget:
    return Budget(tokens or budget.tokens, budget.dollars if dollars is None else dollars)


class SetGoalBudget(Operation[Goal], frozen=True):
    """Change what a goal and all its tasks may spend. For dollars, 0 is no limit."""

    ROUTE = "POST /api/goals/{goal}/budget"
    NEEDS = "manage"
    goal: Word
    tokens: Tokens = 0
    dollars: Dollars | None = None
    seen: Seen = {}  # Of its budget.

    def perform(self, caller: Caller) -> Goal:
        with caller.store.read() as txn:
            id = _find(txn, self.goal).id

        def read(caller: Caller) -> Budget:
            with caller.store.read() as txn:
                return BUDGETS.find(txn, id, "budget")

        with guarded_edit(caller, f"the budget of goal {id}", self.seen, read):
            budget = _changed(read(caller), self.tokens, self.dollars)
            said = Announce("goal.budget", id, {"task": id, **msgspec.structs.asdict(budget)})
            caller.kernel.submit(caller.me, [Put(BUDGETS, id, budget), said], caller.key)
        return ShowGoal(id).perform(caller)


class TellCommander(Operation[Goal], frozen=True):
    """Answer the commander's questions, ask how it is going, or steer."""

    ROUTE = "POST /api/goals/{goal}/messages"
    NEEDS = "manage"
    goal: Word
    text: Annotated[str, Meta(max_length=10_000)]

    def perform(self, caller: Caller) -> Goal:
        with caller.store.read() as txn:
            id = _find(txn, self.goal).id
        if not self.text.strip():
            raise Error("There is no text.")
        caller.propose(m.Tell(task=id, text=self.text))
        return ShowGoal(id).perform(caller)


class DecideGoal(Operation[Goal], frozen=True):
    """Approve or refuse what a goal waits with: a plan, or its report."""

    ROUTE = "POST /api/goals/{goal}/decisions"
    NEEDS = "decide"
    goal: Word
    decision: Literal["approve", "refuse"]
    text: Annotated[str, Meta(max_length=10_000)] = ""
    plan: Annotated[
        int, Meta(ge=0, le=10**9, description="Only if it is this plan that waits.")
    ] = 0
    seen: Seen = {}  # Of its `task`.

    def perform(self, caller: Caller) -> Goal:
        with caller.store.read() as txn:
            view = _view(txn, _find(txn, self.goal))
        if caller.earlier_outcome():
            return ShowGoal(view.id).perform(caller)
        require_unchanged(f"goal {view.id}", self.seen, view.task)
        yes = self.decision == "approve"
        if self.plan not in (0, view.proposal):
            raise Conflict(
                f"Plan {self.plan} no longer waits.", f"See `folkmoot goal plan {view.id}`."
            )
        if not (yes or self.text.strip()):
            raise Error("Say what is to be different.")
        if view.waits == "approval":
            verdict = "allowed" if yes else "denied"
            caller.propose(Answer(request=view.task.checkpoint, verdict=verdict, text=self.text))
        elif view.task.own_status == "review":
            verdict = "approved" if yes else "needs_revision"
            caller.propose(
                m.AddReview(
                    task=view.id, version=view.task.version, verdict=verdict, text=self.text
                )
            )
        else:
            raise Conflict(f"Goal {view.id} has no plan or report that waits for you.")
        return ShowGoal(view.id).perform(caller)


class ListPlans(Paged[Plan], frozen=True, kw_only=True):
    """List the versions of a goal's plan, each with its reason and its changes."""

    ROUTE = "GET /api/goals/{goal}/plans"
    NEEDS = "view"
    goal: Word

    def perform(self, caller: Caller) -> Page[Plan]:
        with caller.store.read() as txn:
            return Page(*page_by_position(self, PLANS.values(txn, f"{_find(txn, self.goal).id}|")))
