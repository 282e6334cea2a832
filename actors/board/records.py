"""Projects and tasks as data."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field
from msgspec.structs import force_setattr

from ...storage.db.database import Table, Txn
from ..cards import Card, Name
from ..kernel.records import ACTORS, HUMAN, PERSON, RUN_ACTORS
from .planning.state import GoalState
from .reviews.records import InternalResult, ReviewGate
from .tasks.states import CLOSED, URGENCY, Status, moves_from

ADDRESS = "board"
RUNNER = "run"  # The holder of a task that a run carries out.
REMOVED = " (removed)"  # After a person's address. No name has a space, so nobody has that one.
# The project of tasks that have none, and the type of task that no built-in worker takes.
GENERAL = "general"

# The types of task that the board's rules know of.
CODE = "code"
DOCS = "docs"
REVIEW = "review"
JUDGE = "judge"
REPLY = "reply"
GOAL = "goal"
TRIAGE = "triage"
DISTIL = "distil"
RESERVED_TYPES = (REPLY, GOAL)  # The gate treats them apart, so no agent may ask for one.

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
    risks: tuple[Risk, ...] = ()  # If any are given, the stage is only for tasks with one of them.
    tags: tuple[str, ...] = ()  # The same, for tags.
    skip_tags: tuple[str, ...] = ()
    back_to: str = ""  # The stage that a verdict other than approval rolls back to.
    loops: Annotated[int, Meta(ge=0, le=20)] = 2  # How often it may roll back.

    def __post_init__(self) -> None:
        """Put names and tags in lower case, as a task's tags and a stage's name are."""
        force_setattr(self, "back_to", self.back_to.strip().lower())
        force_setattr(self, "tags", tuple(tag.strip().lower() for tag in self.tags))
        force_setattr(self, "skip_tags", tuple(tag.strip().lower() for tag in self.skip_tags))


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
    """A task's definition, and all that the board knows of its progress.

    A field's `name=` is its name in the store.
    """

    # What it is.
    id: str
    number: int
    project: str
    definition: TaskDefinition = field(name="terms")
    set_by_person: list[str] = []  # The fields of its definition that no agent may change.
    scope: str  # What its workers belong to, in the place of a run. Subtasks share their parent's.
    filed_by: str = field(name="by")
    created: float
    updated: float
    version: int = 1
    entry_count: int = field(default=0, name="entries")  # The length of its thread.
    archived: bool = False
    mail_id: str = field(default="", name="mail")  # The mail that it replies to.

    # Its status.
    status: Status = "pending"
    reason: str = ""
    paused_from: Status | None = None
    paused_with_parent: bool = False
    # It was not blocked on anyone's word, so the board unblocks it when its wait is over.
    blocked_by_board: bool = field(default=False, name="unblocks")
    checkpoint: str = ""  # The id of its open request for a person's answer or approval.
    progress: int = 0  # In percent.
    note: str = ""  # From the last report of progress.

    # Hierarchy and dependents.
    parent: str = ""
    depth: int = 0
    # How many of its children have each display status.
    child_counts: dict[Status, int] = field(default_factory=dict[Status, int], name="children")
    # A person wants it worked on, though it had subtasks.
    work_requested: bool = field(default=False, name="own_work")
    # What its relatives were last told of it, so that each change reaches them once.
    seen_by_parent: Status | None = field(default=None, name="counted")
    seen_by_children: str = field(default="", name="led")
    seen_by_dependents: str = field(default="", name="gives")

    # Pipeline.
    pipeline: Pipeline | None = None
    stage: str = ""
    # By stage: how often it has sent the work back, and who held it last.
    rollbacks: dict[str, int] = field(default_factory=dict[str, int], name="loops")
    stage_holders: dict[str, str] = field(default_factory=dict[str, str], name="did")

    # Who gets it next.
    preferred_agent: str = field(default="", name="prefers")  # For a retry.
    handoff_type: str = field(default="", name="needs")  # What a handoff asked for.
    barred: list[str] = []  # Agents that let it lapse, gave it back or handed it off.
    news: str = ""  # For whoever works on it next.

    # Offer.
    offer_round: int = field(default=0, name="round")
    # Until when each agent of this round may claim it. 0 is for an agent that is not asked until
    # it is free. None if the task is not on offer.
    offer_deadlines: dict[str, float] | None = field(default=None, name="asked")

    # Attempt.
    holder: str = ""  # Who has it, or had it last.
    authors: list[str] = []
    attempts: int = 0
    failures: int = 0
    attempt_entry: int = field(
        default=0, name="attempt"
    )  # The open attempt's number in the thread.
    attempt_began: float = field(default=0, name="began")
    outputs: dict[str, int] = {}  # By name, the newest output's number in the thread.
    # The status and the attempt for which work was last started, and the holder at that time.
    started_for: tuple[str, int] | None = field(default=None, name="engaged")
    started_holder: str = field(default="", name="engaged_with")
    # The id of its built-in worker's assignment, or of an unanswered request to its run.
    request_id: str = field(default="", name="ticket")
    continuations: int = field(default=0, name="continued")  # After turns that ran out of time.
    # The worker's next assignment lets through the call that a guardrail held.
    permits_held_call: bool = field(default=False, name="permit")

    # Health.
    last_heard: float = field(default=0, name="heard")
    # The start of a minute, and how often its holder has written since.
    recent_writes: tuple[float, int] = field(default=(0, 0), name="writes")
    flagged_as_long: bool = field(default=False, name="flagged")
    # When it was flagged, or last got an output or further progress.
    last_advanced: float = field(default=0, name="gained")

    # Review.
    gate: ReviewGate = field(default_factory=ReviewGate)
    blocked_by_gate: bool = field(default=False, name="gated")  # And by nothing else.
    review_count: int = field(default=0, name="reviews")
    # Set if the board filed it for itself. `definition.about` is then its subject.
    internal_kind: str = field(default="", name="duty")
    internal_result: InternalResult | None = field(default=None, name="result")

    # Goals.
    goal_state: GoalState | None = field(default=None, name="command")  # Set if it is a goal.
    dropped: bool = False  # By its goal's plan.
    stranded: bool = False  # Nobody took it, or it has no retry left. The commander may step in.
    rescues: int = 0  # How often the commander has stepped in.

    # Code.
    run: str = ""  # The run that is carrying it out.
    run_state: str = ""  # As the board last saw it.
    accepted_run: str = field(default="", name="accepted")  # Whose meeting accepted its work.
    base: str | None = None  # The tree that its work started from.
    tree: str | None = None  # And that work.
    candidate: str | None = None  # The tree that a dependent task may start early from.
    candidate_since: int = 0  # A number that puts candidates in order.
    # The candidates that it started early from, by task.
    early_start_trees: dict[str, str] = field(default_factory=dict[str, str], name="provisional")
    skip_early_start: bool = field(default=False, name="wary")  # Those candidates conflicted.
    # For the coder, an accepted change that did not merge.
    unmerged_patch: str = field(default="", name="earlier")
    merging: bool = field(default=False, name="landing")  # It is accepted, and not merged yet.
    merged: bool = False

    # Learning.
    background: str = ""  # A document with a `Background`, for its agent's context.
    lesson_scope: str = field(default="", name="place")  # Set if it is not its project's.
    lessons: list[str] = []  # The ids of those that its agents were told.
    lessons_rated: bool = field(default=False, name="rated")
    learned_up_to: int = field(default=0, name="learned")  # The last entry searched for lessons.

    @property
    def is_goal(self) -> bool:
        return self.goal_state is not None

    @property
    def is_internal(self) -> bool:
        return bool(self.internal_kind)

    @property
    def moves(self) -> tuple[Status, ...]:
        """The statuses that the task can legally move to."""
        return moves_from(self.status, self.paused_from)

    @property
    def open_children(self) -> int:
        return sum(count for status, count in self.child_counts.items() if status not in CLOSED)

    @property
    def display_status(self) -> Status:
        """The most urgent status among the task and its children.

        A parent's own counts only while it is doing more than waiting for them.
        """
        if self.status in ("paused", *CLOSED):
            return self.status
        present = {status for status, count in self.child_counts.items() if count}
        if self.status not in ("pending", "blocked"):
            present.add(self.status)
        for status in URGENCY:
            if status in present:
                return status
        return self.status

    @property
    def first_stage(self) -> str:
        return self.definition.stages[0] if self.definition.stages else ""

    @property
    def current_stage(self) -> Stage | None:
        stages = self.pipeline.stages if self.pipeline else ()
        return next((stage for stage in stages if stage.name == self.stage), None)

    @property
    def needed_type(self) -> str:
        """The type of task that the next agent must handle."""
        if self.handoff_type:
            return self.handoff_type
        stage = self.current_stage
        return stage.needs if stage else self.definition.type

    @property
    def meant_for(self) -> str:
        """The agent or person who should get the task next, if there is one."""
        if self.preferred_agent and not self.preferred_agent.endswith(REMOVED):
            return self.preferred_agent
        return "" if self.handoff_type or self.pipeline else self.definition.assignee

    @property
    def gives_verdict(self) -> bool:
        """Whether the next agent ends its work with a verdict."""
        return self.needed_type in (REVIEW, JUDGE)

    @property
    def has_work(self) -> bool:
        """Whether there is anything to accept. A person's own work need not be on the board."""
        if self.outputs or self.tree != self.base or self.child_counts.get("done"):
            return True
        by_person = self.holder.startswith(HUMAN)
        if self.gate.handed_in:  # An agent that has nothing to show has only said so.
            return by_person or self.gives_verdict or self.gate.meeting_accepted or self.is_goal
        return by_person and self.status == "working"

    @property
    def reviewable(self) -> bool:
        """Whether a review protocol applies to the task."""
        return not self.is_goal and self.definition.type not in (REPLY, TRIAGE, DISTIL)

    @property
    def needs_merge(self) -> bool:
        """Whether the task has changed files that belong on its project's main line."""
        if self.project == GENERAL or self.tree == self.base:
            return False
        if self.pipeline:
            return any(stage.needs in (CODE, DOCS) for stage in self.pipeline.stages)
        return self.definition.type in (CODE, DOCS)

    def forget_trees(self) -> None:
        """Make the next attempt start from the main line, as that will be by then."""
        self.base = None
        self.tree = None
        self.early_start_trees = {}


class MainLine(msgspec.Struct, frozen=True):
    """The project's directory as it once was, with the work that was accepted since."""

    origin: str  # The directory's tree.
    tree: str
    epoch: int  # It starts afresh from the directory once all of it is applied.
    head: str = ""  # The git commit that the directory was on.
    tasks: int = 0  # How many have been merged.
    run: str = ""  # That of the last merged task. A person may have applied that instead.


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

    @property
    def lesson_scope(self) -> str:
        """The scope of the project's lessons: its directory, so that a run there has them too."""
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
INDEX = Table("task-index", str)  # `index.py` has the layout of its keys.
PROJECTS = Table("project", Project)
TRACK_RECORDS = Table("track-record", TrackRecord)  # agent
SCHEDULES = Table("schedule", Schedule)
# Under "", the built-in workers' cards by name. Under "chair", the chair's card.
BUILTIN_WORKERS = Table("crew", dict[str, Card])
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
