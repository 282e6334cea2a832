"""`folkmoot approvals`."""

import re
import sys

import click

from ....actors.safety.approvals import Scope
from ....storage.text import headline
from ...operations.paging import Page
from ...operations.runs.approvals import (
    AnswerApproval,
    ListApprovals,
    ListGrants,
    RequestView,
    RevokeGrant,
)
from .. import drawing
from ..follow import follow_run
from ..options import one_of
from ..terminal import Terminal, command, plain

SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@click.group(invoke_without_command=True)
@click.option("--all", "everything", is_flag=True, help="Those that were answered too.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.pass_context
def approvals(context: click.Context, everything: bool, as_json: bool) -> None:
    """List the permission requests that wait, and answer them."""
    if not context.invoked_subcommand:
        _list(as_json=as_json, everything=everything)
    elif as_json:
        context.default_map = {context.invoked_subcommand: {"as_json": True}}


@command
def _list(terminal: Terminal, everything: bool) -> None:
    requests = list(terminal.all_items(ListApprovals(all=everything)))
    rows = ((r.id, _place_of(r), r.need, r.command, r.said, r.state) for r in requests)
    listed = drawing.table("Request", "Run", "Needs", "Command", "It said", "State", rows=rows)
    terminal.result(Page(requests), listed if requests else "No request is waiting.")


def _place_of(request: RequestView) -> str:
    lines = (f"{request.run} {request.branch}", request.subject.title, request.subject.repo)
    return "\n".join(filter(None, lines))


def _answer(terminal: Terminal, answer: AnswerApproval) -> int:
    """Send an answer. If no process is carrying the run out, this one then does."""
    answered = terminal.call(answer)
    text = f"Request {answered.request.id} is {answered.request.state}."
    if answered.followed:
        terminal.result(answered, plain(text))
        return 0
    terminal.say(text)
    return follow_run(terminal, answered.request.run, extra={"request": answered.request})


def _parse_duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd])", text.strip().lower())
    if not match:
        raise ValueError("Give a number and s, m, h or d, such as 2h.")
    return float(match[1]) * SECONDS_PER_UNIT[match[2]]


@approvals.command()
@click.argument("id")
@click.option(
    "--for",
    "scope",
    type=one_of(Scope),
    default="once",
    help="How long the answer holds.  [default: once]",
)
@click.option("--pattern", multiple=True, help="Commands that the grant covers: 'pip install *'.")
@click.option("--expires", type=_parse_duration, metavar="TIME", help="Such as 30m, 2h or 7d.")
@click.option("--text", default="", help="Your answer to a task's question or approval.")
@command
def allow(
    terminal: Terminal,
    id: str,
    scope: Scope,
    pattern: tuple[str, ...],
    expires: float | None,
    text: str,
) -> int:
    """Allow a request. A password is asked for, or read from standard input."""
    waiting = (r for r in terminal.all_items(ListApprovals()) if r.id.startswith(id.lower()))
    password = ""
    if any(request.need.kind == "password" for request in waiting):
        if sys.stdin.isatty():
            password = click.prompt("Password", hide_input=True, err=True)
        else:
            password = sys.stdin.readline().rstrip("\r\n")
    answer = AnswerApproval(
        id,
        "allow",
        scope=scope,
        patterns=list(pattern),
        seconds=expires or 0,
        password=password,
        text=text,
    )
    return _answer(terminal, answer)


@approvals.command()
@click.argument("id")
@click.option("--text", default="", help="Your reason, for a task's question or approval.")
@command
def deny(terminal: Terminal, id: str, text: str) -> int:
    """Deny a request. The agent gets the error."""
    return _answer(terminal, AnswerApproval(id, "deny", text=text))


@approvals.command()
@click.argument("id")
@command
def retry(terminal: Terminal, id: str) -> int:
    """Try the command again with no grant, once you have fixed the cause."""
    return _answer(terminal, AnswerApproval(id, "retry"))


@approvals.command()
@command
def grants(terminal: Terminal) -> None:
    """List the grants that are in force."""
    in_force = list(terminal.all_items(ListGrants()))
    rows = (
        (
            grant.id,
            grant.need,
            headline("; ".join(grant.patterns) or grant.command, 200),
            f"run {grant.run}" if grant.run else grant.repo,
            drawing.timestamp(grant.expires) if grant.expires else "",
        )
        for grant in in_force
    )
    listed = drawing.table("Grant", "Allows", "For", "In", "Expires", rows=rows)
    terminal.result(Page(in_force), listed if in_force else "No grant is in force.")


@approvals.command()
@click.argument("id")
@command
def revoke(terminal: Terminal, id: str) -> None:
    """Revoke a grant."""
    revoked = terminal.call(RevokeGrant(id))
    terminal.result(revoked, plain(f"Grant {revoked.id} is revoked."))
