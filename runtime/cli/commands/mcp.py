"""`folkmoot mcp`: the MCP server on standard input and output, for an editor's agent."""

import hashlib
import os
import threading
from pathlib import Path
from typing import Any

import anyio
import click
import msgspec

from ....actors.settings import extras
from ....storage.errors import Conflict, Error
from ...config import cards
from ...operations.admin.agents import AddAgent, ListAgents, SwapCard
from ...operations.admin.people import WhoAmI
from ...operations.base import Operation
from ...operations.runs.starting import IN_FOLDER
from ..terminal import Terminal, command


@click.command()
@click.option("--repo", default=".", metavar="DIR", help="Where it may start runs.  [default: .]")
@click.option("--card", "name", metavar="CARD", help="What it may do.  [default: editor]")
@click.option("--id", help="Its name on the board.  [default: one for the folder]")
@command
def mcp(terminal: Terminal, repo: str, name: str | None, id: str | None) -> None:
    """Serve MCP on standard input and output. With FOLKMOOT_URL, the token sets the rights."""
    extras.require("mcp")
    from mcp.server.stdio import stdio_server

    from ... import mcp_server

    folder = os.path.realpath(os.path.expanduser(repo))
    link = terminal.link
    lock = threading.Lock()
    if terminal.remote and (name or id):
        raise Error("With FOLKMOOT_URL, the token says who it is.", "Leave --card and --id out.")
    agent = id or f"editor-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:4]}"
    if not terminal.remote:
        agent = _register(terminal, agent, name or "editor", folder)

    def perform(operation: Operation[Any]) -> Any:
        if terminal.remote:
            return terminal.remote.call(operation)
        with lock:
            try:
                return link.call(operation, agent)
            finally:
                if (
                    link.owner and not link.owner.hosts_runs
                ):  # A service may want the data directory.
                    link.close()

    async def serve() -> None:
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())

    server = mcp_server.server(perform, perform(WhoAmI()).card.capabilities, folder)
    anyio.run(serve)


def _register(terminal: Terminal, id: str, card_name: str, folder: str) -> str:
    """Add the editor's agent, or update its card, confined to `folder`. Return its id."""
    card = cards.load(cards.locate(card_name, Path.cwd()))
    card = msgspec.structs.replace(card, capabilities=(*card.capabilities, IN_FOLDER + folder))
    card_fields = msgspec.json.decode(msgspec.json.encode(card))
    id = id.strip().lower()
    existing = next((agent for agent in terminal.all_items(ListAgents()) if agent.id == id), None)
    if existing is None:
        terminal.call(AddAgent(id, card_fields))
    elif existing.origin == "outside":
        terminal.call(SwapCard(id, card_fields))
    else:
        raise Conflict(f"{id} is a plugin.", "Choose another --id.")
    terminal.link.close()
    return id
