"""Starts pytest for a test run. It is passed as text to the repository's own Python.

So it imports nothing of Folkmoot's and keeps to old syntax.
"""

import os
import sys

# What `notes` may say of a run.
NO_PYTEST, LATE, ORIGINAL = "no-pytest", "late", "original"


def _within(path: str, folder: str) -> bool:
    return (os.path.realpath(path) + os.sep).startswith(os.path.realpath(folder) + os.sep)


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
        code = pytest.main(json.load(file), plugins=[deadline])
    signal.alarm(0)
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {"": ""}).get("__file__")
        if isinstance(path, str) and is_original(path):
            note(ORIGINAL, path)
    sys.stdout.flush()
    os._exit(code)  # A thread that a test left behind must not hold the run open.


if __name__ == "__main__":
    main(*sys.argv[1:])
