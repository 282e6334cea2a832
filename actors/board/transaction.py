"""One turn of the board: the store as it is, with the turn's own changes laid over it.

A rule changes records in place. Nothing is written if it raises, so a refusal leaves no trace.
"""

import heapq
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, islice
from typing import Any, TypeVar

import msgspec

from ...storage.db.database import Table, Txn, numbered
from ...storage.db.store import Store
from ...storage.errors import Conflict, Denied, NotFound
from ...storage.text import clip, headline
from ..agents.budgets import CHARGED_TO, CHARGES
from ..cards import Card
from ..kernel.envelope import Body, Envelope, Kind
from ..kernel.instructions import Announce, Delete, Instruction, Put, Send
from ..kernel.records import ACTORS, HUMAN
from ..settings.run import HOME, RUN_SETTINGS, Board
from . import index
from .records import (
    ADDRESS,
    BUILTIN_WORKERS,
    GENERAL,
    INDEX,
    NUMBERS,
    PROJECTS,
    TASKS,
    Project,
    Task,
    attached,
)
from .tasks import states
from .tasks.entries import ENTRIES, EVERYONE, NOTICES, AnyEntry, Move, Notice, Output
from .tasks.states import Status

T = TypeVar("T")
E = TypeVar("E", bound=AnyEntry)


class BoardTransaction:
    def __init__(self, store: Store, txn: Txn, envelope: Envelope, live: bool) -> None:
        self.store, self.txn, self.envelope = store, txn, envelope
        self.live = live  # A service is running, so work can be handed out and waited for.
        self.now, self.sender = envelope.time, envelope.sender
        self.actor = self.sender if self.card else ADDRESS  # Who the changes are by.
        self.out: list[Instruction] = []
        self.stirred: dict[str, Task] = {}  # Those whose consequences are due.
        self._laid: dict[Table[Any], dict[str, Any]] = {}
        self._tasks: dict[str, tuple[Task, bytes, set[str]]] = {}
        self._projects: dict[str, tuple[Project, bytes]] = {}

    def get(self, table: Table[T], key: str) -> T | None:
        laid = self._laid.get(table, {})
        return laid[key] if key in laid else table.get(self.txn, key)

    def put(self, table: Table[T], key: str, record: T | None) -> None:
        """None deletes."""
        self._laid.setdefault(table, {})[key] = record

    def index(self, prefix: str, start: str = "") -> Iterator[tuple[str, str]]:
        laid = self._laid.get(INDEX, {})
        fresh = sorted(k for k in laid if k.startswith(prefix) and k >= prefix + start)
        stored = (key for key, _ in INDEX.items(self.txn, prefix, start))
        for key, _ in groupby(heapq.merge(fresh, stored)):
            if id := self.get(INDEX, key):
                yield key, id

    def found(self, prefix: str, limit: int | None = None) -> list[Task]:
        return [self.task(id) for _, id in list(islice(self.index(prefix), limit))]

    def children_of(self, task: Task) -> list[Task]:
        return self.found(index.children(task.id))

    def held_by(self, agent: str) -> list[Task]:
        return self.found(index.held_by(agent))

    def number(self, name: str) -> int:
        self.put(NUMBERS, name, number := (self.get(NUMBERS, name) or 0) + 1)
        return number

    def has(self, id: str) -> bool:
        return id in self._tasks or TASKS.get(self.txn, id) is not None

    def task(self, id: str) -> Task:
        if (id := id.strip().lower()) not in self._tasks:
            if not (task := TASKS.get(self.txn, id)):
                raise NotFound(f"There is no task {id[:100]!r}.", "See `folkmoot task list`.")
            self._tasks[id] = task, msgspec.msgpack.encode(task), index.keys_of(task)
        return self._tasks[id][0]

    def whole(self, id: str) -> str:
        """The id of the task that someone has named, perhaps by its start."""
        return id if self.has(id := id.strip().lower()) else TASKS.completed(self.txn, id, "task")

    def charge(self, run: str, goal: str | None) -> None:
        """What the run or the scope spends counts against the goal's budget too."""
        if goal:
            self.put(CHARGED_TO, run, goal)
            self.put(CHARGES, f"{goal}|{run}", run)

    def thread(self, task: Task, most: int = 200) -> Iterator[AnyEntry]:
        """Newest first."""
        numbers = range(task.entry_count, max(task.entry_count - most, 0), -1)
        return filter(None, (self.get(ENTRIES, f"{task.id}|{numbered(n)}") for n in numbers))

    def lesson_scope_of(self, task: Task) -> str:
        return task.lesson_scope or self.project(task.project).lesson_scope

    def outputs(self, task: Task) -> list[Output]:
        """Those that no newer one has replaced."""
        found = (self.get(ENTRIES, f"{task.id}|{numbered(n)}") for n in task.outputs.values())
        return [entry for entry in found if isinstance(entry, Output)]

    def unmet(self, task: Task) -> list[Task]:
        return [
            other for other in map(self.task, task.definition.depends_on) if other.status != "done"
        ]

    def newest(self, project: str = "*", most: int = 10) -> list[str]:
        return list(islice(INDEX.backwards(self.txn, f"all|{project}|"), most))

    def add(self, task: Task) -> None:
        self._tasks[task.id] = task, b"", set()
        self.reindex(task)
        self.stir(task)

    def stir(self, task: Task) -> None:
        self.stirred[task.id] = task

    def reindex(self, task: Task) -> None:
        _, stored, keys = self._tasks[task.id]
        self._tasks[task.id] = task, stored, (fresh := index.keys_of(task))
        for key in keys ^ fresh:
            self.put(INDEX, key, task.id if key in fresh else None)
            shelf, project, _ = (*key.split("|"), "")[:3]
            if shelf in (*states.MOVES, "archived") and project != "*":
                counts = self.project(project).counts
                counts[shelf] = counts.get(shelf, 0) + (1 if key in fresh else -1)

    def project(self, id: str) -> Project:
        if (id := id.strip().lower() or GENERAL) not in self._projects:
            project = PROJECTS.get(self.txn, id)
            if not project and id != GENERAL:
                raise NotFound(f"There is no project {id[:100]!r}.", "See `folkmoot project list`.")
            self._projects[id] = project or Project(id=id), msgspec.msgpack.encode(project)
        return self._projects[id][0]

    def add_project(self, project: Project) -> None:
        self._projects[project.id] = project, b""

    def instructions(self) -> list[Instruction]:
        for id, (task, stored, _) in self._tasks.items():
            if msgspec.msgpack.encode(task) != stored:
                self.reindex(task)
                self.put(TASKS, id, task)
        for id, (project, stored) in self._projects.items():
            if msgspec.msgpack.encode(project) != stored:
                self.put(PROJECTS, id, project)
        return [
            Delete(table, key) if record is None else Put(table, key, record)
            for table, laid in self._laid.items()
            for key, record in laid.items()
        ] + self.out

    @cached_property
    def limits(self) -> Board:
        return settings.board if (settings := RUN_SETTINGS.get(self.txn, HOME)) else Board()

    @cached_property
    def builtin_workers(self) -> dict[str, Card]:
        return BUILTIN_WORKERS.get(self.txn, "") or {}

    @cached_property
    def attached(self) -> dict[str, Card]:
        return attached(self.txn)

    @property
    def on_call(self) -> dict[str, Card]:
        return {name: card for name, card in self.attached.items() if card.temperament.on_call}

    @cached_property
    def card(self) -> Card | None:
        """The sender's."""
        return actor.card if (actor := ACTORS.get(self.txn, self.sender)) else None

    @classmethod
    def read_only(cls, store: Store, txn: Txn) -> "BoardTransaction":
        nothing = Envelope(
            id="", time=0, sender=ADDRESS, recipient="", kind=Kind.QUERY, topic="", body=b""
        )
        return cls(store, txn, nothing, live=False)

    def may(self, capability: str) -> bool:
        return bool(self.card and capability in self.card.capabilities)

    def require(self, capability: str, what: str) -> None:
        if not self.may(capability):
            raise Denied(f"{what} takes the capability {capability}, which {self.actor} lacks.")

    def address_of(self, name: str) -> str | None:
        """Of a worker of ours, an attached agent or a person."""
        if (name := name.strip().lower().removeprefix("@")) in self.builtin_workers:
            return name
        actors = filter(None, (ACTORS.get(self.txn, address) for address in (name, HUMAN + name)))
        return next(
            (a.address for a in actors if "board" in a.card.capabilities and not a.run), None
        )

    def send(self, to: str, body: Body, **options: Any) -> None:
        self.out.append(Send(to, body, **options))

    def announce(
        self, type: str, task: Task, text: str = "", /, **facts: str | int | float
    ) -> None:
        said = f"{task.id}: {text or task.definition.title}"
        type = type.replace("task.", "duty.") if task.internal_kind else type
        self.out.append(Announce(type, said, {"task": task.id, "project": task.project, **facts}))

    def note(self, task: Task, entry: E, by: str = "") -> E:
        task.entry_count, task.updated = task.entry_count + 1, self.now
        entry.number, entry.by, entry.time = task.entry_count, by or self.actor, self.now
        self.put(ENTRIES, f"{task.id}|{numbered(task.entry_count)}", entry)
        return entry

    def notify(
        self, kind: str, text: str, task: str = "", to: str = EVERYONE, mail: str = ""
    ) -> None:
        notice = Notice(self.number("notice"), self.now, kind, headline(text, 300), task, mail)
        self.put(NOTICES, f"{to}|{numbered(notice.number)}", notice)

    def move(self, task: Task, status: Status, reason: str = "", by: str = ADDRESS) -> None:
        if status not in task.moves:
            raise illegal(task, status, task.moves)
        task.paused_from = task.status if status == "paused" else None
        task.status, task.reason, task.version = status, clip(reason, 2000), task.version + 1
        task.blocked_by_board = task.paused_with_parent = task.archived = task.stranded = False
        self.note(task, Move(text=task.reason, status=status), by)
        self.announce(f"task.{status}", task, f"{task.definition.title}: {reason}".rstrip(": "))
        # The gate says when a review has come to a person.
        if status in ("escalated", "waiting_human") and not (
            by.startswith(HUMAN) or task.internal_kind
        ):
            self.notify(status, f"{task.definition.title}. {reason}", task.id)
        self.stir(task)

    def bring(self, task: Task, status: Status, reason: str = "", by: str = ADDRESS) -> None:
        """By however many moves it takes."""
        for step in states.way(task.status, task.paused_from, status):
            self.move(task, step, reason * (step == status), by)
        task.reason = clip(reason, 2000)


def illegal(task: Task, status: str, valid: tuple[Status, ...], why: str = "") -> Conflict:
    error = Conflict(
        why or f"Task {task.id} is {task.status}, and cannot become {status}.",
        f"It can become: {', '.join(valid) or 'nothing, by your hand'}.",
    )
    error.facts = {"valid_transitions": list(valid)}
    return error
