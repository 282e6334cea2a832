"""Carrying out a workspace request: here, or on the cluster if the settings name one."""

from typing import TypeVar

from ..settings import extras
from .workspace_request import ExecutionContext, WorkspaceRequest

T = TypeVar("T")


def execute(context: ExecutionContext, request: WorkspaceRequest[T]) -> T:
    return context.job.step(request, lambda: _execute(context, request))


def _execute(context: ExecutionContext, request: WorkspaceRequest[T]) -> T:
    if not (context.settings.cluster.scheduler and request.may_run_remotely):
        return request.carry_out(context)
    extras.require("cluster")
    from . import cluster  # Dask is an optional extra.

    return cluster.execute(context, request)
