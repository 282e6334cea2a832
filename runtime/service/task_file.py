"""The task file: JSON lines that are appended to it become tasks, claims and reports."""

import hashlib
import logging
import threading
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import msgspec
import watchfiles

from ...actors.board.messages import Alert
from ...actors.kernel.instructions import Put
from ...actors.kernel.kernel import Stopped
from ...actors.kernel.records import ACTORS, Registration
from ...storage.db.database import Table
from ...storage.errors import Error, NotFound, StoreError
from ...storage.text import clip
from ..home.runtime import Runtime
from ..operations.base import Caller
from ..operations.board import task_lines

log = logging.getLogger(__name__)
FILE = "inbox.jsonl"
ERRORS = "inbox.errors.jsonl"
TAIL = 4096  # Bytes before the offset that tell whether the file is still the same.


class Position(msgspec.Struct, frozen=True):
    """How far the file has been read."""

    offset: int = 0
    line: int = 0
    tail: str = ""  # A digest of what lies just before the offset.
    edition: int = 0  # Goes up each time that the file is replaced.
    skipping: bool = False  # The rest of a line that was refused for its length.


POSITION = Table("inbox", Position)


class TaskFileReader:
    """Watches the file in a thread of its own, and performs each new line once."""

    def __init__(self, runtime: Runtime, owner: Registration) -> None:
        self._runtime = runtime
        self._owner = owner
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="folkmoot-inbox", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._thread.join(5)

    def _watch(self) -> None:
        """Read at each change, and each quiet second for what came before the watch began."""
        changes = watchfiles.watch(
            self._runtime.home,
            watch_filter=lambda _, path: path.endswith(f"/{FILE}"),
            recursive=False,
            stop_event=self._stop,
            rust_timeout=1000,
            yield_on_timeout=True,
        )
        for _ in changes:
            try:
                with suppress(FileNotFoundError), (self._runtime.home / FILE).open("rb") as file:
                    self._read(file)
            except (Error, OSError) as error:
                log.warning("The task file cannot be read: %s", error)

    def _read(self, file: BinaryIO) -> None:
        with self._runtime.store.read() as txn:
            position = POSITION.get(txn, "") or Position()
        is_saved = True
        if position.offset and _tail_digest(file, position.offset) != position.tail:
            position = Position(edition=position.edition + 1)
            is_saved = False
        file.seek(position.offset)
        for line in _lines(file):
            end = file.tell()
            tail = _tail_digest(file, end)
            is_complete = line.endswith(b"\n")
            is_too_long = len(line) > task_lines.MAX_LINE
            if not position.skipping and (is_too_long or not _blank(line)):
                self._perform(line, position)
            position = Position(
                offset=end,
                line=position.line + 1 if is_complete else position.line,
                tail=tail,
                edition=position.edition,
                skipping=(is_too_long or position.skipping) and not is_complete,
            )
            self._save(position)
            is_saved = True
            if self._stop.is_set():
                return
        if not is_saved:
            self._save(position)

    def _save(self, position: Position) -> None:
        self._runtime.kernel.submit(self._owner, [Put(POSITION, "", position)])

    def _perform(self, line: bytes, position: Position) -> None:
        """Perform the operation on `line`, or report why not."""
        # The key makes it count once, even if a crash comes before the position is saved.
        identity = b"%d %d %s" % (position.edition, position.offset, line)
        key = hashlib.sha256(identity).hexdigest()[:24]
        try:
            operation, agent = task_lines.parse(line, {})
            with self._runtime.store.read() as txn:
                me = ACTORS.get(txn, agent) if agent else self._owner
            if not me:
                raise NotFound(f"There is no agent {agent[:100]!r}.", "Register it first.")
            Caller(self._runtime, me, key).perform(operation)
        except (Stopped, StoreError):
            raise
        except Error as error:
            self._report(error, position.line + 1, key)

    def _report(self, error: Error, line_number: int, key: str) -> None:
        """Append `error` to the file of errors, and alert the board."""
        entry = {
            "line": line_number,
            "error": error.code,
            "detail": error.message,
            "hint": error.hint,
        }
        with (self._runtime.home / ERRORS).open("ab") as errors:
            errors.write(msgspec.json.encode(entry) + b"\n")
        alert = Alert(text=clip(f"Line {line_number} of {FILE}: {error}", 1900))
        Caller(self._runtime, self._owner, key).for_step("alert").propose(alert)


def _blank(line: bytes) -> bool:
    return not line.removeprefix(BOM_UTF8).strip()


def _tail_digest(file: BinaryIO, offset: int) -> str:
    """Return a digest of the bytes just before `offset`, which is where it leaves the file."""
    start = max(offset - TAIL, 0)
    file.seek(start)
    return hashlib.sha256(file.read(offset - start)).hexdigest()


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Yield the lines. A last one with no line feed may be half written, so it must parse."""
    while line := file.readline(task_lines.MAX_LINE + 1):
        if len(line) <= task_lines.MAX_LINE and not line.endswith(b"\n"):
            try:
                msgspec.json.decode(line.removeprefix(BOM_UTF8), type=dict[str, object])
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                return
        yield line
