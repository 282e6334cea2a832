"""Drawing runs, branches, files and diffs."""

from collections.abc import Iterable
from datetime import datetime

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ...actors.models.base import Usage
from ...storage.text import headline
from ..operations import labels
from ..operations.runs.views import BranchView, RunView
from .terminal import plain

STYLES: dict[labels.Tone, str] = {
    "plain": "",
    "grey": "bright_black",
    "green": "green",
    "blue": "blue",
    "violet": "magenta",
    "yellow": "yellow",
    "orange": "dark_orange",
    "red": "red",
}
MARKS = {"TODO": "[ ]", "DOING": "[>]", "DONE": "[x]", "BLOCKED": "[!]"}
REPLAYED = "The model's replies are replayed. Everything else is real."


def table(*columns: str, rows: Iterable[Iterable[object]]) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        drawn.add_column(plain(column), overflow="fold")
    for row in rows:
        drawn.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return drawn


def when(time: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(time).strftime(form)


def spend(usage: Usage) -> str:
    cost = labels.format_cost(usage)
    return f"{usage.calls} model calls, {usage.tokens:,} tokens (+{usage.cached:,} cached), {cost}"


def standing(branch: BranchView) -> Text:
    return plain(labels.describe_branch(branch), STYLES[labels.of_branch(branch).tone])


def task_status(status: str) -> Text:
    return plain(status, STYLES[labels.TASKS[status].tone])


def tally(branch: BranchView) -> Text:
    if not branch.tests:
        return plain("not tested", "dim")
    counts = f"{branch.tests.passed} passed, {branch.tests.failed} failed"
    return plain(counts, {"pass": "green", "unverified": "yellow", "fail": "red"}[branch.verdict])


def state(view: RunView) -> str:
    return labels.of_run(view).text.lower()


def run_panel(view: RunView) -> RenderableType:
    parts: list[RenderableType] = [plain(f"Run {view.run}, {state(view)}: {view.title}", "bold")]
    if view.agents:
        rows = (
            (
                f"{agent.role} {agent.branch}",
                agent.phase,
                headline(agent.doing, 60) if agent.working else plain("waiting", "dim"),
                f"{agent.usage.tokens:,}",
            )
            for agent in view.agents
        )
        parts += ["", table("Agent", "Phase", "Doing", "Tokens", rows=rows)]
    for agent in (agent for agent in view.agents if agent.working and agent.todo):
        parts += ["", plain(f"Todo, {agent.branch}", "bold")]
        parts += [
            plain(f"{MARKS[item.state]} {headline(item.text, 100)}") for item in agent.todo[:12]
        ]
    if view.kind:
        rows = ((b.id, standing(b), tally(b), headline(b.direction, 70)) for b in view.branches)
        parts += ["", table("Branch", "State", "Tests", "Direction", rows=rows)]
    parts += ["", *(plain(check, "dim") for check in view.checks), plain(spend(view.usage))]
    return Group(*parts, *([plain(REPLAYED, "yellow")] if view.replayed else []))


def files(added: list[str], modified: list[str], removed: list[str]) -> list[Text]:
    groups = (
        ("added", added, "green"),
        ("modified", modified, "yellow"),
        ("removed", removed, "red"),
    )
    return [plain(f"  {verb:8} {path}", style) for verb, paths, style in groups for path in paths]


def diff(patch: str) -> Text:
    styles = (
        ("diff ", "bold"),
        ("+++", "bold"),
        ("---", "bold"),
        ("@@", "cyan"),
        ("+", "green"),
        ("-", "red"),
    )
    lines = (
        plain(
            line.removesuffix("\r"), next((s for start, s in styles if line.startswith(start)), "")
        )
        for line in patch.rstrip("\n").split("\n")
    )
    return Text("\n").join(lines) if patch else plain("No changes.")


def next_step(view: RunView) -> Text:
    why, step = "", ""
    if view.approvals:
        step = "approvals"
    elif view.meeting:
        step = f"meeting show {view.meeting}"
    elif view.state == "checkpoint" or view.interrupted:
        why = "Its spec awaits your confirmation." if view.awaits_confirmation else view.error
        step = f"resume {view.run}"
    elif view.state in ("suspended", "aborted"):
        why = "To take it up again, use `meeting open` or `run --continue`."
        step = f"apply {view.project or view.run}" if view.state == "suspended" else ""
    return plain(f"{why}\n{step and f'Next: folkmoot {step}'}".strip())
