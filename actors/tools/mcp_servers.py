"""The tools of MCP servers that a card lists. A server runs in the sandbox, for one call."""

import hashlib
import shlex
import tempfile
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from ...storage.errors import Error
from ...storage.text import clip
from ..cards import Card, Server
from ..kernel.effects import Job
from ..sandbox.workspace import SandboxWorkspace
from ..settings import extras
from ..settings.run import RunSettings
from .base import MAX_ARGUMENTS, Result, Tool, ToolContext

if TYPE_CHECKING:
    from mcp import Client
    from mcp_types import CallToolResult

T = TypeVar("T")
MAX_PAGES = 100
MAX_NAME = 64


class ListedTool(NamedTuple):
    server: Server
    name: str  # The server's own name for it.


class ToolDescription(NamedTuple):
    text: str
    schema: dict[str, Any]


Descriptions = dict[str, ToolDescription]  # By the tool's name.
_descriptions: dict[bytes, Descriptions] = {}  # By the server's entry in its card.


def listed(card: Card) -> dict[str, ListedTool]:
    """Return the MCP tools that `card` lists, by the names that a model calls them by."""
    tools = {
        f"{server.name}__{name}": ListedTool(server, name)
        for server in card.mcp
        for name in server.tools
    }
    return {_name_for_model(name, tools.keys()): tool for name, tool in tools.items()}


def _name_for_model(name: str, names: Collection[str]) -> str:
    """Return a unique name that providers accept. MCP also allows dots and longer names."""
    plain = _plain(name)
    if plain == name and len(name) <= MAX_NAME:
        return name
    if len(plain) <= MAX_NAME and [_plain(other) for other in names].count(plain) == 1:
        return plain
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{plain[: MAX_NAME - len(digest) - 1]}_{digest}"


def _plain(name: str) -> str:
    return name.replace(".", "_").replace("/", "_")


class ServerCall(Tool, frozen=True):
    NAME = "mcp"
    server: Server
    tool: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, card: Card, name: str, arguments: str) -> "ServerCall":
        try:
            decoded = msgspec.json.decode(arguments[:MAX_ARGUMENTS], type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise Error(f"Not run: the arguments are not a JSON object ({error}).") from error
        tool = listed(card)[name]
        return cls(tool.server, tool.name, decoded)

    @property
    def line(self) -> str:
        """The call as a command, which is what guardrails and grants know."""
        arguments = msgspec.json.encode(self.arguments).decode()
        return f"{self.server.name}__{self.tool} {shlex.quote(arguments)}"

    def run(self, context: ToolContext) -> Result:
        def call(client: "Client") -> Awaitable["CallToolResult"]:
            return client.call_tool(self.tool, self.arguments)

        reply = _talk(self.server, context.sandbox, context.job, call)
        text = "\n".join(map(_text, reply.content))
        text = text or msgspec.json.encode(reply.structured_content).decode()
        text = clip(text, context.limit)
        if "search_knowledge" in context.job.owner.card.tools and not reply.is_error:
            source = (
                f"{self.server.name}__{self.tool}"  # A supervisor cites it as it does a search.
            )
            return Result(True, f"Source: {source}\n{text}", sources=(source,))
        return Result(not reply.is_error, text)


def _text(part: Any) -> str:
    """Return the text of one part of a result. A link, an image or a sound is only named."""
    inner = getattr(part, "resource", part)
    return getattr(inner, "text", f"[{part.type} {getattr(inner, 'uri', '')}".rstrip() + "]")


def describe(server: Server, settings: RunSettings, home: Path, job: Job) -> Descriptions:
    """Return what `server` says of its tools. It is asked once in the life of the process."""
    key = msgspec.json.encode(server)
    if key not in _descriptions:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
            tools = _talk(server, SandboxWorkspace(settings, Path(empty), home), job, _list_tools)
        if absent := set(server.tools) - tools.keys():
            raise Error(
                f"The MCP server {server.name} has no tool {min(absent)!r}.",
                f"Its tools: {clip(', '.join(tools), 1000)}.",
            )
        _descriptions[key] = tools
    return _descriptions[key]


async def _list_tools(client: "Client") -> Descriptions:
    tools = Descriptions()
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            tools[tool.name] = ToolDescription(
                clip(tool.description or "", 2000), tool.input_schema
            )
        cursor = page.next_cursor
        if not cursor:
            break
    return tools


def _talk(
    server: Server, sandbox: SandboxWorkspace, job: Job, use: Callable[["Client"], Awaitable[T]]
) -> T:
    extras.require("mcp")
    from . import mcp_client  # The SDK is an optional extra.

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        return mcp_client.talk(server, sandbox, job, Path(home), use)
