"""`folkmoot goal`."""

from collections.abc import Iterator
from typing import Any

import click
from rich.console import RenderableType

from ....actors.board.planning.goals import Plan
from ....actors.board.tasks import entries as e
from ....actors.board.tasks.definition import GENERAL, Risk
from ....actors.kernel.records import HUMAN
from ....storage.errors import NotFound
from ....storage.text import headline
from ...operations import labels, wording
from ...operations.board.goals import (
    DecideGoal,
    Goal,
    ListGoals,
    ListPlans,
    SetGoalBudget,
    ShowGoal,
    StartGoal,
    TellCommander,
    Waits,
)
from ...operations.paging import Page
from .. import drawing
from ..options import choose_project, one_of, project_option
from ..terminal import Terminal, command, plain

tokens_option = click.option(
    "--budget",
    "tokens",
    type=click.IntRange(0, 10**12),
    default=0,
    help="Tokens, for all its tasks.",
)
dollars_option = click.option(
    "--dollars", type=click.FloatRange(0, 10**9), help="Dollars, for all its tasks. 0 is no limit."
)
ENDED = ("done", "cancelled")
NEXT_STEPS: dict[Waits, tuple[str, ...]] = {
    "answer": ('goal say {} "your answer"',),
    "approval": ("goal plan {}", "goal approve {}", 'goal refuse {} "why"'),
    "acceptance": ("goal approve {}", 'goal refuse {} "why"'),
    "meeting": ("meeting show {}",),
    "help": ('goal say {} "a hint, to have it try again"',),
    "resumption": ("task status {} resume",),
    "": ("goal follow {}",),
}
detach_option = click.option("--detach", "-d", is_flag=True, help="Do not wait for the commander.")


class Goals(click.Group):
    """The group `goal`, which takes `goal TEXT` as `goal start TEXT`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, "-h", "--help"):
            # One word alone is more likely a mistyped command than a goal.
            is_one_word = args[0].isascii() and args[0].isalpha()
            if not is_one_word:
                args = ["start", *args]
        return super().parse_args(ctx, args)


@click.group(cls=Goals, subcommand_metavar='"TEXT" | COMMAND [ARGS]...')
def goal() -> None:
    """Give the commander a goal, as in: folkmoot goal "Make the app easier to install"."""


def _chat_line(entry: e.AnyEntry) -> RenderableType:
    text = entry.text
    if isinstance(entry, e.Review):
        text = f"{entry.outcome.replace('_', ' ').capitalize()}. {text}"
    elif isinstance(entry, e.Output):
        text = f"It hands in {entry.title}."
    style = "dim" if entry.by.startswith(HUMAN) else ""
    if isinstance(entry, e.Checkpoint):
        style = "bold"
    return plain(f"{entry.by.removeprefix(HUMAN)}: {text}".strip().replace("\n", "\n  "), style)


def _draw_goal(view: Goal) -> Iterator[RenderableType]:
    waits = f", and waits for your {view.waits}" if view.waits else ""
    if view.waiting_tasks and not view.waits:
        waits = f", and waits for you on {', '.join(view.waiting_tasks)}"
    yield plain(f"\n{view.id} is {view.stage}{waits}: {view.task.title}", "bold")
    yield plain(wording.budget_use(view.usage, view.budget), "dim")
    if view.waits == "help":
        yield plain(view.task.reason, "red")
    if view.waits == "acceptance":
        yield plain(f"{view.report}{' '.join(view.task.doubts)}".strip())
    else:
        yield from (plain(item) for item in view.must_haves)
    if view.tasks:
        rows = (
            (
                t.id,
                drawing.task_status(t.status),
                t.type,
                t.risk,
                headline(t.title, 60),
            )
            for t in view.tasks
        )
        yield drawing.table("Task", "Status", "Type", "Risk", "Title", rows=rows)
    if steps := _next_steps(view):
        yield plain("\n  folkmoot ".join(["Next:", *steps]))


def _next_steps(view: Goal) -> list[str]:
    has_changes = any(task.changes for task in view.tasks)
    if view.stage == "done" and has_changes and view.task.project != GENERAL:
        return [f"apply {view.task.project}"]
    steps = [f"task show {task.id}" for task in view.tasks if task.yours]
    if view.stage not in ENDED:
        steps += [step.format(view.id) for step in NEXT_STEPS[view.waits]]
        if not view.served:
            steps.insert(0, "serve    # Nothing moves without it")
    return steps


def _follow_goal(
    terminal: Terminal, view: Goal, seen: int, *, detach: bool, until_idle: bool = False
) -> None:
    """Print the chat after entry `seen`, until a person is needed who is not there.

    With `until_idle`, stop as soon as the commander rests.
    """
    terminal.interrupt_message = f"The goal goes on. See: folkmoot goal show {view.id}"
    while True:
        terminal.show(*(_chat_line(entry) for entry in view.chat if entry.number > seen))
        seen = view.entries
        moving = view.thinking or bool(view.task.awaits and not view.waits)
        if detach or not view.served:
            break
        if not moving:
            if terminal.interactive and view.waits in ("answer", "approval", "acceptance"):
                if view.waits == "acceptance":
                    terminal.show(plain(view.report))
                view = terminal.call(_prompt(view))
                seen += 1  # What the person typed is not printed again.
                continue
            needed = view.waits or any(task.yours for task in view.tasks)
            if until_idle or needed or view.stage in ENDED:
                break
        view = terminal.call(ShowGoal(view.id, seen, wait=2))
    terminal.result(view, *_draw_goal(view))


def _prompt(view: Goal) -> TellCommander | DecideGoal:
    if view.waits == "answer":
        return TellCommander(view.id, click.prompt("Your answer"))
    reply: str = click.prompt("Type yes to approve it, or say what is to be different")
    seen = {"version": view.task.version}
    if reply.strip().lower() in ("y", "yes"):
        return DecideGoal(view.id, "approve", plan=view.proposal, seen=seen)
    return DecideGoal(view.id, "refuse", reply, view.proposal, seen)


@goal.command()
@click.argument("text")
@project_option
@click.option("--id", default="", help="By default, g and a number.")
@click.option("--risk", type=one_of(Risk), default="low", help="The least that its tasks have.")
@click.option(
    "--must-have", "must_haves", multiple=True, help="What there must be evidence for. Repeat it."
)
@click.option("--constraint", "constraints", multiple=True, help="A limit on how. Repeat it.")
@click.option("--verify", multiple=True, metavar="COMMAND", help="It must succeed at the end.")
@tokens_option
@dollars_option
@detach_option
@command
def start(terminal: Terminal, project: str, detach: bool, **fields: Any) -> None:
    """Give a goal, and follow it until it needs you. The word `start` can be left out."""
    fields["project"] = choose_project(terminal, project) or GENERAL
    _follow_goal(terminal, terminal.call_with(StartGoal, **fields), seen=0, detach=detach)


@goal.command()
@click.argument("id")
@tokens_option
@dollars_option
@command
def budget(terminal: Terminal, id: str, tokens: int, dollars: float | None) -> None:
    """Show or change what a goal and all its tasks may spend."""
    changes = tokens or dollars is not None
    view = terminal.call(SetGoalBudget(id, tokens, dollars) if changes else ShowGoal(id))
    terminal.result(view, plain(wording.budget_use(view.usage, view.budget)))


@goal.command()
@click.argument("id")
@command
def follow(terminal: Terminal, id: str) -> None:
    """Print the briefings as they come, until the goal needs you."""
    view = terminal.call(ShowGoal(id))
    all_but_last = view.chat[-1].number - 1 if view.chat else 0
    _follow_goal(terminal, view, seen=all_but_last, detach=False)


@goal.command()
@click.argument("id")
@click.argument("text")
@detach_option
@command
def say(terminal: Terminal, id: str, text: str, detach: bool) -> None:
    """Answer the commander, steer it, or ask how it is going."""
    seen = terminal.call(ShowGoal(id)).entries
    view = terminal.call_with(TellCommander, goal=id, text=text)
    _follow_goal(terminal, view, seen + 1, detach=detach, until_idle=True)


def _decide(terminal: Terminal, id: str, decision: str, text: str, plan: int) -> None:
    seen = terminal.call(ShowGoal(id)).entries
    view = terminal.call_with(DecideGoal, goal=id, decision=decision, text=text, plan=plan)
    _follow_goal(terminal, view, seen + 1, detach=decision == "approve", until_idle=True)


plan_option = click.option(
    "--plan", default=0, metavar="N", help="Only if it is that plan that waits."
)


@goal.command()
@click.argument("id")
@plan_option
@command
def approve(terminal: Terminal, id: str, plan: int) -> None:
    """Approve the plan, or accept the report, that waits."""
    _decide(terminal, id, "approve", "", plan)


@goal.command()
@click.argument("id")
@click.argument("text")
@plan_option
@command
def refuse(terminal: Terminal, id: str, text: str, plan: int) -> None:
    """Send the plan or the report back, saying what is to be different."""
    _decide(terminal, id, "refuse", text, plan)


@goal.command()
@click.argument("id")
@command
def show(terminal: Terminal, id: str) -> None:
    """Show a goal's chat, must-haves and tasks. It costs no model call."""
    view = terminal.call(ShowGoal(id))
    terminal.result(view, *map(_chat_line, view.chat), *_draw_goal(view))


@goal.command("list")
@click.option("--project", "-p", default="", help="By default, all.")
@command
def list_goals(terminal: Terminal, project: str) -> None:
    """List the goals, newest first."""
    goals = list(terminal.all_items(ListGoals(project=project)))
    rows = (
        (
            goal.id,
            goal.task.project,
            goal.stage,
            goal.waits or ", ".join(goal.waiting_tasks),
            headline(goal.task.title, 70),
        )
        for goal in goals
    )
    listed = drawing.table("Goal", "Project", "Stage", "Waits for", "Title", rows=rows)
    terminal.result(Page(goals), listed if goals else "No goals.")


def _draw_plan(plan: Plan) -> Iterator[RenderableType]:
    yield plain(f"Plan {plan.number} ({plan.state}): {plan.reason}", "bold")
    for id, task in (plan.tasks | plan.dropped).items():
        change = wording.change_in_plan(plan, id)
        heading = id
        if task.depends_on:
            heading += f" ← {', '.join(task.depends_on)}"
        if id in plan.changed:
            heading += f" ({change}: {', '.join(plan.changed[id])})"
        elif change:
            heading += f" ({change})"
        yield plain(f"\n{heading}", drawing.STYLES[labels.PLAN_CHANGES[change].tone])
        yield plain(f"  {task.title} [{task.type}, {task.risk} risk] {task.assignee}".rstrip())
        if change in ("new", "changed"):
            yield plain(f"  {task.description}", "dim")
            yield from (plain(f"  Must have: {text}", "dim") for text in task.must_haves)
            yield from (plain(f"  Verified by: {line}", "dim") for line in task.verify)
    yield from (plain(f"\n{line}") for line in wording.plan_remarks(plan))


@goal.command()
@click.argument("id")
@click.argument("version", type=int, required=False)
@command
def plan(terminal: Terminal, id: str, version: int | None) -> None:
    """Show a plan with its changes: by default, the newest."""
    plans = list(terminal.all_items(ListPlans(goal=id)))
    number = len(plans) if version is None else version
    if not plans:
        raise NotFound(f"Goal {id} has no plan yet.")
    if not 0 < number <= len(plans):
        raise NotFound(f"Goal {id} has plans 1 to {len(plans)}.")
    terminal.result(plans[number - 1], *_draw_plan(plans[number - 1]))
    others = [
        f"{p.number} ({p.state}): {headline(p.reason, 100)}" for p in plans if p.number != number
    ]
    if others:
        terminal.show(plain("\n  ".join(["\nOther versions:", *others])))
