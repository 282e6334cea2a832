"""The tools of MCP servers that a card lists. A server runs in the sandbox, for one call."""

import hashlib
import shlex
import tempfile
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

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

T = TypeVar("T")
Described = dict[str, tuple[str, dict[str, Any]]]  # Each tool's description and schema.
MAX_PAGES = 100
MAX_NAME = 64
_described: dict[bytes, Described] = {}


def listed(card: Card) -> dict[str, tuple[Server, str]]:
    """By the name that a model calls it by."""
    tools = {
        f"{server.name}__{tool}": (server, tool) for server in card.mcp for tool in server.tools
    }
    return {_callable_as(name, tools.keys()): tool for name, tool in tools.items()}


def _callable_as(name: str, names: Collection[str]) -> str:
    """MCP allows dots and longer names, which the providers refuse."""
    plain = _plain(name)
    if plain == name and len(name) <= MAX_NAME:
        return name
    if len(plain) <= MAX_NAME and [_plain(other) for other in names].count(plain) == 1:
        return plain
    mark = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{plain[: MAX_NAME - len(mark) - 1]}_{mark}"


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
            given = msgspec.json.decode(arguments[:MAX_ARGUMENTS], type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise Error(f"Not run: the arguments are not a JSON object ({error}).") from error
        return cls(*listed(card)[name], given)

    @property
    def line(self) -> str:
        """The call as a command, which is what guardrails and grants know."""
        arguments = msgspec.json.encode(self.arguments).decode()
        return f"{self.server.name}__{self.tool} {shlex.quote(arguments)}"

    def run(self, context: ToolContext) -> Result:
        done = _with(
            self.server,
            context.sandbox,
            context.job,
            lambda c: c.call_tool(self.tool, self.arguments),
        )
        text = (
            "\n".join(map(_text, done.content))
            or msgspec.json.encode(done.structured_content).decode()
        )
        text = clip(text, context.limit)
        if "search_knowledge" in context.job.owner.card.tools and not done.is_error:
            # So that a supervisor can cite it, as it does a search.
            text = f"Source: {self.server.name}__{self.tool}\n{text}"
        return Result(not done.is_error, text)


def _text(part: Any) -> str:
    """A resource holds its text, or is a link. An image or a sound is only named."""
    inner = getattr(part, "resource", part)
    return getattr(inner, "text", f"[{part.type} {getattr(inner, 'uri', '')}".rstrip() + "]")


def describe(server: Server, settings: RunSettings, home: Path, job: Job) -> Described:
    async def ask(client: "Client") -> Described:
        found = Described()
        cursor = None
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            found |= {t.name: (clip(t.description or "", 2000), t.input_schema) for t in page.tools}
            if not (cursor := page.next_cursor):
                break
        return found

    if (key := msgspec.json.encode(server)) not in _described:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
            found = _with(server, SandboxWorkspace(settings, Path(empty), home), job, ask)
        if absent := set(server.tools) - found.keys():
            raise Error(
                f"The MCP server {server.name} has no tool {min(absent)!r}.",
                f"Its tools: {clip(', '.join(found), 1000)}.",
            )
        _described[key] = found
    return _described[key]


def _with(
    server: Server, site: SandboxWorkspace, job: Job, use: Callable[["Client"], Awaitable[T]]
) -> T:
    extras.require("mcp")
    from . import mcp_client

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        return mcp_client.talk(server, site, job, Path(home), use)
