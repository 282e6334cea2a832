"""`folkmoot goal`."""

from collections.abc import Iterator
from typing import Any, get_args

import click
from rich.console import RenderableType

from ...actors.board import entries as e
from ...actors.board.goals import Plan
from ...actors.board.records import GENERAL, Risk
from ...actors.kernel.records import HUMAN
from ...storage.errors import NotFound
from ...storage.text import headline
from ..operations import wording
from ..operations.catalog import build
from ..operations.goals import (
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
from ..operations.paging import Page
from . import drawing
from .filing import project_here, project_option
from .task import COLOURS
from .terminal import Terminal, command, plain

tokens = click.option(
    "--budget",
    "tokens",
    type=click.IntRange(0, 10**12),
    default=0,
    help="Tokens, for all its tasks.",
)
dollars = click.option(
    "--dollars", type=click.FloatRange(0, 10**9), help="Likewise. 0 is no limit."
)
NEXT: dict[Waits, tuple[str, ...]] = {
    "answer": ('goal say {} "your answer"',),
    "approval": ("goal plan {}", "goal approve {}", 'goal refuse {} "why"'),
    "acceptance": ("goal approve {}", 'goal refuse {} "why"'),
    "meeting": ("meeting show {}",),
    "help": ('goal say {} "a hint, to have it try again"',),
    "resumption": ("task status {} resume",),
    "": ("goal follow {}",),
}
MARKS = {"new": "green", "changed": "yellow", "dropped": "red", "": ""}
detach = click.option("--detach", "-d", is_flag=True, help="Do not wait for the commander.")


class Goals(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """One word alone is more likely a mistyped command than a goal."""
        starts = args and args[0] not in (*self.commands, "-h", "--help")
        if starts and (args[0].startswith("-") or not (args[0].isascii() and args[0].isalpha())):
            args = ["start", *args]
        return super().parse_args(ctx, args)


@click.group(cls=Goals, subcommand_metavar='"TEXT" | COMMAND [ARGS]...')
def goal() -> None:
    """Give the commander a goal, as in: folkmoot goal "Make the app easier to install"."""


def _line(entry: e.AnyEntry) -> RenderableType:
    text = entry.text
    if isinstance(entry, e.Review):
        text = f"{entry.verdict.replace('_', ' ').capitalize()}. {text}"
    elif isinstance(entry, e.Output):
        text = f"It hands in {entry.title}."
    style = "bold" if isinstance(entry, e.Checkpoint) else "dim" * entry.by.startswith(HUMAN)
    return plain(f"{entry.by.removeprefix(HUMAN)}: {text}".strip().replace("\n", "\n  "), style)


def _standing(found: Goal) -> Iterator[RenderableType]:
    waits = f", and waits for your {found.waits}" * bool(found.waits)
    yield plain(f"\n{found.id} is {found.stage}{waits}: {found.task.title}", "bold")
    yield plain(wording.spending(found.usage, found.budget), "dim")
    if found.waits == "help":
        yield plain(found.task.reason, "red")
    if found.waits == "acceptance":
        yield plain(f"{found.report}{' '.join(found.task.doubts)}".strip())
    else:
        yield from (plain(item) for item in found.must_haves)
    if found.tasks:
        rows = (
            (
                t.id,
                plain(t.status, COLOURS.get(t.status, "")),
                t.type,
                t.risk,
                headline(t.title, 60),
            )
            for t in found.tasks
        )
        yield drawing.table("Task", "Status", "Type", "Risk", "Title", rows=rows)
    steps = [f"task show {t.id}" for t in found.tasks if t.yours]
    if found.stage not in ("done", "cancelled"):
        steps += [step.format(found.id) for step in NEXT[found.waits]]
        steps = steps if found.served else ["serve    # Nothing moves without it", *steps]
    elif (
        found.stage == "done"
        and any(t.changes for t in found.tasks)
        and found.task.project != GENERAL
    ):
        steps = [f"apply {found.task.project}"]
    if steps:
        yield plain("\n  folkmoot ".join(["Next:", *steps]))


def _attend(
    terminal: Terminal, found: Goal, seen: int, *, detach: bool, answer: bool = False
) -> None:
    """Until a person is needed who is not there. With `answer`, only until the commander rests."""
    terminal.on_interrupt = f"The goal goes on. See: folkmoot goal show {found.id}"
    while True:
        terminal.show(*(_line(entry) for entry in found.chat if entry.number > seen))
        seen = found.entries
        moving = found.thinking or bool(found.task.awaits and not found.waits)
        if detach or not found.served:
            break
        if not moving:
            if terminal.interactive and found.waits in ("answer", "approval", "acceptance"):
                terminal.show(*[plain(found.report)] * (found.waits == "acceptance"))
                found, seen = terminal.call(_asked(found)), seen + 1
                continue
            needed = found.waits or any(task.yours for task in found.tasks)
            if answer or needed or found.stage in ("done", "cancelled"):
                break
        found = terminal.call(ShowGoal(found.id, seen, wait=2))
    terminal.result(found, *_standing(found))


def _asked(found: Goal) -> TellCommander | DecideGoal:
    if found.waits == "answer":
        return TellCommander(found.id, click.prompt("Your answer"))
    said: str = click.prompt("Type yes to approve it, or say what is to be different")
    seen = {"version": found.task.version}
    if said.strip().lower() in ("y", "yes"):
        return DecideGoal(found.id, "approve", plan=found.proposal, seen=seen)
    return DecideGoal(found.id, "refuse", said, found.proposal, seen)


@goal.command()
@click.argument("text")
@project_option
@click.option("--id", default="", help="By default, g and a number.")
@click.option(
    "--risk",
    type=click.Choice(get_args(Risk), case_sensitive=False),
    default="low",
    help="The least that its tasks have.",
)
@click.option(
    "--must-have", "must_haves", multiple=True, help="What there must be evidence for. Repeat it."
)
@click.option("--constraint", "constraints", multiple=True, help="A limit on how. Repeat it.")
@click.option("--verify", multiple=True, metavar="COMMAND", help="It must succeed at the end.")
@tokens
@dollars
@detach
@command
def start(terminal: Terminal, project: str, detach: bool, **fields: Any) -> None:
    """Give a goal, and follow it until it needs you. The word `start` can be left out."""
    fields["project"] = project_here(terminal, project) or GENERAL
    _attend(terminal, terminal.call(build(StartGoal, fields, strict=True)), 0, detach=detach)


@goal.command()
@click.argument("id")
@tokens
@dollars
@command
def budget(terminal: Terminal, id: str, tokens: int, dollars: float | None) -> None:
    """Show or change what a goal and all its tasks may spend."""
    changes = tokens or dollars is not None
    found = terminal.call(SetGoalBudget(id, tokens, dollars) if changes else ShowGoal(id))
    terminal.result(found, plain(wording.spending(found.usage, found.budget)))


@goal.command()
@click.argument("id")
@command
def follow(terminal: Terminal, id: str) -> None:
    """Print the briefings as they come, until the goal needs you."""
    found = terminal.call(ShowGoal(id))
    _attend(terminal, found, found.chat[-1].number - 1 if found.chat else 0, detach=False)


@goal.command()
@click.argument("id")
@click.argument("text")
@detach
@command
def say(terminal: Terminal, id: str, text: str, detach: bool) -> None:
    """Answer the commander, steer it, or ask how it is going."""
    seen = terminal.call(ShowGoal(id)).entries
    told = terminal.call(build(TellCommander, {"goal": id, "text": text}, strict=True))
    _attend(terminal, told, seen + 1, detach=detach, answer=True)


def _decide(terminal: Terminal, id: str, decision: str, text: str, plan: int) -> None:
    seen = terminal.call(ShowGoal(id)).entries
    fields = {"goal": id, "decision": decision, "text": text, "plan": plan}
    found = terminal.call(build(DecideGoal, fields, strict=True))
    _attend(terminal, found, seen + 1, detach=decision == "approve", answer=True)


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
    found = terminal.call(ShowGoal(id))
    terminal.result(found, *map(_line, found.chat), *_standing(found))


@goal.command("list")
@click.option("--project", "-p", default="", help="By default, all.")
@command
def list_goals(terminal: Terminal, project: str) -> None:
    """List the goals, newest first."""
    found = list(terminal.pages(ListGoals(project=project)))
    rows = ((g.id, g.task.project, g.stage, g.waits, headline(g.task.title, 70)) for g in found)
    listed = drawing.table("Goal", "Project", "Stage", "Waits for", "Title", rows=rows)
    terminal.result(Page(found), listed if found else "No goals.")


def _drawn(plan: Plan) -> Iterator[RenderableType]:
    yield plain(f"Plan {plan.number} ({plan.state}): {plan.reason}", "bold")
    for id, terms in (plan.tasks | plan.dropped).items():
        how = wording.change_to(plan, id)
        after = f" ← {', '.join(terms.depends_on)}" * bool(terms.depends_on)
        said = f" ({how}{': ' * (id in plan.changed)}{', '.join(plan.changed.get(id, ()))})" * bool(
            how
        )
        yield plain(f"\n{id}{after}{said}", MARKS[how])
        yield plain(f"  {terms.title} [{terms.type}, {terms.risk} risk] {terms.assignee}".rstrip())
        more = [terms.description, *(f"Must have: {text}" for text in terms.must_haves)]
        more += [f"Verified by: {line}" for line in terms.verify]
        yield from (plain(f"  {line}", "dim") for line in more if how in ("new", "changed"))
    yield from (plain(f"\n{line}") for line in wording.remarks_on(plan))


@goal.command()
@click.argument("id")
@click.argument("version", type=int, required=False)
@command
def plan(terminal: Terminal, id: str, version: int | None) -> None:
    """Show a plan with its changes: by default, the newest."""
    plans = list(terminal.pages(ListPlans(goal=id)))
    if not 0 < (number := len(plans) if version is None else version) <= len(plans):
        raise NotFound(f"Goal {id} has {f'plans 1 to {len(plans)}' if plans else 'no plan yet'}.")
    others = [
        f"{p.number} ({p.state}): {headline(p.reason, 100)}" for p in plans if p.number != number
    ]
    versions = [plain("\n  ".join(["\nOther versions:", *others]))] * bool(others)
    terminal.result(plans[number - 1], *_drawn(plans[number - 1]), *versions)
