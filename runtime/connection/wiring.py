"""Every kind of actor and every effect that the product has."""

import functools
from collections.abc import Callable
from typing import Any

from ...actors.agents import loop
from ...actors.agents.external.effect import ExternalAgents
from ...actors.agents.messages import LOOP, PLUGIN
from ...actors.agents.model_call import ModelCaller
from ...actors.agents.tool_call import ToolCaller
from ...actors.board import actor as board
from ...actors.board.main_line import merging as line_merging
from ...actors.board.main_line.abandoning import refuse_to_give_up
from ...actors.evidence import appraisal
from ...actors.evidence.changed_files import mark_change
from ...actors.kernel.actor import Actor
from ...actors.kernel.effects import Effect
from ...actors.meetings import chair
from ...actors.plugins import hooks
from ...actors.plugins.host import PluginHost, workspace_of
from ...actors.runs import manager
from ...actors.runs.branches import actor as branch
from ...actors.runs.outcome import merging
from ...actors.settings import extras
from ...actors.user_files import actor, requests
from ...actors.verdicts.checks import Checks
from ...storage.errors import Error
from ..home.runtime import Runtime
from ..launch import board_effects, follow_ups
from ..operations.catalog import answer_get
from ..operations.names import Names


def wire(runtime: Runtime) -> tuple[dict[str, Callable[[], Actor]], list[Effect[Any]]]:
    """Return a maker for each kind of actor, by its behaviour's name, and the effects."""
    store = runtime.store
    workspaces = runtime.workspaces
    home = runtime.home
    checks = Checks(store, workspaces, home, mark_change)
    behaviours: dict[str, Callable[[], Actor]] = {
        PLUGIN: lambda: PluginHost(
            store,
            runtime.plugin_processes,
            functools.partial(answer_get, runtime),
            workspaces.release,
            runtime.roster.restart_plugin,
        ),
        hooks.BEHAVIOUR: lambda: hooks.Hooks(store, home),
        LOOP: lambda: loop.AgentLoop(store, workspaces.release),
        branch.BEHAVIOUR: lambda: branch.BranchActor(store),
        manager.BEHAVIOUR: lambda: manager.BranchManager(store, refuse_to_give_up),
        chair.BEHAVIOUR: lambda: chair.MeetingChair(store),
        actor.BEHAVIOUR: lambda: actor.UserFiles(
            store, lambda id: runtime.kernel.printed(requests.ADDRESS, id)
        ),
        board.BEHAVIOUR: lambda: board.BoardActor(
            store, lambda: runtime.service_id, functools.partial(workspace_of, store)
        ),
    }
    effects = [
        ModelCaller(store, home).effect(),
        ExternalAgents(store, workspaces, home, runtime, runtime.secrets.hidden_in_news).effect(),
        ToolCaller(store, workspaces, home, runtime.passwords).effect(),
        appraisal.effect(store, checks),
        *checks.effects(),
        merging.effect(store, checks),
        hooks.effect(
            runtime.plugin_processes,
            runtime.secrets.hidden_in,
            lambda text: Names(store).in_text(text),
        ),
        line_merging.effect(store, workspaces, home),
        follow_ups.effect(runtime),
        *board_effects.effects(runtime),
        *actor.FileEffects(
            store, workspaces, home, functools.partial(board_effects.project_runner, runtime)
        ).effects(),
    ]
    return behaviours, _traced(runtime, effects) if runtime.tracing.enabled else effects


def _traced(runtime: Runtime, effects: list[Effect[Any]]) -> list[Effect[Any]]:
    extras.require("otel")
    try:
        from ..tracing.tracer import Tracer  # OpenTelemetry is an optional extra.

        tracer = Tracer(runtime.store, runtime.secrets, runtime.tracing)
    except (ValueError, RuntimeError) as error:  # The SDK reads some variables as it is imported.
        raise Error(f"Tracing cannot start: {error}", "Check the OTEL_ variables.") from error
    runtime.on_close.callback(tracer.close)
    return [tracer.timer.wrap(effect) for effect in effects]
