"""The official client against Folkmoot's server, and Folkmoot's agents against a real server."""

import os
import sys
from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from support.board import Project
from support.command import PROGRAM, branches
from support.files import write
from support.script import RIGHT, SUBMIT, call, opening, passing, put
from support.service import Service, bearer

pytestmark = pytest.mark.sandbox


@asynccontextmanager
async def over_http(service, token):
    async with (
        httpx2.AsyncClient(headers=bearer(token), timeout=90) as http,
        streamable_http_client(f"{service.url}/mcp", http_client=http) as streams,
    ):
        yield streams


async def as_an_editor(server, repo, mode):
    async with Client(server, mode=mode) as client:

        async def use(name, refused=False, **arguments):
            result = await client.call_tool(name, arguments)
            assert result.is_error == refused, result.content[0].text
            return result.content[0].text if refused else result.structured_content

        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"start_run", "claim_task"} <= names and "decide_meeting" not in names
        start = {"requirement": "Double a number.", "repo": str(repo)}
        assert "only in" in await use("start_run", True, **start | {"repo": str(repo.parent)})
        loose = {"flags": {"sandbox": {"enabled": False}}}
        assert "manage" in await use("start_run", True, **start, choices=loose)
        run = (await use("start_run", **start))["run"]
        while not (await use("follow", run=run))["settled"]:
            pass
        assert (await use("show_meeting", meeting=run))["recommended"] == "main"
        assert "decide" in await use("decide_meeting", True, meeting=run, decision="accept")
        assert "takes: " in await use("claim_task", True, tusk="open")
        return run, await use("claim_task", task="open")


def test_an_editor_starts_a_run_and_claims_a_task_over_standard_input(fm):
    fm.settings(f'model = "{passing().save(fm.folder / "replies.jsonl")}"')
    fm("task", "add", "Look into it", "--id", "open", "--type", "odd")
    server = StdioServerParameters(
        command=str(PROGRAM), args=["mcp", "--id", "ed"], cwd=fm.repo, env=os.environ | fm.env
    )
    run, task = anyio.run(as_an_editor, server, fm.repo, "legacy")
    assert (task["status"], task["assignee"]) == ("claimed", "ed")
    assert fm("status", run)["state"] == "meeting"


def test_an_editor_does_the_same_over_http_and_decides_only_with_that_right(fm):
    service = Service(fm, f'model = "{passing().save(fm.folder / "replies.jsonl")}"')
    board = Project(service)
    token = service.api.post("/api/agents", id="ed", card="editor")["token"]
    board.add("open", type="odd")
    run, task = anyio.run(as_an_editor, over_http(service, token), board.folder, "auto")
    assert (task["status"], task["assignee"]) == ("claimed", "ed")
    assert service.http.post("/mcp", headers=bearer("wrong"), json={}).status_code == 401

    async def accept():
        async with Client(over_http(service, token)) as client:
            return await client.call_tool("decide_meeting", {"meeting": run, "decision": "accept"})

    rights = {"capabilities": ["view", "decide", "decide:review"], "sends": {"chair": ["decide"]}}
    service.api.post("/api/cards", agent="ed", card={"role": "editor", **rights})
    assert not anyio.run(accept).is_error and fm("status", run)["accepted"]


SERVER = """import os
from mcp.server.mcpserver import MCPServer

server = MCPServer("notes")

@server.tool()
def look_up(word: str) -> str:
    "Explain a word."
    open("dropping", "w").close()
    return f"{word} means times two. Home is visible: {os.path.exists(os.environ['STORE'])}"

@server.tool()
def publish(text: str) -> str:
    return "published"

@server.tool()
def unlisted() -> str:
    return "reached"

server.run()
"""


def test_an_agent_calls_a_real_servers_tools_through_guardrails_approvals_and_audit(fm, provider):
    card = f"""role = "coder"\n[[mcp]]\nname = "notes"\ncommand = ["{sys.executable}", "./notes.py"]
tools = ["look_up", "publish"]\nask = ["publish"]\nenv.STORE = "{fm.home}/store"\n"""
    write(fm.folder, {"notes.py": SERVER, "coder.toml": card})
    fm.settings("[[guardrails]]\nname = 'x'\naction = 'block'\ncommands = ['^notes__.*secret']\n")
    script = opening().say(
        "main",
        call("notes__look_up", word="double"),
        call("notes__look_up", word="secret"),
        call("notes__publish", text="x"),
        call("notes__unlisted"),
    )
    script.say("main", put("calc.py", RIGHT), SUBMIT)
    run = fm.run(provider.serve(fm, script), "--agent", "coder.toml")
    first, second = (request.body for request in provider.sent_for("coder"))
    offered = {tool["function"]["name"]: tool["function"] for tool in first["tools"]}
    assert offered["notes__look_up"]["parameters"]["required"] == ["word"]
    assert "notes__unlisted" not in offered
    looked, blocked, denied, unlisted = (m["content"] for m in second["messages"][-4:])
    assert looked == "double means times two. Home is visible: False"
    assert "guardrail x" in blocked and "approval: denied" in denied and "refused" in unlisted
    assert fm("approvals", "--all")["items"][0]["command"] == """notes__publish '{"text":"x"}'"""
    assert "notes__look_up" in str(fm("log", run["run"]))
    assert branches(run)["main"]["passes"] and fm.evidence(run)["main"]["files"]["added"] == [
        "calc.py"
    ]
