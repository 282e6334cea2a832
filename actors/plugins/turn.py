"""What a plugin does in one turn, gathered as the kernel's instructions."""

import json
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from ...storage.content import contexts, trees
from ...storage.content.contexts import Call, ChatMessage
from ...storage.db.store import Store
from ...storage.errors import Denied, Error
from ...storage.text import clean, clip, path_text
from ..agents.control_tools.by_name import CONTROLS
from ..agents.messages import Activity, Assign, AssignmentFailed, Reported, Steer
from ..board.subjects import TIMER, about_task, subject_of
from ..cards import Right
from ..kernel import documents
from ..kernel.envelope import ROUTER, TEXT, Body, Envelope, Kind, SystemMessage, UntypedBody, new_id
from ..kernel.instructions import Cancel, Instruction, Join, Remind, Send, answer
from ..kernel.records import Registration
from ..kernel.routing import why_not_join
from ..meetings.records import MEETINGS, AddNote
from ..tools.base import parse
from ..tools.toolbox import TOOLS
from ..verdicts import layout
from .script import Script

MAX_INSTRUCTIONS = 200  # In one turn.
MAX_QUEUED_CALLS = 100
# Takes who asks, a path and a query, and answers as the HTTP API would.
ApiReader = Callable[[Registration, str, Mapping[str, object]], Any]


class TimerDue(SystemMessage, frozen=True):
    TOPIC = "ring"
    name: str


class QueuedCall(msgspec.Struct):
    """A tool call or, with no `tool`, a model call, which waits or is running."""

    tool: str
    context: str  # It holds the call, or the prompt.
    then: str  # The name of the plugin's method that gets the result.
    cause: Envelope
    start_tree: str | None = msgspec.field(default=None, name="tree")  # None until it starts.


class PluginState(msgspec.Struct):
    """What the host stores for a plugin between turns."""

    agent_state: bytes = msgspec.field(default=b"{}", name="kept")  # `Agent.state`, as JSON.
    activity: Activity = msgspec.field(default_factory=Activity, name="shown")
    # They run one at a time, since each may change the workspace.
    calls: list[QueuedCall] = msgspec.field(default=[], name="errands")
    assignment: Assign | None = None
    assignment_envelope: Envelope | None = msgspec.field(default=None, name="assigned")
    # The tokens that it had used when its assignment or its `budget_day` began.
    tokens_before_budget: int = msgspec.field(default=0, name="allowance_from")
    budget_day: int = msgspec.field(default=0, name="day")
    unheard_steers: list[Steer] = []  # For the prompt of its next assignment.
    plugin_code: str = ""  # The address of the `Code` that last started well.
    refusal: str = ""  # Why the code that was last offered did not take its place.


@dataclass
class PluginTurn:
    """Carries out the methods of `Agent` during one turn, within the rights of its card."""

    store: Store
    read_api: ApiReader
    me: Registration
    state: PluginState
    cause: Envelope  # The envelope that the plugin is acting on.
    now: float
    instructions: list[Instruction] = field(default_factory=list[Instruction])

    def add(self, instruction: Instruction) -> None:
        if len(self.instructions) >= MAX_INSTRUCTIONS:
            raise Error(f"It floods: a plugin does at most {MAX_INSTRUCTIONS} things in one turn.")
        self.instructions.append(instruction)

    def reply(self, envelope: Envelope, fields: dict[str, Any], ref: str) -> None:
        if envelope.sender != ROUTER:  # Nobody waits for the answer to an event.
            self.add(answer(envelope, UntypedBody(TEXT, fields), ref))

    def send(self, to: str, topic: str, fields: dict[str, Any], ref: str) -> str:
        id = new_id()
        body = UntypedBody(topic, fields)
        about = about_task(str(fields["task"])) if "task" in fields else subject_of(self.cause)
        self.add(Send(to, body, ref, kind=Kind.QUERY, run=self.cause.run, id=id, about=about))
        return id

    def join(self, group: str, leave: bool) -> None:
        if why := why_not_join(self.me, group, self.me.address):
            raise Denied(why)
        self.add(Join(group, leave=leave))

    def set_timer(self, name: str, seconds: float) -> None:
        self.add(Remind(_timer_slot(name), seconds, TimerDue(name)))

    def cancel_timer(self, name: str) -> None:
        self.add(Cancel(_timer_slot(name)))

    def get(self, path: str, query: Mapping[str, object]) -> Any:
        return self.read_api(self.me, path, query)

    def note(self, meeting_id: str, text: str, branch: str, path: str, line: int) -> None:
        with self.store.read() as txn:
            meeting = MEETINGS.find(txn, meeting_id, "meeting")
        self.add(Send("@chair", AddNote(meeting.id, text, branch, path, line), run=meeting.run))

    def files(self) -> list[str]:
        self._require("read")
        return list(map(path_text, trees.files(self.store, self.state.activity.tree)))

    def read(self, path: str) -> str:
        self._require("read")
        data = trees.read(self.store, self.state.activity.tree, workspace_path(path))
        if data is None:
            raise FileNotFoundError(f"There is no {path} in the workspace.")
        return data.decode("utf-8-sig", errors="replace")

    def write(self, path: str, text: str) -> None:
        self._require("write")
        name = workspace_path(path)
        activity = self.state.activity
        old = trees.lookup(self.store, activity.tree, name)
        kind = "exec" if old and old.kind == "exec" else "file"
        entry = trees.put_bytes(self.store, text.encode(), kind)
        activity.tree = trees.update(self.store, activity.tree, {name: entry})

    def script(self) -> dict[str, Any]:
        """Return the fields of the `Script` to which the card's prompt refers."""
        return msgspec.to_builtins(self._script())

    def write_scripted(self, part: Literal["tests", "code"]) -> None:
        """Make that script's changes to the workspace, which may be to any kind of file."""
        script = self._script()
        changes = script.tests if part == "tests" else script.code
        activity = self.state.activity
        activity.tree = layout.overlay(self.store, activity.tree, changes)

    def use(self, tool: str, args: dict[str, Any], then: str) -> None:
        if tool not in self.me.card.tools or tool not in TOOLS:
            raise Denied(f"The card of {self.me.address} has no tool {tool!r}.")
        arguments = json.dumps(args)
        self._require(parse(TOOLS[tool], arguments).RIGHT or "read")
        self._queue(tool, ChatMessage("assistant", calls=(Call("call", tool, arguments),)), then)

    def ask_model(self, prompt: str, then: str) -> None:
        self._queue("", ChatMessage("user", clean(prompt), brief=True), then)

    def hand_in(self, tool: str, args: dict[str, Any]) -> None:
        assign = self.state.assignment
        if not assign or tool not in (*assign.ends, *assign.also):
            ends = " or ".join(assign.ends) if assign else "nothing, as there is no assignment"
            raise Error(f"{tool} is not due. Hand in with: {ends}.")
        arguments = json.dumps(args)
        report = parse(CONTROLS[tool], arguments)
        activity = self.state.activity
        # The context ends as a model's would: with the call and its result.
        call = Call(f"call_{activity.context[:16]}", tool, arguments)
        for message in (
            ChatMessage("assistant", calls=(call,)),
            ChatMessage("tool", contexts.ACKNOWLEDGED, answers=call.id),
        ):
            activity.context = contexts.extend(self.store, activity.context, message)
        ref = documents.publish(self.store, self.me.run, assign.area, report)
        self._end_assignment(Reported(tool, activity.tree, activity.context), ref)

    def give_up(self, reason: str, suggestion: str) -> None:
        failure = AssignmentFailed(
            reason=clip(reason, 1000),
            suggestion=clip(suggestion, 1000),
            tree=self.state.activity.tree,
            context=self.state.activity.context,
        )
        self._end_assignment(failure)

    def _script(self) -> Script:
        return documents.load(self.store, self.me.card.prompt, Script)

    def _queue(self, tool: str, message: ChatMessage, then: str) -> None:
        if len(self.state.calls) >= MAX_QUEUED_CALLS:
            raise Error(f"At most {MAX_QUEUED_CALLS} tool and model calls can wait at once.")
        context = contexts.extend(self.store, "", message)
        self.state.calls.append(QueuedCall(tool, context, then, self.cause))

    def _end_assignment(self, body: Body, ref: str = "") -> None:
        if not self.state.assignment_envelope:
            raise Error("There is no assignment to end.")
        self.add(answer(self.state.assignment_envelope, body, ref))
        self.state.assignment = None
        self.state.assignment_envelope = None

    def _require(self, right: Right) -> None:
        if right not in self.me.card.workspace:
            raise Denied(f"The card of {self.me.address} lacks the right to {right}.")
        if right != "read" and self.state.assignment and self.state.assignment.read_only:
            raise Denied("This assignment changes nothing.")


def _timer_slot(name: str) -> str:
    return TIMER + name


def workspace_path(path: str) -> bytes:
    """Return `path` as a tree names it. Refuse one that leaves the workspace or enters `.git`."""
    name = posixpath.normpath(path)
    if {"", ".", "..", ".git"} & set(name.split("/")) or "\0" in name:
        raise Denied(f"{path!r} is not a path inside the workspace.")
    return name.encode()
