"""The rules for a plan: what makes it sound, when it needs a person, and how it lands."""

import re
from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from ....storage.errors import Error
from ....storage.text import headline
from ...agents.control_tools.commander_tools import Planned, Propose
from ...kernel import documents
from ...kernel.records import HUMAN
from ...safety import guardrails
from ...settings.run import RUN_SETTINGS
from ..dispatching import code_tasks
from ..messages import Background, FileTask
from ..records import ADDRESS, CODE, GENERAL, OWN_TYPES, REVIEW, Pipeline, Task, TaskDefinition
from ..reviews import internal_tasks, risks
from ..tasks import create, lifecycle
from ..tasks.states import CLOSED
from ..transaction import BoardTransaction
from . import goals
from .goals import Plan, PlanState
from .state import CLEAR, GoalState

MAX_VERSIONS = 100
MAX_MUST_HAVES = 50
UNATTENDED = 5  # Plans that may land in a row with no person's say.
OWN = ("title", "description", "type", "risk", "depends_on", "must_haves", "verify", "assignee")


def _pipelines(board: BoardTransaction, goal: Task) -> dict[str, Pipeline]:
    return documents.load(board.store, goal.background, Background).pipelines


def types(board: BoardTransaction, goal: Task, pipelines: dict[str, Pipeline]) -> list[str]:
    """Those that somebody on the team can carry out."""
    handled = {
        type for card in (board.builtin_workers | board.on_call).values() for type in card.handles
    }
    able = handled - {*internal_tasks.NEEDS.values(), *OWN_TYPES, CODE} | (handled & {REVIEW})
    able |= {CODE} if goal.project != GENERAL else set()
    able |= {GENERAL} if board.on_call else set()
    whole = (name for name, p in pipelines.items() if all(s.needs in able for s in p.stages))
    return sorted({*able - pipelines.keys(), *whole})


def _id(goal: Task, name: str) -> str:
    key = re.sub(r"[^a-z0-9_]+", "-", name.lower().removeprefix(f"{goal.id}.")).strip("-")
    return f"{goal.id}.{key[:24] or 'task'}"


def _terms(
    board: BoardTransaction, goal: Task, task: Planned, must_haves: list[str]
) -> TaskDefinition:
    return TaskDefinition(
        title=headline(task.title, 300) or task.id,
        description=task.description,
        intent=headline(f"It is one part of this goal: {goal.definition.goal}", 2000),
        constraints=goal.definition.constraints,
        must_haves=[text for number, text in enumerate(must_haves, 1) if number in task.covers],
        verify=task.verify,
        type=task.type.strip().lower(),
        risk=risks.higher(task.risk, goal.definition.risk),
        priority=goal.definition.priority,
        assignee=board.address_of(task.assignee) or task.assignee if task.assignee.strip() else "",
        depends_on=[*dict.fromkeys(_id(goal, name) for name in task.after)],
    )


def _drafted(
    board: BoardTransaction, goal: Task, command: GoalState, said: Propose
) -> tuple[Plan, list[str]]:
    """The proposal that stands, or else the plan in force, with `said` laid over it."""
    active, draft = (
        goals.plan_of(board, goal, n) for n in (command.active_plan, command.proposed_plan)
    )
    tasks = map(board.task, active.tasks if active else ())
    live = {task.id: task.definition for task in tasks if task.status != "cancelled"}
    wanted = dict(draft.tasks if draft else live)
    unnumbered = (
        re.sub(r"^\d+[.)] +", "", text) for text in said.new_must_haves
    )  # As it read them.
    more = [*(draft.must_haves if draft else ()), *unnumbered]
    must_haves = [*dict.fromkeys([*goal.definition.must_haves, *more])]
    given, drops = [_id(goal, task.id) for task in said.tasks], {_id(goal, n) for n in said.drop}
    slips = [f"{id} is there twice." for id, n in Counter([*given, *drops]).items() if n > 1]
    slips += [f"There is no task {id} to drop." for id in drops - wanted.keys()]
    numbers = {*said.waive, *(number for task in said.tasks for number in task.covers)}
    slips += [f"There is no must-have {n}." for n in numbers if not 0 < n <= len(must_haves)]
    for id, task in zip(given, said.tasks, strict=True):
        terms = _terms(board, goal, task, must_haves)
        terms = replace(
            terms, depends_on=[*dict.fromkeys(goal.definition.depends_on + terms.depends_on)]
        )
        wanted[id] = (
            replace(live[id], **{n: getattr(terms, n) for n in OWN}) if id in live else terms
        )
    wanted = {id: terms for id, terms in wanted.items() if id not in drops}
    differs = {
        id: [name for name in OWN if getattr(terms, name) != getattr(live[id], name)]
        for id, terms in wanted.items()
        if id in live
    }
    waived = [text for number, text in enumerate(must_haves, 1) if number in said.waive]
    plan = Plan(
        number=command.plan_count + 1,
        time=board.now,
        reason=said.reason,
        tasks=wanted,
        added=[id for id in wanted if id not in live],
        changed={id: names for id, names in differs.items() if names},
        dropped={id: terms for id, terms in live.items() if id not in wanted},
        must_haves=must_haves[len({*goal.definition.must_haves}) :],
        waived=[*dict.fromkeys([*(draft.waived if draft else ()), *waived])],
    )
    return plan, slips


def _order(board: BoardTransaction, plan: Plan) -> list[str]:
    """Each task after all that it waits for, with the links that people have made too."""
    waits, pending = dict[str, list[str]](), [*plan.tasks][::-1]
    while pending:
        if (id := pending.pop()) not in waits:
            now = board.task(id).definition.depends_on if board.has(id) else []
            touched = id in plan.added or id in plan.changed
            own = plan.tasks[id].depends_on if touched else now
            waits[id] = own + [child for _, child in board.index(f"under|{id}|")]
            pending += waits[id]
    return list(TopologicalSorter(waits).static_order())


def problems(board: BoardTransaction, goal: Task, plan: Plan) -> Iterator[str]:
    """All that would stop any part of it from landing."""
    assert goal.goal_state
    children = {task.id: task for task in board.found(f"under|{goal.id}|")}
    if not (plan.added or plan.changed or plan.dropped or plan.waived or plan.must_haves):
        yield "It changes nothing."
    if board.project(goal.project).state != "active":
        yield f"Project {goal.project} is not active."
    size = sum(id in plan.added or children[id].status not in CLOSED for id in plan.tasks)
    if size > board.limits.plan:
        yield f"It has {size} open tasks, and may have {board.limits.plan}."
        return
    if len(children) + len(plan.added) > create.MAX_CHILDREN or plan.number > MAX_VERSIONS:
        yield f"A goal has at most {create.MAX_CHILDREN:,} tasks and {MAX_VERSIONS} plans."
    if len(goal.definition.must_haves) + len(plan.must_haves) > MAX_MUST_HAVES:
        yield f"A goal has at most {MAX_MUST_HAVES} must-haves."
    for id in (*plan.added, *plan.changed):
        yield from (f"{id}: {said}" for said in _unfit(board, goal, plan.tasks[id]))
    for id in children.keys() & {*plan.added, *plan.changed, *plan.dropped}:
        yield from (f"{id}: {said}" for said in _fixed(children[id], plan))
    for id, terms in plan.tasks.items():
        known = {*plan.tasks, *(children[id].definition.depends_on if id in children else ())}
        unknown = (set(terms.depends_on) - known - {*goal.definition.depends_on}) | (
            plan.dropped.keys() & terms.depends_on
        )
        yield from (
            f"{id} waits for {other}, which is not in the plan." for other in sorted(unknown)
        )
    try:
        _order(board, plan)
    except CycleError as error:
        yield f"It has a cycle: {' → '.join(error.args[1])}."
    staying = {
        id: t.definition for id, t in children.items() if t.status != "cancelled"
    } | plan.tasks
    covered = {text for id, t in staying.items() if id not in plan.dropped for text in t.must_haves}
    for number, text in enumerate([*goal.definition.must_haves, *plan.must_haves], 1):
        if text not in {*covered, *goal.goal_state.waived, *plan.waived}:
            yield f"No task covers must-have {number}. Put {number} in the `covers` of one: {text}"


def _unfit(board: BoardTransaction, goal: Task, terms: TaskDefinition) -> Iterator[str]:
    able, settings = (
        types(board, goal, _pipelines(board, goal)),
        board.get(RUN_SETTINGS, goal.scope),
    )
    is_person = terms.assignee.startswith(HUMAN) and board.address_of(terms.assignee)
    by_hand = is_person and terms.type == GENERAL  # A person gets only what no worker could do.
    if terms.type not in able and not by_hand:
        yield f"Nobody handles the type {terms.type!r}. The types: {', '.join(able)}."
    agents = [] if terms.type == CODE else lifecycle.fit_for(board, terms.type)
    if terms.assignee and not (by_hand or terms.assignee in agents):
        yield f"{terms.assignee!r} cannot take it. Leave `assignee` out, and the board chooses."
    for command in terms.verify:
        if settings and (trip := guardrails.on_command(settings.guardrails, command)):
            yield str(trip)


def _fixed(task: Task, plan: Plan) -> Iterator[str]:
    new = plan.tasks.get(task.id, task.definition)
    if task.status == "done" or task.merging:
        yield "It is done, and stays as it is. Add another task."
    elif new.type != task.definition.type:
        yield "Its type is fixed. Drop it, and add a task with another id."
    elif names := [
        n for n in task.set_by_person if n in OWN and getattr(new, n) != getattr(task.definition, n)
    ]:
        yield f"A person has set its {names[0]}, which stays as it is."


def _needs_a_person(
    board: BoardTransaction, goal: Task, command: GoalState, plan: Plan
) -> list[str]:
    known = [board.task(id) for id in (*plan.added, *plan.changed, *plan.dropped) if board.has(id)]
    every = [*plan.tasks.values(), *(task.definition for task in known)]
    theirs = ("paused", "waiting_human", "escalated", "cancelled")
    reasons = {
        "Not every task is of low risk.": any(terms.risk != "low" for terms in every),
        "It follows a person's steer.": command.steered,
        "It follows a plan that was refused.": command.plan_refused,
        "It gives a must-have up.": plan.waived,
        "The commander is unsure of the goal.": not command.active_plan
        and command.confidence <= CLEAR,
        f"It is plan {UNATTENDED + 1} in a row with no person's say.": command.unattended_plans
        >= UNATTENDED,
        "It changes a task that was in a person's hands.": any(
            task.status in theirs and not (task.stranded or task.paused_with_parent)
            for task in known
        ),
    }
    return [why for why, holds in reasons.items() if holds]


def propose(board: BoardTransaction, goal: Task, command: GoalState, said: Propose) -> None:
    plan, slips = _drafted(board, goal, command, said)
    if found := [*slips, *problems(board, goal, plan)]:
        raise Error("\n- ".join(["Nothing of the plan was taken.", *found[:20]]))
    first = not (command.active_plan or command.proposed_plan or command.challenged)
    withdraw(board, goal, command, "withdrawn", f"Plan {plan.number} took its place.")
    command.plan_count = command.proposed_plan = plan.number
    command.challenged, command.approval_reasons = (
        not first,
        _needs_a_person(board, goal, command, plan),
    )
    touched = [plan.tasks[id] for id in (*plan.added, *plan.changed)]
    command.needs_plan_review = any(
        risks.BEFORE[terms.risk] for terms in (*touched, *plan.dropped.values())
    )
    command.paused_tasks = [*plan.changed, *plan.dropped]
    command.paused_tasks += [
        id for id, t in plan.tasks.items() if {*command.paused_tasks} & {*t.depends_on}
    ]
    gate = goal.gate
    gate.passed, gate.doubts, gate.objection, gate.approach = [], [], "", str(plan)
    goals.keep(board, goal, plan)


def withdraw(
    board: BoardTransaction, goal: Task, command: GoalState, state: PlanState, why: str
) -> None:
    if plan := goals.plan_of(board, goal, command.proposed_plan):
        plan.state, plan.outcome = state, why
        goals.keep(board, goal, plan)
    command.proposed_plan, command.paused_tasks, command.approval_reasons = 0, [], []
    board.stir(goal)


def land(board: BoardTransaction, goal: Task, command: GoalState) -> None:
    """The board may have moved since it was proposed, so it is checked again, whole, first."""
    plan = goals.plan_of(board, goal, command.proposed_plan)
    assert plan
    if found := list(problems(board, goal, plan)):
        withdraw(board, goal, command, "withdrawn", why := " ".join(found[:20]))
        goals.wake(board, goal, f"Plan {plan.number} no longer fits the board. {why}")
        return
    actor, board.actor, said = board.actor, goal.holder, f"Plan {plan.number}: {plan.reason}"
    order = [id for id in _order(board, plan) if id in plan.added or id in plan.changed]
    for task in map(board.task, plan.dropped):
        board.bring(task, "cancelled", f"It is dropped. {said}", goal.holder)
        task.dropped = True
    for task in map(board.task, filter(board.has, order)):
        _restart(board, task, plan.tasks[task.id], said)
    for id in order:
        if board.has(id):
            task = board.task(id)
            create.amend(
                board,
                task,
                replace(task.definition, **{n: getattr(plan.tasks[id], n) for n in OWN}),
            )
        else:
            pipeline = _pipelines(board, goal).get(plan.tasks[id].type)
            asked = FileTask(definition=plan.tasks[id], parent=goal.id, pipeline=pipeline)
            create.file_task(board, asked, goal.holder, planned=id)
    board.actor = actor
    goal.definition = replace(
        goal.definition, must_haves=[*goal.definition.must_haves, *plan.must_haves]
    )
    if old := goals.plan_of(board, goal, command.active_plan):
        old.state = "superseded"
        goals.keep(board, goal, old)
    approved = "approval" in goal.gate.passed
    command.active_plan, command.waived = plan.number, [*command.waived, *plan.waived]
    command.steered = command.plan_refused = False
    command.unattended_plans = 0 if approved else command.unattended_plans + 1
    why = f"{actor} approved it." if approved else "Every task is of low risk."
    withdraw(board, goal, command, "active", why)
    goal.gate.adverse_verdicts, goal.gate.doubts = 0, []
    counts = {"new": plan.added, "changed": plan.changed, "dropped": plan.dropped}
    told = ", ".join(f"{len(ids)} {how}" for how, ids in counts.items() if ids) or "the same"
    goals.brief(
        board, goal, f"Plan {plan.number} is in force. Tasks: {told}. {plan.reason}", ADDRESS
    )


def _restart(board: BoardTransaction, task: Task, new: TaskDefinition, why: str) -> None:
    """Links that go are cut first, so that no cycle forms on the way."""
    for member in create.family(board, task)[1:]:
        if member.status not in CLOSED:
            board.move(member, "cancelled", why)
    board.bring(task, "pending", why, board.actor)
    code_tasks.let_go(board, task)
    task.failures, task.dropped, task.paused_with_parent = 0, False, False
    task.stage = next(iter(task.definition.stages), "")
    kept = [id for id in task.definition.depends_on if id in new.depends_on]
    create.amend(board, task, replace(task.definition, depends_on=kept))
