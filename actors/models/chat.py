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
    kept: Json = json.loads(message.reasoning or "{}")
    kept.pop(ITEMS, None)
    if thinking := kept.pop(THINKING, ""):
        wire["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}]
        if message.text:
            wire["content"].append({"type": "text", "text": message.text})
    extras: list[Json] = kept.pop("calls", None) or [{} for _ in message.calls]
    for call, extra in zip(message.calls, extras, strict=False):
        function = {"name": call.name, "arguments": arguments_of(call)}
        wire.setdefault("tool_calls", []).append(
            {"id": _short_id(call.id), "type": "function", "function": function, **extra}
        )
    return wire | kept


def _short_id(call: str) -> str:
    """Mistral's models take nine letters or digits, and no other id. The rest take any."""
    return base64.b32encode(hashlib.sha256(call.encode()).digest()).decode()[:9]


@dataclass
class _Partial:
    index: int
    id: str
    name: str
    arguments: list[str] = field(default_factory=list[str])
    extra: Json = field(default_factory=Json)


def read(chunks: Iterable[Json], job: Job) -> Reply:
    names = ("content", "refusal", THINKING, *REASONING_TEXT)
    texts: dict[str, list[str]] = {name: [] for name in names}
    details: list[Json] = []
    calls: list[_Partial] = []
    counts: Json = {}
    finish = ""
    size = 0
    for chunk in chunks:
        job.check()
        counts = chunk.get("usage") or counts
        choices: list[Json] = chunk.get("choices") or []
        for choice in choices[:1]:
            finish = choice.get("finish_reason") or finish
            delta: Json = choice.get("delta") or {}
            for name, piece in _pieces(delta):
                texts[name].append(piece)
                size += len(piece)
            details += delta.get("reasoning_details") or ()
            for part in delta.get("tool_calls") or ():
                size += _add(calls, part)
        job.progress = f"writing, {size} characters"
    usage = usage_of(counts, "prompt_tokens", "completion_tokens")
    if texts["refusal"] or finish == "content_filter":
        return Reply(usage=usage, refusal=declined("".join(texts["refusal"]) or FILTERED))
    if finish in ("", "error"):
        raise Transient("the stream ended early")

    kept: Json = {name: "".join(texts[name]) for name in (THINKING, *REASONING_TEXT) if texts[name]}
    if details:
        kept["reasoning_details"] = details
    if any(call.extra for call in calls):
        kept["calls"] = [call.extra for call in calls]
    cut = finish in ("length", "model_length")
    blank = "" if cut else "{}"
    return Reply(
        text="".join(texts["content"]),
        calls=tuple(Call("", call.name, "".join(call.arguments) or blank) for call in calls),
        reasoning=json.dumps(kept) if kept else "",
        cut=cut,
        usage=usage,
    )


def _pieces(delta: Json) -> Iterator[tuple[str, str]]:
    """Each piece of text, with the name of the text that it belongs to."""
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


def _add(calls: list[_Partial], part: Json) -> int:
    """Some servers give every call one index, or one id, or none. A name starts a new call,
    unless it only repeats that of a call whose arguments are still coming."""
    function: Json = part.get("function") or {}
    index = part.get("index") or 0
    id = part.get("id") or ""
    name = function.get("name") or ""
    piece = function.get("arguments") or ""
    piece = piece if isinstance(piece, str) else json.dumps(piece)
    call = next((call for call in reversed(calls) if call.index == index), None)
    if call and not call.name:
        call.name = name
    elif call is None or (name and (name != call.name or id not in ("", call.id) or _whole(call))):
        calls.append(call := _Partial(index, id, name))
    call.arguments.append(piece)
    if extra := part.get("extra_content"):
        call.extra = {"extra_content": extra}
    return len(piece)


def _whole(call: _Partial) -> bool:
    if not call.arguments or not call.arguments[-1].rstrip().endswith("}"):
        return False
    try:
        json.loads("".join(call.arguments))
    except (ValueError, RecursionError):
        return False
    return True
