"""Lending a program the user's sign-in, so that both stay signed in.

A program that renews a token spends the old one, and saves the new one by renaming a file over
its own. A link would be replaced, and the user left with the spent token. So the program gets a
copy, and while it runs a change on either side is carried to the other.
"""

import json
import logging
import os
import re
import stat
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from msgspec.structs import replace

from ...storage.errors import Error
from ...storage.files.beneath import beneath, replacing
from ..cards import Access

A = TypeVar("A", bound=Access)
POLL = 0.05
MAX_SIZE = 1 << 20
_SECRET_KEY = re.compile(r"(?!id_token$).*(token|key)|access|refresh")


@dataclass
class _Loan:
    """One file in one home, which the branches of a run share."""

    original: Path
    home: Path
    name: bytes  # Within `home`.
    last_synchronised: bytes | None = None  # What both sides held then.
    borrowers: int = 0

    def synchronise(self) -> None:
        real = Path(os.path.realpath(self.original))
        original = content_of(real)
        if original != self.last_synchronised:  # The user's side wins, a sign-out included.
            self.last_synchronised = original
            self.replace_copy(original)
            return
        copy = _read(self.home, self.name)
        if original and copy and copy != original and _renews(original, copy):
            _write(real.parent, os.fsencode(real.name), copy)
            self.last_synchronised = copy

    def replace_copy(self, content: bytes | None) -> None:
        with suppress(
            OSError, Error
        ):  # The program can replace_copy anything in the way, in its own home.
            if content is not None:
                _write(self.home, self.name, content)
                return
            with beneath(self.home, self.name) as (folder, name):
                os.unlink(name, dir_fd=folder)


_loans: dict[tuple[Path, Path], _Loan] = {}
_lock = threading.Lock()


@contextmanager
def lent(access: A, home: Path) -> Generator[A]:
    """Copy a card's credential files into `home`. Yield `access`, changed to only read those."""
    files = [name for name in access.credentials if _is_copied(name, access)]
    with ExitStack() as stack:
        for name in files:
            stack.enter_context(_borrowed(Path(os.path.expanduser(name)), home))
        others = tuple(name for name in access.credentials if name not in files)
        yield replace(access, credentials=others, read=(*access.read, *files))


def _is_copied(name: str, access: Access) -> bool:
    """Whether a credential is lent as a copy. A folder is linked instead, since a rename within it
    reaches the user's."""
    path = Path(os.path.expanduser(name))
    listed = {Path(os.path.expanduser(other)) for other in (*access.read, *access.credentials)}
    return (
        path.parent.is_relative_to(Path.home())
        and listed.isdisjoint(path.parents)
        and (not path.exists() or (path.is_file() and path.stat().st_size <= MAX_SIZE))
    )


@contextmanager
def _borrowed(original: Path, home: Path) -> Generator[None]:
    returned = threading.Event()
    name = bytes(original.relative_to(Path.home()))

    def watch() -> None:
        while not returned.wait(POLL):
            # A failure is tried again, and the last try reports it.
            with _lock, suppress(OSError):
                loan.synchronise()

    with _lock:
        loan = _loans.setdefault((original, home), _Loan(original, home, name))
        loan.synchronise()
        loan.borrowers += 1
    watcher = threading.Thread(target=watch, name="credentials", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        returned.set()
        watcher.join()
        _give_back(loan)


def _give_back(loan: _Loan) -> None:
    with _lock:
        loan.borrowers -= 1
        try:
            loan.synchronise()
        except OSError as error:  # The copy stays, and the next invocation goes on with it.
            logging.getLogger(__name__).error("A renewed sign-in was not saved: %s", error)
            return
        if not loan.borrowers:
            del _loans[loan.original, loan.home]
            loan.replace_copy(
                None
            )  # Also one that the program made from a key, which is never stored.


def _renews(old: bytes, new: bytes) -> bool:
    """Whether `new` is still a sign-in of the same kind: not half written, blanked or swapped."""
    try:
        before = json.loads(old)
    except (ValueError, RecursionError):
        return bool(new.strip())
    try:
        return set(_secret_keys(before)) <= set(_secret_keys(json.loads(new)))
    except (ValueError, RecursionError):
        return False


def _secret_keys(value: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the keys that lead to each lasting secret. An id token is not always issued again."""
    if isinstance(value, dict):
        for key, inner in cast(dict[str, object], value).items():
            yield from _secret_keys(inner, (*keys, key.lower()))
    elif keys and isinstance(value, str) and value and _SECRET_KEY.fullmatch(keys[-1]):
        yield keys


def content_of(path: Path) -> bytes | None:
    """Return what one of the user's credential files holds, or None if it is no such file."""
    real = Path(os.path.realpath(path))
    return _read(real.parent, os.fsencode(real.name))


def _read(root: Path, path: bytes) -> bytes | None:
    """Return a plain file of a fit size, and None for anything else. No link is followed."""
    try:
        with beneath(root, path) as (folder, name):
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except (OSError, Error):
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_SIZE:
            return None
        return os.read(descriptor, MAX_SIZE)
    finally:
        os.close(descriptor)


def _write(root: Path, path: bytes, content: bytes) -> None:
    with beneath(root, path, make_parents=True) as (folder, name), replacing(folder, name) as new:
        descriptor = os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with open(descriptor, "wb") as file:
            file.write(content)
