"""The operations as MCP tools. A caller is shown those that its card allows."""

import importlib.metadata
import logging
from collections.abc import Callable, Collection
from typing import Any

import anyio.to_thread
import mcp_types as types
import msgspec
from mcp.server import Server

from ..actors.kernel.envelope import snake_case
from ..actors.tools.base import description
from ..storage.errors import Error, NotFound, explain
from .home.identity import own_task
from .operations.base import Operation
from .operations.board.tasks import ANY
from .operations.catalog import OPERATIONS, Kind, build, route_of

log = logging.getLogger(__name__)
Perform = Callable[[Operation[Any]], object]
_OFFERED = (
    *("StartRun", "ListRuns", "ShowRun", "Follow", "ShowSpec", "SteerRun", "SearchArchive"),
    *("ListMeetings", "ShowMeeting", "ShowDiff", "NoteInMeeting", "DecideMeeting"),
    *("ListApprovals", "AnswerApproval", "ListProjects", "ListTasks", "ShowTask", "AddTask"),
    *("ClaimTask", "SetStatus", "ReportProgress", "ReadThread", "AddComment", "AddOutput"),
    *("ListOutputs", "ShowOutput", "AddDecision", "AddObservation", "AddReview", "HandOff"),
    *("SendMail", "ListMail", "ShowBrief"),
)
TOOLS = {snake_case(name): OPERATIONS[name] for name in _OFFERED}
CODE = "folkmoot/error"  # In a failed call's `_meta`, the HTTP API's code for it.
_FOR_PEOPLE = ("choices", "record", "confirm", "attended", "password")
INSTRUCTIONS = """Folkmoot has a coder and a tester work on a requirement blind to each other, and \
runs the tests itself. Call start_run, then follow until it is settled, then show_meeting for the \
evidence. A person decides in that meeting. On the board, claim_task, set_status working, \
add_output, and set_status review."""


def server(perform: Perform, capabilities: Collection[str], repo: str = "") -> Server[Any]:
    """`perform` runs in a worker thread, and checks the caller's rights itself."""
    own = own_task(capabilities)
    defaults = {
        name: text for name, text in {"project": ANY, "task": own, "repo": repo}.items() if text
    }

    def defaults_of(kind: Kind) -> dict[str, str]:
        needed = {field.name for field in msgspec.structs.fields(kind) if field.required}
        return {name: value for name, value in defaults.items() if name in needed}

    async def list_tools(*_: object) -> types.ListToolsResult:
        usable = {n: k for n, k in TOOLS.items() if (k.OWN if own else k.NEEDS in capabilities)}
        return types.ListToolsResult(tools=[_tool(n, k, defaults_of(k)) for n, k in usable.items()])

    def carry_out(name: str, arguments: dict[str, Any]) -> object:
        if not (kind := TOOLS.get(name)):
            raise NotFound(f"There is no tool {name[:60]!r}.")
        try:
            operation = build(kind, defaults_of(kind) | arguments, strict=False)
        except Error as error:
            fields = (field for field in kind.__struct_fields__ if field not in _FOR_PEOPLE)
            raise Error(error.message, f"{name} takes: {', '.join(fields)}.") from error
        return perform(operation)

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            found = await anyio.to_thread.run_sync(
                carry_out, call.name, call.arguments or {}, abandon_on_cancel=True
            )
        except Exception as error:
            if not isinstance(error, Error | OSError):
                log.exception("An operation failed")
            said = types.TextContent(type="text", text=explain(error))
            code = error.code if isinstance(error, Error) else "fault"
            return types.CallToolResult(content=[said], is_error=True, _meta={CODE: code})
        text = types.TextContent(type="text", text=msgspec.json.encode(found).decode())
        return types.CallToolResult(
            content=[text], structured_content=msgspec.json.decode(text.text)
        )

    return Server(
        "folkmoot",
        version=importlib.metadata.version("folkmoot"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _tool(name: str, kind: Kind, defaults: dict[str, str]) -> types.Tool:
    _, definitions = msgspec.json.schema_components([kind])
    own = definitions.pop(kind.__name__)
    fields = {key: field for key, field in own["properties"].items() if key not in _FOR_PEOPLE}
    fields |= {key: fields[key] | {"default": value} for key, value in defaults.items()}
    required = [key for key in own["required"] if key not in defaults]
    schema: dict[str, Any] = {"type": "object", "properties": fields, "required": required}
    if b"$ref" in msgspec.json.encode(fields):
        schema["$defs"] = definitions
    return types.Tool(
        name=name,
        description=description(kind),
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=route_of(kind)[0] == "GET"),
    )
