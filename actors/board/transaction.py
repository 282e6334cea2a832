"""One turn of the board: the store as it is, with the turn's own changes laid over it.

A rule changes records in place. Nothing is written if it raises, so a refusal leaves no trace.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import msgspec

from ...storage.db.database import Table, Txn, numbered
from ...storage.db.store import Store
from ...storage.errors import Conflict, Denied, NotFound
from ...storage.text import beginning, clip
from ..agents.budgets import CHARGED_TO, CHARGES
from ..cards import Card
from ..kernel.envelope import Body, Envelope, Kind
from ..kernel.instructions import Announce, Delete, Instruction, Put, Send
from ..kernel.records import ACTORS, HUMAN
from ..settings.run import HOME, RUN_SETTINGS, Board
from . import index
from .messages import Assigned, Mentioned, Offer, Withdrawn
from .records import ADDRESS, BUILTIN_WORKERS, INDEX, NUMBERS, PROJECTS, Project, attached
from .subjects import about_task
from .tasks import states
from .tasks.definition import GENERAL
from .tasks.entries import ENTRIES, EVERYONE, NOTICES, AnyEntry, Move, Notice, Output, entry_key
from .tasks.records import TASKS, Task, Wait
from .tasks.states import Status

T = TypeVar("T")
E = TypeVar("E", bound=AnyEntry)
MAX_REASON = 2000


@dataclass(slots=True)
class _LoadedTask:
    task: Task
    stored: bytes  # As it was read, to tell whether it has changed.
    index_keys: set[str]  # Those that the index holds for it at this point of the turn.


class _LoadedProject(NamedTuple):
    project: Project
    stored: bytes


class BoardTransaction:
    """What a rule reads and changes the board through. `instructions` gives the outcome."""

    def __init__(self, store: Store, txn: Txn, envelope: Envelope, live: bool) -> None:
        self.store = store
        self.txn = txn
        self.envelope = envelope
        self.live = live  # A service is running, so work can be handed out and waited for.
        self.now = envelope.time
        self.sender = envelope.sender
        self.actor = self.sender if self.sender_card else ADDRESS  # Who the changes are by.
        self._emitted: list[Instruction] = []
        self._changed: dict[str, Task] = {}  # The tasks whose consequences are due.
        self._writes: dict[Table[Any], dict[str, Any]] = {}  # None stands for a deletion.
        self._tasks: dict[str, _LoadedTask] = {}
        self._projects: dict[str, _LoadedProject] = {}

    @classmethod
    def read_only(cls, store: Store, txn: Txn) -> "BoardTransaction":
        """Open the board for a reader outside its actor. No change to it is ever written."""
        nothing = Envelope(
            id="", time=0, sender=ADDRESS, recipient="", kind=Kind.QUERY, topic="", body=b""
        )
        return cls(store, txn, nothing, live=False)

    def instructions(self) -> list[Instruction]:
        """End the turn: return a write for each changed record, and then all that was emitted."""
        for id, loaded in self._tasks.items():
            if msgspec.msgpack.encode(loaded.task) != loaded.stored:
                self.reindex(loaded.task)
                self.put(TASKS, id, loaded.task)
        for id, (project, stored) in self._projects.items():
            if msgspec.msgpack.encode(project) != stored:
                self.put(PROJECTS, id, project)
        writes = [
            Delete(table, key) if record is None else Put(table, key, record)
            for table, records in self._writes.items()
            for key, record in records.items()
        ]
        return [*writes, *self._emitted]

    # Any table.

    def get(self, table: Table[T], key: str) -> T | None:
        written = self._writes.get(table, {})
        return written[key] if key in written else table.get(self.txn, key)

    def put(self, table: Table[T], key: str, record: T) -> None:
        self._writes.setdefault(table, {})[key] = record

    def delete(self, table: Table[Any], key: str) -> None:
        self._writes.setdefault(table, {})[key] = None

    def next_number(self, counter: str) -> int:
        number = (self.get(NUMBERS, counter) or 0) + 1
        self.put(NUMBERS, counter, number)
        return number

    def next_sequence_number(self) -> int:
        """Return a new number from the counter that requests, messages and candidates share."""
        return self.next_number("ticket")

    def charge(self, scope: str, goal: str | None) -> None:
        """Count what a run or a task's scope spends against the goal's budget too."""
        if goal:
            self.put(CHARGED_TO, scope, goal)
            self.put(CHARGES, f"{goal}|{scope}", scope)

    # Projects.

    def project(self, id: str) -> Project:
        id = id.strip().lower() or GENERAL
        if id not in self._projects:
            project = PROJECTS.get(self.txn, id)
            if not project and id != GENERAL:
                raise NotFound(f"There is no project {id[:100]!r}.", "See `folkmoot project list`.")
            stored = msgspec.msgpack.encode(project)
            self._projects[id] = _LoadedProject(project or Project(id=id), stored)
        return self._projects[id].project

    def add_project(self, project: Project) -> None:
        self._projects[project.id] = _LoadedProject(project, stored=b"")

    def lesson_scope_of(self, task: Task) -> str:
        return task.learning.lesson_scope or self.project(task.project).lesson_scope

    # One task.

    def has_task(self, id: str) -> bool:
        return id in self._tasks or TASKS.get(self.txn, id) is not None

    def task(self, id: str) -> Task:
        """Return the task, as the same object throughout the turn."""
        id = id.strip().lower()
        if id not in self._tasks:
            task = TASKS.get(self.txn, id)
            if not task:
                raise NotFound(f"There is no task {id[:100]!r}.", "See `folkmoot task list`.")
            self._tasks[id] = _LoadedTask(task, msgspec.msgpack.encode(task), index.keys_of(task))
        return self._tasks[id].task

    def full_id(self, name: str) -> str:
        """Return the id of the task that someone has named, perhaps by the start of its id."""
        name = name.strip().lower()
        return name if self.has_task(name) else TASKS.completed(self.txn, name, "task")

    def subject_of(self, task: Task) -> Task:
        """Return the task that this one is about, such as what it reviews, or else itself."""
        return self.task(task.definition.about) if task.definition.about else task

    def add_task(self, task: Task) -> None:
        self._tasks[task.id] = _LoadedTask(task, stored=b"", index_keys=set())
        self.reindex(task)
        self.mark_changed(task)

    def mark_changed(self, task: Task) -> None:
        """Have `consequences.apply_all` look at the task before the turn ends."""
        self._changed[task.id] = task

    def pop_changed(self) -> Task | None:
        """Take the task that was marked as changed first."""
        return self._changed.pop(next(iter(self._changed))) if self._changed else None

    def move(self, task: Task, status: Status, reason: str = "", by: str = ADDRESS) -> None:
        """Make one legal change of status, and record and announce it."""
        if status not in task.moves:
            raise illegal_move(task, status, task.moves)
        task.wait = Wait(paused_from=task.status if status == "paused" else None)
        task.status = status
        task.reason = clip(reason, MAX_REASON)
        task.meta.version += 1
        task.meta.archived = False
        self.add_entry(task, Move(text=task.reason, status=status), by)
        title = task.definition.title
        facts = {"holder": task.holder} if status == "working" else {}
        self.announce(f"task.{status}", task, f"{title}: {reason}".rstrip(": "), **facts)
        needs_person = status in ("escalated", "waiting_human")  # For a review, the gate notifies.
        if needs_person and not by.startswith(HUMAN) and not task.is_internal:
            self.notify(status, f"{title}. {reason}", task.id)
        self.mark_changed(task)

    def move_by_steps(
        self, task: Task, status: Status, reason: str = "", by: str = ADDRESS
    ) -> None:
        """Take the task to `status` by as many legal moves as that needs, which may be none."""
        for step in states.shortest_path(task.status, task.wait.paused_from, status):
            self.move(task, step, reason if step == status else "", by)
        task.reason = clip(reason, MAX_REASON)

    # A task's thread.

    def entry(self, task: Task, number: int) -> AnyEntry | None:
        return self.get(ENTRIES, entry_key(task.id, number))

    def thread(self, task: Task, limit: int = 200) -> Iterator[AnyEntry]:
        """Return the task's entries, newest first."""
        numbers = range(task.meta.entry_count, max(task.meta.entry_count - limit, 0), -1)
        return filter(None, (self.entry(task, number) for number in numbers))

    def outputs(self, task: Task) -> list[Output]:
        """Return the task's outputs, except those that a newer one has replaced."""
        entries = (self.entry(task, number) for number in task.progress.outputs.values())
        return [entry for entry in entries if isinstance(entry, Output)]

    def add_entry(self, task: Task, entry: E, by: str = "") -> E:
        task.meta.entry_count += 1
        task.meta.updated = self.now
        entry.number = task.meta.entry_count
        entry.by = by or self.actor
        entry.time = self.now
        self.put_entry(task, entry)
        return entry

    def put_entry(self, task: Task, entry: AnyEntry) -> None:
        self.put(ENTRIES, entry_key(task.id, entry.number), entry)

    # Finding tasks. A query sees a change to a task only after `reindex`.

    def reindex(self, task: Task) -> None:
        """Bring the index, and the projects' counts, into line with the task."""
        loaded = self._tasks[task.id]
        keys = index.keys_of(task)
        for key in loaded.index_keys - keys:
            self.delete(INDEX, key)
            self._count(key, -1)
        for key in keys - loaded.index_keys:
            self.put(INDEX, key, task.id)
            self._count(key, +1)
        loaded.index_keys = keys

    def _count(self, key: str, change: int) -> None:
        if counted := index.counted_list(key):
            project, name = counted
            counts = self.project(project).counts
            counts[name] = counts.get(name, 0) + change

    def _scan(self, prefix: str, start: str = "") -> Iterator[tuple[str, str]]:
        """Yield the index's keys under `prefix` with their ids, this turn's changes included."""
        written = self._writes.get(INDEX, {})
        new = [
            (key, id)
            for key, id in written.items()
            if id and key.startswith(prefix) and key >= prefix + start
        ]
        stored = (item for item in INDEX.items(self.txn, prefix, start) if item[0] not in written)
        return heapq.merge(sorted(new), stored) if new else stored

    def _ids(self, prefix: str, limit: int | None = None) -> list[str]:
        return [id for _, id in islice(self._scan(prefix), limit)]

    def _tasks_under(self, prefix: str, limit: int | None = None) -> list[Task]:
        return [self.task(id) for id in self._ids(prefix, limit)]

    def child_ids(self, task_id: str) -> list[str]:
        return self._ids(index.children(task_id))

    def children_of(self, task: Task) -> list[Task]:
        return self._tasks_under(index.children(task.id))

    def family_of(self, task: Task) -> list[Task]:
        """Return the task and then all that is beneath it."""
        family = [task]
        for member in family:
            if member.hierarchy.child_counts:
                family += self.children_of(member)
        return family

    def dependents_of(self, task: Task) -> list[Task]:
        return self._tasks_under(index.dependents(task.id))

    def early_starters_of(self, task: Task) -> list[Task]:
        return self._tasks_under(index.early_starters(task.id))

    def unmet_dependencies(self, task: Task) -> list[Task]:
        dependencies = map(self.task, task.definition.depends_on)
        return [other for other in dependencies if other.status != "done"]

    def tasks_with_status(
        self, project: str, status: Status, limit: int | None = None
    ) -> list[Task]:
        return self._tasks_under(index.listed(status, project), limit)

    def newest_ids(self, project: str = index.ALL_PROJECTS, limit: int = 10) -> list[str]:
        """Return the ids of the newest tasks that were there before this turn."""
        prefix = index.listed(index.UNARCHIVED, project)
        return list(islice(INDEX.backwards(self.txn, prefix), limit))

    def held_tasks(self) -> list[Task]:
        return self._tasks_under(index.ALL_HELD)

    def has_held_tasks(self) -> bool:
        return bool(self._ids(index.ALL_HELD, limit=1))

    def held_by(self, agent: str) -> list[Task]:
        return self._tasks_under(index.held_by(agent))

    def load_of(self, agent: str) -> int:
        """Return how many tasks the agent holds."""
        return len(self._ids(index.held_by(agent)))

    def tasks_at_work(self) -> list[Task]:
        """Return the held tasks that count against `limits.at_work`: all but people's own."""
        return [
            self.task(id)
            for key, id in self._scan(index.ALL_HELD)
            if not index.holder_in(key).startswith(HUMAN)
        ]

    def offered_tasks(self, limit: int | None = None) -> list[Task]:
        return self._tasks_under(index.OFFERED, limit)

    def merging_tasks(self) -> list[Task]:
        return self._tasks_under(index.MERGING)

    def woken_goals(self, limit: int) -> list[Task]:
        """Return the goals whose commander has something to do."""
        return self._tasks_under(index.WOKEN_GOALS, limit)

    def lanes(self) -> Iterator[index.Lane]:
        """Yield each lane that has a ready task, skipping over its tasks."""
        start = ""
        while first := next(self._scan(index.READY, start), None):
            key, _ = first
            lane = index.Lane.of_key(key)
            yield lane
            start = lane.end

    def head_of(self, lane: index.Lane, limit: int) -> list[Task]:
        return self._tasks_under(lane.prefix, limit)

    def lesson_ids(self, scope: str) -> list[str]:
        return self._ids(index.lessons(scope))

    # The settings, the team and the sender.

    @cached_property
    def limits(self) -> Board:
        settings = RUN_SETTINGS.get(self.txn, HOME)
        return settings.board if settings else Board()

    @cached_property
    def builtin_workers(self) -> dict[str, Card]:
        return BUILTIN_WORKERS.get(self.txn, "") or {}

    @cached_property
    def attached(self) -> dict[str, Card]:
        return attached(self.txn)

    @property
    def on_call(self) -> dict[str, Card]:
        """The attached agents that are offered tasks."""
        return {name: card for name, card in self.attached.items() if card.temperament.on_call}

    def address_of(self, name: str) -> str | None:
        """Return the address of the built-in worker, attached agent or person of that name."""
        name = name.strip().lower().removeprefix("@")
        if name in self.builtin_workers:
            return name
        for address in (name, HUMAN + name):
            actor = ACTORS.get(self.txn, address)
            if actor and "board" in actor.card.capabilities and not actor.run:
                return actor.address
        return None

    @cached_property
    def sender_card(self) -> Card | None:
        actor = ACTORS.get(self.txn, self.sender)
        return actor.card if actor else None

    def may(self, capability: str) -> bool:
        """Whether the sender has the capability."""
        return bool(self.sender_card and capability in self.sender_card.capabilities)

    @property
    def may_write(self) -> bool:
        """Whether the sender may add to tasks and write to agents, as a viewer may not."""
        return self.may("note") or self.may("claim") or self.actor in self.builtin_workers

    def require(self, capability: str, action: str) -> None:
        if not self.may(capability):
            raise Denied(f"{action} takes the capability {capability}, which {self.actor} lacks.")

    # What leaves the board.

    def emit(self, *instructions: Instruction) -> None:
        self._emitted += instructions

    def send(self, to: str, body: Body, *, ref: str = "", id: str = "") -> None:
        is_on_task = isinstance(body, Offer | Assigned | Withdrawn | Mentioned)
        about = about_task(body.task) if is_on_task else ""
        self.emit(Send(to, body, ref=ref, id=id, about=about))

    def announce(
        self, event: str, task: Task, text: str = "", /, **facts: str | int | float
    ) -> None:
        """Add an event about a task to the audit trail, for those who subscribe to it."""
        if task.is_internal:
            event = event.replace("task.", "duty.")
        line = f"{task.id}: {text or task.definition.title}"
        self.emit(Announce(event, line, {"task": task.id, "project": task.project, **facts}))

    def notify(
        self,
        kind: str,
        text: str,
        task: str = "",
        to: str = EVERYONE,
        mail: str = "",
        project: str = "",
    ) -> None:
        """Add a notification for one person, or for all."""
        number = self.next_number("notice")
        notice = Notice(
            number=number,
            time=self.now,
            kind=kind,
            text=beginning(text.strip(), 300),
            task=task,
            mail=mail,
            project=project,
        )
        self.put(NOTICES, f"{to}|{numbered(number)}", notice)


def illegal_move(task: Task, status: Status, valid: tuple[Status, ...], why: str = "") -> Conflict:
    error = Conflict(
        why or f"Task {task.id} is {task.status}, and cannot become {status}.",
        f"It can become: {', '.join(valid) or 'nothing, by your hand'}.",
    )
    error.facts = {"valid_transitions": list(valid)}
    return error
