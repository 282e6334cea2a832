"""Refusing an edit that would overwrite a change which its sender has not seen.

The rule is under "Edits" in docs/http.md. A request's `seen` holds fields as its sender last read
them: those that it changes, or the thing's `version` if it depends on all of it.
"""

import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Annotated, Any
from weakref import WeakValueDictionary

import msgspec

from ...storage.errors import Conflict, Error
from ...storage.text import headline
from .base import Caller

Seen = Annotated[
    dict[str, Any],
    msgspec.Meta(
        max_length=100,
        description="Fields as you last read them. If one is different now, nothing is written.",
    ),
]
OPAQUE = ("version", "tree", "spec_digest", "added")  # Their values mean nothing to a reader.
_locks = WeakValueDictionary[str, "threading.RLock"]()  # For the things that are being edited.
_locks_lock = threading.Lock()


def require_unchanged(subject: str, seen: Seen, current: object) -> None:
    """Raise if a field in `seen` differs in `current`, which is the subject as the API shows it."""
    if not seen:
        return
    fields = msgspec.json.decode(msgspec.json.encode(current), type=dict[str, Any])
    if unknown := seen.keys() - fields.keys():
        hint = f"`seen` takes: {', '.join(fields)}."
        raise Error(f"There is no field {min(unknown)[:100]!r} to have seen.", hint)
    changed = [name for name, value in seen.items() if fields[name] != value]
    if changed:
        details = [_describe(name, fields[name]) for name in changed if name not in OPAQUE]
        message = " ".join([f"Someone has changed {subject} since you read it.", *details])
        raise Conflict(message, "Nothing was written. Read it again.")


def _describe(name: str, value: object) -> str:
    text = headline(msgspec.json.encode(value).decode(), 200)
    return f"Its {name.replace('_', ' ')} is now {text}."


@contextmanager
def guarded_edit(
    caller: Caller, subject: str, seen: Seen, read: Callable[[Caller], object]
) -> Generator[None]:
    """Check `seen` against what `read` returns, and keep other edits of `subject` out meanwhile.

    `subject` words the error and names the lock, so every edit of one thing must spell it alike.
    A retry of an edit that has committed is not checked, since that edit changed what was seen.
    """
    with _locks_lock:
        lock = _locks.setdefault(subject, threading.RLock())
    with lock:
        if seen and not caller.already_committed:
            require_unchanged(subject, seen, read(caller))
        yield
