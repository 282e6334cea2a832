"""A JSON line that files a task or reports on one, for the task file and `task add --file`."""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from ....storage.errors import Error
from ..base import Operation
from ..catalog import OperationType, build
from .tasks import ANY, AddTask, ClaimTask, ReportProgress, SetStatus
from .threads import AddOutput

MAX_LINE = 1 << 20
EVENTS: dict[str, OperationType] = {
    "task": AddTask,
    "claim": ClaimTask,
    "status": SetStatus,
    "output": AddOutput,
    "heartbeat": ReportProgress,
}
CASELESS = ("event", "status", "risk", "priority", "agent")  # Their values may be in capitals.


class ParsedLine(NamedTuple):
    operation: Operation[Any]
    agent: str  # Whom the line is from, if it says.


def parse(line: bytes, defaults: dict[str, Any]) -> ParsedLine:
    """Read a line as an operation. `defaults` are for a new task."""
    fields = _read_fields(line)
    event = fields.pop("event", "task")
    agent = fields.pop("agent", "")
    if not isinstance(event, str) or event not in EVENTS or not isinstance(agent, str):
        raise Error("Its event or agent is not valid.", f"The events: {', '.join(EVENTS)}.")
    if event != "task":
        defaults = {}
    elif "template" in fields:
        defaults = {key: value for key, value in defaults.items() if key != "type"}
    operation = build(EVENTS[event], {"project": ANY} | defaults | fields, strict=True)
    return ParsedLine(operation, agent)


def _read_fields(line: bytes) -> dict[str, Any]:
    if len(line) > MAX_LINE:
        raise Error(f"A line holds at most {MAX_LINE >> 20} MiB.")
    try:
        written = msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Error(
            f"It is not a JSON object in UTF-8: {error}.", 'Write one such as {"title": "…"}.'
        ) from error
    fields = {key.strip().lower().replace("-", "_"): value for key, value in written.items()}
    for key in CASELESS:
        if isinstance(fields.get(key), str):
            fields[key] = fields[key].strip().lower()
    if isinstance(fields.get("deadline"), str):
        try:
            fields["deadline"] = datetime.fromisoformat(fields["deadline"].strip()).timestamp()
        except (ValueError, OverflowError) as error:
            raise Error("Its deadline is not a date.", "Write one such as 2027-01-31.") from error
    return fields
