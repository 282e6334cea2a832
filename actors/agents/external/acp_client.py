"""An invocation of an agent that speaks the Agent Client Protocol.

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
from ...sandbox.process import Outcome, Running
from ...sandbox.workspace import SandboxWorkspace
from .invocation import BoardAccess, Invocation, Step, Trouble

T = TypeVar("T")
REQUEST_TIMEOUT = 120  # Seconds for each request before the prompt.
GRACE = 5  # After a cancel, and for leaving.
POLL = 0.25
AUTH_REQUIRED = -32000
MAX_OUTPUT = 4000


def invoke(
    invocation: Invocation, sandbox: SandboxWorkspace, argv: list[str], extras: Extras
) -> None:
    """Start the agent, prompt it and record what it does. Raises `Trouble` if it fails."""
    with invocation.running(sandbox, argv, extras) as running:
        client = _Client(invocation, running)
        try:
            asyncio.run(client.converse())
        except acp.RequestError as error:
            detail = f"{error} {json.dumps(error.data) if error.data else ''}"
            if error.code == AUTH_REQUIRED:
                raise invocation.failed("is not signed in", detail) from error
            raise invocation.failed("answered with an error", detail) from error
        except (ConnectionError, TimeoutError, ValidationError) as error:
            invocation.job.check()
            outcome = running.finish(1)
            raise _broken_off(invocation, error, outcome, client.lines.stray[:3]) from error
        running.input.close()
        running.finish(GRACE)  # It may still be saving its session.


def _broken_off(
    invocation: Invocation, error: Exception, outcome: Outcome, stray: list[str]
) -> Trouble:
    """Say why the conversation broke off. `stray` are lines that were no JSON-RPC."""
    if isinstance(error, ValidationError) or (stray and not outcome.output):
        return invocation.failed("does not speak ACP", "\n".join(stray) or str(error))
    how = "gave no answer" if outcome.timed_out else f"ended with exit code {outcome.exit_code}"
    return invocation.failed(how, "\n".join([*stray, outcome.output]))


class _Client:
    """The client's side of ACP. The SDK calls `session_update` and `request_permission`."""

    def __init__(self, invocation: Invocation, running: Running) -> None:
        self._invocation = invocation
        self.lines = Lines(running)
        self._calls: dict[str, Step] = {}
        self._plan: list[str] = []  # Its lines, as they were last shown.
        self._listening = False  # A session that is loaded first tells its whole past.
        self._thinking = False  # The agent's last words were thoughts.
        self._asking = False  # The agent waits for a permission.
        self._counts_per_call = False  # The agent reports the tokens of each model call.
        self._one_at_a_time = asyncio.Lock()

    async def converse(self) -> None:
        invocation = self._invocation
        agent = acp.connect_to_agent(
            cast(acp.Client, self),
            self.lines,
            use_unstable_protocol=True,
            observers=[self._count_tokens],
        )
        try:
            client_info = schema.Implementation(
                name="folkmoot", version=importlib.metadata.version("folkmoot")
            )
            counts = schema.ClientSessionCapabilities(token_usage=schema.TokenUsageCapabilities())
            capabilities = schema.ClientCapabilities(session=counts)
            hello = await self._with_timeout(
                agent.initialize(acp.PROTOCOL_VERSION, capabilities, client_info)
            )
            if hello.protocol_version != acp.PROTOCOL_VERSION:
                raise invocation.failed(
                    f"speaks version {hello.protocol_version} of ACP, and not 1", ""
                )
            text = await self._open_session_signed_in(agent, hello)
            if mode := invocation.program.mode:
                await self._with_timeout(
                    agent.set_session_mode(session_id=invocation.session, mode_id=mode)
                )
            self._listening = True
            await self._prompt(agent, text)
        finally:
            await agent.close()

    async def _with_timeout(self, request: Awaitable[T]) -> T:
        return await asyncio.wait_for(
            request, min(REQUEST_TIMEOUT, self._invocation.program.timeout)
        )

    async def _open_session_signed_in(self, agent: Any, hello: schema.InitializeResponse) -> str:
        capabilities = hello.agent_capabilities or schema.AgentCapabilities()
        method = self._invocation.program.auth_method
        try:
            return await self._open_session(agent, capabilities)
        except acp.RequestError as refusal:
            if refusal.code != AUTH_REQUIRED or not method:
                raise
        try:
            await self._with_timeout(agent.authenticate(method_id=method))
        except acp.RequestError as error:
            raise self._invocation.failed("is not signed in", str(error)) from error
        return await self._open_session(agent, capabilities)

    async def _open_session(self, agent: Any, capabilities: schema.AgentCapabilities) -> str:
        """Go on in the agent's session if it can, or open a new one. Return the prompt for it."""
        invocation = self._invocation
        sessions = capabilities.session_capabilities or schema.SessionCapabilities()
        options: dict[str, Any] = {"cwd": invocation.folder, "mcp_servers": []}
        mcp = capabilities.mcp_capabilities
        if invocation.board_access and mcp and mcp.http:
            options["mcp_servers"] = [_board_server(invocation.board_access)]
        try:
            if invocation.session and invocation.must_fork and sessions.fork:
                forked = await self._with_timeout(
                    agent.fork_session(session_id=invocation.session, **options)
                )
                invocation.session = forked.session_id
                return invocation.follow_up_prompt
            can_reopen = sessions.resume or capabilities.load_session
            if invocation.session and not invocation.must_fork and can_reopen:
                reopen = agent.resume_session if sessions.resume else agent.load_session
                await self._with_timeout(reopen(session_id=invocation.session, **options))
                return invocation.follow_up_prompt
        except acp.RequestError as error:  # Any other says that it has lost the session.
            if error.code == AUTH_REQUIRED:
                raise
        invocation.session = ""
        invocation.session = (await self._with_timeout(agent.new_session(**options))).session_id
        return invocation.full_prompt

    async def _prompt(self, agent: Any, text: str) -> None:
        """Send the prompt and wait. Cancel the invocation if it is interrupted or overdue."""
        invocation = self._invocation
        reply = asyncio.ensure_future(
            agent.prompt(
                session_id=invocation.session,
                prompt=[schema.TextContentBlock(type="text", text=text)],
            )
        )
        while not (
            reply.done() or invocation.cut_short or (invocation.is_overdue and not self._asking)
        ):
            await asyncio.wait([reply], timeout=POLL)
            invocation.updates.publish()
            invocation.cut_short = (
                not (reply.done() or self._asking) and invocation.should_interrupt()
            )
        if not reply.done():
            with suppress(ConnectionError, TimeoutError, acp.RequestError):
                async with asyncio.timeout(GRACE):
                    await agent.cancel(session_id=invocation.session)
                    await reply
            if not invocation.cut_short:
                raise invocation.out_of_time()
            return
        if reply.result().stop_reason == "refusal":
            raise Trouble("refused the task.", "Reword the requirement, or resume it with a hint.")

    def _count_tokens(self, event: StreamEvent) -> None:
        """Newer agents report the tokens of each model call, and older ones their total.

        The SDK drops the latter, so both are read off the wire.
        """
        if not self._listening:
            return
        match event.message:
            case {"params": {"update": {"sessionUpdate": "token_usage", "usage": counts}}}:
                self._counts_per_call = True
            case {"result": {"stopReason": _, "usage": counts}} if not self._counts_per_call:
                pass
            case _:
                return
        with suppress(ValidationError):
            self._invocation.usage += _usage(schema.Usage.model_validate(counts))

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if not self._listening:
            return
        match update:
            case schema.AgentMessageChunk() | schema.AgentThoughtChunk():
                thinking = isinstance(update, schema.AgentThoughtChunk)
                if thinking != self._thinking:
                    self._say("\nThinking: " if thinking else "\n")
                self._thinking = thinking
                self._say(getattr(update.content, "text", ""))
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._record_call(update)
            case schema.AgentPlanUpdate(entries=entries):
                self._record_plan([f"[{entry.status}] {entry.content}" for entry in entries])
            case _:
                pass

    def _say(self, text: str) -> None:
        self._invocation.add_text(text)
        self._invocation.updates.add_text(clean(text))

    def _record_plan(self, plan: list[str]) -> None:
        """The agent sends its whole plan each time. People are shown what has changed."""
        self._invocation.add_text("".join(f"\n{line}" for line in plan) + "\n")
        earlier_lines = set(self._plan)
        for line in plan:
            if line not in earlier_lines:
                self._invocation.updates.add_line(f"Plan: {clean(line)}")
        self._plan = plan

    def _record_call(self, call: Any) -> Step:
        """Add a tool call to the invocation, or update its step with what has changed."""
        step = self._calls.get(call.tool_call_id)
        earlier_description = _describe(step) if step else ""
        if not step:
            step = self._invocation.add_tool_use("other", clean(call.title or ""))
            self._thinking = False
            if step.tool:
                self._calls[call.tool_call_id] = step
        step.tool = call.kind or step.tool
        step.title = clean(call.title or step.title)
        step.input = call.raw_input or step.input
        step.failed = step.failed or call.status == "failed"
        parts = (getattr(getattr(p, "content", None), "text", "") for p in call.content or ())
        if output := "\n".join(filter(None, parts)) or call.raw_output:
            step.output = clip(clean(str(output)), MAX_OUTPUT)
        if _describe(step) != earlier_description:
            self._invocation.updates.add_line(_describe(step))
        return step

    async def request_permission(
        self, session_id: str, tool_call: Any, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        invocation = self._invocation
        step = self._record_call(tool_call)
        line = _command_line(step)
        async with self._one_at_a_time:
            self._asking = True
            began = time.monotonic()
            try:
                allowed = await asyncio.to_thread(invocation.permits, step.tool, clean(line))
            finally:
                self._asking = False
                invocation.seconds_waited += time.monotonic() - began
        if not allowed:
            step.output = f"Permission was denied for: {headline(line, 200)}"
            step.failed = True
        # Never "always": the agent would keep that to itself, beyond a person's reach.
        wanted = "allow_once" if allowed else "reject_once"
        outcome = schema.DeniedOutcome(outcome="cancelled")
        if option := next((option for option in options if option.kind == wanted), None):
            outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)


def _board_server(access: BoardAccess) -> schema.HttpMcpServer:
    header = schema.HttpHeader(name="Authorization", value=f"Bearer {access.token}")
    server = {"type": "http", "name": "folkmoot", "url": f"{access.url}/mcp", "headers": [header]}
    return schema.HttpMcpServer.model_validate(server)


def _describe(step: Step) -> str:
    """Return the line by which people see a tool call."""
    return clean(f"{'Failed' if step.failed else 'Tool'}: {_command_line(step)}")


def _command_line(step: Step) -> str:
    """Return the command that a step asks to run, or else its title."""
    arguments = cast(dict[str, Any], step.input if isinstance(step.input, dict) else {})  # pyright: ignore[reportUnknownMemberType]
    command: Any = arguments.get("command") or step.title
    if isinstance(command, list):
        return shlex.join(map(str, cast(list[object], command)))
    return str(command)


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
