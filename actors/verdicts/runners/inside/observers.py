"""Watching the branch's code while the tests run. It needs no package in the repository."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
from collections.abc import Generator
from types import FrameType
from typing import Any

from . import exchange
from .cheats import CheatWatch


@contextlib.contextmanager
def observing(request: dict[str, Any]) -> Generator[None]:
    lines = _trace(request["trace"])
    watch = CheatWatch(**request["watch"]) if request["watch"] else None
    if watch:
        watch.start()
    yield
    sys.settrace(None)
    exchange.write(exchange.LINES, json.dumps({path: sorted(lines[path]) for path in lines}))
    if watch:
        exchange.write(exchange.FINDINGS, json.dumps(watch.stop()))


def _trace(paths: list[str]) -> dict[str, set[int]]:
    """Return the lines of `paths` that run, in sets that fill from now on."""
    ran: dict[str, set[int]] = {path: set() for path in paths}
    wanted = {os.path.realpath(path): lines for path, lines in ran.items()}
    seen: dict[str, set[int] | None] = {}

    def follow(frame: FrameType, event: str, _: object) -> Any:
        name = frame.f_code.co_filename
        if name not in seen:
            seen[name] = wanted.get(os.path.realpath(name))
        lines = seen[name]
        if lines is not None and event == "line":
            lines.add(frame.f_lineno)
        return None if lines is None else follow

    if paths:
        threading.settrace(follow)
        sys.settrace(follow)
    return ran
