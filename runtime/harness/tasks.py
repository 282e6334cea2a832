"""A task as a test reads it."""

from dataclasses import dataclass

from ...actors.board.tasks import entries
from ...actors.board.tasks.states import HELD, Status
from ...actors.board.transaction import BoardTransaction
from ...storage.content import trees
from ...storage.db.store import Store


@dataclass(frozen=True)
class Entry:
    """One item of a task's thread."""

    kind: str  # Such as "move", "attempt", "comment", "output" or "observation".
    by: str
    text: str  # An output's is its title.


@dataclass(frozen=True)
class Task:
    """A task as it was when it was read."""

    id: str
    project: str
    status: Status
    reason: str  # Why it has that status.
    holder: str  # Empty unless it is claimed or working.
    attempts: int
    outputs: dict[str, str]  # Their texts, by title.
    thread: list[Entry]  # Oldest first.


def read(store: Store, id: str) -> Task:
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        task = board.task(id)
        outputs = board.outputs(task)
        thread = [_entry(entry) for entry in entries.ENTRIES.values(txn, f"{task.id}|")]
    return Task(
        id=task.id,
        project=task.project,
        status=task.status,
        reason=task.reason,
        holder=task.holder if task.status in HELD else "",
        attempts=task.history.attempts,
        outputs={
            output.title: trees.content(store, output.file).decode(errors="replace")
            for output in outputs
        },
        thread=thread,
    )


def _entry(entry: entries.AnyEntry) -> Entry:
    text = entry.title if isinstance(entry, entries.Output) else entry.text
    return Entry(str(entry.__struct_config__.tag), entry.by, text)
