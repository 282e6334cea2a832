"""A project's accepted changes as data, and what has been sent out of them."""

from collections.abc import Iterable
from typing import Literal

import msgspec
import xxhash
from msgspec.structs import replace

from ....storage.content import trees
from ....storage.content.trees import Change
from ....storage.db.database import Table, Txn
from ....storage.db.store import Store
from ..records import MainLine

State = Literal[
    "waiting",  # The main line has it, and the folder does not.
    "applied",  # The folder has it, and may still lose it: git has not recorded it.
    "conflict",  # It no longer fits the folder, so the main line is without it.
    "marked",  # Its conflict markers are in the folder.
    "delivered",  # It is the repository's now, whatever becomes of it there.
    "withdrawn",  # It was taken out before it was delivered.
]
IN_CONFLICT: tuple[State, ...] = ("conflict", "marked")


class AcceptedChange(msgspec.Struct, frozen=True, kw_only=True):
    """One task's merged work, or the revert of that."""

    number: int  # Its place in the project's order.
    task: str  # Empty for work that an earlier release merged, and kept no task for.
    title: str
    before: str  # A tree, as is `after`.
    after: str
    run: str = ""  # Whose meeting accepted it.
    message: str = ""  # The address of its commit message's body.
    tests: list[bytes] = []  # Those of its files that hold tests.
    reverts: int = 0  # The number of the change that it takes out.
    out_elsewhere: bool = False  # It can reach the folder with no `Handout`, as by `apply RUN`.
    state: State = "waiting"
    conflicts: list[str] = []  # Paths.
    commit: str = ""  # In which it was delivered.

    @property
    def id(self) -> str:
        """What its commit's message knows it by."""
        facts = f"{self.number} {self.task} {self.before} {self.after}"
        return xxhash.xxh3_64_hexdigest(facts.encode())

    @property
    def name(self) -> str:
        name = self.task or "earlier-work"
        return f"revert-{name}" if self.reverts else name

    def becomes(self, state: State, commit: str = "") -> "AcceptedChange":
        return replace(self, state=state, commit=commit, conflicts=[])

    def files(self, store: Store) -> list[Change]:
        return [
            Change(change.path, trees.leaf(change.old), trees.leaf(change.new))
            for change in trees.diff(store, self.before, self.after)
            if trees.is_file_change(change)
        ]

    def paths(self, store: Store) -> set[bytes]:
        return {change.path for change in self.files(store)}


class Handout(msgspec.Struct, frozen=True, kw_only=True):
    """That a change has left Folkmoot, and so may come back edited. It proves no delivery."""

    branch: str = ""  # The last git branch that it was committed to.
    only_to_folder: bool = False  # Then it is due again if the folder loses it.


HANDOUTS = Table("handout", Handout)  # A change's id, or a `run_handout_key`.


def hand_out(txn: Txn, key: str, handout: Handout) -> None:
    """Record a handout, unless an earlier one says more."""
    earlier = HANDOUTS.get(txn, key)
    if handout.branch or not earlier or earlier.only_to_folder:
        HANDOUTS.put(txn, key, handout)


def run_handout_key(run: str, snapshot: str) -> str:
    """Return the key for the accepted work of a run that belongs to no project."""
    return f"{run}|{snapshot}"


def open_changes(store: Store, line: MainLine) -> list[AcceptedChange]:
    """Return the changes that a sync looks for, oldest first."""
    return store.load(line.open, list[AcceptedChange]) if line.open else []


def closed_changes(store: Store, line: MainLine) -> list[AcceptedChange]:
    return store.load(line.closed, list[AcceptedChange]) if line.closed else []


def all_changes(store: Store, line: MainLine) -> list[AcceptedChange]:
    return in_order([*closed_changes(store, line), *open_changes(store, line)])


def in_order(changes: Iterable[AcceptedChange]) -> list[AcceptedChange]:
    return sorted(changes, key=lambda change: change.number)


def with_changes(
    store: Store,
    line: MainLine,
    still_open: Iterable[AcceptedChange],
    newly_closed: Iterable[AcceptedChange] = (),
) -> MainLine:
    """Return `line` with these open changes, and with more closed ones."""
    changes = in_order(still_open)
    conflicts = [change.name for change in changes if change.state in IN_CONFLICT]
    line = replace(line, open=store.save(changes), conflicts=conflicts)
    if closing := list(newly_closed):
        line = replace(line, closed=store.save(in_order([*closed_changes(store, line), *closing])))
    return line
