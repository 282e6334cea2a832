"""An invocation of an agent that is a plain command: it takes a prompt, works, and exits."""

import codecs
import tempfile
from dataclasses import replace
from pathlib import Path

from ....storage.text import clip
from ...sandbox.extras import Extras
from ...sandbox.process import News
from ...sandbox.workspace import SandboxWorkspace
from .invocation import Invocation
from .updates import Updates

MAX_ARGUMENT = 120_000  # Bytes, which is about Linux's limit.
POLL = 0.5


def invoke(
    invocation: Invocation, sandbox: SandboxWorkspace, argv: list[str], extras: Extras
) -> None:
    """Run the command. The prompt replaces {prompt} or {prompt_file}, or else is its input."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "prompt.md")
        file.write_text(invocation.full_prompt, "utf-8")
        max_characters = (
            len(invocation.full_prompt) * MAX_ARGUMENT // len(invocation.full_prompt.encode())
        )
        placeholders = {
            "{prompt}": clip(invocation.full_prompt, max_characters).replace("\0", ""),
            "{prompt_file}": str(file),
        }
        if placeholders.keys().isdisjoint(argv):
            argv = ["/bin/sh", "-c", 'exec "$@" <"$0"', str(file), *argv]
        extras = replace(extras, read=[*extras.read, file])
        argv = [placeholders.get(word, word) for word in argv]
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        with invocation.running(sandbox, argv, extras) as running:
            while not (running.ended(POLL) or invocation.is_overdue or invocation.cut_short):
                _show(running.news(), decoder, invocation.updates)
                invocation.cut_short = invocation.should_interrupt()
            timed_out = not running.ended(0) and invocation.is_overdue
            outcome = running.finish(0)
    invocation.add_text(outcome.output)
    if timed_out:
        raise invocation.out_of_time()
    if outcome.exit_code and not invocation.cut_short:
        raise invocation.failed(f"ended with exit code {outcome.exit_code}", outcome.output)


def _show(news: News, decoder: codecs.IncrementalDecoder, updates: Updates) -> None:
    text = decoder.decode(news.data)
    if news.after_gap:  # The lines on both sides of it are cut, perhaps within a secret.
        updates.drop_open_line()
        text = text.partition("\n")[2]
    updates.add_text(text)
    updates.publish()
