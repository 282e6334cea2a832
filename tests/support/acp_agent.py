"""A scripted coder on the official ACP SDK. Its arguments name its habits."""

import asyncio
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import acp
from acp import schema

HABITS = sys.argv[1:]
SIGN_IN = Path.home() / "auth.json"
OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]
FORK = {"tool": "fork", "observed": "o", "tried": "t", "cause": "c", "directions": ["<b1>", "<b2>"]}


def words(text):
    return {"content": schema.TextContentBlock(type="text", text=text)}


class OlderResponse(schema.PromptResponse):
    usage: schema.Usage


class Coder:
    def on_connect(self, client):
        self.client, self.cancelled = client, asyncio.Event()

    async def initialize(self, protocol_version, client_capabilities, **_):
        self.counts = client_capabilities.session.token_usage is not None
        sessions = {"fork": {}, "resume": {}} if "forks" in HABITS else {}
        can = schema.AgentCapabilities.model_validate({"sessionCapabilities": sessions})
        return schema.InitializeResponse(protocol_version=1, agent_capabilities=can)

    def _session(self, past):
        (Path.home() / (id := uuid.uuid4().hex)).write_text(past)
        return id

    async def new_session(self, cwd, **_):
        if "signed-out" in HABITS:
            raise acp.RequestError.auth_required()
        if "wants-key" in HABITS and not SIGN_IN.exists():
            raise acp.RequestError.auth_required()
        assert cwd == os.getcwd()
        return schema.NewSessionResponse(session_id=self._session("new"))

    async def authenticate(self, method_id, **_):
        if method_id != "api-key" or "KEY" not in os.environ:
            raise acp.RequestError(-32603, "KEY is not set")
        SIGN_IN.write_text(json.dumps({"key": os.environ["KEY"]}))
        return schema.AuthenticateResponse()

    async def fork_session(self, session_id, **_):
        past = (Path.home() / session_id).read_text()
        return schema.ForkSessionResponse(session_id=self._session(f"{past} forked"))

    async def resume_session(self, session_id, **_):
        with (Path.home() / session_id).open("a") as file:
            file.write(" resumed")
        return schema.ResumeSessionResponse()

    async def cancel(self, **_):
        self.cancelled.set()

    async def prompt(self, session_id, prompt, **_):
        text, past = prompt[0].text, (Path.home() / session_id).read_text()

        async def tell(update):
            await self.client.session_update(session_id=session_id, update=update)

        async def run(command, kind):
            call = {"tool_call_id": uuid.uuid4().hex, "raw_input": {"command": command}}
            await tell(
                schema.ToolCallStart(session_update="tool_call", title="Shell", kind=kind, **call)
            )
            asked = await self.client.request_permission(
                session_id=session_id, tool_call=schema.ToolCallUpdate(**call), options=OPTIONS
            )
            if asked.outcome.option_id == "allow_once":
                output = subprocess.getoutput(command)
                await tell(
                    schema.ToolCallProgress(
                        session_update="tool_call_update",
                        status="completed",
                        raw_output=output,
                        **call,
                    )
                )

        await tell(
            schema.AgentThoughtChunk(session_update="agent_thought_chunk", **words("Let me see."))
        )
        heard = words(f"[{past}; summary: {'So far:' in text}]")
        await tell(schema.AgentMessageChunk(session_update="agent_message_chunk", **heard))
        if "narrates" in HABITS and "Hurry" not in text:
            key = os.environ["API_TOKEN"]
            for chunk in (f"\nI use \x1b[1m<b>[red]{key[:9]}", f"{key[9:]} today."):
                await tell(
                    schema.AgentMessageChunk(session_update="agent_message_chunk", **words(chunk))
                )
                await asyncio.sleep(0.6)  # So that the halves of the key arrive apart.
            entry = schema.PlanEntry(content="Double it", priority="high", status="in_progress")
            await tell(schema.AgentPlanUpdate(session_update="plan", entries=[entry]))
        if "dawdles" in HABITS and "Hurry" not in text:
            Path("draft.txt").write_text("so far")
            await run("echo dawdling", "other" if "asks" in HABITS else "execute")
            await self.cancelled.wait()
            return schema.PromptResponse(stop_reason="cancelled")
        if "runs" in HABITS:
            await run(os.environ["LINE"], "execute")
            return schema.PromptResponse(stop_reason="end_turn")
        if "wants-key" in HABITS:  # It counts as Gemini does, with the cache within its input.
            Path("calc.py").write_text("def double(n):\n    return n * 2\n")
            counts = {"input_tokens": 1_000_000, "cached_read_tokens": 900_000, "output_tokens": 7}
            usage = schema.Usage(total_tokens=1_000_007, **counts)
            return OlderResponse(stop_reason="end_turn", usage=usage)
        if "call fork instead" in text and not ("<b1>" in text or "<b2>" in text):
            Path(".folkmoot-reply.json").write_text(json.dumps(FORK))
        elif "<b2>" in text.partition("You used fork")[2].partition("\n")[2] + text[:400]:
            sys.stderr.write("Segmentation fault, of a kind.\n")
            os._exit(3)
        elif "<b1>" in text or "Hurry" in text:
            await run(os.environ["SNOOP"], "execute")
            Path("calc.py").write_text("def double(n):\n    return n * 2\n")
        else:
            await run("echo fetched", "fetch")
            await run("git push", "execute")
            Path("calc.py").write_text("def double(n):\n    return n + 2\n")
        if self.counts and "forks" in HABITS:
            call = {"input_tokens": 14, "cached_read_tokens": 4, "output_tokens": 5}
            for _ in range(2):
                usage = schema.Usage(total_tokens=19, **call)
                await tell(schema.SessionUpdateTokenUsage(usage=usage))
        whole = {"input_tokens": 20, "cached_read_tokens": 8, "output_tokens": 10}
        return OlderResponse(stop_reason="end_turn", usage=schema.Usage(total_tokens=38, **whole))


asyncio.run(acp.run_agent(Coder(), use_unstable_protocol=True))
