"""Runs, branches, tables, files and diffs as a terminal shows them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ...actors.models.base import Usage
from ...storage.text import headline
from ..operations import labels
from ..operations.runs.views import AgentView, BranchView, RunView
from ..operations.runs.waiting import Waiting
from .terminal import plain, verbatim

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
TODO_MARKS = {"TODO": "[ ]", "DOING": "[>]", "DONE": "[x]", "BLOCKED": "[!]"}
VERDICT_STYLES = {"pass": "green", "unverified": "yellow", "fail": "red"}
# By how a line starts. The first that fits holds.
DIFF_STYLES = {
    "diff ": "bold",
    "+++": "bold",
    "---": "bold",
    "@@": "cyan",
    "+": "green",
    "-": "red",
}
MAX_TODO_ITEMS = 12
MAX_UPDATES = 6  # For each agent.
REPLAYED = "The model's replies are replayed. Everything else is real."


def table(*columns: str, rows: Iterable[Iterable[object]]) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        drawn.add_column(plain(column), overflow="fold")
    for row in rows:
        drawn.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return drawn


def timestamp(time: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(time).strftime(form)


def usage_summary(usage: Usage) -> str:
    cost = labels.format_cost(usage)
    return f"{usage.calls} model calls, {usage.tokens:,} tokens (+{usage.cached:,} cached), {cost}"


def branch_state(branch: BranchView) -> Text:
    return plain(labels.describe_branch(branch), STYLES[labels.of_branch(branch).tone])


def task_status(status: str) -> Text:
    return plain(status, STYLES[labels.TASKS[status].tone])


def test_counts(branch: BranchView) -> Text:
    if not branch.tests:
        return plain("not tested", "dim")
    counts = f"{branch.tests.passed} passed, {branch.tests.failed} failed"
    if branch.tests_stale:
        return plain(f"{counts} (stale)", "dim")
    return plain(counts, VERDICT_STYLES[branch.verdict])


def run_state(view: RunView) -> str:
    return labels.of_run(view).text.lower()


def run_panel(view: RunView) -> RenderableType:
    """Draw a run's agents, branches and spending."""
    heading = f"Run {view.run}, {run_state(view)}: {view.title}"
    parts: list[RenderableType] = [plain(heading, "bold")]
    if view.agents:
        parts += ["", _agent_table(view.agents)]
    for agent in view.agents:
        if agent.updates:
            parts += ["", plain(agent_name(agent), "bold")]
            parts += [plain(update.text, "dim") for update in agent.updates[-MAX_UPDATES:]]
        if agent.working and agent.todo:
            parts += ["", plain(f"Todo, {agent.branch}", "bold")]
            for item in agent.todo[:MAX_TODO_ITEMS]:
                parts.append(plain(f"{TODO_MARKS[item.state]} {headline(item.text, 100)}"))
    if view.kind:  # A run has no kind until it has a spec.
        parts += ["", _branch_table(view.branches)]
    parts.append("")
    parts += [plain(check, "dim") for check in view.checks]
    parts.append(plain(usage_summary(view.usage)))
    if view.replayed:
        parts.append(plain(REPLAYED, "yellow"))
    return Group(*parts)


def agent_name(agent: AgentView) -> str:
    return f"{agent.role} {agent.branch}".strip()


def _agent_table(agents: list[AgentView]) -> Table:
    rows = (
        (
            agent_name(agent),
            agent.phase,
            headline(agent.doing, 60) if agent.working else plain("waiting", "dim"),
            f"{agent.usage.tokens:,}",
        )
        for agent in agents
    )
    return table("Agent", "Phase", "Doing", "Tokens", rows=rows)


def _branch_table(branches: list[BranchView]) -> Table:
    rows = (
        (branch.id, branch_state(branch), test_counts(branch), headline(branch.direction, 70))
        for branch in branches
    )
    return table("Branch", "State", "Tests", "Direction", rows=rows)


def changed_files(added: list[str], modified: list[str], removed: list[str]) -> list[Text]:
    groups = (
        ("added", added, "green"),
        ("modified", modified, "yellow"),
        ("removed", removed, "red"),
    )
    return [plain(f"  {verb:8} {path}", style) for verb, paths, style in groups for path in paths]


def diff(patch: str) -> Text:
    if not patch:
        return plain("No changes.")
    return Text("\n").join(_diff_line(line) for line in patch.rstrip("\n").split("\n"))


def _diff_line(line: str) -> Text:
    style = next((style for start, style in DIFF_STYLES.items() if line.startswith(start)), "")
    return verbatim(line.removesuffix("\r"), style)


def facts(values: Mapping[str, object]) -> list[Text]:
    """Return a line of "Name: value" for each value that is not empty."""
    return [plain(f"{name}: {value}") for name, value in values.items() if value]


def command_for(item: Waiting) -> str:
    """Return the command with which a person takes up something that waits."""
    match item.kind:
        case "permission" | "question":
            return "approvals"
        case "meeting":
            return f"meeting show {item.id}"
        case "spec" | "stopped" | "paused" | "interrupted":
            return f"resume {item.id}"
        case "conflict":
            return f"project show {item.id}"
        case "delivery":
            return f"apply {item.id}"
        case "acceptance" | "task":
            return f"{'goal' if item.subject.is_goal else 'task'} show {item.id}"


def needs_you(items: list[Waiting]) -> Iterator[Text]:
    """Draw all that waits for a person, each with its place and its command."""
    yield plain("Needs you", "bold")
    for item in items:
        label = labels.WAITING[item.kind]
        subject = item.subject
        name = f"run {subject.run}" if subject.run else f"task {subject.task}"
        if not (subject.run or subject.task):
            name = f"project {subject.project}"
        yield plain(f"  {label.text}: {subject.title}", STYLES[label.tone])
        yield plain(f"    {name}, in {subject.repo or subject.project}", "dim")
        if item.why:
            yield plain(f"    {headline(item.why, 200)}")
        yield plain(f"    folkmoot {command_for(item)}")
    yield plain("")


def next_step(view: RunView) -> Text:
    """Say what a person can do next about a run. While it needs nobody, the text is empty."""
    if view.approvals:
        return plain("Next: folkmoot approvals")
    if view.meeting:
        return plain(f"Next: folkmoot meeting show {view.meeting}")
    if view.state == "checkpoint" or view.interrupted:
        why = "Its spec awaits your confirmation." if view.awaits_confirmation else view.error
        return plain(f"{why}\nNext: folkmoot resume {view.run}".strip())
    if view.state == "concluded":
        return plain(f"Its verdict: folkmoot report {view.run}")
    reopening = "To take it up again, use `meeting open` or `run --continue`."
    if view.state == "suspended":
        return plain(f"{reopening}\nNext: folkmoot apply {view.project or view.run}")
    return plain(reopening if view.state == "aborted" else "")
