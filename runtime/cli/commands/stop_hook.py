"""`folkmoot stop-hook`: sends a coding agent back to work while its change is refuted.

Claude Code and Codex call it on `Stop`, and Gemini CLI on `AfterAgent`. All three read the same
answer. To each, the exit status 2 also means "go on", so no error may end with that.
"""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from ....storage.errors import Error
from ....storage.files import git
from ...operations.verify.feedback import Feedback, VerifyForCoder
from ...operations.verify.records import OUTCOME_WORDS
from ..options import overrides_from, read_input, setting_options
from ..terminal import Terminal, command

MAX_EVENT = 16 << 20  # Bytes. It holds the agent's last message.


class Event(msgspec.Struct, frozen=True):
    """The part of what the agent sends that is used."""

    cwd: str = "."


class Answer(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    decision: str = ""  # With "block", the agent goes on.
    reason: str = ""  # For the agent.
    system_message: str = ""  # For the person.


class Memory(msgspec.Struct, frozen=True):
    """What the hook did at the last stop in a folder."""

    judged: str = ""  # The run and the files that it answered for.
    blocks: int = 0  # How many stops in a row it has refused.


class HookCommand(click.Command):
    """A command whose wrong usage ends with status 1, where 2 would hold the agent for ever."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            raise click.ClickException(error.format_message()) from error


@click.command("stop-hook", cls=HookCommand)
@click.argument("text", default="")
@click.option("--file", default="", help="Read the requirement from a file.")
@click.option("--base", default="", metavar="REF", help="By default, the main branch.")
@click.option("--repo", default="", metavar="DIR", help="By default, the agent's git repository.")
@click.option(
    "--tries",
    type=click.IntRange(1, 20),
    default=3,
    show_default=True,
    help="How often in a row the agent is sent back.",
)
@setting_options
@command
def stop_hook(
    terminal: Terminal, text: str, file: str, base: str, repo: str, tries: int, **flags: Any
) -> None:
    """Verify a coding agent's work when it stops. The agent's event is read from standard input."""
    if file == "-" or (text and file):
        raise Error("Give the requirement as TEXT or in a file with --file, and not both.")
    event = _read_event()
    folder = terminal.local_path(repo or _root_of(event.cwd))
    operation = VerifyForCoder(
        repo=folder,
        requirement=read_input(os.path.join(folder, os.path.expanduser(file))) if file else text,
        base=base,
        choices=overrides_from(terminal, **flags),
    )
    feedback = terminal.call(operation)
    while feedback.verdict == "pending":
        feedback = terminal.call(replace(operation, run=feedback.run))
    path = terminal.link.home / "stop-hook" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
    answer, memory = decide(feedback, _recall(path), tries)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.encode(memory))  # If this fails, the agent is not sent back.
    click.echo(msgspec.json.encode(answer))


def decide(feedback: Feedback, last: Memory, tries: int) -> tuple[Answer, Memory]:
    """Send the agent back once for each refuted state of its files, and `tries` times in a row.

    This counts for itself, since not every agent says truly whether a hook has sent it back.
    """
    judged = f"{feedback.run}/{feedback.tree}"
    let_go = Memory(judged)
    if feedback.verdict == "pending" or feedback.verdict == "unchanged":
        return Answer(), let_go
    is_new = judged != last.judged
    if feedback.verdict == "refuted" and is_new and last.blocks < tries:
        return Answer("block", feedback.feedback), Memory(judged, last.blocks + 1)
    if not is_new and not last.blocks:  # The person has been told.
        return Answer(), let_go
    message = f"Folkmoot: {OUTCOME_WORDS[feedback.verdict]}. See `folkmoot report {feedback.run}`."
    return Answer(system_message=message), let_go


def _read_event() -> Event:
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_EVENT)
    try:
        return msgspec.json.decode(data.strip() or b"{}", type=Event)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Error(f"Standard input is not a hook's event in JSON: {error}.") from error


def _root_of(cwd: str) -> str:
    """Return the top of the repository, since an agent's directory follows its `cd`."""
    repository = git.repository(Path(cwd)) if os.path.isdir(cwd) else None
    return str(repository.top) if repository else cwd


def _recall(path: Path) -> Memory:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Memory)
    return Memory()
