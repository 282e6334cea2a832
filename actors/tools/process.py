"""Running one program: no input, bounded output, a time limit, and no survivors."""

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..kernel.effects import Job

MAX_OUTPUT = 24_000

# Standard input is a pipe that only the runtime holds. However the runtime ends, the pipe
# closes, and the watcher kills the process group.
_LIFELINE = """exec 3<&0 </dev/null
( (read _ <&3; kill -9 0) >/dev/null 2>&1 & )
exec "$@" 3<&-"""


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    output: str
    timed_out: bool = False


class _Ends:
    """The head and tail of a stream."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = self._tail = b""
        self._size = 0

    def drain(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as stream:
            while data := stream.read(1 << 16):
                self._size += len(data)
                free = self._half - len(self._head)
                self._head += data[:free]
                self._tail = (self._tail + data[free:])[-self._half :]

    def text(self) -> str:
        cut = self._size - len(self._head) - len(self._tail)
        middle = b"\n[... %d bytes cut ...]\n" % cut if cut else b""
        return (self._head + middle + self._tail).decode(errors="replace")


def run(
    argv: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    timeout: float,
    job: Job,
    limit: int = MAX_OUTPUT,
) -> Outcome:
    ends = _Ends(limit)
    source, sink = os.pipe()
    reader = threading.Thread(target=ends.drain, args=(source,), daemon=True)
    reader.start()
    try:
        child = subprocess.Popen(
            ["/bin/sh", "-c", _LIFELINE, "sh", *argv],
            cwd=folder,
            env=env,
            stdin=subprocess.PIPE,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
    finally:
        os.close(sink)

    def kill() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)

    late = threading.Event()
    alarm = threading.Timer(timeout, lambda: (late.set(), kill()))
    alarm.daemon = True
    with child:
        try:
            alarm.start()
            with job.on_cancel(kill):
                code = child.wait()
        finally:
            alarm.cancel()
            kill()
    reader.join(2)  # With no sandbox, a daemon that left the group can hold the pipe open.
    job.check()
    return Outcome(code if code >= 0 else 128 - code, ends.text(), late.is_set())
