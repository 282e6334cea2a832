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
PROMPTS = {"resume": "What it should do", "fork": "What it should try"}
PROMPTS["adjust-requirement"] = "The change"


def confirm(terminal: Terminal, run: str, spec_digest: str) -> None:
    terminal.show("", plain(terminal.call(ShowSpec(run)).spec), "")
    objection = ""
    while not objection and not click.confirm("Build this?", default=True):
        asked = "What the pm should change (nothing goes back)"
        objection = str(click.prompt(asked, default="", show_default=False)).strip()
    seen = {"spec_digest": spec_digest}
    terminal.call(
        ResumeRun(run, objection, confirm=True, confirmed=not objection, attended=True, seen=seen)
    )


def approve(terminal: Terminal, request: Request) -> None:
    said = f"\n{request.agent} needs {request.need} for:\n  {request.command}\n  {request.said}"
    terminal.show(plain(said.rstrip(), "yellow"))
    if request.need.kind == "password":
        given = click.prompt("Password (nothing denies it)", "", True, show_default=False)
        answer = AnswerApproval(request.id, "allow" if given else "deny", password=given)
    else:
        choices = click.Choice([*get_args(Scope), "retry", "deny"], case_sensitive=False)
        choice = click.prompt("Allow it", type=choices, default="deny")
        if choice in ("retry", "deny"):
            answer = AnswerApproval(request.id, choice)
        else:
            answer = AnswerApproval(request.id, "allow", cast(Scope, choice))
    try:
        terminal.call(answer)
    except Error as error:  # Someone else was quicker, or it lapsed.
        terminal.fail(error.message, error.hint)


def hold(terminal: Terminal, meeting: str) -> bool:
    """Whether the run went back to work."""
    view = terminal.call(ShowMeeting(meeting))
    terminal.show(*meeting_drawing.draw(view))
    while view.open:
        terminal.show(plain(f"\n{ACTIONS}", "dim"))
        verb, *rest = str(click.prompt("Your decision", default="later")).lower().split() or [""]
        if verb == "later":
            terminal.show(meeting_drawing.next_steps(view))
            return False
        try:
            _act(terminal, view, verb, rest)
        except Error as error:
            terminal.fail(error.message, error.hint)
        view = terminal.call(ShowMeeting(meeting))
    return terminal.call(ShowRun(view.run)).state not in ("suspended", "aborted")


def _act(terminal: Terminal, view: MeetingView, verb: str, rest: list[str]) -> None:
    id, target = view.meeting, rest[0] if rest else ""
    likely = target or view.recommended or "main"
    if verb == "diff":
        terminal.show(drawing.diff(terminal.call(ShowDiff(id, likely)).patch))
    elif verb == "graph":
        terminal.show(*meeting_drawing.modules(terminal.call(ShowGraph(id, likely))))
    elif verb == "ask":
        said = terminal.call(AskInMeeting(id, likely, click.prompt("Your question")))
        terminal.show(plain(f"{said.to} says: {said.answer}"))
    elif verb == "note":
        terminal.call(NoteInMeeting(id, click.prompt("Your note"), target))
    elif verb == "allow":
        _decide(terminal, DecideMeeting(id, "resume", target, allow=True))
    elif verb == "adjust-strategy":
        _decide(terminal, DecideMeeting(id, verb, strategy=options.strategy(rest)))
    elif verb == "accept" and "spec" not in view.suspended:
        _accept(terminal, view, likely)
    elif verb not in get_args(Verb):
        raise Error(f"{shlex.quote(verb)} is not one of these.")
    elif verb != "terminate" or click.confirm("Abort the run?"):
        prompt = click.prompt(PROMPTS[verb]) if verb in PROMPTS else ""
        _decide(terminal, DecideMeeting(id, cast(Verb, verb), target, prompt))


def _decide(terminal: Terminal, decision: DecideMeeting) -> None:
    try:
        done = terminal.call(decision)
    except Error as error:
        if "--drop-edits" not in error.hint:
            raise
        terminal.show(plain(error.message, "yellow"))
        if not click.confirm("Go on all the same?"):
            raise Error("Nothing is decided.", error.hint) from error
        done = terminal.call(replace(decision, drop_edits=True))
    terminal.show(plain(done.outcome, "bold"))


def _accept(terminal: Terminal, view: MeetingView, target: str) -> None:
    branch = next((branch for branch in view.branches if branch.id == target), None)
    failing = bool(branch and not branch.passes)
    lack = "has not passed the tests"
    if branch and branch.verdict == "unverified":
        lack = "has an unverified criterion"
    if failing and not click.confirm(f"{target} {lack}. Accept it all the same?"):
        return
    names = [
        name
        for name in (branch.touched if branch else ())
        if click.confirm(f"The coder's change to {visible(name)} could weaken a test. Deliver it?")
    ]
    _decide(terminal, DecideMeeting(view.meeting, "accept", target, test_changes=names))
    if view.project:
        terminal.show(plain(f"It joins the accepted changes. Then: folkmoot apply {view.project}"))
    elif click.confirm("Apply it to your directory now?", default=not failing):
        deliver(terminal, view.run)
    else:
        terminal.show(plain(f"When you are ready: folkmoot apply {view.run}"))
