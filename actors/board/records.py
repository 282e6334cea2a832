"""The board's projects, schedules and team as data. A task is in `tasks/records.py`."""

from typing import Literal

import msgspec

from ...storage.db.database import Table, Txn
from ..cards import Card
from ..kernel.records import ACTORS, PERSON, RUN_ACTORS
from .tasks.definition import GENERAL, Pipeline, TaskDefinition

ADDRESS = "board"
RUNNER = "run"  # The holder of a task that a run carries out.


class MainLine(msgspec.Struct, frozen=True):
    """The project's folder as it was last read, with the accepted changes that it lacked.

    `main_line/syncing.py` makes a new one. `main_line/records.py` has the changes.
    """

    origin: str  # The folder's tree.
    tree: str
    epoch: int  # It rises with each merge, revert or settled conflict, and not with a sync.
    head: str = ""  # The git commit that the folder was on.
    tasks: int = 0  # How many have been merged.
    run: str = ""  # That of the last merged task.
    # The address of the changes that a sync looks for. Empty if an earlier release stored it.
    open: str = ""
    closed: str = ""  # And of those that are delivered, or were withdrawn.
    conflicts: list[str] = []  # The names of the changes that are in conflict with the folder.


class Project(msgspec.Struct, kw_only=True):
    id: str
    path: str = ""
    description: str = ""
    state: Literal["active", "archived", "deleted"] = "active"
    provisional: bool = False  # Code tasks may start early, from work that is not accepted yet.
    model: str = ""
    knowledge: list[str] = []
    pipelines: dict[str, str] = {}  # By type of task.
    created: float = 0
    counts: dict[str, int] = {}  # Of its tasks, by display status.
    served: float = 0  # When one of its tasks was last handed out.
    line: MainLine | None = None
    merging: str = ""  # The task that is being merged into the line.
    conflict_since: float = 0  # When its main line last came into conflict.

    @property
    def lesson_scope(self) -> str:
        """The scope of the project's lessons: its directory, so that a run there has them too."""
        return self.path or GENERAL

    @property
    def conflicts(self) -> list[str]:
        return self.line.conflicts if self.line else []

    @property
    def applied_as(self) -> str:
        return f"project/{self.id}"


class TrackRecord(msgspec.Struct):
    """An agent's track record."""

    done: int = 0
    failed: int = 0


class Schedule(msgspec.Struct, kw_only=True):
    id: str
    project: str
    cron: str
    zone: str
    terms: TaskDefinition
    pipeline: Pipeline | None = None
    by: str = ""
    due: float = 0
    last: str = ""  # The task that it filed last.


INDEX = Table("task-index", str)  # `index.py` has the layout of its keys.
PROJECTS = Table("project", Project)
TRACK_RECORDS = Table("track-record", TrackRecord)  # agent
SCHEDULES = Table("schedule", Schedule)
# Under "", the built-in workers' cards by name. Under "chair", the chair's card.
BUILTIN_WORKERS = Table("crew", dict[str, Card], cached=True)
TASK_OF_RUN = Table("run-task", str)  # run: the task that it is, or last was, for.
ACCEPTED_TREES = Table("landed", str)  # run: its tree that was last accepted for a main line.
NUMBERS = Table("board-number", int)  # Counters and flags, by name.


def attached(txn: Txn) -> dict[str, Card]:
    """Return the cards of the plugins and outside agents that take tasks, by address."""
    cards: dict[str, Card] = {}
    for address in RUN_ACTORS.values(txn, "|"):  # The actors of no run.
        actor = ACTORS.get(txn, address)
        if actor and actor.behaviour != PERSON and "claim" in actor.card.capabilities:
            cards[actor.address] = actor.card
    return cards
