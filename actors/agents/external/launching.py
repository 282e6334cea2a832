"""Starting an external agent's program for one turn, with what its card gives it."""

from dataclasses import replace
from pathlib import Path

from ...sandbox import access, credentials
from ...sandbox.extras import Extras
from ...sandbox.workspace import SandboxWorkspace
from ...settings import extras as packages
from . import command, installed
from .permissions import Permissions
from .turn import BoardAccess, ExternalTurn, Trouble


def run(
    turn: ExternalTurn, sandbox: SandboxWorkspace, home: Path, permissions: Permissions
) -> Trouble | None:
    """Let the agent take `turn`, and return what went wrong, if anything."""
    trouble = None
    try:
        _launch(turn, sandbox, home, permissions)
    except Trouble as error:
        trouble = error
    # A limit that it met is the cause of whatever else went wrong.
    return turn.over_limit(turn.exceeded) if turn.exceeded else trouble


def _launch(
    turn: ExternalTurn, sandbox: SandboxWorkspace, home: Path, permissions: Permissions
) -> None:
    try:
        installed.require(turn.program)
    except access.NotInstalled as error:
        advice = f"{error.hint or 'Fix that'}. Then resume it."
        raise Trouble(f"cannot start. {error.message}", advice) from error
    with credentials.lent(turn.program, home) as program:
        argv, extras = access.granted(program, home)
        if extras.network:
            extras = replace(extras, network=permissions.network(turn, extras.network))
        if turn.board_access:
            extras = _with_board_access(extras, turn.board_access)
        if turn.program.protocol == "command":
            command.take_turn(turn, sandbox, argv, extras)
            return
        packages.require("acp")
        from . import acp_client  # The SDK is an optional extra.

        acp_client.take_turn(turn, sandbox, argv, extras)


def _with_board_access(extras: Extras, board: BoardAccess) -> Extras:
    env = {"FOLKMOOT_URL": board.url, "FOLKMOOT_TOKEN": board.token, "FOLKMOOT_TASK": board.task}
    return replace(extras, env={**extras.env, **env})
