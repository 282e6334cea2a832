"""A turn of an agent that is a plain command: it takes a prompt, works, and exits."""

import tempfile
from dataclasses import replace
from pathlib import Path

from ....storage.text import clip
from ...sandbox.extras import Extras
from ...sandbox.workspace import SandboxWorkspace
from .turn import Turn

MAX_ARGUMENT = 120_000  # Bytes, which is about Linux's limit.
POLL = 0.5


def take(turn: Turn, site: SandboxWorkspace, argv: list[str], extras: Extras) -> None:
    """The prompt takes the place of {prompt} or {prompt_file}, or else is its standard input."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "prompt.md")).write_text(turn.whole, "utf-8")
        room = len(turn.whole) * MAX_ARGUMENT // len(turn.whole.encode())
        given = {"{prompt}": clip(turn.whole, room).replace("\0", ""), "{prompt_file}": str(file)}
        if given.keys().isdisjoint(argv):
            argv = ["/bin/sh", "-c", 'exec "$@" <"$0"', str(file), *argv]
        extras = replace(extras, read=[*extras.read, file])
        with turn.running(site, [given.get(word, word) for word in argv], extras) as running:
            while not (running.ended(POLL) or turn.late or turn.cut_short):
                turn.cut_short = turn.interrupted()
            late = not running.ended(0) and turn.late
            done = running.finish(0)
    turn.say(done.output)
    if late:
        raise turn.out_of_time()
    if done.exit_code and not turn.cut_short:
        raise turn.failed(f"ended with exit code {done.exit_code}", done.output)
