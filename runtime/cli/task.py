"""`folkmoot task`."""

import sys
from pathlib import Path
from typing import Any, get_args

import click

from ...actors.board import entries as e
from ...actors.board.states import MOVES
from ...storage.errors import Error
from ...storage.text import headline
from .. import toml
from ..operations import tasks, threads, wording
from ..operations.catalog import Kind, build
from ..operations.context import Context, ShowContext
from ..operations.paging import Page
from ..operations.tasks import ANY, ListTasks, ShowTask, TaskView
from ..operations.team import ListTeam
from . import drawing, filing
from .options import drop_edits_option
from .terminal import Terminal, command, plain

COLOURS = {
    "working": "green",
    "claimed": "green",
    "review": "blue",
    "waiting_human": "blue",
    "escalated": "dark_orange",
    "failed": "red",
    "paused": "yellow",
    "cancelled": "dim",
}


without_work_option = click.option(
    "--without-work", is_flag=True, help="Make it done though nobody has done any work."
)


@click.group(commands=[filing.add, filing.edit, filing.schedule])
def task() -> None:
    """File the board's tasks, follow them, and decide on them."""


def _on(terminal: Terminal, kind: Kind, id: str, **fields: Any) -> Any:
    return terminal.call(build(kind, {"project": ANY, "task": id, **fields}, strict=True))


def _stands(terminal: Terminal, id: str) -> None:
    """With no service, it is this process that merges an accepted task."""
    found = terminal.call(ShowTask(ANY, id, 60))
    moves = terminal.call(threads.ReadThread(project=ANY, task=id, newest=True, limit=8)).items
    back = (x.text for x in moves if isinstance(x, e.Move) and x.status == "failed")
    reason = found.reason or (next(back, "") if found.status == "working" else "")
    reason = wording.AWAITS[found.awaits] if found.awaits and found.status == "review" else reason
    terminal.result(found, plain(f"{found.id} is {found.status}. {reason}".strip()))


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
    page: Page[TaskView] = terminal.call(build(ListTasks, filters | {"newest": True}, strict=True))
    found = page.items[::-1]
    rows = (
        (
            t.id,
            t.project,
            plain(t.status, COLOURS.get(t.status, "")),
            f"{t.type} {t.stage}",
            t.assignee,
            " ".join(t.depends_on),
            headline(t.title, 70),
        )
        for t in found
    )
    listed = drawing.table(
        "Task", "Project", "Status", "Type", "Assignee", "After", "Title", rows=rows
    )
    more = ["There are older ones. Raise --limit, or filter."] if page.next else []
    terminal.result(Page(found, page.next), listed if found else "No task fits.", *more)


def _said(entry: e.AnyEntry) -> str:
    match entry:
        case e.Move():
            return f"{entry.status or ''}{': ' * bool(entry.status and entry.text)}{entry.text}"
        case e.Output():
            return f"output {entry.number}: {entry.title} ({entry.file.size:,} bytes)"
        case e.Attempt():
            return f"attempt by {entry.agent} {entry.run} ({entry.outcome or 'open'}). {entry.text}"
        case e.Review():
            what = (entry.step or "review").replace("_", " ")
            return f"{what}, {entry.verdict} ({entry.confidence:g}). {entry.text}"
        case e.Observation():
            state = f", resolved by {entry.resolved_by}" * bool(entry.resolved_by)
            return f"observation {entry.number}, {entry.severity}{state}: {entry.text}"
        case e.Decision():
            return f"decision: {entry.text} {entry.grounds}"
        case e.Injection():
            lessons = f", with the lessons {', '.join(entry.lessons)}" * bool(entry.lessons)
            return f"context {entry.number}, for {entry.agent}: {entry.tokens:,} tokens{lessons}"
        case e.Checkpoint():
            return f"checkpoint {entry.request}: {entry.text}"
        case e.Comment():
            return f"{entry.kind.replace('_', ' ')}: " * (entry.kind != "general") + entry.text


@task.command()
@click.argument("id")
@command
def show(terminal: Terminal, id: str) -> None:
    """Show a task and its thread."""
    t = terminal.call(ShowTask(ANY, id))
    thread = list(terminal.pages(threads.ReadThread(project=ANY, task=t.id, limit=1000)))
    facts: dict[str, object] = {
        "Project": t.project,
        "Type": t.type,
        "Risk": t.risk,
        "Priority": t.priority,
        "Version": t.version,
    }
    facts |= {
        "Assignee": t.assignee,
        "Run": t.run,
        "Parent": t.parent,
        "After": ", ".join(t.depends_on),
    }
    facts |= {
        "Stage": t.stage and f"{t.stage}, of {', '.join(t.stages)}",
        "Progress": t.progress and f"{t.progress}% {t.note}",
    }
    facts |= {
        "Subtasks": ", ".join(f"{n} {status}" for status, n in t.children.items()),
        "Tags": ", ".join(t.tags),
    }
    facts |= {
        "Deadline": t.deadline and drawing.when(t.deadline),
        "Estimate": t.estimate and f"{t.estimate:g} minutes",
    }
    facts |= {
        "Goal": t.goal,
        "Intent": t.intent,
        "End state": t.end_state,
        "Constraints": "; ".join(t.constraints),
    }
    facts |= {
        "Must have": "; ".join(f"{n}. {text}" for n, text in enumerate(t.must_haves, 1)),
        "Evidence": "; ".join(f"{proof.must_have}. {proof.quote}" for proof in t.evidence),
        "Review": t.awaits and " ".join([wording.AWAITS[t.awaits], *t.doubts]),
        "Verify": "; ".join(t.verify),
        "Provisional on": ", ".join(t.provisional),
    }
    step = f"approvals allow {t.checkpoint} --text '…'" if t.checkpoint else ""
    step = f"meeting show {t.run}" if t.status == "waiting_human" and t.run and not step else step
    step = f"meeting show {t.meeting}" if t.meeting else step
    if t.yours and t.own_status == "review":
        step = f"task review {t.id} approved --if-version {t.version}"
    step = f"task status {t.id} pending" if t.own_status in ("escalated", "failed") else step
    terminal.result(
        {name: getattr(t, name) for name in t.__struct_fields__} | {"thread": thread},
        plain(f"{t.id} ({t.status}): {t.title}", "bold"),
        *[plain(text) for text in (t.reason, t.description) if text and text != t.title],
        "",
        *(plain(f"{name}: {text}") for name, text in facts.items() if text),
        "",
        *(
            plain(
                f"{drawing.when(x.time, '%m-%d %H:%M')} {x.by}  {_said(x)}",
                "dim" if isinstance(x, e.Move | e.Injection) else "",
            )
            for x in thread
        ),
        *[plain(f"\nNext: folkmoot {step}")] * bool(step),
    )


@task.command()
@click.argument("id")
@click.option("--agent", default="", help="By default, the one that is likeliest to get it.")
@click.option("--log", is_flag=True, help="What the last agent was told.")
@click.option("--number", default=0, help="What one was told then. `task show` has the numbers.")
@command
def context(terminal: Terminal, id: str, agent: str, log: bool, number: int) -> None:
    """Show just what an agent would be told, and why."""
    if log:
        if not (logged := _on(terminal, threads.ListInjections, id, newest=True, limit=1).items):
            raise Error(f"No agent has been told anything of task {id} yet.")
        number = logged[0].number
    found: Context = _on(terminal, ShowContext, id, agent=agent, number=number)
    rows = ((p.layer, p.name, p.tokens, p.kept, p.why) for p in found.pieces)
    who = "Beside the requirement, the run's pm and coder" if found.agent == "run" else found.agent
    tense = "got" if found.logged else "would get"
    terminal.result(
        found,
        *(plain(f"{text}\n") for text in (found.system, found.prompt) if text),
        plain(f"{who} {tense} about {found.tokens:,} tokens, of {found.budget:,}.", "bold"),
        *[drawing.table("Layer", "Piece", "Tokens", "Kept", "Why", rows=rows)] * bool(found.pieces),
        *(plain(f"Skipped. {problem}", "yellow") for problem in found.skipped),
    )


@task.command()
@click.argument("id")
@click.argument("status", type=click.Choice([*MOVES, "resume"], case_sensitive=False))
@click.option("--reason", default="", help="Whoever works on it next is told this.")
@without_work_option
@drop_edits_option
@filing.version_option
@command
def status(terminal: Terminal, id: str, status: str, **fields: Any) -> None:
    """Move a task. `resume` takes a paused one back to where it was."""
    if status == "resume":
        found = terminal.call(ShowTask(ANY, id))
        status = found.valid_transitions[0] if found.own_status == "paused" else "pending"
    _on(terminal, tasks.SetStatus, id, status=status, **fields)
    _stands(terminal, id)


@task.command()
@click.argument("id")
@click.argument("verdict", type=click.Choice(get_args(e.Judgement), case_sensitive=False))
@click.argument("text", default="")
@without_work_option
@filing.version_option
@command
def review(terminal: Terminal, id: str, **fields: Any) -> None:
    """Accept a task that is in review, send it back with TEXT, or reject it."""
    _on(terminal, threads.AddReview, id, **fields)
    _stands(terminal, id)


@task.command()
@click.argument("id")
@command
def claim(terminal: Terminal, id: str) -> None:
    """Take a pending task yourself."""
    _stands(terminal, _on(terminal, tasks.ClaimTask, id).id)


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
    """Add to a task's thread. In a comment, @name wakes that agent."""
    kinds: dict[str, Kind] = {
        "decision": threads.AddDecision,
        "observation": threads.AddObservation,
    }
    terminal.result(_on(terminal, kinds.get(kind, threads.AddComment), id, text=text), "Added.")


@task.command()
@click.argument("id")
@click.argument("number", type=int, required=False)
@click.option("--add", "file", metavar="FILE", help="Add a text file as an output.")
@command
def output(terminal: Terminal, id: str, number: int | None, file: str | None) -> None:
    """Print an output: by default, the newest."""
    if file:
        content = toml.read_text(path := Path(file))
        terminal.result(
            _on(terminal, threads.AddOutput, id, title=path.name, content=content), "Added."
        )
        return
    newest = _on(terminal, threads.ListOutputs, id, newest=True, limit=1).items
    if not (number or newest):
        raise Error(f"Task {id} has no output.")
    found: threads.OutputContent = _on(
        terminal, threads.ShowOutput, id, number=number or newest[0].number
    )
    if terminal.as_json or terminal.out.is_terminal:
        terminal.result(found, plain(found.file.text or "It is not text. Redirect it to a file."))
    else:
        sys.stdout.buffer.write(found.content)


@task.command()
@click.argument("id")
@click.argument("project")
@command
def move(terminal: Terminal, id: str, project: str) -> None:
    """Move a task, with its subtasks, to another project."""
    moved = _on(terminal, tasks.MoveTask, id, to=project)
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
            _on(terminal, tasks.ArchiveTask, id, archived=not undo),
            "It is back." if undo else "It is archived.",
        )
    else:
        done = terminal.call(tasks.ArchiveDone(project or ""))
        terminal.result(done, f"{done.archived:,} archived.")


@task.command()
@command
def team(terminal: Terminal) -> None:
    """List the agents that take tasks."""
    found = Page(list(terminal.pages(ListTeam())))
    rows = (
        (
            a.id,
            " ".join(a.handles),
            f"{' '.join(a.holds)} (of {a.limit})".strip(),
            a.record.done,
            a.record.failed,
        )
        for a in found.items
    )
    terminal.result(
        found, drawing.table("Agent", "Handles", "Holds", "Handed in", "Failed", rows=rows)
    )
