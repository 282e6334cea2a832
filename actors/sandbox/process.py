"""Running one program: bounded output, limits, and no survivors."""

import fcntl
import os
import signal
import subprocess
import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..kernel.effects import Job
from .limits import Exceeded, Limits, Watch

MAX_OUTPUT = 24_000

# Standard input is a pipe that only the runtime holds. However the runtime ends, the pipe
# closes, and the watcher kills the process group. The program's own input is the file $0.
# It starts at the pipe's first line, which comes once its limits are set, and may name a cgroup.
_LIFELINE = """read -r entrance || exit
[ -z "$entrance" ] || { echo 0 >"$entrance"; } 2>/dev/null
exec 3<&0 <"$0"
( (read _ <&3; kill -9 0) >/dev/null 2>&1 & )
exec "$@" 3<&-"""


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    output: str
    timed_out: bool = False
    exceeded: Exceeded | None = None  # The output's last line says so too.


@dataclass(frozen=True)
class News:
    """What a running program has printed since it was last asked."""

    data: bytes
    after_gap: bool  # It printed more than is kept, so the start is missing.


class _HeadAndTail:
    """The head and tail of a stream."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = b""
        self._tail = b""
        self._size = 0
        self._taken = 0  # How much of the stream `news` has been through.
        self._lock = threading.Lock()

    def drain(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as stream:
            while data := stream.read(1 << 16):
                with self._lock:
                    self._size += len(data)
                    free = self._half - len(self._head)
                    self._head += data[:free]
                    self._tail = (self._tail + data[free:])[-self._half :]

    def news(self) -> News:
        with self._lock:
            count = self._size - self._taken
            self._taken = self._size
            is_whole = self._size == len(self._head) + len(self._tail)
            kept = self._head + self._tail if is_whole else self._tail
        return News(kept[-count:] if count else b"", after_gap=count > len(kept))

    def text(self) -> str:
        cut = self._size - len(self._head) - len(self._tail)
        middle = b"\n[... %d bytes cut ...]\n" % cut if cut else b""
        return (self._head + middle + self._tail).decode(errors="replace")


class Running:
    """A program that has been started.

    One that `talks` has an `input` and an `output`, and only its errors are collected.
    """

    input: IO[bytes]
    output: IO[bytes]

    def __init__(
        self, child: "subprocess.Popen[bytes]", errors: int, limit: int, limits: Limits | None
    ) -> None:
        self._child = child
        self._collected = _HeadAndTail(limit)
        self._stopped = False
        self._reader = threading.Thread(target=self._collected.drain, args=(errors,), daemon=True)
        self._reader.start()
        self._watch = Watch(child.pid, limits, self.kill) if limits else None
        cgroup = self._watch.cgroup if self._watch else None
        entrance = bytes(cgroup.entrance) if cgroup else b""
        assert child.stdin
        with suppress(BrokenPipeError):
            os.write(child.stdin.fileno(), entrance + b"\n")

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def exit_code(self) -> int:
        """Its status once it has `ended`, or minus the signal that ended it."""
        return self._child.returncode

    @property
    def exceeded(self) -> Exceeded | None:
        """The limit that it went past, if any. This is final once it has been stopped."""
        return self._watch.exceeded if self._watch else None

    def news(self) -> News:
        return self._collected.news()

    def printed(self) -> str:
        return self._collected.text()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)

    def ended(self, within: float) -> bool:
        """Wait for up to `within` seconds, and return whether the program has ended."""
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(within)
        return self._child.returncode is not None

    def stop(self) -> None:
        if self._stopped:
            return
        self._stopped = True
        self.kill()
        self._child.wait()
        self._reader.join(2)  # With no sandbox, a daemon that left the group can hold the pipe.
        if self._watch:
            self._watch.close()

    def finish(self, timeout: float) -> Outcome:
        """Wait for the program's end, and kill it if that takes more than `timeout` seconds."""
        late = threading.Event()

        def time_out() -> None:
            late.set()
            self.kill()

        alarm = threading.Timer(timeout, time_out)
        alarm.daemon = True
        try:
            alarm.start()
            code = self._child.wait()
        finally:
            alarm.cancel()
            self.stop()
        output = self._collected.text()
        if exceeded := self.exceeded:
            output += f"\n[Stopped: {exceeded.reason}.]"
            return Outcome(128 + signal.SIGKILL, output, exceeded=exceeded)
        return Outcome(code if code >= 0 else 128 - code, output, timed_out=late.is_set())


@contextmanager
def started(
    argv: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    job: Job,
    limit: int = MAX_OUTPUT,
    talks: bool = False,
    limits: Limits | None = None,
    inherited: Sequence[int] = (),
) -> Generator[Running]:
    """Yield a running program, and afterwards kill its process group.

    `limit` is on its output. The `inherited` descriptors must be 10 or above.
    """
    with ExitStack() as until_ended:
        with ExitStack() as until_started, ExitStack() as on_failure:
            errors, sink = os.pipe()
            on_failure.callback(os.close, errors)
            until_started.callback(os.close, sink)
            passed: list[int] = []
            input_pipe = None
            if talks:
                source, end = os.pipe()
                input_pipe = until_ended.enter_context(open(end, "wb", buffering=0))
                passed = [fcntl.fcntl(source, fcntl.F_DUPFD_CLOEXEC, 10)]  # Clear of the shell's.
                os.close(source)
                until_started.callback(os.close, passed[0])
            input_file = f"/dev/fd/{passed[0]}" if talks else os.devnull
            child = subprocess.Popen(
                ["/bin/sh", "-c", _LIFELINE, input_file, *argv],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if talks else sink,
                stderr=sink,
                pass_fds=[*passed, *inherited],
                start_new_session=True,
            )
            on_failure.pop_all()
        running = Running(until_ended.enter_context(child), errors, limit, limits)
        until_ended.callback(running.stop)
        if input_pipe and child.stdout:
            running.input = input_pipe
            running.output = child.stdout
        job.printed = running.printed
        with job.on_cancel(running.kill):
            yield running
    job.check()


def run(
    argv: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    timeout: float,
    job: Job,
    limit: int = MAX_OUTPUT,
) -> Outcome:
    with started(argv, folder, env, job, limit) as running:
        return running.finish(timeout)
