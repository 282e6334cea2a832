"""OpenAI's Responses format, the only one in which its reasoning models can call tools."""

import json
from collections.abc import Iterable, Iterator

from ...storage.content.contexts import Call, ChatMessage
from ..kernel.effects import Job
from .base import Reply, Request, Transient, declined
from .chat import FILTERED, ITEMS, Json, arguments_of, usage_of
from .failures import MID_STREAM


class Failed(Exception):
    """An error in the middle of a stream."""

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self.body = body
        # An unknown code names a fault of the request, and no code one of the server.
        known = body.get("code") in ("server_error", "rate_limit_exceeded", None)
        self.status = MID_STREAM if known else 400


def options(request: Request) -> Json:
    """Nothing is stored with the provider, so its reasoning comes encrypted, and goes back."""
    wire: Json = {
        "instructions": request.system,
        "input": [item for message in request.messages for item in _items(message)],
        "max_output_tokens": request.max_output,
        "store": False,
    }
    if request.tools:
        wire["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.schema,
                "strict": False,  # Or no argument could be left out.
            }
            for tool in request.tools
        ]
    if request.schema:
        shape = {"name": "reply", "schema": request.schema, "strict": False}
        wire["text"] = {"format": {"type": "json_schema", **shape}}
    return wire


def _items(message: ChatMessage) -> Iterator[Json]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.answers, "output": message.text}
        return
    calls = (
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": arguments_of(c)}
        for c in message.calls
    )
    kept: list[Json] = json.loads(message.reasoning or "{}").get(ITEMS, [])
    for item in kept:
        if item["type"] != "function_call":
            yield item
        elif call := next(calls, None):
            yield item | call
    if not kept and (message.text or not message.calls):
        yield {"role": message.role, "content": message.text}
    yield from calls


def read(events: Iterable[Json], job: Job) -> Reply:
    items: list[Json] = []
    size = 0
    for event in events:
        job.check()
        match event.get("type"):
            case "response.output_item.done":
                items.append(event["item"])
            case "response.completed" | "response.incomplete":
                return _reply(items or event["response"].get("output") or [], event["response"])
            case "response.failed":
                raise Failed(event["response"].get("error") or {})
            case "error":
                raise Failed(event)
            case _:
                size += len(event.get("delta") or "")
                if size:
                    job.progress = f"writing, {size} characters"
    raise Transient("the stream ended early")


def _reply(items: list[Json], response: Json) -> Reply:
    parts: list[Json] = [p for item in items if item["type"] == "message" for p in item["content"]]
    unfinished: Json = response.get("incomplete_details") or {}
    usage = usage_of(response.get("usage") or {}, "input_tokens", "output_tokens")
    model = str(response.get("model") or "")
    if refusals := [part.get("refusal") or "" for part in parts if part["type"] == "refusal"]:
        return Reply(usage=usage, refusal=declined(" ".join(refusals)), model=model)
    if unfinished.get("reason") == "content_filter":
        return Reply(usage=usage, refusal=declined(FILTERED), model=model)
    cut = response.get("status") == "incomplete"
    # Reasoning is taken back only with the item that it led to.
    is_complete = items and not cut and items[-1]["type"] != "reasoning"
    return Reply(
        text="".join(part.get("text", "") for part in parts),
        calls=tuple(
            Call("", item["name"], item.get("arguments") or ("" if cut else "{}"))
            for item in items
            if item["type"] == "function_call"
        ),
        reasoning=json.dumps({ITEMS: [*filter(None, map(_to_send_back, items))]})
        if is_complete
        else "",
        cut=cut,
        usage=usage,
        model=model,
    )


def _to_send_back(item: Json) -> Json | None:
    if item["type"] == "function_call":  # The rest is in the message's own calls.
        return {key: item[key] for key in ("type", "id") if key in item}
    return None if item["type"] == "reasoning" and not item.get("encrypted_content") else item
