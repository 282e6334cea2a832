"""A JSON line that files a task or reports on one, for the task file and `task add --file`."""

from datetime import datetime
from typing import Any

import msgspec

from ....storage.errors import Error
from ..base import Operation
from ..catalog import Kind, build
from .tasks import ANY, AddTask, ClaimTask, ReportProgress, SetStatus
from .threads import AddOutput

MAX_LINE = 1 << 20
EVENTS: dict[str, Kind] = {
    "task": AddTask,
    "claim": ClaimTask,
    "status": SetStatus,
    "output": AddOutput,
    "heartbeat": ReportProgress,
}
CHOICES = ("event", "status", "risk", "priority", "agent")


def parse(line: bytes, defaults: dict[str, Any]) -> tuple[Operation[Any], str]:
    """The operation, and the agent that it is from, if any. `defaults` are for a new task."""
    if len(line) > MAX_LINE:
        raise Error(f"A line holds at most {MAX_LINE >> 20} MiB.")
    try:
        written = msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Error(
            f"It is not a JSON object in UTF-8: {error}.", 'Write one such as {"title": "…"}.'
        ) from error
    fields = {key.strip().lower().replace("-", "_"): value for key, value in written.items()}
    fields |= {
        key: fields[key].strip().lower() for key in CHOICES if isinstance(fields.get(key), str)
    }
    if isinstance(deadline := fields.get("deadline"), str):
        try:
            fields["deadline"] = datetime.fromisoformat(deadline.strip()).timestamp()
        except (ValueError, OverflowError) as error:
            raise Error("Its deadline is not a date.", "Write one such as 2027-01-31.") from error
    event, agent = fields.pop("event", "task"), fields.pop("agent", "")
    if not isinstance(event, str) or event not in EVENTS or not isinstance(agent, str):
        raise Error("Its event or agent is not valid.", f"The events: {', '.join(EVENTS)}.")
    if event == "task" and "template" in fields:
        defaults = {key: value for key, value in defaults.items() if key != "type"}
    given = {"project": ANY} | (defaults if event == "task" else {}) | fields
    return build(EVENTS[event], given, strict=True), agent
