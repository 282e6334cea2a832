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
_finding = threading.Lock()


def require_unchanged(what: str, seen: Seen, current: object) -> None:
    """`current` is the thing as the API shows it."""
    if not seen:
        return
    now = msgspec.json.decode(msgspec.json.encode(current), type=dict[str, Any])
    if unknown := seen.keys() - now.keys():
        hint = f"`seen` takes: {', '.join(now)}."
        raise Error(f"There is no field {min(unknown)[:100]!r} to have seen.", hint)
    changed = [name for name, value in seen.items() if now[name] != value]
    if changed:
        news = [_news(name, now[name]) for name in changed if name not in OPAQUE]
        said = " ".join([f"Someone has changed {what} since you read it.", *news])
        raise Conflict(said, "Nothing was written. Read it again.")


def _news(name: str, value: object) -> str:
    text = headline(msgspec.json.encode(value).decode(), 200)
    return f"Its {name.replace('_', ' ')} is now {text}."


@contextmanager
def guarded_edit(
    caller: Caller, what: str, seen: Seen, read: Callable[[Caller], object]
) -> Generator[None]:
    """Make the edit within this block, which no other edit of `what` enters meanwhile."""
    with _finding:
        lock = _locks.setdefault(what, threading.RLock())
    with lock:
        if seen and not caller.repeated:
            require_unchanged(what, seen, read(caller))
        yield
