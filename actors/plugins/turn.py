"""What a plugin does in one turn, gathered as the kernel's instructions."""

import json
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from ...storage.content import contexts, trees
from ...storage.content.contexts import Call, ChatMessage
from ...storage.db.store import Store
from ...storage.errors import Denied, Error
from ...storage.text import clean, clip, path_text
from ..agents.control_tools.by_name import CONTROLS
from ..agents.messages import Activity, Assign, AssignmentFailed, Reported
from ..cards import Right
from ..kernel import documents
from ..kernel.envelope import ROUTER, Body, Envelope, Kind, SystemMessage, UntypedBody, new_id
from ..kernel.instructions import Cancel, Instruction, Join, Remind, Send, answer
from ..kernel.records import Registration
from ..kernel.routing import why_not_join
from ..meetings.records import MEETINGS, AddNote
from ..tools.base import parse
from ..tools.toolbox import TOOLS

MAX_ACTIONS = 200
MAX_ERRANDS = 100
# It answers as the HTTP API would.
Reader = Callable[[Registration, str, Mapping[str, object]], Any]


class Ring(SystemMessage, frozen=True):
    name: str


class Errand(msgspec.Struct):
    """A use of a tool or, with none, a question to the model."""

    tool: str
    context: str
    then: str
    cause: Envelope
    tree: str | None = None  # What it began on, once it has.


class PluginState(msgspec.Struct):
    kept: bytes = b"{}"
    shown: Activity = msgspec.field(default_factory=Activity)
    errands: list[Errand] = []  # One at a time, since each may change the workspace.
    assignment: Assign | None = None
    assigned: Envelope | None = None
    allowance_from: int = 0
    day: int = 0


@dataclass
class PluginTurn:
    store: Store
    reader: Reader
    me: Registration
    state: PluginState
    cause: Envelope
    kept: dict[str, Any]
    instructions: list[Instruction] = field(default_factory=list[Instruction])

    def add(self, instruction: Instruction) -> None:
        if len(self.instructions) >= MAX_ACTIONS:
            raise Error(f"It floods: a plugin does at most {MAX_ACTIONS} things in one turn.")
        self.instructions.append(instruction)

    def reply(self, envelope: Envelope, fields: dict[str, Any], ref: str) -> None:
        if envelope.sender != ROUTER:  # Nobody waits for the answer to an event.
            self.add(answer(envelope, UntypedBody("text", fields), ref))

    def send(self, to: str, topic: str, fields: dict[str, Any], ref: str) -> str:
        id = new_id()
        self.add(
            Send(to, UntypedBody(topic, fields), ref, kind=Kind.QUERY, run=self.cause.run, id=id)
        )
        return id

    def join(self, group: str, leave: bool) -> None:
        if why := why_not_join(self.me, group, self.me.address):
            raise Denied(why)
        self.add(Join(group, leave=leave))

    def remind(self, name: str, seconds: float | None) -> None:
        slot = f"timer/{name}"
        self.add(Cancel(slot) if seconds is None else Remind(slot, seconds, Ring(name)))

    def get(self, path: str, query: Mapping[str, object]) -> Any:
        return self.reader(self.me, path, query)

    def note(self, meeting: str, text: str, branch: str, path: str, line: int) -> None:
        with self.store.read() as txn:
            found = MEETINGS.find(txn, meeting, "meeting")
        self.add(Send("@chair", AddNote(found.id, text, branch, path, line), run=found.run))

    def files(self) -> list[str]:
        self._needs("read")
        return list(map(path_text, trees.files(self.store, self.state.shown.tree)))

    def read(self, path: str) -> str:
        self._needs("read")
        data = trees.read(self.store, self.state.shown.tree, _inside(path))
        if data is None:
            raise FileNotFoundError(f"There is no {path} in the workspace.")
        return data.decode("utf-8-sig", errors="replace")

    def write(self, path: str, text: str) -> None:
        self._needs("write")
        store, name, shown = self.store, _inside(path), self.state.shown
        old = trees.lookup(store, shown.tree, name)
        entry = trees.put_bytes(
            store, text.encode(), "exec" if old and old.kind == "exec" else "file"
        )
        shown.tree = trees.update(store, shown.tree, {name: entry})

    def use(self, tool: str, args: dict[str, Any], then: str) -> None:
        if len(self.state.errands) >= MAX_ERRANDS:
            raise Error(f"At most {MAX_ERRANDS} tool and model calls can wait at once.")
        if not tool:
            message = ChatMessage("user", clean(args["prompt"]), brief=True)
        elif tool not in self.me.card.tools or tool not in TOOLS:
            raise Denied(f"The card of {self.me.address} has no tool {tool!r}.")
        else:
            self._needs(parse(TOOLS[tool], json.dumps(args)).RIGHT or "read")
            message = ChatMessage("assistant", calls=(Call("call", tool, json.dumps(args)),))
        context = contexts.extend(self.store, "", message)
        self.state.errands.append(Errand(tool, context, then, self.cause))

    def hand_in(self, tool: str, args: dict[str, Any]) -> None:
        assign, shown = self.state.assignment, self.state.shown
        if not assign or tool not in assign.ends:
            ends = " or ".join(assign.ends) if assign else "nothing, as there is no assignment"
            raise Error(f"{tool} is not due. Hand in with: {ends}.")
        report = parse(CONTROLS[tool], arguments := json.dumps(args))
        call = Call(f"call_{shown.context[:16]}", tool, arguments)
        for said in (
            ChatMessage("assistant", calls=(call,)),
            ChatMessage("tool", "Noted.", answers=call.id),
        ):
            shown.context = contexts.extend(self.store, shown.context, said)
        ref = documents.publish(self.store, self.me.run, assign.area, report)
        self._end(Reported(tool, shown.tree, shown.context), ref)

    def give_up(self, reason: str, suggestion: str) -> None:
        shown = self.state.shown
        self._end(
            AssignmentFailed(clip(reason, 1000), clip(suggestion, 1000), shown.tree, shown.context)
        )

    def _end(self, body: Body, ref: str = "") -> None:
        if not self.state.assigned:
            raise Error("There is no assignment to end.")
        self.add(answer(self.state.assigned, body, ref))
        self.state.assignment = self.state.assigned = None

    def _needs(self, right: Right) -> None:
        if right not in self.me.card.workspace:
            raise Denied(f"The card of {self.me.address} lacks the right to {right}.")
        if right != "read" and self.state.assignment and self.state.assignment.read_only:
            raise Denied("This assignment changes nothing.")


def _inside(path: str) -> bytes:
    name = posixpath.normpath(path)
    if {"", ".", "..", ".git"} & set(name.split("/")) or "\0" in name:
        raise Denied(f"{path!r} is not a path inside the workspace.")
    return name.encode()
