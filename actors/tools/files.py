"""Reading, writing and editing one file."""

import hashlib
import os
import re
import stat
import threading
from collections.abc import Generator
from contextlib import contextmanager
from typing import Annotated

from msgspec import Meta

from ...storage.errors import Error
from ...storage.files.beneath import beneath, replacing, status_of
from ...storage.text import counted
from ..parsing import syntax_errors
from . import edit_hints
from .base import Result, Tool, ToolContext
from .excerpts import excerpt, line_count

MAX_FILE = 16 << 20
MAX_QUOTED = 600  # Bytes of the lines around a syntax error.
BOM = b"\xef\xbb\xbf"
_saving = threading.Lock()


@contextmanager
def _located(
    context: ToolContext, path: str, *, for_writing: bool = False
) -> Generator[tuple[int, bytes]]:
    """Yield the descriptor of a file's folder and its name there, if it is in the workspace."""
    if not path.strip() or "\0" in path:
        raise Error(f"{path!r} is not a path.")
    if for_writing and ".git" in path.lower().split("/"):
        raise Error("Nothing may be written under .git.")
    sandbox = context.sandbox
    with beneath(
        sandbox.folder, path.encode(), follow=True, make_parents=for_writing, barred=sandbox.home
    ) as location:
        status = status_of(*location)
        if status and not stat.S_ISREG(status.st_mode):
            raise Error(f"{path} is not a file.", "Use list_files for a folder.")
        yield location


def _read(folder: int, name: bytes, path: str) -> bytes:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as f:
        data = f.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise Error(f"{path} is larger than {MAX_FILE >> 20} MiB.", "Use a command on it.")
    return data


def _write(folder: int, name: bytes, data: bytes) -> None:
    """Replace a file in one step. One that was executable stays so."""
    old = status_of(folder, name)
    mode = 0o777 if old and old.st_mode & 0o100 else 0o666
    with replacing(folder, name) as partial:
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
        with open(descriptor, "wb") as file:
            file.write(data)


def _with_endings(text: str, sample: bytes) -> bytes:
    """Encode `text` with the line endings that `sample` mostly has."""
    data = text.encode()
    if b"\n" not in sample:
        return data
    crlf = sample.count(b"\r\n") * 2 > sample.count(b"\n")
    return re.sub(rb"\r?\n", b"\r\n" if crlf else b"\n", data)


def _encode_like(old: bytes, text: str) -> bytes:
    """Encode `text` with the line endings and the byte order mark of the `old` content."""
    data = _with_endings(text, old) if b"\r\n" in old else text.encode()
    if old.startswith(BOM) and not data.startswith(BOM):
        return BOM + data
    return data


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]


def version_of(data: bytes) -> str:
    """Return a short digest, by which an editor says which content it saw."""
    return hashlib.sha256(data).hexdigest()[:16]


class ReadFile(Tool, frozen=True):
    """Read a file, or from `line` to `end`. Lines are numbered, unless `plain`."""

    NAME = "read_file"
    RIGHT = "read"
    path: str
    line: Annotated[int, Meta(ge=1)] = 1
    end: Annotated[int, Meta(ge=0)] = 0  # 0 is the file's end.
    plain: bool = False

    def run(self, context: ToolContext) -> Result:
        if 0 < self.end < self.line:
            raise Error("`end` is before `line`.", "It is the number of the last line to read.")
        with _located(context, self.path) as (folder, name):
            data = _read(folder, name, self.path)
        if is_binary(data):
            return Result(True, f"{self.path} is binary, {len(data)} bytes.")
        data = data.removeprefix(BOM)
        count = line_count(data)
        if self.line > max(count, 1):
            raise Error(f"{self.path} has only {counted(count, 'line')}.")
        last = min(self.end or count, count)
        part = excerpt(data, self.line, last, context.read_limit, plain=self.plain)
        if part.last < last or part.ends_in_mid_line:
            onward = f"; go on with line={part.last + 1}" if part.last < last else ""
            within = f" within line {part.last}" if part.ends_in_mid_line else ""
            return Result(True, f"{part.text}\n[Cut{within}. It has {count} lines{onward}.]")
        if self.plain:
            return Result(True, part.text)
        return Result(True, f"{part.text}[{self.path} has {counted(count, 'line')}.]")


def _with_syntax_note(result: Result, path: str, before: bytes, after: bytes) -> Result:
    """Return `result` with the syntax error that a change to a file has brought in, if any."""
    error = syntax_errors.brought_in(path, before, after)
    if not error:
        return result
    kind = "a syntax error" if error.is_certain else "what looks like a syntax error"
    if not error.line:
        return result.noted(f"It now has {kind}: {error.message}")
    noted = result.noted(f"It now has {kind} on line {error.line}: {error.message}")
    nearby = excerpt(after, max(error.line - 2, 1), error.line + 2, MAX_QUOTED).text
    return Result(True, f"{noted.output}\n{nearby}".rstrip("\n"))


class WriteFile(Tool, frozen=True):
    """Create a file, or replace all of one."""

    NAME = "write_file"
    RIGHT = "write"
    path: str
    content: str

    def run(self, context: ToolContext) -> Result:
        with _located(context, self.path, for_writing=True) as (folder, name):
            old = _read(folder, name, self.path) if status_of(folder, name) else b""
            new = _encode_like(old, self.content)
            _write(folder, name, new)
        return _with_syntax_note(Result(True, f"Wrote {self.path}."), self.path, old, new)


class Save(Tool, frozen=True):
    """A person's save from an editor. It replaces only the `version` that they saw, and with none
    it only creates. Its output is the new version."""

    NAME = "save"
    RIGHT = "write"
    path: str
    text: str
    version: str

    def run(self, context: ToolContext) -> Result:
        with _saving, _located(context, self.path, for_writing=True) as (folder, name):
            exists = status_of(folder, name) is not None
            if exists and not self.version:
                raise Error(f"There is a file {self.path} already.", "Choose another name.")
            if self.version and not exists:
                raise Error(f"Someone has removed {self.path} since you read it.")
            old = _read(folder, name, self.path) if exists else b""
            if exists and version_of(old) != self.version:
                raise Error(
                    f"Someone has changed {self.path} since you read it.",
                    "Nothing was written. Read it again.",
                )
            data = _encode_like(old, self.text)
            _write(folder, name, data)
        return Result(True, version_of(data))


class EditFile(Tool, frozen=True):
    """Replace `old`, which must occur exactly once in the file, with `new`."""

    NAME = "edit_file"
    RIGHT = "write"
    path: str
    old: str
    new: str

    def run(self, context: ToolContext) -> Result:
        if self.old == self.new:
            raise Error("`old` and `new` are the same, so nothing would change.")
        with _located(context, self.path) as (folder, name):
            data = _read(folder, name, self.path)
            if data and not self.old:
                raise Error("`old` is empty, and the file is not.", "Use write_file to replace it.")
            start, end = self._match(data) if data or self.old else (0, 0)
            line_end = data.find(b"\n", end)
            nearby = data[start : line_end + 1] if line_end >= 0 else data
            new = data[:start] + _with_endings(self.new, nearby) + data[end:]
            _write(folder, name, new)
        return _with_syntax_note(Result(True, f"Edited {self.path}."), self.path, data, new)

    def _match(self, data: bytes) -> tuple[int, int]:
        """Return the start and end of `old` in `data`, whatever the line endings of either."""
        plain = data.replace(b"\r\n", b"\n")
        old = self.old.encode().replace(b"\r\n", b"\n")
        first = plain.find(old)
        if first < 0:
            raise Error(f"`old` is nowhere in {self.path}.", edit_hints.hint(plain, old))
        second = plain.find(old, first + 1)
        if second >= 0:
            one, two = (plain.count(b"\n", 0, offset) + 1 for offset in (first, second))
            raise Error(
                f"`old` occurs more than once in {self.path}, on lines {one} and {two}.",
                "Add the lines around it.",
            )
        start = first
        end = first + len(old)
        for crlf in re.finditer(rb"\r\n", data):  # Each one is a byte shorter in `plain`.
            if crlf.start() >= end:
                break
            if crlf.start() < start:
                start += 1
            end += 1
        return start, end
