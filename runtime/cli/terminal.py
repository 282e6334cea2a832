"""What every command shares: its connection to the operations, its output, and its errors."""

import functools
import io
import json
import logging
import os
import re
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar, cast

import click
import msgspec
from rich.console import Console, RenderableType
from rich.text import Text

from ...actors.kernel.records import HUMAN
from ...storage.errors import Error
from ...storage.files import git
from ...storage.text import clean, visible, without_ci_commands
from ..config import settings
from ..connection.local import LocalConnection
from ..operations.base import Operation
from ..operations.paging import Paged, every
from ..problems import to_problem

if TYPE_CHECKING:
    from ..connection.remote import RemoteConnection

T = TypeVar("T")
INTERRUPTED = 130
_BEFORE_A_NAME = re.compile(rf"{HUMAN}(?=\w)")


def plain(text: object, style: str = "") -> Text:
    """Return untrusted text safe to print, with people's names in the place of their addresses."""
    return verbatim(_BEFORE_A_NAME.sub("", str(text)), style)


def verbatim(text: str, style: str = "") -> Text:
    """Return code or its output safe to print: no markup, and control characters written out."""
    return Text(visible(text), style)


class Terminal:
    """A command's way to call operations, and to print for a person or for a program."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.interactive = not as_json and sys.stdin.isatty() and sys.stdout.isatty()
        self.out = _console(stderr=False)
        self.err = _console(stderr=True)
        self.link = LocalConnection(settings.home())
        self.interrupt_message = ""  # What to say after Ctrl-C.
        self._printed_json = False

    def call(self, operation: Operation[T]) -> T:
        return (self.remote or self.link).call(operation)

    def call_with(self, kind: type[Operation[T]], /, **fields: object) -> T:
        """Check the fields that a person typed, and call the operation that they make."""
        from ..operations.catalog import build  # With every operation, which takes a while.

        return self.call(build(kind, fields, strict=True))

    @functools.cached_property
    def remote(self) -> "RemoteConnection | None":
        """The service that FOLKMOOT_URL names, which then takes every call."""
        if not os.environ.get("FOLKMOOT_URL"):
            return None
        from ..connection.remote import RemoteConnection

        return RemoteConnection()

    @functools.cached_property
    def on_another_machine(self) -> bool:
        """Whether the operations are carried out on another machine."""
        if not self.remote:
            return False
        from ..operations.admin.people import WhoAmI  # Slow to import.

        return self.call(WhoAmI()).machine != socket.gethostname()

    def local_path(self, name: str) -> str:
        """Return a path of this machine as an operation takes it, or refuse if it cannot."""
        if self.on_another_machine:
            raise Error(
                f"The service runs on another machine, which cannot see {name}.",
                "Start a run with --repo GIT-URL, and get its work with apply --patch. "
                "For anything else on this machine's files, unset FOLKMOOT_URL.",
            )
        return os.path.abspath(os.path.expanduser(name))

    def repository(self, name: str) -> str:
        return name if git.is_url(name) else self.local_path(name)

    def all_items(self, operation: Paged[T]) -> Iterator[T]:
        """Yield the items of every page of a list."""
        return every(self.call, operation)

    def say(self, text: str, style: str = "") -> None:
        """Print progress, which is no part of the result, on standard error."""
        self.err.print(plain(text, style), soft_wrap=True)

    def show(self, *parts: RenderableType) -> None:
        """Print for a person. With `--json`, nothing is printed."""
        if self.as_json:
            return
        for part in parts:
            self.out.print(part, soft_wrap=isinstance(part, Text))

    def result(self, value: object, *parts: RenderableType) -> None:
        """Print `value` for a program, or `parts` for a person. Only the first value counts."""
        if self.as_json and not self._printed_json:
            self._printed_json = True
            document = json.dumps(msgspec.to_builtins(value), indent=2)
            # A CI runner obeys `##[…]` anywhere in a line. This spelling means the same in JSON.
            click.echo(document.replace("##", "#\\u0023"))
        self.show(*parts)

    def fail(self, message: str, hint: str = "", code: str = Error.code, **facts: object) -> int:
        """Print an error, and return its exit status."""
        self.result({"error": code, "detail": clean(message), "hint": clean(hint), **facts})
        self.say(f"Error: {message}", "red")
        if hint.strip():
            self.say(hint.strip())
        return 1


class _Log:
    """A stream that is no terminal, and so may be the log of a CI job.

    It is guarded here, after the layout, since wrapping can bring any word to the start of a line.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(without_ci_commands(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _console(*, stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    log = None if stream.isatty() else cast(TextIO, _Log(stream))
    if isinstance(stream, io.TextIOWrapper):  # The locale's encoding may lack a character.
        stream.reconfigure(errors="backslashreplace")
    width = None if stream.isatty() or "COLUMNS" in os.environ else 120
    return Console(file=log, stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def command(function: Callable[..., int | None]) -> Callable[..., None]:
    """Give a command `--json`, a `Terminal` as first argument, and errors with no traceback."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON document. Ask nothing.")
    @functools.wraps(function)
    def wrapper(as_json: bool, **arguments: Any) -> None:
        terminal = Terminal(as_json)
        try:
            status = _report_errors(
                terminal, lambda: function(terminal, **_clean_arguments(arguments))
            )
            if terminal.link.warning:
                terminal.say(terminal.link.warning, "yellow")
            notice = "Letting the steps in flight finish. Ctrl-C leaves at once."
            terminal.link.close(lambda: terminal.say(notice))
        except (KeyboardInterrupt, click.Abort):
            message = terminal.interrupt_message or "Interrupted."
            if as_json:
                terminal.fail(message, code="interrupted")
            else:
                terminal.say(message)
            status = INTERRUPTED
        finally:
            with suppress(KeyboardInterrupt):
                terminal.link.close()
        sys.exit(status)

    return wrapper


def _clean_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: clean(v) if isinstance(v, str) else v for name, v in arguments.items()}


def _report_errors(terminal: Terminal, work: Callable[[], int | None]) -> int:
    """Do a command's work, print whatever it raises, and return the exit status."""
    log = _start_log(terminal.link.home)
    try:
        return work() or 0
    except (click.ClickException, click.Abort, BrokenPipeError):
        raise
    except Exception as error:
        problem = to_problem(error, log_name=str(log))
        return terminal.fail(problem.detail, problem.hint, problem.error, **problem.facts)


def _start_log(home: Path) -> Path:
    path = home / "folkmoot.log"
    handler = RotatingFileHandler(path, maxBytes=5 << 20, backupCount=1, delay=True)
    logging.raiseExceptions = False
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(name)s %(message)s")
    return path
