"""What an external agent is told."""

import json
from collections.abc import Iterator, Mapping, Sequence

from ....storage.content import contexts
from ....storage.content.contexts import ChatMessage
from ....storage.text import clip, headline, path_text
from ...models.base import ToolSpec
from ..prompts import prompt
from ..tool_call import KeepChanges
from .invocation import BoardAccess
from .reply_file import REPLY

MAX_HISTORY = 30_000


def instructions(
    tools: Sequence[ToolSpec],
    default_tool: str,
    keeps_changes: bool,
    board_access: BoardAccess | None,
    renamed: Mapping[bytes, bytes],
) -> str:
    """Return the end of every prompt: how to hand in, and what is special about this invocation.

    `renamed` gives the temporary path of each settings file that the agent must not load.
    """
    listed = "\n".join(
        f"- {tool.name}: {tool.description}\n  {json.dumps(tool.schema.get('properties', {}))}"
        for tool in tools
    )
    paragraphs = [prompt("external-agent", {"file": REPLY, "usual": default_tool, "tools": listed})]
    if not keeps_changes:
        paragraphs.append("No other change to the files is kept this time.")
    if renamed:
        names = ", ".join(
            f"{path_text(real)} is {path_text(name)}" for real, name in renamed.items()
        )
        paragraphs.append(prompt("external-agent-renamed", {"names": clip(names, 2000)}))
    if board_access:
        paragraphs.append(prompt("external-agent-board", {"task": board_access.task}))
    return "\n\n".join(paragraphs)


def news(messages: Sequence[ChatMessage]) -> str:
    """Return what `messages` say to the agent, without its own words and bare acknowledgements."""
    return "\n\n".join(
        message.text
        for message in messages
        if message.role != "assistant" and message.text and not message.is_acknowledgement
    )


def summary(messages: Sequence[ChatMessage]) -> str:
    """Return a recap for a fresh session, which needs no model.

    It has the first message and the standing texts in full. Later prompts, replies, calls and
    failures are clipped, and successful results are left out.
    """
    if len(messages) < 2:
        return news(messages)
    first, *later = contexts.own(messages)
    lines = "\n".join(line for message in later for line in _gist(message))
    opening = f"{first.text}\n\n{contexts.standing_beyond(messages, first.text)}".strip()
    return prompt("external-agent-summary", {"first": opening, "lines": clip(lines, MAX_HISTORY)})


def _gist(message: ChatMessage) -> Iterator[str]:
    if message.role == "user":
        yield f"You were told: {clip(message.text, 6000)}"
    elif message.role == "tool" and message.failed:
        yield f"That failed: {headline(message.text, 300)}"
    elif message.role == "assistant":
        if message.text:
            yield f"You said: {headline(message.text[-1000:], 1000)}"
        used = (call for call in message.calls if call.name != KeepChanges.NAME)
        yield from (f"You used {call.name}: {headline(call.arguments, 300)}" for call in used)
