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
from ..tools.install import InstallDependencies
from .control_tools.by_name import CONTROLS
from .prompts import prompt
from .skills import LoadSkill
from .tool_call import USABLE

BUILTIN_TOOLS: dict[str, type[Arguments]] = {**USABLE, **CONTROLS}
MODEL_CALLS = 16
SUMMARY_TRIES = 4
MAX_RAMBLE = 1000  # Characters kept of a reply that ran into the output limit.


def tools_of(card: Card, settings: RunSettings) -> tuple[str, ...]:
    useful = {LoadSkill.NAME: settings.skills, InstallDependencies.NAME: settings.tests.setup}
    return (*(name for name in card.tools if useful.get(name, True)), *mcp_servers.listed(card))


def specs_of(
    names: Iterable[str], card: Card, settings: RunSettings, home: Path, job: Job
) -> list[ToolSpec]:
    def spec(name: str) -> ToolSpec:
        if name in BUILTIN_TOOLS:
            return ToolSpec(name, description(BUILTIN_TOOLS[name]), schema(BUILTIN_TOOLS[name]))
        server, tool = mcp_servers.listed(card)[name]
        return ToolSpec(name, *mcp_servers.describe(server, settings, home, job)[tool])

    return list(map(spec, names))


class CallModel(Body, frozen=True):
    TOPIC = "think"
    context: str
    allowed: tuple[str, ...]  # With none, it is asked for text.
    turn: int
    compact: bool = False

    def summary(self) -> str:
        return "summarising its context" if self.compact else f"model call {self.turn + 1}"


class ModelCalled(SystemMessage, frozen=True):
    TOPIC = "thought"
    context: str
    usage: Usage = Usage()
    cut: bool = False
    overflow: bool = False
    no_reply: str = ""
    provider: str = ""
    seconds: float = 0
    # Of a program: its turn was ended early, or it cannot go on, with why and what to do.
    interrupted: bool = False
    trouble: tuple[str, str] | None = None

    def summary(self) -> str:
        return f"{self.usage.input} in, {self.usage.cached} cached, {self.usage.output} out"

    def announced(self, role: str) -> Announce:
        facts = {"role": role, "provider": self.provider, "seconds": round(self.seconds, 3)}
        return Announce("model.called", self.summary(), facts | asdict(self.usage))


class ModelCaller:
    """Runs in effects' threads."""

    def __init__(self, store: Store, home: Path) -> None:
        self._store = store
        self._home = home

    def effect(self) -> Effect[CallModel]:
        return Effect(CallModel, self.think, lambda _: ("model", MODEL_CALLS), costly=True)

    def think(self, think: CallModel, job: Job) -> ModelCalled:
        settings, began = settings_of(self._store, job.owner.run), time.monotonic()
        self._store.require_room()  # The run pauses, as it does for any call that cannot be made.
        if not (model := job.owner.card.model or settings.model):
            raise Error("No model is named, and no provider's key is set.")
        thought = self._think(think, model, settings, job)
        return replace(thought, provider=model.partition(":")[0], seconds=time.monotonic() - began)

    def _think(self, think: CallModel, model: str, settings: RunSettings, job: Job) -> ModelCalled:
        card = job.owner.card
        history = contexts.window(self._store, think.context)
        try:
            if think.compact:
                return self._compact(think, model, settings, history, job)
            names = tools_of(card, settings) if think.allowed else ()
            tools = specs_of(names, card, settings, self._home, job)
            request = Request(
                card.prompt, history, tools, frozenset(think.allowed), turn=think.turn
            )
            reply = calling.call(model, settings, request, job)
        except Overflow:
            return ModelCalled(think.context, overflow=True)
        except NoReply as error:
            return ModelCalled(think.context, no_reply=str(error))
        if reply.refusal:
            return ModelCalled(think.context, reply.usage, no_reply=reply.refusal)
        # The ids are our own, and unique along any chain of forks.
        calls = (
            Call(f"call_{think.context[:16]}_{n}", call.name, call.arguments)
            for n, call in enumerate(reply.calls)
        )
        text = clip(reply.text, MAX_RAMBLE) if reply.cut else reply.text
        message = ChatMessage(
            "assistant", text, tuple(calls), reasoning=reply.reasoning, model=model
        )
        context = contexts.extend(self._store, think.context, message)
        return ModelCalled(context, reply.usage, reply.cut)

    def _compact(
        self,
        think: CallModel,
        model: str,
        settings: RunSettings,
        history: list[ChatMessage],
        job: Job,
    ) -> ModelCalled:
        """Replace the history with its first and last briefs and a summary of the rest."""
        briefs = [m.text for m in contexts.since(self._store, think.context) if m.brief]
        lines = [
            f"{m.role}: {clip(m.text, 4000)} "
            + " ".join(f"{call.name}({clip(call.arguments, 1000)})" for call in m.calls)
            for m in history
        ]
        reply = _summarised("\n".join(lines), model, settings, think.turn, job)
        if reply.refusal:
            return ModelCalled(think.context, reply.usage, no_reply=reply.refusal)
        values = {"first": briefs[0], "summary": reply.text}
        values["last"] = briefs[-1] if len(briefs) > 1 else ""
        summary = ChatMessage("user", prompt("summarised", values))
        context = contexts.extend(self._store, think.context, summary, summary=True)
        return ModelCalled(context, reply.usage)


def _summarised(transcript: str, model: str, settings: RunSettings, turn: int, job: Job) -> Reply:
    """The server may take less than the model is listed for, so each try sends half as much."""

    def ask(characters: int) -> Reply:
        message = ChatMessage("user", clip(transcript, characters))
        return calling.call(
            model, settings, Request(prompt("summarise"), [message], turn=turn), job
        )

    room = calling.room(model, settings)[0] // 2
    characters = min(room * len(transcript) // len(transcript.encode()), len(transcript))
    for _ in range(SUMMARY_TRIES - 1):
        try:
            return ask(characters)
        except Overflow:
            characters //= 2
    return ask(characters)
