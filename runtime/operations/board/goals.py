"""Giving the commander a goal, talking to it, and deciding on its plans and its report."""

from itertools import islice
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.agents.budgets import BUDGETS, Budget, spent
from ....actors.board import index
from ....actors.board import messages as m
from ....actors.board.planning import goals, standing
from ....actors.board.planning.budget import with_amounts
from ....actors.board.planning.goals import PLANS, MustHave, Plan
from ....actors.board.planning.standing import Stage, Waits
from ....actors.board.records import INDEX
from ....actors.board.tasks.definition import GOAL, Lines, Prose, Risk, Word
from ....actors.board.tasks.entries import ENTRIES, AnyEntry, Checkpoint, Comment, Output, Review
from ....actors.board.tasks.records import TASKS, Task
from ....actors.board.transaction import BoardTransaction
from ....actors.models.base import Usage
from ....actors.settings.run import Count, Dollars
from ....storage.content import trees
from ....storage.db.database import Txn
from ....storage.errors import Conflict, Error, NotFound
from ..base import Caller, Operation, Wait
from ..edits import Seen, guarded_edit, require_unchanged
from ..paging import Page, Paged, page_by_number, page_by_position
from .projects import find_project, let_board_catch_up
from .tasks import ANY, AddTask, TaskView, task_view

MAX_CHAT = 200
Tokens = Annotated[Count, Meta(description="For the goal and all its tasks. 0 changes nothing.")]


class GoalView(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    number: int
    stage: Stage
    waits: Waits  # For what a person must give.
    waiting_tasks: list[str]  # Those of its tasks that wait for a person.
    thinking: bool  # The commander is at work, or is about to be.
    task: TaskView  # The goal itself, with its definition.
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


def _view(txn: Txn, goal: Task) -> GoalView:
    state = goal.goal_state
    assert state
    tasks = (TASKS.get(txn, id) for id in INDEX.values(txn, index.children(goal.id)))
    return GoalView(
        id=goal.id,
        number=goal.meta.number,
        stage=standing.stage_of(goal, state),
        waits=standing.waits_for(txn, goal),
        waiting_tasks=[task.id for task in tasks if task and task.waits_for_a_person],
        thinking=standing.commander_is_thinking(txn, goal, state),
        task=task_view(goal),
        ambiguity=state.ambiguity,
        confidence=state.confidence,
        active=state.active_plan,
        proposal=state.proposed_plan,
        versions=state.plan_count,
    )


def _find(txn: Txn, id: str) -> Task:
    task = TASKS.get(txn, TASKS.completed(txn, id, "goal"))
    if not task or not task.goal_state:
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
            project = find_project(txn, self.project).id if self.project else index.ALL_PROJECTS
            ids = INDEX.items_before(txn, index.goals(project), self.before_key)
            return page_by_number(self, (_view(txn, _find(txn, id)) for _, id in ids))


class ShowGoal(Operation[Goal], frozen=True):
    """Show a goal with its tasks and chat. With `wait`, wait until `entries` exceeds `seen`."""

    ROUTE = "GET /api/goals/{goal}"
    NEEDS = "view"
    goal: Word
    seen: Annotated[int, Meta(ge=0, le=10**9)] = 0
    wait: Wait = 0

    def perform(self, caller: Caller) -> Goal:
        let_board_catch_up(caller)
        caller.wait_until(lambda txn: _find(txn, self.goal).meta.entry_count > self.seen, self.wait)
        with caller.store.read() as txn:
            board = BoardTransaction.read_only(caller.store, txn)
            goal = _find(txn, self.goal)
            reports = [output for output in board.outputs(goal) if output.name == "report.md"]
            report = trees.content(caller.store, reports[0].file) if reports else b""
            return Goal(
                **msgspec.structs.asdict(_view(txn, goal)),
                must_haves=goals.must_haves(board, goal),
                tasks=[task_view(child) for child in board.children_of(goal)],
                chat=_chat(txn, goal),
                report=report.decode(errors="replace"),
                usage=spent(txn, goal.id),
                budget=BUDGETS.get(txn, goal.id),
                entries=goal.meta.entry_count,
                served=bool(caller.runtime.url),
            )


def _chat(txn: Txn, goal: Task) -> list[AnyEntry]:
    """Return the last entries of the goal's chat, oldest first."""
    entries = ENTRIES.backwards(txn, f"{goal.id}|")
    newest_first = (e for e in entries if isinstance(e, Comment | Checkpoint | Review | Output))
    return list[AnyEntry](islice(newest_first, MAX_CHAT))[::-1]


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
        add_task = AddTask(
            project=self.project or ANY,
            id=self.id,
            type=GOAL,
            description=self.text,
            risk=self.risk,
            must_haves=self.must_haves,
            constraints=self.constraints,
            verify=self.verify,
        )
        limits = caller.runtime.apply_settings().board
        default = Budget(limits.goal_tokens, limits.goal_dollars)
        budget = with_amounts(default, self.tokens, self.dollars)
        return ShowGoal(add_task.file(caller, budget).id).perform(caller)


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
            caller.propose(m.SetBudget(task=id, tokens=self.tokens, dollars=self.dollars))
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
            goal = _find(txn, self.goal)
            view = _view(txn, goal)
        if not caller.earlier_outcome():
            require_unchanged(f"goal {goal.id}", self.seen, view.task)
            if self.plan not in (0, view.proposal):
                hint = f"See `folkmoot goal plan {goal.id}`."
                raise Conflict(f"Plan {self.plan} no longer waits.", hint)
            approves = self.decision == "approve"
            caller.propose(
                standing.decision_on(goal, view.waits, approves=approves, text=self.text)
            )
        return ShowGoal(goal.id).perform(caller)


class ListPlans(Paged[Plan], frozen=True, kw_only=True):
    """List the versions of a goal's plan, each with its reason and its changes."""

    ROUTE = "GET /api/goals/{goal}/plans"
    NEEDS = "view"
    goal: Word

    def perform(self, caller: Caller) -> Page[Plan]:
        with caller.store.read() as txn:
            return page_by_position(self, PLANS.values(txn, f"{_find(txn, self.goal).id}|"))
