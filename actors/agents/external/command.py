"""A turn of an agent that is a plain command: it takes a prompt, works, and exits."""

import tempfile
from dataclasses import replace
from pathlib import Path

from ....storage.text import clip
from ...sandbox.extras import Extras
from ...sandbox.workspace import SandboxWorkspace
from .turn import ExternalTurn

MAX_ARGUMENT = 120_000  # Bytes, which is about Linux's limit.
POLL = 0.5


def take_turn(
    turn: ExternalTurn, sandbox: SandboxWorkspace, argv: list[str], extras: Extras
) -> None:
    """Run the command. The prompt replaces {prompt} or {prompt_file}, or else is its input."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "prompt.md")
        file.write_text(turn.full_prompt, "utf-8")
        max_characters = len(turn.full_prompt) * MAX_ARGUMENT // len(turn.full_prompt.encode())
        placeholders = {
            "{prompt}": clip(turn.full_prompt, max_characters).replace("\0", ""),
            "{prompt_file}": str(file),
        }
        if placeholders.keys().isdisjoint(argv):
            argv = ["/bin/sh", "-c", 'exec "$@" <"$0"', str(file), *argv]
        extras = replace(extras, read=[*extras.read, file])
        argv = [placeholders.get(word, word) for word in argv]
        with turn.running(sandbox, argv, extras) as running:
            while not (running.ended(POLL) or turn.is_overdue or turn.cut_short):
                turn.cut_short = turn.should_interrupt()
            timed_out = not running.ended(0) and turn.is_overdue
            outcome = running.finish(0)
    turn.add_text(outcome.output)
    if timed_out:
        raise turn.out_of_time()
    if outcome.exit_code and not turn.cut_short:
        raise turn.failed(f"ended with exit code {outcome.exit_code}", outcome.output)
