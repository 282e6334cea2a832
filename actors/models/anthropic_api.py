"""Anthropic's Messages API, through its SDK."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any, cast

import anthropic
import httpx2

from ...storage.content.contexts import Call, ChatMessage
from ..kernel.effects import Job
from ..settings.run import Models
from .base import Reply, Request, Transient, Usage, declined, parsed_arguments
from .failures import Fault, failure
from .http import broken_connection, cancellable, key_from

KEY = "ANTHROPIC_API_KEY"
Block = dict[str, Any]
CACHED = {"type": "ephemeral"}
# Thinking is signed for all that came before it, so a new card or a new tool makes it stale.
STALE = "bound to a different conversation"
DROP_STALE: Block = {
    "extra_headers": {"anthropic-beta": "thinking-binding-controls-2026-08-01"},
    "extra_body": {
        "thinking": {
            "type": "adaptive",
            "block_binding": {"prefix_mismatch_behavior": "drop_block"},
        }
    },
}


class Anthropic:
    def __init__(self, name: str, settings: Models) -> None:
        self._name = name
        self._client = anthropic.Anthropic(
            api_key=key_from(KEY),
            base_url=settings.base_url or None,
            timeout=httpx2.Timeout(settings.idle_timeout, connect=10),
            max_retries=0,
        )
        self._drops_stale = False  # Only a model that has refused some is known to take that.

    def complete(self, request: Request, job: Job) -> Reply:
        drops_stale = self._drops_stale
        messages = _messages(request.messages)
        _mark_previous_request(messages)
        options: Block = {"messages": messages, "cache_control": CACHED}
        if drops_stale:
            options |= DROP_STALE
        if request.system.strip():  # An empty block is refused.
            options["system"] = [{"type": "text", "text": request.system, "cache_control": CACHED}]
        if request.tools:
            options["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        if request.schema:
            schema = anthropic.transform_schema(request.schema)
            options["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        try:
            with (
                self._client.messages.create(
                    model=self._name, max_tokens=request.max_output, stream=True, **options
                ) as stream,
                cancellable(stream.response, job),
            ):
                return _read((event.to_dict(warnings=False) for event in stream), job)
        except anthropic.APIStatusError as error:
            if STALE in Fault.of(error.body).message and not drops_stale:
                self._drops_stale = True
                return self.complete(request, job)
            model = f"anthropic:{self._name}"
            headers = error.response.headers
            raise failure(model, KEY, error.status_code, error.body, headers) from error
        except (anthropic.APIError, httpx2.HTTPError, json.JSONDecodeError) as error:
            raise broken_connection(self._client.base_url, error) from error


def _messages(history: list[ChatMessage]) -> list[Block]:
    messages: list[Block] = []
    provider_ids: dict[str, str] = {}  # The ids that calls had among signed blocks, by our own.
    for message in history:
        role = "assistant" if message.role == "assistant" else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += _blocks(message, provider_ids)
    return messages


def _mark_previous_request(messages: list[Block]) -> None:
    """Set a cache breakpoint where the request before this one ended, and so wrote to the cache.

    The API looks only 20 blocks back from a breakpoint, and ten calls with their results fill that.
    """
    prompts = [message for message in messages if message["role"] == "user"]
    if len(prompts) > 1:
        prompts[-2]["content"][-1]["cache_control"] = CACHED


def _blocks(message: ChatMessage, provider_ids: dict[str, str]) -> list[Block]:
    if message.role == "tool":
        result: Block = {"tool_use_id": provider_ids.get(message.answers, message.answers)}
        result["is_error"] = message.failed
        return [{"type": "tool_result", "content": message.text or "(empty)", **result}]
    uses: list[Block] = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": parsed_arguments(call)}
        for call in message.calls
    ]
    if message.reasoning:  # Signed blocks go back as they came, and in their places.
        calls = iter(uses)
        blocks: list[Block] = json.loads(message.reasoning)
        for use, kept in zip(uses, (b for b in blocks if b["type"] == "tool_use"), strict=False):
            if (id := kept.get("id")) and id not in provider_ids.values():
                provider_ids[use["id"]] = id
                use["id"] = id
        placed = [next(calls, None) if b["type"] == "tool_use" else b for b in blocks]
        return [block for block in placed if block]
    text: list[Block] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    return text + uses or [{"type": "text", "text": "(no reply)"}]


def _read(events: Iterable[Block], job: Job) -> Reply:
    blocks: list[Block] = []
    parts: list[dict[str, list[str]]] = []
    counts: dict[str, int] = {}
    stop = ""
    model = ""
    size = 0
    details: Block = {}
    for event in events:
        job.check()
        match event["type"]:
            case "content_block_start":
                blocks.append(event["content_block"])
                parts.append({})
            case "content_block_delta" if parts:
                for field, piece in cast(Block, event["delta"]).items():
                    if field != "type" and isinstance(piece, str):
                        parts[-1].setdefault(field, []).append(piece)
                        size += len(piece)
                job.progress = f"writing, {size} characters"
            case "message_start" | "message_delta":
                usage: Block = event.get("message", event).get("usage") or {}
                counts |= {name: n for name, n in usage.items() if isinstance(n, int)}
                model = str(event.get("message", {}).get("model") or model)
                stop = event.get("delta", {}).get("stop_reason") or stop
                details = event.get("delta", {}).get("stop_details") or details
            case _:
                pass
    if not stop:
        raise Transient("the stream ended early")
    if stop == "refusal":
        reason = ". ".join(filter(None, (details.get("category"), details.get("explanation"))))
        return Reply(usage=_usage(counts), refusal=declined(reason), model=model)
    if stop == "schema_enforcement_failed":
        raise Transient("the reply did not fit its schema")
    for block, pieces in zip(blocks, parts, strict=True):
        block |= {field: (block.get(field) or "") + "".join(p) for field, p in pieces.items()}
    cut = stop in ("max_tokens", "model_context_window_exceeded")
    return dataclasses.replace(_reply(blocks, counts, cut=cut), model=model)


def _reply(blocks: list[Block], counts: dict[str, int], cut: bool) -> Reply:
    calls: list[Call] = []
    kept: list[Block] = []
    for block in blocks:
        if block["type"] == "tool_use":
            whole = "" if cut and block is blocks[-1] else json.dumps(block.get("input") or {})
            calls.append(Call("", block["name"], block.get("partial_json") or whole))
            kept.append({"type": "tool_use", "id": block.get("id")})
        elif block["type"] == "text" and block["text"].strip():
            kept.append({"type": "text", "text": block["text"].encode(errors="replace").decode()})
        elif block["type"] == "redacted_thinking" or block.get("signature"):
            kept.append(block)
    return Reply(
        text="".join(block["text"] for block in kept if block["type"] == "text"),
        calls=tuple(calls),
        reasoning=json.dumps(kept) if any("thinking" in block["type"] for block in kept) else "",
        cut=cut,
        usage=_usage(counts),
    )


def _usage(counts: dict[str, int]) -> Usage:
    written = counts.get("cache_creation_input_tokens", 0)
    return Usage(
        input=counts.get("input_tokens", 0) + written,
        cached=counts.get("cache_read_input_tokens", 0),
        cache_written=written,
        output=counts.get("output_tokens", 0),
    )
