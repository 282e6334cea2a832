"""Projects and tasks as data."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from ...storage.database import Table, Txn, numbered
from ..kernel.cards import Card, Name
from ..kernel.records import ACTORS, CAST, HUMAN, PERSON
from .command import Command
from .review import Gate, Result
from .states import CLOSED, HELD, URGENCY, Status, moves_from

ADDRESS = "board"
GENERAL = (
    "general"  # The project of tasks that have none, and the type that no worker of ours takes.
)
CODE, REVIEW, DOCS, REPLY, JUDGE, GOAL = "code", "review", "docs", "reply", "judge", "goal"
OWN_TYPES = (REPLY, GOAL)  # The gate treats them apart, so no agent may ask for one.
RUNNER = "run"  # The assignee of a task that a run carries out.
REMOVED = " (removed)"  # After a person's address. No name has a space, so nobody has that one.

Line = Annotated[str, Meta(max_length=2000)]
Lines = Annotated[list[Line], Meta(max_length=50)]
Prose = Annotated[str, Meta(max_length=20_000)]
Word = Annotated[str, Meta(max_length=100)]
Words = Annotated[list[Word], Meta(max_length=100)]
Time = Annotated[float, Meta(ge=0, le=10**11, description="Seconds since 1970.")]
Risk = Literal["low", "standard", "high", "extreme"]
Priority = Literal["critical", "high", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = ("critical", "high", "normal", "low")


class Stage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Name
    needs: Name  # What its agent must handle. `code` is a run, and `review` gives a verdict.
    prompt: Prose = ""
    risks: tuple[Risk, ...] = ()  # If any are given, it is only for tasks of these.
    tags: tuple[str, ...] = ()  # Likewise.
    skip_tags: tuple[str, ...] = ()
    back_to: str = ""  # The stage that a verdict other than approval rolls back to.
    loops: Annotated[int, Meta(ge=0, le=20)] = 2  # How often it may.

    def __post_init__(self) -> None:
        """In lower case, as a task's tags and a stage's name are."""
        force_setattr(self, "back_to", self.back_to.strip().lower())
        for field in ("tags", "skip_tags"):
            force_setattr(self, field, tuple(tag.strip().lower() for tag in getattr(self, field)))


class Pipeline(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1, max_length=20)]
    description: str = ""

    def __post_init__(self) -> None:
        names = [stage.name for stage in self.stages]
        if len(set(names)) < len(names):
            raise ValueError("Each stage needs a name of its own")
        for number, stage in enumerate(self.stages):
            if stage.back_to not in ("", *names[:number]):
                raise ValueError(f"back_to of {stage.name} must name an earlier stage")


class Terms(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What is asked for."""

    title: Annotated[str, Meta(max_length=300)] = ""
    description: Prose = ""
    goal: Line = ""
    intent: Line = ""
    end_state: Line = ""
    constraints: Lines = []
    must_haves: Lines = []
    verify: Lines = []
    type: Word = GENERAL
    risk: Risk = "standard"
    priority: Priority = "normal"
    deadline: Time = 0
    estimate: Annotated[float, Meta(ge=0, le=10**7, description="In minutes.")] = 0
    assignee: Word = ""
    depends_on: Words = []
    about: Word = ""  # The task that it reviews.
    stages: Words = []
    tags: Words = []
    retries: Annotated[int, Meta(ge=0, le=20)] = 2


class Task(msgspec.Struct, kw_only=True):
    id: str
    number: int
    project: str
    terms: Terms
    pipeline: Pipeline | None = None
    parent: str = ""
    depth: int = 0
    scope: str  # What its workers belong to, in the place of a run. Subtasks share their parent's.
    by: str
    created: float
    updated: float
    version: int = 1
    entries: int = 0
    archived: bool = False
    set_by_person: list[str] = []  # Terms that no agent may change.

    status: Status = "pending"
    reason: str = ""
    paused_from: Status | None = None
    paused_with_parent: bool = False
    unblocks: bool = False  # It is blocked by other tasks, and not by anyone's word.
    children: dict[Status, int] = {}  # By what each shows.
    counted: Status | None = None  # What its parent has counted it as.
    led: str = ""  # What its children last saw of it.
    gives: str = ""  # What its dependents last saw of it.
    stage: str = ""
    loops: dict[str, int] = {}
    did: dict[str, str] = {}  # Who had each stage last.
    reviews: int = 0
    progress: int = 0
    note: str = ""

    holder: str = ""
    engaged: tuple[str, int] | None = None  # The state and attempt that work was set up for.
    engaged_with: str = ""
    prefers: str = ""  # For a retry.
    needs: str = ""  # From a handoff.
    barred: list[str] = []  # They let it lapse, or handed it off.
    authors: list[str] = []
    news: str = ""  # For whoever works on it next.
    attempts: int = 0
    attempt: int = 0  # The entry of the one that is open.
    failures: int = 0
    began: float = 0
    heard: float = 0
    writes: tuple[float, int] = (0, 0)  # Its holder's, since the start of a minute.
    flagged: bool = False  # As going on for long.
    gained: float = 0  # When it was flagged, or last got an output or further progress.
    outputs: dict[str, int] = {}  # The entry of the newest by each name.
    round: int = 0
    asked: dict[str, float] | None = None  # In this round, until when. 0 is once it is free.
    ticket: str = ""  # The id of its worker's assignment, or of an order to its run.
    continued: int = 0
    permit: bool = False
    checkpoint: str = ""
    mail: str = ""  # What a reply answers.
    gate: Gate = msgspec.field(default_factory=Gate)
    gated: bool = False  # Only the gate still blocks it.
    duty: str = ""  # Its kind, if it is one. `terms.about` is then its subject.
    result: Result | None = None
    command: Command | None = None  # Of a goal.
    dropped: bool = False  # By its goal's plan.
    stranded: bool = False  # Nobody took it, or it has no retry left. The commander may step in.
    rescues: int = 0
    background: str = ""  # A document, for its agent's context.
    place: str = ""  # Whose lessons it shares, if not its project's.
    lessons: list[str] = []  # Those that it was told of.
    rated: bool = False
    learned: int = 0  # The last entry that was looked at for lessons.

    run: str = ""
    run_state: str = ""
    base: str | None = None  # The tree that its work started from.
    tree: str | None = None  # And that work.
    candidate: str | None = None  # What a dependent task may start from, provisionally.
    candidate_since: int = 0
    accepted: str = ""  # The run whose meeting accepted its work.
    provisional: dict[str, str] = {}  # The candidates that it started from.
    wary: bool = False  # They did not merge, so it starts from none.
    earlier: str = ""  # For the coder, an accepted change that did not merge.
    landing: bool = False
    merged: bool = False
    own_work: bool = False  # A person wants it worked on, though it had subtasks.

    @property
    def moves(self) -> tuple[Status, ...]:
        return moves_from(self.status, self.paused_from)

    @property
    def open_children(self) -> int:
        return sum(count for status, count in self.children.items() if status not in CLOSED)

    @property
    def shown(self) -> Status:
        """A parent's own state counts only while it is more than waiting for its children."""
        if self.status in ("paused", *CLOSED):
            return self.status
        own = () if self.status in ("pending", "blocked") else (self.status,)
        present: list[Status] = [s for s in URGENCY if self.children.get(s) or s in own]
        return present[0] if present else self.status

    @property
    def current(self) -> Stage | None:
        stages = self.pipeline.stages if self.pipeline else ()
        return next((stage for stage in stages if stage.name == self.stage), None)

    @property
    def wants(self) -> str:
        """What its next agent must handle."""
        return self.needs or (self.current.needs if self.current else self.terms.type)

    @property
    def meant_for(self) -> str:
        if self.prefers and not self.prefers.endswith(REMOVED):
            return self.prefers
        return "" if self.needs or self.pipeline else self.terms.assignee

    @property
    def judges(self) -> bool:
        """Whether its next agent ends with a verdict."""
        return self.wants in (REVIEW, JUDGE)

    @property
    def has_work(self) -> bool:
        """Whether there is anything to accept. A person's own work need not be on the board."""
        if self.outputs or self.tree != self.base or self.children.get("done"):
            return True
        by_person = self.holder.startswith(HUMAN)
        if self.gate.handed:  # An agent that has nothing to show has only said so.
            return by_person or self.judges or self.gate.met or bool(self.command)
        return by_person and self.status == "working"

    @property
    def reviewable(self) -> bool:
        """Whether a review protocol bears on it."""
        return not self.command and self.terms.type not in (REPLY, "triage", "distil")

    @property
    def lands(self) -> bool:
        """Whether its files go onto its project's main line."""
        kinds = (
            {stage.needs for stage in self.pipeline.stages} if self.pipeline else {self.terms.type}
        )
        return self.project != GENERAL and self.tree != self.base and bool(kinds & {CODE, DOCS})

    def index_keys(self) -> set[str]:
        """Where it is found. Each key leads to its id."""
        n, terms = numbered(self.number), self.terms
        shelf = "archived" if self.archived else self.shown
        keys = {
            f"{name}|{where}|{n}"
            for where in (self.project, "*") * (not self.duty)
            for name in (shelf, "all")[: 2 - self.archived]
        }
        keys |= {f"after|{id}|{n}" for id in terms.depends_on}
        keys |= {f"upon|{id}|{n}" for id in self.provisional}
        keys |= {f"under|{self.parent}|{n}"} if self.parent else set()
        keys |= {f"held|{self.holder}|{n}"} if self.status in HELD else set()
        keys |= (
            {f"landing|{self.project}|{n}"} if self.landing and self.status != "paused" else set()
        )
        if self.command:
            keys |= {f"goal|{where}|{n}" for where in (self.project, "*") * (not self.archived)}
            due = self.status == "pending" and self.command.due(self.open_children)
            keys |= {f"woken|{n}"} if due else set()
        elif self.status == "pending" and self.asked is not None:
            keys.add(f"offered|{n}")
        elif self.status == "pending" and not self.open_children:
            # A lane holds tasks that wait for the same, so one that must wait holds up no other.
            lane = f"@{self.meant_for}" if self.meant_for else self.wants
            order = f"{PRIORITIES.index(terms.priority)}{numbered(int(terms.deadline or 10**12))}"
            keys.add(f"ready|{self.project}|{lane}|{order}{n}")
        return keys


class MainLine(msgspec.Struct, frozen=True):
    """The project's directory as it once was, with the work that was accepted since."""

    origin: str
    tree: str
    epoch: int  # It starts afresh from the directory once all of it is applied.
    head: str = ""  # The git commit that the directory was on.
    tasks: int = 0
    run: str = ""  # The last one's. A person may have applied that instead.


class Project(msgspec.Struct, kw_only=True):
    id: str
    path: str = ""
    description: str = ""
    state: Literal["active", "archived", "deleted"] = "active"
    provisional: bool = False
    model: str = ""
    knowledge: list[str] = []
    pipelines: dict[str, str] = {}  # By type of task.
    created: float = 0
    counts: dict[str, int] = {}  # Of its tasks, by what they show.
    served: float = 0  # When one was last dispatched.
    line: MainLine | None = None
    merging: str = ""  # The task that is going onto the line.

    @property
    def place(self) -> str:
        """Lessons belong to a directory, so that a run there has them too."""
        return self.path or GENERAL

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
    terms: Terms
    pipeline: Pipeline | None = None
    by: str = ""
    due: float = 0
    last: str = ""  # The task that it filed last.


TASKS = Table("task", Task)
INDEX = Table("task-index", str)
PROJECTS = Table("project", Project)
RECORDS = Table("track-record", TrackRecord)  # agent
SCHEDULES = Table("schedule", Schedule)
# Under "", the workers that the runtime plays itself. Under "chair", the chair's card.
CREW = Table("crew", dict[str, Card])
BY_RUN = Table("run-task", str)  # The task that a run is, or last was, for.
LANDED = Table("landed", str)  # run: the tree of it that went onto a main line.
NUMBERS = Table("board-number", int)


def attached(txn: Txn) -> dict[str, Card]:
    """The plugins and outside agents that take tasks."""
    cast = filter(None, (ACTORS.get(txn, address) for address in CAST.values(txn, "|")))
    return {
        a.address: a.card for a in cast if a.behaviour != PERSON and "claim" in a.card.capabilities
    }
