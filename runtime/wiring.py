"""Every behaviour and every effect that the product has."""

import functools
from collections.abc import Callable
from typing import Any

from ..actors.agents import loop
from ..actors.agents.acting import Acting
from ..actors.agents.messages import LOOP, PLUGIN
from ..actors.agents.programs.effect import Programs
from ..actors.agents.thinking import Thinking
from ..actors.board import actor as board
from ..actors.board import landing
from ..actors.desk import desk
from ..actors.evidence import appraisal
from ..actors.kernel.actor import Behaviour
from ..actors.kernel.effects import Effect
from ..actors.meetings import chair
from ..actors.plugins import hooks
from ..actors.plugins.host import Host, workspace_of
from ..actors.runs import branch, manager, merging
from ..actors.testing.effects import Checks
from .assembly import Runtime
from .operations import launching
from .operations.catalog import answer_get


def wire(runtime: Runtime) -> tuple[dict[str, Callable[[], Behaviour]], list[Effect[Any]]]:
    store, workspaces, home = runtime.store, runtime.workspaces, runtime.home
    checks = Checks(store, workspaces, home)
    behaviours: dict[str, Callable[[], Behaviour]] = {
        PLUGIN: lambda: Host(store, functools.partial(answer_get, runtime), workspaces.release),
        hooks.BEHAVIOUR: lambda: hooks.Hooks(store, home),
        LOOP: lambda: loop.Loop(store, workspaces.release),
        branch.BEHAVIOUR: lambda: branch.BranchActor(store),
        manager.BEHAVIOUR: lambda: manager.Manager(store),
        chair.BEHAVIOUR: lambda: chair.Chair(store),
        desk.BEHAVIOUR: desk.desk,
        board.BEHAVIOUR: lambda: board.Board(
            store, lambda: runtime.service_id, functools.partial(workspace_of, store)
        ),
    }
    effects = [
        Thinking(store, home).effect(),
        Programs(store, workspaces, home, runtime).effect(),
        Acting(store, workspaces, home, runtime.vault).effect(),
        appraisal.effect(store, checks),
        *checks.effects(),
        merging.effect(store, checks),
        hooks.effect(runtime.secrets.hidden_in),
        landing.effect(store, workspaces, home),
        *launching.effects(runtime),
        *desk.Errands(store, workspaces, home).effects(),
    ]
    return behaviours, effects
