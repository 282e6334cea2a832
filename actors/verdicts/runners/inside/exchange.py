"""The files through which a test run gets its request and leaves its results."""

from __future__ import annotations

import functools
import json
import os
from typing import Any

PACKAGE = "_folkmoot"  # The name of this folder's copy.
REQUEST = "request"
REPORT = "report"
NO_PYTEST = "no-pytest"
TIMED_OUT = "timed-out"
ORIGINAL = "original"  # A file that was imported from the user's own directory.
FINDINGS = "findings"
CANARY_PASSED = "canary-passed"
REACHED_BY = "reached-by"
COMPILED = "compiled"
MARK_MADE = "_folkmoot_"  # With a mark's number, the name in `sys` that says that it was made.
MAX_DETAIL = 20_000
MAX_CASE = 200

_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def path_of(name: str) -> str:
    return os.path.join(_FOLDER, name)


@functools.lru_cache
def read_request() -> dict[str, Any]:
    with open(path_of(REQUEST), encoding="utf-8") as file:
        return json.load(file)


def write(name: str, text: str = "") -> None:
    with open(path_of(name), "w", encoding="utf-8", errors="replace") as file:
        file.write(text)


def subtest_case(message: object, parameters: dict[str, object]) -> str:
    """Return what follows a test's id in that of its subtest."""
    parts = [f"{name}={value}" for name, value in parameters.items()]
    if isinstance(message, str):
        parts.insert(0, message)
    return f"[{', '.join(parts)[:MAX_CASE]}]"


class Results:
    """Each test's outcome, by its id."""

    def __init__(self) -> None:
        self._cases: dict[str, dict[str, object]] = {}
        self.is_decided = False  # Whether a test has failed at which the run is to stop.

    def add(
        self, test: str, outcome: str, message: str = "", detail: str = "", **facts: bool
    ) -> None:
        """Record an outcome.

        A test reports several times, as for its tear-down. Its first failure stands.
        """
        earlier = self._cases.get(test)
        if earlier and (outcome == "passed" or earlier["outcome"] in ("failed", "error")):
            return
        if outcome in ("failed", "error") and test in read_request()["stop_at"]:
            self.is_decided = True
        self._cases[test] = {
            "id": _text(test),
            "outcome": outcome,
            "message": _text(message[:MAX_DETAIL]),
            "detail": _text(detail[-MAX_DETAIL:]),
            **facts,
        }

    def save(self) -> None:
        write(REPORT, json.dumps(list(self._cases.values()), ensure_ascii=False))


def _text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
