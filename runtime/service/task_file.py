"""The inbox file: JSON lines that are appended to it become tasks, claims and reports."""

import hashlib
import logging
import threading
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
FILE, ERRORS = "inbox.jsonl", "inbox.errors.jsonl"
TAIL = 4096


class Place(msgspec.Struct, frozen=True):
    offset: int = 0
    line: int = 0
    tail: str = (
        ""  # A digest of what lies just before the offset. If that changes, so has the file.
    )
    edition: int = 0
    skipping: bool = False  # The rest of a line that was refused for its length.


PLACE = Table("inbox", Place)


class TaskFileReader:
    def __init__(self, runtime: Runtime, owner: Registration) -> None:
        self._runtime, self._owner = runtime, owner
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="folkmoot-inbox", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._thread.join(5)

    def _watch(self) -> None:
        """It looks after a quiet second too, for what was written before the watch began."""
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
            place = stored = PLACE.get(txn, "") or Place()
        if place.offset and _tail(file, place.offset) != place.tail:
            place = Place(edition=place.edition + 1)
        file.seek(place.offset)
        for line in _lines(file):
            tail = _tail(file, end := file.tell())
            ended, long = line.endswith(b"\n"), len(line) > task_lines.MAX_LINE
            if not place.skipping and (long or not _blank(line)):
                self._take(line, place)
            skipping = (long or place.skipping) and not ended
            place = Place(end, place.line + ended, tail, place.edition, skipping)
            self._runtime.kernel.submit(self._owner, [Put(PLACE, "", stored := place)])
            if self._stop.is_set():
                return
        if place != stored:
            self._runtime.kernel.submit(self._owner, [Put(PLACE, "", place)])

    def _take(self, line: bytes, place: Place) -> None:
        """Its key makes it count once, even if a crash comes before its place is saved."""
        key = hashlib.sha256(b"%d %d %s" % (place.edition, place.offset, line)).hexdigest()[:24]
        owner = Caller(self._runtime, self._owner, key)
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
            said = {
                "line": place.line + 1,
                "error": error.code,
                "detail": error.message,
                "hint": error.hint,
            }
            with (self._runtime.home / ERRORS).open("ab") as errors:
                errors.write(msgspec.json.encode(said) + b"\n")
            owner.again("alert").propose(
                Alert(text=clip(f"Line {place.line + 1} of {FILE}: {error}", 1900))
            )


def _blank(line: bytes) -> bool:
    return not line.removeprefix(b"\xef\xbb\xbf").strip()


def _tail(file: BinaryIO, offset: int) -> str:
    file.seek(start := max(offset - TAIL, 0))
    return hashlib.sha256(file.read(offset - start)).hexdigest()


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """A last line with no line feed may be half written, so it counts only if it is whole JSON."""
    while line := file.readline(task_lines.MAX_LINE + 1):
        if len(line) <= task_lines.MAX_LINE and not line.endswith(b"\n"):
            try:
                msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=dict[str, object])
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                return
        yield line
