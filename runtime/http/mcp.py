"""MCP over streamable HTTP. It keeps no session, so each request stands on its own token."""

import importlib
from typing import Any, cast

import anyio.to_thread
from litestar.types import ASGIApp, HTTPScope, Receive, Scope, Send

from ...actors.kernel.envelope import new_id
from ...actors.settings import extras
from ...storage.errors import Error, coded
from ..home.runtime import Runtime
from ..operations.base import Caller
from . import errors
from .reading import MAX_BODY

PATH = "/mcp"


def beside(app: ASGIApp, runtime: Runtime) -> ASGIApp:
    """Return an application that serves MCP at `PATH`, and leaves every other path to `app`."""

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != PATH:
            await app(scope, receive, send)
            return
        try:
            extras.require("mcp")
            if cast(HTTPScope, scope)["method"] != "POST":
                raise coded("wrong_method", f"{PATH} takes POST alone.")
        except Error as error:
            await errors.send_response(errors.to_response(error), scope, receive, send)
        else:
            await _serve(runtime, scope, receive, send)

    return dispatch


async def _serve(runtime: Runtime, scope: Any, receive: Any, send: Any) -> None:
    await anyio.to_thread.run_sync(importlib.import_module, "mcp.server")  # It takes a second.
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from .. import mcp_server

    me = scope["user"]
    server = mcp_server.server(
        lambda operation: Caller(runtime, me, new_id()).perform(operation), me.card.capabilities
    )
    manager = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=MAX_BODY
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)
