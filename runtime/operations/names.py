"""The names that a person reads in place of addresses and ids.

Records and the API keep addresses and ids, since programs and commands need them.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...actors.board.tasks.records import TASKS
from ...actors.kernel.records import HUMAN
from ...actors.meetings.records import MEETINGS
from ...actors.runs.records import ROLES, RUNS
from ...actors.settings.run import TASK_SCOPE_PREFIX
from ...storage.db.database import Txn
from ...storage.db.store import Store

_ID = "[0-9a-f]{10}"  # Of a run or a meeting.
_RUN_ROLES = "|".join((*ROLES, "branch", "manager", "chair"))
_WORD = r"[\w-]{1,100}(?:\.[\w-]{1,100}){0,9}"
_ADDRESS = re.compile(
    rf"{HUMAN}(?=\w)"
    rf"|(?<![\w/.-])(?:{_RUN_ROLES})/{_ID}\b(?:/{_WORD})?"
    rf"|(?<![\w/.-]){_WORD}/{TASK_SCOPE_PREFIX}{_WORD}/{_WORD}"
)
_APPROVAL_ID = re.compile(rf"(?<=[Aa]pproval) {_ID}\b")  # Only a command needs it.
_BARE_ID = re.compile(rf"(?<![\w/=-]){_ID}(?![\w/-])")
_COMMAND = re.compile(r"(\bfolkmoot [^`\n]+)")


def name_of(address: str) -> str:
    """Return a person's name, or an agent's role and its branch or task."""
    role, *rest = address.removeprefix(HUMAN).split("/")
    return " ".join([role, *rest[1:]])


def without_addresses(text: str) -> str:
    """Return `text` with a name in the place of each address."""
    return _ADDRESS.sub(lambda match: _name_if_address(match[0]), text)


def _name_if_address(text: str) -> str:
    """A worker's address ends with its task or a part of that. A path of that shape does not."""
    _, scope, *last = f"{text}/".split("/")
    task = scope.removeprefix(TASK_SCOPE_PREFIX)
    is_path = task != scope and not last[0].startswith(task)
    return text if is_path else name_of(text)


class Piece(NamedTuple):
    """A stretch of text."""

    text: str
    page: str = ""  # The path of the page that it stands for, if any.


class Names:
    """Looks up titles for one reader, whose secrets are `masked`. With no store, it knows none."""

    def __init__(self, store: Store | None, masked: Callable[[str], str] = str) -> None:
        self._store = store
        self._masked = masked
        self._found: dict[str, Piece | None] = {}

    def find(self, id: str) -> Piece | None:
        """Return the title and the page of a run, of a task's scope, or of a meeting."""
        if self._store and id not in self._found:
            with self._store.read() as txn:
                found = _look_up(txn, id)
            self._found[id] = found and found._replace(text=self._masked(found.text))
        return self._found.get(id)

    def title(self, id: str) -> str:
        """Return the title of what `id` names, or the id if that is gone."""
        found = self.find(id)
        return found.text if found else id

    def pieces(self, text: str) -> Iterator[Piece]:
        """Split `text` around the runs and meetings that it names, with names for all addresses."""
        text = _APPROVAL_ID.sub("", without_addresses(text))
        position = 0
        for match in _BARE_ID.finditer(text):
            if found := self.find(match[0]):
                before = text[position : match.start()]
                joiner = "on " if before.lower().endswith("meeting ") else ""
                yield Piece(before + joiner)
                yield Piece(f"“{found.text}”", found.page)
                position = match.end()
        yield Piece(text[position:])

    def in_text(self, text: str) -> str:
        """Return `text` with names. A command keeps its ids, so that it can still be typed."""
        parts = _COMMAND.split(text)  # Every second one is a command.
        for position in range(0, len(parts), 2):
            parts[position] = "".join(piece.text for piece in self.pieces(parts[position]))
        return "".join(parts)


def _look_up(txn: Txn, id: str) -> Piece | None:
    if not id:
        return None
    if id.startswith(TASK_SCOPE_PREFIX):
        task = TASKS.get(txn, id.removeprefix(TASK_SCOPE_PREFIX))
        return task and Piece(task.definition.title, f"/tasks/{task.id}")
    if run := RUNS.get(txn, id):
        return Piece(run.meta.title, f"/runs/{id}")
    if meeting := MEETINGS.get(txn, id):
        subject = _look_up(txn, TASK_SCOPE_PREFIX + meeting.task if meeting.task else meeting.run)
        return subject and Piece(subject.text, f"/meetings/{id}")
    return None
