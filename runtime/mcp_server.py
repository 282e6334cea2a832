"""The operations as MCP tools. A caller is shown those that its card allows."""

import importlib.metadata
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, cast

import anyio.to_thread
import mcp_types as types
import msgspec
from mcp.server import Server

from ..actors.kernel.envelope import snake_case
from ..actors.tools.base import description
from ..storage.errors import Error, NotFound
from .client import Message
from .home.identity import own_task
from .operations.admin.messages import Receive
from .operations.base import Operation
from .operations.board.tasks import ANY
from .operations.catalog import OPERATIONS, OperationType, build, route_of
from .operations.paging import Page
from .problems import to_problem

Perform = Callable[[Operation[Any]], object]
_OFFERED = (
    "Verify",
    *("StartRun", "ListRuns", "ShowRun", "Follow", "ShowSpec", "SteerRun", "SearchArchive"),
    *("ListMeetings", "ShowMeeting", "ShowDiff", "NoteInMeeting", "DecideMeeting"),
    *("ListApprovals", "AnswerApproval", "ListProjects", "ListTasks", "ShowTask", "AddTask"),
    *("ClaimTask", "SetStatus", "ReportProgress", "ReadThread", "AddComment", "AddOutput"),
    *("ListOutputs", "ShowOutput", "AddDecision", "AddObservation", "AddReview", "HandOff"),
    *("SendMail", "ListMail", "ShowBrief", "Receive", "AcknowledgeMail"),
)
TOOLS = {snake_case(name): OPERATIONS[name] for name in _OFFERED}
ERROR_CODE_KEY = "folkmoot/error"  # In a failed call's `_meta`, the HTTP API's code for it.
_FIELDS_FOR_PEOPLE = ("choices", "record", "confirm", "attended", "password")
INSTRUCTIONS = """Folkmoot has a coder and a tester work on a requirement blind to each other, and \
runs the tests itself. Call start_run, then follow until it is settled, then show_meeting for the \
evidence. A person decides in that meeting. To check a change of your own, call verify. \
On the board, claim_task, set_status working, \
add_output, and set_status review. What people write to you comes by receive: then call \
acknowledge_mail, which shows them that you have read it."""
MESSAGES_WAIT = "A message about a task waits for you. Call receive, and then acknowledge_mail."


def server(perform: Perform, capabilities: Collection[str], repo: str = "") -> Server[Any]:
    """Return an MCP server for one caller.

    `perform` runs in a worker thread, and checks the caller's rights itself.
    """
    task = own_task(capabilities)
    defaults = {"project": ANY, "task": task, "repo": repo}

    def defaults_of(kind: OperationType) -> dict[str, str]:
        required = {field.name for field in msgspec.structs.fields(kind) if field.required}
        return {name: value for name, value in defaults.items() if value and name in required}

    def is_offered(kind: OperationType) -> bool:
        return kind.FOR_TASK_TOKENS if task else kind.NEEDS in ("gate", *capabilities)

    async def list_tools(*_: object) -> types.ListToolsResult:
        tools = [
            _tool(name, kind, defaults_of(kind)) for name, kind in TOOLS.items() if is_offered(kind)
        ]
        return types.ListToolsResult(tools=tools)

    def carry_out(name: str, arguments: dict[str, Any]) -> object:
        if not (kind := TOOLS.get(name)):
            raise NotFound(f"There is no tool {name[:60]!r}.")
        try:
            operation = build(kind, defaults_of(kind) | arguments, strict=False)
        except Error as error:
            fields = (field for field in kind.__struct_fields__ if field not in _FIELDS_FOR_PEOPLE)
            raise Error(error.message, f"{name} takes: {', '.join(fields)}.") from error
        return perform(operation)

    def has_unread_messages() -> bool:
        """An editor calls no tool unprompted, so each result tells it."""
        if task or "claim" not in capabilities:
            return False
        with suppress(Error):  # The call itself has succeeded.
            inbox = cast(Page[Message], perform(Receive()))
            return any(message.data.get("receipts") for message in inbox.items)
        return False

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await anyio.to_thread.run_sync(
                carry_out, call.name, call.arguments or {}, abandon_on_cancel=True
            )
        except Exception as error:
            return _failed_call(error)
        text = types.TextContent(type="text", text=msgspec.json.encode(result).decode())
        content: list[types.ContentBlock] = [text]
        if call.name != "receive" and await anyio.to_thread.run_sync(has_unread_messages):
            content.append(types.TextContent(type="text", text=MESSAGES_WAIT))
        return types.CallToolResult(
            content=content, structured_content=msgspec.json.decode(text.text)
        )

    return Server(
        "folkmoot",
        version=importlib.metadata.version("folkmoot"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _failed_call(error: Exception) -> types.CallToolResult:
    problem = to_problem(error)
    text = types.TextContent(type="text", text=f"{problem.detail} {problem.hint}".strip())
    return types.CallToolResult(
        content=[text], is_error=True, _meta={ERROR_CODE_KEY: problem.error}
    )


def _tool(name: str, kind: OperationType, defaults: dict[str, str]) -> types.Tool:
    _, definitions = msgspec.json.schema_components([kind])
    definition = definitions.pop(kind.__name__)
    properties = definition["properties"]
    fields = {key: field for key, field in properties.items() if key not in _FIELDS_FOR_PEOPLE}
    fields |= {key: fields[key] | {"default": value} for key, value in defaults.items()}
    required = [key for key in definition["required"] if key not in defaults]
    schema: dict[str, Any] = {"type": "object", "properties": fields, "required": required}
    if b"$ref" in msgspec.json.encode(fields):
        schema["$defs"] = definitions
    return types.Tool(
        name=name,
        description=description(kind),
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=route_of(kind)[0] == "GET"),
    )
