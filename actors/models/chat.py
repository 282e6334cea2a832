"""The chat-completions format, which llama.cpp and most servers speak."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from ...storage.content.contexts import Call, ChatMessage
from ..kernel.effects import Job
from .base import Reply, Request, Transient, Usage, declined, parsed_arguments

Json = dict[str, Any]
REASONING_TEXT = ("reasoning_content", "reasoning")
ITEMS = "items"  # Where a record of reasoning has what came in the Responses format.
THINKING = "thinking"  # And where it has what came as a part of the content, as Mistral's does.
FILTERED = "The provider's content filter stopped the reply."


def options(request: Request) -> Json:
    wire: Json = {
        "messages": messages(request),
        "max_tokens": request.max_output,  # Some servers ignore the newer name.
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in request.tools
        )
        wire["tools"] = [{"type": "function", "function": function} for function in functions]
    if request.schema:
        schema = {"name": "reply", "schema": request.schema}
        wire["response_format"] = {"type": "json_schema", "json_schema": schema}
    return wire


def arguments_of(call: Call) -> str:
    return call.arguments if parsed_arguments(call) else "{}"


def messages(request: Request) -> list[Json]:
    return [{"role": "system", "content": request.system}, *map(_message, request.messages)]


def _message(message: ChatMessage) -> Json:
    wire: Json = {"role": message.role, "content": message.text}
    if message.role == "tool":
        wire["tool_call_id"] = _short_id(message.answers)
    reasoning: Json = json.loads(message.reasoning or "{}")
    reasoning.pop(ITEMS, None)
    if thinking := reasoning.pop(THINKING, ""):
        wire["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}]
        if message.text:
            wire["content"].append({"type": "text", "text": message.text})
    extras: list[Json] = reasoning.pop("calls", None) or [{} for _ in message.calls]
    for call, extra in zip(message.calls, extras, strict=False):
        function = {"name": call.name, "arguments": arguments_of(call)}
        wire.setdefault("tool_calls", []).append(
            {"id": _short_id(call.id), "type": "function", "function": function, **extra}
        )
    return wire | reasoning


def _short_id(call: str) -> str:
    """Mistral's models take nine letters or digits, and no other id. The rest take any."""
    return base64.b32encode(hashlib.sha256(call.encode()).digest()).decode()[:9]


@dataclass
class _PartialCall:
    index: int
    id: str
    name: str
    arguments: list[str] = field(default_factory=list[str])
    extra: Json = field(default_factory=Json)


class _PartialReply:
    """What a stream has brought so far."""

    def __init__(self) -> None:
        names = ("content", "refusal", THINKING, *REASONING_TEXT)
        self.texts: dict[str, list[str]] = {name: [] for name in names}
        self.reasoning_details: list[Json] = []
        self.calls: list[_PartialCall] = []
        self.counts: Json = {}
        self.finish_reason = ""
        self.model = ""
        self.characters = 0

    def add(self, chunk: Json) -> None:
        self.counts = chunk.get("usage") or self.counts
        self.model = str(chunk.get("model") or self.model)
        choices: list[Json] = chunk.get("choices") or []
        if not choices:
            return
        self.finish_reason = choices[0].get("finish_reason") or self.finish_reason
        delta: Json = choices[0].get("delta") or {}
        for name, piece in _pieces(delta):
            self.texts[name].append(piece)
            self.characters += len(piece)
        self.reasoning_details += delta.get("reasoning_details") or ()
        for part in delta.get("tool_calls") or ():
            self.characters += _add_to_calls(self.calls, part)

    def finish(self) -> Reply:
        usage = usage_of(self.counts, "prompt_tokens", "completion_tokens")
        if self.texts["refusal"] or self.finish_reason == "content_filter":
            refusal = declined("".join(self.texts["refusal"]) or FILTERED)
            return Reply(usage=usage, refusal=refusal, model=self.model)
        if self.finish_reason in ("", "error"):
            raise Transient("the stream ended early")
        cut = self.finish_reason in ("length", "model_length")
        blank = "" if cut else "{}"
        calls = (Call("", call.name, "".join(call.arguments) or blank) for call in self.calls)
        return Reply(
            text="".join(self.texts["content"]),
            calls=tuple(calls),
            reasoning=self._reasoning(),
            cut=cut,
            usage=usage,
            model=self.model,
        )

    def _reasoning(self) -> str:
        """Return, as JSON, what the provider must get back with this reply, if anything."""
        names = (name for name in (THINKING, *REASONING_TEXT) if self.texts[name])
        record: Json = {name: "".join(self.texts[name]) for name in names}
        if self.reasoning_details:
            record["reasoning_details"] = self.reasoning_details
        if any(call.extra for call in self.calls):
            record["calls"] = [call.extra for call in self.calls]
        return json.dumps(record) if record else ""


def read(chunks: Iterable[Json], job: Job) -> Reply:
    reply = _PartialReply()
    for chunk in chunks:
        job.check()
        reply.add(chunk)
        job.progress = f"writing, {reply.characters} characters"
    return reply.finish()


def _pieces(delta: Json) -> Iterator[tuple[str, str]]:
    """Yield each piece of text, with the name of the text that it belongs to."""
    for name in ("content", "refusal", *REASONING_TEXT):
        if piece := _text(delta.get(name)):
            yield name, piece
    for part in _parts(delta.get("content")):
        if piece := _text(part.get("thinking")):
            yield THINKING, piece


def _parts(content: object) -> list[Json]:
    if not isinstance(content, list):
        return []
    return [cast(Json, part) for part in cast(list[object], content) if isinstance(part, dict)]


def _text(content: object) -> str:
    """Content is text, or a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in _parts(content))


def usage_of(counts: Json, prompt: str, output: str) -> Usage:
    """Both of OpenAI's formats count alike. `prompt` and `output` are the names of their fields."""
    details: Json = counts.get(f"{prompt}_details") or {}
    cached: int = details.get("cached_tokens") or 0
    return Usage(
        input=(counts.get(prompt) or 0) - cached,
        cached=cached,
        cache_written=details.get("cache_write_tokens") or 0,
        output=counts.get(output) or 0,
    )


def _add_to_calls(calls: list[_PartialCall], part: Json) -> int:
    """Add a piece of a tool call to `calls`, and return how many characters it had.

    Some servers give every call one index, or one id, or none. A name starts a new call, unless it
    only repeats that of a call whose arguments are still coming.
    """
    function: Json = part.get("function") or {}
    index = part.get("index") or 0
    id = part.get("id") or ""
    name = function.get("name") or ""
    piece = function.get("arguments") or ""
    piece = piece if isinstance(piece, str) else json.dumps(piece)
    call = next((call for call in reversed(calls) if call.index == index), None)
    if call and not call.name:
        call.name = name
    elif call is None or (
        name and (name != call.name or id not in ("", call.id) or _has_whole_arguments(call))
    ):
        call = _PartialCall(index, id, name)
        calls.append(call)
    call.arguments.append(piece)
    if extra := part.get("extra_content"):
        call.extra = {"extra_content": extra}
    return len(piece)


def _has_whole_arguments(call: _PartialCall) -> bool:
    if not call.arguments or not call.arguments[-1].rstrip().endswith("}"):
        return False
    try:
        json.loads("".join(call.arguments))
    except (ValueError, RecursionError):
        return False
    return True
