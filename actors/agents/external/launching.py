"""Starting an external agent's program for one invocation, with what its card gives it."""

from dataclasses import replace
from pathlib import Path

from ...sandbox import access, credentials
from ...sandbox.extras import Extras
from ...sandbox.workspace import SandboxWorkspace
from ...settings import extras as packages
from . import command, installed
from .invocation import BoardAccess, Invocation, Trouble
from .permissions import Permissions


def run(
    invocation: Invocation, sandbox: SandboxWorkspace, home: Path, permissions: Permissions
) -> Trouble | None:
    """Run the program for `invocation`, and return what went wrong, if anything."""
    trouble = None
    try:
        _launch(invocation, sandbox, home, permissions)
    except Trouble as error:
        trouble = error
    # A limit that it met is the cause of whatever else went wrong.
    return invocation.over_limit(invocation.exceeded) if invocation.exceeded else trouble


def _launch(
    invocation: Invocation, sandbox: SandboxWorkspace, home: Path, permissions: Permissions
) -> None:
    try:
        installed.require(invocation.program)
    except access.NotInstalled as error:
        advice = f"{error.hint or 'Fix that'}. Then resume it."
        raise Trouble(f"cannot start. {error.message}", advice) from error
    with credentials.lent(invocation.program, home) as program:
        argv, extras = access.granted(program, home)
        if extras.network:
            extras = replace(extras, network=permissions.network(invocation, extras.network))
        if invocation.board_access:
            extras = _with_board_access(extras, invocation.board_access)
        if invocation.program.protocol == "command":
            command.invoke(invocation, sandbox, argv, extras)
            return
        packages.require("acp")
        from . import acp_client  # The SDK is an optional extra.

        acp_client.invoke(invocation, sandbox, argv, extras)


def _with_board_access(extras: Extras, board: BoardAccess) -> Extras:
    env = {"FOLKMOOT_URL": board.url, "FOLKMOOT_TOKEN": board.token, "FOLKMOOT_TASK": board.task}
    return replace(extras, env={**extras.env, **env})
