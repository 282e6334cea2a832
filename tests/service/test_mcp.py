"""The official client against Folkmoot's server, and Folkmoot's agents against a real server."""

import os
import re
import socket
import sys
import threading
from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
import uvicorn
from folkmoot.actors.cards import Card, Server
from folkmoot.actors.sandbox.workspace import SandboxWorkspace
from folkmoot.actors.settings.run import RunSettings
from folkmoot.actors.tools import mcp_servers
from folkmoot.actors.tools.base import ToolContext
from folkmoot.storage.errors import Error
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer
from mcp_types import EmbeddedResource, TextResourceContents
from starlette.responses import Response
from support.bench import new_job
from support.board import Project
from support.command import PROGRAM, branches
from support.files import write
from support.script import RIGHT, SUBMIT, call, opening, passing, put
from support.service import Service, bearer, eventually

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

    async def read_messages():
        async with Client(over_http(service, token)) as client:
            working = await client.call_tool("set_status", {"task": "open", "status": "working"})
            assert "Call receive" in working.content[1].text
            inbox = (await client.call_tool("receive")).structured_content["items"]
            done = await client.call_tool("acknowledge_mail", {"ids": [m["id"] for m in inbox]})
            assert not done.is_error and len(done.content) == 1
            return [message["text"] for message in inbox if message["topic"] == "mentioned"]

    assert board.post("open", "comments", text="In euros.")["read_marks"][0]["state"] == "unread"
    assert anyio.run(read_messages) == ["In euros."]
    eventually(lambda: board.entries("open", "comments")[0]["read_marks"][0]["state"] == "read")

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

@server.tool(name="pages.count")
def count() -> str:
    return "three"

@server.tool()
def unlisted() -> str:
    return "reached"

server.run()
"""


def test_an_agent_calls_a_real_servers_tools_through_guardrails_approvals_and_audit(fm, provider):
    card = f"""role = "coder"\n[[mcp]]\nname = "notes"\ncommand = ["{sys.executable}", "./notes.py"]
tools = ["look_up", "publish", "pages.count"]\nask = ["publish"]\nenv.STORE = "{fm.home}/store"\n"""
    write(fm.folder, {"notes.py": SERVER, "coder.toml": card})
    fm.settings("[[guardrails]]\nname = 'x'\naction = 'block'\ncommands = ['^notes__.*secret']\n")
    script = opening().say(
        "main",
        call("notes__pages_count"),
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
    assert "notes__pages_count" in offered and second["messages"][-5]["content"] == "three"
    looked, blocked, denied, unlisted = (m["content"] for m in second["messages"][-4:])
    assert looked == "double means times two. Home is visible: False"
    assert "guardrail x" in blocked and "approval: denied" in denied and "refused" in unlisted
    assert fm("approvals", "--all")["items"][0]["command"] == """notes__publish '{"text":"x"}'"""
    assert "notes__look_up" in str(fm("log", run["run"]))
    assert branches(run)["main"]["passes"] and fm.evidence(run)["main"]["files"]["added"] == [
        "calc.py"
    ]


def test_each_tool_gets_a_name_of_its_own_that_providers_take():
    tools = ("a.b", "a_b", "a/b", "c.d", "x" * 128, "x" * 127)
    card = Card(role="coder", mcp=(Server(name="notes", tools=tools, command=("true",)),))
    named = {name: tool for name, (_, tool) in mcp_servers.listed(card).items()}
    assert tuple(named.values()) == tools
    assert named["notes__a_b"] == "a_b" and named["notes__c_d"] == "c.d"
    assert all(re.fullmatch("[A-Za-z0-9_-]{1,64}", name) for name in named)


def test_the_supervisor_cites_a_servers_tool(fm):
    card = f"""role = "supervisor"\n[[mcp]]\nname = "notes"\ntools = ["look_up"]
command = ["{sys.executable}", "./notes.py"]\nenv.STORE = "none"\n"""
    write(fm.folder, {"notes.py": SERVER, "supervisor.toml": card})
    fm.settings("[suspension]\ncognitive = true\n")
    script = opening().say("main", call("ask_for_help", question="What?")).code("main", RIGHT)
    script.say("supervisor/main", call("notes__look_up", word="double"))
    script.say("supervisor/main", call("advise", answer="Twice.", sources=["notes__look_up"]))
    main = branches(fm.run(script, "--agent", "supervisor.toml"))["main"]
    assert "Twice.\nSources: notes__look_up" in fm.heard(main["snapshot"])


@pytest.fixture
def remote():
    """The URL of a real server that wants a token."""
    notes = MCPServer("notes", log_level="ERROR")

    @notes.tool(structured_output=False)
    def look_up(word: str):
        page = TextResourceContents(uri="notes://page", text=f"{word} means times two.")
        return EmbeddedResource(type="resource", resource=page)

    inner = notes.streamable_http_app()

    async def app(scope, receive, send):
        known = scope["type"] != "http" or (b"authorization", b"Bearer right") in scope["headers"]
        await (inner if known else Response(status_code=401))(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join()


def test_a_server_at_a_url_is_called_with_its_token(remote, tmp_path, monkeypatch):
    server = Server(name="notes", tools=("look_up",), url=remote, token_env="NOTES_TOKEN")
    setup, job = RunSettings(repo=str(tmp_path)), new_job()

    def look_up(token):
        monkeypatch.setenv("NOTES_TOKEN", token)
        bench = ToolContext(None, SandboxWorkspace(setup, tmp_path, tmp_path), job, str, 1000)
        return mcp_servers.ServerCall(server, "look_up", {"word": "double"}).run(bench).output

    assert look_up("right") == "double means times two."
    assert mcp_servers.describe(server, setup, tmp_path, job)["look_up"][1]["required"] == ["word"]
    for token, why in (("wrong", "401.*refuses NOTES"), ("", "not set"), ("se\ncret", "no token")):
        with pytest.raises(Error, match=why) as error:
            look_up(token)
        assert "cret" not in str(error.value)
