"""Which values in settings and cards are secrets: by their names, or by how they look."""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from ...actors.board.records import BUILTIN_WORKERS
from ...actors.cards import Access, Card
from ...actors.kernel.kernel import trail
from ...actors.kernel.records import ACTORS, COUNTERS, RUN_ACTORS
from ...actors.models import catalog
from ...actors.runs.records import RUNS
from ...actors.settings.run import HOME, RUN_SETTINGS
from ...storage.db.database import Txn
from ...storage.db.store import Store
from .masking import MASK, hide

T = TypeVar("T")
A = TypeVar("A", bound=Access)
SHORTEST = 8
SHORTEST_WORD = 12  # Masking "postgres" wherever it stands would only give it away.
SHORTEST_UNNAMED = 16
MAX_NEWS = 5000  # Audit records. Past that many, it is quicker to read all settings again.

_SECRET_NAME = r"token|secret|key|passw|pwd|credential|auth(?!or\b)|dsn|signature"
# As in `--token X`, `API_KEY=X` and `Authorization: Bearer X`.
_NAMED_VALUE = re.compile(
    rf"(?:{_SECRET_NAME})[\w-]{{0,40}}(?:=|:? +)[\"']?(?:(?:bearer|basic) +)?([^\s\"'&]+)",
    re.IGNORECASE,
)
_URL = re.compile(r"://(?:(?P<user>[^\s/@]*)@)?[^\s/?#\"']*(?P<rest>[^\s\"']*)")
_PROSE = ("prompt", "description", "experience", "guardrails", "isolation")
_VARIABLE_NAMES = ("pass_env", "token_env", "secret_env")


class Secrets:
    """All that the home's runs, tasks and agents have been given. Any thread may call."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._known = frozenset(_passed_on(catalog.BY_KEY))
        self._read: set[int] = set()  # Hashes of the settings and cards that have been searched.
        self._cursor: int | None = None  # The last audit record that `_known` takes account of.

    def hidden_in(self, value: T) -> T:
        return hide(value, self._current())

    def _current(self) -> frozenset[str]:
        with self._lock, self._store.read() as txn:
            newest = COUNTERS.get(txn, "number") or 0
            if self._cursor is None or newest - self._cursor > MAX_NEWS:
                runs = {"", *(run for run, _ in RUN_SETTINGS.items(txn))}
            else:
                runs = {audit.run for audit in trail(txn, "", self._cursor, MAX_NEWS)}
            for holder in (holder for run in runs for holder in _settings_and_cards(txn, run)):
                if (mark := hash(msgspec.msgpack.encode(holder))) not in self._read:
                    self._read.add(mark)
                    self._known |= secrets_in(holder)
            self._cursor = newest
            return self._known


def _settings_and_cards(txn: Txn, run: str) -> Iterator[object]:
    yield RUN_SETTINGS.get(txn, run or HOME)
    if not run:
        yield BUILTIN_WORKERS.get(txn, "")
    elif found := RUNS.get(txn, run):
        yield found.cards
    for address in RUN_ACTORS.values(txn, f"{run}|"):
        if actor := ACTORS.get(txn, address):
            yield actor.card


def secrets_in(settings: object) -> frozenset[str]:
    return frozenset(_search(msgspec.to_builtins(settings)))


def _search(value: object) -> Iterator[str]:
    match value:
        case dict():
            for key, inner in cast(dict[str, Any], value).items():
                if key == "env" and isinstance(inner, dict):
                    for name, text in cast(dict[str, object], inner).items():
                        yield from _in_variable(name, str(text))
                elif key in _VARIABLE_NAMES and isinstance(inner, str | tuple):
                    yield from _passed_on([inner] if isinstance(inner, str) else cast(Any, inner))
                elif key not in _PROSE:
                    yield from _search(inner)
        case list() | tuple():
            items = cast(Iterable[object], value)
            yield from _in_text(" ".join(item for item in items if isinstance(item, str)))
            for item in items:
                if not isinstance(item, str):
                    yield from _search(item)
        case str():
            yield from _in_text(value)
        case _:
            pass


def _passed_on(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        yield from _in_variable(name, os.environ.get(name, ""))


def _in_variable(name: str, value: str) -> Iterator[str]:
    yield from _in_text(value)
    if re.search(_SECRET_NAME, name, re.IGNORECASE):
        yield from filter(_can_be_masked, map(str.strip, value.splitlines()))
    elif _looks_random(value):
        yield value


def _in_text(text: str) -> Iterator[str]:
    for value in _NAMED_VALUE.findall(text):
        if _can_be_masked(value) and not re.fullmatch(r"\$.*|-.*|[A-Z_]+|[a-z_./]+", value):
            yield value
    for url in _URL.finditer(text):
        user, _, password = (url["user"] or "").partition(":")
        for secret in (password or user, unquote(password or user)):
            if _can_be_masked(secret):
                yield secret
        if password:  # Even a short one is masked where it stands in its URL.
            yield f"{user}:{password}@"
        yield from filter(_looks_random, re.split(r"[/?&=#]", url["rest"]))


def _can_be_masked(value: str) -> bool:
    is_path = value.startswith(("/", "./", "~/")) and os.path.exists(os.path.expanduser(value))
    return len(value) >= (SHORTEST_WORD if value.isalpha() else SHORTEST) and not is_path


def _looks_random(value: str) -> bool:
    """Unlike a word, a path or the name of a module."""
    one_piece = not re.search(r"[\s/]", value)
    return len(value) >= SHORTEST_UNNAMED and one_piece and bool(re.search(r"[0-9A-Z]", value))


def masked_card(card: Card) -> Card:
    """With no value of any variable, whatever it looks like."""

    def without_values(access: A) -> A:
        return replace(access, env=dict.fromkeys(access.env, MASK))

    bare = replace(card, program=without_values(card.program))
    return hide(replace(bare, mcp=tuple(map(without_values, card.mcp))), secrets_in(card))
