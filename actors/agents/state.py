"""What the agent loop remembers between turns, and the small moves that all its parts make."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec
from msgspec import field

from ...storage.content import contexts
from ...storage.content.contexts import Call, ChatMessage
from ...storage.content.snapshots import Snapshot, snapshot_id
from ...storage.db.store import Store
from ...storage.text import clip
from ..kernel.envelope import Body, Envelope
from ..kernel.instructions import Cancel, Instruction, Send
from ..kernel.records import Registration
from ..safety.approvals import Need, Request
from ..settings.run import RunSettings, settings_of
from . import assignments
from .messages import Activity, Assign, AssignmentFailed, Block, Recall, Steer, put_on_side_chain
from .tool_call import ToolCalled

STEP = "step"  # The slot of an agent's effect. It has one at a time.
Steps = Iterator[Instruction]


class PendingCall(msgspec.Struct):
    """The current tool call, while it needs a person's approval."""

    granted: list[Need] = field(default_factory=list[Need], name="allowed")
    request: Request | None = None  # The one that waits for an answer.
    # The try that lacked a grant. The model gets its error if the answer is no.
    failed_try: ToolCalled | None = field(default=None, name="denied")
    request_count: int = field(default=0, name="asked")


class Tally(msgspec.Struct):
    """The counts of one assignment, to which its limits apply."""

    steps: int = 0  # Model calls.
    tokens_at_start: int = field(default=0, name="tokens_from")
    # Fingerprints of calls, each with the tree that it was made on.
    recent_calls: list[str] = field(default_factory=list[str], name="recent")
    idle_replies: int = field(default=0, name="idle")  # Those in a row that did nothing new.
    failed_calls: int = field(default=0, name="failures")  # In a row.
    warned_by: list[str] = field(default_factory=list[str], name="warned")  # Guardrails' names.
    told_to_finish: bool = False  # Because a budget or a limit is near.
    advice_tries: int = field(default=0, name="tries")  # The supervisor's, at the current question.
    # Where siblings keep pace: the count of steps at which the manager last let the agent go on.
    cleared_steps: int = field(default=0, name="cleared")


class State(msgspec.Struct):
    activity: Activity = field(default_factory=Activity, name="shown")
    assignment: Assign | None = None
    assigner: str = field(default="", name="boss")  # The address that sent the assignment.
    assignment_id: str = field(default="", name="asked")  # The id of its envelope.
    tally: Tally = field(default_factory=Tally)
    pending: PendingCall = field(default_factory=PendingCall, name="trying")
    awaited_id: str = field(default="", name="awaits")  # The message whose answer it waits for.
    # A call that a guardrail held, and that a person has let through.
    permitted_call_id: str = field(default="", name="permitted")
    paused: bool = False  # Its run is.
    # Those that its model has yet to answer.
    unheard_steers: list[Steer] = field(default_factory=list[Steer])
    last_steer: int = field(default=0, name="heard")  # The number of the last one that it got.
    last_prompted_steer: int = 0  # And that of the last one when its latest model call began.
    recall: Recall | None = None  # The latest, which may come before its assignment.
    # The card's limit on tokens counts from here.
    tokens_at_renewal: int = field(default=0, name="allowance_from")
    call_failed: bool = field(default=False, name="slipped")  # Any call of the current reply.
    last_tool: str = field(default="", name="last")  # The tool of that reply's last call.
    compacting: bool = False  # The context overflowed, so the next model call summarises it.
    just_compacted: bool = field(default=False, name="compacted")  # Nothing has happened since.
    halted: bool = False  # It waits for `ResumeAgent`.
    external_running: bool = field(default=False, name="delegated")  # An external agent's turn.
    # Why the external agent cannot go on, and what to do. Reported once its changes are kept.
    external_trouble: tuple[str, str] | None = field(default=None, name="trouble")

    @property
    def is_recalled(self) -> bool:
        if not self.assignment or not self.recall:
            return False
        return self.recall.assignment_id == self.assignment_id

    @property
    def has_new_steer(self) -> bool:
        """Whether a steer has come since its latest model call began."""
        return any(steer.number > self.last_prompted_steer for steer in self.unheard_steers)

    @property
    def is_held_by_pause(self) -> bool:
        return self.paused and not (self.assignment and self.assignment.at_once)


@dataclass
class AgentTurn:
    """One turn of the loop: the envelope, and the state that the turn changes."""

    store: Store
    me: Registration
    state: State
    envelope: Envelope

    @cached_property
    def settings(self) -> RunSettings:
        return settings_of(self.store, self.me.run)

    @property
    def assignment(self) -> Assign:
        assert self.state.assignment is not None
        return self.state.assignment

    @property
    def activity(self) -> Activity:
        return self.state.activity

    @property
    def may_write(self) -> bool:
        """Whether the agent's changes to files are kept."""
        return "write" in self.me.card.workspace and not self.assignment.read_only

    def fresh_id(self) -> str:
        """Return an id for a message or a snapshot. A turn that is taken again gets the same."""
        return snapshot_id(self.me.address, self.envelope.id, self.activity.context)

    def last_message(self) -> ChatMessage:
        return contexts.last(self.store, self.activity.context)

    def open_calls(self) -> list[Call]:
        """Return the calls of the model's last reply that have no result yet."""
        return contexts.unanswered(self.store, self.activity.context)

    def tell_model(self, text: str) -> None:
        self._extend_context(ChatMessage("user", text))

    def add_result(self, call: Call, text: str, *, failed: bool = False) -> None:
        self.count_call(ok=not failed)
        self._extend_context(ChatMessage("tool", text, answers=call.id, failed=failed))

    def _extend_context(self, message: ChatMessage) -> None:
        self.activity.context = contexts.extend(self.store, self.activity.context, message)

    def count_call(self, *, ok: bool) -> None:
        if ok:
            self.state.tally.failed_calls = 0
        else:
            self.state.tally.failed_calls += 1
            self.state.call_failed = True

    def fail_open_calls(self, text: str) -> None:
        self.activity.context = assignments.fail_open_calls(self.store, self.activity.context, text)

    def enter_phase(self, *events: str) -> None:
        """Show the phase that the card gives for the first of `events` that has one."""
        for event in events:
            if phase := self.me.card.phases.get(event):
                self.activity.phase = phase
                return

    def save_step(self, tag: Literal["backup", "milestone"], reason: str) -> Steps:
        """Add the work as it is now to the side chain."""
        if not self.assignment.node:
            return
        snapshot = Snapshot(
            id=self.fresh_id(),
            kind="side",
            tree=self.activity.tree,
            context=self.activity.context,
            parent=self.assignment.node,
            run=self.me.run,
            branch=self.me.branch,
            version=self.assignment.version,
            author=self.me.address,
            time=self.envelope.time,
            reason=reason,
            tags=(tag,),
        )
        yield from put_on_side_chain(snapshot)

    def fail(
        self,
        reason: str,
        suggestion: str = "",
        kind: Block = "technical",
        action: str = "",
        *,
        gave_up: bool = False,
        recalled: bool = False,
    ) -> Steps:
        """End the assignment without a result."""
        if kind != "risk":  # A risky call stays open, so that a person can let it through.
            self.fail_open_calls("Not run.")
        failure = AssignmentFailed(
            reason=clip(reason, 1000),
            suggestion=clip(suggestion, 1000),
            tree=self.activity.tree,
            context=self.activity.context,
            kind=kind,
            action=action,
            gave_up=gave_up,
            recalled=recalled,
        )
        yield from self.end_assignment(failure)

    def end_assignment(self, answer: Body, ref: str = "") -> Steps:
        self.state.assignment = None
        yield Cancel(STEP)
        yield Send(self.state.assigner, answer, ref=ref, answers=self.state.assignment_id)
