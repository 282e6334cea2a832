"""The consequences of a change: for a task's own work, its parent and its dependents.

Each step brings one thing into line with the task as it now is, so it can be repeated.
"""

from ..kernel.instructions import Cancel, Remind
from ..kernel.records import HUMAN
from . import checkpoints, coding, commander, gate, generalists, goals, learning, risks, working
from .messages import Assigned, Claim, Due, Withdrawn
from .records import CODE, RUNNER, Task
from .sheet import Sheet
from .states import AFRESH, CLOSED, HELD


def settle(sheet: Sheet) -> None:
    while sheet.stirred:
        task = sheet.stirred.pop(next(iter(sheet.stirred)))
        for step in _STEPS:
            step(sheet, task)
        sheet.reindex(task)


def _dependencies(sheet: Sheet, task: Task) -> None:
    gate.leave(task)
    if task.status in HELD:
        task.gated = False
    overtaken = [id for id, tree in task.provisional.items() if sheet.task(id).candidate != tree]
    if overtaken and task.status not in CLOSED:
        task.base, task.tree, task.provisional, task.news = None, None, {}, ""
        task.stage = next(iter(task.terms.stages), "")
        sheet.announce("task.stale", task)
        was_paused = task.status == "paused"
        sheet.bring(task, "pending", f"It is stale: {overtaken[0]} was decided otherwise.")
        coding.let_go(sheet, task)
        if was_paused:
            sheet.move(task, "paused", task.reason)
    for other in list(map(sheet.task, task.provisional)):
        if other.status == "done":
            del task.provisional[other.id]
    if task.landing and (first := [other.id for other in sheet.unmet(task)]):
        task.reason = f"It is accepted, and goes onto the main line after {', '.join(first)}."
    if task.status != "pending" and not task.unblocks:
        return
    hopeful = task.wants == CODE and sheet.project(task.project).provisional and not task.wary
    waits = [
        other.id
        for other in sheet.unmet(task)
        if not (hopeful and other.candidate is not None and other.project == task.project)
    ]
    waits += ["its subtasks"] * bool(task.attempts and task.open_children and not task.command)
    task.gated = not (waits or task.duty) and bool(risks.due(task))
    if waits or (task.gated and not task.command):
        waits = waits or ["the review of its plan"]
        sheet.bring(task, "blocked", f"It waits for {', '.join(waits)}.")
        task.unblocks = True
    elif task.unblocks:
        sheet.move(task, "pending")


def _subtasks(sheet: Sheet, task: Task) -> None:
    if not task.children:
        return
    leads = f"{task.status} {task.command.held if task.command else ''}"
    for child in sheet.found(f"under|{task.id}|") if task.led != leads else ():
        if task.status == "cancelled" and child.status not in CLOSED:
            sheet.move(child, "cancelled", "Its parent is cancelled.")
        elif why := _holds(task, child):
            _pause_beneath(sheet, child, why)
        elif child.paused_with_parent and child.paused_from:
            sheet.move(child, child.paused_from)
    task.led = leads
    if task.command:
        return
    if task.status == "pending" and not (task.attempts or task.open_children or task.own_work):
        done = f"{task.children.get('done', 0)} of {sum(task.children.values())} done"
        said = f"Its subtasks have ended, {done}. Make it done, or pending to have it worked on."
        sheet.move(task, "waiting_human", said)
    elif task.status == "waiting_human" and task.open_children and not task.attempts:
        sheet.move(task, "pending")


def _holds(parent: Task, child: Task) -> str:
    if parent.command and child.id in parent.command.held:
        return f"Plan {parent.command.proposal} of {parent.id} would change it, and is not decided."
    return "Its parent is paused." * (parent.status == "paused")


def _pause_beneath(sheet: Sheet, child: Task, why: str) -> None:
    if "paused" in child.moves:
        sheet.move(child, "paused", why)
        child.paused_with_parent = True


def _tidy(sheet: Sheet, task: Task) -> None:
    status = task.status
    if task.parent and (why := _holds(sheet.task(task.parent), task)):
        _pause_beneath(sheet, task, why)  # Such as one that was blocked when that began.
    if status != "pending" and task.round:
        sheet.out.append(Cancel(f"offer/{task.id}"))
    if status != "pending":
        task.asked, task.round = None, 0
    if status in (*AFRESH, "escalated") and not (task.run and status == "escalated"):
        working.close_attempt(sheet, task, status)
    if status in AFRESH:
        if not task.duty and (
            task.merged or task.tree == task.base
        ):  # It starts from the line as that will be.
            task.base, task.tree, task.provisional, task.merged = None, None, {}, False
        task.candidate = None
        coding.let_go(sheet, task)
    if status not in ("review", "paused"):
        task.landing = False
    if status not in ("waiting_human", "paused"):
        checkpoints.withdraw(sheet, task)


def _work(sheet: Sheet, task: Task) -> None:
    ours = task.holder == RUNNER or task.holder in sheet.crew
    if task.status == "claimed" and ours:
        sheet.move(task, "working")
    was, now = task.engaged, (task.status, task.attempts) if task.status in HELD else None
    if was == now:
        return
    task.engaged, before = now, task.engaged_with
    task.engaged_with = task.holder if now else ""
    if was and not (now and now[1] == was[1]):
        _stop(sheet, task, before)
    if not now:
        return
    task.heard = sheet.now
    if task.holder == RUNNER:
        coding.engage(sheet, task)
    elif ours:
        coding.launch(sheet, task)
    elif task.holder.startswith(HUMAN):
        if sheet.actor != task.holder:
            sheet.notify("assigned", task.terms.title, task.id, task.holder)
    else:
        watch(sheet, task)
        if sheet.actor != task.holder or not (was or sheet.envelope.holds(Claim)):
            sheet.send(
                task.holder,
                Assigned(task.id, task.project, f"{task.terms.title}\n{task.news}".strip()),
            )


def watch(sheet: Sheet, task: Task) -> None:
    """Until an attached agent's claim or work lapses."""
    allowed = sheet.limits.claim if task.status == "claimed" else sheet.limits.silence
    sheet.out.append(Remind(f"lapse/{task.id}", task.heard + allowed - sheet.now, Due()))


def lapse(sheet: Sheet, task: Task) -> None:
    claimed = task.status == "claimed"
    allowed = sheet.limits.claim if claimed else sheet.limits.silence
    if task.status in HELD and sheet.now < task.heard + allowed - 0.01:
        watch(sheet, task)
    elif task.status in HELD:
        why = f"{task.holder} {'did not start' if claimed else 'was silent'} for {allowed:g} s."
        sheet.announce("health.found", task, why, finding="silent_agent")
        working.fail(sheet, task, why, lapsed=True)


def _stop(sheet: Sheet, task: Task, holder: str) -> None:
    sheet.out.append(Cancel(f"lapse/{task.id}"))
    if holder == RUNNER:
        coding.pause(sheet, task)
    elif holder in sheet.crew:
        generalists.stop(sheet, task, holder)
    elif holder in sheet.attached and sheet.actor != holder:
        sheet.send(
            holder, Withdrawn(task.id, task.project, f"It is {task.status}. {task.reason}".strip())
        )


def _parent(sheet: Sheet, task: Task) -> None:
    if task.parent and task.counted != task.shown:
        counts = (parent := sheet.task(task.parent)).children
        if task.counted:
            counts[task.counted] -= 1
        counts[task.shown], task.counted = counts.get(task.shown, 0) + 1, task.shown
        sheet.stir(parent)
        if parent.command and task.shown in (*CLOSED, "escalated") and not task.dropped:
            why = task.reason * (task.status == "escalated")
            goals.wake(sheet, parent, f"{task.id} is {task.shown}. {why}")


def _dependents(sheet: Sheet, task: Task) -> None:
    gives = f"{task.status if task.status in CLOSED else ''} {task.candidate}"
    if gives == (task.gives or " None"):
        return
    task.gives = gives
    waiting = [other for other in sheet.found(f"after|{task.id}|") if other.status not in CLOSED]
    for other in waiting:
        sheet.stir(other)
    for other in sheet.found(f"upon|{task.id}|"):
        sheet.stir(other)
    stuck = [other.id for other in waiting if not other.attempts]
    if stuck and task.status == "cancelled":
        said = f"{', '.join(stuck[:10])} cannot start, since {task.id} is cancelled."
        sheet.notify("stuck", said, stuck[0])
        sheet.announce("health.found", task, said, finding="stuck_plan")
        for goal in filter(None, (goals.goal_of(sheet, other) for other in waiting)):
            sheet.stir(goal)


_STEPS = (
    *(_dependencies, _subtasks, _tidy, gate.advance, commander.advance),
    *(_work, _parent, _dependents, learning.advance),
)
