"""The effect in which an agent calls its model."""

import time
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import asdict, replace

from ...storage.content import contexts
from ...storage.content.contexts import Call, ChatMessage
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.text import clip
from ..cards import Card
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Body, SystemMessage
from ..kernel.instructions import Announce
from ..models import calling
from ..models.base import NoReply, Overflow, Reply, Request, ToolSpec, Usage
from ..settings.run import RunSettings, settings_of
from ..tools import mcp_servers
from ..tools.base import Arguments, description, schema
from . import roles
from .control_tools.by_name import CONTROLS
from .prompts import prompt
from .tool_call import WORKSPACE_TOOLS

BUILTIN_TOOLS: dict[str, type[Arguments]] = {**WORKSPACE_TOOLS, **CONTROLS}
MAX_PARALLEL_CALLS = 16
SUMMARY_TRIES = 4
MAX_CUT_REPLY = 1000  # Characters kept of a reply that ran into the output limit.


def specs_of(
    names: Iterable[str], card: Card, settings: RunSettings, home: Path, job: Job
) -> list[ToolSpec]:
    """Describe the named tools for a model. An MCP server is asked about its own."""

    def spec(name: str) -> ToolSpec:
        if name in BUILTIN_TOOLS:
            return ToolSpec(name, description(BUILTIN_TOOLS[name]), schema(BUILTIN_TOOLS[name]))
        server, tool = mcp_servers.listed(card)[name]
        return ToolSpec(name, *mcp_servers.describe(server, settings, home, job)[tool])

    return list(map(spec, names))


class CallModel(Body, frozen=True):
    """Add the model's reply to `context` or, with `compact`, a summary of the context."""

    TOPIC = "think"
    context: str
    allowed: tuple[str, ...]  # The tools that it may call. With none, it is asked for text.
    turn: int  # How many calls the agent has made before.
    compact: bool = False

    def summary(self) -> str:
        return "summarising its context" if self.compact else f"model call {self.turn + 1}"


class ModelCalled(SystemMessage, frozen=True):
    """The result of a `CallModel`, or of an external agent's invocation."""

    TOPIC = "thought"
    context: str
    usage: Usage = Usage()
    cut: bool = False  # The reply ran into the output limit.
    overflow: bool = False  # The context does not fit the model.
    no_reply: str = ""  # Why there is no reply.
    provider: str = ""
    seconds: float = 0
    interrupted: bool = False  # The external agent's invocation was ended early.
    trouble: tuple[str, str] | None = None  # Why the external agent cannot go on, and what to do.

    def summary(self) -> str:
        return f"{self.usage.input} in, {self.usage.cached} cached, {self.usage.output} out"

    def announced(self, role: str) -> Announce:
        facts = {"role": role, "provider": self.provider, "seconds": round(self.seconds, 3)}
        return Announce("model.called", self.summary(), facts | asdict(self.usage))


class ModelCaller:
    """Carries out `CallModel`, in the effects' threads."""

    def __init__(self, store: Store, home: Path) -> None:
        self._store = store
        self._home = home

    def effect(self) -> Effect[CallModel]:
        return Effect(CallModel, self._call, lambda _: ("model", MAX_PARALLEL_CALLS), costly=True)

    def _call(self, request: CallModel, job: Job) -> ModelCalled:
        settings = settings_of(self._store, job.owner.run)
        began = time.monotonic()
        self._store.require_room()  # The run pauses, as it does for any call that cannot be made.
        model = job.owner.card.model or settings.model
        if not model:
            raise Error("No model is named, and no provider's key is set.")
        try:
            if request.compact:
                result = self._compact(request, model, settings, job)
            else:
                result = self._get_reply(request, model, settings, job)
        except Overflow:
            result = ModelCalled(request.context, overflow=True)
        except NoReply as error:
            result = ModelCalled(request.context, no_reply=str(error))
        return replace(result, provider=model.partition(":")[0], seconds=time.monotonic() - began)

    def _get_reply(
        self, request: CallModel, model: str, settings: RunSettings, job: Job
    ) -> ModelCalled:
        card = job.owner.card
        context = self._with_role(request.context, card, settings)
        history = contexts.window(self._store, context)
        names = roles.tools_shown(card, settings) if request.allowed else ()
        tools = specs_of(names, card, settings, self._home, job)
        system = roles.system_prompt(card, settings)
        query = Request(system, history, tools, frozenset(request.allowed), turn=request.turn)
        reply = calling.call(model, settings, query, job)
        if reply.refusal:
            return ModelCalled(request.context, reply.usage, no_reply=reply.refusal)
        # The ids are our own, and unique along any chain of forks.
        calls = tuple(
            Call(f"call_{request.context[:16]}_{number}", call.name, call.arguments)
            for number, call in enumerate(reply.calls)
        )
        text = clip(reply.text, MAX_CUT_REPLY) if reply.cut else reply.text
        message = ChatMessage("assistant", text, calls, reasoning=reply.reasoning, model=model)
        context = contexts.extend(self._store, context, message)
        return ModelCalled(context, reply.usage, cut=reply.cut)

    def _with_role(self, context: str, card: Card, settings: RunSettings) -> str:
        """Tell the agent its role again, if its card or its model has changed since its brief."""
        role = roles.introduction(card, settings)
        if not role or contexts.standing(contexts.window(self._store, context)).get("role") == role:
            return context
        message = ChatMessage("user", role, standing={"role": role})
        return contexts.extend(self._store, context, message)

    def _compact(
        self, request: CallModel, model: str, settings: RunSettings, job: Job
    ) -> ModelCalled:
        """Replace the history with its first and last briefs, its standing texts and a summary."""
        history = contexts.window(self._store, request.context)
        transcript = "\n".join(map(_transcript_line, history))
        reply = _summarise(transcript, model, settings, request.turn, job)
        if reply.refusal:
            return ModelCalled(request.context, reply.usage, no_reply=reply.refusal)
        messages = contexts.since(self._store, request.context)
        briefs = [message.text for message in contexts.own(messages) if message.brief]
        last = briefs[-1] if len(briefs) > 1 else ""
        values = {
            "first": briefs[0],
            "standing": contexts.standing_beyond(messages, briefs[0] + last),
            "summary": reply.text,
            "last": last,
        }
        text = prompt("summarised", values)
        summary = ChatMessage("user", text, standing=contexts.standing(messages))
        context = contexts.extend(self._store, request.context, summary, summary=True)
        return ModelCalled(context, reply.usage)


def _transcript_line(message: ChatMessage) -> str:
    calls = " ".join(f"{call.name}({clip(call.arguments, 1000)})" for call in message.calls)
    return f"{message.role}: {clip(message.text, 4000)} {calls}"


def _summarise(transcript: str, model: str, settings: RunSettings, turn: int, job: Job) -> Reply:
    """Ask for a summary.

    The server may take less than the model is listed for, so each try sends half as much.
    """

    def ask(characters: int) -> Reply:
        message = ChatMessage("user", clip(transcript, characters))
        query = Request(prompt("summarise"), [message], turn=turn)
        return calling.call(model, settings, query, job)

    room = calling.room(model, settings)[0] // 2
    characters = min(room * len(transcript) // len(transcript.encode()), len(transcript))
    for _ in range(SUMMARY_TRIES - 1):
        try:
            return ask(characters)
        except Overflow:
            characters //= 2
    return ask(characters)
