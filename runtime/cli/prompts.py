"""What a person at a terminal is asked: to confirm a spec, answer a request, hold a meeting."""

import shlex
from typing import cast, get_args

import click
from msgspec.structs import replace

from ...actors.meetings.records import Verb
from ...actors.safety.approvals import Request, Scope
from ...storage.errors import Error
from ...storage.text import visible
from ..operations.meetings.evidence import MeetingView
from ..operations.meetings.modules import ShowGraph
from ..operations.meetings.taking_part import (
    AskInMeeting,
    DecideMeeting,
    NoteInMeeting,
    ShowDiff,
    ShowMeeting,
)
from ..operations.runs.approvals import AnswerApproval
from ..operations.runs.starting import ResumeRun
from ..operations.runs.status import ShowRun, ShowSpec
from . import drawing, meeting_drawing, options
from .delivery import deliver
from .terminal import Terminal, plain

ACTIONS = (
    "Look: diff, graph or ask [TARGET], note. Decide: accept, resume, allow, fork or abandon "
    "[TARGET], adjust-requirement, adjust-strategy KEY=VALUE, escalate, terminate, later."
)
PROMPTS = {
    "resume": "What it should do",
    "fork": "What it should try",
    "adjust-requirement": "The change",
}


def confirm_spec(terminal: Terminal, run: str, spec_digest: str) -> None:
    """Show the spec, and resume the run with the person's yes or their objection."""
    view = terminal.call(ShowSpec(run))
    terminal.show("", plain(view.spec), "")
    if examples := view.versions[view.version - 1].examples:
        lines = [f"- {example.question}" for example in examples]
        terminal.show(plain("\n".join(["Examples, for the coder and the tester:", *lines])), "")
    objection = ""
    while not objection and not click.confirm("Build this?", default=True):
        question = "What the pm should change (nothing goes back)"
        objection = str(click.prompt(question, default="", show_default=False)).strip()
    seen = {"spec_digest": spec_digest}
    terminal.call(
        ResumeRun(run, objection, confirm=True, confirmed=not objection, attended=True, seen=seen)
    )


def answer_request(terminal: Terminal, request: Request) -> None:
    summary = f"\n{request.agent} needs {request.need} for:\n  {request.command}\n  {request.said}"
    terminal.show(plain(summary.rstrip(), "yellow"))
    if request.need.kind == "password":
        password = click.prompt(
            "Password (nothing denies it)", default="", hide_input=True, show_default=False
        )
        answer = AnswerApproval(request.id, "allow" if password else "deny", password=password)
    else:
        answers = click.Choice([*get_args(Scope), "retry", "deny"], case_sensitive=False)
        choice = click.prompt("Allow it", type=answers, default="deny")
        if choice in ("retry", "deny"):
            answer = AnswerApproval(request.id, choice)
        else:
            answer = AnswerApproval(request.id, "allow", cast(Scope, choice))
    try:
        terminal.call(answer)
    except Error as error:  # Someone else was quicker, or it lapsed.
        terminal.fail(error.message, error.hint)


def hold_meeting(terminal: Terminal, meeting: str) -> bool:
    """Show a meeting, and act on what the person types. Return whether the run works again."""
    view = terminal.call(ShowMeeting(meeting))
    terminal.show(*meeting_drawing.whole_meeting(terminal, view))
    while view.open:
        terminal.show(plain(f"\n{ACTIONS}", "dim"))
        line = str(click.prompt("Your decision", default="later"))
        verb, *arguments = line.lower().split() or [""]
        if verb == "later":
            terminal.show(meeting_drawing.next_steps(view))
            return False
        try:
            _act(terminal, view, verb, arguments)
        except Error as error:
            terminal.fail(error.message, error.hint)
        view = terminal.call(ShowMeeting(meeting))
    return terminal.call(ShowRun(view.run)).state not in ("suspended", "aborted", "concluded")


def _act(terminal: Terminal, view: MeetingView, verb: str, arguments: list[str]) -> None:
    """Carry out one of `ACTIONS`."""
    id = view.meeting
    target = arguments[0] if arguments else ""
    first_branch = view.branches[0].id if view.branches else "main"
    target_or_best = target or view.recommended or first_branch
    if verb == "diff":
        terminal.show(drawing.diff(terminal.call(ShowDiff(id, target_or_best)).patch))
    elif verb == "graph":
        terminal.show(*meeting_drawing.module_graph(terminal.call(ShowGraph(id, target_or_best))))
    elif verb == "ask":
        _ask(terminal, view, target_or_best)
    elif verb == "note":
        terminal.call(NoteInMeeting(id, click.prompt("Your note"), target))
    elif verb == "allow":
        _decide(terminal, DecideMeeting(id, "resume", target, allow=True))
    elif verb == "adjust-strategy":
        _decide(terminal, DecideMeeting(id, verb, strategy=options.parse_strategy(arguments)))
    elif verb == "accept" and "spec" not in view.suspended:
        _accept(terminal, view, target_or_best)
    elif verb not in get_args(Verb):
        raise Error(f"{shlex.quote(verb)} is not one of these.")
    elif verb == "terminate" and not click.confirm("Abort the run?"):
        return
    else:
        prompt = click.prompt(PROMPTS[verb]) if verb in PROMPTS else ""
        _decide(terminal, DecideMeeting(id, cast(Verb, verb), target, prompt))


def _ask(terminal: Terminal, view: MeetingView, agent: str) -> None:
    """Put the person's question to `agent` or, if they type none, its first open one."""
    waiting = next((each.question for each in view.open_questions if each.to == agent), None)
    label = "Your question (nothing puts the first open one)" if waiting else "Your question"
    text = click.prompt(label, default=waiting, show_default=False)
    exchange = terminal.call(AskInMeeting(view.meeting, agent, text))
    terminal.show(plain(f"{exchange.to} says: {exchange.answer}"))


def _decide(terminal: Terminal, decision: DecideMeeting) -> None:
    """Send a decision. If it would drop edits in the scratch copy, ask first."""
    try:
        result = terminal.call(decision)
    except Error as error:
        if "drop_edits" not in error.facts.get("confirm_with", ()):
            raise
        terminal.show(plain(error.message, "yellow"))
        if not click.confirm("Go on all the same?"):
            raise Error("Nothing is decided.", error.hint) from error
        result = terminal.call(replace(decision, drop_edits=True))
    terminal.show(plain(result.outcome, "bold"))


def _accept(terminal: Terminal, view: MeetingView, target: str) -> None:
    branch = next((branch for branch in view.branches if branch.id == target), None)
    lacks_pass = bool(branch and not branch.passes)
    shortcoming = "has not passed the tests"
    if branch and branch.verdict == "unverified":
        shortcoming = "has an unverified criterion"
    if lacks_pass and not click.confirm(f"{target} {shortcoming}. Accept it all the same?"):
        return
    test_changes = [
        name
        for name in (branch.touched if branch else ())
        if click.confirm(f"The coder's change to {visible(name)} could weaken a test. Deliver it?")
    ]
    _decide(terminal, DecideMeeting(view.meeting, "accept", target, test_changes=test_changes))
    if view.project:
        terminal.show(plain(f"It joins the main line. Then: folkmoot apply {view.project}"))
    elif click.confirm("Apply it to your directory now?", default=not lacks_pass):
        deliver(terminal, view.run)
    else:
        terminal.show(plain(f"When you are ready: folkmoot apply {view.run}"))
