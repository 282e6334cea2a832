"""A task as data: its definition, and the small records that say how far it has come."""

from typing import Literal

import msgspec
from msgspec import field

from ....storage.db.database import Table
from ...kernel.records import HUMAN
from ..planning.state import GoalState
from ..reviews.records import HUMAN_STEPS, InternalResult, ReviewGate
from .definition import (
    CODE,
    DISTIL,
    DOCS,
    GENERAL,
    JUDGE,
    REPLY,
    REVIEW,
    TRIAGE,
    Pipeline,
    Stage,
    TaskDefinition,
)
from .states import CLOSED, HELD, NEEDS_A_PERSON, URGENCY, Status, moves_from

REMOVED = " (removed)"  # After a person's address. No name has a space, so nobody has that one.
MessageKind = Literal["comment", "reason", "edit", "mail", "steer"]


class TaskMetadata(msgspec.Struct, kw_only=True):
    """Where a task came from, and how its record has changed since."""

    number: int
    filed_by: str
    created: float
    updated: float
    mail_id: str = ""  # The mail that it replies to.
    mention: str = ""  # Or the receipt of the mention that it replies to.
    # Set if the board filed it for itself. `definition.about` is then its subject.
    internal_kind: str = ""
    set_by_person: list[str] = []  # The fields of its definition that no agent may change.
    version: int = 1
    entry_count: int = 0  # The length of its thread.
    archived: bool = False


class Wait(msgspec.Struct, kw_only=True):
    """Why a task is not moving. Each change of status starts this afresh."""

    paused_from: Status | None = None
    paused_with_parent: bool = False
    # It was not blocked on anyone's word, so the board unblocks it when its wait is over.
    blocked_by_board: bool = False
    stranded: bool = False  # Nobody took it, or it has no retry left. The commander may step in.


class Hierarchy(msgspec.Struct, kw_only=True):
    """A task's place among its parent, its children and the tasks that depend on it."""

    parent: str = ""
    depth: int = 0
    child_counts: dict[Status, int] = {}  # How many of its children have each display status.
    work_requested: bool = False  # A person wants it worked on, though it had subtasks.
    dropped: bool = False  # By its goal's plan.
    # What its relatives were last told of it, so that each change reaches them once.
    seen_by_parent: Status | None = None
    seen_by_children: str = ""
    seen_by_dependents: str = ""


class PipelineState(msgspec.Struct):
    """A task's pipeline, and what has happened in each of its stages."""

    definition: Pipeline
    rollbacks: dict[str, int] = {}  # By stage, how often it has sent the work back.
    holders: dict[str, str] = {}  # By stage, who held it last.


class TaskProgress(msgspec.Struct, kw_only=True):
    """How far the work has come, and what it has produced."""

    stage: str = ""
    percent: int = 0
    note: str = ""  # From the last report of progress.
    outputs: dict[str, int] = {}  # By name, the newest output's number in the thread.
    internal_result: InternalResult | None = None  # The answer, if the task is internal.


class OpenOffer(msgspec.Struct, kw_only=True):
    """An invitation to the attached agents to claim a task."""

    round: int = 0
    # Until when each agent of this round may claim it. 0 is for an agent that is not asked until
    # it is free.
    deadlines: dict[str, float] = {}
    crashes: dict[str, str] = {}  # By agent, how it crashed on the offer. It is not asked again.


class Routing(msgspec.Struct, kw_only=True):
    """Who gets a task next."""

    preferred_agent: str = ""  # For a retry.
    handoff_type: str = ""  # What a handoff asked for.
    barred: list[str] = []  # They let it lapse, gave it back, handed it off or crashed on it.
    offer: OpenOffer | None = None


class CurrentAttempt(msgspec.Struct, kw_only=True):
    """The holder's turn at a task. The next attempt replaces it."""

    entry: int = 0  # Its number in the thread, while it is open.
    began: float = 0
    continuations: int = 0  # After assignments that ran out of time.
    flagged_as_long: bool = False
    last_advanced: float = 0  # When it was flagged, or last got an output or further progress.


class TaskHistory(msgspec.Struct, kw_only=True):
    """The tally of all the attempts at a task."""

    attempts: int = 0
    failures: int = 0
    authors: list[str] = []
    rescues: int = 0  # How often the commander has stepped in.
    review_count: int = 0


class StartedWork(msgspec.Struct, frozen=True):
    """The status, the attempt and the holder for which work was started."""

    status: Status
    attempt: int
    holder: str


class Message(msgspec.Struct, kw_only=True):
    """Words for the agent that does a task's work. See `hearing`."""

    number: int
    receipt: str  # What its reader announces.
    kind: MessageKind
    by: str
    to: str = ""  # As in its `ReadMark`.
    # Where its mark is shown: on an entry of the thread, or else on a mail.
    entry: int = 0
    mail_id: str = ""
    text: str = ""  # A document, with the words as the agent reads them.
    sent_to: list[str] = []  # Agents and runs.
    is_read: bool = False
    is_assignment: bool = False  # An attached agent got it with the task, and so works by it.
    has_held_up: bool = False  # A hand-in was not taken, since this was unread.

    @property
    def is_persons(self) -> bool:
        return self.by.startswith(HUMAN)


class WorkState(msgspec.Struct, kw_only=True):
    """What passes between the board and whoever works on a task."""

    started: StartedWork | None = None
    news: str = ""  # From the board, for whoever works on it next: why it is back.
    messages: list[Message] = []  # Oldest first.
    # The id of its built-in worker's assignment, or of an unanswered request to its run.
    request_id: str = ""
    checkpoint: str = ""  # The id of its open request for a person's answer or approval.
    # The worker's next assignment lets through the call that a guardrail held.
    permits_held_call: bool = False
    last_heard: float = 0
    minute_began: float = 0
    writes_this_minute: int = 0  # By its holder.


class CodeState(msgspec.Struct, kw_only=True):
    """A task's files, the run that writes them, and their way to the project's main line."""

    run: str = ""  # The run that is carrying it out.
    run_state: str = ""  # As the board last saw it.
    run_crash: str = ""  # How one of the run's actors crashed, since the run last stopped.
    accepted_run: str = ""  # Whose meeting accepted its work.
    base: str | None = None  # The tree that its work started from.
    tree: str | None = None  # And that work.
    candidate: str | None = None  # The tree that a dependent task may start early from.
    candidate_since: int = 0  # A number that puts candidates in order.
    early_start_trees: dict[str, str] = {}  # The candidates that it started early from, by task.
    skip_early_start: bool = False  # Those candidates conflicted.
    unmerged_patch: str = ""  # For the coder, an accepted change that did not merge.
    merging: bool = False  # It is accepted, and not merged yet.
    merged: bool = False

    def forget_trees(self) -> None:
        """Make the next attempt start from the main line, as that will be by then."""
        self.base = None
        self.tree = None
        self.early_start_trees = {}


class LearningState(msgspec.Struct, kw_only=True):
    """The knowledge that a task's agents are given, and how far it was searched for more."""

    background: str = ""  # A document with a `Background`, for its agent's context.
    lesson_scope: str = ""  # Set if it is not its project's.
    lessons: list[str] = []  # The ids of those that its agents were told.
    lessons_rated: bool = False
    learned_up_to: int = 0  # The last entry searched for lessons.


class Task(msgspec.Struct, kw_only=True):
    """A task's definition, and all that the board knows of its progress."""

    id: str
    project: str
    scope: str  # What its workers belong to, in the place of a run. Subtasks share their parent's.
    definition: TaskDefinition
    meta: TaskMetadata
    hierarchy: Hierarchy = field(default_factory=Hierarchy)
    pipeline: PipelineState | None = None
    goal_state: GoalState | None = None  # Set if it is a goal.

    status: Status = "pending"
    reason: str = ""
    wait: Wait = field(default_factory=Wait)

    holder: str = ""  # Who has it, or had it last.
    routing: Routing = field(default_factory=Routing)
    attempt: CurrentAttempt = field(default_factory=CurrentAttempt)
    history: TaskHistory = field(default_factory=TaskHistory)
    work: WorkState = field(default_factory=WorkState)

    progress: TaskProgress = field(default_factory=TaskProgress)
    code: CodeState = field(default_factory=CodeState)
    gate: ReviewGate = field(default_factory=ReviewGate)
    learning: LearningState = field(default_factory=LearningState)

    @property
    def is_goal(self) -> bool:
        return self.goal_state is not None

    @property
    def is_internal(self) -> bool:
        return bool(self.meta.internal_kind)

    @property
    def moves(self) -> tuple[Status, ...]:
        """The statuses that the task can legally move to."""
        return moves_from(self.status, self.wait.paused_from)

    @property
    def waits_for_a_person(self) -> bool:
        if self.status in HELD and self.holder.startswith(HUMAN):
            return True
        is_at_a_human_step = self.gate.step in HUMAN_STEPS
        return self.status in NEEDS_A_PERSON and is_at_a_human_step and not self.code.merging

    @property
    def open_children(self) -> int:
        return sum(
            count for status, count in self.hierarchy.child_counts.items() if status not in CLOSED
        )

    @property
    def display_status(self) -> Status:
        """The most urgent status among the task and its children.

        A parent's own counts only while it is doing more than waiting for them.
        """
        if self.status in ("paused", *CLOSED):
            return self.status
        present = {status for status, count in self.hierarchy.child_counts.items() if count}
        if self.status not in ("pending", "blocked"):
            present.add(self.status)
        for status in URGENCY:
            if status in present:
                return status
        return self.status

    @property
    def unread_messages(self) -> list[Message]:
        return [message for message in self.work.messages if not message.is_read]

    @property
    def first_stage(self) -> str:
        return self.definition.stages[0] if self.definition.stages else ""

    @property
    def current_stage(self) -> Stage | None:
        stages = self.pipeline.definition.stages if self.pipeline else ()
        return next((stage for stage in stages if stage.name == self.progress.stage), None)

    @property
    def needed_type(self) -> str:
        """The type of task that the next agent must handle."""
        if self.routing.handoff_type:
            return self.routing.handoff_type
        stage = self.current_stage
        return stage.needs if stage else self.definition.type

    @property
    def meant_for(self) -> str:
        """The agent or person who should get the task next, if there is one."""
        if self.routing.preferred_agent and not self.routing.preferred_agent.endswith(REMOVED):
            return self.routing.preferred_agent
        return "" if self.routing.handoff_type or self.pipeline else self.definition.assignee

    @property
    def ends_in_review(self) -> bool:
        """Whether the next agent ends its work with a review."""
        return self.needed_type in (REVIEW, JUDGE)

    @property
    def has_work(self) -> bool:
        """Whether there is anything to accept. A person's own work need not be on the board."""
        if (
            self.progress.outputs
            or self.code.tree != self.code.base
            or self.hierarchy.child_counts.get("done")
        ):
            return True
        by_person = self.holder.startswith(HUMAN)
        if self.gate.handed_in:  # An agent that has nothing to show has only said so.
            return by_person or self.ends_in_review or self.gate.meeting_accepted or self.is_goal
        return by_person and self.status == "working"

    @property
    def reviewable(self) -> bool:
        """Whether a review protocol applies to the task."""
        return not self.is_goal and self.definition.type not in (REPLY, TRIAGE, DISTIL)

    @property
    def needs_whole_line(self) -> bool:
        """Whether its work would start from the main line, and so must wait out a conflict."""
        return self.code.tree is None and not self.is_goal and not self.is_internal

    @property
    def needs_merge(self) -> bool:
        """Whether the task has changed files that belong on its project's main line."""
        if self.project == GENERAL or self.code.tree == self.code.base:
            return False
        if self.pipeline:
            return any(stage.needs in (CODE, DOCS) for stage in self.pipeline.definition.stages)
        return self.definition.type in (CODE, DOCS)


TASKS = Table("task", Task)
