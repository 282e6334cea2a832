"""Starts pytest for a test run. It is passed as text to the repository's own Python.

So it imports nothing of Folkmoot's and keeps to old syntax.
"""

import os
import sys

TYPE_CHECKING = False  # Importing `typing` now could find a file of the branch.
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# What `notes` may say of a run.
NO_PYTEST, LATE, ORIGINAL, RAN = "no-pytest", "late", "original", "ran"


def _within(path: str, folder: str) -> bool:
    return (os.path.realpath(path) + os.sep).startswith(os.path.realpath(folder) + os.sep)


def _trace(paths: "list[str]") -> "dict[str, set[int]]":
    """The lines of `paths` that run from now on. It needs no package in the repository's Python."""
    import threading

    ran: dict[str, set[int]] = {path: set() for path in paths}
    wanted = {os.path.realpath(path): lines for path, lines in ran.items()}
    seen: dict[str, set[int] | None] = {}

    def follow(frame: "FrameType", event: str, _: object) -> "Any":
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


def main(scratch: str, seconds: str, original: str) -> None:
    def note(name: str, text: str = "") -> None:
        with open(os.path.join(scratch, name), "w", errors="replace") as file:
            file.write(text)

    # The branch's files come first on the path, and must not stand in for pytest itself.
    whole = list(sys.path)
    roots = ["", *os.environ["PYTHONPATH"].split(os.pathsep)]
    sys.path[:] = [entry for entry in whole if entry not in roots]
    import json
    import signal

    try:
        import pytest
    except ImportError:
        note(NO_PYTEST)
        raise

    here = os.getcwd()

    def is_original(path: str) -> bool:
        """Whether it is the user's own file, where the branch has one that should be used."""
        if not original or not _within(path, original) or _within(path, here):
            return False
        return not _within(path, sys.prefix) and not _within(_moved(path), original)

    def _moved(path: str) -> str:
        return os.path.join(here, os.path.relpath(os.path.realpath(path), original))

    sys.path[:] = [_moved(entry) if entry and is_original(entry) else entry for entry in whole]

    class Deadline:
        """Fails the test that is running when time is up, so that there is still a report."""

        session: "pytest.Session | None" = None

        def pytest_sessionstart(self, session: pytest.Session) -> None:
            self.session = session

        def ring(self, *_: object) -> None:
            note(LATE)
            if self.session:
                self.session.shouldstop = "out of time"
            pytest.fail("Still running after " + seconds + " s.")

    deadline = Deadline()
    signal.signal(signal.SIGALRM, deadline.ring)
    signal.alarm(int(seconds))
    with open(os.path.join(scratch, "arguments")) as file:
        arguments, traced = json.load(file)
    ran = _trace(traced)
    code = pytest.main(arguments, plugins=[deadline])
    if traced:
        sys.settrace(None)
        note(RAN, json.dumps({path: sorted(lines) for path, lines in ran.items()}))
    signal.alarm(0)
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {"": ""}).get("__file__")
        if isinstance(path, str) and is_original(path):
            note(ORIGINAL, path)
    sys.stdout.flush()
    os._exit(code)  # A thread that a test left behind must not hold the run open.


if __name__ == "__main__":
    main(*sys.argv[1:])
