"""Compiled modules, which each fork hands on to the later ones in its sandbox.

They are known by their whole source. Python's own cache goes by size and time, in which two faults
may be the same.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
import time
from importlib.machinery import SourceFileLoader
from io import FileIO
from os import stat
from types import CodeType
from typing import Any

from . import exchange

# By who compiled it, its path and its source.
_known: dict[tuple[str, str, bytes], CodeType] = {}
_new: dict[tuple[str, str, bytes], CodeType] = {}
_STARTED = time.time()


def start() -> None:
    _remember_modules()
    if "_pytest.assertion.rewrite" in sys.modules:
        _remember_tests(sys.modules["_pytest.assertion.rewrite"])


def save() -> None:
    """Hand on what this fork has compiled."""
    with open(exchange.path_of(exchange.COMPILED), "wb") as file:
        marshal.dump(_new, file)


def load() -> None:
    """Take over what the last fork has compiled, if it got as far as saving that."""
    path = exchange.path_of(exchange.COMPILED)
    with contextlib.suppress(FileNotFoundError, EOFError), open(path, "rb") as file:
        _known.update(marshal.loads(file.read()))


def _remember(key: tuple[str, str, bytes], code: CodeType) -> None:
    """A file that a test has written is compiled each time, since a test may watch that."""
    with contextlib.suppress(OSError):
        if stat(key[1]).st_mtime < _STARTED:
            _new[key] = code


def _remember_modules() -> None:
    loader: Any = SourceFileLoader
    compile_source = loader.source_to_code

    def source_to_code(self: object, data: Any, path: Any, *others: Any, **options: Any) -> Any:
        if options or not isinstance(data, bytes):
            return compile_source(self, data, path, *others, **options)
        key = ("python", str(path), data)
        if key in _known:
            return _known[key]
        code = compile_source(self, data, path, *others)
        _remember(key, code)
        return code

    loader.source_to_code = source_to_code


def _remember_tests(rewrite: Any) -> None:
    """Pytest compiles tests and plugins itself, to rewrite their assertions."""
    read_cached = rewrite._read_pyc
    rewrite_test = rewrite._rewrite_test

    def key_of(path: os.PathLike[str]) -> tuple[str, str, bytes]:
        with FileIO(path) as file:
            return ("pytest", str(path), file.readall())

    def read_known(path: os.PathLike[str], *others: Any) -> Any:
        return _known.get(key_of(path)) or read_cached(path, *others)

    def rewrite_and_remember(path: os.PathLike[str], *others: Any) -> Any:
        version, code = rewrite_test(path, *others)
        _remember(key_of(path), code)
        return version, code

    rewrite._read_pyc = read_known
    rewrite._rewrite_test = rewrite_and_remember
