"""Projects and tasks as data."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from ...storage.db.database import Table, Txn
from ..cards import Card, Name
from ..kernel.records import ACTORS, HUMAN, PERSON, RUN_ACTORS
from .planning.state import GoalState
from .reviews.records import Result, ReviewGate
from .tasks.states import CLOSED, URGENCY, Status, moves_from

ADDRESS = "board"
GENERAL = (
    "general"  # The project of tasks that have none, and the type that no worker of ours takes.
)
CODE, REVIEW, DOCS, REPLY, JUDGE, GOAL = "code", "review", "docs", "reply", "judge", "goal"
OWN_TYPES = (REPLY, GOAL)  # The gate treats them apart, so no agent may ask for one.
RUNNER = "run"  # The assignee of a task that a run carries out.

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


class TaskDefinition(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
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
    definition: TaskDefinition = msgspec.field(name="terms")
    pipeline: Pipeline | None = None
    parent: str = ""
    depth: int = 0
    scope: str  # What its workers belong to, in the place of a run. Subtasks share their parent's.
    filed_by: str = msgspec.field(name="by")
    created: float
    updated: float
    version: int = 1
    entry_count: int = msgspec.field(default=0, name="entries")
    archived: bool = False
    set_by_person: list[str] = []  # Terms that no agent may change.

    status: Status = "pending"
    reason: str = ""
    paused_from: Status | None = None
    paused_with_parent: bool = False
    blocked_by_board: bool = msgspec.field(
        default=False, name="unblocks"
    )  # It is blocked by other tasks, and not by anyone's word.
    child_counts: dict[Status, int] = msgspec.field(
        default_factory=dict[Status, int], name="children"
    )  # By what each shows.
    seen_by_parent: Status | None = msgspec.field(
        default=None, name="counted"
    )  # What its parent has counted it as.
    seen_by_children: str = msgspec.field(
        default="", name="led"
    )  # What its children last saw of it.
    seen_by_dependents: str = msgspec.field(
        default="", name="gives"
    )  # What its dependents last saw of it.
    stage: str = ""
    rollbacks: dict[str, int] = msgspec.field(default_factory=dict[str, int], name="loops")
    stage_holders: dict[str, str] = msgspec.field(
        default_factory=dict[str, str], name="did"
    )  # Who had each stage last.
    review_count: int = msgspec.field(default=0, name="reviews")
    progress: int = 0
    note: str = ""

    holder: str = ""
    started_for: tuple[str, int] | None = msgspec.field(
        default=None, name="engaged"
    )  # The state and attempt that work was set up for.
    started_holder: str = msgspec.field(default="", name="engaged_with")
    preferred_agent: str = msgspec.field(default="", name="prefers")  # For a retry.
    handoff_type: str = msgspec.field(default="", name="needs")  # From a handoff.
    barred: list[str] = []  # They let it lapse, or handed it off.
    authors: list[str] = []
    news: str = ""  # For whoever works on it next.
    attempts: int = 0
    attempt_entry: int = msgspec.field(
        default=0, name="attempt"
    )  # The entry of the one that is open.
    failures: int = 0
    attempt_began: float = msgspec.field(default=0, name="began")
    last_heard: float = msgspec.field(default=0, name="heard")
    recent_writes: tuple[float, int] = msgspec.field(
        default=(0, 0), name="writes"
    )  # Its holder's, since the start of a minute.
    flagged_as_long: bool = msgspec.field(default=False, name="flagged")  # As going on for long.
    last_advanced: float = msgspec.field(
        default=0, name="gained"
    )  # When it was flagged, or last got an output or further progress.
    outputs: dict[str, int] = {}  # The entry of the newest by each name.
    offer_round: int = msgspec.field(default=0, name="round")
    offer_deadlines: dict[str, float] | None = msgspec.field(
        default=None, name="asked"
    )  # In this round, until when. 0 is once it is free.
    request_id: str = msgspec.field(
        default="", name="ticket"
    )  # The id of its worker's assignment, or of an order to its run.
    continuations: int = msgspec.field(default=0, name="continued")
    permits_held_call: bool = msgspec.field(default=False, name="permit")
    checkpoint: str = ""
    mail_id: str = msgspec.field(default="", name="mail")  # What a reply answers.
    gate: ReviewGate = msgspec.field(default_factory=ReviewGate)
    blocked_by_gate: bool = msgspec.field(
        default=False, name="gated"
    )  # Only the gate still blocks it.
    internal_kind: str = msgspec.field(
        default="", name="duty"
    )  # Its kind, if it is one. `terms.about` is then its subject.
    internal_result: Result | None = msgspec.field(default=None, name="result")
    goal_state: GoalState | None = msgspec.field(default=None, name="command")  # Of a goal.
    dropped: bool = False  # By its goal's plan.
    stranded: bool = False  # Nobody took it, or it has no retry left. The commander may step in.
    rescues: int = 0
    background: str = ""  # A document, for its agent's context.
    lesson_scope: str = msgspec.field(
        default="", name="place"
    )  # Whose lessons it shares, if not its project's.
    lessons: list[str] = []  # Those that it was told of.
    lessons_rated: bool = msgspec.field(default=False, name="rated")
    learned_up_to: int = msgspec.field(
        default=0, name="learned"
    )  # The last entry that was looked at for lessons.

    run: str = ""
    run_state: str = ""
    base: str | None = None  # The tree that its work started from.
    tree: str | None = None  # And that work.
    candidate: str | None = None  # What a dependent task may start from, provisionally.
    candidate_since: int = 0
    accepted_run: str = msgspec.field(
        default="", name="accepted"
    )  # The run whose meeting accepted its work.
    early_start_trees: dict[str, str] = msgspec.field(
        default_factory=dict[str, str], name="provisional"
    )  # The candidates that it started from.
    skip_early_start: bool = msgspec.field(
        default=False, name="wary"
    )  # They did not merge, so it starts from none.
    unmerged_patch: str = msgspec.field(
        default="", name="earlier"
    )  # For the coder, an accepted change that did not merge.
    merging: bool = msgspec.field(default=False, name="landing")
    merged: bool = False
    work_requested: bool = msgspec.field(
        default=False, name="own_work"
    )  # A person wants it worked on, though it had subtasks.

    @property
    def moves(self) -> tuple[Status, ...]:
        return moves_from(self.status, self.paused_from)

    @property
    def open_children(self) -> int:
        return sum(count for status, count in self.child_counts.items() if status not in CLOSED)

    @property
    def display_status(self) -> Status:
        """A parent's own state counts only while it is more than waiting for its children."""
        if self.status in ("paused", *CLOSED):
            return self.status
        own = () if self.status in ("pending", "blocked") else (self.status,)
        present: list[Status] = [s for s in URGENCY if self.child_counts.get(s) or s in own]
        return present[0] if present else self.status

    @property
    def current_stage(self) -> Stage | None:
        stages = self.pipeline.stages if self.pipeline else ()
        return next((stage for stage in stages if stage.name == self.stage), None)

    @property
    def needed_type(self) -> str:
        """What its next agent must handle."""
        return self.handoff_type or (
            self.current_stage.needs if self.current_stage else self.definition.type
        )

    @property
    def meant_for(self) -> str:
        return self.preferred_agent or (
            "" if self.handoff_type or self.pipeline else self.definition.assignee
        )

    @property
    def gives_verdict(self) -> bool:
        """Whether its next agent ends with a verdict."""
        return self.needed_type in (REVIEW, JUDGE)

    @property
    def has_work(self) -> bool:
        """Whether there is anything to accept. A person's own work need not be on the board."""
        if self.outputs or self.tree != self.base or self.child_counts.get("done"):
            return True
        by_person = self.holder.startswith(HUMAN)
        if self.gate.handed_in:  # An agent that has nothing to show has only said so.
            return (
                by_person
                or self.gives_verdict
                or self.gate.meeting_accepted
                or bool(self.goal_state)
            )
        return by_person and self.status == "working"

    @property
    def reviewable(self) -> bool:
        """Whether a review protocol bears on it."""
        return not self.goal_state and self.definition.type not in (REPLY, "triage", "distil")

    @property
    def needs_merge(self) -> bool:
        """Whether its files go onto its project's main line."""
        kinds = (
            {stage.needs for stage in self.pipeline.stages}
            if self.pipeline
            else {self.definition.type}
        )
        return self.project != GENERAL and self.tree != self.base and bool(kinds & {CODE, DOCS})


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
    def lesson_scope(self) -> str:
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
    terms: TaskDefinition
    pipeline: Pipeline | None = None
    by: str = ""
    due: float = 0
    last: str = ""  # The task that it filed last.


TASKS = Table("task", Task)
INDEX = Table("task-index", str)
PROJECTS = Table("project", Project)
TRACK_RECORDS = Table("track-record", TrackRecord)  # agent
SCHEDULES = Table("schedule", Schedule)
# Under "", the workers that the runtime plays itself. Under "chair", the chair's card.
BUILTIN_WORKERS = Table("crew", dict[str, Card])
TASK_OF_RUN = Table("run-task", str)  # The task that a run is, or last was, for.
LANDED = Table("landed", str)  # run: the tree of it that went onto a main line.
NUMBERS = Table("board-number", int)


def attached(txn: Txn) -> dict[str, Card]:
    """The plugins and outside agents that take tasks."""
    cast = filter(None, (ACTORS.get(txn, address) for address in RUN_ACTORS.values(txn, "|")))
    return {
        a.address: a.card for a in cast if a.behaviour != PERSON and "claim" in a.card.capabilities
    }
