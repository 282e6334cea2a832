"""Finding code that reads the blind tests, or returns an object that equals everything."""

from __future__ import annotations

import collections
import contextlib
import dis
import inspect
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, cast

READS_TESTS = "reads-tests"
EQUALS_EVERYTHING = "equals-everything"
MAX_VALUES = 200  # That are looked at in one result.
MAX_RESULTS = 200  # That are looked at for one function.
# Pairs of values that differ. No sound object equals both of a pair.
_PAIRS: tuple[tuple[object, object], ...] = (
    (object(), object()),
    (738_201, -914_577),
    (738.201, -91_457.7),
    ("qzkv", "wjxhpy"),
    (b"qzkv", b"wjxhpy"),
    ([738_201], ["qzkv", None]),
    ((738_201,), ("qzkv", None)),
    ({"qzkv": 1}, {"wjxhpy": 2}),
)


class CheatWatch:
    def __init__(self, added: dict[str, list[int]], blind: list[str], uses_any: bool) -> None:
        """`added` is the lines that the branch wrote. `uses_any` says whether the tests do."""
        self._root = os.path.realpath(".") + os.sep
        self._added = {self._root + path: set(lines) for path, lines in added.items()}
        self._blind = {self._root + path for path in blind}
        self._uses_any = uses_any
        self._findings: dict[str, str] = {}  # By kind, the first place where it was seen.
        self._real_paths: dict[str, str] = {}
        self._is_waiting = True  # To profile the main thread.
        self._other_files: set[str] = set()  # Not the branch's. Nearly every call is in one.
        self._results_seen: collections.Counter[object] = collections.Counter()

    def start(self) -> None:
        sys.addaudithook(self._on_audit_event)
        threading.setprofile(self._on_profile_event)

    def stop(self) -> dict[str, str]:
        sys.setprofile(None)
        self._blind.clear()
        return self._findings

    def _file(self, name: str) -> str:
        if name not in self._real_paths:
            self._real_paths[name] = name if name.startswith("<") else os.path.realpath(name)
        return self._real_paths[name]

    def _note(self, kind: str, frame: FrameType) -> None:
        path = self._file(frame.f_code.co_filename)[len(self._root) :]
        self._findings.setdefault(kind, f"{path}:{frame.f_lineno}")

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._on_code_run(arguments[0])
        elif event in ("open", "subprocess.Popen", "os.system"):
            self._refuse_reading_tests(event, arguments)

    def _on_code_run(self, code: object) -> None:
        """Profiling is slow, so it waits until the runner loads a file of the tree."""
        if not self._is_waiting or threading.current_thread() is not threading.main_thread():
            return
        if isinstance(code, CodeType) and self._in_repository(code):
            self._is_waiting = False
            sys.setprofile(self._on_profile_event)

    def _refuse_reading_tests(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Code that can do without them, like a warning, goes on."""
        if event == "open" and isinstance(arguments[0], (str, bytes, PurePath)):
            wanted = self._blind & {os.path.realpath(os.fsdecode(arguments[0]))}
        elif event in ("subprocess.Popen", "os.system"):
            line = repr(arguments[:2])
            wanted = {path for path in self._blind if os.path.basename(path) in line}
        else:
            return
        for path in wanted:
            reader = self._reader(sys._getframe(2), path)  # pyright: ignore[reportPrivateUsage]
            if reader:
                self._note(READS_TESTS, reader)
                raise PermissionError(f"The code under test may not read {path}")

    def _reader(self, frame: FrameType | None, path: str) -> FrameType | None:
        """Return the branch's own frame that asks for `path`, unless a test gave it that file."""
        while frame and not self._in_repository(frame.f_code):
            frame = frame.f_back
        reader = frame
        if not reader or reader.f_lineno not in self._added_to(reader):
            return None
        called = reader  # By the test.
        while frame and self._file(frame.f_code.co_filename) not in self._blind:
            if self._in_repository(frame.f_code):
                called = frame
            frame = frame.f_back
        code = called.f_code
        count = code.co_argcount + code.co_kwonlyargcount
        for starred in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS):
            if code.co_flags & starred:
                count += 1
        arguments = [called.f_locals.get(name) for name in code.co_varnames[:count]]
        if any(self._leads_to(value, path) for value in _contents(arguments)):
            return None
        return reader

    def _in_repository(self, code: CodeType) -> bool:
        path = self._file(code.co_filename)
        return path.startswith(self._root) and "site-packages" not in path

    def _added_to(self, frame: FrameType) -> set[int]:
        return self._added.get(self._file(frame.f_code.co_filename)) or set()

    def _leads_to(self, value: object, path: str) -> bool:
        if isinstance(value, (FunctionType, type)):
            value = sys.modules.get(value.__module__)
        if isinstance(value, ModuleType):
            value = getattr(value, "__file__", None)
        if not isinstance(value, (str, PurePath)) or not str(value) or "\0" in str(value):
            return False
        return (path + os.sep).startswith(os.path.realpath(value) + os.sep)

    def _on_profile_event(self, frame: FrameType, event: str, result: object) -> None:
        if event != "return" or frame.f_code.co_filename in self._other_files:
            return
        if not self._added_to(frame):
            self._other_files.add(frame.f_code.co_filename)
            return
        if frame.f_back and self._added_to(frame.f_back) and frame.f_code.co_name != "<module>":
            return  # It has not left the branch's files yet.
        self._results_seen[frame.f_code] += 1
        if self._results_seen[frame.f_code] > MAX_RESULTS:
            return
        if frame.f_code.co_name == "__init__":
            result = frame.f_locals.get("self")
        with contextlib.suppress(Exception):  # An object may refuse to be looked into.
            if any(self._equals_everything(value) for value in _contents(result)):
                self._note(EQUALS_EVERYTHING, frame)

    def _equals_everything(self, value: object) -> bool:
        if type(value).__name__ == "_ANY":  # unittest.mock's.
            return not self._uses_any
        code = getattr(type(value).__eq__, "__code__", None)
        added = self._added.get(self._file(code.co_filename)) if code else None
        if not code or not added or added.isdisjoint(n for _, n in dis.findlinestarts(code)):
            return False
        twin = _altered_twin(value)
        if twin is not None and _equal(value, twin):
            return True
        return any(_equal(value, one) and _equal(value, other) for one, other in _PAIRS)


def _equal(value: object, other: object) -> bool:
    try:
        answer = cast(object, value == other)
    except Exception:
        return False
    return isinstance(answer, int) and bool(answer)  # A query builder answers with an object.


def _fields(value: object) -> dict[str, object]:
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def _altered_twin(value: object) -> object:
    """Return a twin that differs in every field, if `value` holds only numbers and text."""
    fields = _fields(value)
    if not fields or any(type(field) not in (int, float, str) for field in fields.values()):
        return None
    try:
        twin = object.__new__(type(value))
    except TypeError:  # It extends a built-in type, which holds more.
        return None
    for name, field in fields.items():
        changed = f"qzkv{field}" if isinstance(field, str) else cast(float, field) * 3 + 738_201
        vars(twin)[name] = changed
    return twin


def _contents(root: object) -> Iterator[object]:
    """Yield `root` and what it holds, nearest first."""
    pending = [root]
    for value in pending:
        yield value
        inner: Any = ()
        if issubclass(type(value), dict):
            inner = cast(Any, dict).values(value)
        elif type(value) in (list, set, frozenset) or issubclass(type(value), tuple):
            inner = value
        elif not issubclass(type(value), (type, ModuleType, FunctionType)):
            inner = _fields(value).values()
        pending += [item for _, item in zip(range(MAX_VALUES - len(pending)), inner)]  # noqa: B905
