"""Which values in settings and cards are secrets: by their names, or by how they look."""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

import msgspec
from msgspec.structs import replace

from ...actors.board.records import BUILTIN_WORKERS
from ...actors.cards import Access, Card
from ...actors.kernel.records import ACTORS, AUDIT, COUNTERS, RUN_ACTORS
from ...actors.models import catalog
from ...actors.runs.records import RUNS
from ...actors.sandbox import credentials
from ...actors.settings.parsers import from_toml
from ...actors.settings.run import HOME, RUN_SETTINGS
from ...storage.content import trees
from ...storage.db.database import Txn, numbered
from ...storage.db.store import Store
from ...storage.errors import StoreError
from .masking import MASK, Masker, Secret
from .settings import FILE
from .toml import MAX_FILE

T = TypeVar("T")
A = TypeVar("A", bound=Access)
# Masking "postgres" wherever it stands would only give it away. So a secret that is shorter than
# these is masked only after its name.
SHORTEST = 8
SHORTEST_WORD = 12
SHORTEST_UNNAMED = 16  # Of a value that is taken for a secret by its looks alone.
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "on", "off", "none")  # As in USE_AUTH=1.

_SECRET_NAME = r"token|secret|key|passw|pwd|credential|auth(?!or\b)|dsn|signature"
# As in `--token X`, `API_KEY=X` and `Authorization: Bearer X`.
_NAMED_VALUE = re.compile(
    rf"(?:{_SECRET_NAME})[\w-]{{0,40}}(?:=|:? +)[\"']?(?:(?:bearer|basic) +)?([^\s\"'&]+)",
    re.IGNORECASE,
)
# A word of a credential file, after its name if it has one, as in "name": "word" and name = word.
_SIGN_IN_VALUE = re.compile(r"""(?:([\w-]{1,80})["']?[ \t]*[=:][ \t]*["']?)?([^\s"',={}\[\]]+)""")
_TOKEN_NAME = re.compile(rf"{_SECRET_NAME}|access|refresh", re.IGNORECASE)
_NO_VALUE = re.compile(r"\$.*|-.*|[A-Z_]+|[a-z_./]+")  # A variable, an option, a name or a path.
_URL = re.compile(r"://(?:(?P<user>[^\s/@]*)@)?[^\s/?#\"']*(?P<rest>[^\s\"']*)")
_PROSE = ("prompt", "description", "experience", "pm_experience", "guardrails", "isolation")
_VARIABLE_NAMES = ("pass_env", "token_env", "secret_env")


class Secrets:
    """All that the home's runs, tasks and agents have been given. Any thread may call."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.RLock()
        self._known = set(_with_escaped(_passed_on(catalog.BY_KEY)))
        self._masker: Masker | None = None  # For `_known`. It is made when it is next needed.
        self._searched: set[int] = set()  # Hashes of settings and cards.
        self._last_records: list[object] = []  # Of a run. Most commits leave them as they were.
        self._searched_trees: set[str] = set()
        self._starting_trees: set[str] = set()  # Of runs. Their files have not been searched yet.
        self._sign_ins: dict[Path, bytes | None] = {}  # Lent files, with what each last held.
        self._history_lock = threading.Lock()
        self._has_read_history = False
        with store.read() as txn:  # The last audit record that `_known` takes account of.
            self._cursor = COUNTERS.get(txn, "number") or 0

    def hidden_in(self, value: T) -> T:
        with self._history_lock:
            if not self._has_read_history:
                with self._store.read() as txn:
                    self._learn_from_runs(txn, {"", *(run for run, _ in RUN_SETTINGS.items(txn))})
                self._has_read_history = True
            self._learn_from_news()
            # These hold secrets that no run was given: overridden ones, and those of sub-folders.
            while self._starting_trees:
                with suppress(StoreError):  # What is damaged cannot be shown either.
                    self.learn_from_files(self._starting_trees.pop())
        return self.hidden_in_news(value)

    def hidden_in_news(self, value: T) -> T:
        """Mask what has just happened. This never waits for old runs or for files to be read."""
        with self._lock:
            self._learn_from_news()
            self._learn_from_sign_ins()
            if self._masker is None:
                self._masker = Masker(self._known)
            masker = self._masker
        return masker.hide(value)

    def _learn_from_news(self) -> None:
        """Settings and cards are stored only with an audit record of their run."""
        with self._lock, self._store.read() as txn:
            newest = COUNTERS.get(txn, "number") or 0
            if newest != self._cursor:
                news = AUDIT.items(txn, "", numbered(self._cursor + 1))
                self._learn_from_runs(txn, {audit.run for _, audit in news})
                self._cursor = newest

    def _learn_from_sign_ins(self) -> None:
        """The files are read every time, since a token may be renewed at any moment."""
        for path, last in self._sign_ins.items():
            content = credentials.content_of(path)
            if content and content != last:
                self._sign_ins[path] = content
                self._add(set(_with_escaped(_in_sign_in(content.decode(errors="replace")))))

    def _add(self, secrets: set[Secret]) -> None:
        if new := secrets - self._known:
            self._known |= new
            self._masker = None

    def _note_sign_ins(self, card: Card) -> None:
        with self._lock:
            for access in (card.program, *card.mcp):
                for name in access.credentials:
                    self._sign_ins.setdefault(Path(os.path.expanduser(name)), None)

    def learn(self, settings: object) -> None:
        """Take note of the secrets in settings or cards."""
        digest = hash(msgspec.msgpack.encode(settings))
        with self._lock:
            if digest in self._searched:
                return
            self._searched.add(digest)
            self._add(secrets_in(settings))

    def learn_from_files(self, tree: str) -> None:
        """Take note of the secrets in every settings file of an owner's folder.

        Never pass a tree that an agent is writing: it could hide code from a reviewer by calling
        it a secret.
        """
        if tree in self._searched_trees:
            return
        for name, entry in trees.listing(self._store, tree).items():
            if entry.kind == "dir":
                self.learn_from_files(entry.ref)
            elif name == FILE.encode() and entry.size <= MAX_FILE:
                text = trees.content(self._store, entry).decode("utf-8-sig", errors="replace")
                with suppress(ValueError, RecursionError, OverflowError):
                    self.learn(from_toml(text))
        self._searched_trees.add(tree)

    def _learn_from_runs(self, txn: Txn, runs: set[str]) -> None:
        for id in runs:
            records = list(_settings_and_cards(txn, id))
            if records != self._last_records:
                for settings in records:
                    self.learn(settings)
                    if isinstance(settings, Card):  # An actor's, and so one that is in use.
                        self._note_sign_ins(settings)
                self._last_records = records
            run = RUNS.get(txn, id) if id else None
            if run and run.test_inputs.start not in self._searched_trees:
                self._starting_trees.add(run.test_inputs.start)


def _settings_and_cards(txn: Txn, run: str) -> Iterator[object]:
    yield RUN_SETTINGS.get(txn, run or HOME)
    if not run:
        yield BUILTIN_WORKERS.get(txn, "")
    elif record := RUNS.get(txn, run):
        yield record.cards
    for address in RUN_ACTORS.values(txn, f"{run}|"):
        if actor := ACTORS.get(txn, address):
            yield actor.card


def secrets_in(settings: object) -> set[Secret]:
    return set(_with_escaped(_search(msgspec.to_builtins(settings))))


def _with_escaped(secrets: Iterable[Secret]) -> Iterator[Secret]:
    """Each also as it is written in TOML, JSON, Python and a URL."""
    for value, name in secrets:
        yield Secret(value, name)
        yield Secret(json.dumps(value)[1:-1], name)
        yield Secret(json.dumps(value, ensure_ascii=False)[1:-1], name)
        yield Secret(repr(value)[1:-1], name)
        yield Secret(quote(value, safe="", errors="replace"), name)


def _search(value: object) -> Iterator[Secret]:
    match value:
        case dict():
            for key, inner in cast(dict[str, Any], value).items():
                if key.lower() == "env" and isinstance(inner, dict):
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


def _in_sign_in(text: str) -> Iterator[Secret]:
    """Yield the tokens in a credential file, whatever its format."""
    yield from _in_text(text)
    words: list[tuple[str, str]] = _SIGN_IN_VALUE.findall(text)
    for name, value in words:
        is_named = _TOKEN_NAME.search(name) and _is_distinct(value)
        if is_named or _looks_random(value):
            yield Secret(value)


def _passed_on(names: Iterable[str]) -> Iterator[Secret]:
    for name in names:
        yield from _in_variable(name, os.environ.get(name, ""))


def _in_variable(name: str, value: str) -> Iterator[Secret]:
    yield from _in_text(value)
    if re.search(_SECRET_NAME, name, re.IGNORECASE):
        for line in map(str.strip, value.splitlines()):
            if line.lower() not in _SWITCHES and not _is_path(line):
                yield _named(name, line)
    elif _looks_random(value):
        yield Secret(value)


def _in_text(text: str) -> Iterator[Secret]:
    for value in _NAMED_VALUE.findall(text):
        if _is_distinct(value) and not (_NO_VALUE.fullmatch(value) or _is_path(value)):
            yield Secret(value)
    for url in _URL.finditer(text):
        user, _, password = (url["user"] or "").partition(":")
        if password:
            yield _named(f"://{user}", password)
        # Without a password, the user's name is often a token.
        for value in (password or user, unquote(password or user)):
            if _is_distinct(value):
                yield Secret(value)
        for part in re.split(r"[/?&=#]", url["rest"]):
            if _looks_random(part):
                yield Secret(part)


def _named(name: str, value: str) -> Secret:
    return Secret(value) if _is_distinct(value) else Secret(value, name)


def _is_distinct(value: str) -> bool:
    """Whether it is unlikely to stand in ordinary text."""
    return len(value) >= (SHORTEST_WORD if value.isalpha() else SHORTEST)


def _is_path(value: str) -> bool:
    return value.startswith(("/", "./", "~/")) and os.path.exists(os.path.expanduser(value))


def _looks_random(value: str) -> bool:
    """Unlike a word, a path or the name of a module."""
    one_piece = not re.search(r"[\s/]", value)
    return len(value) >= SHORTEST_UNNAMED and one_piece and bool(re.search(r"[0-9A-Z]", value))


def masked_card(card: Card) -> Card:
    """Return the card with its secrets masked, and every value of its variables too."""

    def without_values(access: A) -> A:
        return replace(access, env=dict.fromkeys(access.env, MASK))

    bare = replace(card, program=without_values(card.program))
    bare = replace(bare, mcp=tuple(map(without_values, card.mcp)))
    return Masker(secrets_in(card)).hide(bare)
