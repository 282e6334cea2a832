"""The file through which an external agent hands in, since it has none of the loop's tools."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ....storage.files.checkout import remove
from ...tools.base import MAX_ARGUMENTS
from ..tool_call import KeepChanges

REPLY = ".folkmoot-reply.json"
MAX_CALLS = 32


class PlannedCall(NamedTuple):
    """A tool call that the loop is to make for an external agent."""

    tool: str
    arguments: str  # JSON, which may be malformed.


def handed_in(workspace: Path, default_tool: str) -> list[PlannedCall]:
    """Return the calls in the reply file, and remove the file, which is no part of the work."""
    path = workspace / REPLY
    data = b""
    if path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            data = file.read(MAX_ARGUMENTS + 1)
    remove(bytes(path))
    text = data.decode("utf-8-sig", errors="replace").strip()
    if not text:
        return []
    try:
        reply = msgspec.json.decode(text, type=dict[str, Any] | list[dict[str, Any]])
    except (msgspec.DecodeError, RecursionError):
        return [PlannedCall(default_tool, text)]  # The loop tells the agent what is wrong.
    entries = [reply] if isinstance(reply, dict) else reply[:MAX_CALLS]
    calls: list[PlannedCall] = []
    for entry in entries:
        tool = str(entry.pop("tool", default_tool))[:64]
        if tool != KeepChanges.NAME:  # That one could name any tree.
            calls.append(PlannedCall(tool, json.dumps(entry)))
    return calls
