"""`folkmoot task`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec.structs import asdict, replace

from ....actors.board.tasks import entries as e
from ....actors.board.tasks.states import MOVES
from ....storage.errors import Error
from ....storage.text import headline
from ...config import toml
from ...operations import wording
from ...operations.base import Operation
from ...operations.board import tasks, threads
from ...operations.board.context import ShowContext
from ...operations.board.reverts import RevertTask, concerns_of
from ...operations.board.tasks import ANY, ListTasks, ShowTask, TaskView
from ...operations.board.team import ListTeam
from ...operations.paging import Page
from ...operations.runs.waiting import ListWaiting
from .. import drawing
from ..options import drop_edits_option, one_of
from ..terminal import Terminal, command, plain, verbatim
from . import task_definition

T = TypeVar("T")
MARK_STYLES = {"read": "green", "unread": "yellow", "unheard": "red"}

without_work_option = click.option(
    "--without-work", is_flag=True, help="Make it done though nobody has done any work."
)


@click.group(commands=[task_definition.add, task_definition.edit, task_definition.schedule])
def task() -> None:
    """File the board's tasks, follow them, and decide on them."""


def _call_on_task(terminal: Terminal, kind: type[Operation[T]], id: str, **fields: object) -> T:
    """Call an operation on a task, in whichever project that is."""
    return terminal.call_with(kind, project=ANY, task=id, **fields)


def _show_status(terminal: Terminal, id: str, notice: str = "") -> None:
    """Say where a task stands, and why, once its checks and its merge are over.

    With no service, it is this process that merges an accepted task, so it must wait for that.
    """
    view = terminal.call(ShowTask(ANY, id, wait=60))
    recent = terminal.call(threads.ReadThread(project=ANY, task=id, newest=True, limit=8)).items
    reason = view.reason
    if view.status == "review" and view.awaits:
        reason = wording.AWAITS[view.awaits]
    elif view.status == "working" and not reason:  # It may have failed, and be on its next try.
        moves = [entry for entry in recent if isinstance(entry, e.Move)]
        reason = next((move.text for move in moves if move.status == "failed"), "")
    status = f"{view.id} is {view.status}. {reason}".strip()
    terminal.result(replace(view, notice=notice), plain(f"{status}\n{notice}".strip()))


@task.command("list")
@click.option("--project", "-p", default=ANY, help="By default, all.")
@click.option("--status", default="", help="One or more, with commas.")
@click.option("--assignee", default="", help="Only those of this agent or person.")
@click.option("--type", default="", help="Only those of this type.")
@click.option("--tag", default="", help="Only those with this tag.")
@click.option("--parent", default="", metavar="TASK", help="Only its subtasks.")
@click.option("--search", "text", default="", help="Words that it must have.")
@click.option("--archived", is_flag=True, help="Only archived ones.")
@click.option(
    "--limit", type=click.IntRange(1, 1000), default=200, show_default=True, help="At most so many."
)
@command
def list_tasks(terminal: Terminal, **filters: Any) -> None:
    """List the newest tasks."""
    page = terminal.call_with(ListTasks, newest=True, **filters)
    oldest_first = page.items[::-1]
    rows = (
        (
            t.id,
            t.project,
            drawing.task_status(t.status),
            f"{t.type} {t.stage}",
            t.assignee,
            " ".join(t.depends_on),
            headline(t.title, 70),
        )
        for t in oldest_first
    )
    listed = drawing.table(
        "Task", "Project", "Status", "Type", "Assignee", "After", "Title", rows=rows
    )
    more = ["There are older ones. Raise --limit, or filter."] if page.next else []
    terminal.result(
        Page(oldest_first, page.next), listed if oldest_first else "No task fits.", *more
    )


def _describe_entry(entry: e.AnyEntry) -> str:
    match entry:
        case e.Move():
            return ": ".join(part for part in (entry.status, entry.text) if part)
        case e.Output():
            return f"output {entry.number}: {entry.title} ({entry.file.size:,} bytes)"
        case e.Attempt():
            return f"attempt by {entry.agent} {entry.run} ({entry.outcome or 'open'}). {entry.text}"
        case e.Review():
            step = (entry.step or "review").replace("_", " ")
            return f"{step}, {entry.outcome} ({entry.confidence:g}). {entry.text}"
        case e.Observation():
            state = f", resolved by {entry.resolved_by}" if entry.resolved_by else ""
            return f"observation {entry.number}, {entry.severity}{state}: {entry.text}"
        case e.Decision():
            return f"decision: {entry.text} {entry.grounds}"
        case e.Injection():
            lessons = f", with the lessons {', '.join(entry.lessons)}" if entry.lessons else ""
            return f"context {entry.number}, for {entry.agent}: {entry.tokens:,} tokens{lessons}"
        case e.Checkpoint():
            return f"question or approval {entry.request}: {entry.text}"
        case e.Comment():
            if entry.kind == "general":
                return entry.text
            return f"{entry.kind.replace('_', ' ')}: {entry.text}"


@task.command()
@click.argument("id")
@command
def show(terminal: Terminal, id: str) -> None:
    """Show a task and its thread."""
    view = terminal.call(ShowTask(ANY, id))
    thread = list(terminal.all_items(threads.ReadThread(project=ANY, task=view.id, limit=1000)))
    heading = plain(f"{view.id} ({view.status}): {view.title}", "bold")
    terminal.result(asdict(view) | {"thread": thread}, heading)
    for text in (view.reason, view.description):
        if text and text != view.title:
            terminal.show(plain(text))
    terminal.show("", *drawing.facts(_facts(view)), "")
    for entry in thread:
        time = drawing.timestamp(entry.time, "%m-%d %H:%M")
        style = "dim" if isinstance(entry, e.Move | e.Injection) else ""
        terminal.show(plain(f"{time} {entry.by}  {_describe_entry(entry)}", style))
        for mark in entry.read_marks:
            terminal.show(plain(f"    {wording.read_mark(mark)}", MARK_STYLES[mark.state]))
    if step := _next_step(view) or _next_step_of_run(terminal, view):
        terminal.show(plain(f"\nNext: folkmoot {step}"))


def _facts(view: TaskView) -> dict[str, object]:
    return {
        "Project": view.project,
        "Type": view.type,
        "Risk": view.risk,
        "Priority": view.priority,
        "Version": view.version,
        "Assignee": view.assignee,
        "Run": view.run,
        "Parent": view.parent,
        "After": ", ".join(view.depends_on),
        "Stage": view.stage and f"{view.stage}, of {', '.join(view.stages)}",
        "Progress": view.progress and f"{view.progress}% {view.note}",
        "Subtasks": ", ".join(f"{count} {status}" for status, count in view.children.items()),
        "Tags": ", ".join(view.tags),
        "Deadline": view.deadline and drawing.timestamp(view.deadline),
        "Estimate": view.estimate and f"{view.estimate:g} minutes",
        "Goal": view.goal,
        "Intent": view.intent,
        "End state": view.end_state,
        "Constraints": "; ".join(view.constraints),
        "Must have": "; ".join(f"{n}. {text}" for n, text in enumerate(view.must_haves, 1)),
        "Evidence": "; ".join(f"{proof.must_have}. {proof.quote}" for proof in view.evidence),
        "Review": view.awaits and " ".join([wording.AWAITS[view.awaits], *view.doubts]),
        "Verify": "; ".join(view.verify),
        "Started early on": ", ".join(view.provisional),
    }


def _next_step(view: TaskView) -> str:
    """Return the command that the task needs from a person, if any."""
    if view.own_status in ("escalated", "failed"):
        return f"task status {view.id} pending"
    if view.yours and view.own_status == "review":
        return f"task review {view.id} approved --if-version {view.version}"
    if view.meeting:
        return f"meeting show {view.meeting}"
    if view.checkpoint:
        return f"approvals allow {view.checkpoint} --text '…'"
    return ""


def _next_step_of_run(terminal: Terminal, view: TaskView) -> str:
    """Return the command that the task's run needs from a person, if any."""
    if not view.run:
        return ""
    with suppress(Error):  # A worker may see its task, and not what waits for people.
        for item in terminal.all_items(ListWaiting()):
            if item.subject.run == view.run and item.id != view.id:
                return drawing.command_for(item)
    return ""


@task.command()
@click.argument("id")
@click.option("--agent", default="", help="By default, the one that is likeliest to get it.")
@click.option("--log", is_flag=True, help="What the last agent was told.")
@click.option(
    "--number", default=0, help="What an agent was told at that entry. `task show` has the numbers."
)
@command
def context(terminal: Terminal, id: str, agent: str, log: bool, number: int) -> None:
    """Show just what an agent would be told, and why."""
    if log:
        logged = _call_on_task(terminal, threads.ListInjections, id, newest=True, limit=1).items
        if not logged:
            raise Error(f"No agent has been told anything of task {id} yet.")
        number = logged[0].number
    view = _call_on_task(terminal, ShowContext, id, agent=agent, number=number)
    who = "Beside the requirement, the run's coder" if view.agent == "run" else view.agent
    gets = "got" if view.logged else "would get"
    terminal.result(
        view,
        *(verbatim(f"{text}\n") for text in (view.system, view.prompt) if text),
        plain(f"{who} {gets} about {view.tokens:,} tokens, of {view.budget:,}.", "bold"),
    )
    if view.pieces:
        rows = ((p.layer, p.name, p.tokens, p.kept, p.why) for p in view.pieces)
        terminal.show(drawing.table("Layer", "Piece", "Tokens", "Kept", "Why", rows=rows))
    terminal.show(*(plain(f"Skipped. {problem}", "yellow") for problem in view.skipped))


@task.command()
@click.argument("id")
@click.argument("status", type=click.Choice([*MOVES, "resume"], case_sensitive=False))
@click.option("--reason", default="", help="Whoever works on it next is told this.")
@click.option("--keep-merged", is_flag=True, help="Cancel it, and keep its merged subtasks.")
@without_work_option
@drop_edits_option
@task_definition.version_option
@command
def status(terminal: Terminal, id: str, status: str, **fields: Any) -> None:
    """Move a task. `resume` takes a paused one back to where it was."""
    if status == "resume":
        view = terminal.call(ShowTask(ANY, id))
        status = view.valid_transitions[0] if view.own_status == "paused" else "pending"
    moved = _call_on_task(terminal, tasks.SetStatus, id, status=status, **fields)
    _show_status(terminal, id, moved.notice)


@task.command()
@click.argument("id")
@click.option("--yes", "confirmed", is_flag=True, help="Take out what builds on it too.")
@click.option(
    "--dry-run", is_flag=True, help="Only say what would go, and whether the rest passes."
)
@command
def revert(terminal: Terminal, id: str, **fields: Any) -> None:
    """Take a task's merged work out of the main line, test the rest, and cancel the task."""
    result = _call_on_task(terminal, RevertTask, id, **fields)
    lines = [f"{'Reverted' if result.done else 'It would revert'}: {', '.join(result.tasks)}."]
    lines += concerns_of(result)
    if not (result.failing or result.unchecked):
        lines.append("No test fails for lack of it.")
    if result.done and result.to_deliver:
        lines.append(f"Your folder still has the work. Next: folkmoot apply {result.project}")
    for branch in result.on_branches:
        lines.append(f"The git branch {branch} still has the work. Merging it brings that back.")
    terminal.result(result, *map(plain, lines))


@task.command()
@click.argument("id")
@click.argument("verdict", type=one_of(e.ReviewOutcome))
@click.argument("text", default="")
@without_work_option
@task_definition.version_option
@command
def review(terminal: Terminal, id: str, **fields: Any) -> None:
    """Accept a task that is in review, send it back with TEXT, or reject it."""
    entry = _call_on_task(terminal, threads.AddReview, id, **fields)
    _show_status(terminal, id, entry.notice)


@task.command()
@click.argument("id")
@command
def claim(terminal: Terminal, id: str) -> None:
    """Take a pending task yourself."""
    _show_status(terminal, _call_on_task(terminal, tasks.ClaimTask, id).id)


@task.command()
@click.argument("id")
@click.argument("text")
@click.option(
    "--as",
    "kind",
    default="comment",
    type=click.Choice(["comment", "decision", "observation"]),
    help="The kind of comment.",
)
@command
def comment(terminal: Terminal, id: str, text: str, kind: str) -> None:
    """Add to a task's thread. A comment goes to whoever does the work, or to @name."""
    kinds: dict[str, type[Operation[Any]]] = {
        "decision": threads.AddDecision,
        "observation": threads.AddObservation,
    }
    entry = _call_on_task(terminal, kinds.get(kind, threads.AddComment), id, text=text)
    terminal.result(entry, plain(f"Added. {entry.notice}".strip()))


@task.command()
@click.argument("id")
@click.argument("number", type=int, required=False)
@click.option("--add", "file", metavar="FILE", help="Add a text file as an output.")
@command
def output(terminal: Terminal, id: str, number: int | None, file: str | None) -> None:
    """Print an output: by default, the newest."""
    if file:
        path = Path(file)
        content = toml.read_text(path)
        terminal.result(
            _call_on_task(terminal, threads.AddOutput, id, title=path.name, content=content),
            "Added.",
        )
        return
    newest = _call_on_task(terminal, threads.ListOutputs, id, newest=True, limit=1).items
    if not (number or newest):
        raise Error(f"Task {id} has no output.")
    view = _call_on_task(terminal, threads.ShowOutput, id, number=number or newest[0].number)
    if terminal.as_json or terminal.out.is_terminal:
        terminal.result(view, plain(view.file.text or "It is not text. Redirect it to a file."))
    else:
        sys.stdout.buffer.write(view.content)


@task.command()
@click.argument("id")
@click.argument("project")
@command
def move(terminal: Terminal, id: str, project: str) -> None:
    """Move a task, with its subtasks, to another project."""
    moved = _call_on_task(terminal, tasks.MoveTask, id, to=project)
    terminal.result(moved, plain(f"{moved.id} is in {moved.project}."))


@task.command()
@click.argument("id", required=False)
@click.option("--done", "project", metavar="PROJECT", help="All that are done in that project.")
@click.option("--undo", is_flag=True, help="Bring it back.")
@command
def archive(terminal: Terminal, id: str | None, project: str | None, undo: bool) -> None:
    """Archive a task that is done or cancelled."""
    if (id is None) == (project is None):
        raise click.UsageError("Name a task, or a project with --done.")
    if id:
        terminal.result(
            _call_on_task(terminal, tasks.ArchiveTask, id, archived=not undo),
            "It is back." if undo else "It is archived.",
        )
    else:
        result = terminal.call(tasks.ArchiveDone(project or ""))
        terminal.result(result, f"{result.archived:,} archived.")


@task.command()
@command
def team(terminal: Terminal) -> None:
    """List the agents that take tasks."""
    agents = Page(list(terminal.all_items(ListTeam())))
    rows = (
        (
            a.id,
            " ".join(a.handles),
            f"{' '.join(a.holds)} (of {a.limit})".strip(),
            a.record.done,
            a.record.failed,
        )
        for a in agents.items
    )
    terminal.result(
        agents, drawing.table("Agent", "Handles", "Holds", "Handed in", "Failed", rows=rows)
    )
