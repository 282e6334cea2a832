"""One plugin's process, and the thread that watches it."""

import fcntl
import logging
import os
import re
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...storage.errors import Error
from ..cards import Card
from ..kernel.actor import Hang
from ..kernel.effects import Job
from ..kernel.records import Registration
from ..sandbox import process as programs
from ..sandbox.usage import MIB, ProcessTree
from .channel import DUMP_SIGNAL, Answer, Ask, Channel, Crash, Done, Request

log = logging.getLogger("folkmoot.plugin")
log.setLevel(logging.INFO)
PROGRAM = f"{__package__}.inside.main"
TICK = 0.25  # Seconds between two looks at the process.
EXIT_WAIT = 1  # Seconds in which a process may flush its files and end by itself.
DUMP_WAIT = 5  # Seconds in which it may write its stacks.
MAX_OUTPUT = 64 << 10  # Bytes that are logged for one tick.
_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')


@dataclass(frozen=True)
class Limits:
    memory: int  # Bytes, together with all that the process starts.
    turn: float  # Seconds for one turn, and for a thread to spin between turns.


class Process:
    """A Python process that answers requests. It dies with the service, as does all it starts.

    One thread at a time makes requests. Any may call `stop`.
    """

    def __init__(
        self, name: str, limits: Limits, masked: Callable[[str], str], on_death: Callable[[], None]
    ) -> None:
        """`on_death` is called if the process ends, or is killed, between two requests."""
        self.code = ""  # The address of the `Code` that it has loaded.
        self.folder = ""  # The copy of that code.
        self.cause: Error | None = None  # Why it died, if it did.
        self._name = name
        self._limits = limits
        self._masked = masked
        self._on_death = on_death
        self._stopping = threading.Event()
        self._is_answering = False
        self._seconds_left = 0.0
        self._overdue = ""  # What to say when they have run out.
        self._seconds_spun = 0.0
        self._unfinished_line = b""
        self._launch()
        self._tree = ProcessTree(self._running.pid, ())
        self._watcher = threading.Thread(target=self._watch, name="folkmoot-plugin", daemon=True)
        self._watcher.start()

    def _launch(self) -> None:
        with ExitStack() as until_started, ExitStack() as resources:
            ours, theirs = socket.socketpair()
            until_started.enter_context(theirs)
            self._channel = Channel(ours)
            resources.callback(self._channel.close)
            stacks, stacks_sink = os.pipe()
            until_started.callback(os.close, stacks_sink)
            os.set_blocking(stacks, False)
            self._stacks = resources.enter_context(open(stacks, "rb", buffering=0))
            passed: list[int] = []
            for descriptor in (theirs.fileno(), stacks_sink):
                passed.append(fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 10))
                until_started.callback(os.close, passed[-1])
            argv = [sys.executable, "-P", "-u", "-m", PROGRAM, *map(str, passed)]
            job = Job(Registration(self._name, "", Card("plugin")))
            self._running = resources.enter_context(
                programs.started(argv, Path(), os.environ, job, 2 * MAX_OUTPUT, inherited=passed)
            )
            self._resources = resources.pop_all()

    @property
    def is_stopped(self) -> bool:
        return self._stopping.is_set()

    def allow(self, seconds: float, work: str) -> None:
        """Give the requests that follow that long in all. `work` names them, as in "Its turn"."""
        self._seconds_left = seconds
        self._overdue = f"{work} took over {seconds:g} s"

    def request(self, request: Request, host: object = None) -> Done:
        """Return the outcome, or raise if the process dies. `host` has the methods for `Ask`."""
        self._is_answering = True
        try:
            self._channel.send(request)
            while isinstance(message := self._receive(), Ask):
                self._channel.send(_answer(host, message))
        except (EOFError, OSError, ValueError):  # The last is for a channel that is closed.
            self._watcher.join()
            raise self.cause or Crash("Its process was stopped.") from None
        finally:
            self._is_answering = False
        if message.traceback:
            self._log(logging.WARNING, message.traceback)
        return message

    def _receive(self) -> Any:
        # In steps, since the router can interrupt a thread only while that runs Python.
        waiting = select.poll()
        waiting.register(self._channel.socket, select.POLLIN)
        while self._watcher.is_alive() and not waiting.poll(TICK * 1000):
            pass
        return self._channel.receive()

    def stop(self, *, wait: bool = True) -> None:
        """End the process, and all that it has started."""
        self._stopping.set()
        if wait:
            self._watcher.join()

    # The rest runs in the watcher's thread.

    def _watch(self) -> None:
        try:
            while not self.cause and not self._stopping.wait(TICK):
                self._log_output()
                self.cause = self._find_fault()
            was_answering = self._is_answering
        finally:
            self._end()
        if self.cause and not was_answering:
            self._on_death()

    def _find_fault(self) -> Error | None:
        """Return why the process is dead or must be killed, if so."""
        if self._running.ended(0):
            return self._crash(_how_it_ended(self._running.exit_code))
        self._tree.refresh()
        memory = self._limits.memory
        if self._tree.memory(exact_above=memory) > memory:
            limit = f"{memory // MIB:,} MiB of memory (service.plugin_memory_mib)"
            return self._crash(f"It used more than {limit}")
        if self._is_answering:
            if self._seconds_left <= 0:
                stacks = self._log_stacks(self._overdue)
                return Hang(f"{self._overdue}{self._place_in(stacks)}.")
            self._seconds_left -= TICK
        elif _has_busy_thread(self._running.pid):
            self._seconds_spun += TICK
            if self._seconds_spun > self._limits.turn:
                return self._crash(f"A thread of its own spun for over {self._limits.turn:g} s")
        else:  # A thread that rests for a quarter of the time does not spin.
            self._seconds_spun = max(self._seconds_spun - 3 * TICK, 0)
        return None

    def _crash(self, why: str) -> Crash:
        self._log_stacks(why)
        return Crash(f"{why}.")

    def _log_stacks(self, why: str) -> str:
        """Have the process write its threads' stacks and end. Log them, and return them."""
        if not self._running.ended(0):
            os.kill(self._running.pid, DUMP_SIGNAL)
            self._running.ended(DUMP_WAIT)
        stacks = (self._stacks.read() or b"").decode(errors="replace")
        self._log_output()
        self._log(logging.WARNING, f"{why}.\n{stacks}")
        return stacks

    def _place_in(self, stacks: str) -> str:
        """Name the innermost line of the plugin's own code in the main thread, which comes last."""
        for file, line, function in _FRAME.findall(stacks.rpartition("\n\n")[2]):
            if self.folder and file.startswith(self.folder):
                return f", at {Path(file).name}:{line} in {function}"
        return ""

    def _end(self) -> None:
        self._tree.refresh()
        self._channel.socket.shutdown(socket.SHUT_RDWR)
        self._running.ended(EXIT_WAIT)
        self._tree.refresh()
        for pid in self._tree.pids:  # Some may have left its process group.
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        self._resources.close()
        self._log_output()
        self._log_output()  # With nothing new, this logs a last line that has no end.

    def _log_output(self) -> None:
        """Log whole lines, so that a secret is not cut in two before it is masked."""
        news = self._running.news()
        if news.after_gap:
            self._log(logging.WARNING, "It printed too much, so some is left out.")
            self._unfinished_line = b""
            lines = news.data.partition(b"\n")[2]
        else:
            lines = self._unfinished_line + news.data
        self._unfinished_line = b""
        if news.data and len(lines) < 2 * MAX_OUTPUT:
            lines, _, self._unfinished_line = lines.rpartition(b"\n")
        if lines.strip():
            self._log(logging.INFO, lines.decode(errors="replace"))

    def _log(self, level: int, text: str) -> None:
        facts = {"actor": self._name}
        log.log(level, "%s: %s", self._name, self._masked(text.rstrip()), extra={"facts": facts})


def _answer(host: object, ask: Ask) -> Answer:
    try:
        return Answer(ask.put_to(host))
    except Exception as error:
        return Answer(error=error)


def _how_it_ended(exit_code: int) -> str:
    if exit_code >= 0:
        return f"Its process exited with status {exit_code}"
    return f"Its process was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"


def _has_busy_thread(pid: int) -> bool:
    """Whether a thread other than the main one is running, or waits only for a processor."""
    with suppress(OSError):
        for thread in set(os.listdir(f"/proc/{pid}/task")) - {str(pid)}:
            status = Path(f"/proc/{pid}/task/{thread}/stat").read_bytes()
            if status.rpartition(b") ")[2].startswith(b"R"):
                return True
    return False
