"""A turn of an agent that speaks the Agent Client Protocol.

It is offered no files and no terminal: it uses its own, inside the sandbox.
"""

import asyncio
import importlib.metadata
import json
import shlex
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, TypeVar, cast

import acp
from acp import schema
from acp.connection import StreamEvent
from pydantic import ValidationError

from ....storage.text import clean, clip, headline
from ...models.base import Usage
from ...sandbox.extras import Extras
from ...sandbox.json_lines import Lines
from ...sandbox.process import Running
from ...sandbox.workspace import SandboxWorkspace
from .turn import Step, Trouble, Turn

T = TypeVar("T")
START = 120  # Seconds for each request before the prompt.
GRACE = 5  # After a cancel, and for leaving.
POLL = 0.25
AUTH_REQUIRED = -32000
MAX_OUTPUT = 4000


def take(turn: Turn, site: SandboxWorkspace, argv: list[str], extras: Extras) -> None:
    with turn.running(site, argv, extras) as running:
        client = _Client(turn, running)
        try:
            asyncio.run(client.converse())
        except acp.RequestError as error:
            said = f"{error} {json.dumps(error.data) if error.data else ''}"
            if error.code == AUTH_REQUIRED:
                raise turn.failed("is not signed in", said) from error
            raise turn.failed("answered with an error", said) from error
        except (ConnectionError, TimeoutError, ValidationError) as error:
            turn.job.check()
            done = running.finish(1)
            stray = client.lines.stray
            if isinstance(error, ValidationError) or (stray and not done.output):
                raise turn.failed(
                    "does not speak ACP", "\n".join(stray[:3]) or str(error)
                ) from error
            how = "gave no answer" if done.timed_out else f"ended with exit code {done.exit_code}"
            raise turn.failed(how, "\n".join([*stray[:3], done.output])) from error
        running.input.close()
        running.finish(GRACE)  # It may still be saving its session.


class _Client:
    def __init__(self, turn: Turn, running: Running) -> None:
        self._turn = turn
        self.lines = Lines(running)
        self._calls: dict[str, Step] = {}
        self._listening = False  # A session that is loaded first tells its whole past.
        self._thinking = False  # Its last words were thoughts.
        self._asking = False  # It waits for a permission.
        self._per_call = False  # It reports the tokens of each model call.
        self._one_at_a_time = asyncio.Lock()

    async def converse(self) -> None:
        turn = self._turn
        agent = acp.connect_to_agent(
            cast(acp.Client, self), self.lines, use_unstable_protocol=True, observers=[self._count]
        )
        try:
            me = schema.Implementation(
                name="folkmoot", version=importlib.metadata.version("folkmoot")
            )
            counts = schema.ClientSessionCapabilities(token_usage=schema.TokenUsageCapabilities())
            can = schema.ClientCapabilities(session=counts)
            hello = await self._soon(agent.initialize(acp.PROTOCOL_VERSION, can, me))
            if hello.protocol_version != acp.PROTOCOL_VERSION:
                raise turn.failed(f"speaks version {hello.protocol_version} of ACP, and not 1", "")
            text = await self._open_signed_in(agent, hello)
            if mode := turn.program.mode:
                await self._soon(agent.set_session_mode(session_id=turn.session, mode_id=mode))
            self._listening = True
            await self._prompt(agent, text)
        finally:
            await agent.close()

    async def _soon(self, request: Awaitable[T]) -> T:
        return await asyncio.wait_for(request, min(START, self._turn.program.timeout))

    async def _open_signed_in(self, agent: Any, hello: schema.InitializeResponse) -> str:
        can = hello.agent_capabilities or schema.AgentCapabilities()
        method = self._turn.program.auth_method
        try:
            return await self._open(agent, can)
        except acp.RequestError as refusal:
            if refusal.code != AUTH_REQUIRED or not method:
                raise
        try:
            await self._soon(agent.authenticate(method_id=method))
        except acp.RequestError as error:
            raise self._turn.failed("is not signed in", str(error)) from error
        return await self._open(agent, can)

    async def _open(self, agent: Any, can: schema.AgentCapabilities) -> str:
        """Go on in its own session where it can. Returns what it must be told."""
        turn = self._turn
        sessions = can.session_capabilities or schema.SessionCapabilities()
        place: dict[str, Any] = {"cwd": turn.folder, "mcp_servers": []}
        if turn.badge and can.mcp_capabilities and can.mcp_capabilities.http:
            header = schema.HttpHeader(name="Authorization", value=f"Bearer {turn.badge.token}")
            board = {"name": "folkmoot", "url": f"{turn.badge.url}/mcp", "headers": [header]}
            place["mcp_servers"] = [schema.HttpMcpServer.model_validate(board | {"type": "http"})]
        try:
            if turn.session and turn.forks and sessions.fork:
                forked = await self._soon(agent.fork_session(session_id=turn.session, **place))
                turn.session = forked.session_id
                return turn.news
            if turn.session and not turn.forks and (sessions.resume or can.load_session):
                again = agent.resume_session if sessions.resume else agent.load_session
                await self._soon(again(session_id=turn.session, **place))
                return turn.news
        except acp.RequestError as error:  # Any other says that it has lost the session.
            if error.code == AUTH_REQUIRED:
                raise
        turn.session = ""
        turn.session = (await self._soon(agent.new_session(**place))).session_id
        return turn.whole

    async def _prompt(self, agent: Any, text: str) -> None:
        turn = self._turn
        reply = asyncio.ensure_future(
            agent.prompt(
                session_id=turn.session, prompt=[schema.TextContentBlock(type="text", text=text)]
            )
        )
        while not (reply.done() or turn.cut_short or (turn.late and not self._asking)):
            await asyncio.wait([reply], timeout=POLL)
            turn.cut_short = not (reply.done() or self._asking) and turn.interrupted()
        if not reply.done():
            with suppress(ConnectionError, TimeoutError, acp.RequestError):
                async with asyncio.timeout(GRACE):
                    await agent.cancel(session_id=turn.session)
                    await reply
            if not turn.cut_short:
                raise turn.out_of_time()
            return
        if reply.result().stop_reason == "refusal":
            raise Trouble("refused the task.", "Reword the requirement, or resume it with a hint.")

    def _count(self, event: StreamEvent) -> None:
        """Newer agents report the tokens of each model call, and older ones those of the turn.

        The SDK drops the latter, so both are read off the wire.
        """
        match event.message if self._listening else None:
            case {"params": {"update": {"sessionUpdate": "token_usage", "usage": said}}}:
                self._per_call = True
            case {"result": {"stopReason": _, "usage": said}} if not self._per_call:
                pass
            case _:
                return
        with suppress(ValidationError):
            self._turn.usage += _usage(schema.Usage.model_validate(said))

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        turn = self._turn
        match update if self._listening else None:
            case schema.AgentMessageChunk() | schema.AgentThoughtChunk():
                thinking = isinstance(update, schema.AgentThoughtChunk)
                if thinking != self._thinking:
                    turn.say("\nThinking: " if thinking else "\n")
                self._thinking = thinking
                turn.say(getattr(update.content, "text", ""))
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._note(update)
            case schema.AgentPlanUpdate(entries=entries):
                turn.say("".join(f"\n[{entry.status}] {entry.content}" for entry in entries) + "\n")
            case _:
                pass

    def _note(self, call: Any) -> Step:
        """Each update gives only what has changed."""
        if not (step := self._calls.get(call.tool_call_id)):
            step = self._turn.use("other", clean(call.title or ""))
            self._thinking = False
            if step.tool:
                self._calls[call.tool_call_id] = step
        step.tool = call.kind or step.tool
        step.title = clean(call.title or step.title)
        step.input = call.raw_input or step.input
        step.failed = step.failed or call.status == "failed"
        parts = (getattr(getattr(p, "content", 0), "text", "") for p in call.content or ())
        if output := "\n".join(filter(None, parts)) or call.raw_output:
            step.output = clip(clean(str(output)), MAX_OUTPUT)
        return step

    async def request_permission(
        self, session_id: str, tool_call: Any, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        turn = self._turn
        step = self._note(tool_call)
        given = cast(dict[str, Any], step.input if isinstance(step.input, dict) else {})  # pyright: ignore[reportUnknownMemberType]
        command: Any = given.get("command") or step.title
        line = command if isinstance(command, str) else shlex.join(map(str, command))
        async with self._one_at_a_time:
            self._asking = True
            began = time.monotonic()
            try:
                allowed = await asyncio.to_thread(turn.permits, step.tool, clean(line))
            finally:
                self._asking = False
                turn.waited += time.monotonic() - began
        if not allowed:
            step.output = f"Permission was denied for: {headline(line, 200)}"
            step.failed = True
        # Never "always": the agent would keep that to itself, beyond a person's reach.
        wanted = "allow_once" if allowed else "reject_once"
        outcome = schema.DeniedOutcome(outcome="cancelled")
        if option := next((option for option in options if option.kind == wanted), None):
            outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)


def _usage(used: schema.Usage) -> Usage:
    """Gemini counts cached tokens within its input, and Claude and Codex beside it.

    All have them in the total, so what is left of that is the input that a budget counts.
    """
    cached = used.cached_read_tokens or 0
    output = used.output_tokens or 0
    fresh = used.total_tokens - output - cached
    if fresh < 0:  # This total leaves the cache out.
        fresh = (used.input_tokens or 0) + (used.cached_write_tokens or 0)
    return Usage(input=fresh, cached=cached, output=output)
