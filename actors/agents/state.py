"""What the agent loop remembers between turns, and the small moves that all its parts make."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec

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
from .messages import Activity, Assign, AssignmentFailed, Block, put_on_side_chain
from .tool_call import Acted

STEP = "step"
Steps = Iterator[Instruction]


class Trying(msgspec.Struct):
    """The call in hand, while a person has a say in it."""

    allowed: list[Need] = []
    request: Request | None = None
    denied: Acted | None = None  # What the agent gets if the answer is no.
    asked: int = 0


class Tally(msgspec.Struct):
    """Of one assignment."""

    steps: int = 0
    tokens_from: int = 0
    recent: list[str] = []  # Fingerprints of calls, each with the tree that it was made on.
    idle: int = 0  # Replies in a row that did nothing new.
    failures: int = 0  # Calls in a row.
    warned: list[str] = []  # By these guardrails.
    tries: int = 0  # The supervisor's, at the block in hand.
    cleared: int = 0  # The step that it may take, where siblings keep pace.


class State(msgspec.Struct):
    shown: Activity = msgspec.field(default_factory=Activity)
    assignment: Assign | None = None
    boss: str = ""
    asked: str = ""  # The id of the envelope that brought the assignment.
    tally: Tally = msgspec.field(default_factory=Tally)
    trying: Trying = msgspec.field(default_factory=Trying)
    awaits: str = ""  # The id of a message to the manager.
    permitted: str = ""  # The id of a held call that a person has let through.
    heard: int = 0  # The number of the last steer.
    allowance_from: int = 0
    slipped: bool = False  # A call of the current reply failed.
    last: str = ""  # The tool of that reply's last call.
    compacting: bool = False
    compacted: bool = False  # Nothing has happened since the last summary.
    halted: bool = False
    delegated: bool = False  # Its program is taking a turn.
    trouble: tuple[str, str] | None = None  # Of that program, for once its changes are kept.


@dataclass
class AgentTurn:
    """One turn of the loop."""

    store: Store
    me: Registration
    state: State
    envelope: Envelope

    @cached_property
    def settings(self) -> RunSettings:
        return settings_of(self.store, self.me.run)

    @property
    def assign(self) -> Assign:
        assert self.state.assignment is not None
        return self.state.assignment

    def fresh_id(self) -> str:
        return snapshot_id(self.me.address, self.envelope.id, self.state.shown.context)

    def calls(self) -> list[Call]:
        return contexts.unanswered(self.store, self.state.shown.context)

    def say(self, text: str) -> None:
        shown = self.state.shown
        shown.context = contexts.extend(self.store, shown.context, ChatMessage("user", text))

    def result(self, call: Call, text: str, *, failed: bool = False) -> None:
        self.count(ok=not failed)
        message, shown = ChatMessage("tool", text, answers=call.id, failed=failed), self.state.shown
        shown.context = contexts.extend(self.store, shown.context, message)

    def count(self, *, ok: bool) -> None:
        self.state.slipped |= not ok
        self.state.tally.failures = 0 if ok else self.state.tally.failures + 1

    def close_calls(self, text: str) -> None:
        self.state.shown.context = assignments.closed(self.store, self.state.shown.context, text)

    def keep(self, tag: Literal["backup", "milestone"], reason: str) -> Steps:
        """Add the work as it is now to the side chain."""
        shown = self.state.shown
        if self.assign.node:
            yield from put_on_side_chain(
                Snapshot(
                    id=self.fresh_id(),
                    kind="side",
                    tree=shown.tree,
                    context=shown.context,
                    parent=self.assign.node,
                    run=self.me.run,
                    branch=self.me.branch,
                    version=self.assign.version,
                    author=self.me.address,
                    time=self.envelope.time,
                    reason=reason,
                    tags=(tag,),
                )
            )

    def stuck(
        self,
        reason: str,
        suggestion: str = "",
        kind: Block = "technical",
        action: str = "",
        *,
        gave_up: bool = False,
    ) -> Steps:
        """A risky call stays unanswered, so that a person can let it through."""
        if kind != "risk":
            self.close_calls("Not run.")
        shown, reason, suggestion = self.state.shown, clip(reason, 1000), clip(suggestion, 1000)
        yield from self.end(
            AssignmentFailed(reason, suggestion, shown.tree, shown.context, kind, action, gave_up)
        )

    def end(self, body: Body, ref: str = "") -> Steps:
        self.state.assignment = None
        yield Cancel(STEP)
        yield Send(self.state.boss, body, ref, self.state.asked)
