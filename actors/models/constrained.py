"""Tool calls as schema-constrained JSON, for models with no reliable calls of their own."""

import json
from dataclasses import replace
from typing import Any

import msgspec

from ...storage.content.contexts import Call, ChatMessage
from ..kernel.effects import Job
from .base import Provider, Reply, Request, ToolSpec, parsed_arguments

RULE = 'Reply with one JSON object: {"call": {"tool": NAME, "args": {...}}}. Tools:'
MAX_ITEMS = 8


class _Call(msgspec.Struct):
    tool: str
    args: dict[str, Any]


class _Reply(msgspec.Struct):
    call: _Call


class Constrained:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    def complete(self, request: Request, job: Job) -> Reply:
        if not request.tools:
            return self._provider.complete(request, job)
        lines = [f"- {t.name} {_outline(t.schema)}: {t.description}" for t in request.tools]
        call_schemas = [
            _call_schema(tool) for tool in request.tools if tool.name in request.allowed
        ]
        plain = replace(
            request,
            system="\n".join([request.system, RULE, *lines]),
            messages=_as_text(request.messages),
            tools=[],
            schema=_object(call={"anyOf": call_schemas}),
        )
        reply = self._provider.complete(plain, job)
        try:
            call = msgspec.json.decode(reply.text, type=_Reply).call
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            return replace(reply, calls=())
        arguments = json.dumps(call.args, ensure_ascii=False)
        return replace(reply, text="", calls=(Call("", call.tool, arguments),), reasoning="")


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _call_schema(tool: ToolSpec) -> dict[str, Any]:
    return _object(tool={"type": "string", "enum": [tool.name]}, args=_bounded(tool.schema))


def _bounded(schema: dict[str, Any]) -> dict[str, Any]:
    """A small model may add to a list until its reply is cut off.

    A text's length is left to the parser: llama.cpp spells it out in its grammar, and crashes.
    """
    if "properties" in schema:
        return schema | {"properties": {n: _bounded(s) for n, s in schema["properties"].items()}}
    if "items" in schema:
        most = min(schema.get("maxItems", MAX_ITEMS), MAX_ITEMS)
        return schema | {"items": _bounded(schema["items"]), "maxItems": most}
    return {key: value for key, value in schema.items() if key != "maxLength"}


def _outline(schema: dict[str, Any]) -> str:
    """Return the shape of the arguments, in far fewer tokens than their schema."""
    if "properties" in schema:
        required = schema.get("required", ())
        fields: list[str] = []
        for name, inner in schema["properties"].items():
            label = name if name in required else f"{name}?"
            shape = _outline(inner)
            fields.append(f"{label}: {shape}" if shape else label)
        return "{" + ", ".join(fields) + "}"
    if "items" in schema:
        return f"[{_outline(schema['items'])}]"
    return "|".join(schema.get("enum", ()))


def _as_text(history: list[ChatMessage]) -> list[ChatMessage]:
    """Return `history` with its calls and results as text, in turns of user and assistant."""
    messages: list[ChatMessage] = []
    for message in history:
        role = "assistant" if message.role == "assistant" else "user"
        calls = ({"call": {"tool": c.name, "args": parsed_arguments(c)}} for c in message.calls)
        text = "\n".join(json.dumps(call, ensure_ascii=False) for call in calls) or message.text
        if messages and messages[-1].role == role:
            text = f"{messages.pop().text}\n\n{text}"
        messages.append(ChatMessage(role, text))
    return messages
