"""Prompts, replies and outputs as attributes, for an owner who has set `tracing.content`."""

import json
from collections.abc import Callable, Sequence

from ...storage.content.contexts import ChatMessage
from ...storage.text import clean, clip

MAX_TEXT = 8000  # Characters of one text.
MAX_MESSAGES = 32_000  # Characters of the messages in one attribute.
Json = dict[str, object]


class Content:
    """Masks each text, and only then shortens it, so that no part of a secret is left."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask

    def text(self, text: str) -> str:
        return clip(clean(self._mask(text)), MAX_TEXT)

    def instructions(self, text: str) -> str:
        return _encoded([{"type": "text", "content": self.text(text)}])

    def messages(self, messages: Sequence[ChatMessage], finish_reason: str = "") -> str:
        """Return the newest messages that fit, as JSON in the form of the GenAI conventions."""
        ending = {"finish_reason": finish_reason} if finish_reason else {}
        kept: list[Json] = []
        room = MAX_MESSAGES
        for message in reversed(messages):
            parts: list[Json] = []
            entry: Json = {"role": message.role, "parts": parts, **ending}
            room -= _size_in_a_list(entry)
            for part in self._parts(message):
                room -= _size_in_a_list(part)
                if room >= 0:
                    parts.append(part)
            if parts or room >= 0:
                kept.append(entry)
            if room < 0:
                break
        return _encoded(kept[::-1])

    def _parts(self, message: ChatMessage) -> list[Json]:
        text = self.text(message.text)
        if message.role == "tool":
            return [{"type": "tool_call_response", "id": message.answers, "response": text}]
        parts: list[Json] = [{"type": "text", "content": text}] if text else []
        for call in message.calls:
            part: Json = {"type": "tool_call", "id": call.id or None, "name": self.text(call.name)}
            parts.append(part | {"arguments": self.text(call.arguments)})
        return parts


def _encoded(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _size_in_a_list(item: Json) -> int:
    return len(_encoded(item)) + len(", ")
