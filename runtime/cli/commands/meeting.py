"""`folkmoot meeting`."""

from typing import Any

import click
import msgspec

from ....actors.meetings.records import Verb
from ....storage.errors import Error
from ...operations.board.tasks import ANY, ShowTask
from ...operations.board.threads import AddReview
from ...operations.meetings.decision_log import ExportMeeting
from ...operations.meetings.evidence import MeetingView
from ...operations.meetings.modules import ShowGraph
from ...operations.meetings.taking_part import (
    AskInMeeting,
    DecideMeeting,
    ListMeetings,
    NoteInMeeting,
    OpenMeeting,
    Outcome,
    ShowDiff,
    ShowMeeting,
    UseScratch,
)
from ...operations.paging import Page
from ...operations.runs.status import ShowRun
from .. import drawing, meeting_drawing, options
from ..follow import follow_run
from ..options import one_of
from ..terminal import Terminal, command, plain, verbatim


@click.group()
def meeting() -> None:
    """See the evidence, and decide. A run's id stands for its latest meeting."""


@meeting.command("list")
@click.option("--open", "only_open", is_flag=True, help="Only those that wait for a decision.")
@command
def list_meetings(terminal: Terminal, only_open: bool) -> None:
    """List the meetings, newest first."""
    meetings = list(terminal.all_items(ListMeetings(open=only_open)))
    rows = (
        (
            m.id,
            m.task or m.run,
            "closed" if m.closed else "open",
            drawing.timestamp(m.opened),
            m.reason,
        )
        for m in meetings
    )
    listed = drawing.table("Meeting", "On", "State", "Opened", "Why", rows=rows)
    terminal.result(Page(meetings), listed if meetings else "No meetings.")


def _show_meeting(terminal: Terminal, view: MeetingView) -> None:
    drawn = () if terminal.as_json else meeting_drawing.whole_meeting(terminal, view)
    terminal.result(view, *drawn)
    if view.open or view.concludes:
        terminal.show(meeting_drawing.next_steps(view))


@meeting.command()
@click.argument("id")
@click.option(
    "--diff", metavar="BRANCH", help="Show what a branch, `tests` or `scratch/BRANCH` changes."
)
@click.option("--graph", metavar="BRANCH", help="Show its modules, interfaces and imports.")
@command
def show(terminal: Terminal, id: str, diff: str | None, graph: str | None) -> None:
    """Show the verdict and then the branches side by side, or a diff, or a module graph."""
    if graph:
        modules = terminal.call(ShowGraph(id, graph))
        terminal.result(modules, *meeting_drawing.module_graph(modules))
    elif diff:
        patch = terminal.call(ShowDiff(id, diff))
        terminal.result(patch, drawing.diff(patch.patch))
    else:
        _show_meeting(terminal, terminal.call(ShowMeeting(id)))


@meeting.command("open")
@click.argument("run")
@click.option("--spec", is_flag=True, help="Suspend the spec too, which pauses the run.")
@command
def open_meeting(terminal: Terminal, run: str, spec: bool) -> None:
    """Open a meeting: to decide again, or while branches go on."""
    _show_meeting(terminal, terminal.call(OpenMeeting(run, spec)))


@meeting.command()
@click.argument("id")
@click.argument("agent", required=False)
@click.argument("text", required=False)
@command
def ask(terminal: Terminal, id: str, agent: str | None, text: str | None) -> None:
    """Ask the pm, the tester, or the coder of a branch: AGENT is pm, tester or the branch.

    With no TEXT, put the agents' open questions: all of them, or those for AGENT.
    """
    if agent is not None and text is not None:
        exchange = terminal.call(AskInMeeting(id, agent, text))
        terminal.result(exchange, plain(exchange.answer))
        return
    view = terminal.call(ShowMeeting(id))
    questions = [each for each in view.open_questions if agent in (None, each.to)]
    if not questions:
        whose = f" for {agent}" if agent else ""
        raise Error(f"No question{whose} is open.", "To ask your own, give AGENT and TEXT.")
    answered = [terminal.call(AskInMeeting(view.meeting, q.to, q.question)) for q in questions]
    lines = (plain(f"{each.question}\n  {each.to} says: {each.answer}") for each in answered)
    terminal.result(Page(answered), *lines)


@meeting.command()
@click.argument("id")
@click.argument("name")
@click.option(
    "--branch", default="", help="The branch to work on a copy of. By default, the first."
)
@click.option("--args", default="{}", metavar="JSON", help="The tool's arguments.")
@command
def tool(terminal: Terminal, id: str, name: str, branch: str, args: str) -> int:
    """Use a tool in the meeting's scratch copy, which has the blind tests too."""
    result = terminal.call(UseScratch(id, name, branch, args))
    terminal.result(result, verbatim(result.output.removesuffix("\n")))
    return 0 if result.ok else 1


@meeting.command()
@click.argument("id")
@command
def export(terminal: Terminal, id: str) -> None:
    """Print a meeting's whole record as Markdown."""
    record = terminal.call(ExportMeeting(id))
    terminal.result(record, plain(record.markdown.rstrip()))


@meeting.command()
@click.argument("id")
@click.argument("text")
@click.option("--branch", default="", help="The branch that it is about, or `tests`.")
@click.option("--path", default="", help="The file.")
@click.option(
    "--line", type=click.IntRange(0, 10**9), default=0, help="The line of --path that it is about."
)
@command
def note(terminal: Terminal, id: str, text: str, branch: str, path: str, line: int) -> None:
    """Leave a note for the people in a meeting."""
    terminal.result(terminal.call(NoteInMeeting(id, text, branch, path, line)), "Noted.")


@meeting.command()
@click.argument("id")
@click.argument("decision", type=one_of(Verb))
@click.option(
    "--target", default="", help="A branch, pm, tester or spec. For fork, a snapshot too."
)
@click.option("--prompt", default="", help="The new idea, the clarification or the change.")
@click.option("--into", default="main", metavar="BRANCH", help="Where accept merges to.")
@click.option("--replace", is_flag=True, help="Accept the target's files as they are.")
@click.option(
    "--test-change",
    "test_changes",
    multiple=True,
    metavar="FILE",
    help="With accept: deliver the coder's change to this test file too.",
)
@click.option("--allow", is_flag=True, help="With resume: allow the step that a guardrail held.")
@click.option(
    "--edits", is_flag=True, help="With resume or fork: give the coder the scratch edits."
)
@options.drop_edits_option
@click.option("--overrule", is_flag=True, help="Reverse another person's decision.")
@click.option("--budget", type=click.IntRange(1, 10**12), help="The run's new budget in tokens.")
@click.option("--dollars", type=click.FloatRange(0, 10**9), help="The run's new budget in dollars.")
@click.option("--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Change the strategy.")
@command
def decide(
    terminal: Terminal,
    id: str,
    decision: Verb,
    budget: int | None,
    dollars: float | None,
    pairs: tuple[str, ...],
    **fields: Any,
) -> int:
    """Take a decision. If the run goes back to work, follow it to its next meeting."""
    limits = options.without_none(tokens=budget, dollars=dollars)
    strategy = options.parse_strategy(
        [*pairs, *(f"{key}={limit}" for key, limit in limits.items())]
    )
    if decision == "accept" and _awaits_acceptance(terminal, id):
        return _accept_task(terminal, id.lower(), fields["prompt"])
    result = terminal.call(DecideMeeting(id, decision, strategy=strategy, **fields))
    if result.task:
        terminal.result(result, plain(result.outcome))
        return 0
    run = terminal.call(ShowRun(result.run))
    if result.closed and run.state not in ("suspended", "aborted"):
        terminal.say(result.outcome)
        extra = msgspec.structs.asdict(result)
        del extra["meeting"]  # The JSON names the run's next meeting instead.
        return follow_run(terminal, result.run, extra=extra)
    text = result.outcome
    if result.closed and run.state == "suspended":
        text += f" Next: folkmoot apply {run.project or run.run}"
    terminal.result(result, plain(text))
    return 0


def _awaits_acceptance(terminal: Terminal, id: str) -> bool:
    """Whether `id` names a task that waits for a person's acceptance, and so for no meeting."""
    try:
        task = terminal.call(ShowTask(project=ANY, task=id))
    except Error:
        return False
    return task.status == "review" and task.yours and not task.meeting


def _accept_task(terminal: Terminal, id: str, text: str) -> int:
    terminal.call(AddReview(project=ANY, task=id, verdict="approved", text=text))
    said = f"Task {id} is accepted."
    result = Outcome(
        run="", meeting="", decision="accept", target="", outcome=said, closed=True, task=id
    )
    terminal.result(result, plain(said))
    return 0
